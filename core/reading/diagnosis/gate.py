"""The gate on declared bounds."""

from __future__ import annotations

from difflib import get_close_matches

from passgrid.core.base.text import count, one_line
from passgrid.core.reading.diagnosis.trace import Trace
from passgrid.core.reading.diagnosis.trials import Trials
from passgrid.core.reading.stats.gates import Gate
from passgrid.core.vocabulary.state import ERROR, FAIL, PASS


def bounds_gate(trials: Trials) -> Gate:
    """One breach fails it, in any condition and whatever that trial's outcome."""
    state, seen, broken, called = trials.state, 0, [], set[str]()
    for condition in range(len(state.conditions)):
        for slot in (
            slot for code in (PASS, FAIL, ERROR) for slot in trials.slots(code, condition)
        ):
            trace = Trace(trials.detail(slot))
            seen += bool(trace.steps)
            called.update(call.tool for call in trace.calls)
            broken += [(state.names(slot), breach) for breach in trials.rules.breaches(trace)[:1]]
    if broken:
        (task, attempt, _), breach = broken[0]
        first = f"{one_line(task, 40)} #{attempt} {breach.what}"
        why = f"{count(len(broken), 'trial')} broke a bound; {first}"
        tasks = tuple(dict.fromkeys(names[0] for names, _ in broken))
        return Gate("within_bounds", 0.0, "fail", why, tasks)
    if not seen:
        return Gate("within_bounds", 0.0, "undecided", "no trial has steps to hold to the bounds")
    why = f"no bound was broken in {count(seen, 'trial')} with steps"
    for name in trials.rules.tools_named - called:
        for near in get_close_matches(name, called - trials.rules.tools_named, 1, 0.88):
            why += f"; check '{one_line(name)}', which was never called, as '{one_line(near)}' was"
    return Gate("within_bounds", 0.0, "pass", why)
