"""These are the base classes of a campaign's screens."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import ClassVar, cast

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.screen import Screen

from passgrid.core.base.errors import PassgridError
from passgrid.core.base.text import count
from passgrid.core.records.events import Slot
from passgrid.tui import outside
from passgrid.tui.board import Board
from passgrid.tui.host import CampaignHost
from passgrid.tui.keys import key
from passgrid.tui.screens.dialogs import InputDialog
from passgrid.tui.widgets.bars import Banner, Footer, Prompt, Timeline
from passgrid.tui.widgets.pager import Pager


class CampaignScreen(Screen[None], inherit_bindings=False):
    DEFAULT_CSS = "CampaignScreen { overflow: hidden; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        key("tab", "app.focus_next", "Next pane"),
        key("shift+tab", "app.focus_previous", "Previous pane"),
    ]

    @property
    def host(self) -> CampaignHost:
        return cast(CampaignHost, self.app)

    @property
    def board(self) -> Board:
        return self.host.board

    @property
    def slot(self) -> Slot | None:
        """Return the trial that the user points at. Widgets that list trials have a `slot` too."""
        return getattr(self.focused, "slot", None)

    def compose(self) -> ComposeResult:
        yield self.host.header()
        yield Banner()
        yield from self.compose_body()
        if self.board.replay:
            yield Timeline(self.board.replay)
        yield Footer()

    def compose_body(self) -> ComposeResult:
        raise NotImplementedError

    def update(self) -> None:
        """Update the screen. The app calls this each frame, before it ticks the widgets."""


class InnerScreen(CampaignScreen):
    """This screen is opened from another, and Esc closes it."""

    BINDINGS: ClassVar[list[BindingType]] = [key("escape", "back", "Back", "back")]

    def action_back(self) -> None:
        self.app.pop_screen()


class ReadingScreen(InnerScreen):
    """This screen shows one document. A subclass loads it, in `update` if it can change."""

    AUTO_FOCUS = "Pager"
    DEFAULT_CSS = "ReadingScreen Pager { height: 1fr; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        key("slash", "search", "Search, in folded text too", "search"),
        key("n", "match(1)", "Next match"),
        key("N", "match(-1)", "Previous match"),
    ]
    has_cursor = False

    def __init__(self) -> None:
        super().__init__()
        self.pager = Pager(self.has_cursor)

    def compose_body(self) -> ComposeResult:
        yield self.pager
        yield Prompt("text to find; then n and N step through the matches", self.search)

    def on_mount(self) -> None:
        self.update()

    def search(self, query: str) -> None:
        self.pager.search(query)

    def action_search(self) -> None:
        self.query_one(Prompt).open("")

    def action_match(self, step: int) -> None:
        self.pager.next_match(step)

    def action_back(self) -> None:
        if self.pager.searching:
            self.pager.search("")
        else:
            super().action_back()


class FoldingScreen(ReadingScreen):
    """This screen shows a document of numbered parts, such as steps, with a cursor."""

    BINDINGS: ClassVar[list[BindingType]] = [
        key("enter", "unfold", "Unfold, unfold fully, or fold. On a suspect, go there", "unfold"),
        key("z", "unfold_all", "Unfold or fold everything"),
        key("right_curly_bracket", "next_step(1)", "Next step or file, unfolded", "next step"),
        key("left_curly_bracket", "next_step(-1)", "Previous step or file, unfolded"),
        key("g", "ask_for_step", "Go to a step or file by its number", "go to step"),
        key("Y", "copy_part", "Copy what is under the cursor"),
        key("o", "page_part", "Open what is under the cursor in $PAGER"),
    ]
    has_cursor = True
    noun = "step"

    def step_count(self) -> int:
        raise NotImplementedError

    def is_step(self, key: Hashable) -> bool:
        return isinstance(key, int)

    def go_to(self, key: Hashable) -> None:
        """Go to a part, which may be given as the number of a step."""
        self.pager.go_to(key)

    def go_to_next(self, is_wanted: Callable[[Hashable], bool], step: int, what: str) -> None:
        key = self.pager.next_key(is_wanted, step)
        if key is None:
            self.host.say(f"There is no {what}.")
        else:
            self.go_to(key)

    def action_unfold(self) -> None:
        target = self.pager.part.leads_to
        if target is None:
            self.pager.toggle_fold()
        else:
            self.go_to(target)

    def action_unfold_all(self) -> None:
        self.pager.toggle_all_folds()

    def action_next_step(self, step: int) -> None:
        self.go_to_next(self.is_step, step, self.noun)

    def action_ask_for_step(self) -> None:
        if not self.step_count():
            self.host.say(f"There is no {self.noun}.")
            return
        hint = f"1 to {self.step_count():,}"
        self.app.push_screen(InputDialog(f"Go to {self.noun}", hint, self._go_to_number))

    def _go_to_number(self, text: str) -> None:
        digits = text.replace(",", "")
        if not digits.isdecimal() or len(digits) > 9 or not 1 <= int(digits) <= self.step_count():
            raise PassgridError(f"Give a number from 1 to {self.step_count():,}")
        self.go_to(int(digits))

    def action_copy_part(self) -> None:
        text = self.pager.part.whole_text()
        outside.copy(self.app, text)
        self.host.say(f"Copied {count(len(text.splitlines()), 'line')}.")

    def action_page_part(self) -> None:
        if problem := outside.page(self.app, self.pager.part.whole_text()):
            self.host.say(problem)
