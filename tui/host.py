"""What widgets and screens may ask of the app that shows them.

The apps import the widgets and screens, so those know an app only by these protocols.
"""

from __future__ import annotations

from typing import Protocol

from textual.widget import Widget

from passgrid.tui.board import Board
from passgrid.tui.theme import Theme


class Host(Protocol):
    """Any of passgrid's apps."""

    look: Theme  # Textual uses the name `theme` for its own.
    problems: list[str]  # Why a theme file could not be read, for the banner.

    @property
    def message(self) -> str:
        """What the footer shows in place of the keys, or ""."""

    @property
    def mode(self) -> object:
        """A value that changes whenever the set of working keys does."""

    def say(self, text: str) -> None:
        """Show `text` in the footer for a few seconds."""


class CampaignHost(Host, Protocol):
    """An app that shows a campaign or a monitor."""

    board: Board

    def header(self) -> Widget:
        """Make the top line for a new screen."""
