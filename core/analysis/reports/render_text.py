"""Write a document for a terminal."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from itertools import zip_longest

from msgspec.structs import replace

from passgrid.core.analysis.reports.document import (
    Block,
    Command,
    Document,
    Item,
    Items,
    Outcomes,
    Outside,
    Paragraph,
    Section,
    Table,
    Text,
    Verbatim,
    plain,
    spans,
)
from passgrid.core.base.text import aligned, printable

_MOST_ROWS = 8
_NARROWEST_COLUMN = 12
_INDENT = "  "


def as_text(document: Document, width: int = 100) -> str:
    groups = [_wrapped(document.title, width) + _wrapped(document.subtitle, width)]
    for block in document.blocks:
        # A table is indented even outside a section, to set it apart from the sentences.
        groups.append(_lines(Section("", [block]) if isinstance(block, Table) else block, width))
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
    widths = _narrowed(widths, width - gap * gaps)

    grid = []
    for row in rows:
        cells_lines = [_cell_lines(cell, room) for cell, room in zip(row, widths, strict=True)]
        for line in zip_longest(*cells_lines, fillvalue=""):
            parts = zip(line, widths, table.columns, strict=True)
            grid.append([text.rjust(room) if of.is_numeric else text for text, room, of in parts])
    lines = [line.rstrip() for line in aligned(grid, gap)]
    return [*lines, remark] if remark else lines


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
