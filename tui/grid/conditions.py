"""The layout for several conditions: they stand next to each other, with each task's change."""

from __future__ import annotations

from passgrid.core.base.text import one_line
from passgrid.tui.cells import Standing
from passgrid.tui.grid.layout import NARROWEST_REASON, Cursor, Layout, round_up
from passgrid.tui.grid.rows import Indices, Rows
from passgrid.tui.lines import Line, Span, clamp, clip, clip_name, fit, on
from passgrid.tui.theme import Theme
from passgrid.tui.widgets.scroller import CURSOR_BACKGROUND, FAR

_CHANGE_WIDTH = 7
_FEWEST_CELLS = 3


class Conditions(Layout):
    """It shows the first condition, the cursor's, and as many between them as fit."""

    def __init__(
        self, rows: Rows, look: Theme, width: int, cursor: Cursor | None, first_attempt: int
    ) -> None:
        super().__init__(rows, look, width, cursor)
        state = self.board.state
        begun = max(len(state.plans), 1)
        total = begun if self.board.feed.over else min(state.rule.attempts, round_up(begun + 1, 4))
        self._digits = len(str(total))
        self._fraction_width = 2 * self._digits + 3  # With a gap on each side.
        self._name_width = clamp(self.board.longest_name, 4, clamp(width // 4, 15, 48))
        room = width - self._name_width - 2
        narrowest = _FEWEST_CELLS + self._fraction_width + _CHANGE_WIDTH
        fitting = clamp((room + _CHANGE_WIDTH) // narrowest, 2, len(state.conditions))
        last = max(self.board.condition, fitting - 1)
        self._conditions = [0, *range(last - fitting + 2, last + 1)]
        for_cells = max((room - (fitting - 1) * _CHANGE_WIDTH) // fitting - self._fraction_width, 1)
        self._cell_width = clamp(for_cells // total, 1, 3)
        shown = min(total, for_cells // self._cell_width)
        self._attempts = self.attempts_in_view(first_attempt, shown, total)
        self._block_width = shown * self._cell_width + self._fraction_width
        used = fitting * self._block_width + (fitting - 1) * _CHANGE_WIDTH
        self._reason_width = room - used - 2

    def column_titles(self) -> Line:
        line: Line = [(f" {clip('task', self._name_width)} ", "muted")]
        for condition in self._conditions:
            name = one_line(self.board.state.conditions[condition])
            style = "bold underline accent" if condition == self.board.condition else "bold muted"
            title = [(clip_name(name, self._block_width - 1).rstrip(), style)]
            if self.first_attempt:
                title.append((f" from #{self.first_attempt + 1}", "muted"))
            line += [*fit(title, self._block_width - 1), (" ", "")]
            if condition:
                line.append((clip("change", _CHANGE_WIDTH), "muted"))
        if self._reason_width >= NARROWEST_REASON:
            name = one_line(self.board.state.conditions[self.board.condition], 20)
            line.append((f"  last failure in {name}", "muted"))
        return line

    def task_line(self, tasks: Indices) -> Line:
        task = int(tasks[0])
        codes = {condition: self.codes(task, condition) for condition in self._conditions}
        standings = {condition: Standing.of(each) for condition, each in codes.items()}
        has_failed = any(standing.fails for standing in standings.values())
        line = self.name_spans(task, self._name_width, has_failed)
        for condition, standing in standings.items():
            line += self.cells(task, codes[condition], self._attempts, self._cell_width, condition)
            line += [(" ", ""), *standing.fraction(self._digits), (" ", "")]
            if condition:
                line.append(self._change(task, condition, standings[0].rate, standing.rate))
        if self._reason_width >= NARROWEST_REASON:
            line += self.last_failure(task, codes[self.board.condition], self._reason_width)
        if self.has_cursor(task):
            return on(fit(line, self.width), CURSOR_BACKGROUND)
        return line

    def sideways(self, cursor: Cursor, steps: int) -> Cursor:
        """Past a condition's last attempt, the cursor goes on into the next condition."""
        state = self.board.state
        if abs(steps) >= FAR or not state.plans:
            return super().sideways(cursor, steps)
        rounds = len(state.plans)
        column = self.board.condition * rounds + cursor.attempt + steps
        condition, attempt = divmod(clamp(column, 0, len(state.conditions) * rounds - 1), rounds)
        self.board.show_condition(condition)
        return Cursor(cursor.task, attempt)

    def hit(self, x: int, index: int, cursor: Cursor) -> Cursor | None:
        tasks = self.tasks_on(index)
        if not tasks.size:
            return None
        start = self._name_width + 2
        for condition in self._conditions:
            column = (x - start) // self._cell_width
            if 0 <= column < len(self._attempts):
                self.board.show_condition(condition)
                return self.cursor_at(int(tasks[0]), self._attempts[column])
            start += self._block_width + (_CHANGE_WIDTH if condition else 0)
        return self.cursor_at(int(tasks[0]), cursor.attempt)

    def _change(self, task: int, condition: int, before: float | None, after: float | None) -> Span:
        if before is None or after is None or after == before:
            return " " * _CHANGE_WIDTH, ""
        text = f"{100 * (after - before):+4.0f}"
        colour = "pass" if after > before else "fail"
        if self.board.state.tasks[task].id in self.board.beyond_chance(condition):
            return clip(f"{text} *", _CHANGE_WIDTH), f"bold {colour}"
        return clip(text, _CHANGE_WIDTH), colour
