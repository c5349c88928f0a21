"""Read what one span says, whichever instrumentation wrote it."""

from __future__ import annotations

from typing import Any, NamedTuple

from passgrid.core.base.regexes import lazy_regex
from passgrid.core.base.text import one_line
from passgrid.core.input.chat.messages import as_object, objects_in, parse_arguments
from passgrid.core.records.events import StepKind, Usage
from passgrid.core.records.steps import OfferedTools, amount, kept_text, offered, usage_from
from passgrid.core.records.values import as_text

# Each value is listed under every name that it has had, since the conventions still change.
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
        "gen_ai.usage.cache_write.input_tokens",
        "llm.token_count.prompt_details.cache_write",
    ),
    "hour_cache_write_tokens": ("anthropic.usage.cache_creation.ephemeral_1h_input_tokens",),
    "cost": ("llm.cost.total", "gen_ai.usage.cost"),
    "model": (
        "gen_ai.response.model",
        "gen_ai.request.model",
        "llm.model_name",
        "langfuse.observation.model.name",
        "gen_ai.agent.name",
    ),
    "reply": (
        "llm.output_messages.0.message.content",
        "gen_ai.completion.0.content",
        "gen_ai.completion",
        "output.value",
        "langfuse.observation.output",
    ),
    "response_id": ("gen_ai.response.id",),
    "finish_reason": (
        "gen_ai.response.finish_reasons",
        "llm.finish_reason",
        "anthropic.message.stop_reason",
        "gen_ai.completion.0.finish_reason",
    ),
    "agent": ("gen_ai.agent.name", "agent.name"),
    "tool": ("gen_ai.tool.name", "tool.name", "ai.toolCall.name", "traceloop.entity.name"),
    "call_id": ("gen_ai.tool.call.id", "ai.toolCall.id"),
    "arguments": (
        "gen_ai.tool.call.arguments",
        "input.value",
        "traceloop.entity.input",
        "langfuse.observation.input",
        "ai.toolCall.args",
        "mlflow.spanInputs",
        "gen_ai.prompt",  # LangSmith writes this.
        "input",  # Logfire writes this.
    ),
    "result": (
        "gen_ai.tool.call.result",
        "output.value",
        "traceloop.entity.output",
        "langfuse.observation.output",
        "ai.toolCall.result",
        "mlflow.spanOutputs",
        "gen_ai.completion",
        "output",
    ),
}
_LOGFIRES_TOOL = "Function: {name}"  # Logfire labels the OpenAI Agents SDK's tools so.
# These attributes say what a span is. Each has its values for a tool call or a model call.
_TOOL_LABELS = {
    "gen_ai.operation.name": ("execute_tool", "retrieval"),
    "openinference.span.kind": ("TOOL", "RETRIEVER"),
    "mcp.method.name": ("tools/call",),
    "traceloop.span.kind": ("tool",),
    "langfuse.observation.type": ("tool", "retriever"),
    "ai.operationId": ("ai.toolCall",),  # Vercel's AI SDK writes this.
    "mlflow.spanType": ('"TOOL"', "TOOL"),
    "logfire.msg_template": (_LOGFIRES_TOOL,),
}
_MODEL_LABELS = {
    "gen_ai.operation.name": ("chat", "text_completion", "generate_content", "embeddings"),
    "openinference.span.kind": ("LLM", "EMBEDDING"),
    "langfuse.observation.type": ("generation", "embedding"),
}
# OpenInference, and older Traceloop, have attributes of their own for each call in a reply.
_REQUESTED_NAME = lazy_regex(
    r"(?:llm\.output_messages|gen_ai\.completion)\.\d+\.[\w.]*(?:tool_calls|function_call).*name"
)
_USAGE = (
    "input_tokens",
    "output_tokens",
    "cached_tokens",
    "cache_write_tokens",
    "hour_cache_write_tokens",
    "cost",
)


class RequestedCall(NamedTuple):
    """A model asked for this tool call."""

    tool: str
    arguments: Any
    id: str = ""


class Span(NamedTuple):
    id: str
    parent: str
    name: str
    start: float
    end: float
    attributes: dict[str, Any]
    error: str
    scope: str = ""  # This names the instrumentation that wrote the span.

    def get(self, what: str) -> Any:
        """Return the attribute that `_NAMES` lists under `what`, by whichever name the span
        uses."""
        for name in _NAMES[what]:
            if name in self.attributes:
                return self.attributes[name]
        return None

    @property
    def usage(self) -> Usage:
        if counts := self.attributes.get("langfuse.observation.usage_details"):
            return _langfuse_usage(as_object(parse_arguments(counts)))
        return usage_from({name: self.get(name) for name in _USAGE})

    @property
    def kind(self) -> StepKind | None:
        """Return whether the span is a tool call or a model call, or None if it is neither."""
        if self._label(_TOOL_LABELS):
            return StepKind.TOOL
        if self._label(_MODEL_LABELS):
            return StepKind.MODEL
        if "gen_ai.operation.name" in self.attributes:
            return None
        if "gen_ai.request.model" in self.attributes and "count_tokens" not in self.name:
            return StepKind.MODEL
        if "gen_ai.tool.name" in self.attributes:
            return StepKind.TOOL
        return None

    @property
    def author(self) -> tuple[str, str, str]:
        """Return what is the same in all the spans that one piece of instrumentation writes."""
        return self.scope, self._label(_TOOL_LABELS) or self._label(_MODEL_LABELS), self.name

    def _label(self, labels: dict[str, tuple[str, ...]]) -> str:
        """Return the first attribute that has one of its listed values, or else ""."""
        for name, values in labels.items():
            if self.attributes.get(name) in values:
                return name
        return ""

    @property
    def agent(self) -> str:
        """Return the agent that this span starts, if it starts one."""
        operation = self.attributes.get("gen_ai.operation.name")
        if operation == "invoke_agent" or self.attributes.get("openinference.span.kind") == "AGENT":
            return one_line(as_text(self.get("agent")))
        return ""

    @property
    def tool(self) -> str:
        name = self.get("tool")
        if self.attributes.get("logfire.msg_template") == _LOGFIRES_TOOL:
            name = self.attributes.get("name")
        return one_line(as_text(name) or self.name.rpartition(" ")[2].removesuffix(".tool"))

    @property
    def arguments(self) -> Any:
        """Return a tool call's arguments, or None if they were not recorded."""
        written = self.get("arguments")
        return None if written is None else _unwrapped(parse_arguments(written))

    @property
    def reply(self) -> str:
        texts = [as_text(part.get("content")) for part in self._reply_parts("text")]
        return "\n".join(texts) or as_text(self.get("reply"))

    @property
    def response_id(self) -> str:
        """Return the provider's id for a model's reply, if the span has it anywhere."""
        if stated := self.get("response_id"):
            return as_text(stated)
        output = as_object(parse_arguments(self.attributes.get("output.value")))
        return as_text(as_object(output.get("llm_output")).get("id") or output.get("id"))

    @property
    def offered_tools(self) -> OfferedTools:
        tools = list(objects_in(parse_arguments(self.attributes.get("gen_ai.tool.definitions"))))
        for key, value in self.attributes.items():
            if key.endswith(".tool.json_schema"):  # OpenInference has an attribute for each tool.
                tools.append(as_object(parse_arguments(value)))
        return offered(tools)

    @property
    def requested_calls(self) -> list[RequestedCall]:
        """Return the tool calls in a model's reply, from the first convention that has any."""
        in_parts = [
            RequestedCall(as_text(part.get("name")), part.get("arguments"), as_text(part.get("id")))
            for part in self._reply_parts("tool_call", "server_tool_call")
        ]
        return in_parts or self._calls_in_attributes() or self._calls_in_langfuses_output()

    def _calls_in_attributes(self) -> list[RequestedCall]:
        calls = []
        for key, name in self.attributes.items():
            if _REQUESTED_NAME.fullmatch(key):
                prefix = key.removesuffix("name")
                arguments = self.attributes.get(f"{prefix}arguments")
                call_id = self.attributes.get(f"{prefix.removesuffix('function.')}id")
                calls.append(RequestedCall(as_text(name), arguments, as_text(call_id)))
        return calls

    def _calls_in_langfuses_output(self) -> list[RequestedCall]:
        message = as_object(parse_arguments(self.attributes.get("langfuse.observation.output")))
        calls = []
        for call in objects_in(message.get("tool_calls")):
            # OpenAI nests the function, and LangChain does not.
            function = as_object(call.get("function")) or call
            arguments = function.get("arguments", function.get("args"))
            name = as_text(function.get("name"))
            calls.append(RequestedCall(name, arguments, as_text(call.get("id"))))
        return calls

    def _reply_parts(self, *types: str) -> list[dict[str, Any]]:
        messages = objects_in(parse_arguments(self.attributes.get("gen_ai.output.messages")))
        parts = [part for message in messages for part in objects_in(message.get("parts"))]
        return [part for part in parts if part.get("type") in types]

    @property
    def failure(self) -> str:
        """Return the span's error message or, where that says nothing, the error's type."""
        error_type = as_text(self.attributes.get("error.type"))
        if error_type and self.error in ("", "error"):
            return kept_text(error_type)
        return kept_text(self.error)


def _unwrapped(arguments: Any) -> Any:
    """Return the tool's own arguments, where a decorator or a callback recorded more than those."""
    wrapper = as_object(arguments)
    if wrapper.keys() == {"args", "kwargs"} and not wrapper["args"]:
        return wrapper["kwargs"]
    if "input_str" in wrapper and wrapper.get("inputs") is not None:
        return wrapper["inputs"]
    return arguments


def _langfuse_usage(counts: dict[str, Any]) -> Usage:
    """Read a provider's own keys, or else Langfuse's parts such as `input_cache_read`."""
    if "input" not in counts:
        return usage_from(counts)
    totals = {
        f"{side}_tokens": sum(amount(counts[key]) or 0 for key in counts if key.startswith(side))
        for side in ("input", "output")
    }
    return usage_from({**totals, "cached_tokens": counts.get("input_cache_read")})
