"""Compute intervals and tests that need only counts. docs/statistics.md gives the reasoning."""

from __future__ import annotations

import bisect
import math
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from passgrid.core.base.units import clamp

Floats = NDArray[np.float64]
Counts = NDArray[np.int64]

MOST_VARIANCE = 0.25  # No trial that passes or fails can vary more.
FIRST_ROUND_SHARE = 0.1  # This share of alpha buys an interval before round one is complete.
_TINY = 1e-300  # This stands in for 0 in a divisor or a logarithm.


class Interval(NamedTuple):
    low: float
    high: float

    @property
    def half_width(self) -> float:
        return (self.high - self.low) / 2

    def holding(self, *values: float | None) -> Interval:
        """Return the interval widened to contain the values, and kept inside 0 to 1."""
        ends = [self.low, self.high]
        ends += [value for value in values if value is not None]
        return Interval(clamp(min(ends), 0.0, 1.0), clamp(max(ends), 0.0, 1.0))

    def within(self, other: Interval) -> Interval:
        """Return the intersection. Its ends cross if there is none."""
        return Interval(max(self.low, other.low), min(self.high, other.high))

    def complement(self) -> Interval:
        """Return the interval for one minus the rate."""
        return Interval(1 - self.high, 1 - self.low)


ANYTHING = Interval(0.0, 1.0)


def observed_rate(passes: int, fails: int) -> float | None:
    """Return passes over verdicts, or None without a verdict."""
    if passes + fails == 0:
        return None
    return passes / (passes + fails)


def first_true(holds: Callable[[float], bool], low: float, high: float) -> float:
    """Bisect for the point above which `holds` is true. The result errs on the low side."""
    for _ in range(34):
        middle = (low + high) / 2
        if holds(middle):
            high = middle
        else:
            low = middle
    return low


def first_true_in(numbers: range, holds: Callable[[int], bool]) -> int | None:
    """Bisect for the first number from which on `holds` is true. Return None if there is none."""
    index = bisect.bisect_left(numbers, True, key=holds)
    if index == len(numbers):
        return None
    return numbers[index]


def log_beta(a: float, b: float) -> float:
    return math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)


def _beta_cdf(x: float, a: float, b: float) -> float:
    """Return the regularised incomplete beta function, by its continued fraction and Lentz's
    method.
    """
    if x <= 0:
        return 0.0
    if x >= 1:
        return 1.0
    if x > (a + 1) / (a + b + 2):  # The fraction converges quickly only below this point.
        return 1 - _beta_cdf(1 - x, b, a)
    fraction = 1.0
    numerator_ratio = 1.0
    denominator_ratio = 0.0
    for term in range(1, 20_000):
        m = term // 2
        top = -(a + m) * (a + b + m) if term % 2 else m * (b - m)
        coefficient = top * x / ((a + term - 1) * (a + term))
        denominator_ratio = 1 / ((1 + coefficient * denominator_ratio) or _TINY)
        numerator_ratio = (1 + coefficient / numerator_ratio) or _TINY
        change = numerator_ratio * denominator_ratio
        fraction *= change
        if abs(change - 1) < 1e-13:
            break
    log_factor = a * math.log(x) + b * math.log1p(-x) - log_beta(a, b)
    return math.exp(log_factor) / (a * fraction)


def beta_quantile(share: float, a: float, b: float) -> float:
    return first_true(lambda x: _beta_cdf(x, a, b) >= share, 0.0, 1.0)


@lru_cache(maxsize=65_536)
def _one_task_lower(hits: float, misses: float, alpha: float) -> float:
    """Return the lowest rate whose likelihood reaches alpha times a Beta(½, ½) mixture's."""
    if hits == 0:
        return 0.0
    least_log_likelihood = math.log(alpha) + log_beta(hits + 0.5, misses + 0.5) - log_beta(0.5, 0.5)

    def is_plausible(rate: float) -> bool:
        return hits * math.log(rate) + misses * math.log1p(-rate) > least_log_likelihood

    return first_true(is_plausible, 0.0, hits / (hits + misses))


def one_task(passes: float, fails: float, errors: float, alpha: float) -> Interval:
    """Return one task's rate, valid at any time. An error is a fail for `low` and a pass for
    `high`.
    """
    return Interval(
        _one_task_lower(passes, fails + errors, alpha),
        1 - _one_task_lower(fails, passes + errors, alpha),
    )


def clopper_pearson(
    passes: int, fails: int, errors: int, alpha: float, uneven_rates: bool = False
) -> Interval:
    """Return the exact binomial interval, valid for a number of trials fixed in advance."""

    def lower(hits: int, misses: int) -> float:
        if hits == 0:
            return 0.0
        if hits == 1 and uneven_rates:  # Hoeffding's comparison with the binomial fails only here.
            return alpha / 2 / (hits + misses)
        return beta_quantile(alpha / 2, hits, misses + 1)

    return Interval(lower(passes, fails + errors), 1 - lower(fails, passes + errors))


def similar_tasks(passes: Counts, fails: Counts, errors: Counts, alpha: float) -> Interval:
    """Return the rate on more tasks like these. Reruns barely shrink it."""
    slots = passes + fails + errors
    tried = slots > 0

    def lower(rates: Floats) -> float:
        # An extra task with the rate 0 allows for a kind of task that the suite happens to lack.
        padded = np.append(rates, 0.0)
        mean = float(padded.mean())
        variance = float(padded.var())
        if variance == 0:
            return 0.0
        # a + b of the Beta distribution with this mean and with the variance of the mean.
        weight = mean * (1 - mean) * (len(rates) + 2) / variance - 1
        return beta_quantile(alpha / 2, mean * weight, (1 - mean) * weight)

    pass_rates = passes[tried] / slots[tried]
    fail_rates = fails[tried] / slots[tried]
    return Interval(lower(pass_rates), 1 - lower(fail_rates))


def first_round_lower(
    hits: NDArray[np.bool_], tasks: int, allowance: float, start: int = 0
) -> Floats:
    """Return the lower bound after each trial of a shuffled first round, from trial `start` on.

    It is a Chernoff bound: a rate is ruled out when its Kullback–Leibler divergence from the mean
    so far, times the trials at the last checkpoint, exceeds the evidence needed. The checkpoints
    lie at the whole round, its half, its quarter and so on, and they share half of the allowance.
    """
    checkpoints, evidence_needed = _first_round_checkpoints(tasks, allowance)
    rising = np.array([0, *checkpoints])
    trials = np.arange(start + 1, len(hits) + 1)
    last_checkpoint = rising[np.searchsorted(rising, trials, side="right") - 1]
    mean = np.cumsum(hits)[start:] / trials
    negative_entropy = mean * np.log(np.maximum(mean, _TINY))
    negative_entropy += (1 - mean) * np.log(np.maximum(1 - mean, _TINY))

    # One bisection serves all the trials at once.
    low = np.zeros(len(trials))
    high = np.maximum(mean, 1e-12)
    for _ in range(32):
        middle = (low + high) / 2
        divergence = negative_entropy - mean * np.log(middle) - (1 - mean) * np.log1p(-middle)
        ruled_out = last_checkpoint * divergence > evidence_needed
        low = np.where(ruled_out, middle, low)
        high = np.where(ruled_out, high, middle)
    return low


def _first_round_checkpoints(tasks: int, allowance: float) -> tuple[list[int], float]:
    """Return the checkpoints in rising order, and the evidence that each of them needs."""
    checkpoints = [tasks]
    while checkpoints[0] >= 16:
        checkpoints.insert(0, checkpoints[0] // 2)
    return checkpoints, math.log(len(checkpoints) / (allowance / 2))


def first_round_decides_at(rate: float, bar: float, tasks: int, allowance: float) -> int | None:
    """Return the trial at which `first_round_lower` would tell this rate from the bar, if any."""
    rate, bar = clamp(rate, 1e-9, 1 - 1e-9), clamp(bar, 1e-9, 1 - 1e-9)
    divergence = rate * math.log(rate / bar) + (1 - rate) * math.log((1 - rate) / (1 - bar))
    checkpoints, evidence_needed = _first_round_checkpoints(tasks, allowance)
    return next((trials for trials in checkpoints if trials * divergence > evidence_needed), None)


@lru_cache(maxsize=65_536)
def fisher_exact(a_hits: int, a_misses: int, b_hits: int, b_misses: int) -> float:
    """Return the one-sided p-value for A having a higher rate than B."""
    a_trials, hits, misses = a_hits + a_misses, a_hits + b_hits, a_misses + b_misses
    log_all_ways = _log_choose(hits + misses, a_trials)
    p_value = 0.0
    for own in range(a_hits, min(hits, a_trials) + 1):
        term = math.exp(_log_choose(hits, own) + _log_choose(misses, a_trials - own) - log_all_ways)
        p_value += term
        if term <= 1e-16 * p_value and own * (hits + misses) > hits * a_trials:
            break  # Past the mean, the terms only shrink.
    # Small tables give values such as exactly 1 in 20, which must not miss a threshold of 0.05.
    return min(float(f"{p_value:.10g}"), 1.0)


def _log_choose(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)
