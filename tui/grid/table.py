"""The usual layout: a row for each task, a column for each attempt."""

from __future__ import annotations

from passgrid.core.base.text import one_line
from passgrid.core.vocabulary.events import Slot
from passgrid.core.vocabulary.state import ERROR, FAIL
from passgrid.tui.grid.layout import Cursor, Layout, Standing
from passgrid.tui.grid.rows import Indices, Rows
from passgrid.tui.lines import Line, clip, clip_name, fit, interval_bar, on, short_span, width_of
from passgrid.tui.theme import Theme


class Table(Layout):
    def __init__(
        self, rows: Rows, look: Theme, width: int, cursor: Cursor | None, left: int
    ) -> None:
        super().__init__(rows, look, width, cursor)
        state = self.board.state
        attempts, planned = state.rule.attempts, len(state.plans)
        if self.board.feed.over:
            attempts = max(planned, 1)
        self._alpha = 1 - state.header.confidence
        self._digits = len(str(attempts))
        self._name = min(max(self.board.longest_name, 4), max(width // 4, 15), 48)
        self._bar = 7 if width < 70 else 12 if width < 100 else 16
        self._span = 8 if width >= 70 else 0
        fixed = self._name + 2 * self._digits + self._bar + self._span + 6
        room = max(width - fixed, 4)
        # With an early stop in sight, the attempts that may never run need not all be in view.
        likely = min(attempts, max(planned, 12)) if state.rule.may_stop_early else attempts
        self._size = 3 if 3 * likely <= room else 2 if 2 * planned <= room else 1
        wanted = max(likely, planned + 1) if state.rule.may_stop_early else attempts
        shown = min(attempts, -(-wanted // 4) * 4, room // self._size)
        if cursor is None:
            left = planned - shown
        else:
            left = min(max(left, cursor.attempt - shown + 1), cursor.attempt)
        self.left = max(min(left, attempts - shown), 0)
        self._attempts = range(self.left, self.left + shown)
        self._why = width - fixed - shown * self._size - 2

    def heading(self) -> Line:
        size, widest = self._size, len(str(self._attempts.stop))
        every = next(n for n in (1, 2, 5, 10, 10**9) if n * size > widest and (n, size) != (2, 1))
        ruler = [" "] * (len(self._attempts) * size)
        free = 0
        for at, attempt in enumerate(self._attempts):
            label = str(attempt + 1)
            start = at * size + (size == 3 and len(label) < 3)
            short = size > 1 and len(label) == 1
            if (short or at == 0 or (attempt + 1) % every == 0) and free <= start <= len(
                ruler
            ) - len(label):
                ruler[start : start + len(label)] = label
                free = start + len(label) + 1
        counts = 2 * self._digits + 2 + self._bar + self._span
        text = f" {clip('task', self._name)} {''.join(ruler)} {clip(' passed', counts)}"
        text += "  last failure" if self._why >= 14 else ""
        line: Line = []
        for attempt in self.board.snapshot.figures.round_check.odd_rounds:
            if attempt in self._attempts:
                at = self._name + 2 + (attempt - self.left) * size - width_of(line)
                line += [(text[:at], "muted"), ("!".center(size), "bold reverse fail")]
                text = text[at + size :]
        return [*line, (text, "muted")]

    def task_line(self, tasks: Indices) -> Line:
        task = int(tasks[0])
        codes = self.codes(task)
        standing = Standing.of(codes)
        interval = standing.interval(self._alpha)
        here = self.cursor is not None and self.cursor.task == task
        name_style = "bold flaky" if task in self.flashes else "" if standing.fails else "muted"
        line: Line = [
            ("▌" if here else " ", "accent"),
            (clip_name(self.board.names[task], self._name) + " ", "bold" if here else name_style),
            *self.cells(task, codes, self._attempts, self._size),
            (" ", ""),
            *standing.fraction(self._digits),
            (" ", ""),
            *interval_bar(standing.rate, interval, self._bar, standing.kind),
        ]
        if self._span:
            span = "" if standing.rate is None else f"{short_span(interval)}%"
            line.append((f"{span:>{self._span}}", "muted"))
        if self._why >= 14 and (last := max(codes.rfind(FAIL), codes.rfind(ERROR))) >= 0:
            note = self.board.state.note(Slot(self.board.condition, task, last))
            line.append(("  " + one_line(note.reason or note.mode, self._why), "muted"))
        return on(fit(line, self.width), "accent/16") if here else line

    def hit(self, x: int, index: int, cursor: Cursor) -> Cursor | None:
        tasks = self._at(index)[1]
        if not tasks.size:
            return None
        column = (x - self._name - 2) // self._size
        attempt = self._attempts[column] if 0 <= column < len(self._attempts) else cursor.attempt
        return self.sideways(Cursor(int(tasks[0]), attempt), 0)
