"""What a widget asks its app to open. Textual passes `OpenTrial` to `on_open_trial`, and so on."""

from __future__ import annotations

from dataclasses import dataclass

from textual.message import Message

from passgrid.core.reading.stats.monitor_state import Failure
from passgrid.core.vocabulary.events import Slot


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
