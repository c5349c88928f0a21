"""Anthropic's Messages."""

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
    objects,
    parse_arguments,
    table,
    text_of,
)
from passgrid.core.input.settings.schema import ModelSettings
from passgrid.core.vocabulary.steps import amount, usage_from
from passgrid.core.vocabulary.values import as_text

PATH = "/v1/messages"
KEY_VARIABLES = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
BASE_VARIABLE = "ANTHROPIC_BASE_URL"
# Later versions refuse temperature and top_p.
_VERSION = "2023-06-01"
_USUAL_OUTPUT_TOKENS = 4096


def headers(key: str | None, variable: str) -> dict[str, str]:
    bearer = variable == "ANTHROPIC_AUTH_TOKEN"
    signed = {"authorization": f"Bearer {key}"} if bearer else {"x-api-key": key or ""}
    return {"anthropic-version": _VERSION, **(signed if key else {})}


def request(
    settings: ModelSettings,
    system: str,
    messages: list[Any],
    tools: Sequence[ToolSpec],
    seed: int,
    schema: dict[str, Any] | None,
) -> dict[str, Any]:
    return {
        "model": settings.model,
        "max_tokens": settings.max_output_tokens or _USUAL_OUTPUT_TOKENS,
        "system": system or None,
        "messages": messages,
        "tools": [{"name": n, "description": d, "input_schema": s} for n, d, s in tools] or None,
        "temperature": settings.temperature,
        "top_p": settings.top_p,
    }


def tool_messages(results: Sequence[ToolResult]) -> list[Any]:
    blocks = [
        {
            "type": "tool_result",
            "tool_use_id": each.id,
            "content": each.text,
            "is_error": each.is_error,
        }
        for each in results
    ]
    return [{"role": "user", "content": blocks}]


def read_message(raw: dict[str, Any]) -> Message:
    message = Message(as_text(raw.get("role")) or "assistant", text_of(raw.get("content")))
    for block in objects(raw.get("content")):
        if block.get("type") == "tool_use":
            name, arguments = as_text(block.get("name")), parse_arguments(block.get("input"))
            message.calls.append(ToolCall(as_text(block.get("id")), name, arguments))
        elif block.get("type") == "tool_result":
            call_id, text = as_text(block.get("tool_use_id")), text_of(block.get("content"))
            message.results.append(ToolResult(call_id, text, bool(block.get("is_error"))))
    return message


def read_request(body: dict[str, Any]) -> list[Message]:
    system = [Message("system", text_of(body["system"]))] if body.get("system") else []
    return system + [read_message(raw) for raw in objects(body.get("messages"))]


def read_reply(body: dict[str, Any]) -> Reply | None:
    if not isinstance(body.get("content"), list):
        return None
    counts = table(body.get("usage"))
    usage = usage_from({**counts, "cached_tokens": counts.get("cache_read_input_tokens")})
    if usage.input_tokens is not None:
        # Unlike everyone else's, this input figure leaves the cache out.
        written = int(amount(counts.get("cache_creation_input_tokens")) or 0)
        usage = replace(
            usage, input_tokens=usage.input_tokens + written + (usage.cached_tokens or 0)
        )
    raw = {"role": "assistant", "content": body["content"]}
    return Reply(
        read_message(raw), as_text(body.get("model")), as_text(body.get("stop_reason")), usage, raw
    )


def join_stream(chunks: Iterable[dict[str, Any]], done: bool) -> dict[str, Any] | None:
    """The reply that the events add up to. None if the stream ended early."""
    body: dict[str, Any] = {}
    blocks: dict[str, dict[str, Any]] = {}
    for event in chunks:
        kind, index, delta = (
            event.get("type"),
            as_text(event.get("index")),
            table(event.get("delta")),
        )
        if kind == "message_start":
            body = dict(table(event.get("message")))
        elif kind == "content_block_start":
            blocks[index] = dict(table(event.get("content_block")))
        elif kind == "content_block_delta" and index in blocks:
            for key in delta.keys() & {"text", "thinking", "signature", "partial_json"}:
                blocks[index][key] = as_text(blocks[index].get(key)) + as_text(delta[key])
        elif kind == "message_delta":
            counts = {key: n for key, n in table(event.get("usage")).items() if n is not None}
            body |= delta | {"usage": table(body.get("usage")) | counts}
        elif kind == "message_stop":
            for block in (block for block in blocks.values() if "partial_json" in block):
                block["input"] = parse_arguments(block.pop("partial_json"))
            return body | {"content": list(blocks.values())}
    return None
