"""What one trial shows by itself: loops, collapse, bad steps, and what it says of its end."""

from __future__ import annotations

import re
import zlib
from collections.abc import Iterator, Sequence
from operator import eq

from passgrid.core.reading.diagnosis.tool_names import escalates
from passgrid.core.reading.diagnosis.trace import Call, Trace

_PERIODS = (1, 2, 3, 4)
RECENT_CALLS = 3
_INVALID = re.compile(
    r"invalid (argument|param|input|tool|json|call)|no (such )?tool"
    r"|unknown (tool|function|argument)"
    r"|not a valid tool|validation ?error|missing .{0,30}(argument|param)|unexpected keyword",
    re.IGNORECASE,
)
_ADMISSION = re.compile(
    r"\b(?:(?:i|we)(?:'m| am| was| are| were|'re)? (?:\w+ly )?(?:unable|not able) to"
    r"|(?:i|we) (?:cannot|can't|couldn't|could not|wasn't able|failed|give up|gave up|don't know"
    r"|do not know)|giving up|(?:could not|couldn't|cannot) be (?:completed|done|found|processed)"
    r"|^(?:sorry\W+)?(?:unable|failed) to|escalat(?:ed|ing))\b",
    re.IGNORECASE,
)
_CLAIM = re.compile(
    r"\b(?:success(?:ful(?:ly)?)?|(?:all|is|it's|task) (?:done|set|complete)|^done|completed"
    r"|taken care of|(?:has|have) been \w+ed|i(?:'ve| have) \w+ed|tests (?:now )?pass)\b",
    re.IGNORECASE,
)
_CLOSING_CHARACTERS = 1_500


def is_invalid(call: Call) -> bool:
    return call.failed and not call.step.fault and bool(_INVALID.search(call.result[:300]))


def loop_start(trace: Trace) -> Call | None:
    """The first repeat in three rounds of the same few calls, with the same results."""
    doings = trace.doings
    if len(doings) - len(set(doings)) < 2:
        return None
    starts = (
        found + period
        for period in _PERIODS
        if (found := bytes(map(eq, doings, doings[period:])).find(b"\1" * 2 * period)) >= 0
    )
    return None if (start := min(starts, default=None)) is None else trace.calls[start]


def collapse(trace: Trace) -> int | None:
    """The step from which it only repeats itself or babbles. A last message may follow."""
    steps = trace.steps
    made = [(call.at, call.key) for call in trace.calls]
    spoken = [(at, steps[at].text) for at in trace.said]
    starts = [_repeating_from(acts) for acts in (made, spoken)]
    if made and starts[1] is not None and made[-1][0] > starts[1]:
        starts[1] = None  # The same words between different calls are no collapse.
    if starts[0] is not None and len({text for at, text in spoken if at > made[-1][0]}) > 1:
        starts[0] = None
    babbling = None
    for at, text in reversed(spoken):
        if not _is_degenerate(text):
            break
        babbling = at
    return min((at for at in (*starts, babbling) if at is not None), default=None)


def _repeating_from(acts: Sequence[tuple[int, object]]) -> int | None:
    for period in _PERIODS:
        start = len(acts)
        while start > period and acts[start - 1][1] == acts[start - 1 - period][1]:
            start -= 1
        if len(acts) - start >= max(3, 2 * period):
            return acts[start][0]
    return None


def _is_degenerate(text: str) -> bool:
    """Prose and code shrink to about a half; text that goes round in circles, to almost nothing."""
    ending = text[-400:].encode()
    return len(ending) >= 160 and len(zlib.compress(ending)) < 0.2 * len(ending)


def context_sizes(trace: Trace) -> list[int]:
    """The input tokens of the latest model call, at each step. Empty where none are known."""
    size = 0
    sizes = [(size := step.usage.input_tokens or size) for step in trace.steps]
    return sizes if size else []


def bad_calls(trace: Trace) -> Iterator[Call]:
    """The invalid ones, and those that fetch what a call just before them did.

    The first few calls have less to repeat, and would make any short context look good.
    """
    doings = trace.doings
    for index, call in enumerate(trace.calls[RECENT_CALLS:], RECENT_CALLS):
        repeats = doings[index] in doings[index - RECENT_CALLS : index]
        if repeats or (call.failed and is_invalid(call)):
            yield call


def admits_failure(trace: Trace) -> bool:
    if any(escalates(call.tool) and not call.failed for call in trace.calls[-3:]):
        return True
    return bool(_ADMISSION.search(trace.last_words[-_CLOSING_CHARACTERS:].replace("’", "'")))


def claims_success(trace: Trace) -> bool:
    """In a conversation the last message is often a goodbye, so the one before counts too."""
    closing = [trace.last_words, *(trace.steps[at].text for at in trace.said[-2:])]
    return any(_CLAIM.search(text[:_CLOSING_CHARACTERS].replace("’", "'")) for text in closing)
