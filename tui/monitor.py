"""A monitor's app has screens of its own, and the campaign app's keys for a replay."""

from __future__ import annotations

from collections.abc import Callable
from typing import ClassVar

from textual.screen import Screen

from passgrid.core.analysis.recording.feeds import Feed
from passgrid.tui.app import CampaignApp
from passgrid.tui.host import OpenRun
from passgrid.tui.screens.monitor import RunScreen, Traffic
from passgrid.tui.widgets.bars import HeaderBar
from passgrid.tui.widgets.monitored import MonitorHeader

_ONLY_FOR_CAMPAIGNS = {"show", "step", "flip", "copy_rerun", "next_condition"}
_ONLY_FOR_CAMPAIGNS |= {"note", "overrule", "next_unopened", "go_to", "bisect"}


class MonitorApp(CampaignApp):
    figures_explained: ClassVar[dict[str, str]] = {
        "Pass rate": "Of the latest verdicts. Errors and runs that nothing judged are left out.",
        "Error budget": "The share still unused of the failures that the objective has allowed.",
        "Burn rate": "Recent failures over those allowed. Above 1, the budget is shrinking.",
        "Drift": "Evidence that the rate has fallen below its level. A full bar is an alarm.",
        "Errors": "Runs that broke before a verdict. Well over a tenth of them is an alarm.",
        "Consistency": "How alike the tools of two runs of a kind are, from 0 to 1.",
    }

    def __init__(
        self, feed: Feed, leave: Callable[[], bool] = lambda: False, source: str = ""
    ) -> None:
        """Set up the app, which calls `leave` each frame and exits when it returns True.

        `source` is the address or the file that a live monitor reads, which no recording holds.
        """
        self._source = source
        super().__init__(feed)
        self._should_leave = leave

    def header(self) -> HeaderBar:
        return MonitorHeader()

    def get_default_screen(self) -> Screen[None]:
        return Traffic(self._source)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action not in _ONLY_FOR_CAMPAIGNS and super().check_action(action, parameters)

    def tick(self) -> None:
        if self._should_leave():
            self.exit()
        else:
            super().tick()

    def on_open_run(self, message: OpenRun) -> None:
        self.push_screen(RunScreen(message.failure))
