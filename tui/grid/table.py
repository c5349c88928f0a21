"""The usual layout: a row for each task, a column for each attempt.

A row holds the task's name, its attempts, its passes, a bar, the interval and its last failure.
"""

from __future__ import annotations

from passgrid.tui.cells import Standing
from passgrid.tui.grid.layout import NARROWEST_REASON, Cursor, Layout, round_up
from passgrid.tui.grid.rows import Indices, Rows
from passgrid.tui.lines import (
    Line,
    clamp,
    clip,
    fit,
    interval_bar,
    on,
    short_span,
    width_of,
)
from passgrid.tui.theme import Theme
from passgrid.tui.widgets.scroller import CURSOR_BACKGROUND, FAR


class Table(Layout):
    def __init__(
        self, rows: Rows, look: Theme, width: int, cursor: Cursor | None, first_attempt: int
    ) -> None:
        super().__init__(rows, look, width, cursor)
        state = self.board.state
        begun = len(state.plans)
        total = state.rule.attempts
        if self.board.feed.over:
            total = max(begun, 1)
        self._alpha = 1 - state.header.confidence
        self._digits = len(str(total))
        self._name_width = clamp(self.board.longest_name, 4, clamp(width // 4, 15, 48))
        self._bar_width, self._span_width = _interval_widths(width)
        fixed_width = self._name_width + 2 * self._digits + self._bar_width + self._span_width + 6
        self._cell_width, shown = self._columns(total, room=max(width - fixed_width, 4))
        self._attempts = self.attempts_in_view(first_attempt, shown, total)
        self._cells_start = self._name_width + 2
        self._reason_width = width - fixed_width - shown * self._cell_width - 2

    def column_titles(self) -> Line:
        figures_width = 2 * self._digits + 2 + self._bar_width + self._span_width
        text = f" {clip('task', self._name_width)} {self._ruler()} {clip(' passed', figures_width)}"
        if self._reason_width >= NARROWEST_REASON:
            text += "  last failure"
        # A round that differs from the rest by more than chance has a warning for its number.
        line: Line = []
        for attempt in self.board.snapshot.figures.round_check.odd_rounds:
            if attempt in self._attempts:
                x = self._cells_start + (attempt - self.first_attempt) * self._cell_width
                cut = x - width_of(line)
                line.append((text[:cut], "muted"))
                line.append(("!".center(self._cell_width), "bold reverse fail"))
                text = text[cut + self._cell_width :]
        line.append((text, "muted"))
        return line

    def task_line(self, tasks: Indices) -> Line:
        task = int(tasks[0])
        codes = self.codes(task)
        standing = Standing.of(codes)
        interval = standing.interval(self._alpha)
        line: Line = [
            *self.name_spans(task, self._name_width, standing.fails > 0),
            *self.cells(task, codes, self._attempts, self._cell_width),
            (" ", ""),
            *standing.fraction(self._digits),
            (" ", ""),
            *interval_bar(standing.rate, interval, self._bar_width, standing.kind),
        ]
        if self._span_width:
            span = "" if standing.rate is None else f"{short_span(interval)}%"
            line.append((span.rjust(self._span_width), "muted"))
        if self._reason_width >= NARROWEST_REASON:
            line += self.last_failure(task, codes, self._reason_width)
        if self.has_cursor(task):
            return on(fit(line, self.width), CURSOR_BACKGROUND)
        return line

    def hit(self, x: int, index: int, cursor: Cursor) -> Cursor | None:
        tasks = self.tasks_on(index)
        if not tasks.size:
            return None
        column = (x - self._cells_start) // self._cell_width
        attempt = cursor.attempt  # A click beside the cells changes only the task.
        if 0 <= column < len(self._attempts):
            attempt = self._attempts[column]
        return self.cursor_at(int(tasks[0]), attempt)

    def _columns(self, total: int, room: int) -> tuple[int, int]:
        """The width of an attempt's cell, and how many of the `total` attempts to show."""
        begun = len(self.board.state.plans)
        expected = wanted = total
        if self.board.state.rule.may_stop_early:
            # The attempts that may never run need not all be in view.
            expected = min(total, max(begun, 12))
            wanted = max(expected, begun + 1)
        if 3 * expected <= room:
            cell_width = 3
        elif 2 * begun <= room:
            cell_width = 2
        else:
            cell_width = 1
        # Growing by four columns at a time keeps the figures from shifting every round.
        return cell_width, min(total, round_up(wanted, 4), room // cell_width)

    def _ruler(self) -> str:
        """The attempts' numbers, as many as fit with a space between them."""
        cell_width = self._cell_width
        stride = _ruler_stride(cell_width, digits=len(str(self._attempts.stop)))
        ruler_width = len(self._attempts) * cell_width
        ruler = ""
        for column, attempt in enumerate(self._attempts):
            label = str(attempt + 1)
            fits_its_cell = cell_width > 1 and len(label) == 1
            is_wanted = fits_its_cell or column == 0 or (attempt + 1) % stride == 0
            start = column * cell_width
            if cell_width == 3 and len(label) < 3:
                start += 1  # Above the glyph, which is in the middle.
            touches_previous = bool(ruler) and start <= len(ruler)
            if is_wanted and not touches_previous and start + len(label) <= ruler_width:
                ruler = ruler.ljust(start) + label
        return ruler.ljust(ruler_width)


def _interval_widths(width: int) -> tuple[int, int]:
    """The widths of a row's bar and of its interval in figures, which a narrow grid leaves out."""
    if width < 70:
        return 7, 0
    if width < 100:
        return 12, 8
    return 16, 8


def _ruler_stride(cell_width: int, digits: int) -> int:
    """How many attempts apart the ruler's numbers are."""
    for stride in (1, 2, 5, 10):
        too_dense = stride == 2 and cell_width == 1
        if stride * cell_width > digits and not too_dense:
            return stride
    return FAR
