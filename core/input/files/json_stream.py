"""A large JSON file, one piece at a time. NaN is allowed, as Python's tools write it."""

from __future__ import annotations

import codecs
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

from passgrid.core.base.errors import PassgridError

MOST_PIECE_CHARACTERS = 512 * 2**20
_GAP = re.compile(r"[\s,:]*")
_decode = json.JSONDecoder(strict=False).raw_decode


class Broken(PassgridError):
    """A file that is cut short or corrupt. What came before this point was read."""


class _Scanner:
    def __init__(self, file: TextIO) -> None:
        self._file, self._text, self._at, self._lines = file, "", 0, 1

    def peek(self) -> str:
        while True:
            gap = _GAP.match(self._text, self._at)
            self._at = gap.end() if gap else self._at
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def take(self, token: str) -> bool:
        found = self.peek() == token
        self._at += found
        return found

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = _decode(self._text, self._at)
            except json.JSONDecodeError as error:
                cut = error.msg.startswith("Unterminated") or len(self._text) - error.pos < 16
                if cut and self._read_more():
                    continue
                raise self._broken(
                    "it is cut short" if cut else "its JSON is damaged", error.pos
                ) from None
            except (ValueError, RecursionError):
                raise self._broken(
                    "its JSON is nested too deeply, or a number is too long", self._at
                ) from None
            # A number at the end of the buffer may go on.
            if len(self._text) - end > 2 or not self._read_more():
                self._at = end
                return value

    def _read_more(self) -> bool:
        held = len(self._text) - self._at
        if held > MOST_PIECE_CHARACTERS:
            raise self._broken(
                f"one of its values is over {MOST_PIECE_CHARACTERS >> 20} MB", self._at
            )
        if more := self._file.read(max(2**20, 2 * held)):
            self._lines += self._text.count("\n", 0, self._at)
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)

    def _broken(self, cause: str, at: int) -> Broken:
        line = self._lines + self._text.count("\n", 0, at)
        return Broken(cause, "Copy or export it again.", line=line)


def pieces(path: Path) -> Iterator[tuple[str, Any]]:
    """Each member of the top object. A list comes item by item, under the key `name[]`."""
    with path.open("rb") as probe:
        wide = probe.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    with path.open(encoding="utf-16" if wide else "utf-8-sig", errors="replace") as file:
        scanner = _Scanner(file)
        if scanner.take("["):
            yield from _items(scanner, "")
        elif scanner.take("{"):
            while not scanner.take("}"):
                name = str(scanner.value())
                if scanner.take("["):
                    yield name, []
                    yield from _items(scanner, name)
                else:
                    yield name, scanner.value()
        else:
            return
        if scanner.peek():
            raise Broken("more follows its JSON", "Keep one document in each file.")


def _items(scanner: _Scanner, name: str) -> Iterator[tuple[str, Any]]:
    while not scanner.take("]"):
        yield f"{name}[]", scanner.value()


def whole(path: Path) -> dict[str, Any]:
    """A small file's top object."""
    members: dict[str, Any] = {}
    for name, value in pieces(path):
        if name.endswith("[]"):
            members.setdefault(name[:-2], []).append(value)
        else:
            members[name] = value
    return members
