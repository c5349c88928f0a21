"""Whether B passes more often than A, from trials paired by task and round."""

from __future__ import annotations

import bisect
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from passgrid.core.reading.stats.figures import mean_rate, tally
from passgrid.core.reading.stats.intervals import Floats, Interval, first_true
from passgrid.core.reading.stats.rounds import check_rounds
from passgrid.core.vocabulary.state import FAIL, PASS, State

_BETS = (0.05, 0.1, 0.2, 0.4, 0.8)
_FARTHEST_ROUND = 100_000


def lower_bound(wins: float, losses: float, pairs: float, alpha: float) -> float:
    """On B − A, valid at any round's end. `wins` are the pairs that only B passed."""

    def survives(difference: float) -> bool:
        logs = [
            wins * math.log1p(b) + losses * math.log1p(-b) - b * pairs * difference for b in _BETS
        ]
        top = max(logs)
        return top + math.log(sum(math.exp(each - top) for each in logs) / len(logs)) < math.log(
            2 / alpha
        )

    return first_true(survives, -1.0, 1.0)


class Tallies(NamedTuple):
    """An error takes whichever outcome weakens the bound at hand, so each bound has its own."""

    pairs: float
    sure_wins: float
    possible_losses: float
    sure_losses: float
    possible_wins: float

    def interval(self, alpha: float, scale: float = 1.0) -> Interval:
        pairs, sure_wins, possible_losses, sure_losses, possible_wins = (scale * n for n in self)
        low = lower_bound(sure_wins, possible_losses, pairs, alpha)
        return Interval(low, -lower_bound(sure_losses, possible_wins, pairs, alpha))


class Side(NamedTuple):
    ids: list[str]
    status: NDArray[np.int8]  # Tasks × whole counted rounds.

    @classmethod
    def of(cls, state: State, condition: int = 0) -> Side:
        rounds = state.prefix(condition).rounds
        rounds = min(rounds, 1) if state.origin.first_attempts_only else rounds
        return cls([task.id for task in state.tasks], state.status[condition, :, :rounds])


@dataclass(frozen=True)
class Comparison:
    ids: list[str]  # The tasks that both have.
    a: NDArray[np.int8]  # Only the rounds that both have.
    b: NDArray[np.int8]
    unmatched: list[str]
    alpha: float
    lost: int = 0  # Tasks of A that B lacks.

    @classmethod
    def of(cls, a: Side, b: Side, alpha: float) -> Comparison:
        rounds = min(a.status.shape[1], b.status.shape[1])
        in_a, in_b = ({name: row for row, name in enumerate(side.ids)} for side in (a, b))
        ids = [name for name in a.ids if name in in_b]
        grids = (
            side.status[[rows[name] for name in ids], :rounds]
            for side, rows in ((a, in_a), (b, in_b))
        )
        unmatched = [name for name in in_a | in_b if name not in in_a or name not in in_b]
        return cls(ids, next(grids), next(grids), unmatched, alpha, len(a.ids) - len(ids))

    @property
    def rounds(self) -> int:
        return int(self.a.shape[1])

    @cached_property
    def tallies(self) -> Tallies:
        a, b = self.a, self.b
        masks = (
            (b == PASS) & (a == FAIL),
            (b != PASS) & (a != FAIL),
            (a == PASS) & (b == FAIL),
            (a != PASS) & (b != FAIL),
        )
        return Tallies(a.size, *(int(mask.sum()) for mask in masks))

    @cached_property
    def changes(self) -> Floats:
        """Each task's rate in B less its rate in A; NaN where either has no verdict."""
        rates = [
            passes / np.where(passes + fails, passes + fails, np.nan)
            for passes, fails, _ in map(tally, (self.a, self.b))
        ]
        return np.asarray(rates[1] - rates[0])

    @cached_property
    def value(self) -> float | None:
        known = self.changes[~np.isnan(self.changes)]
        return float(known.mean()) if known.size else None

    @cached_property
    def interval(self) -> Interval:
        low, high = self.tallies.interval(self.alpha)
        ends = [low, high] if self.value is None else [low, high, self.value]
        return Interval(min(ends), max(ends))

    @property
    def verdict(self) -> str:
        return (
            "better"
            if self.interval.low > 0
            else "worse"
            if self.interval.high < 0
            else "undecided"
        )

    @cached_property
    def doubt(self) -> str:
        """Why B cannot be cleared, whatever the interval says."""
        if not self.a.size:
            return "no trials are paired"
        if self.lost > len(self.ids):
            return "most of the reference's tasks are missing"
        if any(10 * np.count_nonzero(grid > FAIL) > grid.size for grid in (self.a, self.b)):
            return "over a tenth of the trials are errors"
        return (
            "whole rounds fail together"
            if check_rounds(self.a).fired or check_rounds(self.b).fired
            else ""
        )

    def rates(self) -> list[float | None]:
        return [
            mean_rate(passes, passes + fails) for passes, fails, _ in map(tally, (self.a, self.b))
        ]

    def moved(self, up: bool) -> list[str]:
        """The tasks whose observed rate rose or fell, the largest change first."""
        signed = self.changes if up else -self.changes
        found = np.flatnonzero(signed > 1e-12)
        return [self.ids[row] for row in found[np.argsort(-signed[found], kind="stable")]]

    def rounds_to(self, settles: Callable[[Interval], bool]) -> int | None:
        """How many more rounds of both it would take, if the pairs went on as they have."""
        if not self.rounds:
            return None
        totals = range(self.rounds + 1, self.rounds + _FARTHEST_ROUND)
        at = bisect.bisect_left(
            totals, True, key=lambda n: settles(self.tallies.interval(self.alpha, n / self.rounds))
        )
        return at + 1 if at < len(totals) else None

    def more_rounds(self) -> int | None:
        return (
            self.rounds_to(lambda then: then.low > 0 or then.high < 0)
            if self.verdict == "undecided"
            else None
        )

    @cached_property
    def beyond_chance(self) -> list[str]:
        """The changed tasks that survive Fisher's test and Benjamini and Hochberg's correction."""
        counts = np.vstack([tally(self.a)[:2], tally(self.b)[:2]]).T.tolist()
        values = {key: _fisher(*key) for key in set(map(tuple, counts))}
        chances = np.array([values[tuple(row)] for row in counts])
        ranked = np.argsort(chances, kind="stable")
        within = np.flatnonzero(
            chances[ranked] <= self.alpha * np.arange(1, len(ranked) + 1) / max(len(ranked), 1)
        )
        return [self.ids[row] for row in ranked[: within[-1] + 1 if within.size else 0]]


def _fisher(a_passes: int, a_fails: int, b_passes: int, b_fails: int) -> float:
    a, b, passes = a_passes + a_fails, b_passes + b_fails, a_passes + b_passes
    ways = [math.comb(a, k) * math.comb(b, passes - k) for k in range(min(a, passes) + 1)]
    return sum(each for each in ways if each <= ways[a_passes]) / sum(ways)
