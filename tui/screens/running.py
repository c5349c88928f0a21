"""Every trial in flight, on a screen of its own."""

from __future__ import annotations

from textual.app import ComposeResult

from passgrid.tui.screens.base import InnerScreen
from passgrid.tui.widgets.running import RunningList


class RunningScreen(InnerScreen):
    AUTO_FOCUS = "RunningList"
    DEFAULT_CSS = "RunningScreen RunningList { height: 1fr; }"

    def compose_body(self) -> ComposeResult:
        yield RunningList()
