"""Decide the gate of `--within-bounds`."""

from __future__ import annotations

from collections.abc import Iterator
from difflib import get_close_matches

from passgrid.core.base.text import count, one_line
from passgrid.core.reading.diagnosis.bounds import Breach
from passgrid.core.reading.diagnosis.trace import Trace
from passgrid.core.reading.diagnosis.trials import Trials
from passgrid.core.reading.stats.gates import CUT_SHORT, Gate
from passgrid.core.vocabulary.events import Slot
from passgrid.core.vocabulary.state import ERROR, FAIL, PASS, State
from passgrid.core.vocabulary.unseen import shows_the_agents_work

_NAME = "within_bounds"
_TYPO_LIKENESS = 0.88


def bounds_gate(trials: Trials) -> Gate:
    """Return the gate that one breach fails, in any condition and whatever that trial's outcome."""
    trials_with_steps = 0
    tools_called: set[str] = set()
    first_breaches: dict[Slot, Breach] = {}
    gaps: list[str] = []  # Each trial with a gap adds what was not seen of it.
    for slot in _finished_slots(trials):
        trace = Trace(trials.detail(slot))
        if shows_the_agents_work(trace.steps):
            trials_with_steps += 1
        if trace.why_incomplete:
            gaps.append(trace.why_incomplete)
        tools_called.update(call.tool for call in trace.calls)
        if breaches := trials.rules.breaches(trace):
            first_breaches[slot] = breaches[0]

    if first_breaches:
        return _failed_gate(trials.state, first_breaches)
    if gaps:
        unseen = f"{count(len(gaps), 'trial')} had steps that passgrid could not see"
        return Gate(_NAME, 0.0, "undecided", f"{unseen}: {one_line(gaps[0]).rstrip('.')}")
    if not trials_with_steps:
        return Gate(_NAME, 0.0, "undecided", "no trial has steps to hold to the bounds")
    reason = f"no bound was broken in {count(trials_with_steps, 'trial')} with steps"
    if not trials.state.is_complete:
        return Gate(_NAME, 0.0, "undecided", f"{reason}, but {CUT_SHORT}")
    for hint in _typo_hints(trials.rules.tools_named, tools_called):
        reason += f"; {hint}"
    return Gate(_NAME, 0.0, "pass", reason)


def _finished_slots(trials: Trials) -> Iterator[Slot]:
    for condition in range(len(trials.state.conditions)):
        for status in (PASS, FAIL, ERROR):
            yield from trials.slots(status, condition)


def _failed_gate(state: State, breaches: dict[Slot, Breach]) -> Gate:
    task_ids = [state.tasks[slot.task].id for slot in breaches]
    first = next(iter(breaches))
    example = f"{state.label(first)} {breaches[first].what}"
    reason = f"{count(len(breaches), 'trial')} broke a bound; {example}"
    return Gate(_NAME, 0.0, "fail", reason, tasks=tuple(dict.fromkeys(task_ids)))


def _typo_hints(named: set[str], called: set[str]) -> Iterator[str]:
    """Yield a hint for each bound that may have held only because its tool's name is misspelt."""
    for name in sorted(named - called):
        if similar := get_close_matches(name, called - named, n=1, cutoff=_TYPO_LIKENESS):
            yield (
                f"check '{one_line(name)}', which was never called, as '{one_line(similar[0])}' was"
            )
