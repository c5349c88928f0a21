"""A monitor's app: the campaign's, with its replay keys, around other panels."""

from __future__ import annotations

from collections.abc import Callable
from typing import ClassVar

from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical
from textual.screen import Screen

from passgrid.core.base.text import one_line
from passgrid.core.reading.recording.feeds import Feed
from passgrid.core.reading.stats.monitor_state import Failure
from passgrid.tui.app import CampaignApp
from passgrid.tui.documents import step_paragraphs
from passgrid.tui.screens.base import CampaignScreen
from passgrid.tui.screens.trial import ReadingScreen
from passgrid.tui.widgets.bars import Header
from passgrid.tui.widgets.monitored import (
    HealthCard,
    KindList,
    ModesCard,
    MonitorHeader,
    NewsList,
    OpenRun,
    RollingCard,
)
from passgrid.tui.widgets.pager import paragraphs, section

_FOR_CAMPAIGNS = ("show", "step", "flip", "copy_rerun", "next_condition")


class _Traffic(CampaignScreen):
    AUTO_FOCUS = "KindList"
    DEFAULT_CSS = """
    _Traffic #cards { height: 30%; min-height: 7; max-height: 14; }
    _Traffic #middle, _Traffic NewsList { height: 1fr; }
    _Traffic RollingCard, _Traffic KindList { width: 1fr; height: 100%; }
    _Traffic HealthCard, _Traffic #side { width: 30%; min-width: 28; max-width: 56; height: 100%; }
    _Traffic ModesCard { height: 35%; max-height: 9; }
    """

    def compose_body(self) -> ComposeResult:
        with Horizontal(id="cards"):
            yield RollingCard()
            yield HealthCard()
        with Horizontal(id="middle"):
            yield KindList()
            with Vertical(id="side"):
                yield ModesCard()
                yield NewsList()


class _RunScreen(ReadingScreen):
    def __init__(self, failure: Failure) -> None:
        super().__init__()
        self._failure = failure

    def update(self) -> None:
        if self.loaded_for is not None:
            return
        self.loaded_for = result, offset = self._failure
        body = section("Why", one_line(result.mode)) + paragraphs(
            result.reason or "No reason was given.", "fail", 2
        )
        if detail := self.board.feed.recording.detail_at(offset):
            body += section("Steps", str(len(detail.steps)))
            body += [p for n, step in enumerate(detail.steps, 1) for p in step_paragraphs(step, n)]
        self.pager.title = [(f"{one_line(result.task, 60)}, run {result.attempt:,}", "bold")]
        self.pager.load([[body[1:]]])


class MonitorApp(CampaignApp):
    figures_explained: ClassVar[dict[str, str]] = {
        "Pass rate": "Of the latest verdicts. Errors and runs that nothing judged are left out.",
        "Error budget": "The share still unused of the failures that the objective has allowed.",
        "Burn rate": "Recent failures over those allowed. Above 1, the budget is shrinking.",
        "Drift": "Evidence that the rate has fallen below its level. A full bar is an alarm.",
        "Consistency": "How alike the tools of two runs of a kind are, from 0 to 1.",
    }

    def __init__(self, feed: Feed, leave: Callable[[], bool] = lambda: False) -> None:
        super().__init__(feed)
        self._leave = leave

    def header(self) -> Header:
        return MonitorHeader()

    def get_default_screen(self) -> Screen[None]:
        return _Traffic()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action not in _FOR_CAMPAIGNS and super().check_action(action, parameters)

    def tick(self) -> None:
        return self.exit() if self._leave() else super().tick()

    def on_open_run(self, message: OpenRun) -> None:
        self.push_screen(_RunScreen(message.failure))
