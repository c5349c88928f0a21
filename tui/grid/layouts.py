"""The layouts of a single condition are the table, the wall and the ribbon."""

from __future__ import annotations

import math
from typing import NamedTuple

from passgrid.core.base.units import clamp, short_span
from passgrid.core.records.state import FAIL
from passgrid.tui.grid.layout import NARROWEST_REASON, Cursor, Layout, round_up
from passgrid.tui.grid.rows import Indices, Rows
from passgrid.tui.lines import Line, Standing, clip, interval_bar, width_of
from passgrid.tui.theme import Theme
from passgrid.tui.widgets.scroller import FAR

_LONGEST_NAME = 16
_MOST_CELLS = 30
_FEWEST_CELLS_WITH_NAME = 8
_FEWEST_CELLS_OF_A_TILE = 4
_ATTEMPTS_A_LINE = (10, 20, 25, 30, 40, 50, 100)
_FRACTION_WIDTH = 9
_ONLY_TASK = 0
_WIDEST_NAME = 48
_ENOUGH_OF_A_REASON = 30


class TableLayout(Layout):
    """The table has a row for each task: its name, attempts, passes, interval and last failure."""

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
        longest = clamp(self.board.short_tasks.longest, 4, _WIDEST_NAME)
        self._name_width = min(longest, max(width // 4, 15))
        self._bar_width, self._span_width = _interval_widths(width)
        fixed_width = self._name_width + 2 * self._digits + self._bar_width + self._span_width + 6
        self._cell_width, shown = self._columns(total, room=max(width - fixed_width, 4))
        if width - fixed_width - shown * self._cell_width < longest - self._name_width:
            shown = min(shown, round_up(begun + 1, 4))  # Names come before empty columns.
        self._attempts = self.attempts_in_view(first_attempt, shown, total)
        spare = width - fixed_width - shown * self._cell_width
        # A name that is cut takes the room that is left, unless a useful reason fits there.
        for_names = spare - _ENOUGH_OF_A_REASON if spare >= _ENOUGH_OF_A_REASON else spare
        gained = clamp(for_names, 0, longest - self._name_width)
        self._name_width += gained
        self._reason_width = spare - gained - 2
        self._cells_start = self._name_width + 2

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
        cells = self.cells(task, codes, self._attempts, self._cell_width)
        line: Line = [
            *self.name_spans(task, self._name_width, standing.fails > 0),
            *self.with_edges(cells, codes, self._attempts),
            *standing.fraction(self._digits),
            (" ", ""),
            *interval_bar(standing.rate, interval, self._bar_width, standing.kind),
        ]
        if self._span_width:
            span = "" if standing.rate is None else f"{short_span(interval)}%"
            line.append((span.rjust(self._span_width), "muted"))
        if self._reason_width >= NARROWEST_REASON:
            line += self.last_failure(task, codes, self._reason_width)
        return self.highlighted(task, line, self.width)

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
        """Return the width of a cell, and how many of the `total` attempts to show."""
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
        """Return the attempts' numbers, as many as fit with a space between them."""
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
                start += 1  # The glyph below is in the middle.
            touches_previous = bool(ruler) and start <= len(ruler)
            if is_wanted and not touches_previous and start + len(label) <= ruler_width:
                ruler = ruler.ljust(start) + label
        return ruler.ljust(ruler_width)


def _interval_widths(width: int) -> tuple[int, int]:
    """Return the widths of a row's bar and its interval, which a narrow grid leaves out."""
    if width < 70:
        return 7, 0
    if width < 100:
        return 12, 8
    return 16, 8


def _ruler_stride(cell_width: int, digits: int) -> int:
    """Return how many attempts apart the ruler's numbers are."""
    for stride in (1, 2, 5, 10):
        too_dense = stride == 2 and cell_width == 1
        if stride * cell_width > digits and not too_dense:
            return stride
    return FAR


class _Tile(NamedTuple):
    width: int  # The width includes the gap after the tile.
    name_width: int = 0
    cells: int = 0  # This many attempts are shown. With none, one glyph stands for the task.


class WallLayout(Layout):
    """The wall has a small tile for each task, of the roomiest kind that shows every task."""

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
        return self.cursor_on(int(tasks[column]))

    def sideways(self, cursor: Cursor, steps: int) -> Cursor:
        place = self.rows.place_of(cursor.task)
        if place is None:
            return cursor
        tasks = self.rows.groups[place.group].tasks
        position = clamp(place.position + steps, 0, len(tasks) - 1)
        return self.cursor_on(int(tasks[position]))

    def downward(self, cursor: Cursor, lines: int) -> Cursor:
        return self.cursor_on(super().downward(cursor, lines).task)

    def _tiles(self) -> list[_Tile]:
        """Return every kind of tile, from a name with the latest attempts to a single glyph."""
        state = self.board.state
        expected_rounds = 10 if state.rule.may_stop_early else state.rule.attempts
        expected_rounds = max(expected_rounds, state.rounds_begun)
        most = min(state.rule.attempts, round_up(expected_rounds, 5), _MOST_CELLS)
        name_width = min(self.board.short_tasks.longest, _LONGEST_NAME)
        tiles = []
        if name_width:
            for cells in reversed(range(min(_FEWEST_CELLS_WITH_NAME, most), most + 1)):
                tiles.append(_Tile(name_width + 1 + cells + 2, name_width, cells))
        for cells in reversed(range(min(_FEWEST_CELLS_OF_A_TILE, most), most + 1)):
            tiles.append(_Tile(cells + 1, cells=cells))
        return tiles + [_Tile(width) for width in (4, 3, 2, 1)]

    def _attempts_tile(self, task: int) -> Line:
        codes = self.codes(task)
        first = max(self.board.state.rounds_begun - self._tile.cells, 0)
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
        name = self.board.short_tasks.at(task, self._tile.name_width)
        return [(name, name_style), (" ", ""), *cells, ("  ", "")]

    def _glyph_tile(self, task: int) -> Line:
        glyph, style = self.summary(self.codes(task))
        if self.has_cursor(task):
            style = "bold reverse text"
        elif task in self.flashes:
            style = "bold reverse flaky"
        width = self._tile.width
        if width < 3:
            return [(glyph.ljust(width), style)]
        return [(glyph.center(3), style), (" " * (width - 3), "")]


class RibbonLayout(Layout):
    """The ribbon wraps the attempts of a campaign's only task like text."""

    def __init__(
        self, rows: Rows, look: Theme, width: int, cursor: Cursor | None, height: int
    ) -> None:
        super().__init__(rows, look, width, cursor)
        state = self.board.state
        self._total = max(state.rule.attempts, len(state.plans))  # Reruns may exceed the rule.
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
        unused = self._across - len(attempts)  # Only the last line has unused cells.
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
    """Return the roomiest cell width and cells per line that show all, or else the densest."""
    densest = (1, _ATTEMPTS_A_LINE[0])
    for cell_width in (3, 2, 1):
        for across in _ATTEMPTS_A_LINE:
            if cell_width * across > width:
                break
            if total <= across * height:
                return cell_width, across
            densest = (cell_width, across)
    return densest
