"""The rows of a growing file of JSON Lines or CSV, as they come."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from passgrid.core.input.files.delimited import RowReader, TableHeader
from passgrid.core.input.files.headers import MOST_SEARCHED_LINES, HeaderSearch
from passgrid.core.input.files.lines import MOST_LINE_LENGTH, LineMarker, Lines
from passgrid.core.input.files.problems import BadRow, Warn
from passgrid.core.input.files.row import Row
from passgrid.core.vocabulary.steps import json_or_text

# An open quote may begin a cell of several lines. Past either limit it is taken for a stray one.
_MOST_LINES_A_ROW = 200
_QUOTE_PATIENCE_SECONDS = 2.0


class NoHeader(Exception):
    """No line near the top of the file names the columns that the caller needs."""

    def __init__(self, widest_line: list[str]) -> None:
        super().__init__(widest_line)
        self.widest_line = widest_line


class GrowingRows:
    def __init__(
        self,
        path: Path | None,
        follow: bool,
        count_known: Callable[[Sequence[str]], int],
        warn: Warn,
    ) -> None:
        """Open the file. `count_known` counts a line's names of columns, to find the header."""
        self._lines = Lines(path, follow, warn)
        self._count_known = count_known
        self._last_header: TableHeader | None = None
        self._last_line_at = time.monotonic()
        self._start_file()

    @property
    def ended(self) -> bool:
        return self._lines.ended

    def read(self) -> list[Row | BadRow] | None:
        """Return the next few rows, or None if nothing has come."""
        lines = self._lines.read()
        if lines is None:
            if time.monotonic() - self._last_line_at > _QUOTE_PATIENCE_SECONDS:
                return list(self._flush()) or None
            return None
        self._last_line_at = time.monotonic()
        rows: list[Row | BadRow] = []
        for line in lines:
            rows += self._take(line)
        if self.ended:
            self.check_header_was_found()
        return rows

    def close(self) -> list[Row | BadRow]:
        """Return the rows that were still held behind an open quote."""
        self._lines.close()
        return list(self._flush())

    def check_header_was_found(self) -> None:
        if self._search.rejected and self._table is None and not self._is_json:
            raise NoHeader(max(self._search.rejected, key=len))

    def _start_file(self) -> None:
        self._line_number = 0
        self._is_json = False
        self._table: RowReader | None = None
        self._search = HeaderSearch(self._count_known, self._last_header)

    def _take(self, line: str | LineMarker) -> Iterator[Row | BadRow]:
        if line is LineMarker.NEW_FILE:
            yield from self._flush()
            self._start_file()
            return
        self._line_number += 1
        if line is LineMarker.TOO_LONG:
            yield BadRow(self._line_number, f"it is over {MOST_LINE_LENGTH >> 20} MB")
            line = ""  # The table must still count the line.
        if self._table is not None:
            yield from self._table.read([line], final=False)
        elif self._is_json or line.lstrip().startswith("{"):
            self._is_json = True
            row = self._json_row(line)
            if row is not None:
                yield row
        else:
            yield from self._seek_header(line)

    def _flush(self) -> Iterator[Row | BadRow]:
        """Stop waiting for a quote to close."""
        if self._table is not None:
            yield from self._table.read([], final=True)

    def _json_row(self, line: str) -> Row | BadRow | None:
        # The lines may be the items of a list, or stand in a code fence.
        text = line.strip().removesuffix(",")
        if text in ("", "]", "```"):
            return None
        value = json_or_text(text)
        if isinstance(value, dict):
            return Row(self._line_number, value)
        return BadRow(self._line_number, "it is not a JSON object")

    def _seek_header(self, line: str) -> Iterator[Row | BadRow]:
        header = self._search.try_line(self._line_number, line)
        if header is None:
            if len(self._search.rejected) > MOST_SEARCHED_LINES:
                self.check_header_was_found()
            return
        self._last_header = header
        self._table = RowReader(header, _MOST_LINES_A_ROW)
        if header.line < self._line_number:
            yield from self._table.read([line], final=False)
