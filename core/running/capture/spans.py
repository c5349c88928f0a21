"""Steps from GenAI, MCP and OpenInference spans."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from passgrid.core.base.text import one_line
from passgrid.core.input.chat.messages import objects, parse_arguments, table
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
    "cost": ("llm.cost.total", "gen_ai.usage.cost"),
    "model": (
        "gen_ai.response.model",
        "gen_ai.request.model",
        "llm.model_name",
        "gen_ai.agent.name",
    ),
    "said": (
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
        return next(
            (self.attributes[name] for name in _NAMES[what] if name in self.attributes), None
        )

    @property
    def usage(self) -> Usage:
        return usage_from({name: self.get(name) for name in Usage.__struct_fields__})

    @property
    def kind(self) -> str:
        operation = self.attributes.get("gen_ai.operation.name")
        kind = self.attributes.get("openinference.span.kind")
        method = self.attributes.get("mcp.method.name")
        if (
            operation in ("execute_tool", "retrieval")
            or kind in ("TOOL", "RETRIEVER")
            or method == "tools/call"
        ):
            return "tool"
        unlabelled = operation is None and "gen_ai.request.model" in self.attributes
        return (
            "model"
            if operation in _MODEL_OPERATIONS or kind in ("LLM", "EMBEDDING") or unlabelled
            else ""
        )

    @property
    def agent(self) -> str:
        """The agent that this span sets going, if it does."""
        starts = self.attributes.get("gen_ai.operation.name") == "invoke_agent"
        starts = starts or self.attributes.get("openinference.span.kind") == "AGENT"
        return one_line(as_text(self.get("agent"))) if starts else ""

    @property
    def tool(self) -> str:
        return one_line(as_text(self.get("tool")) or self.name.rpartition(" ")[2])

    @property
    def failure(self) -> str:
        kind = as_text(self.attributes.get("error.type"))
        return kept_text(kind if self.error in ("", "error") and kind else self.error)


def steps_of(spans: Mapping[str, Span], began: float) -> list[Step]:
    """One step for each call, however many layers of instrumentation wrapped it."""
    wrappers: set[str] = set()
    layers: dict[str, list[Span]] = {}
    for span in spans.values():
        above = list(_ancestors(span, spans))
        if span.usage != NO_USAGE:
            # An agent's span, or a framework's, repeats the tokens of the calls inside it.
            wrappers.update(outer.id for outer in above)
        elif span.kind == "model":
            wrappers.update([span.id] if any(outer.kind == "model" for outer in above) else [])
        if span.kind == "tool":
            same = [outer for outer in above if outer.kind == "tool" and outer.tool == span.tool]
            layers.setdefault((same or [span])[-1].id, []).append(span)
    steps, active = [], ""
    for span in sorted(spans.values(), key=lambda span: span.start):
        timing = round(max(span.end - began, 0), 3), round(max(span.end - span.start, 0), 3)
        if (agent := span.agent) and active and agent != active:
            steps.append(
                Step(StepKind.HANDOFF, agent, error=span.failure, at=timing[0], agent=active)
            )
        active = agent or active
        if span.id in layers:
            steps.append(_tool_step(span, layers[span.id], *timing))
        elif span.id not in wrappers and (span.kind == "model" or span.usage != NO_USAGE):
            name, said = one_line(as_text(span.get("model")) or span.name), kept_text(_said(span))
            steps.append(
                Step(
                    StepKind.MODEL,
                    name,
                    said,
                    None,
                    span.failure,
                    *timing,
                    span.usage,
                    *_offered(span),
                )
            )
    return steps


def _ancestors(span: Span, spans: Mapping[str, Span]) -> Iterator[Span]:
    seen = {span.id}
    while span.parent in spans and span.parent not in seen:
        span = spans[span.parent]
        seen.add(span.id)
        yield span


def _tool_step(span: Span, layers: list[Span], at: float, took: float) -> Step:
    def first(what: str) -> Any:
        return next(
            (value for layer in (span, *layers) if (value := layer.get(what)) is not None), None
        )

    arguments = None if first("arguments") is None else bounded(parse_arguments(first("arguments")))
    error = next((layer.failure for layer in layers if layer.failure), "")
    return Step(
        StepKind.TOOL, span.tool, kept_text(as_text(first("result"))), arguments, error, at, took
    )


def _said(span: Span) -> str:
    messages = objects(parse_arguments(span.attributes.get("gen_ai.output.messages")))
    parts = [part for message in messages for part in objects(message.get("parts"))]
    text = "\n".join(as_text(part.get("content")) for part in parts if part.get("type") == "text")
    return text or as_text(span.get("said"))


def _offered(span: Span) -> tuple[list[str], list[str]]:
    listed = objects(parse_arguments(span.attributes.get("gen_ai.tool.definitions")))
    flattened = (
        value for key, value in span.attributes.items() if key.endswith(".tool.json_schema")
    )
    return offered([*listed, *(table(parse_arguments(value)) for value in flattened)])
