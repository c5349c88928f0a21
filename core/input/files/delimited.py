"""The rows of CSV and its relatives, for whole and growing files alike."""

from __future__ import annotations

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import NamedTuple

from passgrid.core.base.text import count, listing
from passgrid.core.input.files.decoding import MOST_BYTES
from passgrid.core.input.files.problems import BadRow
from passgrid.core.input.files.row import Row

_RULER = re.compile(r"[\s|+:]*[-=]{3}[-=\s|+:]*")  # Markdown and SQL rule off a header.


class TableHeader(NamedTuple):
    line: int  # Lines count from 1, and the rows begin on the next line.
    delimiter: str
    names: list[str]


class _Record(NamedTuple):
    """A record is the csv module's reading of a line, or of the lines that a cell spans."""

    cells: list[str]
    raw: str
    line_count: int
    is_open: bool  # The lines ran out inside a quoted cell.


def allow_long_cells() -> None:
    """Raise the csv module's limit, which is 128 KB and belongs to the whole process."""
    csv.field_size_limit(max(csv.field_size_limit(), MOST_BYTES))


def split_line(line: str, delimiter: str) -> list[str]:
    """Return the cells of one line, without the spaces around them."""
    cells, _ = _parse([line], delimiter)
    return [cell.strip() for cell in cells]


def _parse(lines: Iterable[str], delimiter: str) -> tuple[list[str], int]:
    """Return the first record's cells, and the number of lines that were read for it."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != " ")
    return next(reader, []), reader.line_num


class RowReader:
    """This reader turns the lines under a header into rows. A bad row costs only its first line."""

    def __init__(self, header: TableHeader, most_lines_a_row: int | None = None) -> None:
        self.header = header
        self._most_lines_a_row = most_lines_a_row
        self._unread: deque[str] = deque()
        self._next_line = header.line + 1
        self._quoting_remedy = (
            f"Put a cell that holds {header.delimiter!r} in double quotes, "
            'and write each " inside it as "".'
        )

    def read(self, lines: Iterable[str], *, final: bool) -> Iterator[Row | BadRow]:
        """Yield the rows so far. One with an open quote waits for more lines, unless `final`."""
        self._unread.extend(line + "\n" for line in lines)
        while self._unread:
            record = self._peek()
            may_still_close = not final and record.line_count != self._most_lines_a_row
            if record.is_open and may_still_close:
                return
            row = self._row(record)
            self._advance(1 if isinstance(row, BadRow) else record.line_count)
            if row is not None:
                yield row

    def _peek(self) -> _Record:
        available = min(len(self._unread), self._most_lines_a_row or len(self._unread))
        # The csv module asks for the extra, empty line only from inside a quoted cell.
        lines = chain(islice(self._unread, available), [""])
        cells, lines_read = _parse(lines, self.header.delimiter)
        line_count = min(lines_read, available)
        raw = "".join(islice(self._unread, line_count)).removesuffix("\n")
        return _Record(cells, raw, line_count, is_open=lines_read > available)

    def _advance(self, line_count: int) -> None:
        for _ in range(line_count):
            self._unread.popleft()
        self._next_line += line_count

    def _row(self, record: _Record) -> Row | BadRow | None:
        """Return None for a record that holds no data, such as a comment."""
        names = self.header.names
        if _has_stray_quote(record):
            return self._bad_row("a quote opens here and is not closed")
        cells = _exact_cells(record, self.header.delimiter)
        if cells is None:
            return self._bad_row("the quotes in this row are ambiguous")
        if self._holds_no_data(record.raw, cells):
            return None
        if len(names) == 1 and any(cells[1:]):
            cells = [record.raw.strip()]  # With one column, a delimiter is part of the text.
        if any(cells[len(names) :]):
            columns = f"{count(len(names), 'column')} ({listing(names)})"
            return self._bad_row(f"this row has {len(cells)} cells, and the header has {columns}")
        cells_by_name = dict(zip(names, cells, strict=False))
        cells_by_name.pop("", None)
        return Row(self._next_line, cells_by_name)

    def _holds_no_data(self, raw: str, cells: list[str]) -> bool:
        if not any(cells) or cells == self.header.names:
            return True
        if self._next_line == self.header.line + 1 and _RULER.fullmatch(raw):
            return True
        is_comment = raw.startswith("#") and len(self.header.names) > 1 and not any(cells[1:])
        return is_comment

    def _bad_row(self, cause: str) -> BadRow:
        return BadRow(self._next_line, cause, self._quoting_remedy)


def _has_stray_quote(record: _Record) -> bool:
    """Return whether a quote has swallowed the lines below it, to the next quote or the end."""
    if record.is_open:
        return True
    if record.line_count == 1:
        return False
    return any("\n" in cell and _quoted(cell) not in record.raw for cell in record.cells)


def _exact_cells(record: _Record, delimiter: str) -> list[str] | None:
    """Return the cells as they were meant, or None if the quotes leave that unclear.

    Quoted cells keep their spaces. Text that merely starts with a quote keeps the quote.
    """
    raw = record.raw
    if '"' not in raw:
        return [cell.strip() for cell in record.cells]
    exact = []
    for index, cell in enumerate(record.cells):
        if _quoted(cell) in raw:
            exact.append(cell)
        elif cell in raw or _quoted(cell.rstrip()) in raw:
            exact.append(cell.strip())
        else:
            as_written = raw.split(delimiter)
            if len(as_written) != len(record.cells):
                return None
            exact.append(as_written[index].strip())
    return exact


def _quoted(cell: str) -> str:
    return '"' + cell.replace('"', '""') + '"'
