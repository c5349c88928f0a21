"""The dense layout: a small tile for each task, as many as fit on one screen."""

from __future__ import annotations

from typing import NamedTuple

from passgrid.core.vocabulary.state import FAIL, PENDING, RUNNING, STALLED
from passgrid.tui.cells import Standing, cell_style
from passgrid.tui.grid.layout import Cursor, Layout, round_up
from passgrid.tui.grid.rows import Indices, Rows
from passgrid.tui.lines import Line, Span, clamp, clip_name
from passgrid.tui.theme import Theme

_LONGEST_NAME = 16
_MOST_CELLS = 30
_FEWEST_CELLS_WITH_NAME = 8
_FEWEST_CELLS = 4


class _Tile(NamedTuple):
    width: int  # With the gap after it.
    name_width: int = 0
    cells: int = 0  # The attempts shown. With none, one glyph stands for the task.


class Wall(Layout):
    """It uses the roomiest kind of tile with which every task is in view."""

    def __init__(
        self, rows: Rows, look: Theme, width: int, cursor: Cursor | None, height: int
    ) -> None:
        super().__init__(rows, look, width, cursor)
        for tile in self._tiles():
            self._tile = tile
            self.per_line = max((width - 1) // tile.width, 1)
            if self.length <= height:
                break

    def task_line(self, tasks: Indices) -> Line:
        draw_tile = self._attempts_tile if self._tile.cells else self._glyph_tile
        line: Line = [(" ", "")]
        for task in tasks.tolist():
            line += draw_tile(task)
        return line

    def hit(self, x: int, index: int, cursor: Cursor) -> Cursor | None:
        tasks = self.tasks_on(index)
        column = (x - 1) // self._tile.width
        if not 0 <= column < len(tasks):
            return None
        return self._cursor_on(int(tasks[column]))

    def sideways(self, cursor: Cursor, steps: int) -> Cursor:
        place = self.rows.place_of(cursor.task)
        if place is None:
            return cursor
        tasks = self.rows.groups[place.group].tasks
        position = clamp(place.position + steps, 0, len(tasks) - 1)
        return self._cursor_on(int(tasks[position]))

    def downward(self, cursor: Cursor, lines: int) -> Cursor:
        return self._cursor_on(super().downward(cursor, lines).task)

    def _tiles(self) -> list[_Tile]:
        """Every kind of tile, from a name with the latest attempts down to a single glyph."""
        state = self.board.state
        expected_rounds = 10 if state.rule.may_stop_early else state.rule.attempts
        expected_rounds = max(expected_rounds, len(state.plans))
        most = min(state.rule.attempts, round_up(expected_rounds, 5), _MOST_CELLS)
        name_width = min(self.board.longest_name, _LONGEST_NAME)
        tiles = []
        if name_width:
            for cells in reversed(range(min(_FEWEST_CELLS_WITH_NAME, most), most + 1)):
                tiles.append(_Tile(name_width + 1 + cells + 2, name_width, cells))
        for cells in reversed(range(min(_FEWEST_CELLS, most), most + 1)):
            tiles.append(_Tile(cells + 1, cells=cells))
        return tiles + [_Tile(width) for width in (4, 3, 2, 1)]

    def _cursor_on(self, task: int) -> Cursor:
        """A cursor on the task's latest failure, or else on its latest attempt."""
        codes = self.codes(task).rstrip(bytes([PENDING]))
        if FAIL in codes:
            return Cursor(task, codes.rfind(FAIL))
        return Cursor(task, max(len(codes) - 1, 0))

    def _attempts_tile(self, task: int) -> Line:
        codes = self.codes(task)
        first = max(len(codes) - self._tile.cells, 0)
        cells = self.cells(task, codes, range(first, first + self._tile.cells), cell_width=1)
        if not self._tile.name_width:
            if self.has_cursor(task):
                cells = [(text, "reverse text") for text, _ in cells]
            return [*cells, (" ", "")]
        if self.has_cursor(task):
            name_style = "bold reverse text"
        elif FAIL in codes:
            name_style = ""
        else:
            name_style = "muted"
        name = clip_name(self.board.names[task], self._tile.name_width)
        return [(name, name_style), (" ", ""), *cells, ("  ", "")]

    def _glyph_tile(self, task: int) -> Line:
        glyph, style = self._summary(self.codes(task))
        if self.has_cursor(task):
            style = "bold reverse text"
        elif task in self.flashes:
            style = "bold reverse flaky"
        width = self._tile.width
        if width < 3:
            return [(glyph.ljust(width), style)]
        return [(glyph.center(3), style), (" " * (width - 3), "")]

    def _summary(self, codes: bytes) -> Span:
        """One glyph for all of a task's attempts."""
        if STALLED in codes:
            return self.glyphs[STALLED], cell_style(STALLED)
        standing = Standing.of(codes)
        if any(standing):
            kind = standing.kind
            tint = 11 if kind == "pass" else 24
            return self.look.glyphs[kind], f"{kind} on {kind}/{tint}"
        if RUNNING in codes:
            return self.glyphs[RUNNING], "running"
        return self.glyphs[PENDING], "faint"
