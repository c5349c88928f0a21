"""Steps from GenAI, MCP and OpenInference spans."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from passgrid.core.base.text import one_line
from passgrid.core.input.chat.messages import as_object, objects_in, parse_arguments
from passgrid.core.vocabulary.events import NO_USAGE, Step, StepKind, Usage
from passgrid.core.vocabulary.steps import bounded, kept_text, offered, usage_from
from passgrid.core.vocabulary.values import as_text

# Each thing that is read, under every name that it has had. The conventions are still moving.
_NAMES = {
    "input_tokens": (
        "gen_ai.usage.input_tokens",
        "gen_ai.usage.prompt_tokens",
        "llm.token_count.prompt",
    ),
    "output_tokens": (
        "gen_ai.usage.output_tokens",
        "gen_ai.usage.completion_tokens",
        "llm.token_count.completion",
    ),
    "cached_tokens": (
        "gen_ai.usage.cache_read.input_tokens",
        "llm.token_count.prompt_details.cache_read",
    ),
    "cache_write_tokens": (
        "gen_ai.usage.cache_creation.input_tokens",
        "llm.token_count.prompt_details.cache_write",
    ),
    "cost": ("llm.cost.total", "gen_ai.usage.cost"),
    "model": (
        "gen_ai.response.model",
        "gen_ai.request.model",
        "llm.model_name",
        "gen_ai.agent.name",
    ),
    "reply": (
        "llm.output_messages.0.message.content",
        "gen_ai.completion.0.content",
        "gen_ai.completion",
        "output.value",
    ),
    "agent": ("gen_ai.agent.name", "agent.name"),
    "tool": ("gen_ai.tool.name", "tool.name"),
    "arguments": ("gen_ai.tool.call.arguments", "input.value"),
    "result": ("gen_ai.tool.call.result", "output.value"),
}
_USAGE = ("input_tokens", "output_tokens", "cached_tokens", "cache_write_tokens", "cost")
_MODEL_OPERATIONS = ("chat", "text_completion", "generate_content", "embeddings")


class Span(NamedTuple):
    id: str
    parent: str
    name: str
    start: float
    end: float
    attributes: dict[str, Any]
    error: str

    def get(self, what: str) -> Any:
        """The attribute that `_NAMES` lists under `what`, by whichever name the span uses."""
        for name in _NAMES[what]:
            if name in self.attributes:
                return self.attributes[name]
        return None

    @property
    def usage(self) -> Usage:
        return usage_from({name: self.get(name) for name in _USAGE})

    @property
    def kind(self) -> StepKind | None:
        """Whether it is a tool call or a model call."""
        operation = self.attributes.get("gen_ai.operation.name")
        label = self.attributes.get("openinference.span.kind")
        if operation in ("execute_tool", "retrieval") or label in ("TOOL", "RETRIEVER"):
            return StepKind.TOOL
        if self.attributes.get("mcp.method.name") == "tools/call":
            return StepKind.TOOL
        if operation in _MODEL_OPERATIONS or label in ("LLM", "EMBEDDING"):
            return StepKind.MODEL
        if operation is None and "gen_ai.request.model" in self.attributes:
            return StepKind.MODEL
        return None

    @property
    def agent(self) -> str:
        """The agent that this span starts, if it starts one."""
        operation = self.attributes.get("gen_ai.operation.name")
        if operation == "invoke_agent" or self.attributes.get("openinference.span.kind") == "AGENT":
            return one_line(as_text(self.get("agent")))
        return ""

    @property
    def tool(self) -> str:
        return one_line(as_text(self.get("tool")) or self.name.rpartition(" ")[2])

    @property
    def failure(self) -> str:
        """Its error message or, where that says nothing, the error's type."""
        error_type = as_text(self.attributes.get("error.type"))
        if error_type and self.error in ("", "error"):
            return kept_text(error_type)
        return kept_text(self.error)


def steps_of(spans: Mapping[str, Span], began: float) -> list[Step]:
    """One step for each call, however many layers of instrumentation wrapped it."""
    repeats = _repeating_spans(spans)
    tool_layers = _tool_layers(spans)
    steps = []
    active_agent = ""
    for span in sorted(spans.values(), key=lambda span: span.start):
        at = round(max(span.end - began, 0), 3)
        took = round(max(span.end - span.start, 0), 3)
        agent = span.agent
        if agent and active_agent and agent != active_agent:
            steps.append(
                Step(StepKind.HANDOFF, agent, error=span.failure, at=at, agent=active_agent)
            )
        active_agent = agent or active_agent
        if span.id in tool_layers:
            steps.append(_tool_step(span, tool_layers[span.id], at, took))
        elif span.id not in repeats and (span.kind is StepKind.MODEL or span.usage != NO_USAGE):
            steps.append(_model_step(span, at, took))
    return steps


def _repeating_spans(spans: Mapping[str, Span]) -> set[str]:
    """The ids of the spans that only repeat a model call which another span describes."""
    repeats: set[str] = set()
    for span in spans.values():
        if span.usage != NO_USAGE:
            # An agent's span, or a framework's, repeats the tokens of the calls inside it.
            repeats.update(outer.id for outer in _ancestors(span, spans))
        elif span.kind is StepKind.MODEL and any(
            outer.kind is StepKind.MODEL for outer in _ancestors(span, spans)
        ):
            repeats.add(span.id)
    return repeats


def _tool_layers(spans: Mapping[str, Span]) -> dict[str, list[Span]]:
    """All the spans of each tool call, under the id of its outermost one."""
    layers: dict[str, list[Span]] = {}
    for span in spans.values():
        if span.kind is not StepKind.TOOL:
            continue
        outermost = span
        for outer in _ancestors(span, spans):
            if outer.kind is StepKind.TOOL and outer.tool == span.tool:
                outermost = outer
        layers.setdefault(outermost.id, []).append(span)
    return layers


def _ancestors(span: Span, spans: Mapping[str, Span]) -> Iterator[Span]:
    seen = {span.id}
    while span.parent in spans and span.parent not in seen:
        span = spans[span.parent]
        seen.add(span.id)
        yield span


def _tool_step(span: Span, layers: list[Span], at: float, took: float) -> Step:
    def from_any_layer(what: str) -> Any:
        values = (layer.get(what) for layer in (span, *layers))
        return next((value for value in values if value is not None), None)

    arguments = from_any_layer("arguments")
    if arguments is not None:
        arguments = bounded(parse_arguments(arguments))
    return Step(
        StepKind.TOOL,
        name=span.tool,
        text=kept_text(as_text(from_any_layer("result"))),
        arguments=arguments,
        error=next((layer.failure for layer in layers if layer.failure), ""),
        at=at,
        duration=took,
    )


def _model_step(span: Span, at: float, took: float) -> Step:
    tools, schemas = _offered(span)
    return Step(
        StepKind.MODEL,
        name=one_line(as_text(span.get("model")) or span.name),
        text=kept_text(_reply_text(span)),
        error=span.failure,
        at=at,
        duration=took,
        usage=span.usage,
        tools=tools,
        schemas=schemas,
    )


def _reply_text(span: Span) -> str:
    messages = objects_in(parse_arguments(span.attributes.get("gen_ai.output.messages")))
    parts = [part for message in messages for part in objects_in(message.get("parts"))]
    text = "\n".join(as_text(part.get("content")) for part in parts if part.get("type") == "text")
    return text or as_text(span.get("reply"))


def _offered(span: Span) -> tuple[list[str], list[str]]:
    tools = list(objects_in(parse_arguments(span.attributes.get("gen_ai.tool.definitions"))))
    for key, value in span.attributes.items():
        if key.endswith(".tool.json_schema"):  # OpenInference has an attribute for each tool.
            tools.append(as_object(parse_arguments(value)))
    return offered(tools)
