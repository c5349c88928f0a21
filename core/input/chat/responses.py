"""OpenAI's Responses, which passgrid only reads, as it passes through the proxy."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from passgrid.core.input.chat.messages import (
    Message,
    Reply,
    ToolCall,
    ToolResult,
    objects,
    parse_arguments,
    table,
    text_of,
)
from passgrid.core.vocabulary.steps import usage_from
from passgrid.core.vocabulary.values import as_text


def read_item(item: dict[str, Any]) -> Message:
    kind, call_id = as_text(item.get("type")), as_text(item.get("call_id"))
    if kind.endswith("_call_output"):
        return Message("tool", results=[ToolResult(call_id, text_of(item.get("output")))])
    if kind in ("function_call", "custom_tool_call"):
        arguments = item.get("input") or parse_arguments(item.get("arguments"))
        return Message("assistant", calls=[ToolCall(call_id, as_text(item.get("name")), arguments)])
    return Message(as_text(item.get("role")) or "assistant", text_of(item.get("content")))


def read_request(body: dict[str, Any]) -> list[Message]:
    given = body.get("input")
    messages = (
        [Message("user", given)] if isinstance(given, str) else [*map(read_item, objects(given))]
    )
    return [Message("system", text_of(body.get("instructions"))), *messages]


def read_reply(body: dict[str, Any]) -> Reply | None:
    if not isinstance(body.get("output"), list):
        return None
    parts = [read_item(item) for item in objects(body["output"]) if item.get("type") != "reasoning"]
    text = "\n".join(part.text for part in parts if part.text)
    usage = table(body.get("usage"))
    cached = table(usage.get("input_tokens_details")).get("cached_tokens")
    return Reply(
        Message("assistant", text, [call for part in parts for call in part.calls]),
        as_text(body.get("model")),
        as_text(body.get("status")),
        usage_from({**usage, "cached_tokens": cached}),
    )


def join_stream(chunks: Iterable[dict[str, Any]], done: bool) -> dict[str, Any] | None:
    endings = ("response.completed", "response.incomplete", "response.failed")
    return next((table(e.get("response")) for e in chunks if e.get("type") in endings), None)
