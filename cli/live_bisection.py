"""This module runs the search for the step that doomed a trial, and records its result."""

from __future__ import annotations

from contextlib import ExitStack

from passgrid.cli.live import LiveInThread
from passgrid.cli.output import say
from passgrid.cli.writers.bisection import BisectionReport
from passgrid.core.analysis.recording import library
from passgrid.core.base.errors import PassgridError
from passgrid.core.records.events import TrialReviewed
from passgrid.core.running.bisect import Experiment
from passgrid.core.running.context.event_loops import run_on_spare_loop
from passgrid.core.running.engine.reviewing import add_review


class LiveBisection(LiveInThread):
    name = "the search"
    patience_seconds = 12  # A stopped branch is torn down, as a campaign's trial is.

    def __init__(self, experiment: Experiment) -> None:
        super().__init__(lambda: run_on_spare_loop(self._search_and_keep))
        self._experiment = experiment
        self._warnings: list[str] = []

    def stop(self, kill: bool) -> None:
        # Leaving the screen of a finished search must not count as an interrupt.
        if self._experiment.progress.result is None:
            self._experiment.should_stop = True

    def show_screen(self) -> None:
        from passgrid.tui.bisect import BisectApp

        self.show_app(BisectApp(self._experiment))

    def print_lines(self, cleanup: ExitStack) -> None:
        self._experiment.on_news = say

    def report(self) -> BisectionReport:
        progress = self._experiment.progress
        assert progress.result is not None
        warnings = [*progress.notices, *self._warnings]
        return BisectionReport(self._experiment.trial, progress.result, warnings)

    async def _search_and_keep(self) -> None:
        trial = self._experiment.trial
        result = await self._experiment.run()
        review = TrialReviewed(*trial.state.names(trial.slot), when=library.now(), bisection=result)
        try:
            add_review(trial.path, review)
        except (PassgridError, OSError) as error:
            self._warnings.append(f"The result could not be kept in the recording: {error}")
