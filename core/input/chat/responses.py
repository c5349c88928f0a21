"""OpenAI's Responses API. passgrid reads it in the proxy, and never sends it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from passgrid.core.input.chat.messages import (
    Message,
    Reply,
    ToolCall,
    ToolResult,
    as_object,
    objects_in,
    parse_arguments,
    text_of,
)
from passgrid.core.vocabulary.steps import usage_from
from passgrid.core.vocabulary.values import as_text

_LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")


def read_item(item: dict[str, Any]) -> Message:
    kind = as_text(item.get("type"))
    call_id = as_text(item.get("call_id"))
    if kind.endswith("_call_output"):
        return Message("tool", results=[ToolResult(call_id, text_of(item.get("output")))])
    if kind in ("function_call", "custom_tool_call"):
        arguments = item.get("input") or parse_arguments(item.get("arguments"))
        return Message("assistant", calls=[ToolCall(call_id, as_text(item.get("name")), arguments)])
    role = as_text(item.get("role")) or "assistant"
    return Message(role, text_of(item.get("content")))


def read_request(body: dict[str, Any]) -> list[Message]:
    messages = [Message("system", text_of(body.get("instructions")))]
    if isinstance(body.get("input"), str):
        messages.append(Message("user", body["input"]))
    else:
        messages += [read_item(item) for item in objects_in(body.get("input"))]
    return messages


def read_reply(body: dict[str, Any]) -> Reply | None:
    """A response's items as one reply, or None if the body holds none."""
    if not isinstance(body.get("output"), list):
        return None
    parts = [
        read_item(item) for item in objects_in(body["output"]) if item.get("type") != "reasoning"
    ]
    text = "\n".join(part.text for part in parts if part.text)
    calls = [call for part in parts for call in part.calls]
    counts = as_object(body.get("usage"))
    cached = as_object(counts.get("input_tokens_details")).get("cached_tokens")
    return Reply(
        message=Message("assistant", text, calls),
        model=as_text(body.get("model")),
        finish=as_text(body.get("status")),
        usage=usage_from({**counts, "cached_tokens": cached}),
    )


def join_stream(chunks: Iterable[dict[str, Any]], done: bool) -> dict[str, Any] | None:
    """The whole body, which a stream's last event repeats. None if the stream ended early."""
    for event in chunks:
        if event.get("type") in _LAST_EVENTS:
            return as_object(event.get("response"))
    return None
