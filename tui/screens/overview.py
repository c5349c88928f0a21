"""The first screen: the cards, the grid and the flips."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar, TypeVar

from textual import events
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal, Vertical

from passgrid.core.base.text import one_line
from passgrid.core.vocabulary.events import Slot
from passgrid.tui.documents import outcome_line
from passgrid.tui.grid.rows import ORDERS, STATES
from passgrid.tui.grid.widget import Grid
from passgrid.tui.keys import key
from passgrid.tui.lines import Line
from passgrid.tui.screens.base import CampaignScreen
from passgrid.tui.widgets.canvas import Canvas
from passgrid.tui.widgets.cards import ConditionsCard, RateCard, RepeatsCard, StopCard
from passgrid.tui.widgets.flips import FlipList
from passgrid.tui.widgets.prompt import Prompt
from passgrid.tui.widgets.running import RunningList
from passgrid.tui.widgets.workers import WorkersCard

Choice = TypeVar("Choice")


class StatusLine(Canvas):
    """The trial under the cursor, or with no cursor, what the glyphs mean."""

    DEFAULT_CSS = "StatusLine { height: 1; }"

    def __init__(self, grid: Grid) -> None:
        super().__init__()
        self._grid = grid

    def depends_on(self) -> object:
        return self._grid.cursor, self._grid.wall, self.board.snapshot, self.board.frame // 2

    def draw(self, width: int, height: int) -> list[Line]:
        board, grid = self.board, self._grid
        if grid.cursor is None or (slot := grid.slot) is None:
            words = {"pass": "pass", "fail": "fail", "error": "no verdict", "running": "running"}
            words |= {"flaky": "flaky task"} if grid.wall else {}
            line: Line = [(" ", "")]
            for kind, word in words.items():
                line += [(f" {self.look.glyphs[kind][0]} ", kind), (f"{word} ", "muted")]
            return [[*line, (" arrows move", "faint")]]
        running, note = board.state.running.get(slot), board.state.note(slot)
        why = running.latest if running else note.reason or note.mode
        label = (f"  {one_line(board.label(slot), width // 2)}  ", "bold")
        return [
            [
                label,
                *outcome_line(board, self.look, slot, bool(why) and width < 120),
                (f"  {one_line(why, width)}", ""),
            ]
        ]


class Overview(CampaignScreen):
    AUTO_FOCUS = "Grid"
    DEFAULT_CSS = """
    Overview #middle { height: 1fr; }
    Overview #cards > *, Overview Grid, Overview #side { height: 100%; }
    Overview RateCard, Overview Grid { width: 1fr; }
    Overview FlipList { height: 3fr; }
    Overview RunningList { height: 2fr; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        key(
            "slash",
            "filter",
            "Filter by text, tag:NAME, FIELD:VALUE, mode:NAME or is:STATE; ! inverts",
            "filter",
        ),
        key("f", "next_state", "Show all, flaky, failing, errored or running tasks", "flaky"),
        key("o", "next_order", "Order as in the file, or by name, rate, flips or time", "order"),
        key("w", "wall", "Switch between rows and the dense wall", "wall"),
        key("g", "next_grouping", "Group by a task field", "group"),
        key("escape", "clear", "Clear the filter, then the cursor"),
    ]

    @property
    def slot(self) -> Slot | None:
        return super().slot or self.grid.slot

    def compose_body(self) -> ComposeResult:
        self.grid = Grid(self.board)
        with Horizontal(id="cards"):
            yield RateCard()
            yield RepeatsCard()
            yield StopCard()
        yield ConditionsCard()
        with Horizontal(id="middle"):
            yield self.grid
            with Vertical(id="side"):
                yield FlipList()
                yield RunningList()
                yield WorkersCard()
        yield StatusLine(self.grid)
        yield Prompt("text, tag:NAME, FIELD:VALUE, mode:loop, is:flaky; ! inverts", self.set_query)

    def on_mount(self) -> None:
        self._shape: object = None
        self.update()

    def on_resize(self, event: events.Resize) -> None:
        self.update()

    def update(self) -> None:
        width, height = self.app.size
        in_flight = not self.board.feed.over and self.board.state.origin.has_clock
        workers = self.board.state.workers
        if (
            shape := (width, height, self.grid.wall, in_flight, workers and len(workers))
        ) == self._shape:
            return
        self._shape = shape
        narrow, state = width < 76, self.board.state
        conditions = self.query_one(ConditionsCard)
        conditions.display = len(state.conditions) > 1 or bool(state.header.baseline)
        conditions.styles.height = min(len(state.conditions), height // 4 + 1) + 2
        self.query_one("#cards").styles.height = 7 if height < 32 else 9 if height < 42 else 12
        self.query_one(RepeatsCard).display = not narrow
        self.query_one(RepeatsCard).styles.width = 24 if width < 110 else 32 if width < 150 else 48
        self.query_one(StopCard).styles.width = 22 if width < 130 else 28
        side = self.query_one("#side")
        side.display = not self.grid.wall
        self.query_one("#middle").styles.layout = "vertical" if narrow else "horizontal"
        side.styles.width = "100%" if narrow else 27 if width < 100 else min(width * 3 // 10, 60)
        side.styles.height = (4 if height < 30 else 8) if narrow else "100%"
        self.grid.styles.height = "1fr"
        self.query_one(WorkersCard).show_in(height // 8)
        self.query_one(RunningList).display = in_flight and height >= 36 and not narrow

    def action_filter(self) -> None:
        self.query_one(Prompt).open(self.grid.rows.query)

    def action_next_state(self) -> None:
        self.grid.rows.state = _after(self.grid.rows.state, STATES)
        self.grid.rearrange()

    def action_next_order(self) -> None:
        self.grid.rows.order = _after(self.grid.rows.order, ORDERS)
        self.grid.rearrange()

    def action_next_grouping(self) -> None:
        rows = self.grid.rows
        if not rows.group_fields:
            self.campaign_app.say("No task field to group by. Add a column, such as category.")
        rows.group_by = _after(rows.group_by, [None, *rows.group_fields])
        self.grid.rearrange()

    def action_wall(self) -> None:
        self.grid.wall = not self.grid.wall
        self.grid.focus()
        self.update()
        self.grid.repaint()

    def action_clear(self) -> None:
        rows = self.grid.rows
        if not rows.query and rows.state == "all":
            self.grid.cursor = None
        rows.query, rows.state = "", "all"
        self.grid.focus()
        self.grid.rearrange()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        about_rows = action in ("filter", "next_state", "next_order", "next_grouping", "wall")
        return not about_rows or len(self.board.names) > 1

    def set_query(self, query: str) -> None:
        self.grid.rows.query = query.strip()
        self.grid.rearrange()


def _after(current: Choice, choices: Sequence[Choice]) -> Choice:
    return choices[(choices.index(current) + 1) % len(choices)]
