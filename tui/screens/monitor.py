"""A monitor's screens: the traffic, and one run that failed."""

from __future__ import annotations

from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical

from passgrid.core.base.text import one_line
from passgrid.core.reading.stats.monitor_state import Failure
from passgrid.tui.documents import step_paragraphs
from passgrid.tui.paragraphs import as_column, paragraphs, section
from passgrid.tui.screens.base import CampaignScreen
from passgrid.tui.screens.reading import ReadingScreen
from passgrid.tui.widgets.monitored import HealthCard, KindList, ModesCard, NewsList, RollingCard


class Traffic(CampaignScreen):
    AUTO_FOCUS = "KindList"
    DEFAULT_CSS = """
    Traffic #cards { height: 30%; min-height: 7; max-height: 14; }
    Traffic #middle, Traffic NewsList { height: 1fr; }
    Traffic RollingCard, Traffic KindList { width: 1fr; height: 100%; }
    Traffic HealthCard, Traffic #side { width: 30%; min-width: 28; max-width: 56; height: 100%; }
    Traffic ModesCard { height: 35%; max-height: 9; }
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


class RunScreen(ReadingScreen):
    def __init__(self, failure: Failure) -> None:
        super().__init__()
        self._failure = failure

    def on_mount(self) -> None:
        result = self._failure.result
        body = section("Why", one_line(result.mode))
        body += paragraphs(result.reason or "No reason was given.", "fail", indent=2)
        if detail := self.board.feed.recording.detail_at(self._failure.detail):
            body += section("Steps", str(len(detail.steps)))
            for number, step in enumerate(detail.steps, 1):
                body += step_paragraphs(step, number)
        self.pager.title = [(f"{one_line(result.task, 60)}, run {result.attempt:,}", "bold")]
        self.pager.load([[as_column(body)]])
