"""Taking secrets out of a raw reply. A stream may spread one over several events."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from passgrid.core.input.chat.streams import is_stream
from passgrid.core.vocabulary.steps import json_or_text

# The keys under which the three dialects send a text piece by piece.
_STREAMED_KEYS = {"content", "arguments", "refusal", "reasoning", "reasoning_content"}
_STREAMED_KEYS |= {"text", "partial_json", "thinking", "delta"}
_Piece = tuple[dict[str, Any], str]  # An object, and the key of the piece in it.


def scrubbed(reply: bytes, without_secrets: Callable[[str], str]) -> str:
    text = reply.decode(errors="replace")
    if is_stream(reply):
        text = _with_secrets_in_one_piece(text, without_secrets)
    return without_secrets(text)


def _with_secrets_in_one_piece(stream: str, without_secrets: Callable[[str], str]) -> str:
    """A text that holds a secret is masked, and moved whole into its first piece."""
    lines = stream.split("\n")
    events = {
        number: json_or_text(line.removeprefix("data:"))
        for number, line in enumerate(lines)
        if line.startswith("data:")
    }
    pieces_by_text: defaultdict[object, list[_Piece]] = defaultdict(list)
    for event in events.values():
        for place, piece in _pieces_in(event, ()):
            pieces_by_text[place].append(piece)
    has_changed = False
    for pieces in pieces_by_text.values():
        whole = "".join(holder[key] for holder, key in pieces)
        clean = without_secrets(whole)
        if clean != whole:
            has_changed = True
            for holder, key in pieces:
                holder[key] = clean
                clean = ""
    if not has_changed:
        return stream
    for number, event in events.items():
        if isinstance(event, dict):
            lines[number] = f"data: {json.dumps(event)}"
    return "\n".join(lines)


def _pieces_in(value: Any, place: tuple[str, ...]) -> Iterator[tuple[object, _Piece]]:
    """Each with a value that is the same for all pieces of one text."""
    if isinstance(value, list):
        for item in value:
            yield from _pieces_in(item, place)
    elif isinstance(value, dict):
        place += (str(value.get("index", value.get("output_index", ""))),)
        for key, item in value.items():
            if not isinstance(item, str):
                yield from _pieces_in(item, (*place, key))
            elif key in _STREAMED_KEYS:
                yield (place, key, str(value.get("type"))), (value, key)
