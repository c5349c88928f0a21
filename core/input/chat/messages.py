"""Define the messages and replies into which every model API's format is read."""

from __future__ import annotations

import enum
import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from passgrid.core.records.answers import without_thinking
from passgrid.core.records.events import NO_USAGE, Usage
from passgrid.core.records.steps import json_or_text, usage_from
from passgrid.core.records.values import as_text

_MEDIA = ("image", "audio", "file", "document")

# A stream has this word for its ending until it has sent its own.
NOT_FINISHED = "in_progress"

_STREAM_OPENINGS = (b"data:", b"event:", b":", b"id:", b"retry:")

_SYSTEM_ROLES = ("system", "developer")
_ROLES = (*_SYSTEM_ROLES, "user", "assistant", "tool", "function")
Chat = list[dict[str, Any]]


class ToolCall(Struct, frozen=True):
    id: str
    name: str
    arguments: Any  # This is text where it was not valid JSON.
    built_in: bool = False  # The tool is the provider's, such as its web search.


class Image(NamedTuple):
    media_type: str
    data: str  # The data is in Base64.

    @property
    def part(self) -> dict[str, Any]:
        """Return the image as a part in Chat Completions, from which each dialect converts."""
        url = f"data:{self.media_type};base64,{self.data}"
        return {"type": "image_url", "image_url": {"url": url}}


class ToolResult(Struct, frozen=True):
    id: str
    text: str
    is_error: bool = False
    images: tuple[Image, ...] = ()  # The text has a placeholder for each.


class ToolSpec(NamedTuple):
    name: str
    description: str
    schema: dict[str, Any]


class Message(Struct):
    role: str
    text: str = ""
    calls: list[ToolCall] = msgspec.field(default_factory=list)
    # In the model's own message, these are of the calls that the provider ran.
    results: list[ToolResult] = msgspec.field(default_factory=list)


class Reply(Struct):
    message: Message
    model: str = ""
    finish: str = ""  # This is the provider's word for how the reply ended.
    usage: Usage = NO_USAGE
    id: str = ""
    # The reply adds this to the conversation, in the form that the API wants sent back.
    turn: list[Any] = msgspec.field(default_factory=list)
    # These are the calls of the reply's other choices, where several were asked for.
    other_calls: list[ToolCall] = msgspec.field(default_factory=list)
    # Where advisors took part, these are the model's own share of `usage` and each advisor's.
    own_usage: Usage | None = None
    advisors: list[tuple[str, Usage]] = msgspec.field(default_factory=list)

    @property
    def ending(self) -> Ending:
        return ending_of(self.finish)


def usage_of(body: dict[str, Any]) -> Usage:
    """Return what a reply used. Some servers that do not count write zeros."""
    usage = usage_from({"usage": body.get("usage")})
    if not usage.tokens and usage.cost is None:
        return NO_USAGE
    return usage


def parse_arguments(written: Any) -> Any:
    """Return a call's arguments as data. Text that is not JSON stays text, and a blank is {}."""
    if written is None or (isinstance(written, str) and not written.strip()):
        return {}
    return json_or_text(written) if isinstance(written, str) else written


def is_json_object(text: str) -> bool:
    return isinstance(json_or_text(text), dict)


def after_thinking(text: str) -> str:
    """Return what a model said when asked for JSON. A tag inside that JSON is only quoted."""
    if is_json_object(text):
        return text
    return without_thinking(text).strip()


def text_of(content: Any, between: str = "\n") -> str:
    """Return the text of a message's content, which is a string or a list of parts."""
    if not isinstance(content, list):
        return as_text(content)
    texts = [_part_text(part) for part in content]
    return between.join(text for text in texts if text)


def _part_text(part: Any) -> str:
    """Return a part's text. Media becomes a placeholder such as "[image]"."""
    if not isinstance(part, dict):
        return as_text(part)
    for key in ("text", "refusal"):
        text = part.get(key)
        if isinstance(text, str):
            return text
    kind = str(part.get("type"))
    if any(medium in kind for medium in _MEDIA):
        return f"[{kind}]"
    return ""


def objects_in(value: Any) -> list[dict[str, Any]]:
    """Return the JSON objects in a list, or none if the value is not a list."""
    if not isinstance(value, list):
        return []
    return [item for item in value if isinstance(item, dict)]


def as_object(value: Any) -> dict[str, Any]:
    """Return the value if it is a JSON object, or else an empty one."""
    return value if isinstance(value, dict) else {}


def without_keys(record: dict[str, Any], *keys: str) -> dict[str, Any]:
    return {key: value for key, value in record.items() if key not in keys}


class Ending(enum.Enum):
    COMPLETE = enum.auto()
    PAUSED = enum.auto()  # The model goes on when the reply is sent back as it is.
    CUT_OFF = enum.auto()
    REFUSED = enum.auto()
    OVERFLOW = enum.auto()
    INVALID_CALL = enum.auto()
    BROKEN = enum.auto()  # The provider failed while the model was writing.
    UNFINISHED = enum.auto()  # The stream ended early, or the work goes on in the background.


# Gateways pass on other providers' words, so one table serves every dialect.
_WORDS = {
    Ending.PAUSED: ("pause_turn", "compaction"),
    Ending.CUT_OFF: ("length", "max_tokens", "max_output_tokens", "max_messages", "incomplete"),
    Ending.REFUSED: (
        "refusal",
        "content_filter",
        "content_filtered",
        "guardrail_intervened",
        "sensitive",
        "safety",
        "recitation",
        "blocklist",
        "prohibited_content",
        "spii",
    ),
    Ending.OVERFLOW: ("model_context_window_exceeded", "model_length"),
    Ending.INVALID_CALL: (
        "schema_enforcement_failed",
        "function_call_filter",
        "malformed_function_call",
        "unexpected_tool_call",
    ),
    Ending.BROKEN: (
        "error",
        "failed",
        "cancelled",
        "abort",
        "aborted",
        "network_error",
        "server_timeout",
        "insufficient_system_resource",
    ),
    Ending.UNFINISHED: (NOT_FINISHED, "queued"),
}
_ENDINGS = {word: ending for ending, words in _WORDS.items() for word in words}


def ending_of(finish: str) -> Ending:
    """Return how a reply ended. An unknown word is one of the many for an ordinary end."""
    word = finish.partition(":")[0]  # Gemini adds its own reason after a colon.
    return _ENDINGS.get(word.lower(), Ending.COMPLETE)


# These functions read server-sent events, and join what was streamed in pieces.


def is_stream(body: bytes) -> bool:
    return body.lstrip().startswith(_STREAM_OPENINGS)


def stream_data(body: bytes) -> Iterator[str]:
    """Yield the data of each complete server-sent event."""
    text = body.decode(errors="replace").replace("\r\n", "\n")
    # A blank line ends an event. The added newline accepts a last event that lacks only that.
    *events, _unfinished = (text + "\n").split("\n\n")
    for event in events:
        lines = [
            line.removeprefix("data:").removeprefix(" ")
            for line in event.split("\n")
            if line.startswith("data:")
        ]
        if any(lines):
            yield "\n".join(lines)


def merged(pieces: Sequence[dict[str, Any]], *text_keys: str) -> dict[str, Any]:
    """Merge an object's pieces. The texts are joined, and other keys keep their last value."""
    whole: dict[str, Any] = {}
    for piece in pieces:
        for key, value in piece.items():
            if value or not whole.get(key):  # Servers fill a later piece's unused keys with blanks.
                whole[key] = value
    for key in text_keys:
        texts = [as_text(piece[key]) for piece in pieces if piece.get(key) is not None]
        if texts:
            whole[key] = "".join(texts)
    return whole


# These functions read a task's input as messages, in the form of Chat Completions.


def chat_of(task_input: str) -> Chat:
    """Return the messages that the input lists, or else the input as the user's one message."""
    return _listed_in(task_input) or [{"role": "user", "content": task_input}]


def reworded(task_input: str, text: str) -> str:
    """Return the new input, where `text` was made by putting words around the old one.

    A list of messages stays one, and the words go around the user's last message.
    """
    chat = _listed_in(task_input)
    if not chat or task_input not in text:
        return text
    users = [message for message in chat if message["role"] == "user"]
    message = (users or chat)[-1]
    content = message.get("content")
    if isinstance(content, list):
        before, _, after = text.partition(task_input)
        after = after.replace(task_input, text_of(content))
        message["content"] = [*_text_parts(before), *content, *_text_parts(after)]
    else:
        message["content"] = text.replace(task_input, as_text(content))
    return json.dumps(chat, ensure_ascii=False)


def split_system(system: str, chat: Chat) -> tuple[str, Chat]:
    """Return `system` followed by the chat's system messages, and the other messages."""
    texts = [system]
    others = []
    for message in chat:
        if message["role"] in _SYSTEM_ROLES:
            texts.append(text_of(message.get("content")))
        else:
            others.append(message)
    return "\n\n".join(text for text in texts if text), others


def image_url_of(part: dict[str, Any]) -> str:
    """Return the address of a part of the type "image_url"."""
    image = part.get("image_url")
    return as_text(as_object(image).get("url", image))


def _listed_in(text: str) -> Chat:
    if not text.lstrip().startswith("["):
        return []
    items = json_or_text(text)
    messages = [item for item in objects_in(items) if _is_message(item)]
    return messages if len(messages) == len(items) else []


def _is_message(item: dict[str, Any]) -> bool:
    return item.get("role") in _ROLES and ("content" in item or "tool_calls" in item)


def _text_parts(text: str) -> list[dict[str, str]]:
    return [{"type": "text", "text": text}] if text.strip() else []
