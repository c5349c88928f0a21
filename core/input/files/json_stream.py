"""Read a large JSON file one piece at a time.

Streaming parsers refuse NaN, which Python's tools write, so this scanner leaves each value to the
standard decoder.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from passgrid.core.base.regexes import lazy_regex
from passgrid.core.input.files.decoding import stream_text
from passgrid.core.input.files.rows import Broken, Warn

MOST_VALUE_CHARACTERS = 512 * 2**20
# A gap holds separators, comments or a chat's code fence, as the reader of tables allows.
_GAP = lazy_regex(r"(?:[\s,:]+|(?://|#)[^\n]*\n|```\w*)*+")
# An error this near the end of the text may only be a word or an escape that was cut in two.
_NEAR_THE_END = 16
_decode = json.JSONDecoder(strict=False).raw_decode


class _Scanner:
    """A scanner holds only the text of the value that is being read."""

    def __init__(self, source: Iterator[str]) -> None:
        self._source = source
        self._text = ""
        self._at = 0
        self._first_line = 1  # `_text` starts on this line of the file.

    def peek(self) -> str:
        """Return the first character of the next token, or nothing at the end of the file."""
        while True:
            gap = _GAP.match(self._text, self._at)
            assert gap  # A gap may be empty, so the pattern always matches.
            self._at = gap.end()
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def take(self, bracket: str) -> bool:
        """Step over the bracket if it comes next."""
        if self.peek() != bracket:
            return False
        self._at += 1
        return True

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = _decode(self._text, self._at)
            except json.JSONDecodeError as error:
                is_near_the_end = len(self._text) - error.pos < _NEAR_THE_END
                if not (is_near_the_end or error.msg.startswith("Unterminated")):
                    raise self._broken("its JSON is damaged", error.pos) from None
                if not self._read_more():
                    raise self._broken("it is cut short", error.pos) from None
                continue
            except (ValueError, RecursionError):
                cause = "its JSON is nested too deeply, or a number is too long"
                raise self._broken(cause, self._at) from None
            # A number at the end of the text may go on in the next piece.
            if len(self._text) - end > 2 or not self._read_more():
                self._at = end
                return value

    def _read_more(self) -> bool:
        """Drop the text that was scanned and add more. Return False at the end of the file."""
        unscanned = len(self._text) - self._at
        if unscanned > MOST_VALUE_CHARACTERS:
            cause = f"one of its values is over {MOST_VALUE_CHARACTERS >> 20} MB"
            raise self._broken(cause, self._at)
        more = []
        length = 0
        for piece in self._source:
            more.append(piece)
            length += len(piece)
            # A long value is decoded from its start each time, so the text must grow fast.
            if length > 2 * unscanned:
                break
        if length == 0:
            return False
        self._first_line += self._text.count("\n", 0, self._at)
        self._text = "".join([self._text[self._at :], *more])
        self._at = 0
        return True

    def _broken(self, cause: str, at: int) -> Broken:
        line = self._first_line + self._text.count("\n", 0, at)
        return Broken(cause, "Copy or export it again.", line=line)


def pieces(path: Path, warn: Warn) -> Iterator[tuple[str, Any]]:
    """Yield the name and value of each member of the top object.

    A list comes empty, and then item by item under `name[]`. The items of a file that is one list
    come under `[]`. A file that is neither yields nothing.
    """
    scanner = _Scanner(stream_text(path, warn))
    if scanner.take("["):
        yield from _items(scanner, "")
    elif scanner.take("{"):
        yield from _members(scanner)
    else:
        return
    if scanner.peek():
        raise Broken("more follows its JSON", "Keep one document in each file.")


def _members(scanner: _Scanner) -> Iterator[tuple[str, Any]]:
    while not scanner.take("}"):
        name = str(scanner.value())
        if scanner.take("["):
            yield name, []
            yield from _items(scanner, name)
        else:
            yield name, scanner.value()


def _items(scanner: _Scanner, name: str) -> Iterator[tuple[str, Any]]:
    while not scanner.take("]"):
        yield f"{name}[]", scanner.value()


def whole(path: Path, warn: Warn) -> dict[str, Any]:
    """Return the top object of a file that fits in memory."""
    members: dict[str, Any] = {}
    for name, value in pieces(path, warn):
        if name.endswith("[]"):
            members.setdefault(name.removesuffix("[]"), []).append(value)
        else:
            members[name] = value
    return members


def whole_if_readable(path: Path, warn: Warn) -> dict[str, Any]:
    """Return the top object of a file that only adds detail, or nothing if it is unreadable."""
    try:
        return whole(path, warn)
    except (Broken, OSError):
        return {}
