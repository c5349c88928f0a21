"""Which spans describe the same call. Several layers of instrumentation may each see it."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping

from passgrid.core.running.capture.spans import Span
from passgrid.core.vocabulary.events import NO_USAGE, StepKind

Views = list[Span]  # The spans of one call, the earliest first.

_MOST_CALLS_AT_ONCE = 200  # A second view is sought among this many, which keeps the work linear.
_MOST_ANCESTORS = 200


def tool_calls(spans: Mapping[str, Span]) -> list[Views]:
    tools = {span.id: span.tool for span in spans.values() if span.kind is StepKind.TOOL}
    layers: defaultdict[str, Views] = defaultdict(list)  # By the id of the outermost.
    for span_id, tool in tools.items():
        outermost = span_id
        for outer in _ancestors(spans[span_id], spans):
            if tools.get(outer.id) == tool:
                outermost = outer.id
        layers[outermost].append(spans[span_id])
    by_tool: defaultdict[str, list[Views]] = defaultdict(list)
    for outermost, views in layers.items():
        views.sort(key=lambda span: (span.id != outermost, span.start))
        by_tool[tools[outermost]].append(views)
    return [call for calls in by_tool.values() for call in _joined(calls, _same_tool_call)]


def model_calls(spans: Mapping[str, Span]) -> list[Views]:
    """Those that have tokens come from the innermost spans that state any."""
    models = {span.id for span in spans.values() if span.kind is StepKind.MODEL}
    with_usage = {span.id for span in spans.values() if span.usage != NO_USAGE}
    repeats: set[str] = set()
    for span_id in with_usage:
        # An agent's span, or a framework's, repeats the tokens of the calls inside it.
        repeats.update(outer.id for outer in _ancestors(spans[span_id], spans))
    for span_id in models - with_usage:
        if any(outer.id in models for outer in _ancestors(spans[span_id], spans)):
            repeats.add(span_id)
    wanted = (models | with_usage) - repeats
    calls = [
        [span] for span in spans.values() if span.id in wanted and span.kind is not StepKind.TOOL
    ]
    return _joined(calls, _same_model_call)


def _joined(calls: list[Views], are_one: Callable[[Span, Span], bool]) -> list[Views]:
    """Join the views of a call that are not nested, as those of two instrumentations may not be.

    They overlap in time, and have different authors, since none describes a call twice.
    """
    joined: list[Views] = []
    recent: deque[Views] = deque(maxlen=_MOST_CALLS_AT_ONCE)
    for views in sorted(calls, key=lambda views: views[0].start):
        span = views[0]
        while recent and recent[0][0].end < span.start:
            recent.popleft()
        author = span.author
        for earlier in recent:
            if earlier[0].end <= span.start or any(view.author == author for view in earlier):
                continue
            if are_one(earlier[0], span):
                earlier.extend(views)
                break
        else:
            joined.append(views)
            recent.append(views)
    return joined


def _same_tool_call(first: Span, second: Span) -> bool:
    if first.get("call_id") and second.get("call_id"):
        return bool(first.get("call_id") == second.get("call_id"))
    own, other = first.arguments, second.arguments
    if isinstance(own, dict) and isinstance(other, dict):
        # One may also list defaults, or the arguments that a framework adds.
        return all(own[name] == other[name] for name in own.keys() & other.keys())
    return True


def _same_model_call(first: Span, second: Span) -> bool:
    if first.response_id and second.response_id:
        return first.response_id == second.response_id
    own, other = first.usage, second.usage
    if own.tokens is None:
        return False
    return (own.input_tokens, own.output_tokens) == (other.input_tokens, other.output_tokens)


def _ancestors(span: Span, spans: Mapping[str, Span]) -> Iterator[Span]:
    seen = {span.id}
    while span.parent in spans and span.parent not in seen and len(seen) <= _MOST_ANCESTORS:
        span = spans[span.parent]
        seen.add(span.id)
        yield span
