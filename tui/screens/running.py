"""Every trial in flight, on a screen of its own."""

from __future__ import annotations

from textual.app import ComposeResult

from passgrid.tui.screens.base import InnerScreen
from passgrid.tui.widgets.running import RunningList
from passgrid.tui.widgets.workers import WorkersCard


class RunningScreen(InnerScreen):
    AUTO_FOCUS = "RunningList"
    DEFAULT_CSS = "RunningScreen RunningList { height: 1fr; }"

    def compose_body(self) -> ComposeResult:
        yield RunningList()
        yield WorkersCard()

    def update(self) -> None:
        self.query_one(WorkersCard).fit_within(self.app.size.height // 3)
