"""Changes of verdict between a task's consecutive attempts."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from passgrid.core.vocabulary.state import FAIL, PASS


class Flips(NamedTuple):
    """Parallel arrays, ordered by task and then attempt."""

    task: NDArray[np.intp]
    attempt: NDArray[np.intp]
    previous: NDArray[np.intp]  # The attempt that had the other verdict.


def find_flips(status: NDArray[np.int8]) -> Flips:
    """The flips of a tasks × attempts grid. A slot without a verdict is stepped over."""
    task, attempt = np.nonzero((status == PASS) | (status == FAIL))
    verdict = status[task, attempt]
    next_differs = verdict[1:] != verdict[:-1]
    next_is_same_task = task[1:] == task[:-1]
    before = np.flatnonzero(next_differs & next_is_same_task)
    return Flips(task=task[before], attempt=attempt[before + 1], previous=attempt[before])
