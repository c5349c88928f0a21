"""Intervals that need only counts. docs/statistics.md gives the reasoning behind each."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Counts = NDArray[np.int64]


class Interval(NamedTuple):
    low: float
    high: float

    @property
    def half_width(self) -> float:
        return (self.high - self.low) / 2

    def holding(self, *values: float | None) -> Interval:
        """Widened to contain the values, and kept inside 0 to 1."""
        ends = [self.low, self.high, *(value for value in values if value is not None)]
        return Interval(min(max(min(ends), 0.0), 1.0), max(min(max(ends), 1.0), 0.0))


ANYTHING = Interval(0.0, 1.0)


def first_true(holds: Callable[[float], bool], low: float, high: float) -> float:
    for _ in range(34):
        middle = (low + high) / 2
        low, high = (low, middle) if holds(middle) else (middle, high)
    return low


def _log_beta(a: float, b: float) -> float:
    return math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)


def beta_cdf(x: float, a: float, b: float) -> float:
    """The regularised incomplete beta function, by its continued fraction."""
    if x <= 0 or x >= 1:
        return float(x >= 1)
    if x > (a + 1) / (a + b + 2):
        return 1 - beta_cdf(1 - x, b, a)
    value, upper, lower = 1.0, 1.0, 0.0
    for term in range(1, 20_000):
        m = term // 2
        top = -(a + m) * (a + b + m) if term % 2 else m * (b - m)
        part = top * x / ((a + term - 1) * (a + term))
        lower = 1 / ((1 + part * lower) or 1e-300)
        upper = (1 + part / upper) or 1e-300
        value *= upper * lower
        if abs(upper * lower - 1) < 1e-13:
            break
    return math.exp(a * math.log(x) + b * math.log1p(-x) - _log_beta(a, b)) / (a * value)


def beta_quantile(share: float, a: float, b: float) -> float:
    return first_true(lambda x: beta_cdf(x, a, b) >= share, 0.0, 1.0)


@lru_cache(maxsize=65_536)
def _one_task_lower(passes: float, others: float, alpha: float) -> float:
    if passes == 0:
        return 0.0
    floor = math.log(alpha) + _log_beta(passes + 0.5, others + 0.5) - _log_beta(0.5, 0.5)
    return first_true(
        lambda p: passes * math.log(p) + others * math.log1p(-p) > floor,
        0.0,
        passes / (passes + others),
    )


def one_task(passes: float, fails: float, errors: float, alpha: float) -> Interval:
    """One task's rate, valid at any time. An error counts against whichever bound is at hand."""
    return Interval(
        _one_task_lower(passes, fails + errors, alpha),
        1 - _one_task_lower(fails, passes + errors, alpha),
    )


def clopper_pearson(passes: int, fails: int, errors: int, alpha: float) -> Interval:
    def lower(hits: int, misses: int) -> float:
        return beta_quantile(alpha / 2, hits, misses + 1) if hits else 0.0

    return Interval(lower(passes, fails + errors), 1 - lower(fails, passes + errors))


def similar_tasks(passes: Counts, fails: Counts, errors: Counts, alpha: float) -> Interval:
    """The rate on more tasks like these. Reruns barely shrink it."""
    slots = passes + fails + errors
    tried = slots > 0

    def lower(rates: Floats) -> float:
        padded = np.append(rates, 0.0)
        mean, spread = float(padded.mean()), float(padded.var())
        if spread == 0:
            return 0.0
        weight = mean * (1 - mean) * (len(rates) + 2) / spread - 1
        return beta_quantile(alpha / 2, mean * weight, (1 - mean) * weight)

    return Interval(lower(passes[tried] / slots[tried]), 1 - lower(fails[tried] / slots[tried]))


def first_round_lower(hits: NDArray[np.bool_], tasks: int, alpha: float, start: int = 0) -> Floats:
    """The lower bound after each trial of a shuffled first round, from trial `start` on."""
    checkpoints = [tasks]
    while checkpoints[-1] >= 16:
        checkpoints.append(checkpoints[-1] // 2)
    budget = math.log(len(checkpoints) / (0.1 * alpha / 2))
    marks = np.array([0, *reversed(checkpoints)])
    seen = np.arange(start + 1, len(hits) + 1)
    reached = marks[np.searchsorted(marks, seen, side="right") - 1]
    mean = np.cumsum(hits)[start:] / seen
    entropy = mean * np.log(np.maximum(mean, 1e-300))
    entropy += (1 - mean) * np.log(np.maximum(1 - mean, 1e-300))
    low, high = np.zeros(len(seen)), np.maximum(mean, 1e-12)
    for _ in range(32):
        middle = (low + high) / 2
        divergence = entropy - mean * np.log(middle) - (1 - mean) * np.log1p(-middle)
        rejected = reached * divergence > budget
        low, high = np.where(rejected, middle, low), np.where(rejected, high, middle)
    return low
