"""Whether any one task has broken, which the suite's rate would hardly show.

For a task after n paired rounds, let k be A's passes plus B's fails. An error counts as neither.
The evidence that it fell is the mean, over a few bets t, of (1 + t)^k · (1 − t)^(2n − k). Unless
it did fall, that is a supermartingale, also when a shared seed makes the two sides alike. So with
the bar at 2T / alpha, T tasks together raise a false alarm with a chance of at most alpha / 2.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from passgrid.core.reading.stats.intervals import first_true_in
from passgrid.core.vocabulary.state import FAIL, PASS

_BETS = (0.5, 0.75, 0.95)
# A task with this much evidence is worth more rounds. Two rounds from always to never reach it.
_SUSPICIOUS = math.log(9)


class Tripwire(NamedTuple):
    """Rows of the compared grids."""

    broken: list[int]
    suspicious: list[int]  # Not shown to have fallen, but on their way to it.


def check_tasks(a: NDArray[np.int8], b: NDArray[np.int8], alpha: float) -> Tripwire:
    tasks, rounds = a.shape
    if not a.size:
        return Tripwire([], [])
    signs = np.cumsum((a == PASS).astype(np.int8) + (b == FAIL), axis=1, dtype=np.int32)
    so_far = np.broadcast_to(np.arange(1, rounds + 1), signs.shape)
    # Evidence needs k > n. Most tasks are never there, which spares most of the logarithms.
    is_ahead = signs > so_far
    evidence = np.zeros(signs.shape)
    evidence[is_ahead] = _log_evidence(signs[is_ahead], so_far[is_ahead])
    is_broken = np.asarray((evidence >= _bar(tasks, alpha)).any(axis=1))
    is_suspicious = ~is_broken & (evidence[:, -1] >= _SUSPICIOUS)
    return Tripwire(np.flatnonzero(is_broken).tolist(), np.flatnonzero(is_suspicious).tolist())


def rounds_to_catch_one(tasks: int, alpha: float) -> int:
    """The rounds after which a task that goes from always passing to never is caught."""

    def is_caught(rounds: int) -> bool:
        return bool(_log_evidence(2 * rounds, rounds) >= _bar(tasks, alpha))

    return first_true_in(range(1, 1000), is_caught) or 1000


def _bar(tasks: int, alpha: float) -> float:
    return math.log(2 * max(tasks, 1) / alpha)


def _log_evidence(signs: Any, rounds: Any) -> Any:
    logs = [signs * math.log1p(bet) + (2 * rounds - signs) * math.log1p(-bet) for bet in _BETS]
    return np.logaddexp.reduce(logs, axis=0) - math.log(len(_BETS))
