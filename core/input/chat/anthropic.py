"""Read and write Anthropic's Messages API. dialects.py says what each function is for."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from passgrid.core.input.chat import openai
from passgrid.core.input.chat.messages import (
    NOT_FINISHED,
    Chat,
    Message,
    Reply,
    ToolCall,
    ToolResult,
    ToolSpec,
    as_object,
    image_url_of,
    merged,
    objects_in,
    parse_arguments,
    split_system,
    text_of,
    usage_of,
    without_keys,
)
from passgrid.core.input.settings.schema import ModelSettings
from passgrid.core.records.values import as_text

PATH = "/messages"
KEY_VARIABLES: tuple[str, ...] = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
BASE_VARIABLE = "ANTHROPIC_BASE_URL"
HISTORY_KEY = "messages"
LAST_EVENTS: tuple[str, ...] = ("message_stop",)
# Later versions refuse temperature and top_p.
_VERSION = "2023-06-01"
_DEFAULT_OUTPUT_TOKENS = 4096
_NOTHING_SAID = "(no text)"  # The API refuses a message that is empty.


def headers(key: str | None, variable: str) -> dict[str, str]:
    version = {"anthropic-version": _VERSION}
    if not key:
        return version
    if variable == "ANTHROPIC_AUTH_TOKEN":
        return version | {"authorization": f"Bearer {key}"}
    return version | {"x-api-key": key}


def opening(system: str, chat: Chat) -> tuple[str, list[Any]]:
    whole_system, others = split_system(system, chat)
    if not others:  # The API needs a message to answer.
        return system, [{"role": "user", "content": split_system("", chat)[0]}]
    return whole_system, [_message_for(message) for message in others]


def _message_for(raw: dict[str, Any]) -> Any:
    message = openai.read_message(raw)
    if message.results:
        return tool_messages(message.results)[0]
    content: Any = message.text if message.text.strip() else _NOTHING_SAID
    if message.calls:
        content = [{"type": "text", "text": message.text}] if message.text else []
        for call in message.calls:
            use = {"id": call.id, "name": call.name, "input": call.arguments}
            content.append({"type": "tool_use", **use})
    elif isinstance(raw.get("content"), list):
        content = [_block_for(part) for part in objects_in(raw["content"])] or content
    return {"role": message.role, "content": content}


def _block_for(part: dict[str, Any]) -> dict[str, Any]:
    if part.get("type") != "image_url":
        return part
    url = image_url_of(part)
    source = {"type": "url", "url": url}
    if url.startswith("data:"):
        media_type, _, data = url.removeprefix("data:").partition(";base64,")
        source = {"type": "base64", "media_type": media_type, "data": data}
    return {"type": "image", "source": source}


def request(
    settings: ModelSettings,
    system: str,
    messages: list[Any],
    tools: Sequence[ToolSpec],
    seed: int,
    schema: dict[str, Any] | None,
) -> dict[str, Any]:
    """Return a request's body. `seed` and `schema` are not sent."""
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
    blocks = []
    after = []  # An error may hold only text, so its images follow the results.
    for result in results:
        content: Any = result.text
        images = [_block_for(image.part) for image in result.images]
        if result.is_error:
            after += images
        elif images:
            content = [{"type": "text", "text": result.text}, *images]
        about = {"tool_use_id": result.id, "content": content, "is_error": result.is_error}
        blocks.append({"type": "tool_result", **about})
    return [{"role": "user", "content": blocks + after}]


def read_system(body: dict[str, Any]) -> str:
    return text_of(body.get("system"))


def read_message(raw: dict[str, Any]) -> Message:
    role = as_text(raw.get("role")) or "assistant"
    message = Message(role)
    said = []
    for block in objects_in(raw.get("content")):
        kind = as_text(block.get("type"))
        # Calls and results are known by their shape, so that no new kind of tool goes unseen.
        if kind.endswith("_use") or "input" in block:
            call = ToolCall(
                id=as_text(block.get("id")),
                name=as_text(block.get("name")) or kind,
                arguments=parse_arguments(block.get("input")),
                built_in=kind != "tool_use",
            )
            message.calls.append(call)
        elif kind.endswith("tool_result"):
            message.results.append(_read_result(block))
        else:
            said.append(block)
    # Citations split the model's sentences into several blocks.
    between = "" if role == "assistant" else "\n"
    has_tools = message.calls or message.results
    message.text = text_of(said if has_tools else raw.get("content"), between)
    return message


def _read_result(block: dict[str, Any]) -> ToolResult:
    content = block.get("content")
    is_error = bool(block.get("is_error")) or "error_code" in as_object(content)
    text = text_of(content)
    if not text:  # A search gives pages, whose text is encrypted.
        text = "\n".join(as_text(page["url"]) for page in objects_in(content) if "url" in page)
    return ToolResult(as_text(block.get("tool_use_id")), text, is_error)


def read_reply(body: dict[str, Any]) -> Reply | None:
    if not isinstance(body.get("content"), list):
        return None
    raw = {"role": "assistant", "content": body["content"]}
    usage = usage_of(body)
    advisors = []
    # The totals leave out these two kinds of work.
    for iteration in objects_in(as_object(body.get("usage")).get("iterations")):
        if iteration.get("type") == "compaction":
            usage += usage_of({"usage": iteration})
        elif iteration.get("type") == "advisor_message":
            advisors.append((as_text(iteration.get("model")), usage_of({"usage": iteration})))
    return Reply(
        message=read_message(raw),
        model=as_text(body.get("model")),
        finish=as_text(body.get("stop_reason")),
        usage=sum((used for _, used in advisors), usage),
        id=as_text(body.get("id")),
        turn=_sent_back(objects_in(body["content"])),
        own_usage=usage if advisors else None,
        advisors=advisors,
    )


def _sent_back(blocks: list[dict[str, Any]]) -> list[Any]:
    """Drop blank text and empty turns, which the API refuses though its models write both."""
    kept = [each for each in blocks if each.get("type") != "text" or text_of([each]).strip()]
    if all(each.get("type") in ("thinking", "redacted_thinking") for each in kept):
        return []
    return [{"role": "assistant", "content": kept}]


def join_stream(chunks: Sequence[dict[str, Any]], done: bool) -> dict[str, Any]:
    body: dict[str, Any] = {}
    counts = []  # Each count holds running totals.
    blocks = []  # Each block is a list of its pieces.
    block_at: dict[str, list[dict[str, Any]]] = {}
    has_ended = False
    for event in chunks:
        kind = event.get("type")
        index = as_text(event.get("index"))
        delta = as_object(event.get("delta"))
        if kind == "message_start":
            body = dict(as_object(event.get("message")))
            counts.append(as_object(body.get("usage")))
        elif kind == "content_block_start":
            block_at[index] = [as_object(event.get("content_block"))]
            blocks.append(block_at[index])
        elif kind == "content_block_delta" and index in block_at:
            block_at[index].append(without_keys(delta, "type"))
        elif kind == "message_delta":
            body.update(delta)
            counts.append(as_object(event.get("usage")))
        elif kind in LAST_EVENTS:
            has_ended = True
    if not body and not blocks:
        return {}
    if not has_ended:
        body["stop_reason"] = NOT_FINISHED
    # A call that the provider's own code makes comes whole, in the first event.
    content = objects_in(body.get("content")) + [_block_from(pieces) for pieces in blocks]
    return body | {"content": content, "usage": merged(counts)}


def _block_from(pieces: list[dict[str, Any]]) -> dict[str, Any]:
    block = merged(pieces, "text", "thinking", "signature", "partial_json")
    if arguments := block.pop("partial_json", None):
        block["input"] = parse_arguments(arguments)
    if block.pop("citation", None):
        block["citations"] = [piece["citation"] for piece in pieces if "citation" in piece]
    return block
