"""Work out the figures that the widgets share, at one moment of a campaign."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from passgrid.core.analysis.stats.decisions import (
    ReferenceComparison,
    all_gates,
    comparisons,
)
from passgrid.core.analysis.stats.figures import Figures, Moment, Tracker
from passgrid.core.analysis.stats.forecast import (
    Forecast,
    Remaining,
    forecast,
    price_of_a_trial,
    remaining,
    share_settled,
)
from passgrid.core.analysis.stats.gates import Gate
from passgrid.core.analysis.stats.intervals import Floats
from passgrid.core.analysis.stats.race import Leaderboard
from passgrid.core.analysis.stats.tasks import TaskCounts, flips_of
from passgrid.core.records.events import Slot

_MOST_FLASHES = 300


class Flip(NamedTuple):
    task: int
    attempt: int
    previous: int  # This attempt had the other verdict.
    at: float  # Both attempts had finished at this time.


class Snapshot:
    """A snapshot holds the figures that take a pass over the whole grid."""

    def __init__(
        self, trackers: list[Tracker], condition: int, now: float, baseline: NDArray[np.int8] | None
    ) -> None:
        self._baseline = baseline
        self.now = now
        self.tracker = tracker = trackers[condition]
        self._trackers = trackers
        self._state = tracker.state
        self._beyond_chance: dict[int, set[str]] = {}
        self.figures = tracker.figures()
        status = self._state.status[tracker.condition]
        self.counts = TaskCounts.of(status)
        self.counts_by_condition = [
            self.counts if condition == tracker.condition else TaskCounts.of(each)
            for condition, each in enumerate(self._state.status)
        ]
        self.errors = sum(int(counts.errors.sum()) for counts in self.counts_by_condition)
        self.finished = self._state.settled
        self.flips = flips_of(self._state, tracker.condition)
        finished_at = self._state.slots["finished_at"][tracker.condition]
        self.flip_times = np.maximum(
            finished_at[self.flips.task, self.flips.attempt],
            finished_at[self.flips.task, self.flips.previous],
        )

    def newest_flips(self, most: int) -> list[Flip]:
        times = self.flip_times
        newest = np.arange(len(times))
        if most < len(times):
            newest = np.argpartition(-times, most)[:most]
        newest = newest[np.lexsort((newest, -times[newest]))]  # Ties in time go by task.
        tasks = self.flips.task[newest].tolist()
        attempts = self.flips.attempt[newest].tolist()
        previous = self.flips.previous[newest].tolist()
        return list(map(Flip, tasks, attempts, previous, times[newest].tolist()))

    @cached_property
    def recent_flips(self) -> list[Flip]:
        return self.newest_flips(_MOST_FLASHES)

    @cached_property
    def counts_by_side(self) -> list[TaskCounts]:
        """Return the counts of the baseline, if there is one, and then of each condition."""
        if self._baseline is None:
            return self.counts_by_condition
        return [TaskCounts.of(self._baseline), *self.counts_by_condition]

    @cached_property
    def changes(self) -> Floats:
        """Return each task's rate in the shown (or second) condition less its reference's."""
        if self.tracker.condition:
            before, after = self.counts_by_condition[0], self.counts
        else:
            before, after = self.counts_by_side[0], self.counts_by_side[:2][-1]
        return np.nan_to_num(after.rates - before.rates)

    @cached_property
    def reviewed(self) -> dict[tuple[int, int], dict[int, bool]]:
        """Map (condition, task) to its reviewed attempts, with True for an overruled one."""
        reviewed: dict[tuple[int, int], dict[int, bool]] = {}
        for (condition, task, attempt), review in self._state.reviews.items():
            if review.notes or review.graded:
                reviewed.setdefault((condition, task), {})[attempt] = review.graded is not None
        return reviewed

    @cached_property
    def as_graded(self) -> Figures | None:
        """Return the figures without reviewers' verdicts, if this condition has any."""
        condition = self.tracker.condition
        if not any(slot.condition == condition for slot in self._state.overruled):
            return None
        return Tracker(self._state.as_graded(), condition).figures()

    @cached_property
    def history(self) -> list[Moment]:
        return self.tracker.history()

    @cached_property
    def lead(self) -> Tracker:
        """Return the tracker of the first condition that still runs, which the stop rule reads."""
        return self._trackers[self._state.active_conditions[0]]

    @cached_property
    def whole_rounds(self) -> int:
        """Return the rounds that every condition that still runs has finished."""
        return min(self._trackers[each].figures().rounds for each in self._state.active_conditions)

    @cached_property
    def leaderboard(self) -> Leaderboard:
        return Leaderboard.of(self._state, lambda index: self._trackers[index].figures())

    @cached_property
    def forecast(self) -> Forecast:
        return forecast(self.lead)

    @cached_property
    def suspects(self) -> dict[str, int]:
        """Map each task that is being rerun to the most attempts that it may still need."""
        if self._baseline is None or self._state.rule.suspect_attempts is None:
            return {}
        comparison = self.versus[0].comparison
        tasks = comparison.each_task
        rows = tasks.suspects if tasks.is_rerunning else []
        return {comparison.ids[row]: tasks.tested_at - int(tasks.attempts[row]) for row in rows}

    @cached_property
    def remaining(self) -> Remaining:
        """Return what is left until the stop. Reruns come first, and may well bring the stop."""
        state = self._state
        if not self.suspects:
            return remaining(state, self.forecast.extent, self.now, self.forecast.within_reach)
        trials = sum(self.suspects.values())
        seconds = float(np.nansum(state.slots["duration"])) / state.settled
        return Remaining(
            trials,
            seconds * max(trials / max(state.pace.jobs, 1), 1) or None,
            None if state.cost is None else price_of_a_trial(state, [0]) * trials,
        )

    @property
    def will_end_undecided(self) -> bool:
        """Return whether the attempts allowed seem too few for the race or the comparison."""
        rule = self._state.rule
        has_a_forecast = (rule.race or rule.compares) and self.whole_rounds and not self.suspects
        return bool(has_a_forecast) and not self.forecast.within_reach

    @property
    def share_done(self) -> float:
        return share_settled(self.finished, self.remaining.trials)

    @cached_property
    def waiting_for(self) -> Slot | None:
        return self.tracker.waiting_for()

    @cached_property
    def gates(self) -> list[Gate]:
        # A sweep's comparisons are slow, so they are made only if a gate needs them.
        versus = self.comparisons if self._state.rule.has_gates_on_difference else []
        return all_gates(self._state, lambda index: self._trackers[index].figures(), versus)

    @cached_property
    def comparisons(self) -> list[ReferenceComparison]:
        return comparisons(self._state)

    @cached_property
    def versus(self) -> dict[int, ReferenceComparison]:
        """Map each condition that has a reference to its comparison with that."""
        return {versus.condition: versus for versus in self.comparisons}

    def is_beyond_chance(self, condition: int, task: int) -> bool:
        """Return whether a task differs from the condition's reference by more than chance."""
        if condition not in self._beyond_chance:
            versus = self.versus.get(condition)
            self._beyond_chance[condition] = set(versus.comparison.beyond_chance if versus else ())
        return self._state.tasks[task].id in self._beyond_chance[condition]
