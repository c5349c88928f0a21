"""A model's reply from the bytes of any dialect, streamed or not."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Protocol

from passgrid.core.input.chat.messages import Message, Reply, stream_data, table
from passgrid.core.running.calls.requests import parse_json
from passgrid.core.running.net import provider_errors


class Readable(Protocol):
    def read_request(self, body: dict[str, Any]) -> list[Message]: ...

    def read_reply(self, body: dict[str, Any]) -> Reply | None: ...

    def join_stream(
        self, chunks: Iterable[dict[str, Any]], done: bool
    ) -> dict[str, Any] | None: ...


def read_reply(dialect: Readable, received: bytes) -> Reply:
    """Raises `ProviderError` for an error, even one that came after a 200."""
    if received.lstrip()[:6].startswith((b"data:", b"event:", b":", b"id:", b"retry:")):
        data = list(stream_data(received))
        chunks = [_checked(parse_json(each.encode())) for each in data if each != "[DONE]"]
        if (joined := dialect.join_stream(chunks, "[DONE]" in data)) is None:
            raise provider_errors.malformed("the stream ended early")
        body = _checked(joined)
    else:
        body = _checked(parse_json(received))
    if (reply := dialect.read_reply(body)) is None:
        raise provider_errors.malformed("it holds no message")
    return reply


def _checked(value: Any) -> dict[str, Any]:
    body = table(value)
    if body.get("error") or body.get("type") == "error":
        raise provider_errors.from_error(body)
    return body
