"""What every screen of a campaign has around its own part."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar, cast

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.screen import Screen

from passgrid.core.vocabulary.events import Slot
from passgrid.tui.board import Board
from passgrid.tui.keys import key
from passgrid.tui.widgets.bars import Banner, Footer
from passgrid.tui.widgets.timeline import Timeline

if TYPE_CHECKING:
    from passgrid.tui.app import CampaignApp


class CampaignScreen(Screen[None], inherit_bindings=False):
    DEFAULT_CSS = "CampaignScreen { overflow: hidden; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        key("tab", "app.focus_next", "Next pane"),
        key("shift+tab", "app.focus_previous", "Previous pane"),
    ]

    @property
    def campaign_app(self) -> CampaignApp:
        return cast("CampaignApp", self.app)

    @property
    def board(self) -> Board:
        return self.campaign_app.board

    @property
    def slot(self) -> Slot | None:
        """The trial that the user is pointing at."""
        return getattr(self.focused, "slot", None)

    def compose(self) -> ComposeResult:
        yield self.campaign_app.header()
        yield Banner()
        yield from self.compose_body()
        if self.board.replay:
            yield Timeline(self.board.replay)
        yield Footer()

    def compose_body(self) -> ComposeResult:
        raise NotImplementedError

    def update(self) -> None:
        """Called each frame, before the widgets are."""


class InnerScreen(CampaignScreen):
    BINDINGS: ClassVar[list[BindingType]] = [key("escape", "back", "Back", "back")]

    def action_back(self) -> None:
        self.app.pop_screen()
