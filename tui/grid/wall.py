"""The dense layout: a small tile for each task, as many as fit on one screen."""

from __future__ import annotations

from passgrid.core.vocabulary.state import FAIL, PENDING, RUNNING
from passgrid.tui.grid.layout import Cursor, Layout, Standing
from passgrid.tui.grid.rows import Indices, Rows
from passgrid.tui.lines import Line, clip_name
from passgrid.tui.theme import Theme

_NAME = 16
_FEWEST_CELLS = 4


class Wall(Layout):
    """A roomy tile has a name and the latest attempts. The smallest is one glyph for the task."""

    def __init__(
        self, rows: Rows, look: Theme, width: int, cursor: Cursor | None, height: int
    ) -> None:
        super().__init__(rows, look, width, cursor)
        state = self.board.state
        likely = max(len(state.plans), 10 if state.rule.may_stop_early else state.rule.attempts)
        most = min(state.rule.attempts, -(-likely // 5) * 5, 30)
        fewest = min(_FEWEST_CELLS, most)
        name = min(self.board.longest_name, _NAME)
        shapes = [
            *((name, cells) for cells in range(most, min(8, most) - 1, -1)),
            *((0, cells) for cells in range(most, fewest - 1, -1)),
        ]
        choices = [
            (name + bool(name) + cells + 1 + bool(name), name, cells) for name, cells in shapes
        ]
        for self._tile, self._name, self._cells in [
            *choices,
            (4, 0, 0),
            (3, 0, 0),
            (2, 0, 0),
            (1, 0, 0),
        ]:
            self.per_line = max((width - 1) // self._tile, 1)
            if self.length <= height:
                break

    def task_line(self, tasks: Indices) -> Line:
        line: Line = [(" ", "")]
        for task in tasks.tolist():
            line += self._attempts(task) if self._cells else self._summary(task)
        return line

    def hit(self, x: int, index: int, cursor: Cursor) -> Cursor | None:
        tasks, column = self._at(index)[1], (x - 1) // self._tile
        return self._on(int(tasks[column])) if 0 <= column < len(tasks) else None

    def sideways(self, cursor: Cursor, steps: int) -> Cursor:
        if (place := self.rows.place_of(cursor.task)) is None:
            return cursor
        tasks = self.rows.groups[place[0]].tasks
        return self._on(int(tasks[min(max(place[1] + steps, 0), len(tasks) - 1)]))

    def downward(self, cursor: Cursor, lines: int) -> Cursor:
        return self._on(super().downward(cursor, lines).task)

    def _on(self, task: int) -> Cursor:
        """The cursor picks the task's latest failure, or else its latest attempt."""
        codes = self.codes(task).rstrip(bytes([PENDING]))
        return Cursor(task, codes.rfind(FAIL) if FAIL in codes else max(len(codes) - 1, 0))

    def _attempts(self, task: int) -> Line:
        codes = self.codes(task)
        first = max(len(codes) - self._cells, 0)
        line = self.cells(task, codes, range(first, first + self._cells), 1)
        here = self.cursor is not None and self.cursor.task == task
        if not self._name:
            return [*((text, "reverse text" if here else style) for text, style in line), (" ", "")]
        name = clip_name(self.board.names[task], self._name)
        return [
            (name, "bold reverse text" if here else "" if FAIL in codes else "muted"),
            (" ", ""),
            *line,
            ("  ", ""),
        ]

    def _summary(self, task: int) -> Line:
        codes = self.codes(task)
        standing = Standing.of(codes)
        if any(standing):
            kind = standing.kind
            glyph, style = (
                self.look.glyphs[kind],
                f"{kind} on {kind}/{11 if kind == 'pass' else 24}",
            )
        else:
            code = RUNNING if RUNNING in codes else PENDING
            glyph, style = self.glyphs[code], "running" if code == RUNNING else "faint"
        if task in self.flashes:
            style = "bold reverse flaky"
        if self.cursor is not None and self.cursor.task == task:
            style = "bold reverse text"
        return [
            (glyph.center(3) if self._tile > 2 else glyph.ljust(self._tile), style),
            (" " * (self._tile > 3), ""),
        ]
