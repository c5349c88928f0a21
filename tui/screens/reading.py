"""The base of the screens that show one document."""

from __future__ import annotations

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType

from passgrid.tui.keys import key
from passgrid.tui.screens.base import InnerScreen
from passgrid.tui.widgets.pager import Pager
from passgrid.tui.widgets.prompt import Prompt


class ReadingScreen(InnerScreen):
    """A pager and its search. A subclass loads the document, in `update` if it can change."""

    AUTO_FOCUS = "Pager"
    DEFAULT_CSS = "ReadingScreen Pager { height: 1fr; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        key("slash", "search", "Search", "search"),
        key("n", "match(1)", "Next match"),
        key("N", "match(-1)", "Previous match"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.pager = Pager()

    def compose_body(self) -> ComposeResult:
        yield self.pager
        yield Prompt("text to find; then n and N step through the matches", self.pager.search)

    def on_mount(self) -> None:
        self.update()

    def action_search(self) -> None:
        self.query_one(Prompt).open("")

    def action_match(self, step: int) -> None:
        self.pager.next_match(step)

    def action_back(self) -> None:
        if self.pager.searching:
            self.pager.search("")
        else:
            super().action_back()
