"""Test whether B passes more often than A, and whether any one task broke, from paired trials."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from passgrid.core.analysis.stats.figures import (
    TOO_MANY_ERRORS,
    fair_rounds,
    has_too_many_errors,
    suite_rate,
    tally,
)
from passgrid.core.analysis.stats.intervals import (
    Floats,
    Interval,
    first_true,
    first_true_in,
    observed_rate,
)
from passgrid.core.analysis.stats.rounds import check_rounds
from passgrid.core.analysis.stats.task_changes import TaskChanges
from passgrid.core.analysis.stats.tasks import TaskCounts, letters
from passgrid.core.base.text import count, listing, short_id
from passgrid.core.records.state import FAIL, PASS, State, lacks_verdict

# A small bet does best on a small difference, and a large bet on a large one.
BETS = (0.05, 0.1, 0.2, 0.4, 0.8)
FARTHEST_ROUND = 100_000  # A forecast of a comparison looks no further than this.
PICKED_BY_LUCK = (
    "--flaky-in picked the tasks by their luck on one side, so an unchanged agent would seem "
    "better or worse"
)
# An early pass needs a drop below about what all rounds would catch, which is three standard
# errors, less a one-sided 95% allowance for how far the drop could still move.
_CAUGHT_AT, _MOVES_BY = 3.0, 1.64


@lru_cache(maxsize=4096)  # In a sweep, many conditions have the same counts.
def lower_bound(wins: float, losses: float, pairs: float, alpha: float) -> float:
    """Return a lower bound on B − A, valid at any round's end.

    `wins` are the pairs that only B passed, and `losses` those that only A passed. A bet multiplies
    its wealth by 1 + bet on a win and by 1 − bet on a loss, and pays for the difference that it is
    testing. That difference is ruled out when the bets' mean wealth reaches 2 / alpha.
    """
    evidence_needed = math.log(2 / alpha)

    def is_plausible(difference: float) -> bool:
        log_wealths = [
            wins * math.log1p(bet) + losses * math.log1p(-bet) - bet * pairs * difference
            for bet in BETS
        ]
        return _log_mean_exp(log_wealths) < evidence_needed

    return first_true(is_plausible, -1.0, 1.0)


def _log_mean_exp(logs: list[float]) -> float:
    """Return log(mean(exp(logs))), without overflow."""
    largest = max(logs)
    return largest + math.log(sum(math.exp(log - largest) for log in logs) / len(logs))


def excludes_zero(difference: Interval) -> bool:
    return difference.low > 0 or difference.high < 0


class Tallies(NamedTuple):
    """These count pairs from B's side. A sure pair has two verdicts; a possible one may not.

    Each bound takes the errors to have had whichever outcome weakens it.
    """

    pairs: float
    sure_wins: float
    possible_losses: float
    sure_losses: float
    possible_wins: float

    def interval(self, alpha: float, scale: float = 1.0) -> Interval:
        """Return the interval for B − A, as it would be with `scale` times as many of each pair."""
        pairs = scale * self.pairs
        b_over_a = lower_bound(scale * self.sure_wins, scale * self.possible_losses, pairs, alpha)
        a_over_b = lower_bound(scale * self.sure_losses, scale * self.possible_wins, pairs, alpha)
        return Interval(b_over_a, -a_over_b)


class Side(NamedTuple):
    """A side holds the outcomes of A or of B."""

    ids: list[str]
    status: NDArray[np.int8]  # Its shape is tasks × whole counted rounds.
    is_complete: bool = True
    attempts: NDArray[np.int8] | None = None  # It has the reruns too, if there can be any.
    # Each task is tested at this many attempts, if not at the whole rounds that there are.
    tested_at: int | None = None
    is_final: bool = True  # No more rounds are to come.
    quarantined: tuple[str, ...] = ()  # These tasks have no row.

    @classmethod
    def of(cls, state: State, condition: int = 0, with_reruns: bool = False) -> Side:
        """Return a condition's side. Its reruns mean something only against its own baseline."""
        quarantined = tuple(state.quarantined_ids)
        state = state.without_quarantined()
        rounds = fair_rounds(state, condition)
        ids = [task.id for task in state.tasks]
        is_over = state.stop is not None or state.origin.is_import or condition in state.dropped
        is_final = is_over or rounds >= state.rule.attempts
        status = state.status[condition, :, :rounds]
        side = cls(ids, status, state.is_complete, is_final=is_final, quarantined=quarantined)
        if with_reruns and (most := state.rule.suspect_attempts):
            return side._replace(attempts=state.status[condition], tested_at=most)
        return side if is_final else side._replace(tested_at=state.rule.attempts)

    def renamed(self, ids: list[str]) -> Side:
        """Return the side under other ids, of which there is one for each task of its campaign."""
        rows = len(self.ids)
        return self._replace(ids=ids[:rows], quarantined=tuple(ids[rows:]))

    def only(self, rows: list[int]) -> Side:
        attempts = None if self.attempts is None else self.attempts[rows]
        return self._replace(
            ids=[self.ids[row] for row in rows], status=self.status[rows], attempts=attempts
        )


def is_baseline_of(state: State, side: Side) -> bool:
    """Return whether a side holds the outcomes that the campaign ran against."""
    baseline = state.header.baseline
    pairs = zip(side.ids, side.status, strict=True)
    rows = {task: letters(row) for task, row in pairs if task in baseline}
    return bool(rows) and all(row == baseline[task].rstrip("-") for task, row in rows.items())


def graded_letters(state: State, ids: Iterable[str]) -> dict[str, str]:
    """Return some tasks' outcomes under the first condition, as their grader gave them."""
    status = state.as_graded().status[0]
    rows = {task: state.find_task(task) for task in ids}
    return {task: letters(status[row]) for task, row in rows.items() if row is not None}


def did_pick(reference: State, picked_in: str, picked_for: dict[str, str]) -> bool:
    """Return whether these are the very results by which `--flaky-in` picked some tasks.

    They are known by their campaign's id or, since an import has none, by the outcomes themselves.
    """
    if not picked_for:
        return False
    if picked_in and picked_in == reference.header.id:
        return True
    found = graded_letters(reference, picked_for)
    return bool(found) and all(row.startswith(picked_for[task]) for task, row in found.items())


@dataclass(frozen=True)
class Comparison:
    ids: list[str]  # Both sides have these tasks.
    a: NDArray[np.int8]  # Its shape is those tasks × the rounds that both sides have.
    b: NDArray[np.int8]
    unmatched: list[str]  # Only one side has these tasks.
    alpha: float
    lost: int = 0  # This many tasks of A are not in B.
    new_and_failing: tuple[str, ...] = ()  # Only B has these tasks, and they never passed.
    is_cut_short: bool = False  # More rounds were meant to be paired.
    # This says why the trials show nothing: one side picked the tasks, or the graders differ.
    invalid: str = ""
    sides: tuple[Side, Side] | None = None  # They are cut down to the tasks that both have.
    # Either side has these tasks in quarantine, so both leave them out.
    quarantined: tuple[str, ...] = ()

    @classmethod
    def of(cls, a: Side, b: Side, alpha: float) -> Comparison:
        rounds = min(a.status.shape[1], b.status.shape[1])
        quarantined = dict.fromkeys(a.quarantined + b.quarantined)
        row_in_a = {task: row for row, task in enumerate(a.ids) if task not in quarantined}
        row_in_b = {task: row for row, task in enumerate(b.ids) if task not in quarantined}
        shared = [task for task in row_in_a if task in row_in_b]
        only_in_a = [task for task in row_in_a if task not in row_in_b]
        only_in_b = [task for task in row_in_b if task not in row_in_a]
        never_passed = TaskCounts.of(b.status[[row_in_b[task] for task in only_in_b]]).never_passed
        a_falls_short = not a.is_complete and rounds < b.status.shape[1]
        sides = (
            a.only([row_in_a[task] for task in shared]),
            b.only([row_in_b[task] for task in shared]),
        )
        return cls(
            new_and_failing=tuple(only_in_b[row] for row in np.flatnonzero(never_passed)),
            is_cut_short=a_falls_short or not b.is_complete,
            ids=shared,
            a=sides[0].status[:, :rounds],
            b=sides[1].status[:, :rounds],
            sides=sides,
            unmatched=only_in_a + only_in_b,
            alpha=alpha,
            lost=len(only_in_a),
            quarantined=tuple(quarantined),
        )

    @property
    def rounds(self) -> int:
        return int(self.a.shape[1])

    @cached_property
    def tallies(self) -> Tallies:
        a, b = self.a, self.b
        return Tallies(
            pairs=a.size,
            sure_wins=int(np.count_nonzero((b == PASS) & (a == FAIL))),
            possible_losses=int(np.count_nonzero((b != PASS) & (a != FAIL))),
            sure_losses=int(np.count_nonzero((a == PASS) & (b == FAIL))),
            possible_wins=int(np.count_nonzero((a != PASS) & (b != FAIL))),
        )

    @cached_property
    def changes(self) -> Floats:
        """Return each task's rate in B less its rate in A, or NaN if either has no verdict."""
        return TaskCounts.of(self.b).rates - TaskCounts.of(self.a).rates

    @cached_property
    def value(self) -> float | None:
        """Return B − A, which is the mean of the tasks' changes."""
        known = self.changes[~np.isnan(self.changes)]
        return float(known.mean()) if known.size else None

    @cached_property
    def interval(self) -> Interval:
        """Return the interval for B − A, widened to contain `value`."""
        if self.invalid:
            return Interval(-1.0, 1.0)
        ends = list(self.tallies.interval(self.alpha))
        if self.value is not None:
            ends.append(self.value)
        return Interval(min(ends), max(ends))

    @property
    def verdict(self) -> Literal["better", "worse", "undecided"]:
        if self.interval.low > 0:
            return "better"
        if self.interval.high < 0:
            return "worse"
        return "undecided"

    @cached_property
    def doubt(self) -> str:
        """Return why B cannot pass a gate whatever the interval says, or "" if it can."""
        if self.invalid:
            return self.invalid
        if not self.a.size:
            return "no trials are paired"
        if self.lost > len(self.ids):
            return "most of the reference's tasks are missing"
        if self.without_verdicts:
            tasks = count(len(self.without_verdicts), "task")
            names = listing(self.without_verdicts, 4)
            return f"{tasks} that used to pass gave only errors, or hung: {names}"
        for grid in (self.a, self.b):
            if has_too_many_errors(int(np.count_nonzero(lacks_verdict(grid))), grid.size):
                return TOO_MANY_ERRORS
        if check_rounds(self.a).fired or check_rounds(self.b).fired:
            return "whole rounds fail together"
        return ""

    @cached_property
    def without_verdicts(self) -> list[str]:
        """Return the tasks that passed in A, and have no verdict in B. They may have broken."""
        is_lost = (self.a == PASS).any(axis=1) & lacks_verdict(self.b).all(axis=1)
        is_lost &= TaskCounts.of(self.each_task.after).verdicts == 0  # A rerun may have had one.
        return [self.ids[row] for row in np.flatnonzero(is_lost)]

    @cached_property
    def each_task(self) -> TaskChanges:
        """Return the test of each task, which also uses the attempts that are not paired."""
        a, b = self.sides or (Side(self.ids, self.a), Side(self.ids, self.b))
        after = b.status if b.attempts is None else b.attempts
        tested_at = b.tested_at or after.shape[1]
        if self.invalid:
            after = after[:, :0]
        elif not a.is_final:  # To test again as A grows would be a second look.
            tested_at = max(tested_at, after.shape[1] + 1)
        return TaskChanges(
            a.status, after, max(tested_at, 1), self.alpha, b.attempts is not None, b.is_complete
        )

    @property
    def beyond_chance(self) -> list[str]:
        """Return the tasks that are shown to have fallen, and then those shown to have risen."""
        return [self.ids[row] for row in (*self.each_task.broken, *self.each_task.improved)]

    def describe_tasks(self, rows: list[int]) -> str:
        """Describe the first few tasks, each in the form `refund (10/10 to 0/10)`."""
        texts = [
            "{} ({}/{} to {}/{})".format(
                short_id(self.ids[row], 36), *self.each_task.counts_of(row)
            )
            for row in rows
        ]
        return listing(texts, 4)

    def is_clear_at(self, rounds: int, most_rounds: int) -> bool:
        """Return whether today's drop, after `rounds`, would leave the rest next to no chance.

        Stopping to pass adds no false alarm. The little power that it loses was simulated.
        """
        before = self.each_task.before
        tasks, baseline_rounds = before.shape
        if not tasks or not 0 < rounds < most_rounds <= baseline_rounds:
            return False
        passes, fails, _ = tally(before)
        variance = passes @ fails / (baseline_rounds * (baseline_rounds - 1))
        sigma = math.sqrt(variance + 0.5) / tasks  # The half allows for flips that it lacks.
        limit = _CAUGHT_AT * math.sqrt(2 / most_rounds)
        limit -= _MOVES_BY * math.sqrt(1 / rounds - 1 / most_rounds)
        sides = before[:, :most_rounds], self.b
        then, now = (observed_rate(*tally(side.ravel()).tolist()[:2]) for side in sides)
        drop = 0.0 if then is None or now is None else then - now
        return bool(drop < sigma * limit)

    def rates(self) -> list[float | None]:
        """Return the pass rates of A and of B, over the paired trials."""
        return [suite_rate(self.a), suite_rate(self.b)]

    def moved(self, up: bool) -> list[str]:
        """Return the tasks whose observed rate rose or fell, the largest change first."""
        distance = self.changes if up else -self.changes
        rows = np.flatnonzero(distance > 1e-12)
        largest_first = rows[np.argsort(-distance[rows], kind="stable")]
        return [self.ids[row] for row in largest_first]

    def rounds_to(self, settles: Callable[[Interval], bool]) -> int | None:
        """Return the further rounds until `settles` holds, if the pairs go on as they have."""
        if not self.rounds or self.invalid:
            return None

        def is_enough(more_rounds: int) -> bool:
            scale = (self.rounds + more_rounds) / self.rounds
            return settles(self.tallies.interval(self.alpha, scale))

        return first_true_in(range(1, FARTHEST_ROUND), is_enough)

    def more_rounds(self) -> int | None:
        """Return the further rounds that a verdict needs, or None if it has one or is far off."""
        if self.verdict != "undecided":
            return None
        return self.rounds_to(excludes_zero)
