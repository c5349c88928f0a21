"""The overview shows the cards, the grid and the flips. Two more screens enlarge its panes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar, TypeVar

from textual import events
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal, Vertical

from passgrid.core.base.text import one_line
from passgrid.core.records.events import Slot
from passgrid.tui.documents.sections import outcome_line
from passgrid.tui.grid.conditions import width_wanted
from passgrid.tui.grid.layout import NOTED_SIGN, OVERRULED_SIGN
from passgrid.tui.grid.widget import Grid
from passgrid.tui.keys import key
from passgrid.tui.lines import Line
from passgrid.tui.screens.base import CampaignScreen, InnerScreen
from passgrid.tui.widgets.bars import Prompt
from passgrid.tui.widgets.canvas import Canvas
from passgrid.tui.widgets.cards import RERUN_SIGN, BaselineCard, RateCard, RepeatsCard, WorkersCard
from passgrid.tui.widgets.cost_plot import CostPlot
from passgrid.tui.widgets.leaderboard import LeaderboardPanel
from passgrid.tui.widgets.lists import FlipList, RunningList
from passgrid.tui.widgets.stop_card import StopCard

Choice = TypeVar("Choice")

_NARROW = 76  # Below this width, the flips go under the grid.
_NARROWEST_SIDE = 27
_WIDTH_FOR_A_PLOT = 130
_FILTER_HINT = "text, tag:NAME, FIELD:VALUE, mode:loop, is:flaky, is:noted; ! inverts"
_NEED_SEVERAL_TASKS = ("filter", "next_state", "next_order", "next_grouping", "wall")


class StatusLine(Canvas):
    """This line shows the trial under the cursor, or with no cursor, what the glyphs mean."""

    DEFAULT_CSS = "StatusLine { height: 1; }"

    def __init__(self, grid: Grid) -> None:
        super().__init__()
        self._grid = grid

    def depends_on(self) -> object:
        return self._grid.cursor, self._grid.wall, self.board.snapshot, self.board.frame // 2

    def draw(self, width: int, height: int) -> list[Line]:
        slot = None if self._grid.cursor is None else self._grid.slot
        if slot is None:
            return [self._legend()]
        return [self._trial_line(slot, width)]

    def _legend(self) -> Line:
        meanings = {"pass": "pass", "fail": "fail", "error": "no verdict", "running": "running"}
        if self.board.state.stalled:
            meanings["stalled"] = "stalled"
        if self._grid.wall:
            meanings["flaky"] = "flaky task"
        line: Line = [(" ", "")]
        for kind, meaning in meanings.items():
            colour = "flaky" if kind == "stalled" else kind
            line += [(f" {self.look.glyphs[kind][0]} ", colour), (f"{meaning} ", "muted")]
        if self.board.state.rounds_begun < len(self.board.state.plans):
            line += [(f" {RERUN_SIGN} ", "flaky"), ("reruns follow ", "muted")]
        if self.board.state.reviews:
            line.append((f" {NOTED_SIGN} noted  {OVERRULED_SIGN} overruled ", "muted"))
        line.append((" arrows move", "faint"))
        return line

    def _trial_line(self, slot: Slot, width: int) -> Line:
        board = self.board
        if running := board.state.running.get(slot):
            remark = running.latest
        else:
            note = board.state.note(slot)
            remark = " · ".join(board.state.review(slot).notes) or note.reason
            remark = remark or ", ".join(board.modes(slot)) or note.mode
        return [
            (f"  {board.short_label(slot, width // 2)}  ", "bold"),
            *outcome_line(board, self.look, slot, brief=bool(remark) and width < 120),
            (f"  {one_line(remark, width)}", ""),
        ]


class Overview(CampaignScreen):
    AUTO_FOCUS = "Grid"
    DEFAULT_CSS = """
    Overview #middle { height: 1fr; }
    Overview #cards > *, Overview #side { height: 100%; }
    Overview RateCard, Overview #standings { width: 1fr; }
    Overview LeaderboardPanel { height: 1fr; }
    Overview BaselineCard { height: 3; }
    Overview Grid { width: 1fr; height: 1fr; }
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
        key(
            "f",
            "next_state",
            "Show only flaky tasks, failing ones, unopened failures, and so on",
            "flaky",
        ),
        key(
            "o",
            "next_order",
            "Order as in the file, or by name, rate, flips, time or change",
            "order",
        ),
        key("w", "wall", "Switch between rows and the dense wall", "wall"),
        key("g", "next_grouping", "Group by a task field", "group"),
        key("z", "fold", "Fold or unfold the groups", "fold"),
        key("right_curly_bracket", "next_group(1)", "Go to the next group", "next group"),
        key("left_curly_bracket", "next_group(-1)", "Go to the previous group"),
        key("escape", "clear", "Clear the filter, then the cursor"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.is_grouped = False
        self._sized_for: object = None

    @property
    def slot(self) -> Slot | None:
        return super().slot or self.grid.slot

    @property
    def is_pointing_nowhere(self) -> bool:
        """Return whether the grid has no cursor, so that `slot` is only where it would appear."""
        return self.focused is self.grid and self.grid.cursor is None and len(self.board.names) > 1

    def compose_body(self) -> ComposeResult:
        self.grid = Grid(self.board)
        yield from self.compose_cards()
        with Horizontal(id="middle"):
            yield self.grid
            with Vertical(id="side"):
                yield FlipList()
                yield RunningList()
                yield WorkersCard()
        yield StatusLine(self.grid)
        yield Prompt(_FILTER_HINT, self.set_query)

    def compose_cards(self) -> ComposeResult:
        with Horizontal(id="cards"):
            yield RateCard()
            yield RepeatsCard()
            yield StopCard()
        with Horizontal(id="race"):
            with Vertical(id="standings"):
                yield LeaderboardPanel()
                yield StopCard()
            yield CostPlot()
        yield BaselineCard()

    def on_mount(self) -> None:
        self.update()

    def on_resize(self, event: events.Resize) -> None:
        self.update()

    def update(self) -> None:
        """Size the panes again, if anything that their sizes depend on has changed."""
        width, height = self.app.size
        state = self.board.state
        in_flight = not self.board.feed.over and state.origin.has_clock
        workers = None if state.workers is None else len(state.workers)
        # The grid of several conditions grows with the rounds, and the plot needs a cost.
        contents = len(state.plans), len(state.conditions), len(state.dropped), state.cost is None
        situation = (width, height, self.grid.wall, in_flight, workers, contents, state.rule)
        if situation == self._sized_for:
            return
        self._sized_for = situation
        self.size_cards(width, height)
        self.size_side(width, height)
        self.query_one(RunningList).display = in_flight and height >= 36 and width >= _NARROW
        self.query_one(WorkersCard).fit_within(height // 8)

    def size_cards(self, width: int, height: int) -> None:
        """Show one condition's cards, or a leaderboard, as no one rate stands for several."""
        has_several = len(self.board.state.conditions) > 1
        self.query_one("#cards").display = not has_several
        self.query_one("#race").display = has_several
        self.query_one(BaselineCard).display = self.board.baseline is not None
        if has_several:
            self._size_race(width, height)
            return
        least = 7 if self.board.baseline is None else 5  # The baseline's card needs room too.
        self.query_one("#cards").styles.height = _by_size(height, {0: least, 22: 7, 32: 9, 42: 12})
        self.query_one("#cards StopCard").styles.width = _by_size(width, {0: 22, 130: 28})
        repeats = self.query_one(RepeatsCard)
        repeats.display = width >= _NARROW
        repeats.styles.width = _by_size(width, {0: 24, 110: 32, 150: 52})

    def _size_race(self, width: int, height: int) -> None:
        stop_height = _by_size(height, {0: 1, 32: 4})
        self.query_one("#race StopCard").styles.height = stop_height
        most_rows = _by_size(height, {0: 3, 22: 6, 30: 10, 50: 16})
        lines = self.query_one(LeaderboardPanel).lines_wanted(most_rows)
        self.query_one("#race").styles.height = lines + stop_height
        plot = self.query_one(CostPlot)
        plot.display = width >= _WIDTH_FOR_A_PLOT and self.board.state.cost is not None
        plot.styles.width = width // 4
        plot.styles.height = "100%"

    def size_side(self, width: int, height: int) -> None:
        middle = self.query_one("#middle")
        side = self.query_one("#side")
        side_width = _by_size(width, {0: _NARROWEST_SIDE, 100: min(width * 3 // 10, 60)})
        if self.board.has_sides:  # The room goes first to what is being compared.
            side_width = min(side_width, width - width_wanted(self.board))
        side.display = not self.grid.wall and side_width >= _NARROWEST_SIDE
        if width < _NARROW:
            middle.styles.layout = "vertical"
            side.styles.width = "100%"
            side.styles.height = _by_size(height, {0: 4, 30: 8})
        else:
            middle.styles.layout = "horizontal"
            side.styles.width = max(side_width, _NARROWEST_SIDE)
            side.styles.height = "100%"

    def action_filter(self) -> None:
        self.query_one(Prompt).open(self.grid.rows.query)

    def action_next_state(self) -> None:
        self.grid.rows.state = _after(self.grid.rows.state, self.grid.rows.useful_states())
        self.grid.rearrange()

    def action_next_order(self) -> None:
        self.grid.rows.order = _after(self.grid.rows.order, self.grid.rows.useful_orders())
        self.grid.rearrange()

    def action_next_grouping(self) -> None:
        rows = self.grid.rows
        if not rows.group_fields:
            self.host.say("No task field to group by. Add a column, such as category.")
        self.grid.group_by(_after(rows.group_by, [None, *rows.group_fields]))
        self.is_grouped = rows.group_by is not None

    def action_fold(self) -> None:
        self.grid.fold()

    def action_next_group(self, step: int) -> None:
        self.grid.next_group(step)

    def action_wall(self) -> None:
        self.grid.wall = not self.grid.wall
        self.grid.focus()
        self.update()
        self.grid.repaint()

    def action_clear(self) -> None:
        rows = self.grid.rows
        if not rows.query and rows.state == "all":
            self.grid.cursor = None
        rows.query = ""
        rows.state = "all"
        self.grid.focus()
        self.grid.rearrange()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action in _NEED_SEVERAL_TASKS:
            return len(self.board.names) > 1
        if action in ("fold", "next_group"):
            return self.is_grouped
        return True

    def set_query(self, query: str) -> None:
        self.grid.rows.query = query.strip()
        self.grid.rearrange()


def _by_size(terminal_size: int, pane_sizes: dict[int, int]) -> int:
    """Choose a pane's size. Each key is the terminal's size from which its value applies."""
    return pane_sizes[max(start for start in pane_sizes if start <= terminal_size)]


def _after(current: Choice, choices: Sequence[Choice]) -> Choice:
    """Return the next choice, or after the last, the first."""
    return choices[(choices.index(current) + 1) % len(choices)]


class LeaderboardScreen(InnerScreen):
    """This screen gives all its room to the leaderboard and the plot."""

    AUTO_FOCUS = "LeaderboardPanel"
    DEFAULT_CSS = "LeaderboardScreen CostPlot { height: 1fr; }"

    def compose_body(self) -> ComposeResult:
        yield LeaderboardPanel()
        yield CostPlot()

    def update(self) -> None:
        has_costs = self.board.state.cost is not None
        self.query_one(CostPlot).display = has_costs
        table = self.query_one(LeaderboardPanel)
        most_rows = self.app.size.height // 2 - 2
        table.styles.height = table.lines_wanted(most_rows) if has_costs else "1fr"


class RunningScreen(InnerScreen):
    """This screen lists every running trial."""

    AUTO_FOCUS = "RunningList"
    DEFAULT_CSS = "RunningScreen RunningList { height: 1fr; }"

    def compose_body(self) -> ComposeResult:
        yield RunningList()
        yield WorkersCard()

    def update(self) -> None:
        self.query_one(WorkersCard).fit_within(self.app.size.height // 3)
