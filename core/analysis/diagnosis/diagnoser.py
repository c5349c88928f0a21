"""Keep a campaign's diagnosis up to date task by task, in slices of time if need be."""

from __future__ import annotations

import gc
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from passgrid.core.analysis.diagnosis.features import TrialFeatures
from passgrid.core.analysis.diagnosis.suspects import Ranker, Suspect, with_tested_step
from passgrid.core.analysis.diagnosis.task_analysis import TaskAnalysis, analyse_task
from passgrid.core.analysis.diagnosis.trials import Trials
from passgrid.core.records.events import Slot
from passgrid.core.records.state import PASS, State, is_verdict

_AnalysisKey = tuple[int, int]  # The key is a condition and a task.


@dataclass(frozen=True)
class Diagnosis:
    """A diagnosis has an analysis of each task that has a verdict, under each condition."""

    trials: Trials
    analyses: dict[_AnalysisKey, TaskAnalysis]

    @property
    def state(self) -> State:
        return self.trials.state

    def analyses_under(self, condition: int) -> dict[int, TaskAnalysis]:
        """Return one condition's analyses, by task."""
        return {
            task: analysis
            for (analysis_condition, task), analysis in self.analyses.items()
            if analysis_condition == condition
        }

    def causes(self, features: TrialFeatures) -> list[Suspect]:
        """Return a failure's causes, the likeliest first. Some may be at no step."""
        return with_tested_step(
            self._ranker.rank(features), self.state.review(features.slot).bisection
        )

    @property
    def is_calibrated(self) -> bool:
        return self._ranker.is_calibrated

    def suspects(self, features: TrialFeatures) -> list[Suspect]:
        return [cause for cause in self.causes(features) if cause.step]

    def suspects_at(self, slot: Slot) -> list[Suspect]:
        if analysis := self.analyses.get((slot.condition, slot.task)):
            for features in analysis.trials:
                if features.slot == slot and not features.passed:
                    return self.suspects(features)
        return []

    @cached_property
    def _ranker(self) -> Ranker:
        return Ranker(list(self.analyses.values()))


class Diagnoser:
    """A diagnoser sweeps over the tasks, and analyses again each one whose trials have changed."""

    def __init__(self, trials: Trials) -> None:
        self.trials = trials
        self._analyses: dict[_AnalysisKey, TaskAnalysis] = {}
        self._stamps: dict[_AnalysisKey, object] = {}
        # The diagnosis is kept until an analysis changes, since ranking is slow.
        self._latest: Diagnosis | None = None
        self._paused_sweep: Iterator[None] | None = None
        self._swept_state: State | None = None  # A replay's seek replaces the state.

    def whole(self) -> Diagnosis:
        """Analyse every task without pausing."""
        # Steps hold no reference cycles, and the collector's search for some would double the time.
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            _run_to_end(self._sweep())
        finally:
            if was_collecting:
                gc.enable()
        return self._diagnosis_so_far()

    def work(self, seconds: float) -> Diagnosis | None:
        """Continue the sweep for about that long. Return the diagnosis if the sweep has ended."""
        if self._paused_sweep is None or self._swept_state is not self.trials.state:
            self._paused_sweep = self._sweep()
            self._swept_state = self.trials.state
        deadline = time.monotonic() + seconds
        for _ in self._paused_sweep:
            if time.monotonic() > deadline:
                return None
        self._paused_sweep = None
        return self._diagnosis_so_far()

    def suspects(self, slot: Slot, seconds: float) -> list[Suspect]:
        """Return a trial's suspects, weighed by all that can be read in that time."""
        self.work(seconds)
        _run_to_end(self._update_analysis(slot.condition, slot.task))
        return self._diagnosis_so_far().suspects_at(slot)

    def _diagnosis_so_far(self) -> Diagnosis:
        if self._latest is None:
            analyses = {
                key: analysis for key, analysis in sorted(self._analyses.items()) if analysis.trials
            }
            self._latest = Diagnosis(self.trials, analyses)
        return self._latest

    def _sweep(self) -> Iterator[None]:
        """Update every analysis, yielding wherever the work may pause."""
        for condition, task in np.ndindex(self.trials.state.status.shape[:2]):
            yield from self._update_analysis(condition, task)
            yield

    def _update_analysis(self, condition: int, task: int) -> Iterator[None]:
        key = condition, task
        stamp = self._stamp(condition, task)
        if self._stamps.get(key) == stamp:
            return
        analysis = TaskAnalysis()
        yield from analyse_task(analysis, self.trials, condition, task)
        self._analyses[key] = analysis
        self._stamps[key] = stamp
        self._latest = None

    def _stamp(self, condition: int, task: int) -> object:
        """Return a value that changes whenever the trials that this analysis reads do."""
        state = self.trials.state
        status = state.status[:, task]
        details = state.slots["detail"][:, task]
        if (status[condition] == PASS).sum() > 1:
            # A task with passes of its own borrows none from the other conditions.
            status = status[condition]
            details = details[condition]
        has_verdict = is_verdict(status)
        return details[has_verdict].tobytes(), status[has_verdict].tobytes(), len(state.probes)


def _run_to_end(work: Iterator[None]) -> None:
    for _ in work:
        pass
