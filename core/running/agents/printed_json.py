"""Finding the JSON that a command printed, among its log lines."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from passgrid.core.running.agents.json_paths import JsonPath, NotFound
from passgrid.core.running.process.output_buffer import KEPT_BYTES, OutputBuffer

# An indented bracket may be a part of something larger, so only the first may be indented.
_OPENING = re.compile(r"(?:\A[\ufeff \t]*|(?<=\n))([{\[])")
# Log lines open with brackets too, as in "[INFO]" or "{'a': 1}", but not like this.
_SURELY_JSON = re.compile(r'(\[\s*)?\{\s*("|\Z)')
_END_OF_LINE = re.compile(r"[ \t]*(\n|\Z)")
_BROKEN = object()
_DECODER = json.JSONDecoder()


class PrintedJson:
    """The objects and lists that have lines of the output to themselves.

    Only those after the last gap count. A gap is JSON that is broken, or the middle of a long
    output. It may have held a later value, so an earlier one could be out of date.
    """

    def __init__(self, output: OutputBuffer) -> None:
        self._documents: list[Any] = []
        self._gap = ""
        if output.cut:
            self._gap = (
                f"only the last {KEPT_BYTES >> 20} MB of an output over "
                f"{KEPT_BYTES >> 19} MB is read"
            )
            _, line_break, whole_lines = output.ending(KEPT_BYTES).partition("\n")
            text = line_break + whole_lines
        else:
            text = output.text()
        for document in _documents_in(text.replace("\r", "\n")):
            if document is _BROKEN:
                self._documents.clear()
                self._gap = "the output has JSON that is broken or cut short"
            else:
                self._documents.append(document)

    def values_at(self, path: JsonPath) -> list[Any]:
        """Return the value of each document that has one, in order, or raise `NotFound`."""
        values = []
        nearest_miss = NotFound(f"{path.option} finds no JSON on standard output")
        for document in self._documents:
            try:
                values.append(path.find(document))
            except NotFound as miss:
                if miss.depth >= nearest_miss.depth:
                    nearest_miss = miss
        if values:
            return values
        if not self._gap:
            raise nearest_miss
        if self._documents:
            raise NotFound(f"{nearest_miss} ({self._gap})")
        raise NotFound(f"{path.option} finds nothing, since {self._gap}")


class _Decoded(NamedTuple):
    document: Any  # Or `_BROKEN`.
    end: int  # Where the document ended, or where it stopped being JSON.


def _documents_in(text: str) -> Iterator[Any]:
    position = 0
    while opening := _OPENING.search(text, position):
        start = opening.start(1)
        document, end = _decode(text, start)
        if document is not _BROKEN and _END_OF_LINE.match(text, end):
            yield document
        elif _SURELY_JSON.match(text, start):
            yield _BROKEN
        position = max(end, start + 1)


def _decode(text: str, start: int) -> _Decoded:
    """Decode ever more lines until a document is whole or goes wrong.

    A decoding error takes time in proportion to the text before it, so decoding in place would
    make a long log quadratic.
    """
    size = 1
    while True:
        stop = text.find("\n", start + size)
        if stop < 0:
            stop = len(text)
        lines = text[start:stop]
        try:
            document, length = _DECODER.raw_decode(lines)
        except json.JSONDecodeError as error:
            if error.pos < len(lines) or stop == len(text):
                return _Decoded(_BROKEN, start + error.pos)
        except (ValueError, RecursionError):  # A number is too long, or the nesting too deep.
            return _Decoded(_BROKEN, stop)
        else:
            return _Decoded(document, start + length)
        size = 2 * len(lines)
