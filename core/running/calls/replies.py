"""A model's reply from the bytes of any dialect, streamed or not."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Protocol

from passgrid.core.input.chat.messages import Message, Reply, as_object, stream_data
from passgrid.core.running.calls.requests import parse_json
from passgrid.core.running.net import provider_errors

_STREAM_OPENINGS = (b"data:", b"event:", b":", b"id:", b"retry:")


class Readable(Protocol):
    """A module of `input/chat` whose requests and replies can be read."""

    def read_request(self, body: dict[str, Any]) -> list[Message]: ...

    def read_reply(self, body: dict[str, Any]) -> Reply | None: ...

    def join_stream(
        self, chunks: Iterable[dict[str, Any]], done: bool
    ) -> dict[str, Any] | None: ...


def read_reply(dialect: Readable, received: bytes) -> Reply:
    """Raises `ProviderError` for an error, even one that came after a 200."""
    if received.lstrip()[:6].startswith(_STREAM_OPENINGS):
        body = _joined_stream(dialect, received)
    else:
        body = parse_json(received)
    reply = dialect.read_reply(_unless_an_error(body))
    if reply is None:
        raise provider_errors.malformed("it holds no message")
    return reply


def _joined_stream(dialect: Readable, received: bytes) -> dict[str, Any]:
    """The body that the reply would have had, had it not been streamed."""
    events = list(stream_data(received))
    chunks = [_unless_an_error(parse_json(data.encode())) for data in events if data != "[DONE]"]
    body = dialect.join_stream(chunks, "[DONE]" in events)
    if body is None:
        raise provider_errors.malformed("the stream ended early")
    return body


def _unless_an_error(value: Any) -> dict[str, Any]:
    body = as_object(value)
    if body.get("error") or body.get("type") == "error":
        raise provider_errors.from_error(body)
    return body
