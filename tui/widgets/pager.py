"""A searchable document, wrapped to the width and drawn only where it is in view."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import pairwise, zip_longest
from typing import NamedTuple

from passgrid.core.base.text import printable
from passgrid.tui.lines import Line, clamp, fit, on, width_of, wrap_points
from passgrid.tui.paragraphs import Block, Column, Mark, Paragraph
from passgrid.tui.widgets.canvas import Extent
from passgrid.tui.widgets.scroller import Scroller

_MOST_MATCHES = 5_000
_DIVIDER = " │ "


class _Piece(NamedTuple):
    """The part of a paragraph that is on one row."""

    paragraph: Paragraph
    start: int
    end: int


class _Match(NamedTuple):
    row: int
    paragraph: Paragraph
    mark: Mark


# A piece for each column, or None where a column is shorter than its neighbour.
_Row = tuple[_Piece | None, ...]


class Pager(Scroller):
    def __init__(self) -> None:
        super().__init__()
        self.title: Line = []
        self.remark: Line = []
        self.follows = False  # Whether to keep to the end as the document grows.
        self._blocks: Sequence[Block] = ()
        self._rows: list[_Row] = []
        self._wrapped_to = 0  # The width that the rows were made for.
        self._query = ""
        self._matches: list[_Match] = []
        self._match_marks: dict[Paragraph, list[Mark]] = {}
        self._current_match = 0

    def load(self, blocks: Sequence[Block]) -> None:
        self._blocks = blocks
        self._wrapped_to = 0
        self.repaint()

    def heading(self) -> Line:
        return self.title

    def note(self) -> Line:
        if not self._query:
            return self.remark
        query = (f"/{printable(self._query)[:20]} ", "accent")
        if not self._matches:
            return [query, ("no match", "fail")]
        return [query, (f"{self._current_match + 1} of {len(self._matches):,}", "muted")]

    @property
    def searching(self) -> bool:
        return bool(self._query)

    def scrolled(self) -> Extent:
        return Extent(self.top, self.inner_size.height, len(self._rows))

    def move(self, lines: int) -> None:
        self.top += lines
        at_end = self.top >= len(self._rows) - self.inner_size.height
        self.follows = at_end and lines > 0

    def reveal(self, paragraph: Paragraph) -> None:
        """Scroll a paragraph to the middle, unless it is well within the first page."""
        y = self._first_row_of(paragraph)
        height = self.inner_size.height
        if y >= height - 2:
            self.top = y - height // 2
        self.repaint()

    def search(self, query: str) -> None:
        """Mark every match, and go to the first from the top of the view onwards."""
        self._query = query
        self._find_matches()
        self._current_match = 0
        for index, match in enumerate(self._matches):
            if match.row >= self.top:
                self._current_match = index
                break
        self.next_match(0)

    def next_match(self, step: int) -> None:
        if self._matches:
            self._current_match = (self._current_match + step) % len(self._matches)
            row = self._matches[self._current_match].row
            height = self.inner_size.height
            if not self.top <= row < self.top + height:
                self.top = row - height // 2
            self.follows = False
        self.repaint()

    def body(self, width: int, height: int) -> list[Line]:
        if width != self._wrapped_to:
            self._wrap(width)
            self._find_matches()
        if self.follows:
            self.keep_in_view(len(self._rows) - 1, height, len(self._rows))
        else:
            self.keep_in_view(None, height, len(self._rows))
        return [self._draw_row(row, width) for row in self._rows[self.top : self.top + height]]

    def _first_row_of(self, paragraph: Paragraph) -> int:
        for y, row in enumerate(self._rows):
            if any(piece and piece.paragraph is paragraph for piece in row):
                return y
        return 0

    def _wrap(self, width: int) -> None:
        self._wrapped_to = width
        self._rows = []
        for block in self._blocks:
            column_width = _column_width(width, len(block))
            columns = [_pieces(column, column_width) for column in block]
            self._rows += zip_longest(*columns)

    def _find_matches(self) -> None:
        self._matches = []
        self._match_marks = {}
        if not self._query:
            self._current_match = 0
            return
        pattern = re.compile(re.escape(self._query), re.IGNORECASE)
        # A match belongs to the row that it starts on, and may run on into the next.
        overhang = len(self._query) - 1
        for y, row in enumerate(self._rows):
            for paragraph, start, end in filter(None, row):
                for match in pattern.finditer(paragraph.text, start, end + overhang):
                    mark = Mark(match.start(), match.end(), "text on flaky/35")
                    self._matches.append(_Match(y, paragraph, mark))
                    self._match_marks.setdefault(paragraph, []).append(mark)
            if len(self._matches) >= _MOST_MATCHES:
                break
        self._current_match = clamp(self._current_match, 0, len(self._matches) - 1)

    def _draw_row(self, row: _Row, width: int) -> Line:
        column_width = _column_width(width, len(row))
        line: Line = []
        for number, piece in enumerate(row):
            if number > 0:
                line.append((_DIVIDER, "border"))
            if piece is None:
                line.append((" " * column_width, ""))
            else:
                line += self._draw_piece(piece, column_width)
        return line

    def _draw_piece(self, piece: _Piece, width: int) -> Line:
        paragraph, start, end = piece
        marks = [
            mark for mark in self._marks_of(paragraph) if mark.start < end and mark.end > start
        ]
        cuts = {start, end}  # Where the style may change.
        for mark in marks:
            cuts.add(clamp(mark.start, start, end))
            cuts.add(clamp(mark.end, start, end))
        line: Line = list(paragraph.gutter)
        if start > 0:
            line = [(" " * width_of(paragraph.gutter), "")]
        for left, right in pairwise(sorted(cuts)):
            style = paragraph.style
            for mark in marks:
                if mark.start <= left < mark.end:
                    style = mark.style
            line.append((paragraph.text[left:right], style))
        line = fit(line, width)
        if paragraph.background:
            line = on(line, paragraph.background)
        return line

    def _marks_of(self, paragraph: Paragraph) -> list[Mark]:
        """Its own marks, then the matches, then the current match. The later covers the earlier."""
        marks = [*paragraph.marks, *self._match_marks.get(paragraph, ())]
        if self._matches:
            current = self._matches[self._current_match]
            if current.paragraph is paragraph:
                marks.append(current.mark._replace(style="bold reverse flaky on background"))
        return marks


def _pieces(column: Column, width: int) -> list[_Piece]:
    return [
        _Piece(paragraph, start, end)
        for paragraph in column
        for start, end in wrap_points(paragraph.text, width - width_of(paragraph.gutter))
    ]


def _column_width(width: int, columns: int) -> int:
    return (width - len(_DIVIDER) * (columns - 1)) // columns
