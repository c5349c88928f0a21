"""A search that runs in a thread, so that no display can disturb it, and that keeps its result."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator

from passgrid.cli import signals
from passgrid.cli.writers.bisection import BisectionReport
from passgrid.core.base.errors import PassgridError
from passgrid.core.reading.recording import library
from passgrid.core.running.bisect.experiment import Experiment
from passgrid.core.running.runner.reviewing import add_review
from passgrid.core.running.trial.event_loops import run_on_spare_loop
from passgrid.core.vocabulary.events import TrialReviewed


class LiveBisection:
    def __init__(self, experiment: Experiment) -> None:
        self.experiment = experiment
        self.fault: BaseException | None = None
        self._warnings: list[str] = []
        self._thread = threading.Thread(target=self._run, name="passgrid-bisect")

    def start(self) -> None:
        if self._thread.ident is None:
            self._thread.start()

    def run_to_end(self) -> None:
        self.start()
        self._thread.join()

    @contextlib.contextmanager
    def running(self) -> Iterator[LiveBisection]:
        """A signal, or leaving the block, stops the search. What it has found is kept."""
        with signals.relayed_to(lambda number: self._stop()):
            try:
                yield self
            finally:
                if self._thread.is_alive():
                    self._stop()
                    self._thread.join()
        if self.fault:
            raise self.fault

    def report(self) -> BisectionReport:
        progress = self.experiment.progress
        assert progress.result is not None
        warnings = [*progress.notices, *self._warnings]
        return BisectionReport(self.experiment.trial, progress.result, warnings)

    def _stop(self) -> None:
        self.experiment.should_stop = True

    def _run(self) -> None:
        try:
            run_on_spare_loop(self._search_and_keep)
        except BaseException as fault:
            self.fault = fault
            self._stop()

    async def _search_and_keep(self) -> None:
        trial = self.experiment.trial
        result = await self.experiment.run()
        review = TrialReviewed(*trial.state.names(trial.slot), when=library.now(), bisection=result)
        try:
            add_review(trial.path, review)
        except (PassgridError, OSError) as error:
            self._warnings.append(f"The result could not be kept in the recording: {error}")
