"""What every dialect's messages come down to."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from passgrid.core.vocabulary.events import NO_USAGE, Usage
from passgrid.core.vocabulary.steps import json_or_text
from passgrid.core.vocabulary.values import as_text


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
    if not isinstance(written, str):
        return {} if written is None else written
    return json_or_text(written) if written.strip() else {}


def text_of(content: Any) -> str:
    """Content as a string or as a list of parts. What is not text is named, not kept."""
    if not isinstance(content, list):
        return as_text(content)
    parts = (_part_text(part) if isinstance(part, dict) else as_text(part) for part in content)
    return "\n".join(filter(None, parts))


def _part_text(part: dict[str, Any]) -> str:
    for key in ("text", "refusal"):
        if isinstance(part.get(key), str):
            return str(part[key])
    kind = str(part.get("type"))
    return (
        f"[{kind}]" if any(word in kind for word in ("image", "audio", "file", "document")) else ""
    )


def objects(value: Any) -> list[dict[str, Any]]:
    """The objects in what should be a list of them."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def table(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def stream_data(body: bytes) -> Iterator[str]:
    """The data of each whole server-sent event."""
    *events, _ = (body.decode(errors="replace").replace("\r\n", "\n") + "\n").split("\n\n")
    for event in events:
        lines = [
            line[5:].removeprefix(" ") for line in event.split("\n") if line.startswith("data:")
        ]
        if lines:
            yield "\n".join(lines)
