"""Turn a trace's spans into steps. Several layers of instrumentation may each see one call."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from passgrid.core.base.text import one_line
from passgrid.core.input.chat.messages import parse_arguments
from passgrid.core.records.events import NO_USAGE, Step, StepKind
from passgrid.core.records.steps import bounded, gap, kept_text
from passgrid.core.records.values import as_text
from passgrid.core.running.capture.spans import RequestedCall, Span

_UNNAMED_CALLS = (
    "A model called tools, and no span names them. Trace the tools, or have the instrumentation "
    "record the content of messages."
)

_Views = list[Span]  # These are the spans of one call, the earliest first.

_MOST_CALLS_AT_ONCE = 200  # A second view is sought among this many, which keeps the work linear.
_MOST_ANCESTORS = 200


class _Placed(NamedTuple):
    start: float
    step: Step


def steps_of(spans: Mapping[str, Span], began: float) -> list[Step]:
    """Return one step for each call, however many layers of instrumentation saw it."""
    models = model_calls(spans)
    tools = tool_calls(spans)
    placed = list(_handoffs(spans, began))
    placed += [_Placed(views[0].start, _model_step(views, began)) for views in models]
    placed += [_Placed(views[0].start, _tool_step(views, began)) for views in tools]
    placed += _untraced_calls(models, tools, began)
    return [step for _, step in sorted(placed, key=lambda each: each.start)]


def _handoffs(spans: Mapping[str, Span], began: float) -> Iterator[_Placed]:
    active = ""
    for span in sorted(spans.values(), key=lambda span: span.start):
        agent = span.agent
        if agent and active and agent != active:
            at = _end_of(span, began)
            step = Step(StepKind.HANDOFF, agent, error=span.failure, at=at, agent=active)
            yield _Placed(span.start, step)
        active = agent or active


def _untraced_calls(models: list[_Views], tools: list[_Views], began: float) -> Iterator[_Placed]:
    """Yield the requested calls that have no span, as when only the model's client is traced."""
    traced_ids = {as_text(span.get("call_id")) for views in tools for span in views} - {""}
    starts_by_tool: defaultdict[str, deque[float]] = defaultdict(deque)
    for views in tools:
        starts_by_tool[views[0].tool].append(views[0].start)
    tool_starts = sorted(views[0].start for views in tools)
    for views in models:
        span = views[0]
        at = _end_of(span, began)
        requested: list[RequestedCall] = _first(view.requested_calls for view in views) or []
        for call in requested:
            starts = starts_by_tool[one_line(call.tool)]
            while starts and starts[0] < span.start:
                starts.popleft()
            if starts:
                starts.popleft()
            elif call.id not in traced_ids:
                arguments = bounded(parse_arguments(call.arguments))
                step = Step(StepKind.TOOL, one_line(call.tool), arguments=arguments, at=at)
                yield _Placed(span.end, step)
        ended_for_tools = any("tool" in as_text(view.get("finish_reason")) for view in views)
        is_followed_by_a_tool = bool(tool_starts) and tool_starts[-1] >= span.start
        if ended_for_tools and not requested and not is_followed_by_a_tool:
            yield _Placed(span.end, gap(_UNNAMED_CALLS, at))


def _tool_step(views: _Views, began: float) -> Step:
    span = views[0]
    arguments = next((view.arguments for view in views if view.arguments is not None), None)
    return Step(
        StepKind.TOOL,
        name=span.tool,
        text=kept_text(_first(as_text(view.get("result")) for view in views) or ""),
        arguments=bounded(arguments),
        error=_first(view.failure for view in views) or "",
        at=_end_of(span, began),
        duration=_duration_of(span),
    )


def _model_step(views: _Views, began: float) -> Step:
    span = views[-1]  # The latest to start is the nearest to the provider.
    usage = NO_USAGE
    for view in views:
        usage = usage.unless_in(view.usage)
    tools, schemas = max((view.offered_tools for view in views), key=lambda offer: len(offer.names))
    return Step(
        StepKind.MODEL,
        name=one_line(as_text(span.get("model")) or span.name),
        text=kept_text(_first(view.reply for view in reversed(views)) or ""),
        error=_first(view.failure for view in views) or "",
        at=_end_of(span, began),
        duration=_duration_of(span),
        usage=usage,
        tools=tools,
        schemas=schemas,
    )


def _first(values: Iterable[Any]) -> Any:
    """Return the first value that is not empty, or None."""
    return next(filter(None, values), None)


def _end_of(span: Span, began: float) -> float:
    return round(max(span.end - began, 0), 3)


def _duration_of(span: Span) -> float:
    return round(max(span.end - span.start, 0), 3)


# These functions group the spans that describe the same call.


def tool_calls(spans: Mapping[str, Span]) -> list[_Views]:
    tools = {span.id: span.tool for span in spans.values() if span.kind is StepKind.TOOL}
    layers: defaultdict[str, _Views] = defaultdict(list)  # The key is the outermost span's id.
    for span_id, tool in tools.items():
        outermost = span_id
        for outer in _ancestors(spans[span_id], spans):
            if tools.get(outer.id) == tool:
                outermost = outer.id
        layers[outermost].append(spans[span_id])
    by_tool: defaultdict[str, list[_Views]] = defaultdict(list)
    for outermost, views in layers.items():
        views.sort(key=lambda span: (span.id != outermost, span.start))
        by_tool[tools[outermost]].append(views)
    return [call for calls in by_tool.values() for call in _joined(calls, _same_tool_call)]


def model_calls(spans: Mapping[str, Span]) -> list[_Views]:
    """Group the spans of model calls. Tokens come from the innermost spans that state any."""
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


def _joined(calls: list[_Views], are_one: Callable[[Span, Span], bool]) -> list[_Views]:
    """Join the views of a call that are not nested, as those of two instrumentations may not be.

    They overlap in time, and have different authors, since none describes a call twice.
    """
    joined: list[_Views] = []
    recent: deque[_Views] = deque(maxlen=_MOST_CALLS_AT_ONCE)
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
