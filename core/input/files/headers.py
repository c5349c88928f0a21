"""Finding a table's header and delimiter, below any titles."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Sequence
from itertools import islice

from passgrid.core.base.text import name_key
from passgrid.core.input.files.delimited import TableHeader, allow_long_cells, split_line
from passgrid.core.input.files.row import repeated_name

_DELIMITERS = ",\t;|"
_SEP_LINE = re.compile(r'\s*"?sep=(.)"?[,;\t ]*', re.IGNORECASE)  # Excel names a delimiter so.
MOST_SEARCHED_LINES = 30
_LONGEST_NAME = 39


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
    if is_lone_name_on_top or _is_regular(best, candidates):
        return best
    return None


def _by_shape(candidates: list[TableHeader], is_table: bool) -> TableHeader | None:
    """Find a header none of whose names is known."""
    on_top = [header for header in candidates if header.line == candidates[0].line]
    # Prose has commas too, so in a file that need not be a table only tabs mark one.
    tabbed = [header for header in on_top if header.delimiter == "\t"]
    options = candidates if is_table else tabbed
    for header in options:
        if _width(header) > 1 and _is_regular(header, candidates):
            return header
    if is_table:
        return max(on_top, key=_width)
    return None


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
