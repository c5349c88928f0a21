"""What every screen of a campaign has around its own part."""

from __future__ import annotations

from typing import ClassVar, cast

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.screen import Screen

from passgrid.core.vocabulary.events import Slot
from passgrid.tui.board import Board
from passgrid.tui.host import CampaignHost
from passgrid.tui.keys import key
from passgrid.tui.widgets.bars import Banner, Footer
from passgrid.tui.widgets.timeline import Timeline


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
        """The trial that the user is pointing at. Widgets that list trials have a `slot` too."""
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
        """The app calls this each frame, before it ticks the widgets."""


class InnerScreen(CampaignScreen):
    """A screen that is opened from another, and that Esc closes."""

    BINDINGS: ClassVar[list[BindingType]] = [key("escape", "back", "Back", "back")]

    def action_back(self) -> None:
        self.app.pop_screen()
