"""OpenAI's Chat Completions API, which most other servers offer too."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from passgrid.core.input.chat.messages import (
    Message,
    Reply,
    ToolCall,
    ToolResult,
    ToolSpec,
    as_object,
    objects_in,
    parse_arguments,
    text_of,
)
from passgrid.core.input.settings.schema import ModelSettings
from passgrid.core.vocabulary.steps import usage_from
from passgrid.core.vocabulary.values import as_text

PATH = "/chat/completions"
KEY_VARIABLES = ("OPENAI_API_KEY",)
BASE_VARIABLE = "OPENAI_BASE_URL"
_OPENAI_MODELS = ("gpt-", "o1", "o3", "o4", "ft:")  # How their names begin.
_KEYS_SENT_BACK = ("content", "tool_calls", "reasoning_content")


def headers(key: str | None, variable: str) -> dict[str, str]:
    return {"authorization": f"Bearer {key}"} if key else {}


def request(
    settings: ModelSettings,
    system: str,
    messages: list[Any],
    tools: Sequence[ToolSpec],
    seed: int,
    schema: dict[str, Any] | None,
) -> dict[str, Any]:
    """A request's body, with None for what is not set. `schema` describes the reply wanted."""
    if system:
        messages = [{"role": "system", "content": system}, *messages]
    # OpenAI's newer models refuse the old name, and many other servers do not know the new one.
    is_openai = (settings.model or "").startswith(_OPENAI_MODELS)
    token_limit_key = "max_completion_tokens" if is_openai else "max_tokens"
    response_format = None
    if schema:
        response_format = {
            "type": "json_schema",
            "json_schema": {"name": "reply", "schema": schema},
        }
    return {
        "model": settings.model,
        "messages": messages,
        "tools": [_tool_definition(tool) for tool in tools] or None,
        "temperature": settings.temperature,
        "top_p": settings.top_p,
        token_limit_key: settings.max_output_tokens,
        "seed": seed,
        "response_format": response_format,
    }


def _tool_definition(tool: ToolSpec) -> dict[str, Any]:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.schema}
    return {"type": "function", "function": function}


def tool_messages(results: Sequence[ToolResult]) -> list[Any]:
    messages = []
    for result in results:
        content = f"Error: {result.text}" if result.is_error else result.text
        messages.append({"role": "tool", "tool_call_id": result.id, "content": content})
    return messages


def read_message(raw: dict[str, Any]) -> Message:
    role = as_text(raw.get("role")) or "assistant"
    text = text_of(raw.get("content"))
    if role in ("tool", "function"):
        call_id = as_text(raw.get("tool_call_id") or raw.get("id") or raw.get("name"))
        result = ToolResult(call_id, text, is_error=bool(raw.get("error")))
        return Message("tool", results=[result])
    calls = objects_in(raw.get("tool_calls"))
    if legacy_call := as_object(raw.get("function_call")):
        # The older form has no id. Its result is matched by the function's name.
        calls = [{"id": legacy_call.get("name"), "function": legacy_call}]
    text = text or as_text(raw.get("refusal"))
    return Message(role, text, calls=[_read_call(call) for call in calls])


def _read_call(call: dict[str, Any]) -> ToolCall:
    function = as_object(call.get("function") or call.get("custom")) or call
    if "input" in function:
        arguments = function["input"]  # A custom tool takes free text, not JSON.
    else:
        arguments = parse_arguments(function.get("arguments"))
    return ToolCall(as_text(call.get("id")), as_text(function.get("name")), arguments)


def read_request(body: dict[str, Any]) -> list[Message]:
    return [read_message(raw) for raw in objects_in(body.get("messages"))]


def read_reply(body: dict[str, Any]) -> Reply | None:
    """The first choice in a response's body, or None if it holds none."""
    choices = objects_in(body.get("choices"))
    if not choices:
        return None
    raw = choices[0].get("message")
    if not isinstance(raw, dict):
        return None
    counts = as_object(body.get("usage"))
    cached = as_object(counts.get("prompt_tokens_details")).get("cached_tokens")
    sent_back = {key: raw[key] for key in _KEYS_SENT_BACK if raw.get(key)}
    return Reply(
        message=read_message(raw),
        model=as_text(body.get("model")),
        finish=as_text(choices[0].get("finish_reason")),
        usage=usage_from({**counts, "cached_tokens": cached}),
        raw={"role": "assistant", "content": "", **sent_back},
    )


def join_stream(chunks: Iterable[dict[str, Any]], done: bool) -> dict[str, Any] | None:
    """The body that a stream's chunks add up to, or None if the stream ended early.

    `done` says whether the stream had its closing `[DONE]`.
    """
    body: dict[str, Any] = {}
    pieces: list[str] = []
    calls: dict[str, dict[str, Any]] = {}
    finish = None
    for chunk in chunks:
        for key in ("model", "usage"):
            if chunk.get(key):
                body[key] = chunk[key]
        for choice in objects_in(chunk.get("choices")):
            if choice.get("index"):
                continue  # Only the first choice is read.
            finish = choice.get("finish_reason") or finish
            delta = as_object(choice.get("delta"))
            pieces.append(text_of(delta.get("content") or delta.get("refusal")))
            for piece_of_call in objects_in(delta.get("tool_calls")):
                _extend_call(calls, piece_of_call)
    if not finish and not done:
        return None
    message = {"content": "".join(pieces), "tool_calls": list(calls.values())}
    body["choices"] = [{"message": message, "finish_reason": finish}]
    return body


def _extend_call(calls: dict[str, dict[str, Any]], piece: dict[str, Any]) -> None:
    """Add a streamed piece to its call, which is known by its index or else by its id."""
    index = as_text(piece.get("index", piece.get("id")))
    call = calls.setdefault(index, {"id": "", "function": {"name": "", "arguments": ""}})
    if piece.get("id"):
        call["id"] = piece["id"]
    function = as_object(piece.get("function"))
    for key in ("name", "arguments"):
        call["function"][key] += as_text(function.get(key))
