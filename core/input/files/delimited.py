"""Read CSV and its relatives, whole or while they grow."""

from __future__ import annotations

import csv
import re
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from passgrid.core.base.regexes import lazy_regex
from passgrid.core.base.text import count, listing, name_key
from passgrid.core.input.files.decoding import MOST_BYTES
from passgrid.core.input.files.rows import BadRow, Row, repeated_name

_RULER = lazy_regex(r"[\s|+:]*[-=]{3}[-=\s|+:]*")  # Markdown and SQL rule off a header.

_DELIMITERS = ",\t;|"
_SEP_LINE = lazy_regex(r'\s*"?sep=(.)"?[,;\t ]*', re.IGNORECASE)  # Excel names a delimiter so.
MOST_SEARCHED_LINES = 30
_LONGEST_NAME = 39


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
        """Return the record's row, or None if it holds no data, like a comment."""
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
        # A line that starts with # is a comment, unless it fills the table's columns.
        return raw.startswith("#") and len(self.header.names) > 1 and not any(cells[1:])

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


# The code below finds a table's header and delimiter, below any titles.


def find_header(lines: list[str], known: Collection[str], *, is_table: bool) -> TableHeader | None:
    """Find the header of a whole file. Return None if nothing shows that it is a table.

    `known` holds the `name_key` of each expected column. With `is_table`, some line is taken for
    the header even if none of them is there.
    """
    allow_long_cells()
    delimiters = _DELIMITERS
    if declared := _SEP_LINE.fullmatch(lines[0]):
        lines = ["", *lines[1:]]
        delimiters = declared[1]
        is_table = True
    filled = (number for number, line in enumerate(lines, 1) if _has_cells(line, delimiters))
    candidates = [
        TableHeader(number, delimiter, split_line(lines[number - 1], delimiter))
        for number in islice(filled, MOST_SEARCHED_LINES)
        for delimiter in delimiters
    ]
    if not candidates:
        return None
    header = _by_known_names(candidates, known, is_table) or _by_shape(candidates, is_table)
    if header is not None:
        _refuse_repeated_names(header)
    return header


def _by_known_names(
    candidates: list[TableHeader], known: Collection[str], is_table: bool
) -> TableHeader | None:
    def known_count(header: TableHeader) -> int:
        return sum(name_key(name) in known and not name.endswith(":") for name in header.names)

    def rank(header: TableHeader) -> tuple[int, ...]:
        # A title such as "Name,Smoke tests" names one column at most, so two outrank it.
        return min(known_count(header), 2), -header.line, known_count(header), _width(header)

    best = max(candidates, key=rank)
    if known_count(best) == 0:
        return None
    if known_count(best) > 1 or is_table:
        return best
    is_lone_name_on_top = best.line == candidates[0].line and _width(best) == 1
    return best if is_lone_name_on_top or _is_regular(best, candidates) else None


def _by_shape(candidates: list[TableHeader], is_table: bool) -> TableHeader | None:
    """Find a header none of whose names is known."""
    on_top = [header for header in candidates if header.line == candidates[0].line]
    # Prose has commas too, so in a file that need not be a table only tabs mark one.
    tabbed = [header for header in on_top if header.delimiter == "\t"]
    options = candidates if is_table else tabbed
    for header in options:
        if _width(header) > 1 and _is_regular(header, candidates):
            return header
    return max(on_top, key=_width) if is_table else None


def _is_regular(header: TableHeader, candidates: list[TableHeader]) -> bool:
    """Return whether the next few lines have as many cells as this one."""
    below = [
        candidate
        for candidate in candidates
        if candidate.line > header.line and candidate.delimiter == header.delimiter
    ]
    cell_counts = {len(candidate.names) for candidate in below[:3]}
    return len(header.names) > 1 and cell_counts == {len(header.names)}


def _width(header: TableHeader) -> int:
    return len([name for name in header.names if name])


def _has_cells(line: str, delimiters: str) -> bool:
    return bool(line.strip(delimiters + ' "'))


def _refuse_repeated_names(header: TableHeader) -> None:
    seen: set[str] = set()
    for name in filter(None, header.names):
        key = name_key(name) or name
        if key in seen:
            raise repeated_name(name, header.line)
        seen.add(key)


class HeaderSearch:
    """This search finds a growing file's header, without waiting for the lines below it."""

    def __init__(
        self, count_known: Callable[[Sequence[str]], int], earlier: TableHeader | None
    ) -> None:
        """Start a search. `earlier` is the header from before the file was truncated or rotated."""
        allow_long_cells()
        self._count_known = count_known
        self._earlier = earlier
        self.rejected: list[list[str]] = []  # These are the cells of each line that was no header.

    def try_line(self, number: int, line: str) -> TableHeader | None:
        """Return the header if this line is one, or if it is a row under the earlier header."""
        if not _has_cells(line, _DELIMITERS):
            return None
        readings = [
            TableHeader(number, delimiter, split_line(line, delimiter)) for delimiter in _DELIMITERS
        ]
        candidate = max(readings, key=lambda header: len(header.names))
        known_count = self._count_known(candidate.names)
        # A writer whose file was truncated under it does not write its header again.
        earlier = self._earlier
        if (
            earlier
            and known_count < 2
            and candidate.delimiter == earlier.delimiter
            and len(candidate.names) == len(earlier.names)
            and candidate.names != earlier.names
        ):
            return earlier._replace(line=number - 1)
        # A title may hold one known word too, but beside text that is no name.
        if known_count > 1 or (known_count == 1 and all(map(_looks_like_name, candidate.names))):
            return candidate
        self.rejected.append(candidate.names)
        return None


def _looks_like_name(cell: str) -> bool:
    return not cell or (cell[0].isalpha() and len(cell) <= _LONGEST_NAME)
