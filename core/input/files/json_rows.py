"""JSON and JSON Lines, with the line on which each row starts."""

from __future__ import annotations

import bisect
import json
import re
from collections.abc import Collection, Iterator
from typing import Any

from passgrid.core.base.errors import PassgridError
from passgrid.core.input.files import wrappers
from passgrid.core.input.files.row import Row, names_a_column, repeated_name
from passgrid.core.vocabulary.values import WrittenFloat

_SUFFIXES = {".json", ".jsonl", ".ndjson"}
# Space, commas and comments may stand between rows.
_GAP = re.compile(r"(?:[\s,]+|(?://|#)[^\n]*|/\*.*?\*/)*", re.DOTALL)
_COLON = re.compile(r"\s*:\s*")
_LOOKS_LIKE_JSON = re.compile(r'\{\s*"[^"\n]*"\s*:|\[\s*(?:\{|"|\]\s*$)')


def read(text: str, suffix: str, known: Collection[str]) -> list[Row] | None:
    """Return None if the text is not JSON."""
    start = _skip(_GAP, text, 0)
    opening = text[start : start + 1]
    if suffix in (".yaml", ".yml") and not text.startswith('{"', start):
        return None
    is_named_json = suffix in _SUFFIXES and opening in ("{", "[", '"')
    if not is_named_json and not _LOOKS_LIKE_JSON.match(text, start):
        if suffix in _SUFFIXES and _LOOKS_LIKE_JSON.search(text):
            _JsonText(text).value_at(start)  # This raises about the text before the JSON.
        return None
    if opening == '"':
        first_line = text[start:].partition("\n")[0]
        if names_a_column(first_line.split(","), known):
            return None  # It is the quoted header of a table.
    document = _JsonText(text)
    values = list(document.values_from(start))
    if opening == "{" and len(values) == 1:
        at, value = values[0]
        return document.unwrap(at, value, known)
    return [Row(document.line_of(at), value) for at, value in values]


def _skip(pattern: re.Pattern[str], text: str, at: int) -> int:
    match = pattern.match(text, at)
    return match.end() if match else at


class _JsonText:
    """This class reads JSON text by position, so that each row's line is known."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._line_ends = [match.start() for match in re.finditer("\n", text)]
        self._decoder = json.JSONDecoder(
            parse_float=WrittenFloat, strict=False, object_pairs_hook=self._object
        )
        self._value_start = 0  # The value that is being decoded starts here.
        self._list_end = 0  # The list that was read last ends here.

    def line_of(self, at: int) -> int:
        return bisect.bisect_left(self._line_ends, at) + 1

    def value_at(self, at: int) -> tuple[Any, int]:
        """Return the value that starts here, and where it ends."""
        self._value_start = at
        try:
            return self._decoder.raw_decode(self._text, at)
        except json.JSONDecodeError as error:
            raise _invalid_json(error, self.line_of(at)) from None
        except ValueError:
            raise PassgridError(
                "a number here is too long", "Put it in quotes.", line=self.line_of(at)
            ) from None

    def values_from(self, at: int) -> Iterator[tuple[int, Any]]:
        """Yield the start and value of each row up to the end of the text. Lists are opened."""
        at = _skip(_GAP, self._text, at)
        while at < len(self._text):
            if self._text[at] == "[":
                yield from self._items(at)
                end = self._list_end
            else:
                value, end = self.value_at(at)
                yield at, value
            at = _skip(_GAP, self._text, end)

    def unwrap(self, at: int, value: dict[str, Any], known: Collection[str]) -> list[Row]:
        """Return the rows of a file that is one object: a wrapper, a map of rows, or one row."""
        starts = self._member_starts(at)
        name = wrappers.wrapped_list_name(value, known, self.line_of(at))
        if name is not None:
            return [Row(self.line_of(start), item) for start, item in self._items(starts[name])]
        name = wrappers.wrapped_object_name(value, known)
        if name is not None:
            return self.unwrap(starts[name], value[name], known)
        if wrappers.maps_names_to_rows(value):
            return [Row(self.line_of(starts[key]), row, key) for key, row in value.items()]
        return [Row(self.line_of(at), value)]

    def _items(self, list_start: int) -> Iterator[tuple[int, Any]]:
        at = _skip(_GAP, self._text, list_start + 1)
        while at < len(self._text):
            if self._text[at] == "]":
                self._list_end = at + 1
                return
            value, end = self.value_at(at)
            yield at, value
            at = _skip(_GAP, self._text, end)
        raise PassgridError(
            "the list that opens here is never closed",
            "The file may be cut short; end it with ].",
            line=self.line_of(list_start),
        )

    def _member_starts(self, object_start: int) -> dict[str, int]:
        """Return where each value of a valid object starts."""
        starts = {}
        at = _skip(_GAP, self._text, object_start + 1)
        while self._text[at] != "}":
            name, name_end = self.value_at(at)
            starts[name] = _skip(_COLON, self._text, name_end)
            _, value_end = self.value_at(starts[name])
            at = _skip(_GAP, self._text, value_end)
        return starts

    def _object(self, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        """Build an object, refusing a name that is given two different values."""
        members: dict[str, Any] = {}
        for name, value in pairs:
            if name not in members:
                members[name] = value
            elif members[name] != value:
                raise repeated_name(name, self.line_of(self._value_start))
        return members


def _invalid_json(error: json.JSONDecodeError, row_line: int) -> PassgridError:
    # An unclosed row of JSON Lines is noticed only where the next one starts.
    if error.lineno == row_line + 1 and error.colno == 1:
        detail = "this row is not closed"
        line = row_line
    else:
        detail = f"{error.msg}: column {error.colno}"
        line = error.lineno
    return PassgridError(
        f"this is not valid JSON ({detail})",
        "Check the quotes, commas and brackets there.",
        line=line,
    )
