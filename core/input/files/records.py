"""Records from lines of JSON or CSV, as they come. A bad line costs only itself."""

from __future__ import annotations

import csv
from collections import deque
from collections.abc import Callable, Iterator, Sequence

from passgrid.core.base.errors import PassgridError
from passgrid.core.base.text import count, listing
from passgrid.core.input.files import Row
from passgrid.core.input.files.lines import MOST_LINE_BYTES, NEW_FILE, TOO_LONG
from passgrid.core.vocabulary.steps import json_or_text

_DELIMITERS = ",\t;|"
_MOST_LINES_BEFORE_HEADER = 30
_MOST_LINES_A_ROW = 200


class Records:
    def __init__(
        self, known_names: Callable[[Sequence[str]], int], refuse: Callable[[int, str], None]
    ) -> None:
        """`refuse` is told the number of each line that is left out, and why."""
        self._known_names, self._refuse = known_names, refuse
        self._is_json, self._delimiter = False, ","
        self._earlier: list[str] = []  # The header of the file before this one.
        csv.field_size_limit(max(csv.field_size_limit(), MOST_LINE_BYTES))
        self._start()

    def feed(self, lines: list[str]) -> Iterator[Row]:
        for line in lines:
            if line is NEW_FILE:
                yield from self.flush()
                self._earlier = self._names or self._earlier
                self._start()
                continue
            self._number += 1
            if line is TOO_LONG:
                self._refuse(self._number, f"it is over {MOST_LINE_BYTES >> 20} MB")
            elif self._names:
                self._held.append((self._number, line))
                yield from self._rows(final=False)
            elif line.lstrip()[:1] == "{" or self._is_json:
                self._is_json = True
                yield from self._json(line)
            elif line.strip(_DELIMITERS + ' "'):
                self._seek_header(line)
                yield from self._rows(final=False)

    def flush(self) -> Iterator[Row]:
        """Stop waiting for a quote to close."""
        yield from self._rows(final=True)

    def check_found_a_table(self) -> None:
        if self._before_header and not (self._names or self._is_json):
            widest = max(self._before_header, key=len)
            raise PassgridError(
                f"no column holds outcomes; the columns seen are {listing(widest, 20)}",
                "Name it with --outcome-column. JSON must have one object on each line.",
            )

    def _start(self) -> None:
        self._number, self._is_json = 0, False
        self._names: list[str] = []
        self._before_header: list[list[str]] = []
        self._held: deque[tuple[int, str]] = deque()

    def _json(self, line: str) -> Iterator[Row]:
        if (text := line.strip().removesuffix(",")) in ("", "]", "```"):
            return
        if isinstance(value := json_or_text(text), dict):
            yield Row(self._number, value)
        else:
            self._refuse(self._number, "it is not a JSON object")

    def _seek_header(self, line: str) -> None:
        readings = [
            ([c.strip() for c in next(csv.reader([line], delimiter=d))], d) for d in _DELIMITERS
        ]
        cells, delimiter = max(readings, key=lambda reading: len(reading[0]))
        fits = (len(cells), delimiter) == (len(self._earlier), self._delimiter)
        if fits and cells != self._earlier and self._known_names(cells) < 2:
            # A writer whose file was truncated under it does not write its header again.
            self._names = self._earlier
            self._held.append((self._number, line))
            return
        # A title may hold such a word too, but then beside others that are no names.
        if (known := self._known_names(cells)) > 1 or (known and all(map(_is_a_name, cells))):
            self._names, self._delimiter = cells, delimiter
            return
        self._before_header.append(cells)
        if len(self._before_header) > _MOST_LINES_BEFORE_HEADER:
            self.check_found_a_table()

    def _rows(self, final: bool) -> Iterator[Row]:
        held = self._held
        while held:
            number = held[0][0]
            lines = (line + "\n" for _, line in held)
            reader = csv.reader(
                lines, delimiter=self._delimiter, strict=True, skipinitialspace=True
            )
            try:
                cells, used = [cell.strip() for cell in next(reader)], reader.line_num
            except csv.Error as error:
                if "end of data" in str(error) and not final and len(held) < _MOST_LINES_A_ROW:
                    return
                held.popleft()
                self._refuse(number, "its quotes do not match")
                continue
            fits = len(cells) == len(self._names) or (
                used == 1 and not any(cells[len(self._names) :])
            )
            for _ in range(used if fits else 1):
                held.popleft()
            if not fits:
                self._refuse(number, f"it has {count(len(cells), 'cell')}, not {len(self._names)}")
            elif any(cells) and cells != self._names:
                yield Row(number, dict(zip(self._names, cells, strict=False)))


def _is_a_name(cell: str) -> bool:
    return not cell or (cell[0].isalpha() and len(cell) < 40)
