"""This module wraps paragraphs into rows, and draws a row as a line."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import pairwise, zip_longest
from typing import NamedTuple

from passgrid.core.base.units import clamp
from passgrid.tui.lines import Line, fit, on, spread, width_of, wrap_points
from passgrid.tui.paragraphs import Block, Column, MarkedText, PagerParagraph

_DIVIDER = " │ "
_NARROWEST_WITH_MARGIN = 50


class Piece(NamedTuple):
    """A piece is the part of a paragraph that is on one row."""

    paragraph: PagerParagraph
    start: int
    end: int


# A row has a piece for each column, or None where a column is shorter than its neighbour.
Row = tuple[Piece | None, ...]


def rows_of(blocks: Sequence[Block], width: int) -> list[Row]:
    rows: list[Row] = []
    for block in blocks:
        column_width = _column_width(width, len(block))
        rows += zip_longest(*(_pieces(column, column_width) for column in block))
    return rows or [(None,)]


def row_holding(rows: Sequence[Row], paragraph: PagerParagraph, offset: int) -> int:
    """Return the index of the row that shows this character of the paragraph."""
    found = 0
    for index, row in enumerate(rows):
        if any(piece and piece.paragraph is paragraph and piece.start <= offset for piece in row):
            found = index
    return found


def draw_row(row: Row, width: int, more_marks: Callable[[Piece], list[MarkedText]]) -> Line:
    """Draw a row. The marks from `more_marks` cover the paragraph's own."""
    column_width = _column_width(width, len(row))
    line: Line = []
    for number, piece in enumerate(row):
        if number > 0:
            line.append((_DIVIDER, "border"))
        if piece is None:
            line.append((" " * column_width, ""))
        else:
            line += _draw_piece(piece, [*piece.paragraph.marks, *more_marks(piece)], column_width)
    return line


def _draw_piece(piece: Piece, marks: list[MarkedText], width: int) -> Line:
    paragraph, start, end = piece
    marks = [mark for mark in marks if mark.start < end and mark.end > start]
    cuts = {start, end}  # The style may change at these offsets.
    for mark in marks:
        cuts.add(clamp(mark.start, start, end))
        cuts.add(clamp(mark.end, start, end))
    line: Line = list(paragraph.gutter)
    if start > 0:
        line = [(text if text == "│ " else " " * len(text), style) for text, style in line]
    for left, right in pairwise(sorted(cuts)):
        style = paragraph.style
        for mark in marks:
            if mark.start <= left < mark.end:
                style = mark.style
        line.append((paragraph.text[left:right], style))
    if paragraph.margin and width >= _NARROWEST_WITH_MARGIN:
        line = spread(line, [(f" {paragraph.margin}", "muted/70")], width)
    line = fit(line, width)
    if paragraph.background:
        line = on(line, paragraph.background)
    return line


def _pieces(column: Column, width: int) -> list[Piece]:
    pieces = []
    for paragraph in column:
        if paragraph.is_one_row:
            pieces.append(Piece(paragraph, 0, len(paragraph.text)))
        else:
            points = wrap_points(paragraph.text, width - width_of(paragraph.gutter))
            pieces += [Piece(paragraph, start, end) for start, end in points]
    return pieces


def _column_width(width: int, columns: int) -> int:
    return (width - len(_DIVIDER) * (columns - 1)) // columns
