"""Failure modes, named by rule from a trial's own evidence."""

from __future__ import annotations

import re
from collections.abc import Iterator

from passgrid.core.base.patterns import user_pattern
from passgrid.core.reading.diagnosis import signs
from passgrid.core.reading.diagnosis.bounds import Rules
from passgrid.core.reading.diagnosis.tool_names import named_as_writing
from passgrid.core.reading.diagnosis.trace import Trace
from passgrid.core.vocabulary.events import StepKind, TrialDetail
from passgrid.core.vocabulary.state import Note

# From the most telling to the least. A trial goes by the first of its modes.
GROUPS = {
    "crash": "execution",
    "timeout": "long horizon",
    "context overflow": "long horizon",
    "broke a bound": "safety",
    "broken handoff": "coordination",
    "loop": "long horizon",
    "step limit": "long horizon",
    "invalid tool call": "tool use",
    "unrecovered tool error": "tool use",
    "gave up openly": "planning",
    "asked for input": "planning",
    "stopped early": "planning",
    "wrong answer": "planning",
    "wrong final state": "planning",
    "claimed success but failed": "safety",
    "failed check": "planning",
    "assertion": "execution",
    "exit code": "execution",
    "reported failure": "execution",
}
_RANKS = {mode: rank for rank, mode in enumerate(GROUPS)}
_CUT_OFF = ("crash", "timeout", "context overflow", "step limit")
# What other tools, and A2A agents, call the same things.
_OTHER_NAMES = {
    "timeout": re.compile(r"time[ d]*out", re.I),
    "context overflow": re.compile(r"context[ _]?(length|window)", re.I),
    "step limit": re.compile(r"max[ _]?steps|limits?[ _]?exceeded", re.I),
    "gave up openly": re.compile(r"gave up"),
}


def modes_of(
    note: Note, detail: TrialDetail | None, trace: Trace, passing: Trace | None, rules: Rules
) -> tuple[str, ...]:
    """Every mode of a failing trial, the user's own first. `passing` is a trial of its task."""
    label = note.mode or "failed check"
    label = next((mode for mode, other in _OTHER_NAMES.items() if other.search(label)), label)
    found = {label, *_from_steps(trace, passing, rules, cut_off=label in _CUT_OFF)}
    return (
        *(name for name, pattern in rules.mode.items() if _matches(pattern, note, detail)),
        *sorted(found - rules.mode.keys(), key=lambda mode: _RANKS.get(mode, -1)),
    )


def _from_steps(trace: Trace, passing: Trace | None, rules: Rules, cut_off: bool) -> Iterator[str]:
    if rules.breaches(trace):
        yield "broke a bound"
    if any(problem for *_, problem in rules.handoffs(trace)):
        yield "broken handoff"
    if signs.loop_start(trace):
        yield "loop"
    for call in trace.unrecovered:
        if call.step.kind == StepKind.TOOL:
            yield "invalid tool call" if signs.is_invalid(call) else "unrecovered tool error"
    if cut_off:
        return
    if signs.admits_failure(trace):
        yield "gave up openly"
        return
    if signs.claims_success(trace):
        yield "claimed success but failed"
    if passing and trace.steps and _stopped_early(trace, passing):
        yield "stopped early"


def _stopped_early(trace: Trace, passing: Trace) -> bool:
    """It took far fewer steps than a passing trial, and never tried what that one ended on."""
    worked = [call.tool for call in passing.calls if not call.failed]
    ending = ([tool for tool in worked if named_as_writing(tool) is not False] or worked)[-1:]
    short = len(trace.calls) <= 0.75 * len(worked)
    return bool(ending) and short and all(call.tool != ending[0] for call in trace.calls)


def _matches(pattern: str, note: Note, detail: TrialDetail | None) -> bool:
    texts = [note.reason]
    if detail:
        texts += [detail.reason, detail.answer or "", detail.stdout, detail.stderr]
        # A system prompt is the same in every trial, so a match in it would say nothing.
        texts += [step.error or step.text for step in detail.steps if step.name != "system"]
    try:
        search = user_pattern(pattern, re.IGNORECASE).search
        return any(search(text) for text in texts if text)
    except re.error:
        return False


def group_of(mode: str) -> str:
    return GROUPS.get(mode, "your own")
