"""Find what one trial shows by itself: loops, collapse, bad calls, and its closing claims."""

from __future__ import annotations

import re
import zlib
from collections.abc import Iterator, Sequence
from operator import eq

from passgrid.core.analysis.diagnosis.tool_names import escalates
from passgrid.core.analysis.diagnosis.trace import Trace, TracedCall
from passgrid.core.base.regexes import lazy_regex

_PERIODS = (1, 2, 3, 4)  # Cycles of these lengths count as repetition.
RECENT_CALLS = 3
_INVALID = lazy_regex(
    r"invalid (argument|param|input|tool|json|call)|no (such )?tool"
    r"|unknown (tool|function|argument)"
    r"|not a valid tool|validation ?error|missing .{0,30}(argument|param)|unexpected keyword",
    re.IGNORECASE,
)
_ADMISSION = lazy_regex(
    r"\b(?:(?:i|we)(?:'m| am| was| are| were|'re)? (?:\w+ly )?(?:unable|not able) to"
    r"|(?:i|we) (?:cannot|can't|couldn't|could not|wasn't able|failed|give up|gave up|don't know"
    r"|do not know)|giving up|(?:could not|couldn't|cannot) be (?:completed|done|found|processed)"
    r"|^(?:sorry\W+)?(?:unable|failed) to|escalat(?:ed|ing))\b",
    re.IGNORECASE,
)
_CLAIM = lazy_regex(
    r"\b(?:success(?:ful(?:ly)?)?|(?:all|is|it's|task) (?:done|set|complete)|^done|completed"
    r"|taken care of|(?:has|have) been \w+ed|i(?:'ve| have) \w+ed|tests (?:now )?pass)\b",
    re.IGNORECASE,
)
_CLOSING_CHARACTERS = 1_500


def is_invalid(call: TracedCall) -> bool:
    """Return whether the call failed because the agent got the tool or its arguments wrong."""
    return call.failed and not call.step.fault and bool(_INVALID.search(call.result[:300]))


def loop_start(trace: Trace) -> TracedCall | None:
    """Return the first repeated call of a loop: three rounds of equal calls and results."""
    calls = trace.calls_with_results
    repeats = len(calls) - len(set(calls))
    if repeats < 2:
        return None
    starts = []
    for period in _PERIODS:
        # A call's byte is 1 if it recurs `period` calls later. Bytes can be searched fast.
        recurs = bytes(map(eq, calls, calls[period:]))
        two_more_rounds = b"\x01" * (2 * period)
        first_round = recurs.find(two_more_rounds)
        if first_round >= 0:
            starts.append(first_round + period)
    if not starts:
        return None
    return trace.calls[min(starts)]


def collapse_start(trace: Trace) -> int | None:
    """Return the position from which the agent only repeats itself or writes degenerate text."""
    starts = (_calls_repeat_from(trace), _messages_repeat_from(trace), _degenerate_from(trace))
    return min((start for start in starts if start is not None), default=None)


def _calls_repeat_from(trace: Trace) -> int | None:
    start = _repeating_tail([call.key for call in trace.calls])
    if start is None:
        return None
    last_call = trace.calls[-1].position
    later_messages = {text for position, text in trace.messages.items() if position > last_call}
    if len(later_messages) > 1:
        return None  # One closing message may follow a collapse, but a conversation may not.
    return trace.calls[start].position


def _messages_repeat_from(trace: Trace) -> int | None:
    start = _repeating_tail(list(trace.messages.values()))
    if start is None:
        return None
    position = list(trace.messages)[start]
    if trace.calls and trace.calls[-1].position > position:
        return None  # The same words between different calls are no collapse.
    return position


def _repeating_tail(items: Sequence[object]) -> int | None:
    """Return the index from which the items only repeat a short cycle, or None if few do."""
    for period in _PERIODS:
        start = len(items)
        while start > period and items[start - 1] == items[start - 1 - period]:
            start -= 1
        if len(items) - start >= max(3, 2 * period):
            return start
    return None


def _degenerate_from(trace: Trace) -> int | None:
    start = None
    for position, text in reversed(trace.messages.items()):
        if not _is_degenerate(text):
            break
        start = position
    return start


def _is_degenerate(text: str) -> bool:
    """Return whether the text ends in repetition, which compresses far better than prose."""
    ending = text[-400:].encode()
    return len(ending) >= 160 and len(zlib.compress(ending)) < 0.2 * len(ending)


def context_sizes(trace: Trace) -> list[int]:
    """Return for each step the input tokens of the latest model call, or [] if none has any."""
    sizes = []
    latest = 0
    for step in trace.steps:
        latest = step.usage.input_tokens or latest
        sizes.append(latest)
    return sizes if latest else []


def bad_calls(trace: Trace) -> Iterator[TracedCall]:
    """Yield the calls that are invalid, or that repeat a recent call and get the same result.

    The first few calls are left out. They have less to repeat, and would make any short context
    look good.
    """
    calls = trace.calls_with_results
    for index, call in enumerate(trace.calls[RECENT_CALLS:], RECENT_CALLS):
        is_repeat = calls[index] in calls[index - RECENT_CALLS : index]
        if is_repeat or is_invalid(call):
            yield call


def admits_failure(trace: Trace) -> bool:
    """Return whether the agent ended by escalating, or by saying that it could not do the task."""
    if any(escalates(call.tool) and not call.failed for call in trace.calls[-3:]):
        return True
    return _has_phrase(_ADMISSION, trace.last_words[-_CLOSING_CHARACTERS:])


def claims_success(trace: Trace) -> bool:
    """Return whether the agent ended by saying that the task is done."""
    # In a conversation the last message is often a goodbye, so the one before it counts too.
    last_messages = list(trace.messages.values())[-2:]
    closing = [trace.last_words, *last_messages]
    return any(_has_phrase(_CLAIM, text[:_CLOSING_CHARACTERS]) for text in closing)


def _has_phrase(phrases: re.Pattern[str], text: str) -> bool:
    return bool(phrases.search(text.replace("’", "'")))
