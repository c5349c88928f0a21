"""Find the single tasks that broke, which the suite's rate would hardly show.

Each task is tested once, at a number of attempts that was fixed beforehand, by Fisher's test with
Benjamini and Hochberg's correction. Before then a task can only be a suspect. That decides where
trials are spent, and so has no bearing on false alarms.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray

from passgrid.core.analysis.stats.intervals import (
    Counts,
    Floats,
    first_true_in,
    fisher_exact,
    log_beta,
)
from passgrid.core.records.state import FAIL, PASS, PENDING, UNFINISHED, is_counted

Grid = NDArray[np.int8]  # Its shape is tasks × attempts.
# The evidence is a mixture under Beta(1, 0.15), which leans toward tasks that always do the same.
_PRIOR = 0.15
_WORTH_A_LOOK = math.log(9)  # An unchanged task seldom has this much evidence against it.
# More suspects than this point to a fall of the whole suite, which whole rounds show for less.
_FEW_SUSPECTS = 3
_FEW_SUSPECTS_SHARE = 0.2
SUSPECT_FACTOR = 2  # A suspect gets this many times the baseline's attempts, unless -n is less.


@dataclass(frozen=True)
class TaskChanges:
    """The rows are the tasks that both sides have. The lists below hold row numbers."""

    before: Grid  # It holds all whole rounds of the reference.
    after: Grid  # It holds the attempts so far, reruns included.
    tested_at: int  # A task is tested once it has this many attempts in `after`.
    alpha: float
    can_rerun: bool = False
    is_over: bool = False  # The campaign has run all that it will.

    @cached_property
    def attempts(self) -> Counts:
        """Return each task's attempts in `after`, up to the first that is still open."""
        return _leading(is_counted(self.after))

    @cached_property
    def broken(self) -> list[int]:
        """Return the tasks that fell beyond chance, the clearest first.

        An error counts as a fail before and as a pass after, so that it convicts no task.
        """
        return self._beyond_chance(self.before == PASS, self._tested == FAIL, self._is_tested)

    @cached_property
    def improved(self) -> list[int]:
        """Return the tasks that rose beyond chance, by the same test the other way round."""
        return self._beyond_chance(self.before == FAIL, self._tested == PASS, self._is_tested)

    @cached_property
    def suspects(self) -> list[int]:
        """Return the tasks that seem to have fallen, and have yet to be tested."""
        rows: list[int] = np.flatnonzero(self._are_suspect(self.attempts)).tolist()
        return rows

    @property
    def worth_a_look(self) -> list[int]:
        """Return the tasks that are not shown to have fallen, though they very likely have."""
        rows = np.flatnonzero(self._log_evidence(self.attempts) >= _WORTH_A_LOOK).tolist()
        return [row for row in rows if row not in self.broken]

    @property
    def is_rerunning(self) -> bool:
        """Return whether suspects are to be rerun before anything else is decided."""
        most = max(_FEW_SUSPECTS, _FEW_SUSPECTS_SHARE * len(self.before))
        return self.can_rerun and not self.is_over and 0 < len(self.suspects) <= most

    def next_rerun(self, one_at_a_time: bool) -> tuple[int, int] | None:
        """Return the row and the attempt, from 0, of a rerun that is certain to be needed.

        A suspect's running attempts are taken to pass. If it would be a suspect even then, its
        next attempt need not wait for them.
        """
        if not self.is_rerunning:
            return None
        started = _leading((self.after != PENDING) & (self.after != UNFINISHED))
        is_wanted = self._are_suspect(started)
        if one_at_a_time:
            is_wanted &= started == self.attempts
        rows = np.flatnonzero(is_wanted)
        if not rows.size:
            return None
        row = int(rows[np.argmin(started[rows])])
        return row, int(started[row])

    def counts_of(self, row: int) -> tuple[int, int, int, int]:
        """Return a task's passes and verdicts before, and then its passes and verdicts after."""
        before, after = self.before[row], self.after[row, : self.attempts[row]]
        passes = [int(np.count_nonzero(side == PASS)) for side in (before, after)]
        fails = [int(np.count_nonzero(side == FAIL)) for side in (before, after)]
        return passes[0], passes[0] + fails[0], passes[1], passes[1] + fails[1]

    @property
    def can_catch_one(self) -> bool:
        """Return whether a lone task that went from always passing to never would be caught."""
        return _catches_one(self.before.shape[1], self.tested_at, len(self.before), self.alpha)

    def rounds_to_catch_one(self) -> int:
        """Return the fewest rounds of the reference with which it would be."""
        factor = SUSPECT_FACTOR if self.can_rerun else 1
        tasks = len(self.before)
        sizes = range(1, 1000)
        return first_true_in(sizes, lambda n: _catches_one(n, factor * n, tasks, self.alpha)) or 0

    @property
    def _tested(self) -> Grid:
        return self.after[:, : self.tested_at]

    @property
    def _is_tested(self) -> NDArray[np.bool_]:
        return self.attempts >= self.tested_at

    def _beyond_chance(
        self, hits: NDArray[np.bool_], misses: NDArray[np.bool_], is_tested: NDArray[np.bool_]
    ) -> list[int]:
        """Return the rows that had more `hits` before than their `misses` after allow for."""
        p_values = np.ones(len(hits))
        for row in np.flatnonzero(is_tested & hits.any(axis=1) & misses.any(axis=1)):
            before, after = int(hits[row].sum()), int(misses[row].sum())
            counts = before, hits.shape[1] - before, self.tested_at - after, after
            p_values[row] = fisher_exact(*counts)
        ranked = np.argsort(p_values, kind="stable")
        limits = self.alpha / 2 * np.arange(1, len(ranked) + 1) / max(len(ranked), 1)
        under_limit = np.flatnonzero(p_values[ranked] <= limits)
        kept: list[int] = ranked[: under_limit[-1] + 1].tolist() if under_limit.size else []
        return kept

    def _are_suspect(self, attempts: Counts) -> NDArray[np.bool_]:
        return (self._log_evidence(attempts) >= 0) & (attempts < self.tested_at)

    def _log_evidence(self, attempts: Counts) -> Floats:
        """Weigh each task's first `attempts`. Here an error counts against the task."""
        rounds = self.before.shape[1]
        passes = np.count_nonzero(self.before != FAIL, axis=1)
        is_within = np.arange(self.after.shape[1]) < attempts[:, np.newaxis]
        fails = np.count_nonzero(is_within & is_counted(self.after) & (self.after != PASS), axis=1)
        evidence = np.full(len(passes), -np.inf)
        for row in np.flatnonzero((attempts - fails) * rounds < passes * attempts):
            counts = int(passes[row]), rounds, int(fails[row]), int(attempts[row])
            evidence[row] = _log_evidence_of_a_fall(*counts)
        return evidence


def _leading(marks: NDArray[np.bool_]) -> Counts:
    """Count the marks with which each row begins."""
    return np.asarray(np.logical_and.accumulate(marks, axis=1).sum(axis=1))


@lru_cache(maxsize=65_536)
def _log_evidence_of_a_fall(passes: int, rounds: int, fails: int, attempts: int) -> float:
    """Weigh a fall against no change, for a task that had `passes` and now has `fails`."""
    fell = log_beta(passes + 1, rounds - passes + _PRIOR)
    fell += log_beta(fails + 1, attempts - fails + _PRIOR) + 2 * math.log(_PRIOR)
    totals = passes + attempts - fails, rounds - passes + fails
    return fell - sum(total * math.log(total / (rounds + attempts)) for total in totals if total)


def _catches_one(rounds: int, attempts: int, tasks: int, alpha: float) -> bool:
    return fisher_exact(rounds, 0, 0, attempts) <= alpha / 2 / max(tasks, 1)
