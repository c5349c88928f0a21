"""Messages in a form that is the same for every dialect, and helpers to read untrusted JSON."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from passgrid.core.vocabulary.events import NO_USAGE, Usage
from passgrid.core.vocabulary.steps import json_or_text
from passgrid.core.vocabulary.values import as_text

_MEDIA = ("image", "audio", "file", "document")


class ToolCall(Struct, frozen=True):
    id: str
    name: str
    arguments: Any  # Text where it was not valid JSON.


class ToolResult(Struct, frozen=True):
    id: str
    text: str
    is_error: bool = False


class ToolSpec(NamedTuple):
    name: str
    description: str
    schema: dict[str, Any]


class Message(Struct):
    role: str
    text: str = ""
    calls: list[ToolCall] = msgspec.field(default_factory=list)
    results: list[ToolResult] = msgspec.field(default_factory=list)


class Reply(Struct):
    message: Message
    model: str = ""
    finish: str = ""
    usage: Usage = NO_USAGE
    raw: Any = None  # The message as the API wants it sent back.


def parse_arguments(written: Any) -> Any:
    """A call's arguments as data. Text that is not JSON stays text, and nothing becomes {}."""
    if written is None:
        return {}
    if not isinstance(written, str):
        return written
    if not written.strip():
        return {}
    return json_or_text(written)


def text_of(content: Any) -> str:
    """The text of a message's content, which is a string or a list of parts."""
    if not isinstance(content, list):
        return as_text(content)
    texts = [_part_text(part) for part in content]
    return "\n".join(text for text in texts if text)


def _part_text(part: Any) -> str:
    """A part's text. Media becomes a placeholder such as "[image]"."""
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
    """The JSON objects in a list. Empty if the value is not a list."""
    if not isinstance(value, list):
        return []
    return [item for item in value if isinstance(item, dict)]


def as_object(value: Any) -> dict[str, Any]:
    """The value if it is a JSON object, or else an empty one."""
    return value if isinstance(value, dict) else {}


def stream_data(body: bytes) -> Iterator[str]:
    """The data of each complete server-sent event."""
    text = body.decode(errors="replace").replace("\r\n", "\n")
    # A blank line ends an event. The added newline accepts a last event that lacks only that.
    *events, _unfinished = (text + "\n").split("\n\n")
    for event in events:
        lines = [
            line.removeprefix("data:").removeprefix(" ")
            for line in event.split("\n")
            if line.startswith("data:")
        ]
        if lines:
            yield "\n".join(lines)
