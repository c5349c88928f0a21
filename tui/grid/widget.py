"""The grid's widget handles its cursor, its keys and its frame."""

from __future__ import annotations

from dataclasses import replace
from typing import ClassVar

from textual import events
from textual.binding import BindingType

from passgrid.core.base.text import count, one_line
from passgrid.core.records.events import Slot
from passgrid.tui.board import Board
from passgrid.tui.grid.conditions import side_by_side
from passgrid.tui.grid.layout import Cursor, Layout
from passgrid.tui.grid.layouts import RibbonLayout, TableLayout, WallLayout
from passgrid.tui.grid.rows import RowGroup, Rows
from passgrid.tui.host import OpenTrial
from passgrid.tui.keys import key
from passgrid.tui.lines import Line, joined, width_of
from passgrid.tui.widgets.canvas import Extent
from passgrid.tui.widgets.scroller import FAR, Scroller


class Grid(Scroller):
    BINDINGS: ClassVar[list[BindingType]] = [
        key("enter", "open", "Open the trial under the cursor", "open"),
        key("left,h", "sideways(-1)", "Left"),
        key("right,l", "sideways(1)", "Right"),
        key("circumflex_accent", f"sideways({-FAR})", "To the first attempt"),
        key("dollar_sign", f"sideways({FAR})", "To the last attempt"),
    ]
    padding = 0

    def __init__(self, board: Board) -> None:
        super().__init__()
        self.rows = Rows(board)
        if board.baseline is not None:
            self.rows.order = "change"  # A task that fell must not lie out of view.
        self.rows.arrange()
        self.wall = False
        # Until the user moves, there is no cursor, and the view keeps to the newest attempts.
        self.cursor: Cursor | None = None
        self._task_names = board.names
        self._arranged_for = self._basis()
        # These hold what the last repaint showed.
        self._first_attempt = 0
        self._legend = ""
        self._tasks_in_view: list[int] = []
        self._extent = Extent(first=0, shown=1, total=1)

    @property
    def slot(self) -> Slot | None:
        self._keep_up_with_tasks()
        cursor = self._cursor_or_first()
        if cursor is None:
            return None
        return Slot(self.board.condition, cursor.task, cursor.attempt)

    def depends_on(self) -> object:
        self._keep_up_with_tasks()
        board = self.board
        # Results in view show at once, without waiting for the next snapshot.
        in_view = board.state.status[:, self._tasks_in_view].tobytes()
        return in_view, self._basis(), board.frame, board.feed.over, board.modes_put_off

    def _basis(self) -> object:
        """Return what the choice and the order of the rows may depend on."""
        return self.rows.board.snapshot, len(self.rows.board.opened)

    def tick(self) -> None:
        if self.rows.unfinished:
            self._rearrange(pin=True)
            self.repaint()
        super().tick()

    def heading(self) -> Line:
        rows = self.rows
        tasks = len(self.board.names)
        if tasks == 1:
            return [("Attempts", "bold"), *self.board.scope()]
        shown = count(tasks, "task")
        if rows.count != tasks:
            shown = f"{rows.count:,} of {tasks:,} tasks"
        parts: list[Line] = [[(shown, "bold"), *(self.board.scope() if self.wall else [])]]
        if quarantined := len(self.board.state.quarantined):
            parts.append([(f"{quarantined:,} quarantined", "muted")])
        parts += [[(choice, "accent")] for choice in self._choices_in_effect()]
        return joined(parts)

    def note(self) -> Line:
        """Count the tasks that always pass, are flaky and never pass, in all finished trials."""
        if len(self.board.names) == 1:
            return []
        if self.board.has_sides and not self.wall:
            return [(self._legend, "muted")] if self._legend else []
        counts = self.board.snapshot.counts
        in_rate = self.board.state.tasks_in_rate
        kinds = (
            ("pass", counts.never_failed, "no failure"),
            ("flaky", counts.flaky, "flaky"),
            ("fail", counts.never_passed, "no pass"),
        )
        parts = [
            [
                (f"{self.look.glyphs[kind]} {int(tasks[:in_rate].sum()):,}", kind),
                (f" {words}", "muted"),
            ]
            for kind, tasks, words in kinds
        ]
        if width_of(self.heading()) + width_of(joined(parts, (" ", ""))) > self.size.width - 8:
            parts = parts[1:]
        return joined(parts, (" ", ""))

    def scrolled(self) -> Extent:
        return self._extent

    def body(self, width: int, height: int) -> list[Line]:
        if self._basis() != self._arranged_for and self.rows.is_live:
            self._rearrange(pin=True)
        self._arranged_for = self._basis()
        layout = self._make_layout()
        layout.has_focus = self.has_focus
        self._first_attempt = layout.first_attempt
        self._legend = layout.legend()
        lines = []
        titles = layout.column_titles()
        if titles is not None:
            lines.append(titles)
        shown = height - len(lines)
        total = layout.length
        self._scroll_to_cursor(layout, shown, total)
        self._extent = Extent(self.top, shown, total)
        if not total:
            return [[], [(" No task matches. Esc clears the filter.", "muted")]]
        lines += [layout.line(index) for index in range(self.top, min(self.top + shown, total))]
        self._tasks_in_view = layout.drawn
        return lines

    def rearrange(self) -> None:
        """Arrange the rows after the user has changed the filter, the order or the groups."""
        self._rearrange(pin=False)
        self.repaint()

    def point_at(self, slot: Slot) -> None:
        """Put the cursor on a trial, if the grid shows it."""
        self.board.show_condition(slot.condition)
        if self.rows.place_of(slot.task):
            self.cursor = Cursor(slot.task, slot.attempt)
            self.repaint()

    def move(self, lines: int) -> None:
        cursor = self._cursor_or_first()
        if cursor is None:
            return
        if not self._only_reveals_cursor(lines):
            cursor = self._make_layout(cursor).downward(cursor, lines)
        self.cursor = cursor
        self.board.show_condition(self.board.condition)  # It must not change under the cursor.

    def group_by(self, field: str | None) -> None:
        """Group the rows. The groups start folded if they would not all be in view."""
        self.rows.group_by = field
        self.rows.is_folded = False
        self._rearrange(pin=False)
        if field is not None and not self.wall:
            self.rows.is_folded = self._make_layout().length >= self.inner_size.height
        self.repaint()

    def fold(self) -> None:
        """Fold or unfold the groups. Folding clears the cursor, which would hold one open."""
        self.rows.is_folded = not self.rows.is_folded
        if self.rows.is_folded:
            self.cursor = None
        self.repaint()

    def next_group(self, step: int) -> None:
        place = self.cursor and self.rows.place_of(self.cursor.task)
        if groups := self.rows.groups:
            self._enter(groups[(place.group + step) % len(groups) if place else 0])

    def _enter(self, group: RowGroup) -> None:
        """Put the cursor on a group's first task, and scroll to its heading."""
        self.cursor = Cursor(int(group.tasks[0]), self._first_attempt)
        line = self._cursor_line() or 0
        if not self.top < line < self.top + self._extent.shown // 2:
            self.top = max(line - 1, 0)
        self.repaint()

    def action_sideways(self, steps: int) -> None:
        cursor = self._cursor_or_first()
        if cursor is None:
            return
        if not self._only_reveals_cursor(steps):
            cursor = self._make_layout(cursor).sideways(cursor, steps)
        self.cursor = cursor
        self.repaint()

    def action_open(self) -> None:
        if slot := self.slot:
            self.post_message(OpenTrial(slot))

    def on_click(self, event: events.Click) -> None:
        layout = self._make_layout()
        cursor = self._cursor_or_first()
        # The frame takes the first column and the first line.
        x = event.x - 1
        row = event.y - 1
        if layout.column_titles() is not None:
            row -= 1
        rows_in_view = min(self._extent.shown, layout.length - self.top)
        if cursor is None or not 0 <= row < rows_in_view:
            return
        if group := layout.folded_group_on(self.top + row):
            self._enter(group)
            return
        clicked = layout.hit(x, self.top + row, cursor)
        if clicked is None:
            return
        self.cursor = clicked
        self.repaint()
        if event.chain > 1:
            self.action_open()

    def _make_layout(self, cursor: Cursor | None = None) -> Layout:
        """Lay the rows out for the grid's cursor, or for another that is about to appear."""
        width, height = self.inner_size
        common = self.rows, self.look, width, cursor or self.cursor
        if len(self.board.names) == 1:
            return RibbonLayout(*common, height)
        if self.wall:
            return WallLayout(*common, height)
        if self.board.has_sides:
            return side_by_side(*common, height, self._first_attempt)
        return TableLayout(*common, self._first_attempt)

    def _choices_in_effect(self) -> list[str]:
        rows = self.rows
        choices = []
        if rows.state != "all":
            choices.append(rows.state)
        if rows.query:
            choices.append(f"/{one_line(rows.query, 24)}")
        if rows.unfinished:
            choices.append("reading…")
        if rows.order != "file":
            choices.append(f"by {rows.order}")
        if rows.group_by:
            choices.append(f"per {one_line(rows.group_by, 20)}")
        return choices

    def _scroll_to_cursor(self, layout: Layout, shown: int, total: int) -> None:
        line = None
        if self.cursor is not None:
            line = layout.line_of(self.cursor)
        elif isinstance(layout, RibbonLayout):
            newest = Cursor(task=0, attempt=len(self.board.state.plans))
            line = layout.line_of(newest)
        self.keep_in_view(line, shown, total)
        if line == self.top == 1 and self.rows.groups[0].name is not None:
            self.top = 0  # On the first task, show its group's heading too.

    def _cursor_or_first(self) -> Cursor | None:
        """Return the cursor or where it will appear, or None if no task is shown."""
        if self.cursor or not self.rows.groups:
            return self.cursor
        return Cursor(int(self.rows.groups[0].tasks[0]), self._first_attempt)

    def _only_reveals_cursor(self, steps: int) -> bool:
        """Return whether this is the first arrow key, which only shows the cursor."""
        return self.cursor is None and abs(steps) == 1

    def _cursor_line(self) -> int | None:
        if self.cursor is None:
            return None
        return self._make_layout().line_of(self.cursor)

    def _rearrange(self, pin: bool) -> None:
        """Arrange the rows. The cursor keeps its task and, if it can, its line on the screen."""
        line_before = self._cursor_line()
        self.rows.arrange(pinned=self.cursor.task if pin and self.cursor else None)
        line_after = self._cursor_line()
        if line_before is None or line_after is None:
            self.cursor = None
            self.top = 0
        else:
            self.top += line_after - line_before

    def _keep_up_with_tasks(self) -> None:
        """Start afresh if the list of tasks has changed, as another tool's does while it runs."""
        old_names = self._task_names
        names = self._task_names = self.board.names
        if names is old_names or names == old_names:
            return
        self.rows = replace(self.rows, groups=[])  # The choices stay, and the caches go.
        self.rows.arrange()
        self._tasks_in_view = []
        if self.cursor is None:
            return
        name = old_names[self.cursor.task]
        if name in names:
            self.cursor = Cursor(names.index(name), self.cursor.attempt)
        else:
            self.cursor = None
