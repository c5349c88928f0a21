"""Estimate pass^k ("all of k") and pass@k ("any of k")."""

from __future__ import annotations

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from passgrid.core.analysis.stats.intervals import Counts, Floats, Interval


class Repeat(NamedTuple):
    value: float | None  # It is None when no task has k verdicts.
    interval: Interval
    tasks: int  # This many tasks have k verdicts, and so count in the value.


def repeat_sizes(rounds: int) -> list[int]:
    """Return the values of k to report: each one up to 100, then a spread that ends on `rounds`."""
    sizes = set(range(1, min(rounds, 100) + 1))
    if rounds > 100:
        spread = np.geomspace(100, rounds, 21).round().astype(int)
        sizes.update(spread.tolist())
        sizes.add(rounds)
    return sorted(sizes)


class Repeats:
    """Each task's counts give pass^k and pass@k for any k."""

    def __init__(self, passes: Counts, fails: Counts, errors: Counts, alpha: float) -> None:
        # Tasks with the same counts give the same terms, and a large suite has few distinct ones.
        # So one task stands for each such group, weighted by the group's size.
        base = int((passes + fails + errors).max(initial=0)) + 1
        if base < 2**20:  # The three counts fit into one 64-bit number, as its digits.
            groups = (passes * base + fails) * base + errors
        else:
            groups = np.arange(len(passes))
        _, examples, self._weights = np.unique(groups, return_index=True, return_counts=True)
        self._passes = passes[examples]
        self._fails = fails[examples]
        self._errors = errors[examples]
        self._z = NormalDist().inv_cdf(1 - alpha / 2)
        self._log_factorial = np.append(0.0, np.cumsum(np.log(np.arange(1, base + 1))))

    def all_of(self, k: int) -> Repeat:
        return self._all_hit(self._passes, self._fails, k)

    def any_of(self, k: int) -> Repeat:
        all_fail = self._all_hit(self._fails, self._passes, k)
        value = None if all_fail.value is None else 1 - all_fail.value
        return Repeat(value, all_fail.interval.complement(), all_fail.tasks)

    def _all_hit(self, hits: Counts, misses: Counts, k: int) -> Repeat:
        """Return the chance that k attempts of a task are all hits, averaged over the tasks."""
        verdicts = hits + misses
        has_enough = verdicts >= k
        weights = self._weights[has_enough]
        tasks = int(weights.sum())
        value = None
        if tasks:
            chances = self._chance(hits[has_enough], verdicts[has_enough], k)
            value = float(chances @ weights) / tasks
        # An error is a miss for the lower bound and a hit for the upper.
        slots = verdicts + self._errors
        low, low_margin = self._mean_and_margin(hits, slots, k)
        high, high_margin = self._mean_and_margin(hits + self._errors, slots, k)
        interval = Interval(low - low_margin, high + high_margin)
        return Repeat(value, interval.holding(value), tasks)

    def _chance(self, hits: Counts, trials: Counts, k: int) -> Floats:
        """Return C(hits, k) / C(trials, k), which unlike (hits / trials)^k is unbiased."""
        log_factorial = self._log_factorial
        log_draws_of_hits = log_factorial[hits] - log_factorial[np.maximum(hits - k, 0)]
        log_draws = log_factorial[trials] - log_factorial[trials - k]
        chance = np.exp(np.minimum(log_draws_of_hits - log_draws, 0))
        return np.where(hits >= k, chance, 0)

    def _mean_and_margin(self, hits: Counts, slots: Counts, k: int) -> tuple[float, float]:
        """Return the mean chance over the tasks, and its margin by the normal approximation."""
        tasks = int(self._weights.sum())
        chance = self._chance(hits, slots, k)
        # The variance comes from how far each miss would move its task's chance by being a hit.
        gain = self._chance(np.minimum(hits + 1, slots), slots, k) - chance
        misses = self._weights * (slots - hits)
        # Two more trials with the largest possible gain keep the margin above 0.
        largest_gain = k / int(slots.min())
        variance = float(misses @ gain**2) + 2 * largest_gain**2
        mean = float(chance @ self._weights) / tasks
        return mean, self._z * math.sqrt(variance) / tasks
