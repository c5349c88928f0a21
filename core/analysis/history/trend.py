"""Follow the suite's figures from campaign to campaign, over the tasks that they share.

An added, removed, edited or quarantined task is not shared, and so cannot move the trend.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from passgrid.core.analysis.history.summary import Summary
from passgrid.core.analysis.stats import betting, intervals
from passgrid.core.analysis.stats.comparison import Comparison, Side
from passgrid.core.analysis.stats.figures import mean_rate, tally
from passgrid.core.analysis.stats.intervals import ANYTHING, Counts, Interval
from passgrid.core.analysis.stats.repeats import Repeats
from passgrid.core.base.text import count
from passgrid.core.base.units import percent, signed_points

_LARGEST_K = 5
_FINISHED = ("done", "passed early")


class Estimate(NamedTuple):
    value: float | None = None
    interval: Interval = ANYTHING


class Point(NamedTuple):
    """A point holds one campaign's figures. The cost and the time are those of a trial."""

    rate: Estimate = Estimate()
    all_of_k: Estimate = Estimate()
    cost: float | None = None
    seconds: float | None = None


class Trend:
    def __init__(
        self,
        campaigns: Sequence[Summary],
        rows_of: Sequence[NDArray[np.intp]],
        tasks: int,
        graders: Counts,
        alpha: float,
    ) -> None:
        self._campaigns = campaigns
        self._rows_of = rows_of
        self._graders = graders
        self._alpha = alpha
        has_task = np.zeros((len(campaigns), tasks), bool)
        for column, campaign in enumerate(campaigns):
            # Within round one, only a campaign that stopped by its rule has a usable sample.
            if campaign.rounds or campaign.standing in _FINISHED:
                has_task[column, rows_of[column]] = _are_in_the_rate(campaign)
        # A run of some tasks says nothing of the others, unless such runs are the rule.
        is_a_part = np.array([campaign.is_a_part for campaign in campaigns])
        are_the_rule = 2 * is_a_part.sum() > len(campaigns)
        self.is_shared = _shared(has_task[~is_a_part | are_the_rule])
        self.tasks = int(self.is_shared.sum())
        has_all = np.asarray(has_task[:, self.is_shared].all(axis=1) & bool(self.tasks))
        self.columns: list[int] = np.flatnonzero(has_all).tolist()
        # One k serves all. It follows the usual campaign, so only a short one lacks a pass^k.
        rounds = sorted(campaigns[each].rounds for each in self.columns)
        repeated = [each for each in rounds if each > 1] or [1]
        self.k = min(repeated[len(repeated) // 2], _LARGEST_K)
        self.points = [
            self._point(column) if has_all[column] else Point() for column in range(len(campaigns))
        ]

    def _own_rows(self, column: int) -> NDArray[np.intp]:
        """Return the shared tasks' rows in a campaign's own grid, in the history's order."""
        rows = self._rows_of[column]
        own_rows = np.flatnonzero(self.is_shared[rows])
        return own_rows[np.argsort(rows[own_rows])]

    def _point(self, column: int) -> Point:
        campaign = self._campaigns[column]
        own_rows = self._own_rows(column)
        status = campaign.counted_status[own_rows]
        passes, fails, errors = tally(status)
        rate = mean_rate(passes, passes + fails)
        totals = int(passes.sum()), int(fails.sum()), int(errors.sum())
        if self.tasks == _are_in_the_rate(campaign).sum():
            interval = campaign.interval
        elif self.tasks == 1:
            interval = intervals.one_task(*totals, self._alpha)
        elif campaign.rounds > 1:
            interval = betting.weighted_interval(status[:, : campaign.rounds], self._alpha)
        else:
            passed, failed, lacking = tally(status[:, 0]).tolist()
            interval = intervals.clopper_pearson(passed, failed, lacking, self._alpha, True)
        all_of_k = Estimate()
        if 1 < self.k <= campaign.rounds:
            all_of_k = Estimate(*Repeats(passes, fails, errors, self._alpha).all_of(self.k)[:2])
        cost, seconds = map(_mean, campaign.costs_and_seconds[:, own_rows])
        return Point(Estimate(rate, interval.holding(rate)), all_of_k, cost, seconds)

    @cached_property
    def ends(self) -> tuple[int, int] | None:
        """Return the first and the last full campaign that the latest grader judged."""
        full = [
            each
            for each in self.columns
            if self._campaigns[each].rounds >= self.k
            and not self._campaigns[each].is_running
            and self.points[each].rate.value is not None
        ]
        last = max(full, default=0)
        first = min(
            (each for each in full if self._graders[each] == self._graders[last]), default=0
        )
        return (first, last) if first < last else None

    @cached_property
    def comparison(self) -> Comparison | None:
        """Compare the two ends. They are not chosen by their rates, so the interval holds."""
        if self.ends is None:
            return None
        ids = [str(row) for row in range(self.tasks)]
        first, last = (
            Side(
                ids,
                self._campaigns[each].status[self._own_rows(each), : self._campaigns[each].rounds],
            )
            for each in self.ends
        )
        return Comparison.of(first, last, self._alpha)

    @property
    def sentence(self) -> str:
        """Say whether the agent has become more reliable, or return "" if nothing can be said."""
        if self.ends is None or self.comparison is None:
            return ""
        first, last = (self._campaigns[each].title for each in self.ends)
        before, after = map(percent, self.comparison.rates())
        scope = count(self.tasks, "shared task")
        if any(self._campaigns[each].rounds > self.comparison.rounds for each in self.ends):
            scope += f" in {count(self.comparison.rounds, 'paired round')}"
        verdict = self.comparison.verdict
        low, high = map(signed_points, self.comparison.interval)
        return (
            f"From {first} to {last}, on {scope}: {before} → {after}, "
            f"{verdict} ({low} to {high} points)."
        )


def _are_in_the_rate(campaign: Summary) -> NDArray[np.bool_]:
    quarantined = set(campaign.quarantined)
    if not quarantined:
        return np.ones(len(campaign.task_ids), bool)
    return np.array([task_id not in quarantined for task_id in campaign.task_ids])


def _shared(has_task: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Return the tasks that the campaigns share.

    One run of a few tasks must not shrink the trend to those. So the tasks start as those of the
    campaign that has most in common with the rest, and others narrow them while half remain.
    """
    marks = has_task.astype(np.float32)
    overlaps = marks @ marks.T
    sizes = has_task.sum(axis=1)
    in_common = np.where(2 * overlaps >= sizes[:, np.newaxis], overlaps, 0).sum(axis=1)
    typical = len(sizes) - 1 - int(in_common[::-1].argmax())
    shared: NDArray[np.bool_] = has_task[typical]
    for column in np.argsort(-overlaps[typical][::-1], kind="stable"):
        narrowed = shared & has_task[::-1][column]
        if 2 * narrowed.sum() >= sizes[typical]:
            shared = narrowed
    return shared


def _mean(values: NDArray[np.float32]) -> float | None:
    known = values[~np.isnan(values)]
    return float(f"{known.mean():.6g}") if known.size else None
