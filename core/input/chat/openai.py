"""OpenAI's Chat Completions, which most servers speak."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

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
from passgrid.core.vocabulary.steps import usage_from
from passgrid.core.vocabulary.values import as_text

PATH = "/chat/completions"
KEY_VARIABLES = ("OPENAI_API_KEY",)
BASE_VARIABLE = "OPENAI_BASE_URL"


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
    # OpenAI's newer models refuse the old name, and many other servers do not know the new one.
    is_openai = (settings.model or "").startswith(("gpt-", "o1", "o3", "o4", "ft:"))
    functions = [{"name": n, "description": d, "parameters": s} for n, d, s in tools]
    return {
        "model": settings.model,
        "messages": [{"role": "system", "content": system}, *messages] if system else messages,
        "tools": [{"type": "function", "function": function} for function in functions] or None,
        "temperature": settings.temperature,
        "top_p": settings.top_p,
        "max_completion_tokens" if is_openai else "max_tokens": settings.max_output_tokens,
        "seed": seed,
        "response_format": schema
        and {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}},
    }


def tool_messages(results: Sequence[ToolResult]) -> list[Any]:
    return [
        {
            "role": "tool",
            "tool_call_id": each.id,
            "content": f"Error: {each.text}" if each.is_error else each.text,
        }
        for each in results
    ]


def read_message(raw: dict[str, Any]) -> Message:
    role, text = as_text(raw.get("role")) or "assistant", text_of(raw.get("content"))
    if role in ("tool", "function"):
        call_id = as_text(raw.get("tool_call_id") or raw.get("id") or raw.get("name"))
        return Message("tool", results=[ToolResult(call_id, text, bool(raw.get("error")))])
    calls = objects(raw.get("tool_calls"))
    if legacy := table(raw.get("function_call")):
        calls = [{"id": legacy.get("name"), "function": legacy}]
    return Message(role, text or as_text(raw.get("refusal")), [_read_call(call) for call in calls])


def _read_call(call: dict[str, Any]) -> ToolCall:
    inner = table(call.get("function") or call.get("custom")) or call
    arguments = inner["input"] if "input" in inner else parse_arguments(inner.get("arguments"))
    return ToolCall(as_text(call.get("id")), as_text(inner.get("name")), arguments)


def read_request(body: dict[str, Any]) -> list[Message]:
    return [read_message(raw) for raw in objects(body.get("messages"))]


def read_reply(body: dict[str, Any]) -> Reply | None:
    choice = next(iter(objects(body.get("choices"))), {})
    if not isinstance(raw := choice.get("message"), dict):
        return None
    usage = table(body.get("usage"))
    cached = table(usage.get("prompt_tokens_details")).get("cached_tokens")
    kept = {key: raw[key] for key in ("content", "tool_calls", "reasoning_content") if raw.get(key)}
    return Reply(
        read_message(raw),
        as_text(body.get("model")),
        as_text(choice.get("finish_reason")),
        usage_from({**usage, "cached_tokens": cached}),
        {"role": "assistant", "content": "", **kept},
    )


def join_stream(chunks: Iterable[dict[str, Any]], done: bool) -> dict[str, Any] | None:
    """The reply that the chunks add up to. None if the stream ended early."""
    body: dict[str, Any] = {}
    text: list[str] = []
    calls: dict[str, dict[str, Any]] = {}
    finish = None
    for chunk in chunks:
        body |= {key: chunk[key] for key in ("model", "usage") if chunk.get(key)}
        for choice in (each for each in objects(chunk.get("choices")) if not each.get("index")):
            delta, finish = table(choice.get("delta")), choice.get("finish_reason") or finish
            text.append(text_of(delta.get("content") or delta.get("refusal")))
            for part in objects(delta.get("tool_calls")):
                empty = {"id": "", "function": {"name": "", "arguments": ""}}
                call = calls.setdefault(as_text(part.get("index", part.get("id"))), empty)
                call["id"] = part.get("id") or call["id"]
                for key in ("name", "arguments"):
                    call["function"][key] += as_text(table(part.get("function")).get(key))
    message = {"content": "".join(text), "tool_calls": list(calls.values())}
    return (
        body | {"choices": [{"message": message, "finish_reason": finish}]}
        if finish or done
        else None
    )
