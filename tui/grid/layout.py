"""The grid's layouts share this code for lines, groups, the cursor and the attempts' cells."""

from __future__ import annotations

import bisect
import math
from typing import NamedTuple

from passgrid.core.analysis.stats.figures import mean_rate
from passgrid.core.base.text import count, one_line
from passgrid.core.base.units import clamp, percent
from passgrid.core.records.events import Slot
from passgrid.core.records.state import ERROR, FAIL, NAMES, PASS, PENDING, REVIVED, RUNNING, STALLED
from passgrid.tui.board import BASELINE
from passgrid.tui.grid.rows import Indices, RowGroup, Rows
from passgrid.tui.lines import Line, Span, Standing, cell_style, clip_name, fit, meter, on, width_of
from passgrid.tui.theme import Theme
from passgrid.tui.widgets.scroller import CURSOR_BACKGROUND, FAR

NARROWEST_REASON = 14
NOTED_SIGN = "'"
OVERRULED_SIGN = "°"
_CELL_FORMATS = {1: "{}", 2: "{} ", 3: " {} "}  # The keys are cell widths.
_CELL_STYLES = [cell_style(code) for code in range(len(NAMES))]
_PENDING_BYTE = bytes([PENDING])


class Cursor(NamedTuple):
    task: int
    attempt: int


class Layout:
    """A layout arranges one frame's rows in lines of `per_line` tasks, under group headings."""

    per_line = 1
    first_attempt = 0  # This is the leftmost attempt in view.
    has_focus = True

    def __init__(self, rows: Rows, look: Theme, width: int, cursor: Cursor | None) -> None:
        self.rows = rows
        self.board = rows.board
        self.look = look
        self.width = width
        self.cursor = cursor
        self.drawn: list[int] = []  # These tasks' attempts have been read.
        self.flashes = self.board.flashes()
        self.glyphs = [look.glyphs[name] for name in NAMES]  # A status code is the index.
        spinner = self.glyphs[RUNNING]
        self.glyphs[RUNNING] = self.glyphs[REVIVED] = spinner[self.board.frame % len(spinner)]
        self._status = self.board.state.status
        self._reviewed = self.board.snapshot.reviewed
        place = rows.place_of(cursor.task) if cursor and rows.is_folded else None
        self._open_group = place.group if place else None

    @property
    def length(self) -> int:
        """Return the number of lines, not counting the column titles."""
        return self._group_starts()[-1]

    def column_titles(self) -> Line | None:
        return None

    def legend(self) -> str:
        """Return what the layout's own signs mean, for the frame."""
        return ""

    def line(self, index: int) -> Line:
        group, tasks = self._locate(index)
        if tasks.size:
            return self.task_line(tasks)
        return self._group_heading(group)

    def task_line(self, tasks: Indices) -> Line:
        raise NotImplementedError

    def hit(self, x: int, index: int, cursor: Cursor) -> Cursor | None:
        """Return where a click at column `x` puts the cursor, or None if it hits nothing."""
        raise NotImplementedError

    def sideways(self, cursor: Cursor, steps: int) -> Cursor:
        """Return the cursor after a move to the right, or to the left if `steps` is negative."""
        return self.cursor_at(cursor.task, cursor.attempt + steps)

    def downward(self, cursor: Cursor, lines: int) -> Cursor:
        """Return the cursor after a move down, or up if `lines` is negative."""
        place = self.rows.place_of(cursor.task)
        current = self.line_of(cursor)
        if place is None or current is None:
            return cursor
        target = clamp(current + lines, 0, self.length - 1)
        group, tasks = self._locate(target)
        if not tasks.size and lines < 0 and target and not self._is_folded(group):
            group, tasks = self._locate(target - 1)  # Step over the heading of the cursor's group.
        if not tasks.size:  # The cursor enters this group, which opens if it was folded.
            from_below = -FAR < lines < 0 and group is not self.rows.groups[place.group]
            task = group.tasks[-1 if from_below or lines >= FAR else 0]
            return Cursor(int(task), cursor.attempt)
        column = min(place.position % self.per_line, len(tasks) - 1)
        return Cursor(int(tasks[column]), cursor.attempt)

    def cursor_at(self, task: int, attempt: int) -> Cursor:
        """Return a cursor on this attempt, or on the nearest one whose round has begun."""
        return Cursor(task, clamp(attempt, 0, len(self.board.state.plans) - 1))

    def cursor_on(self, task: int) -> Cursor:
        """Return a cursor on the task's latest failure, or else on its latest attempt."""
        codes = self.codes(task).rstrip(_PENDING_BYTE)
        if FAIL in codes:
            return Cursor(task, codes.rfind(FAIL))
        return Cursor(task, max(len(codes) - 1, 0))

    def has_cursor(self, task: int) -> bool:
        return self.cursor is not None and self.cursor.task == task

    def line_of(self, cursor: Cursor) -> int | None:
        place = self.rows.place_of(cursor.task)
        if place is None:
            return None
        first_line = self._group_starts()[place.group]
        first_line += _heading_lines(self.rows.groups[place.group])
        return first_line + place.position // self.per_line

    def tasks_on(self, index: int) -> Indices:
        """Return the tasks on a line. There are none on a group's heading."""
        _, tasks = self._locate(index)
        return tasks

    def folded_group_on(self, index: int) -> RowGroup | None:
        if not self.rows.is_folded:
            return None
        group, _ = self._locate(index)
        return group if self._is_folded(group) else None

    def codes(self, task: int, condition: int | None = None) -> bytes:
        """Return a task's status codes, one for each attempt. The task is noted as drawn."""
        if not self.drawn or self.drawn[-1] != task:
            self.drawn.append(task)
        if condition is None:
            condition = self.board.condition
        if condition == BASELINE and self.board.baseline is not None:
            return bytes(self.board.baseline[task].tobytes())
        return bytes(self._status[condition, task].tobytes())

    def cells(
        self,
        task: int,
        codes: bytes,
        attempts: range,
        cell_width: int,
        condition: int | None = None,
    ) -> Line:
        """Return a span for each attempt, with the reviews, the flashes and the cursor."""
        if condition is None:
            condition = self.board.condition
        texts = map(_CELL_FORMATS[cell_width].format, self.glyphs)
        cell_of_code = list(zip(texts, _CELL_STYLES, strict=True))
        shown = codes[attempts.start : attempts.stop].ljust(len(attempts), _PENDING_BYTE)
        line = [cell_of_code[code] for code in shown]
        for attempt, is_overruled in self._reviewed.get((condition, task), {}).items():
            if attempt in attempts:
                text, style = line[attempt - attempts.start]
                if cell_width > 1:
                    text = text[:-1] + (OVERRULED_SIGN if is_overruled else NOTED_SIGN)
                line[attempt - attempts.start] = text, f"underline {style}"
        if condition != self.board.condition:
            return line
        for attempt, is_freshest in self.flashes.get(task, {}).items():
            if attempt in attempts and attempt < len(codes):
                _restyle(line, attempt - attempts.start, _flash_style(codes[attempt], is_freshest))
        if self.cursor and self.cursor.task == task and self.cursor.attempt in attempts:
            _restyle(line, self.cursor.attempt - attempts.start, "bold reverse text on background")
        return line

    def with_edges(self, cells: Line, codes: bytes, attempts: range) -> Line:
        """Put a gap on each side of the cells, or an arrow where attempts are out of view."""
        before = "‹" if any(codes[: attempts.start]) else " "
        after = "›" if any(codes[attempts.stop :]) else " "
        return [(before, "muted"), *cells, (after, "muted")]

    def summary(self, codes: bytes) -> Span:
        """Return one glyph for all of a task's attempts."""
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

    def attempts_in_view(self, first_before: int, shown: int, total: int) -> range:
        """Return the attempts to show. They scroll from `first_before` only when they must."""
        if self.cursor is None:
            first = self.board.state.rounds_begun - shown
        else:
            first = clamp(first_before, self.cursor.attempt - shown + 1, self.cursor.attempt)
        self.first_attempt = clamp(first, 0, total - shown)
        return range(self.first_attempt, self.first_attempt + shown)

    def highlighted(self, task: int, line: Line, width: int) -> Line:
        """Give a task's line the cursor's background, if the cursor is on the task."""
        return on(fit(line, width), CURSOR_BACKGROUND) if self.has_cursor(task) else line

    def name_spans(self, task: int, width: int, has_failed: bool) -> Line:
        """Return the cursor's mark and the task's name."""
        style = "" if has_failed else "muted"
        if self.has_cursor(task):
            style = "bold"
        elif task in self.flashes:
            style = "bold flaky"
        mark = "▌" if self.has_cursor(task) and self.has_focus else " "
        return [(mark, "accent"), (self.board.short_tasks.at(task, width), style)]

    def last_failure(self, task: int, codes: bytes, width: int) -> Line:
        """Return the reason for the task's latest failure or error, or without one, its mode."""
        attempt = max(codes.rfind(FAIL), codes.rfind(ERROR))
        if attempt < 0:
            return []
        slot = Slot(self.board.condition, task, attempt)
        note = self.board.state.note(slot)
        text = note.reason or ", ".join(self.board.modes(slot)) or note.mode
        return [("  " + one_line(text, width), "muted")]

    def _is_folded(self, group: RowGroup) -> bool:
        """Return whether a group shows only its heading. The cursor's group is always open."""
        if not self.rows.is_folded or group.name is None:
            return False
        return self._open_group is None or group is not self.rows.groups[self._open_group]

    def _group_starts(self) -> list[int]:
        """Return each group's first line, and then the number of lines."""
        starts = [0]
        for group in self.rows.groups:
            task_lines = (
                0 if self._is_folded(group) else math.ceil(len(group.tasks) / self.per_line)
            )
            starts.append(starts[-1] + _heading_lines(group) + task_lines)
        return starts

    def _locate(self, index: int) -> tuple[RowGroup, Indices]:
        """Return the group that a line belongs to, and the tasks on the line."""
        starts = self._group_starts()
        number = bisect.bisect_right(starts, index) - 1
        group = self.rows.groups[number]
        row = index - starts[number] - _heading_lines(group)
        if row < 0:
            return group, group.tasks[:0]
        return group, group.tasks[row * self.per_line : (row + 1) * self.per_line]

    def _group_heading(self, group: RowGroup) -> Line:
        members = self.rows.members(group)
        snapshot = self.board.snapshot
        counts = snapshot.counts if group.is_quarantined else snapshot.figures
        passes = counts.passes[members]
        rate = mean_rate(passes, passes + counts.fails[members])
        colour = "muted" if group.is_quarantined else "accent"
        name_width = min(
            max(len(each.name or "") for each in self.rows.groups), self.width * 3 // 7
        )
        line: Line = [
            (" ▸ " if self._is_folded(group) else " ▾ ", "muted"),
            (clip_name(group.name or "", name_width), f"bold {colour}"),
            *self.board.scope(),
            (f" {percent(rate):>6} ", "bold"),
        ]
        if self.width >= 70:
            line += [*meter(rate or 0, 16, colour), (" ", "")]
        line.append((f" {count(len(members), 'task')}", "muted"))
        if flaky := int(snapshot.counts.flaky[members].sum()):
            line += [(" · ", "faint"), (f"{flaky} flaky", "flaky")]
        remark = " · outside the rate"
        if group.is_quarantined and width_of(line) + len(remark) <= self.width:
            line.append((remark, "muted"))
        return on(fit(line, self.width), "surface")


def round_up(number: int, multiple: int) -> int:
    return math.ceil(number / multiple) * multiple


def _heading_lines(group: RowGroup) -> int:
    return 0 if group.name is None else 1


def _flash_style(code: int, is_freshest: bool) -> str:
    colour = "pass" if code == PASS else "fail"
    if is_freshest:
        return f"bold reverse {colour} on background"
    return f"bold text on {colour}/55"


def _restyle(line: Line, index: int, style: str) -> None:
    text, _ = line[index]
    line[index] = (text, style)
