"""What every finished trial, counted yet or not, says about each task."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from passgrid.core.reading.stats.intervals import Counts
from passgrid.core.vocabulary.state import ERROR, FAIL, PASS, SKIPPED, State

_LETTERS = bytes.maketrans(bytes(range(8)), b"---PFEE-")


@dataclass(frozen=True)
class TaskCounts:
    passes: Counts
    fails: Counts
    errors: Counts
    skips: Counts

    @classmethod
    def of(cls, status: NDArray[np.int8]) -> TaskCounts:
        return cls(*(np.count_nonzero(status == code, 1) for code in (PASS, FAIL, ERROR, SKIPPED)))

    @property
    def flaky(self) -> NDArray[np.bool_]:
        return self._seen(passed=True, failed=True)

    @property
    def never_failed(self) -> NDArray[np.bool_]:
        return self._seen(passed=True, failed=False)

    @property
    def never_passed(self) -> NDArray[np.bool_]:
        return self._seen(passed=False, failed=True)

    @property
    def finished(self) -> int:
        return int((self.passes + self.fails + self.errors + self.skips).sum())

    def _seen(self, passed: bool, failed: bool) -> NDArray[np.bool_]:
        return np.asarray(((self.passes > 0) == passed) & ((self.fails > 0) == failed))


def mean_of(state: State, field: str, tasks: list[int] | slice = slice(None)) -> float | None:
    """A trial's mean `cost` or `duration` in the first condition, where that is known."""
    values = state.slots[field][0, tasks][state.status[0, tasks] >= PASS]
    return None if np.isnan(values).all() else float(np.nanmean(values, dtype=np.float64))


def letters(row: NDArray[np.int8]) -> str:
    """`P`, `F` or `E` for each attempt, and `-` for an open one before a finished one."""
    return row.tobytes().translate(_LETTERS).decode().rstrip("-")


def commonest_notes(state: State, notes: NDArray[np.int32], most: int) -> list[tuple[int, str]]:
    """The most frequent reasons among some slots, with how often each occurs."""
    indices, times = np.unique(notes, return_counts=True)
    ranked = np.argsort(-times, kind="stable")[:most]
    found = [(int(times[rank]), state.note_at(int(indices[rank]))) for rank in ranked]
    return [(number, note.reason or note.mode) for number, note in found]
