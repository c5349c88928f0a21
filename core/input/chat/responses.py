"""Read and write OpenAI's Responses API. dialects.py says what each function is for."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from passgrid.core.input.chat import openai
from passgrid.core.input.chat.messages import (
    NOT_FINISHED,
    Chat,
    Ending,
    Message,
    Reply,
    ToolCall,
    ToolResult,
    ToolSpec,
    as_object,
    ending_of,
    image_url_of,
    objects_in,
    parse_arguments,
    text_of,
    usage_of,
    without_keys,
)
from passgrid.core.input.settings.schema import ModelSettings
from passgrid.core.records.values import as_text

PATH = "/responses"
KEY_VARIABLES = openai.KEY_VARIABLES
BASE_VARIABLE = openai.BASE_VARIABLE
HISTORY_KEY = "input"
LAST_EVENTS: tuple[str, ...] = ("response.completed", "response.incomplete", "response.failed")
headers = openai.headers
_ITEM_EVENTS = ("response.output_item.added", "response.output_item.done")
# An item of any other type counts as a call, so that no new kind of tool goes unseen.
_NOT_CALLS = (
    "reasoning",
    "reasoning_deadline",
    "current_time_reminder",
    "compaction",
    "configuration_update",
    "additional_tools",
    "item_reference",
    "mcp_list_tools",
    "mcp_approval_request",  # If it is approved, an mcp_call follows.
    "mcp_approval_response",
)
_RESULT_KEYS = ("output", "outputs", "result", "results")
_NOT_ARGUMENTS = ("type", "id", "call_id", "status", "error", "container_id", *_RESULT_KEYS)


def opening(system: str, chat: Chat) -> tuple[str, list[Any]]:
    return system, [item for message in chat for item in _items_for(message)]


def _items_for(raw: dict[str, Any]) -> list[Any]:
    message = openai.read_message(raw)
    if message.results:
        return tool_messages(message.results)
    content: Any = message.text
    if message.role != "assistant" and isinstance(raw.get("content"), list):
        content = [_input_part(part) for part in objects_in(raw["content"])]
    items = []
    if content or not message.calls:
        items.append({"role": message.role, "content": content})
    for call in message.calls:
        function = {"name": call.name, "arguments": as_text(call.arguments)}
        items.append({"type": "function_call", "call_id": call.id, **function})
    return items


def _input_part(part: dict[str, Any]) -> dict[str, Any]:
    if part.get("type") == "text":
        return {"type": "input_text", "text": part.get("text")}
    if part.get("type") == "image_url":
        detail = as_object(part.get("image_url")).get("detail", "auto")
        return {"type": "input_image", "image_url": image_url_of(part), "detail": detail}
    return part


def request(
    settings: ModelSettings,
    system: str,
    messages: list[Any],
    tools: Sequence[ToolSpec],
    seed: int,
    schema: dict[str, Any] | None,
) -> dict[str, Any]:
    """Return a request's body. This API takes no seed, and its strict mode forbids optionals."""
    definitions = [
        {
            "type": "function",
            "name": tool.name,
            "description": tool.description,
            "parameters": tool.schema,
            "strict": False,
        }
        for tool in tools
    ]
    text = None
    if schema:
        shape = {"type": "json_schema", "name": "reply", "schema": schema, "strict": False}
        text = {"format": shape}
    return {
        "model": settings.model,
        "instructions": system or None,
        "input": messages,
        "tools": definitions or None,
        "temperature": settings.temperature,
        "top_p": settings.top_p,
        "max_output_tokens": settings.max_output_tokens,
        "text": text,
        # With this, reasoning can go back to a server that stores nothing.
        "include": ["reasoning.encrypted_content"] if tools else None,
    }


def tool_messages(results: Sequence[ToolResult]) -> list[Any]:
    return [
        {"type": "function_call_output", "call_id": result.id, "output": _output_of(result)}
        for result in results
    ]


def _output_of(result: ToolResult) -> str | list[dict[str, Any]]:
    text = openai.result_text(result)
    images = [_input_part(image.part) for image in result.images]
    return [{"type": "input_text", "text": text}, *images] if images else text


def read_system(body: dict[str, Any]) -> str:
    return text_of(body.get("instructions"))


def read_message(raw: dict[str, Any]) -> Message:
    kind = as_text(raw.get("type")) or "message"
    if kind == "message":
        role = as_text(raw.get("role")) or "assistant"
        between = "" if role == "assistant" else "\n"
        return Message(role, text_of(raw.get("content"), between))
    if kind in _NOT_CALLS:
        return Message("assistant")
    call_id = as_text(raw.get("call_id") or raw.get("id"))
    if kind.endswith("_output"):
        return Message("tool", results=[_result_in(raw, call_id)])
    call = ToolCall(
        id=call_id,
        name=as_text(raw.get("name")) or kind.removesuffix("_call"),
        arguments=_arguments_in(raw),
        built_in=kind not in ("function_call", "custom_tool_call"),
    )
    if call.built_in and not raw.get("call_id"):  # No other item can answer it.
        return Message("assistant", calls=[call], results=[_result_in(raw, call_id)])
    return Message("assistant", calls=[call])


def _arguments_in(item: dict[str, Any]) -> Any:
    if item.get("input"):
        return item["input"]  # A custom tool takes free text, not JSON.
    if "arguments" in item or "name" in item:
        return parse_arguments(item.get("arguments"))
    return item.get("action") or without_keys(item, *_NOT_ARGUMENTS)


def _result_in(item: dict[str, Any], call_id: str) -> ToolResult:
    if item.get("error") or item.get("status") == "failed":
        return ToolResult(call_id, as_text(item.get("error")), is_error=True)
    if item.get("type") == "image_generation_call":
        return ToolResult(call_id, "[image]")
    result = next((item[key] for key in _RESULT_KEYS if item.get(key)), None)
    return ToolResult(call_id, text_of(result) or as_text(result))


def read_reply(body: dict[str, Any]) -> Reply | None:
    if not isinstance(body.get("output"), list):
        return None
    items = objects_in(body["output"])
    message = Message("assistant")
    answers = []
    commentary = []  # The model says this on its way to the answer.
    for item in items:
        part = read_message(item)
        message.calls += part.calls
        message.results += part.results
        if item.get("phase") == "commentary":
            commentary.append(part.text)
        elif part.role == "assistant":
            answers.append(part.text)
    message.text = "".join(answers) or "\n".join(commentary)
    return Reply(
        message=message,
        model=as_text(body.get("model")),
        finish=_finish(body, items),
        usage=usage_of(body),
        id=as_text(body.get("id")),
        turn=items,
    )


def _finish(body: dict[str, Any], items: list[dict[str, Any]]) -> str:
    reason = as_text(as_object(body.get("incomplete_details")).get("reason"))
    if ending_of(reason) is not Ending.COMPLETE:
        return reason
    status = as_text(body.get("status"))
    parts = [part for item in items for part in objects_in(item.get("content"))]
    has_refusal = any(part.get("type") == "refusal" for part in parts)
    if has_refusal and ending_of(status) is Ending.COMPLETE:
        return "refusal"
    return status


def join_stream(chunks: Sequence[dict[str, Any]], done: bool) -> dict[str, Any]:
    body: dict[str, Any] = {}
    items: dict[str, dict[str, Any]] = {}
    has_ended = False
    for event in chunks:
        body = as_object(event.get("response")) or body
        if event.get("type") in _ITEM_EVENTS:
            item = as_object(event.get("item"))
            place = event.get("output_index", item.get("id") or item.get("call_id") or len(items))
            items[as_text(place)] = item
        elif event.get("type") in LAST_EVENTS:
            has_ended = True
            break
    if not body and not items:
        return {}
    if not has_ended:
        return body | {"status": NOT_FINISHED, "output": list(items.values())}
    # The last event repeats the items, though not on every server.
    return body | {"output": body.get("output") or list(items.values())}
