"""Bound a suite's pass rate by betting, so that the bound holds however often it is looked at.

Each round places a bet λ (`bet`) on every task's outcome x, which is 1 for a hit and 0 otherwise.
For any u > 0 (`centre`) chosen before x, and a task whose true rate is p,

    E[(u + λx)·e^(1−u)] ≤ e^(λp).

Let A (`log_wealth`) be the sum of log(u + λx) + 1 − u over all trials, and B (`staked`) the sum of
their λ. Then exp(A − B·mean(p)) is a nonnegative supermartingale at round ends. By Ville's
inequality it reaches e^L (L is `evidence_needed`) with a chance of at most e^−L. Until it does,

    mean(p) > (A − L) / B.

u and λ come from a guess of each task's rate. The guess affects the width, never the validity.

One bet suits one length of campaign. A gate may be decided after any length, so it keeps three, and
rules out a rate when the weighted mean of their wealths reaches e^L. That is a supermartingale too.

No guess uses a trial that has ever stalled. Its verdict, when it comes, therefore changes no bet,
and can only raise A: the bound shown without it is never above the one shown with it.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from passgrid.core.analysis.stats.intervals import (
    FIRST_ROUND_SHARE,
    MOST_VARIANCE,
    Counts,
    Floats,
    Interval,
)
from passgrid.core.base.units import clamp
from passgrid.core.records.state import FAIL, MISSING, PASS, RoundPlan, is_counted

# Flakiness is the share of a trial's variance that lies within its task.
# Estimates keep to this range.
LEAST_FLAKINESS = 0.02
MOST_FLAKINESS = 0.999
_SHORTEST_HORIZON = 6
_ASSUMED_VARIANCE = 0.15  # It sizes an import's bets, and so affects only the width.
# An import's rates may correlate with its numbers of attempts by at most this much.
_MOST_STANDARD_ERRORS = 3


class Guess(NamedTuple):
    """A guess says what the rounds so far suggest about the next one."""

    rates: Floats  # Each task has its own rate.
    variance: float  # This is a trial's mean variance around its task's guessed rate.
    pooling: float  # In a task's guess, the suite's mean weighs as much as this many trials.


def evidence_needed(alpha: float, first_round_share: float = FIRST_ROUND_SHARE) -> float:
    """Return L for one bound. The two bounds share the alpha that round one leaves."""
    allowance = (1 - first_round_share) * alpha / 2
    return math.log(1 / allowance)


def stake(variance: Any, rounds: Any, tasks: int, alpha: float, target: float, horizon: int) -> Any:
    """Return λ for the round after `rounds`. `variance` and `rounds` may be numbers or arrays.

    A bet is best for one half-width, its aim. After n rounds the least half-width that can be had
    is about sqrt(scale / n). The aim is the `target`, or the least at the `horizon` if that is
    wider. It is capped near the least for the present round, so that the interval keeps narrowing.
    """
    scale = 2 * evidence_needed(alpha) * variance / tasks
    least_at_horizon = np.sqrt(scale / horizon)
    cap = np.sqrt(2 * scale / (rounds + 1))
    aim = np.minimum(np.maximum(target, least_at_horizon), cap)
    # The bet is about aim / variance while the aim is small, and always below 1.
    return aim / np.hypot(variance, aim)


def open_horizon(rounds: int, most: int) -> int:
    """Return the rounds to size a single bet for, after `rounds`, where the end is not known."""
    return min(max(2 * rounds, _SHORTEST_HORIZON), most)


class Bets(NamedTuple):
    weights: tuple[float, ...]
    # Each bet is sized for this many rounds. None means one bet that follows the rounds' plans.
    horizons: tuple[int, ...] | None
    first_round_share: float = FIRST_ROUND_SHARE

    def evidence_needed(self, alpha: float) -> float:
        return evidence_needed(alpha, self.first_round_share)

    def stakes(
        self, variance: Any, rounds: Any, tasks: int, alpha: float, target: float, horizon: int
    ) -> Floats:
        """Return each bet's λ, along a new last axis."""
        if self.horizons is None:
            return np.asarray(stake(variance, rounds, tasks, alpha, target, horizon))[..., None]
        variance = np.asarray(variance)[..., None]
        aim = np.sqrt(2 * self.evidence_needed(alpha) * variance / tasks / np.array(self.horizons))
        return np.asarray(aim / np.hypot(variance, aim))

    def bound(self, log_wealth: Floats, staked: Floats, alpha: float) -> Any:
        """Return the highest rate that is ruled out. The bets lie along the last axis."""
        surplus = log_wealth + np.log(self.weights) - self.evidence_needed(alpha)
        rate = (surplus / staked).max(axis=-1)
        if len(self.weights) == 1:
            return rate
        for _ in range(4):  # Newton's method comes from below, so each step is a true bound.
            wealths = np.exp(surplus - staked * rate[..., None])
            total = wealths.sum(axis=-1)
            rate = rate + np.log(total) * total / (wealths * staked).sum(axis=-1)
        return rate


ONE_BET = Bets(weights=(1.0,), horizons=None)
# Round one decides no gate, so its own bound gets little of alpha.
GATE_BETS = Bets(weights=(4 / 7, 2 / 7, 1 / 7), horizons=(6, 36, 216), first_round_share=0.01)


def gains(outcomes: Any, guesses: Any, bet: Any) -> Floats:
    """Return what each trial adds to A."""
    # The u with the highest expected gain, if the guessed rates are right.
    centre = (1 - bet + np.sqrt((1 - bet) ** 2 + 4 * bet * (1 - guesses))) / 2
    return np.asarray(np.log(centre + bet * outcomes) + 1 - centre)


@dataclass(frozen=True, slots=True)
class LowerBound:
    """The bets bound the mean rate of hits from below. Bounding fails gives the upper bound."""

    alpha: float
    bets: Bets
    hits: Counts  # Each task has its own count.
    log_wealth: Floats  # This is A, for each bet.
    staked: Floats  # This is B, for each bet.
    rounds: int = 0
    best: float = 0.0  # Reports give this, the highest bound after any round so far.

    @classmethod
    def start(cls, tasks: int, alpha: float, bets: Bets) -> LowerBound:
        nothing = np.zeros(len(bets.weights))
        return cls(alpha, bets, np.zeros(tasks, np.int64), nothing, nothing)

    def guess(self) -> Guess:
        """Return each task's rate, shrunk toward the suite's. One round must have finished."""
        hits = self.hits
        rounds = self.rounds
        trials = rounds * len(hits)
        suite_rate = (float(hits.sum()) + 0.5) / (trials + 1)
        flakiness = 0.5  # One round cannot show it.
        if rounds > 1:
            mixed_pairs = float(hits @ (rounds - hits))  # A hit and a miss of the same task.
            within = mixed_pairs / ((rounds - 1) * suite_rate * (1 - suite_rate))
            flakiness = clamp((within + 1) / (trials + 2), LEAST_FLAKINESS, MOST_FLAKINESS)
        pooling = flakiness / (1 - flakiness)
        rates = (hits + pooling * suite_rate) / (rounds + pooling)
        variance = float(rates @ (1 - rates)) / len(hits)
        return Guess(rates, variance, pooling)

    def after(
        self, hit: NDArray[np.bool_], plan: RoundPlan, stalled: NDArray[np.bool_] | bool = False
    ) -> LowerBound:
        """Return the bound after one more round. `hit` and `stalled` are by task."""
        tasks = len(hit)
        order, target, horizon = plan
        hit_in_time = hit & np.logical_not(stalled)
        if self.rounds:
            outcomes = hit
            rates, variance, _ = self.guess()
        else:
            # No task has a history yet, so each guess is the mean of the trials before it.
            outcomes = hit[order]
            earlier_hits: Counts = np.cumsum(hit_in_time[order]) - hit_in_time[order]
            rates = (earlier_hits + 0.5) / np.arange(1, tasks + 1)
            variance = MOST_VARIANCE
        stakes = self.bets.stakes(variance, self.rounds, tasks, self.alpha, target, horizon)
        log_wealth = self.log_wealth + gains(outcomes, rates, stakes[:, None]).sum(axis=1)
        staked = self.staked + tasks * stakes
        return replace(
            self,
            hits=self.hits + hit_in_time,
            rounds=self.rounds + 1,
            log_wealth=log_wealth,
            staked=staked,
            best=max(self.best, float(self.bets.bound(log_wealth, staked, self.alpha))),
        )


def row_lengths(status: NDArray[np.int8]) -> Counts:
    """Return each task's attempts up to its last result. A task with none counts as one missing
    result.
    """
    has_result = is_counted(status) & (status != MISSING)
    return np.asarray((has_result * np.arange(1, status.shape[1] + 1)).max(axis=1, initial=1))


def should_weigh(status: NDArray[np.int8], usual_rounds: int, alpha: float) -> bool:
    """Return whether `weighted_interval` is fair here, and likely to beat the usual interval.

    The second part goes by the counts alone, so the narrower one is never picked after looking.
    """
    lengths = row_lengths(status)
    missing_share = float(np.maximum(usual_rounds - lengths, 0).mean()) / usual_rounds
    variance_of_mean = _ASSUMED_VARIANCE / (usual_rounds * len(lengths))
    usual_half_width = math.sqrt(2 * math.log(2 / alpha) * variance_of_mean)
    has_many_more = 1.25 * usual_rounds * float((1 / lengths).mean()) <= 1
    if missing_share / 2 < usual_half_width / 10 and not has_many_more:
        return False
    return not _lengths_follow_outcomes(status, lengths)


def _lengths_follow_outcomes(status: NDArray[np.int8], lengths: Counts) -> bool:
    """Return whether the numbers of attempts plainly depend on the outcomes.

    They do when runs stop at the first failure, or when failures were lost.
    """
    is_short = lengths < lengths.max()
    if not is_short.any():
        return False
    last = status[np.arange(len(status)), lengths - 1]
    for code in (PASS, FAIL):
        comes_only_last = np.count_nonzero(status == code) == np.count_nonzero(last == code)
        if comes_only_last and (last[is_short] == code).all():
            return True
    rates = np.count_nonzero(status == PASS, axis=1) / lengths
    correlation = np.corrcoef(rates, lengths)[0, 1] if rates.std() else 0.0
    return bool(abs(correlation) * math.sqrt(len(rates) - 1) > _MOST_STANDARD_ERRORS)


def weighted_interval(status: NDArray[np.int8], alpha: float) -> Interval:
    """Return the interval of an import whose tasks have different numbers of attempts.

    A task with n attempts gets the bet Λ/n on each. Every task then has the same stake in all, so
    the bound holds for the mean of their rates. It is read once, at the end, and it assumes that
    the numbers of attempts did not depend on the outcomes.
    """
    lengths = row_lengths(status)
    low = _weighted_lower(status == PASS, lengths, alpha)
    return Interval(low, 1 - _weighted_lower(status == FAIL, lengths, alpha))


def _weighted_lower(hits: NDArray[np.bool_], lengths: Counts, alpha: float) -> float:
    evidence_needed = math.log(2 / alpha)
    stake = math.sqrt(2 * evidence_needed / (_ASSUMED_VARIANCE * float((1 / lengths).sum())))
    log_wealth = 0.0
    hits_so_far = np.zeros(len(hits))
    trials_so_far = 0
    for attempt in range(int(lengths.max())):
        has_it = lengths > attempt
        suite_rate = (hits_so_far.sum() + 0.5) / (trials_so_far + 1)
        guesses = (hits_so_far[has_it] + suite_rate) / (attempt + 1)
        log_wealth += float(gains(hits[has_it, attempt], guesses, stake / lengths[has_it]).sum())
        hits_so_far += hits[:, attempt]
        trials_so_far += int(has_it.sum())
    return (log_wealth - evidence_needed) / (stake * len(hits))
