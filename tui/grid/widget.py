"""The grid as a widget: its cursor, its keys and its frame."""

from __future__ import annotations

from typing import ClassVar

from textual import events
from textual.binding import BindingType

from passgrid.core.base.text import count, one_line
from passgrid.core.vocabulary.events import Slot
from passgrid.tui.board import Board
from passgrid.tui.grid.layout import Cursor, Layout
from passgrid.tui.grid.ribbon import Ribbon
from passgrid.tui.grid.rows import Rows
from passgrid.tui.grid.table import Table
from passgrid.tui.grid.wall import Wall
from passgrid.tui.keys import key
from passgrid.tui.lines import Line, joined
from passgrid.tui.widgets.running import OpenTrial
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
        self.rows.arrange()
        self._names = board.names
        self.wall = False
        # Until the user moves, there is no cursor, and the view keeps to the newest attempts.
        self.cursor: Cursor | None = None
        self._arranged_for = board.snapshot
        self._left = 0
        self._in_view: list[int] = []
        self._extent = (0, 1, 1)

    @property
    def slot(self) -> Slot | None:
        self._keep_up_with_tasks()
        cursor = self._cursor_or_first()
        return cursor and Slot(self.board.condition, *cursor)

    def _keep_up_with_tasks(self) -> None:
        names, before, rows = self.board.names, self._names, self.rows
        if names is not before and names != before:
            self.rows = Rows(self.board, rows.query, rows.state, rows.order, rows.group_by)
            self.rows.arrange()
            self._in_view, name = [], self.cursor and before[self.cursor.task]
            self.cursor = (
                self.cursor._replace(task=names.index(name))
                if self.cursor and name in names
                else None
            )
        self._names = names

    def depends_on(self) -> object:
        self._keep_up_with_tasks()
        board = self.board
        in_view = board.state.status[board.condition, self._in_view].tobytes()
        return in_view, board.snapshot, board.frame, board.feed.over

    def tick(self) -> None:
        if self.rows.unfinished:
            self._rearrange(pin=True)
            self.repaint()
        super().tick()

    def heading(self) -> Line:
        rows, tasks = self.rows, len(self.board.names)
        if tasks == 1:
            return [("Attempts", "bold")]
        shown = (
            count(tasks, "task") if rows.count == tasks else f"{rows.count:,} of {tasks:,} tasks"
        )
        parts = [
            "" if rows.state == "all" else rows.state,
            f"/{one_line(rows.query, 24)}" if rows.query else "",
            "reading…" if rows.unfinished else "",
            "" if rows.order == "file" else f"by {rows.order}",
            f"per {one_line(rows.group_by, 20)}" if rows.group_by else "",
        ]
        return joined([[(shown, "bold")], *([(part, "accent")] for part in parts if part)])

    def scrolled(self) -> tuple[int, int, int]:
        return self._extent

    def body(self, width: int, height: int) -> list[Line]:
        if self.board.snapshot is not self._arranged_for and self.rows.is_live:
            self._rearrange(pin=True)
        self._arranged_for = self.board.snapshot
        layout = self._layout()
        self._left, heading = layout.left, layout.heading()
        shown, total = height - (heading is not None), layout.length
        newest = Cursor(0, len(self.board.state.plans)) if isinstance(layout, Ribbon) else None
        target = self.cursor or newest
        self.show(target and layout.line_of(target), shown, total)
        if self.top == 1 and self.rows.group_by and target and layout.line_of(target) == 1:
            self.top = 0
        self._extent = (self.top, shown, total)
        if not total:
            return [[], [(" No task matches. Esc clears the filter.", "muted")]]
        lines = [layout.line(index) for index in range(self.top, min(self.top + shown, total))]
        self._in_view = layout.drawn
        return lines if heading is None else [heading, *lines]

    def rearrange(self) -> None:
        """After the user changed the filter, the order or the groups."""
        self._rearrange(pin=False)
        self.repaint()

    def point_at(self, slot: Slot) -> None:
        if slot.condition == self.board.condition and self.rows.place_of(slot.task):
            self.cursor = Cursor(slot.task, slot.attempt)
            self.repaint()

    def move(self, lines: int) -> None:
        if cursor := self._cursor_or_first():
            revealing = self.cursor is None and abs(lines) == 1
            self.cursor = cursor if revealing else self._layout().downward(cursor, lines)

    def action_sideways(self, steps: int) -> None:
        if cursor := self._cursor_or_first():
            revealing = self.cursor is None and abs(steps) == 1
            self.cursor = cursor if revealing else self._layout().sideways(cursor, steps)
            self.repaint()

    def action_open(self) -> None:
        if slot := self.slot:
            self.post_message(OpenTrial(slot))

    def on_click(self, event: events.Click) -> None:
        layout, cursor = self._layout(), self._cursor_or_first()
        row = event.y - 1 - (layout.heading() is not None)
        inside = 0 <= row < min(self._extent[1], layout.length - self.top)
        if cursor and inside and (hit := layout.hit(event.x - 1, self.top + row, cursor)):
            self.cursor = hit
            self.repaint()
            if event.chain > 1:
                self.action_open()

    def _layout(self) -> Layout:
        width, height = self.inner_size
        if len(self.board.names) == 1:
            return Ribbon(self.rows, self.look, width, self.cursor, height)
        if self.wall:
            return Wall(self.rows, self.look, width, self.cursor, height)
        return Table(self.rows, self.look, width, self.cursor, self._left)

    def _cursor_or_first(self) -> Cursor | None:
        if self.cursor or not self.rows.groups:
            return self.cursor
        return Cursor(int(self.rows.groups[0].tasks[0]), self._left)

    def _rearrange(self, pin: bool) -> None:
        """The cursor keeps its task, and as far as scrolling allows, its line on the screen."""
        cursor = self.cursor
        before = cursor and self._layout().line_of(cursor)
        self.rows.arrange(cursor.task if cursor and pin else None)
        after = cursor and self._layout().line_of(cursor)
        if before is None or after is None:
            self.cursor, self.top = None, 0
        else:
            self.top += after - before
