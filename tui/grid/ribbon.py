"""The layout for a campaign of one task: its attempts, wrapped like text."""

from __future__ import annotations

import math

from passgrid.tui.cells import Standing
from passgrid.tui.grid.layout import Cursor, Layout
from passgrid.tui.grid.rows import Rows
from passgrid.tui.lines import Line
from passgrid.tui.theme import Theme

_ATTEMPTS_A_LINE = (10, 20, 25, 30, 40, 50, 100)
_FRACTION_WIDTH = 9
_ONLY_TASK = 0


class Ribbon(Layout):
    def __init__(
        self, rows: Rows, look: Theme, width: int, cursor: Cursor | None, height: int
    ) -> None:
        super().__init__(rows, look, width, cursor)
        state = self.board.state
        self._total = state.rule.attempts
        if self.board.feed.over:
            self._total = max(len(state.plans), 1)
        self._label_width = len(f"{self._total:,}") + 2
        room = width - self._label_width - _FRACTION_WIDTH
        self._cell_width, self._across = _shape(self._total, room, height)

    @property
    def length(self) -> int:
        return math.ceil(self._total / self._across)

    def line(self, index: int) -> Line:
        codes = self.codes(_ONLY_TASK)
        first = index * self._across
        attempts = range(first, min(first + self._across, self._total))
        unused = self._across - len(attempts)  # On the last line.
        standing = Standing.of(codes[first : attempts.stop])
        return [
            (f"{first + 1:>{self._label_width - 1},} ", "muted"),
            *self.cells(_ONLY_TASK, codes, attempts, self._cell_width),
            (" " * (self._cell_width * unused + 1), ""),
            *standing.fraction(len(str(self._across))),
        ]

    def line_of(self, cursor: Cursor) -> int:
        return cursor.attempt // self._across

    def downward(self, cursor: Cursor, lines: int) -> Cursor:
        return self.sideways(cursor, lines * self._across)

    def hit(self, x: int, index: int, cursor: Cursor) -> Cursor | None:
        column = (x - self._label_width) // self._cell_width
        if not 0 <= column < self._across:
            return None
        return self.cursor_at(_ONLY_TASK, index * self._across + column)


def _shape(total: int, width: int, height: int) -> tuple[int, int]:
    """A cell's width and the cells to a line: the roomiest that show all, or else the densest."""
    densest = (1, _ATTEMPTS_A_LINE[0])
    for cell_width in (3, 2, 1):
        for across in _ATTEMPTS_A_LINE:
            if cell_width * across > width:
                break
            if total <= across * height:
                return cell_width, across
            densest = (cell_width, across)
    return densest
