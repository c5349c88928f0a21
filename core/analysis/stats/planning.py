"""Estimate how many rounds a question will take, before any is paid for."""

from __future__ import annotations

from typing import NamedTuple

from passgrid.core.analysis.stats.betting import LEAST_FLAKINESS, MOST_FLAKINESS
from passgrid.core.analysis.stats.comparison import lower_bound
from passgrid.core.analysis.stats.figures import Figures
from passgrid.core.analysis.stats.forecast import TYPICAL_RATE, TYPICAL_VARIANCE, Outlook
from passgrid.core.analysis.stats.intervals import first_true_in
from passgrid.core.base.units import clamp
from passgrid.core.records.events import MIN_TRIALS, Method, StopRule

_FIRST_GUESS_OF_ROUNDS = 2_500
_TYPICAL_FLAKINESS = TYPICAL_VARIANCE / (TYPICAL_RATE * (1 - TYPICAL_RATE))


class SuiteModel(NamedTuple):
    tasks: int
    rate: float
    flakiness: float  # This share of a trial's variance lies within its task.

    @classmethod
    def typical(cls, tasks: int, rate: float | None = None) -> SuiteModel:
        if rate is None:
            rate = TYPICAL_RATE
        flakiness = 1.0 if tasks == 1 else _TYPICAL_FLAKINESS
        return cls(tasks, rate, flakiness)

    @classmethod
    def like(cls, pilot: Figures) -> SuiteModel:
        """Return the suite that a pilot shows. With no task run twice, its flakiness is typical."""
        tasks = len(pilot.passes)
        verdicts = pilot.passes + pilot.fails
        total = int(verdicts.sum())
        rate = ((pilot.rate or 0.0) * total + 0.5) / (total + 1)  # The rate is never quite 0 or 1.
        repeated = verdicts > 1
        if tasks == 1 or not repeated.any():
            return cls.typical(tasks, rate)
        mixed_pairs = pilot.passes * pilot.fails
        ordered_pairs = verdicts * (verdicts - 1)
        # This is an unbiased estimate of p·(1 − p) for each task.
        task_variances = mixed_pairs[repeated] / ordered_pairs[repeated]
        flakiness = float(task_variances.mean()) / (rate * (1 - rate))
        return cls(tasks, rate, clamp(flakiness, LEAST_FLAKINESS, 1.0))

    @property
    def variance(self) -> float:
        """Return the variance of a trial around its task's rate."""
        return self.flakiness * self.rate * (1 - self.rate)


def rounds_for(
    suite: SuiteModel,
    alpha: float,
    method: Method,
    precision: float | None = None,
    min_rate: float | None = None,
) -> float | None:
    """Return the rounds that a precision or a gate needs, with `-n` set to twice the answer.

    `-n` may tune the interval and so affect the answer. A few repeats make the two agree. A
    large suite may need only a fraction of one round.
    """
    flakiness = min(suite.flakiness, MOST_FLAKINESS)
    outlook = Outlook(
        tasks=suite.tasks,
        alpha=alpha,
        method=method,
        rate=suite.rate,
        variance=suite.variance,
        pooling=flakiness / (1 - flakiness),
    )
    rounds = _FIRST_GUESS_OF_ROUNDS
    for _ in range(6):
        expected = outlook.forecast(default_rule(2 * rounds, precision, min_rate))
        if expected.needed is None:
            return None
        rounds = expected.needed
    return rounds - 1 + expected.share


def default_rule(
    attempts: int, precision: float | None = None, min_rate: float | None = None
) -> StopRule:
    """Return the rule of a campaign that is given no `--min-attempts`."""
    return StopRule(attempts, precision, min_rate=min_rate, min_trials=MIN_TRIALS)


def rounds_for_difference(suite: SuiteModel, alpha: float, difference: float) -> int | None:
    """Return the rounds of each side that it takes to show a difference of this size.

    The worse side is taken to have every task's chance of the commoner outcome, called a hit here,
    scaled down by one factor.
    """
    rate = max(suite.rate, 1 - suite.rate)
    factor = max(1 - difference / rate, 0.0)
    # These are shares of the pairs.
    both_hit = factor * (rate - suite.variance)
    wins = rate - both_hit
    losses = factor * rate - both_hit

    def is_decided(rounds: int) -> bool:
        pairs = rounds * suite.tasks
        return lower_bound(wins * pairs, losses * pairs, pairs, alpha) > 0

    return first_true_in(range(default_rule(1).earliest_stop(suite.tasks), 10**6), is_decided)
