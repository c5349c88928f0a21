"""pass^k ("all of k") and pass@k ("any of k")."""

from __future__ import annotations

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from passgrid.core.reading.stats.intervals import Counts, Floats, Interval


class Repeat(NamedTuple):
    value: float | None  # None when no task has k verdicts.
    interval: Interval
    tasks: int  # How many tasks have k verdicts, and so count in the value.


def repeat_sizes(rounds: int) -> list[int]:
    """Each k up to 100, then a spread that ends on `rounds`."""
    if rounds <= 100:
        return list(range(1, rounds + 1))
    spread = np.geomspace(100, rounds, 21).round().astype(int)
    return sorted({*range(1, 101), *spread.tolist(), rounds})


class Repeats:
    """Both measures for any k, from each task's counts."""

    def __init__(self, passes: Counts, fails: Counts, errors: Counts, alpha: float) -> None:
        # Tasks with the same counts give the same terms, and a large suite has few distinct ones.
        base = int((passes + fails + errors).max(initial=0)) + 1
        keys = (passes * base + fails) * base + errors if base < 2**20 else np.arange(len(passes))
        _, first, self._weights = np.unique(keys, return_index=True, return_counts=True)
        self._passes, self._fails, self._errors = passes[first], fails[first], errors[first]
        self._z = NormalDist().inv_cdf(1 - alpha / 2)
        self._log_factorial = np.append(0.0, np.cumsum(np.log(np.arange(1, base + 1))))

    def all_of(self, k: int) -> Repeat:
        return self._all_hit(self._passes, self._fails, k)

    def any_of(self, k: int) -> Repeat:
        value, (low, high), tasks = self._all_hit(self._fails, self._passes, k)
        return Repeat(None if value is None else 1 - value, Interval(1 - high, 1 - low), tasks)

    def _all_hit(self, hits: Counts, misses: Counts, k: int) -> Repeat:
        verdicts = hits + misses
        enough = verdicts >= k
        weights = self._weights[enough]
        tasks = int(weights.sum())
        chances = self._chance(hits[enough], verdicts[enough], k)
        value = float(chances @ weights) / tasks if tasks else None
        slots = verdicts + self._errors
        low, low_margin = self._mean_and_margin(hits, slots, k)
        high, high_margin = self._mean_and_margin(hits + self._errors, slots, k)
        return Repeat(value, Interval(low - low_margin, high + high_margin).holding(value), tasks)

    def _chance(self, hits: Counts, trials: Counts, k: int) -> Floats:
        """C(hits, k) / C(trials, k), which unlike (hits / trials)^k is unbiased."""
        table = self._log_factorial
        ways = table[hits] - table[np.maximum(hits - k, 0)]
        return np.where(
            hits >= k, np.exp(np.minimum(ways - (table[trials] - table[trials - k]), 0)), 0
        )

    def _mean_and_margin(self, hits: Counts, slots: Counts, k: int) -> tuple[float, float]:
        chance = self._chance(hits, slots, k)
        gain = self._chance(np.minimum(hits + 1, slots), slots, k) - chance
        weights, tasks = self._weights, int(self._weights.sum())
        variance = float((weights * (slots - hits)) @ gain**2) + 2 * (k / int(slots.min())) ** 2
        return float(chance @ weights) / tasks, self._z * math.sqrt(variance) / tasks
