"""What the grid's layouts share: their interface, and how a cell and a count look."""

from __future__ import annotations

import bisect
from typing import NamedTuple

from passgrid.core.base.text import count
from passgrid.core.base.units import percent
from passgrid.core.reading.stats import intervals
from passgrid.core.reading.stats.figures import mean_rate
from passgrid.core.reading.stats.intervals import Interval
from passgrid.core.vocabulary.state import (
    ERROR,
    FAIL,
    MISSING,
    NAMES,
    PASS,
    PENDING,
    RUNNING,
    SKIPPED,
)
from passgrid.tui.grid.rows import Group, Indices, Rows
from passgrid.tui.lines import Line, Span, fit, on
from passgrid.tui.theme import Theme

CELL_STYLES = {
    PENDING: "faint",
    RUNNING: "running",
    PASS: "pass on pass/11",
    FAIL: "bold fail on fail/24",
    ERROR: "bold error on error/24",
}


class Cursor(NamedTuple):
    task: int
    attempt: int


class Standing(NamedTuple):
    """How some finished attempts of one task went."""

    passes: int
    fails: int
    errors: int

    @classmethod
    def of(cls, codes: bytes) -> Standing:
        return cls(
            codes.count(PASS), codes.count(FAIL), sum(map(codes.count, (ERROR, SKIPPED, MISSING)))
        )

    @property
    def rate(self) -> float | None:
        return self.passes / (self.passes + self.fails) if self.passes + self.fails else None

    @property
    def kind(self) -> str:
        """Names both a colour and a glyph."""
        if self.passes or self.fails:
            return "flaky" if self.passes and self.fails else "pass" if self.passes else "fail"
        return "error"

    def interval(self, alpha: float) -> Interval:
        return intervals.one_task(*self, alpha)

    def fraction(self, digits: int) -> Line:
        if self.rate is None:
            return [(" " * (2 * digits + 1), "")]
        return [
            (f"{self.passes:>{digits}}", self.kind),
            (f"/{self.passes + self.fails:<{digits}}", "muted"),
        ]


class Layout:
    """One frame's arrangement of the rows, in lines of `per_line` tasks under group headings."""

    per_line = 1
    left = 0  # The first attempt shown.

    def __init__(self, rows: Rows, look: Theme, width: int, cursor: Cursor | None) -> None:
        self.rows, self.board, self.look = rows, rows.board, look
        self.width, self.cursor = width, cursor
        self.drawn: list[int] = []
        self.flashes = self.board.flashes()
        self._status = self.board.state.status[self.board.condition]
        self.glyphs = [look.glyphs[name] for name in NAMES]
        self.glyphs[RUNNING] = self.glyphs[RUNNING][self.board.frame % len(self.glyphs[RUNNING])]

    def starts(self) -> list[int]:
        """Each group's first line, and then the number of lines."""
        starts = [0]
        for group in self.rows.groups:
            starts.append(
                starts[-1] + (group.name is not None) - (-len(group.tasks) // self.per_line)
            )
        return starts

    @property
    def length(self) -> int:
        return self.starts()[-1]

    def heading(self) -> Line | None:
        return None

    def line(self, index: int) -> Line:
        group, tasks = self._at(index)
        return self.task_line(tasks) if tasks.size else self._group_line(group)

    def task_line(self, tasks: Indices) -> Line:
        raise NotImplementedError

    def hit(self, x: int, index: int, cursor: Cursor) -> Cursor | None:
        raise NotImplementedError

    def sideways(self, cursor: Cursor, steps: int) -> Cursor:
        last = max(len(self.board.state.plans) - 1, 0)
        return cursor._replace(attempt=min(max(cursor.attempt + steps, 0), last))

    def line_of(self, cursor: Cursor) -> int | None:
        if (place := self.rows.place_of(cursor.task)) is None:
            return None
        return (
            self.starts()[place[0]] + (self.rows.group_by is not None) + place[1] // self.per_line
        )

    def downward(self, cursor: Cursor, lines: int) -> Cursor:
        place, here = self.rows.place_of(cursor.task), self.line_of(cursor)
        if place is None or here is None:
            return cursor
        target = min(max(here + lines, 0), self.length - 1)
        if not self._at(target)[1].size:
            target += 1 if lines > 0 or target == 0 else -1
        tasks = self._at(target)[1]
        return cursor._replace(task=int(tasks[min(place[1] % self.per_line, len(tasks) - 1)]))

    def codes(self, task: int) -> bytes:
        if self.drawn[-1:] != [task]:
            self.drawn.append(task)
        return bytes(self._status[task].tobytes())

    def cells(self, task: int, codes: bytes, attempts: range, size: int) -> Line:
        pads = {1: "{}", 2: "{} ", 3: " {} "}[size]
        looks = [
            (pads.format(glyph), CELL_STYLES.get(code, "muted"))
            for code, glyph in enumerate(self.glyphs)
        ]
        line = [
            looks[code]
            for code in codes[attempts.start : attempts.stop].ljust(len(attempts), b"\0")
        ]
        for attempt, freshest in self.flashes.get(task, {}).items():
            if attempt in attempts and attempt < len(codes):
                line[attempt - attempts.start] = self.flash(
                    line[attempt - attempts.start], codes[attempt], freshest
                )
        if self.cursor and self.cursor.task == task and self.cursor.attempt in attempts:
            at = self.cursor.attempt - attempts.start
            line[at] = (line[at][0], "bold reverse text on background")
        return line

    def flash(self, cell: Span, code: int, freshest: bool) -> Span:
        colour = "pass" if code == PASS else "fail"
        return cell[
            0
        ], f"bold reverse {colour} on background" if freshest else f"bold text on {colour}/55"

    def _at(self, index: int) -> tuple[Group, Indices]:
        """The tasks on a line. There are none on a group's heading."""
        starts = self.starts()
        number = bisect.bisect_right(starts, index) - 1
        group = self.rows.groups[number]
        row = index - starts[number] - (group.name is not None)
        return group, group.tasks[max(row, 0) * self.per_line : (row + 1) * self.per_line]

    def _group_line(self, group: Group) -> Line:
        members, snapshot = self.rows.members(group), self.board.snapshot
        passes, fails = snapshot.figures.passes[members], snapshot.figures.fails[members]
        line: Line = [
            (f" {group.name} ", "bold accent"),
            (f" {percent(mean_rate(passes, passes + fails))} ", "bold"),
            (f" {count(len(members), 'task')}", "muted"),
        ]
        if flaky := int(snapshot.counts.flaky[members].sum()):
            line += [(" · ", "faint"), (f"{flaky} flaky", "flaky")]
        return on(fit(line, self.width), "surface")
