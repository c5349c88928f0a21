"""The layout for a campaign of one task: its attempts, wrapped like text."""

from __future__ import annotations

from passgrid.tui.grid.layout import Cursor, Layout, Standing
from passgrid.tui.grid.rows import Rows
from passgrid.tui.lines import Line
from passgrid.tui.theme import Theme


class Ribbon(Layout):
    def __init__(
        self, rows: Rows, look: Theme, width: int, cursor: Cursor | None, height: int
    ) -> None:
        super().__init__(rows, look, width, cursor)
        state = self.board.state
        self._total = max(len(state.plans), 1) if self.board.feed.over else state.rule.attempts
        self._label = len(f"{self._total:,}") + 2
        room = width - self._label - 9
        shapes = [
            (size, n)
            for size in (3, 2, 1)
            for n in (10, 20, 25, 30, 40, 50, 100)
            if size * n <= room
        ]
        fitting = (shape for shape in shapes if self._total <= shape[1] * height)
        self._size, self._across = next(fitting, shapes[-1] if shapes else (1, 10))

    @property
    def length(self) -> int:
        return -(-self._total // self._across)

    def line(self, index: int) -> Line:
        codes, first = self.codes(0), index * self._across
        attempts = range(first, min(first + self._across, self._total))
        return [
            (f"{first + 1:>{self._label - 1},} ", "muted"),
            *self.cells(0, codes, attempts, self._size),
            (" " * (self._size * (self._across - len(attempts)) + 1), ""),
            *Standing.of(codes[first : attempts.stop]).fraction(len(str(self._across))),
        ]

    def line_of(self, cursor: Cursor) -> int:
        return cursor.attempt // self._across

    def downward(self, cursor: Cursor, lines: int) -> Cursor:
        return self.sideways(cursor, lines * self._across)

    def hit(self, x: int, index: int, cursor: Cursor) -> Cursor | None:
        column = (x - self._label) // self._size
        inside = 0 <= column < self._across
        return self.sideways(Cursor(0, index * self._across + column), 0) if inside else None
