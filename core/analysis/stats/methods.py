"""Choose the method of a campaign's interval, and compute its bounds round by round."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import lru_cache
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from passgrid.core.analysis.stats.betting import GATE_BETS, ONE_BET, Bets, LowerBound
from passgrid.core.analysis.stats.intervals import ANYTHING, Counts, Floats, Interval
from passgrid.core.records.events import Method, StopRule
from passgrid.core.records.state import RoundPlan

# These shares of alpha go to the last look, the early looks, and the proven net around them.
_END_SHARE = 0.7
_EARLY_SHARE = 0.1
_NET_SHARE = 0.2
_FIRST_LOOK = 2  # One round shows no variance within a task.


def method_for(
    rule: StopRule, asked: str | None, tasks: int, wraps_suite: bool = False, alpha: float = 0.05
) -> Method:
    """Return the method of a new campaign. `asked` is the user's `--interval`."""
    wants_planned = asked == "planned" or (asked is None and rule.precision is not None)
    stops_within_a_round = rule.trials_before_a_stop(tasks) <= tasks and not wraps_suite
    if wants_planned and stops_within_a_round and subset_looks(rule, tasks, alpha):
        return "subset"
    if wants_planned and not why_not_planned(rule, tasks, wraps_suite):
        return "planned"
    return "gate" if rule.stops_on_gate else "proven"


def subset_looks(rule: StopRule, tasks: int, alpha: float) -> list[tuple[int, float]]:
    """Return the trials after which the subset method looks, and each look's part of alpha.

    The first look is large enough for the precision at any rate. The second makes up for a few
    errors. There are none if the suite has too few tasks for the first.
    """
    if not rule.precision:
        return []
    at_end, _ = _quantiles(alpha)
    trials = math.ceil((at_end / (2 * rule.precision)) ** 2 + 1 / rule.precision)
    trials = max(trials, rule.trials_before_a_stop(tasks))  # No earlier look could stop it.
    if trials > tasks:
        return []
    return [(trials, _END_SHARE * alpha), (min(4 * trials, tasks), _EARLY_SHARE * alpha)]


def family_of(method: Method) -> str:
    """Return the method as `--interval` and the JSON report name it."""
    return "planned" if method in ("planned", "subset") else "proven"


def why_not_planned(rule: StopRule, tasks: int, wraps_suite: bool) -> str:
    """Return why the planned interval does not apply, or "" if it does."""
    if wraps_suite:
        return "a suite's cases may change from round to round"
    if tasks == 1:
        return "it needs more than one task"
    if rule.attempts == 1:
        return "it needs more than one round"
    return ""


def in_words(method: Method) -> str:
    if method == "planned":
        return "planned. Its outer net is proven; its tighter looks are calibrated by simulation."
    if method == "subset":
        return "proven, from planned looks at a random subset of the tasks."
    return "proven, however often you look and whenever you stop."


def bets_of(method: Method, alpha: float) -> tuple[Bets, float]:
    """Return the bets that a method places, and the part of alpha that they get."""
    if family_of(method) == "planned":
        return ONE_BET, _NET_SHARE * alpha
    if method == "gate":
        return GATE_BETS, alpha
    return ONE_BET, alpha


@dataclass(frozen=True)
class Bounds:
    """The bounds hold what the whole rounds so far show about the rate."""

    on_passes: LowerBound
    on_fails: LowerBound
    looks: InterimAnalyses | None
    passes: Counts  # Each task has its own count.
    fails: Counts

    @classmethod
    def start(cls, method: Method, first_rule: StopRule, tasks: int, alpha: float) -> Bounds:
        bets, own_alpha = bets_of(method, alpha)
        bound = LowerBound.start(tasks, own_alpha, bets)
        looks = InterimAnalyses(alpha, first_rule, tasks) if method == "planned" else None
        return cls(bound, bound, looks, bound.hits, bound.hits)

    @property
    def rounds(self) -> int:
        return self.on_passes.rounds

    @property
    def interval(self) -> Interval:
        """Return the interval. Its ends cross if the rate has drifted."""
        interval = Interval(self.on_passes.best, 1 - self.on_fails.best)
        return interval.within(self.looks.interval) if self.looks else interval

    def after(
        self,
        passed: NDArray[np.bool_],
        failed: NDArray[np.bool_],
        plan: RoundPlan,
        stalled: NDArray[np.bool_] | bool = False,
    ) -> Bounds:
        passes = self.passes + passed
        fails = self.fails + failed
        return Bounds(
            on_passes=self.on_passes.after(passed, plan, stalled),
            on_fails=self.on_fails.after(failed, plan, stalled),
            looks=self.looks and self.looks.after(passes, fails, self.rounds + 1),
            passes=passes,
            fails=fails,
        )


@lru_cache(maxsize=16)
def _quantiles(alpha: float) -> tuple[float, float]:
    """Return c and b, the normal quantiles that `InterimAnalyses` describes."""
    at_end = NormalDist().inv_cdf(1 - _END_SHARE * alpha / 2)
    early = NormalDist().inv_cdf(1 - _EARLY_SHARE * alpha / 2)
    return at_end, (at_end + early) / 2


@dataclass(frozen=True)
class InterimAnalyses:
    """The planned interval's looks are normal bounds, tight at one planned end and wide before.

    After n rounds of T tasks, let task i have s hits. With f = s(n − s)/(n − 1), the sum W of the f
    estimates the variance of all hits within their tasks, and the sum K of f(2s/n − 1) their skew:

        lower(z) = (Σ s − z·√(W + z²) − z²K / (2(W + 1))) / (nT)

    The z² under the root guards against seeing few flips. The last look uses z = c. One that comes
    at round n of a plan of N uses z = b·√(N/n). For normal sums with a known variance and a fixed
    N, all looks together then miss with a chance of at most 0.8·alpha. The guard, the skew and an N
    that is estimated from the data rest on simulation alone.
    """

    alpha: float
    plan: StopRule  # The first rule's precision, or else its attempts, set the end.
    tasks: int
    interval: Interval = ANYTHING  # This is the intersection of all looks so far.
    has_ended: bool = False
    variance: float | None = None  # The latest look estimates a trial's variance within its task.

    def after(self, passes: Counts, fails: Counts, rounds: int) -> InterimAnalyses:
        """Add the look after that many whole rounds, in which each task had these verdicts."""
        if self.has_ended or rounds < _FIRST_LOOK:
            return self
        at_end, _ = _quantiles(self.alpha)
        reached = (1 - _lower(passes, rounds, at_end) - _lower(fails, rounds, at_end)) / 2
        z, is_last = self._quantile(rounds, reached)
        low = max(self.interval.low, _lower(passes, rounds, float(z)))
        high = min(self.interval.high, 1 - _lower(fails, rounds, float(z)))
        variance = float(passes @ fails) / ((rounds - 1) * rounds * len(passes))
        return replace(
            self, interval=Interval(low, high), has_ended=bool(is_last), variance=variance
        )

    def expected_reaches(
        self, rounds: Counts, tasks: int, variance: float, rate: float, error_share: float
    ) -> Floats:
        """Return how far from the rate the looks should put a bound, after each of `rounds`."""
        if self.has_ended or not rounds.size:
            return np.ones(len(rounds))
        trials = rounds * tasks

        def reach(z: Any) -> Floats:
            return np.asarray(z * np.sqrt(trials * variance + z * z) / trials + error_share / 2)

        at_end, _ = _quantiles(self.alpha)
        reached = (np.minimum(reach(at_end), rate) + np.minimum(reach(at_end), 1 - rate)) / 2
        z, is_last = self._quantile(rounds, reached)
        is_last = is_last & (rounds >= _FIRST_LOOK)
        is_past_the_end = np.cumsum(is_last) - is_last > 0
        reaches = np.where((rounds < _FIRST_LOOK) | is_past_the_end, 1.0, reach(z))
        return np.minimum.accumulate(reaches)

    def _quantile(self, rounds: Any, reached: Any) -> tuple[Any, Any]:
        """Return z, and whether the look is the last. A last look has the half-width `reached`."""
        at_end, early = _quantiles(self.alpha)
        end: Any = self.plan.attempts
        if self.plan.precision:
            end = np.ceil(rounds * (reached / self.plan.precision) ** 2)
            end = np.maximum(end, self.plan.earliest_stop(self.tasks))
        is_last = np.asarray(end <= rounds)
        return np.where(is_last, at_end, early * np.sqrt(end / rounds)), is_last


def _lower(hits: Counts, rounds: int, z: float) -> float:
    flips = hits * (rounds - hits) / (rounds - 1)
    variance = float(flips.sum())
    skew = float(flips @ (2 * hits / rounds - 1))
    margin = z * (variance + z * z) ** 0.5 + z * z * skew / (2 * (variance + 1))
    return max(float(hits.sum() - margin) / (rounds * len(hits)), 0.0)
