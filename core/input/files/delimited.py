"""CSV and its relatives."""

from __future__ import annotations

import csv
import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from passgrid.core.base.errors import PassgridError
from passgrid.core.base.text import count, listing, name_key
from passgrid.core.input.files.row import Row, repeated_name

_DELIMITERS = ",\t;|"
_SEP_LINE = re.compile(r'\s*"?sep=(.)"?[,;\t ]*', re.IGNORECASE)
_HEADER_SEARCH_LINES = 30
_RULER = re.compile(r"[\s|+:]*[-=]{3}[-=\s|+:]*")
_QUOTING = 'Put a cell that holds {!r} in double quotes, and write each " inside it as "".'


class _Header(NamedTuple):
    at: int
    delimiter: str
    names: list[str]


def read(text: str, known: Collection[str], *, certain: bool) -> list[Row] | None:
    """The rows under the header. None if there is no sign of a table and it need not be one."""
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    lines = text.split("\n")
    delimiters = _DELIMITERS
    if declared := _SEP_LINE.fullmatch(lines[0]):
        lines[0], delimiters, certain = "", declared[1], True
    header = _find_header(lines, delimiters, known, certain)
    if header is None:
        return None
    seen: set[str] = set()
    for name in filter(None, header.names):
        if (key := name_key(name) or name) in seen:
            raise repeated_name(name, header.at + 1)
        seen.add(key)
    return list(_rows(lines, header))


def _find_header(
    lines: list[str], delimiters: str, known: Collection[str], certain: bool
) -> _Header | None:
    filled = (index for index, line in enumerate(lines) if line.strip(delimiters + ' "'))
    top = [index for index, _ in zip(filled, range(_HEADER_SEARCH_LINES), strict=False)]
    candidates = [
        _Header(index, delimiter, _cells(lines[index], delimiter))
        for index in top
        for delimiter in delimiters
    ]
    if not candidates:
        return None

    def width(header: _Header) -> int:
        return sum(map(bool, header.names))

    def recognised(header: _Header) -> int:
        return sum(name_key(name) in known and not name.endswith(":") for name in header.names)

    # A title such as "Name,Smoke tests" names one column at most, so two outrank it.
    best = max(candidates, key=lambda h: (min(recognised(h), 2), -h.at, recognised(h), width(h)))
    first = best.at == top[0]
    if recognised(best) > 1 or (recognised(best) and certain):
        return best
    if recognised(best) and ((first and width(best) == 1) or _is_regular(lines, top, best)):
        return best
    regular = [h for h in candidates if width(h) > 1 and _is_regular(lines, top, h)]
    if certain:
        return regular[0] if regular else max(candidates[: len(delimiters)], key=width)
    # Prose has commas too, so only tabs mark a table whose columns are all unknown.
    return next((h for h in regular if h.delimiter == "\t" and h.at == top[0]), None)


def _is_regular(lines: list[str], top: list[int], header: _Header) -> bool:
    """Whether the next few lines have as many cells as this one."""
    below = [index for index in top if index > header.at][:3]
    widths = {len(_cells(lines[index], header.delimiter)) for index in below}
    return len(header.names) > 1 and widths == {len(header.names)}


def _cells(line: str, delimiter: str) -> list[str]:
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=delimiter != " "), [])
    return [cell.strip() for cell in cells]


def _records(lines: list[str], header: _Header) -> Iterator[tuple[int, str, list[str]]]:
    """Each record's line number, raw text and cells."""
    start = at = header.at + 1
    ran_out = False

    def feed() -> Iterator[str]:
        nonlocal ran_out
        yield from (line + "\n" for line in lines[start:])
        ran_out = True

    delimiter = header.delimiter
    reader = csv.reader(feed(), delimiter=delimiter, skipinitialspace=delimiter != " ")
    for cells in reader:
        end = start + reader.line_num
        raw = "\n".join(lines[at:end])
        # A stray quote swallows the lines below it, up to the next quote or the end of the file.
        if ran_out or any("\n" in cell and _quoted(cell) not in raw for cell in cells):
            raise PassgridError(
                "a quote opens here and is not closed", _QUOTING.format(delimiter), line=at + 1
            )
        yield at + 1, raw, cells
        at = end


def _quoted(cell: str) -> str:
    return '"' + cell.replace('"', '""') + '"'


def _rows(lines: list[str], header: _Header) -> Iterator[Row]:
    names, delimiter = header.names, header.delimiter
    for line, raw, cells in _records(lines, header):
        if '"' in raw:
            cells = _exact_cells(raw, cells, delimiter, line)
        else:
            cells = [cell.strip() for cell in cells]
        if not any(cells) or cells == names or (line == header.at + 2 and _RULER.fullmatch(raw)):
            continue
        if raw.startswith("#") and len(names) > 1 and not any(cells[1:]):
            continue
        if len(names) == 1 and any(cells[1:]):
            cells = [raw.strip()]
        if any(cells[len(names) :]):
            raise PassgridError(
                f"this row has {len(cells)} cells, and the header has "
                f"{count(len(names), 'column')} ({listing(names)})",
                _QUOTING.format(delimiter),
                line=line,
            )
        yield Row(line, {name: cell for name, cell in zip(names, cells, strict=False) if name})


def _exact_cells(raw: str, cells: list[str], delimiter: str, line: int) -> list[str]:
    """Quoted cells keep their spaces. Text that merely starts with a quote keeps the quote."""
    exact = []
    for cell in cells:
        if _quoted(cell) in raw:
            exact.append(cell)
        elif cell in raw or _quoted(cell.rstrip()) in raw:
            exact.append(cell.strip())
        elif len(parts := raw.split(delimiter)) == len(cells):
            exact.append(parts[len(exact)].strip())
        else:
            raise PassgridError(
                "the quotes in this row are ambiguous", _QUOTING.format(delimiter), line=line
            )
    return exact
