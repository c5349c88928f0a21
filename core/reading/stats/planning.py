"""How many rounds a question will take, before any is paid for."""

from __future__ import annotations

import bisect
from typing import NamedTuple

from passgrid.core.reading.stats.comparison import lower_bound
from passgrid.core.reading.stats.figures import Figures
from passgrid.core.reading.stats.forecast import TYPICAL_RATE, TYPICAL_VARIANCE, Outlook
from passgrid.core.vocabulary.events import StopRule

_FARTHEST_ROUND = 5_000
_FEWEST_ROUNDS = StopRule(1).min_attempts


class Suite(NamedTuple):
    tasks: int
    rate: float
    flakiness: float  # The share of a trial's variance that lies within its task: 0 to 1.

    @classmethod
    def typical(cls, tasks: int, rate: float | None = None) -> Suite:
        flakiness = 1.0 if tasks == 1 else TYPICAL_VARIANCE / (TYPICAL_RATE * (1 - TYPICAL_RATE))
        return cls(tasks, TYPICAL_RATE if rate is None else rate, flakiness)

    @classmethod
    def like(cls, pilot: Figures) -> Suite:
        """One round cannot show flakiness, so then it is taken to be typical."""
        passes, verdicts = pilot.passes, pilot.passes + pilot.fails
        rate = (float(pilot.rate or 0) * verdicts.sum() + 0.5) / (verdicts.sum() + 1)
        suite, repeated = cls.typical(len(passes), float(rate)), verdicts > 1
        if len(passes) == 1 or not repeated.any():
            return suite
        within = (passes * (verdicts - passes))[repeated] / (verdicts * (verdicts - 1))[repeated]
        return suite._replace(
            flakiness=min(max(float(within.mean() / (rate * (1 - rate))), 0.02), 1.0)
        )

    @property
    def variance(self) -> float:
        return self.flakiness * self.rate * (1 - self.rate)


def rounds_for(
    suite: Suite, alpha: float, precision: float | None = None, min_rate: float | None = None
) -> int | None:
    """For a precision or a gate, with `-n` set to twice the answer, which tunes the interval."""
    share = min(suite.flakiness, 0.999)
    outlook = Outlook(suite.tasks, alpha, 0, suite.rate, suite.variance, share / (1 - share))
    needed: int | None = _FARTHEST_ROUND // 2
    for _ in range(6):
        needed = (
            needed and outlook.forecast(StopRule(2 * needed, precision, min_rate=min_rate)).needed
        )
    return needed


def rounds_for_difference(suite: Suite, alpha: float, difference: float) -> int | None:
    """Of each side, for a change that scales every task's chance of the commoner outcome alike."""
    rate = max(suite.rate, 1 - suite.rate)
    kept = max(1 - difference / rate, 0.0)
    both = kept * (rate - suite.variance)
    wins, losses = rate - both, kept * rate - both

    def decided(rounds: int) -> bool:
        pairs = rounds * suite.tasks
        return lower_bound(wins * pairs, losses * pairs, pairs, alpha) > 0

    sizes = range(_FEWEST_ROUNDS, 10**6)
    at = bisect.bisect_left(sizes, True, key=decided)
    return sizes[at] if at < len(sizes) else None
