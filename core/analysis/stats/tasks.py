"""Count each task's finished trials, and find where its verdict flipped."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from passgrid.core.analysis.stats.intervals import Counts, Floats
from passgrid.core.input.task_filter import Mask, States
from passgrid.core.records.events import Slot
from passgrid.core.records.state import ERROR, FAIL, PASS, SKIPPED, State, is_counted, is_verdict

# Each status code, from PENDING to REVIVED, has a letter.
_LETTERS = bytes.maketrans(bytes(range(10)), b"---PFEE---")


class CountedReason(NamedTuple):
    times: int
    text: str


@dataclass(frozen=True)
class TaskCounts:
    """Each array has one count a task."""

    passes: Counts
    fails: Counts
    errors: Counts
    skips: Counts

    @classmethod
    def of(cls, status: NDArray[np.int8]) -> TaskCounts:
        return cls(
            passes=np.count_nonzero(status == PASS, axis=1),
            fails=np.count_nonzero(status == FAIL, axis=1),
            errors=np.count_nonzero(status == ERROR, axis=1),
            skips=np.count_nonzero(status == SKIPPED, axis=1),
        )

    @property
    def verdicts(self) -> Counts:
        return self.passes + self.fails

    @property
    def rates(self) -> Floats:
        """Return each task's pass rate, or NaN for a task without a verdict."""
        return np.asarray(self.passes / np.where(self.verdicts > 0, self.verdicts, np.nan))

    @property
    def attempts(self) -> Counts:
        return self.passes + self.fails + self.errors + self.skips

    @property
    def flaky(self) -> NDArray[np.bool_]:
        return (self.passes > 0) & (self.fails > 0)

    @property
    def never_failed(self) -> NDArray[np.bool_]:
        return (self.passes > 0) & ~self.flaky

    @property
    def never_passed(self) -> NDArray[np.bool_]:
        return (self.fails > 0) & ~self.flaky

    @property
    def finished(self) -> int:
        return int(self.attempts.sum())

    def worst_first(self, chosen: NDArray[np.bool_]) -> list[int]:
        """Return the indices of the chosen tasks, by rising pass rate. Each must have a verdict."""
        tasks = np.flatnonzero(chosen)
        rates = self.passes[tasks] / self.verdicts[tasks]
        ranked: list[int] = tasks[np.argsort(rates, kind="stable")].tolist()
        return ranked


def task_states(state: State, counts_by_condition: list[TaskCounts]) -> States:
    """Return what `is:` can ask of a campaign. A task's state under any condition will do."""

    def having(slots: Iterable[Slot]) -> Mask:
        return np.isin(np.arange(len(state.tasks)), [slot.task for slot in slots])

    return {
        "flaky": lambda: in_any([counts.flaky for counts in counts_by_condition]),
        "failing": lambda: in_any([counts.fails > 0 for counts in counts_by_condition]),
        "errors": lambda: in_any([counts.errors > 0 for counts in counts_by_condition]),
        "running": lambda: having(state.running),
        "noted": lambda: having(slot for slot, review in state.reviews.items() if review.notes),
        "overruled": lambda: having(state.overruled),
        "quarantined": lambda: np.arange(len(state.tasks)) >= state.tasks_in_rate,
    }


def in_any(masks: list[Mask]) -> Mask:
    return np.asarray(np.any(masks, axis=0))


def mean_of(state: State, field: str, tasks: list[int] | slice = slice(None)) -> float | None:
    """Return a trial's mean `cost` or `duration` in the first condition, where that is known."""
    rounds = state.rounds_begun  # Reruns would weigh the mean toward the tasks that fail.
    settled = is_counted(state.status[0, tasks, :rounds])
    values = state.slots[field][0, tasks, :rounds][settled]
    if np.isnan(values).all():
        return None
    return float(np.nanmean(values, dtype=np.float64))


def quantile(values: NDArray[np.floating], share: float = 0.5) -> float | None:
    """Return a quantile of the values that are known, by default their median.

    numpy's own functions would import `numpy.ma`, which takes a thirtieth of a short run.
    """
    known = np.sort(values[~np.isnan(values)])
    if not known.size:
        return None
    return float(np.interp(share * (known.size - 1), np.arange(known.size), known))


def letters(row: NDArray[np.int8]) -> str:
    """Return `P`, `F` or `E` for each attempt, and `-` for an open one before a finished one."""
    return row.tobytes().translate(_LETTERS).decode().rstrip("-")


def commonest_notes(state: State, notes: NDArray[np.int32], most: int) -> list[CountedReason]:
    """Return the most frequent reasons among some slots' notes, the commonest first."""
    indices, times = np.unique(notes, return_counts=True)
    reasons = []
    for place in np.argsort(-times, kind="stable")[:most]:
        note = state.note_at(int(indices[place]))
        reasons.append(CountedReason(int(times[place]), note.reason or note.mode))
    return reasons


class Flips(NamedTuple):
    """A flip is a change of verdict between a task's consecutive attempts.

    The arrays are parallel, and are ordered by task and then by attempt.
    """

    task: NDArray[np.intp]
    attempt: NDArray[np.intp]
    previous: NDArray[np.intp]  # This attempt had the other verdict.


def flips_of(state: State, condition: int) -> Flips:
    """Return a condition's flips, without its quarantined tasks. Reruns would bias them too."""
    return find_flips(state.status_in_rate[condition, :, : state.rounds_begun])


def find_flips(status: NDArray[np.int8]) -> Flips:
    """Return the flips of a tasks × attempts grid. A slot without a verdict is stepped over."""
    task, attempt = np.nonzero(is_verdict(status))
    verdict = status[task, attempt]
    next_differs = verdict[1:] != verdict[:-1]
    next_is_same_task = task[1:] == task[:-1]
    before = np.flatnonzero(next_differs & next_is_same_task)
    return Flips(task=task[before], attempt=attempt[before + 1], previous=attempt[before])
