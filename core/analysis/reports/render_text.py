"""Write a document for a terminal."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from itertools import zip_longest

from msgspec.structs import replace

from passgrid.core.analysis.reports.document import (
    Block,
    Column,
    Command,
    Document,
    Item,
    Items,
    Outcomes,
    Outside,
    Paragraph,
    Plot,
    Section,
    Table,
    Text,
    TrendPlot,
    Verbatim,
    plain,
    spans,
)
from passgrid.core.base.text import aligned, printable, screen_width

_MOST_ROWS = 8
_NARROWEST_COLUMN = 12
_INDENT = "  "
_LINES_IN_SIGHT = 22  # A small terminal has 24, and the prompt takes some.


def as_text(document: Document, width: int = 100) -> str:
    groups = [_wrapped(document.title, width) + _wrapped(document.subtitle, width)]
    for block in document.blocks:
        # A table is indented to set it apart from the sentences, unless its names need the room.
        is_indented = isinstance(block, Table) and block.uncut_column is None
        groups.append(_lines(Section("", [block]) if is_indented else block, width))
    if sum(len(lines) + 1 for lines in groups if lines) - 1 > _LINES_IN_SIGHT:
        groups.append(_wrapped(document.recap, width))
    return "\n\n".join("\n".join(lines) for lines in groups if lines)


def _lines(block: Block, width: int) -> list[str]:
    match block:
        case Paragraph():
            return _wrapped(block.text, width, rest="")
        case Items(is_numbered=True):
            return _numbered_lines(block.items, width)
        case Items():
            return [line for item in block.items for line in _item_lines(item, width)]
        case Table():
            return _table_lines(block, width)
        case Verbatim():
            return printable(block.text).split("\n")
        case Plot() | TrendPlot():
            return []
        case Section():
            return _section_lines(block, width)


def _wrapped(text: Text, width: int, first: str = "", rest: str = _INDENT) -> list[str]:
    """Return the text's lines. `first` starts the first line, and `rest` starts the others."""
    if any(isinstance(span, Command) for span in spans(text)):
        return [first + plain(text)]
    return textwrap.wrap(
        plain(text), width, initial_indent=first, subsequent_indent=rest, break_on_hyphens=False
    )


def _section_lines(section: Section, width: int) -> list[str]:
    if not section.in_terminal:
        return []
    body = [line for block in section.blocks for line in _lines(block, width - len(_INDENT))]
    if not body:
        return []
    # The indent also keeps anything that an agent wrote from passing for a title.
    return _wrapped(section.title, width) + [_INDENT + line if line else "" for line in body]


def _labelled(item: Item) -> Text:
    return [f"{item.label}: ", *spans(item.text)] if item.label else item.text


def _item_lines(item: Item, width: int) -> list[str]:
    lines = _wrapped(_labelled(item), width)
    for detail in item.details:
        lines += _wrapped(detail, width, _INDENT, 2 * _INDENT)
    return lines


def _numbered_lines(items: Sequence[Item], width: int) -> list[str]:
    lines: list[str] = []
    for number, item in enumerate(items, 1):
        marker = f"{number}. "
        indent = " " * len(marker)
        if lines:
            lines.append("")
        lines += _wrapped(_labelled(item), width, marker, indent)
        for detail in item.details:
            lines += _wrapped(detail, width, indent, indent)
    return lines


def _table_lines(table: Table, width: int) -> list[str]:
    rows, remark = table.first_rows(_MOST_ROWS)
    if not rows:
        return []
    if table.needs_titles:
        rows = [[column.title for column in table.columns], *rows]
    widths = []
    for column, cells in zip(table.columns, zip(*rows, strict=True), strict=True):
        longest = max(len(plain(cell)) for cell in cells)
        widths.append(min(longest, column.terminal_width or longest))
    gaps = len(widths) - 1
    gap = 3 if sum(widths) + 3 * gaps <= width else 2
    if table.uncut_column is None:
        widths = _narrowed(widths, width - gap * gaps)
        lines = _grid_lines(table.columns, rows, widths, gap)
    else:
        lines = _lines_with_whole_names(table, rows, widths, gap, width)
    return [*lines, remark] if remark else lines


def _grid_lines(
    columns: Sequence[Column], rows: Sequence[Sequence[Text]], widths: list[int], gap: int
) -> list[str]:
    grid = []
    for row in rows:
        cells_lines = [_cell_lines(cell, room) for cell, room in zip(row, widths, strict=True)]
        for line in zip_longest(*cells_lines, fillvalue=""):
            parts = zip(line, widths, columns, strict=True)
            grid.append([text.rjust(room) if of.is_numeric else text for text, room, of in parts])
    return [line.rstrip() for line in aligned(grid, gap)]


def _lines_with_whole_names(
    table: Table, rows: Sequence[Sequence[Text]], widths: list[int], gap: int, width: int
) -> list[str]:
    """Put each name that does not fit above its figures, since any cut might hide a difference."""
    index = table.uncut_column or 0
    others, gaps = sum(widths) - widths[index], len(widths) - 1
    # Narrow gaps are better than second lines, and than a table that is too wide.
    fits_with_narrow_gaps = sum(widths) + gaps <= width < sum(widths) + gap * gaps
    if fits_with_narrow_gaps or others + gap * gaps + _NARROWEST_COLUMN > width:
        gap = 1
    room = width - others - gap * gaps
    names = [plain(row[index]) for row in rows]
    is_long = [screen_width(name) > room for name in names]
    without_long_names = [
        [*row[:index], "" if long else name, *row[index + 1 :]]
        for row, name, long in zip(rows, names, is_long, strict=True)
    ]
    start = sum(widths[:index]) + gap * index
    lines = []
    figures = _grid_lines(table.columns, without_long_names, widths, gap)
    for line, name, long in zip(figures, names, is_long, strict=True):
        if long:
            lines += _wrapped(name, width, line[:start], " " * start)
            line = " " * start + line[start:]
        lines.append(line)
    return lines


def _narrowed(widths: list[int], room: int) -> list[int]:
    """Make the columns fit by narrowing the last one, or the widest if that is not enough."""
    excess = sum(widths) - room
    if excess <= 0:
        return widths
    index = -1 if widths[-1] - excess >= _NARROWEST_COLUMN else widths.index(max(widths))
    narrowed = widths.copy()
    narrowed[index] = max(widths[index] - excess, min(widths[index], _NARROWEST_COLUMN))
    return narrowed


def _cell_lines(cell: Text, room: int) -> list[str]:
    """Cut outside text, which may be of any length, and wrap passgrid's own words."""
    text = plain(cell)
    if len(text) <= room:
        return [text]
    if isinstance(cell, Outside | Outcomes):
        return [plain(replace(cell, limit=room))]
    return _wrapped(cell, room, rest="")
