"""A monitor's screens show the traffic, and one run that failed."""

from __future__ import annotations

from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical

from passgrid.core.analysis.stats.monitor_state import Failure
from passgrid.core.base.text import one_line
from passgrid.core.records.events import Step
from passgrid.tui.documents.sections import Parts, statement
from passgrid.tui.documents.trial import with_steps
from passgrid.tui.screens.base import CampaignScreen, FoldingScreen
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

    def __init__(self, source: str) -> None:
        super().__init__()
        self._source = source

    def compose_body(self) -> ComposeResult:
        with Horizontal(id="cards"):
            yield RollingCard()
            yield HealthCard()
        with Horizontal(id="middle"):
            yield KindList(self._source)
            with Vertical(id="side"):
                yield ModesCard()
                yield NewsList()


class RunScreen(FoldingScreen):
    def __init__(self, failure: Failure) -> None:
        super().__init__()
        self._failure = failure
        self._steps: list[Step] = []

    def step_count(self) -> int:
        return len(self._steps)

    def on_mount(self) -> None:
        result = self._failure.result
        why: Parts = {
            "why": statement("Why", one_line(result.reason, 2000) or "Not given.", "fail")
        }
        if result.mode:
            why["mode"] = statement("Mode", one_line(result.mode), "muted")
        if detail := self.board.feed.recording.detail_at(self._failure.detail):
            self._steps = detail.steps
        self.pager.subject = one_line(result.task)
        self.pager.title = [(f", run {result.attempt:,}", "bold")]
        self.pager.load(with_steps(why, self._steps, {}))
