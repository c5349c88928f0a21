"""A searchable document, wrapped to the width and drawn only where it is in view."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, zip_longest
from typing import NamedTuple

from passgrid.core.base.text import head_and_tail, printable
from passgrid.tui.lines import Line, fit, on, width_of, wrap_points
from passgrid.tui.widgets.scroller import Scroller

MOST_SHOWN_CHARACTERS = 270_000  # Of one text; a little more than a recording keeps.
_MOST_MATCHES = 5_000


class Mark(NamedTuple):
    start: int
    end: int
    style: str


@dataclass(eq=False, slots=True)
class Paragraph:
    text: str
    style: str = ""
    gutter: Line | tuple[()] = ()  # Before its first row; the other rows are indented as far.
    marks: Sequence[Mark] = ()
    background: str = ""


# A block's columns stand side by side. Each is a run of paragraphs.
Block = Sequence[Sequence[Paragraph]]


class _Piece(NamedTuple):
    paragraph: Paragraph
    start: int
    end: int


def shown_text(text: str) -> str:
    return printable(head_and_tail(text, MOST_SHOWN_CHARACTERS)).strip("\n")


def paragraphs(text: str, style: str = "", indent: int = 0) -> list[Paragraph]:
    gutter = [(" " * indent, "")]
    return [Paragraph(line, style, gutter) for line in shown_text(text).split("\n")]


def section(title: str, remark: str = "") -> list[Paragraph]:
    marks = [Mark(len(title), len(title) + len(remark) + 2, "muted")]
    return [Paragraph(""), Paragraph(f"{title}  {remark}".rstrip(), "bold accent", marks=marks)]


class Pager(Scroller):
    def __init__(self) -> None:
        super().__init__()
        self.title: Line = []
        self.remark: Line = []
        self.follows = False  # Whether to keep to the end as the document grows.
        self._blocks: Sequence[Block] = ()
        self._rows: list[tuple[_Piece | None, ...]] = []
        self._wrapped_to = 0
        self._query = ""
        self._matches: list[tuple[int, Paragraph, Mark]] = []
        self._marked: dict[Paragraph, list[Mark]] = {}
        self._current = 0

    def load(self, blocks: Sequence[Block]) -> None:
        self._blocks, self._wrapped_to = blocks, 0
        self.repaint()

    def heading(self) -> Line:
        return self.title

    def note(self) -> Line:
        if not self._query:
            return self.remark
        found = len(self._matches)
        place = f"{self._current + 1} of {found:,}" if found else "no match"
        return [
            (f"/{printable(self._query)[:20]} ", "accent"),
            (place, "muted" if found else "fail"),
        ]

    @property
    def searching(self) -> bool:
        return bool(self._query)

    def scrolled(self) -> tuple[int, int, int]:
        return self.top, self.inner_size[1], len(self._rows)

    def move(self, lines: int) -> None:
        self.top += lines
        self.follows = self.top >= len(self._rows) - self.inner_size[1] and lines > 0

    def reveal(self, paragraph: Paragraph) -> None:
        rows = (
            y
            for y, row in enumerate(self._rows)
            if any(p and p.paragraph is paragraph for p in row)
        )
        if (y := next(rows, 0)) >= self.inner_size[1] - 2:
            self.top = y - self.inner_size[1] // 2
        self.repaint()

    def search(self, query: str) -> None:
        self._query = query
        self._find()
        self._current = next(
            (i for i, found in enumerate(self._matches) if found[0] >= self.top), 0
        )
        self.next_match(0)

    def next_match(self, step: int) -> None:
        if self._matches:
            self._current = (self._current + step) % len(self._matches)
            row, height = self._matches[self._current][0], self.inner_size[1]
            if not self.top <= row < self.top + height:
                self.top = row - height // 2
            self.follows = False
        self.repaint()

    def body(self, width: int, height: int) -> list[Line]:
        if width != self._wrapped_to:
            self._wrap(width)
            self._find()
        self.show(len(self._rows) - 1 if self.follows else None, height, len(self._rows))
        lines = []
        for row in self._rows[self.top : self.top + height]:
            each = _column_width(width, len(row))
            line: Line = []
            for number, piece in enumerate(row):
                line += [(" │ ", "border")] * bool(number) + self._draw(piece, each)
            lines.append(line)
        return lines

    def _wrap(self, width: int) -> None:
        self._wrapped_to, self._rows = width, []
        for block in self._blocks:
            each = _column_width(width, len(block))
            columns = [
                [
                    _Piece(paragraph, *ends)
                    for paragraph in column
                    for ends in wrap_points(paragraph.text, each - width_of(paragraph.gutter))
                ]
                for column in block
            ]
            self._rows += zip_longest(*columns)

    def _find(self) -> None:
        self._matches, self._marked = [], {}
        pattern = re.compile(re.escape(self._query), re.IGNORECASE)
        for y, row in enumerate(self._rows if self._query else ()):
            for paragraph, start, end in filter(None, row):
                # A match belongs to the row that it starts on, and may run on into the next.
                for found in pattern.finditer(paragraph.text, start, end + len(self._query) - 1):
                    mark = Mark(*found.span(), "text on flaky/35")
                    self._matches.append((y, paragraph, mark))
                    self._marked.setdefault(paragraph, []).append(mark)
            if len(self._matches) >= _MOST_MATCHES:
                break
        self._current = min(self._current, max(len(self._matches) - 1, 0))

    def _draw(self, piece: _Piece | None, width: int) -> Line:
        if piece is None:
            return [(" " * width, "")]
        paragraph, start, end = piece
        marks = [*paragraph.marks, *self._marked.get(paragraph, ())]
        if self._matches and (current := self._matches[self._current])[1] is paragraph:
            marks.append(current[2]._replace(style="bold reverse flaky on background"))
        marks = [mark for mark in marks if mark.start < end and mark.end > start]
        cuts = {start, end, *(min(max(at, start), end) for mark in marks for at in mark[:2])}
        line: Line = (
            list(paragraph.gutter) if start == 0 else [(" " * width_of(paragraph.gutter), "")]
        )
        for left, right in pairwise(sorted(cuts)):
            styles = [mark.style for mark in marks if mark.start <= left < mark.end]
            line.append((paragraph.text[left:right], styles[-1] if styles else paragraph.style))
        line = fit(line, width)
        return on(line, paragraph.background) if paragraph.background else line


def _column_width(width: int, columns: int) -> int:
    return (width - 3 * (columns - 1)) // columns
