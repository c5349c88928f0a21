"""These layouts set the conditions, and a baseline, side by side."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from passgrid.core.base.units import clamp, percent
from passgrid.core.records.state import PENDING
from passgrid.tui.board import BASELINE, Board
from passgrid.tui.grid.layout import NARROWEST_REASON, Cursor, Layout, round_up
from passgrid.tui.grid.rows import Indices, Rows
from passgrid.tui.lines import Line, Span, Standing, cell_len, clip, fit, spread, width_of
from passgrid.tui.names import condition_letter
from passgrid.tui.theme import Theme
from passgrid.tui.widgets.cards import RERUN_SIGN
from passgrid.tui.widgets.scroller import FAR

_CHANGE_WIDTH = 7
_ENOUGH_CELLS = 10  # A block may leave out attempts beyond so many.
_ENOUGH_OF_A_NAME = 24
_FEWEST_CELLS = 3
_LOW = 16
_NARROWEST_NAME = 15
_WIDEST_NAME = 48
_ROOM_FOR_A_REASON = 30
_WIDEST_TITLE = 24
_NARROWEST_TITLE = 10  # A narrower title has only the condition's letter.
_MOST_CONDITIONS = 40  # No terminal is wide enough for more blocks.


class _Detail(NamedTuple):
    """The detail says what stands after a block's cells."""

    fraction: bool
    change: bool


_FULL = _Detail(fraction=True, change=True)
_DETAILS = (_FULL, _Detail(fraction=True, change=False), _Detail(fraction=False, change=False))


class _Block(NamedTuple):
    condition: int
    attempts: range
    width: int


def _sides(board: Board) -> list[int]:
    """Return the conditions from left to right, after the baseline if there is one."""
    conditions = list(range(len(board.state.conditions)))
    return conditions if board.baseline is None else [BASELINE, *conditions]


def _reference(board: Board, condition: int) -> int | None:
    """Return what a condition is compared with. In a race, the first is one of the field."""
    if condition == 0 and board.baseline is not None:
        return BASELINE
    return 0 if condition > 0 and not board.state.rule.race else None


def _title_style(board: Board, condition: int) -> str:
    if condition == board.condition and len(board.state.conditions) > 1:
        return "bold underline accent"
    return "muted" if condition in (BASELINE, *board.state.dropped) else "bold"


class _Measure:
    """The measure works out how wide the blocks are, for some detail and number of cells."""

    def __init__(self, board: Board) -> None:
        self._board = board
        state = board.state
        planned = max(state.rule.attempts, len(state.plans))
        total = max(len(state.plans), 1)
        if not board.feed.over:
            # Growing by four columns at a time keeps the figures from shifting every round.
            total = min(planned, round_up(total + 1, 4))
        self.totals = dict.fromkeys(_sides(board), total)
        if board.baseline is not None:
            self.totals[BASELINE] = board.baseline.shape[1]
        for condition in state.dropped:  # It needs no room for the rounds that it will not run.
            has_run = np.flatnonzero((state.status[condition] != PENDING).any(axis=0))
            self.totals[condition] = int(has_run.max(initial=0)) + 1
        self.digits = len(str(max(self.totals.values())))
        self.title_width = _NARROWEST_TITLE  # A layout with room to spare raises it.
        self.has_reruns = state.rule.suspect_attempts is not None

    def block(self, condition: int, detail: _Detail, most_cells: int, cell_width: int = 1) -> int:
        width = min(self.totals[condition], most_cells) * cell_width + 2
        width += self.has_reruns and condition == 0
        width += (2 * self.digits + 2) * detail.fraction
        if _reference(self._board, condition) is not None:
            width += _CHANGE_WIDTH * detail.change
        # The title must fit too.
        if condition == BASELINE or len(self._board.state.conditions) == 1:
            return max(width, len(" baseline 100.0% "))
        title = min(cell_len(self._board.short_conditions.names[condition]) + 2, self.title_width)
        return max(width, title + 2) if detail.fraction else width

    def blocks(self, detail: _Detail, most_cells: int = FAR, cell_width: int = 1) -> int:
        return sum(self.block(each, detail, most_cells, cell_width) for each in self.totals)


def width_wanted(board: Board) -> int:
    """Return the width in which the grid shows the names, the figures and enough attempts."""
    if len(board.state.conditions) > _MOST_CONDITIONS:
        return FAR
    measure = _Measure(board)
    measure.title_width = _whole_title(board)
    most_cells = max(_ENOUGH_CELLS, board.state.rule.suspect_attempts or 0)
    return min(board.short_tasks.longest, _WIDEST_NAME) + measure.blocks(_FULL, most_cells) + 4


def _whole_title(board: Board) -> int:
    """Return the room for a condition's letter and name."""
    return clamp(board.short_conditions.longest + 2, _NARROWEST_TITLE, _WIDEST_TITLE)


def side_by_side(
    rows: Rows, look: Theme, width: int, cursor: Cursor | None, height: int, first_attempt: int
) -> Layout:
    """Return the most detailed layout that has room for every condition."""
    board = rows.board
    matrix = MatrixLayout(rows, look, width, cursor, height)
    # On a low screen, twice the tasks in view are worth more than single attempts.
    shows_more = matrix.per_line > 1 and height < _LOW and len(_sides(board)) > 3
    if shows_more or len(board.state.conditions) > _MOST_CONDITIONS:
        return matrix
    measure = _Measure(board)
    room = width - 1 - clamp(board.short_tasks.longest, 4, _ENOUGH_OF_A_NAME)
    for detail in _DETAILS:
        # A pair is there to be compared, so it gives up attempts and keeps the change.
        if len(measure.totals) == 2 or measure.blocks(detail, _ENOUGH_CELLS) <= room:
            return ConditionsLayout(rows, look, width, cursor, first_attempt, measure, detail)
    return matrix


class ConditionsLayout(Layout):
    """Each condition has a block of attempts, with its passes and its change if they fit."""

    def __init__(
        self,
        rows: Rows,
        look: Theme,
        width: int,
        cursor: Cursor | None,
        first_attempt: int,
        measure: _Measure,
        detail: _Detail,
    ) -> None:
        super().__init__(rows, look, width, cursor)
        self._measure = measure
        self._detail = detail
        name = clamp(self.board.short_tasks.longest, 4, _WIDEST_NAME)
        self._cell_width = 1
        for cell_width in (2, 3):
            if measure.blocks(detail, FAR, cell_width) + name + _ROOM_FOR_A_REASON <= width:
                self._cell_width = cell_width
        room = width - 1 - min(name, max(_NARROWEST_NAME, min(width // 4, _ENOUGH_OF_A_NAME)))
        most = min(max(measure.totals.values()), width)
        while most > _FEWEST_CELLS and measure.blocks(detail, most) > room:
            most -= 1
        for title_width in range(_whole_title(self.board), _NARROWEST_TITLE - 1, -1):
            measure.title_width = title_width
            if measure.blocks(detail, most, self._cell_width) < width - name:
                break
        total = measure.totals[self.board.condition]
        self.attempts_in_view(first_attempt, min(total, most), total)
        self._blocks = [self._block(condition, most) for condition in measure.totals]
        spare = width - 1 - sum(block.width for block in self._blocks)
        self._name_width = clamp(spare, 4, name)
        self._reason_width = spare - self._name_width - 2

    def column_titles(self) -> Line:
        board = self.board
        line: Line = [(f" {clip('task', self._name_width)}", "muted")]
        for block in self._blocks:
            title = self._title(block.condition, block.width - 2)
            has_change = self._detail.change and _reference(board, block.condition) is not None
            # Among more sides the names need the room, and the frame explains the figure too.
            if (
                has_change
                and len(self._blocks) == 2
                and width_of(title) < block.width - 1 - _CHANGE_WIDTH
            ):
                title = spread(title, [("change ", "muted")], block.width - 1)
            line += [(" ", ""), *fit(title, block.width - 1)]
        if self._reason_width >= NARROWEST_REASON:
            where = ""
            if len(board.state.conditions) > 1:
                width = min(self._reason_width - len("last failure in "), 30)
                name = board.short_conditions.at(board.condition, width)
                where = f" in {name if width >= 8 else condition_letter(board.condition)}"
            line.append((f"  last failure{where}", "muted"))
        return line

    def legend(self) -> str:
        if self.board.state.rule.race and self.board.baseline is None:
            return ""
        if not self.board.marks_changes:
            return "change in points" if self._detail.change else ""
        return "change in points; * beyond chance" if self._detail.change else "* beyond chance"

    def task_line(self, tasks: Indices) -> Line:
        task = int(tasks[0])
        codes = {block.condition: self.codes(task, block.condition) for block in self._blocks}
        standings = {condition: Standing.of(each) for condition, each in codes.items()}
        has_failed = any(standing.fails for standing in standings.values())
        line = self.name_spans(task, self._name_width, has_failed)
        for block in self._blocks:
            line += self._block_spans(task, block, codes[block.condition], standings)
        if self._reason_width >= NARROWEST_REASON:
            line += self.last_failure(task, codes[self.board.condition], self._reason_width)
        return self.highlighted(task, line, self.width)

    def sideways(self, cursor: Cursor, steps: int) -> Cursor:
        """Move the cursor, which goes on into the next condition after the last attempt."""
        board = self.board
        attempt = cursor.attempt + steps
        if abs(steps) < FAR and not 0 <= attempt <= self._last_attempt(board.condition):
            condition = board.condition + steps
            if 0 <= condition < len(board.state.conditions):
                board.show_condition(condition)
                attempt = 0 if steps > 0 else FAR
        return Cursor(cursor.task, clamp(attempt, 0, self._last_attempt(board.condition)))

    def hit(self, x: int, index: int, cursor: Cursor) -> Cursor | None:
        tasks = self.tasks_on(index)
        if not tasks.size:
            return None
        start = self._name_width + 2
        for block in self._blocks:
            offset = x - start
            if offset > self._cells_before_reruns(block) * self._cell_width:
                offset -= 1  # The sign of the reruns takes a column.
            column = offset // self._cell_width
            if 0 <= column < len(block.attempts) and block.condition != BASELINE:
                self.board.show_condition(block.condition)
                return self.cursor_at(int(tasks[0]), block.attempts[column])
            start += block.width
        return self.cursor_at(int(tasks[0]), cursor.attempt)

    def _last_attempt(self, condition: int) -> int:
        return min(self._measure.totals[condition], len(self.board.state.plans)) - 1

    def _block(self, condition: int, most_cells: int) -> _Block:
        total = self._measure.totals[condition]
        shown = min(total, most_cells)
        first = self.first_attempt
        if self.cursor is None:  # The shown condition may have stopped, while this one goes on.
            first = self.board.state.rounds_begun - shown
        first = clamp(first, 0, total - shown)
        width = self._measure.block(condition, self._detail, most_cells, self._cell_width)
        return _Block(condition, range(first, first + shown), width)

    def _title(self, condition: int, width: int) -> Line:
        board = self.board
        style = _title_style(board, condition)
        if condition == BASELINE:
            return [("baseline ", style), (percent(board.baseline_rate), "bold")]
        if len(board.state.conditions) == 1:
            return [("this run ", "accent"), (board.snapshot.figures.headline, "bold accent")]
        letter = condition_letter(condition)
        name = board.short_conditions.names[condition]
        if width < min(_NARROWEST_TITLE, len(name) + 2) or name == letter:
            return [(letter, style)]
        name = board.short_conditions.at(condition, width - len(letter) - 1).rstrip()
        return [(f"{letter} ", "muted"), (name, style)]

    def _cells_before_reruns(self, block: _Block) -> int:
        if block.condition != 0 or not self._measure.has_reruns:
            return FAR
        return clamp(self.board.state.rounds_begun - block.attempts.start, 0, len(block.attempts))

    def _block_spans(
        self, task: int, block: _Block, codes: bytes, standings: dict[int, Standing]
    ) -> Line:
        condition = block.condition
        cells = self.cells(task, codes, block.attempts, self._cell_width, condition)
        if (before := self._cells_before_reruns(block)) < FAR:
            is_rerun = any(codes[self.board.state.rounds_begun :])
            cells.insert(before, (RERUN_SIGN if is_rerun else " ", "bold flaky"))
        line = self.with_edges(cells, codes, block.attempts)
        if self._detail.fraction:
            line += [*standings[condition].fraction(self._measure.digits), (" ", "")]
        reference = _reference(self.board, condition)
        if reference is None:
            return fit(line, block.width)
        change = _change(self.board, task, condition, standings[reference], standings[condition])
        text, style = change
        if self._detail.change:
            return [*fit(line, block.width - _CHANGE_WIDTH), (clip(text, _CHANGE_WIDTH), style)]
        if text.endswith("*"):
            return [*fit(line[:-1], block.width - 1), ("*", style)]
        return fit(line, block.width)


def _change(board: Board, task: int, condition: int, before: Standing, after: Standing) -> Span:
    """Return a task's change in points, with a star if it is beyond chance."""
    if before.rate is None or after.rate is None or after.rate == before.rate:
        return "", ""
    text = f"{100 * (after.rate - before.rate):+4.0f}"
    colour = "pass" if after.rate > before.rate else "fail"
    if board.is_beyond_chance(condition, task):
        return f"{text} *", f"bold {colour}"
    return text, colour


class MatrixLayout(Layout):
    """The matrix has one cell for a task under a condition, and two tasks a line if need be."""

    def __init__(
        self, rows: Rows, look: Theme, width: int, cursor: Cursor | None, height: int
    ) -> None:
        super().__init__(rows, look, width, cursor)
        board = self.board
        sides = _sides(board)
        name = clamp(board.short_tasks.longest, 4, _WIDEST_NAME)
        least_name = min(name, _NARROWEST_NAME + 3)
        self._cell_width = max(3, len(condition_letter(sides[-1])) + 1)
        is_mostly_hidden = self.length > 1.5 * height
        if is_mostly_hidden and 2 * (least_name + 2 + len(sides) * self._cell_width) <= width:
            self.per_line = 2
        self._tile_width = width // self.per_line
        room = self._tile_width - 2
        fitting = clamp((room - least_name) // self._cell_width, 1, len(sides))
        # The conditions turn by the page, to the one that is shown.
        first = min(sides.index(board.condition) // fitting * fitting, len(sides) - fitting)
        self._sides = sides[first : first + fitting]
        self._left_out = len(sides) - fitting
        self._name_width = min(name, room - fitting * self._cell_width)
        self._cell_width = clamp((room - self._name_width) // fitting, self._cell_width, 5)

    def column_titles(self) -> Line:
        line: Line = [(f" {clip('task', self._name_width)} ", "muted")]
        for condition in self._sides:
            letter = "was" if condition == BASELINE else condition_letter(condition)
            before, _, after = self._padded(letter).partition(letter)
            line += [(before, ""), (letter, _title_style(self.board, condition)), (after, "")]
        return fit(line, self._tile_width) * self.per_line

    def legend(self) -> str:
        if self._left_out:
            return f"% passed; {self._left_out:,} more conditions to the sides"
        has_marks = self.board.marks_changes and not self.board.state.rule.race
        return "% passed; * beyond chance" if has_marks else "% passed"

    def task_line(self, tasks: Indices) -> Line:
        return [span for task in tasks.tolist() for span in self._tile(task)]

    def sideways(self, cursor: Cursor, steps: int) -> Cursor:
        """Move to the next condition, and from the last one to the task beside this one."""
        conditions = len(self.board.state.conditions)
        tasks = self.tasks_on(self.line_of(cursor) or 0).tolist()
        if cursor.task not in tasks:
            return cursor
        column = tasks.index(cursor.task) * conditions + self.board.condition + steps
        tile, condition = divmod(clamp(column, 0, len(tasks) * conditions - 1), conditions)
        self.board.show_condition(condition)
        return self.cursor_on(tasks[tile])

    def downward(self, cursor: Cursor, lines: int) -> Cursor:
        return self.cursor_on(super().downward(cursor, lines).task)

    def hit(self, x: int, index: int, cursor: Cursor) -> Cursor | None:
        tasks = self.tasks_on(index)
        tile, offset = divmod(x, self._tile_width)
        if not 0 <= tile < len(tasks):
            return None
        column = (offset - self._name_width - 2) // self._cell_width
        if 0 <= column < len(self._sides) and self._sides[column] != BASELINE:
            self.board.show_condition(self._sides[column])
        return self.cursor_on(int(tasks[tile]))

    def _tile(self, task: int) -> Line:
        cells = [self._cell(task, condition) for condition in self._sides]
        has_failed = any(Standing.of(self.codes(task, each)).fails for each in self._sides)
        line = [*self.name_spans(task, self._name_width, has_failed), (" ", ""), *cells]
        return self.highlighted(task, fit(line, self._tile_width), self._tile_width)

    def _cell(self, task: int, condition: int) -> Span:
        codes = self.codes(task, condition)
        standing = Standing.of(codes)
        text, style = self.summary(codes)
        if standing.rate is not None and standing.kind == "flaky":
            colour = "flaky" if standing.rate >= 0.5 else "fail"
            style = f"{colour} on {colour}/{round(6 + 22 * (1 - standing.rate))}"
            text = percent(standing.rate, 0).removesuffix("%")
        if self.has_cursor(task) and condition == self.board.condition:
            style = "bold reverse text on background"
        has_reference = _reference(self.board, condition) is not None
        is_marked = has_reference and self.board.is_beyond_chance(condition, task)
        return self._padded(text, "*" if is_marked else ""), style

    def _padded(self, text: str, mark: str = "") -> str:
        return (text.rjust(self._cell_width // 2 + 1) + mark).ljust(self._cell_width)
