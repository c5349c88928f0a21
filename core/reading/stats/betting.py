"""The suite's interval, which holds however often it is looked at.

For any u > 0 chosen before x, E[(u + λx)·e^(1−u)] ≤ e^(λp). So exp(A − B·mean(p)) is a
nonnegative supermartingale at round ends, and Ville's inequality bounds the chance that it ever
reaches e^L. The guess of each task's rate affects the width, never the validity.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from passgrid.core.reading.stats.intervals import Counts, Floats


class Guess(NamedTuple):
    rates: Floats
    variance: float
    pooling: float  # How many trials' worth of weight the suite's mean has in each task's guess.


def evidence_needed(alpha: float) -> float:
    """L. A tenth of alpha is left for the bound during round one."""
    return math.log(1 / (0.9 * alpha / 2))


def stake(variance: Any, rounds: Any, tasks: int, alpha: float, target: float, horizon: int) -> Any:
    """λ for the round after `rounds`. Takes numbers or arrays."""
    scale = 2 * evidence_needed(alpha) * variance / tasks
    aim = np.minimum(
        np.maximum(target, np.sqrt(scale / horizon)), np.sqrt(2 * scale / (rounds + 1))
    )
    return aim / np.hypot(variance, aim)


@dataclass(frozen=True, slots=True)
class LowerBound:
    """A lower bound on the mean rate of hits. The upper bound on passes is one on fails."""

    alpha: float
    hits: Counts
    rounds: int = 0
    wealth: float = 0.0  # A
    staked: float = 0.0  # B
    best: float = 0.0

    @classmethod
    def start(cls, tasks: int, alpha: float) -> LowerBound:
        return cls(alpha, np.zeros(tasks, np.int64))

    @property
    def latest(self) -> float:
        """The bound from all rounds so far, which may lie below an earlier one, or below 0."""
        return (self.wealth - evidence_needed(self.alpha)) / self.staked

    def guess(self) -> Guess:
        """Each task's rate, shrunk toward the suite's. Needs one round."""
        hits, n = self.hits, self.rounds
        trials = n * len(hits)
        mean = (float(hits.sum()) + 0.5) / (trials + 1)
        share = 0.5
        if n > 1:
            within = float(hits @ (n - hits)) / ((n - 1) * mean * (1 - mean))
            share = min(max((within + 1) / (trials + 2), 0.02), 0.999)
        pooling = share / (1 - share)
        rates = (hits + pooling * mean) / (n + pooling)
        return Guess(rates, float(rates @ (1 - rates)) / len(hits), pooling)

    def after(
        self, hit: NDArray[np.bool_], order: NDArray[np.int32], target: float, horizon: int
    ) -> LowerBound:
        """The bound after one more round. `hit` is by task; `order` is how they were dispatched."""
        tasks = len(hit)
        if self.rounds:
            outcomes = hit
            rates, variance, _ = self.guess()
        else:
            outcomes, variance = hit[order], 0.25
            rates = (np.cumsum(outcomes) - outcomes + 0.5) / np.arange(1, tasks + 1)
        bet = float(stake(variance, self.rounds, tasks, self.alpha, target, horizon))
        centre = (1 - bet + np.sqrt((1 - bet) ** 2 + 4 * bet * (1 - rates))) / 2
        gain = float((np.log(centre + bet * outcomes) + 1 - centre).sum())
        bound = LowerBound(
            self.alpha,
            self.hits + hit,
            self.rounds + 1,
            self.wealth + gain,
            self.staked + tasks * bet,
        )
        return replace(bound, best=max(self.best, bound.latest))
