"""Server-sent events, and putting together what was streamed in pieces."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from passgrid.core.vocabulary.values import as_text

_OPENINGS = (b"data:", b"event:", b":", b"id:", b"retry:")


def is_stream(body: bytes) -> bool:
    return body.lstrip().startswith(_OPENINGS)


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
        if any(lines):
            yield "\n".join(lines)


def merged(pieces: Sequence[dict[str, Any]], *text_keys: str) -> dict[str, Any]:
    """One object from its pieces. The texts are joined, and other keys keep their last value."""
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
