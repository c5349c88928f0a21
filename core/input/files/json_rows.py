"""JSON and JSON Lines, with the line on which each row starts."""

from __future__ import annotations

import bisect
import json
import re
from collections.abc import Collection, Iterator
from typing import Any

from passgrid.core.base.errors import PassgridError
from passgrid.core.base.text import name_key
from passgrid.core.input.files.row import Row, names_a_column, pick_wrapped_list, repeated_name
from passgrid.core.vocabulary.values import WrittenFloat

_SUFFIXES = {".json", ".jsonl", ".ndjson"}
_GAP = re.compile(r"(?:[\s,\x1e]+|(?://|#)[^\n]*|/\*.*?\*/)*", re.DOTALL)
_COLON = re.compile(r"\s*:\s*")
_LOOKS_LIKE_JSON = re.compile(r'\{\s*"[^"\n]*"\s*:|\[\s*(?:\{|"|\]\s*$)')


class _Document:
    def __init__(self, text: str) -> None:
        self.text = text
        self._line_ends = [found.start() for found in re.finditer("\n", text)]
        self._decoder = json.JSONDecoder(
            parse_float=WrittenFloat, strict=False, object_pairs_hook=self._object
        )
        self._at = 0

    def _object(self, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        made: dict[str, Any] = {}
        for name, value in pairs:
            if made.setdefault(name, value) != value:
                raise repeated_name(name, self.line(self._at))
        return made

    def line(self, at: int) -> int:
        return bisect.bisect_left(self._line_ends, at) + 1

    def skip(self, at: int) -> int:
        gap = _GAP.match(self.text, at)
        return gap.end() if gap else at

    def value(self, at: int) -> tuple[Any, int]:
        self._at = at
        try:
            return self._decoder.raw_decode(self.text, at)
        except json.JSONDecodeError as error:
            # An unclosed row of JSON Lines is noticed only where the next one starts.
            unclosed = error.lineno == self.line(at) + 1 and error.colno == 1
            place = "this row is not closed" if unclosed else f"{error.msg}: column {error.colno}"
            raise PassgridError(
                f"this is not valid JSON ({place})",
                "Check the quotes, commas and brackets there.",
                line=self.line(at) if unclosed else error.lineno,
            ) from None
        except ValueError:
            raise PassgridError(
                "a number here is too long", "Put it in quotes.", line=self.line(at)
            ) from None

    def values(self, at: int, closer: str = "") -> Iterator[tuple[int, Any]]:
        """Each value from `at` to the closer, or to the end of the file. Lists are opened."""
        opened = at
        while (at := self.skip(at)) < len(self.text):
            if closer and self.text[at] == closer:
                self._at = at + 1
                return
            if not closer and self.text[at] == "[":
                yield from self.values(at + 1, "]")
                at = self._at
                continue
            start = at
            value, at = self.value(at)
            yield start, value
        if closer:
            raise PassgridError(
                "the list that opens here is never closed",
                "The file may be cut short; end it with ].",
                line=self.line(opened),
            )

    def members(self, at: int) -> dict[str, int]:
        """Where each value of a valid object starts."""
        starts = {}
        at = self.skip(at + 1)
        while self.text[at] != "}":
            name, at = self.value(at)
            colon = _COLON.match(self.text, at)
            starts[name] = at = colon.end() if colon else at
            at = self.skip(self.value(at)[1])
        return starts

    def unwrap(self, at: int, value: dict[str, Any], known: Collection[str]) -> list[Row]:
        """The rows of a file that is one object: a wrapper, a map of rows, or a single row."""
        starts = self.members(at)
        wrapped = wrapped_list_name(value, known, self.line(at))
        if wrapped is not None:
            return [Row(self.line(i), row) for i, row in self.values(starts[wrapped] + 1, "]")]
        if (inner := wrapped_object_name(value, known)) is not None:
            return self.unwrap(starts[inner], value[inner], known)
        if maps_names_to_rows(value):
            return [Row(self.line(starts[name]), row, name) for name, row in value.items()]
        return [Row(self.line(at), value)]


def wrapped_list_name(value: dict[str, Any], known: Collection[str], line: int) -> str | None:
    lists = {name: item for name, item in value.items() if isinstance(item, list)}
    of_records = [
        name
        for name, items in lists.items()
        if any(isinstance(item, dict) and names_a_column(item, known) for item in items[:5])
    ]
    # A wrapper may have a name or an id of its own. Any other known column makes it a row.
    is_row = names_a_column((n for n in value if name_key(n) not in ("id", "name")), known)
    others = [] if is_row else [name for name in lists if name not in of_records]
    return pick_wrapped_list([n for n in of_records if name_key(n) not in known], others, line)


def wrapped_object_name(value: dict[str, Any], known: Collection[str]) -> str | None:
    objects = [name for name, item in value.items() if isinstance(item, dict)]
    if len(objects) != 1 or name_key(objects[0]) in known:
        return None
    inner = value[objects[0]]
    holds_rows = maps_names_to_rows(inner) or any(isinstance(i, list) for i in inner.values())
    return objects[0] if holds_rows and not names_a_column([*inner, *value], known) else None


def maps_names_to_rows(value: dict[str, Any]) -> bool:
    return bool(value) and all(isinstance(item, dict) for item in value.values())


def read(text: str, suffix: str, known: Collection[str]) -> list[Row] | None:
    """None if the text is not JSON."""
    gap = _GAP.match(text)
    start = gap.end() if gap else 0
    opening = text[start : start + 1]
    named_json = suffix in _SUFFIXES and opening in ("{", "[", '"')
    if suffix in (".yaml", ".yml") and not text.startswith('{"', start):
        return None
    if not named_json and not _LOOKS_LIKE_JSON.match(text, start):
        if suffix in _SUFFIXES and _LOOKS_LIKE_JSON.search(text):
            _Document(text).value(start)
        return None
    if opening == '"' and names_a_column(text[start:].split("\n", 1)[0].split(","), known):
        return None
    document = _Document(text)
    values = list(document.values(start))
    if opening == "{" and len(values) == 1:
        return document.unwrap(*values[0], known)
    return [Row(document.line(at), value) for at, value in values]
