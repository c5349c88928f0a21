"""These protocols and messages say what widgets and screens may ask of their app."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

from textual.message import Message
from textual.widget import Widget

from passgrid.core.analysis.stats.monitor_state import Failure
from passgrid.core.records.events import Slot
from passgrid.tui.board import Board
from passgrid.tui.theme import Theme


class Host(Protocol):
    """Every app offers this. Apps import the widgets, so widgets know an app only by protocol."""

    look: Theme  # Textual uses the name `theme` for its own.
    problems: list[str]  # The banner shows these problems with theme files.

    @property
    def message(self) -> str:
        """Return what the footer shows in place of the keys, or ""."""

    @property
    def mode(self) -> object:
        """Return a value that changes whenever the set of working keys does."""

    def say(self, text: str) -> None:
        """Show `text` in the footer for a few seconds."""


class CampaignHost(Host, Protocol):
    """An app that shows a campaign or a monitor offers this too."""

    board: Board

    def header(self) -> Widget:
        """Make the top line for a new screen."""


# A widget sends these to its app. Textual passes `OpenTrial` to `on_open_trial`, and so on.


@dataclass
class OpenTrial(Message):
    slot: Slot


@dataclass
class OpenBeside(Message):
    """Show two trials of one task side by side."""

    left: Slot
    right: Slot


@dataclass
class OpenRun(Message):
    """Show a run that a monitor saw fail."""

    failure: Failure


@dataclass
class FilterByMode(Message):
    """Show the tasks that failed in this mode. An empty mode stands for those with errors."""

    mode: str
