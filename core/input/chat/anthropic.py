"""Anthropic's Messages API."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from msgspec.structs import replace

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
from passgrid.core.vocabulary.events import Usage
from passgrid.core.vocabulary.steps import amount, usage_from
from passgrid.core.vocabulary.values import as_text

PATH = "/v1/messages"
KEY_VARIABLES = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
BASE_VARIABLE = "ANTHROPIC_BASE_URL"
# Later versions refuse temperature and top_p.
_VERSION = "2023-06-01"
_DEFAULT_OUTPUT_TOKENS = 4096
_STREAMED_KEYS = ("text", "thinking", "signature", "partial_json")


def headers(key: str | None, variable: str) -> dict[str, str]:
    """The headers of a request. `variable` is the environment variable that holds the key."""
    version = {"anthropic-version": _VERSION}
    if not key:
        return version
    if variable == "ANTHROPIC_AUTH_TOKEN":
        return version | {"authorization": f"Bearer {key}"}
    return version | {"x-api-key": key}


def request(
    settings: ModelSettings,
    system: str,
    messages: list[Any],
    tools: Sequence[ToolSpec],
    seed: int,
    schema: dict[str, Any] | None,
) -> dict[str, Any]:
    """A request's body, with None for what is not set. `seed` and `schema` are not sent."""
    definitions = [
        {"name": tool.name, "description": tool.description, "input_schema": tool.schema}
        for tool in tools
    ]
    return {
        "model": settings.model,
        "max_tokens": settings.max_output_tokens or _DEFAULT_OUTPUT_TOKENS,
        "system": system or None,
        "messages": messages,
        "tools": definitions or None,
        "temperature": settings.temperature,
        "top_p": settings.top_p,
    }


def tool_messages(results: Sequence[ToolResult]) -> list[Any]:
    blocks = [
        {
            "type": "tool_result",
            "tool_use_id": result.id,
            "content": result.text,
            "is_error": result.is_error,
        }
        for result in results
    ]
    return [{"role": "user", "content": blocks}]


def read_message(raw: dict[str, Any]) -> Message:
    role = as_text(raw.get("role")) or "assistant"
    message = Message(role, text_of(raw.get("content")))
    for block in objects_in(raw.get("content")):
        if block.get("type") == "tool_use":
            call = ToolCall(
                id=as_text(block.get("id")),
                name=as_text(block.get("name")),
                arguments=parse_arguments(block.get("input")),
            )
            message.calls.append(call)
        elif block.get("type") == "tool_result":
            result = ToolResult(
                id=as_text(block.get("tool_use_id")),
                text=text_of(block.get("content")),
                is_error=bool(block.get("is_error")),
            )
            message.results.append(result)
    return message


def read_request(body: dict[str, Any]) -> list[Message]:
    messages = [read_message(raw) for raw in objects_in(body.get("messages"))]
    if body.get("system"):
        messages.insert(0, Message("system", text_of(body["system"])))
    return messages


def read_reply(body: dict[str, Any]) -> Reply | None:
    """The reply in a response's body, or None if it holds none."""
    if not isinstance(body.get("content"), list):
        return None
    raw = {"role": "assistant", "content": body["content"]}
    return Reply(
        message=read_message(raw),
        model=as_text(body.get("model")),
        finish=as_text(body.get("stop_reason")),
        usage=_read_usage(as_object(body.get("usage"))),
        raw=raw,
    )


def _read_usage(counts: dict[str, Any]) -> Usage:
    usage = usage_from({**counts, "cached_tokens": counts.get("cache_read_input_tokens")})
    if usage.input_tokens is None:
        return usage
    # Unlike other APIs, this one leaves the cache's tokens out of its count of the input.
    cache_reads = usage.cached_tokens or 0
    cache_writes = int(amount(counts.get("cache_creation_input_tokens")) or 0)
    return replace(usage, input_tokens=usage.input_tokens + cache_reads + cache_writes)


def join_stream(chunks: Iterable[dict[str, Any]], done: bool) -> dict[str, Any] | None:
    """The body that a stream's events add up to, or None if the stream ended early."""
    body: dict[str, Any] = {}
    blocks: dict[str, dict[str, Any]] = {}
    for event in chunks:
        kind = event.get("type")
        index = as_text(event.get("index"))
        delta = as_object(event.get("delta"))
        if kind == "message_start":
            body = dict(as_object(event.get("message")))
        elif kind == "content_block_start":
            blocks[index] = dict(as_object(event.get("content_block")))
        elif kind == "content_block_delta" and index in blocks:
            _extend_block(blocks[index], delta)
        elif kind == "message_delta":
            usage = _updated_usage(as_object(body.get("usage")), as_object(event.get("usage")))
            body.update(delta)
            body["usage"] = usage
        elif kind == "message_stop":
            for block in blocks.values():
                if "partial_json" in block:
                    block["input"] = parse_arguments(block.pop("partial_json"))
            body["content"] = list(blocks.values())
            return body
    return None


def _extend_block(block: dict[str, Any], delta: dict[str, Any]) -> None:
    for key in _STREAMED_KEYS:
        if key in delta:
            block[key] = as_text(block.get(key)) + as_text(delta[key])


def _updated_usage(usage: dict[str, Any], update: dict[str, Any]) -> dict[str, Any]:
    return usage | {key: tokens for key, tokens in update.items() if tokens is not None}
