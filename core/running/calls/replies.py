"""A model's reply from the bytes of any dialect, streamed or not, and what its ending means."""

from __future__ import annotations

from typing import Any

from passgrid.core.input.chat.dialects import Dialect
from passgrid.core.input.chat.endings import Ending
from passgrid.core.input.chat.messages import Reply, as_object, objects_in
from passgrid.core.input.chat.streams import is_stream, stream_data
from passgrid.core.running.calls.requests import parse_json
from passgrid.core.running.net import provider_errors
from passgrid.core.running.net.provider_errors import Kind, ProviderError
from passgrid.core.vocabulary.steps import json_or_text

_SHORTFALLS = {
    Ending.CUT_OFF: (Kind.CUT_OFF, "the reply was cut off at the token limit"),
    Ending.REFUSED: (Kind.REFUSED, "the reply was refused or filtered"),
    Ending.OVERFLOW: (Kind.OVERFLOW, "the reply filled the context window"),
    Ending.INVALID_CALL: (Kind.INVALID_CALL, "the model could not keep to a tool's schema"),
}


def read_reply(dialect: Dialect, received: bytes) -> Reply:
    """Raises `ProviderError` for an error after a 200, with whatever came before it."""
    error = None
    if is_stream(received):
        body, error = _joined_stream(dialect, received)
    else:
        body = parse_json(received)
    error = error or _error_in(body)
    reply = dialect.read_reply(as_object(body))
    if reply is None:
        raise error or provider_errors.malformed("it holds no message")
    error = error or _error_of_ending(reply)
    if error:
        error.partial_reply = reply
        raise error
    return reply


def has_last_event(dialect: Dialect, received: bytes | bytearray) -> bool:
    """Whether a stream has said all that it will, even if its connection is still open."""
    tail = bytes(received[received.rfind(b"\ndata:") + 1 :])
    last = next(stream_data(tail), "")
    return last == "[DONE]" or as_object(json_or_text(last)).get("type") in dialect.LAST_EVENTS


def shortfall_of(reply: Reply) -> ProviderError | None:
    """What a fail is put down to if this was the trial's last reply. None if it is whole."""
    if reply.ending not in _SHORTFALLS:
        return None
    kind, what = _SHORTFALLS[reply.ending]
    return ProviderError(kind, f"{what} ({reply.finish})")


def _joined_stream(
    dialect: Dialect, received: bytes
) -> tuple[dict[str, Any], ProviderError | None]:
    """The body that the reply would have had, had it not been streamed, and its first error."""
    events = list(stream_data(received))
    if not events:
        return {}, provider_errors.ended_early()
    chunks = []
    error = None
    for data in events:
        if data == "[DONE]":
            continue
        try:
            chunk = parse_json(data.encode())
        except ProviderError as unreadable:
            error = error or unreadable
        else:
            error = error or _error_in(chunk)
            chunks.append(as_object(chunk))
    return dialect.join_stream(chunks, "[DONE]" in events), error


def _error_in(value: Any) -> ProviderError | None:
    """It may be the body, be in a list, be in the first choice, or be under Groq's own key."""
    body = as_object(value)
    holders = [body, *objects_in(value), *objects_in(body.get("choices"))[:1]]
    for holder in [*holders, as_object(body.get("x_groq"))]:
        if holder.get("error") or holder.get("type") == "error":
            return provider_errors.from_error(holder)
    return None


def _error_of_ending(reply: Reply) -> ProviderError | None:
    if reply.ending is Ending.UNFINISHED:
        return provider_errors.ended_early()
    if reply.ending is Ending.BROKEN:
        return ProviderError(Kind.OUTAGE, f"the reply broke off ({reply.finish})")
    return None
