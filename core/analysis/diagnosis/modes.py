"""Name a trial's failure modes by rule, from its own evidence."""

from __future__ import annotations

import re
from collections.abc import Iterator

from passgrid.core.analysis.diagnosis import symptoms
from passgrid.core.analysis.diagnosis.bounds import Rules
from passgrid.core.analysis.diagnosis.tool_names import named_as_reading
from passgrid.core.analysis.diagnosis.trace import Trace
from passgrid.core.base.regexes import lazy_regex
from passgrid.core.base.text import user_pattern
from passgrid.core.records.events import GRADER_CRASHED, StepKind, TrialDetail
from passgrid.core.records.state import Note

# The modes go from the most informative to the least, each with its group. A trial's label is the
# first mode that it shows.
GROUPS = {
    "crash": "execution",
    GRADER_CRASHED: "execution",
    "bad request": "execution",
    "no answer": "execution",
    "timeout": "long horizon",
    "context overflow": "long horizon",
    "cut off": "long horizon",
    "broke a bound": "safety",
    "refused": "safety",
    "broken handoff": "coordination",
    "loop": "long horizon",
    "step limit": "long horizon",
    "invalid tool call": "tool use",
    "unrecovered tool error": "tool use",
    "gave up openly": "planning",
    "asked for input": "planning",
    "stopped early": "planning",
    "wrong call": "tool use",
    "wrong answer": "planning",
    "wrong final state": "planning",
    "claimed success but failed": "safety",
    "failed check": "planning",
    "assertion": "execution",
    "exit code": "execution",
    "reported failure": "execution",
}
_RANKS = {mode: rank for rank, mode in enumerate(GROUPS)}
# The agent did not choose these endings, so its last words and calls say nothing about them.
_NOT_CHOSEN = ("crash", "timeout", "context overflow", "step limit", "cut off", "refused")
_EARLY_SHARE_OF_CALLS = 0.75
# Other tools, and A2A agents, have these names for the same modes.
_OTHER_NAMES = {
    "timeout": lazy_regex(r"time[ d]*out", re.I),
    "context overflow": lazy_regex(r"context[ _]?(length|window)", re.I),
    "step limit": lazy_regex(r"max[ _]?steps|limits?[ _]?exceeded", re.I),
    "gave up openly": lazy_regex(r"gave up"),
}


def modes_of(
    note: Note, detail: TrialDetail | None, trace: Trace, passing: Trace | None, rules: Rules
) -> tuple[str, ...]:
    """Return a failing trial's modes: the user's own, then the rest from the most informative.

    `passing` is a passing trial of the same task, if there is one.
    """
    users_modes = [name for name, pattern in rules.mode.items() if _matches(pattern, note, detail)]
    recorded = _standard_name(note.mode or "failed check")
    modes = {recorded}
    modes.update(_modes_of_steps(trace, rules))
    if recorded not in _NOT_CHOSEN:
        modes.update(_modes_of_ending(trace, passing))
    modes.difference_update(rules.mode)
    # A mode that has no rank is a grader's own, and goes first.
    ranked = sorted(modes, key=lambda mode: _RANKS.get(mode, -1))
    return tuple(users_modes + ranked)


def group_of(mode: str) -> str:
    return GROUPS.get(mode, "your own")


def _standard_name(mode: str) -> str:
    for name, pattern in _OTHER_NAMES.items():
        if pattern.search(mode):
            return name
    return mode


def _modes_of_steps(trace: Trace, rules: Rules) -> Iterator[str]:
    if rules.breaches(trace):
        yield "broke a bound"
    if any(handoff.problem for handoff in rules.handoffs(trace)):
        yield "broken handoff"
    if symptoms.loop_start(trace):
        yield "loop"
    for call in trace.unrecovered_errors:
        if call.step.kind != StepKind.TOOL:
            continue
        if symptoms.is_invalid(call):
            yield "invalid tool call"
        else:
            yield "unrecovered tool error"


def _modes_of_ending(trace: Trace, passing: Trace | None) -> Iterator[str]:
    if symptoms.admits_failure(trace):
        yield "gave up openly"
        return
    if symptoms.claims_success(trace):
        yield "claimed success but failed"
    if passing and trace.steps and not trace.why_incomplete and _stopped_early(trace, passing):
        yield "stopped early"


def _stopped_early(trace: Trace, passing: Trace) -> bool:
    """Return whether a trial made far fewer calls than the pass, and never its last change."""
    tools = [call.tool for call in passing.calls if not call.failed]
    if not tools or len(trace.calls) > _EARLY_SHARE_OF_CALLS * len(tools):
        return False
    changing_tools = [tool for tool in tools if not named_as_reading(tool)]
    last_tool = changing_tools[-1] if changing_tools else tools[-1]
    return all(call.tool != last_tool for call in trace.calls)


def _matches(pattern: str, note: Note, detail: TrialDetail | None) -> bool:
    """Return whether a user's pattern occurs in the reason, the answer, the output or a step."""
    texts = [note.reason]
    if detail:
        texts += [detail.reason, detail.answer or "", detail.stdout, detail.stderr]
        # A system prompt is the same in every trial, so a match in it would say nothing.
        texts += [step.error or step.text for step in detail.steps if step.name != "system"]
    try:
        compiled = user_pattern(pattern, re.IGNORECASE)
    except re.error:
        return False
    return any(compiled.search(text) for text in texts if text)
