"""The interval for an import whose tasks have different numbers of attempts.

Task i, with n attempts, gets the bet Λ/n on each. Every task then has the same stake in all, so the
bound of betting.py holds for the mean of their rates. It is read once, at the end, and it assumes
that the numbers of attempts did not depend on the outcomes.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from passgrid.core.reading.stats.betting import gains
from passgrid.core.reading.stats.intervals import Counts, Interval
from passgrid.core.vocabulary.state import FAIL, MISSING, PASS

_ASSUMED_VARIANCE = 0.15  # It sizes the bets, and so affects only the width.
_MOST_STANDARD_ERRORS = 3  # Between the rates of the short rows and of the others.


def row_lengths(status: NDArray[np.int8]) -> Counts:
    """Each task's attempts up to its last result. A task with none counts as one missing result."""
    has_result = (status >= PASS) & (status != MISSING)
    return np.asarray((has_result * np.arange(1, status.shape[1] + 1)).max(axis=1, initial=1))


def should_weigh(status: NDArray[np.int8], usual_rounds: int, alpha: float) -> bool:
    """Whether this bound is fair here, and likely to beat that of the usual rounds.

    The second part goes by the counts alone, so the narrower one is never picked after looking.
    """
    lengths = row_lengths(status)
    missing_share = float(np.maximum(usual_rounds - lengths, 0).mean()) / usual_rounds
    variance_of_mean = _ASSUMED_VARIANCE / (usual_rounds * len(lengths))
    usual_half_width = math.sqrt(2 * math.log(2 / alpha) * variance_of_mean)
    has_many_more = 1.25 * usual_rounds * float((1 / lengths).mean()) <= 1
    if missing_share / 2 < usual_half_width / 10 and not has_many_more:
        return False
    return not _lengths_follow_outcomes(status, lengths)


def _lengths_follow_outcomes(status: NDArray[np.int8], lengths: Counts) -> bool:
    """As when runs stop at the first failure, or when failures were lost. Only plain signs show."""
    is_short = lengths < lengths.max()
    if not is_short.any():
        return False
    last = status[np.arange(len(status)), lengths - 1]
    for code in (PASS, FAIL):
        comes_only_last = np.count_nonzero(status == code) == np.count_nonzero(last == code)
        if comes_only_last and (last[is_short] == code).all():
            return True
    rates = np.count_nonzero(status == PASS, axis=1) / lengths
    correlation = np.corrcoef(rates, lengths)[0, 1] if rates.std() else 0.0
    return bool(abs(correlation) * math.sqrt(len(rates) - 1) > _MOST_STANDARD_ERRORS)


def weighted_interval(status: NDArray[np.int8], alpha: float) -> Interval:
    lengths = row_lengths(status)
    low = _lower(status == PASS, lengths, alpha)
    return Interval(low, 1 - _lower(status == FAIL, lengths, alpha))


def _lower(hits: NDArray[np.bool_], lengths: Counts, alpha: float) -> float:
    evidence_needed = math.log(2 / alpha)
    stake = math.sqrt(2 * evidence_needed / (_ASSUMED_VARIANCE * float((1 / lengths).sum())))
    log_wealth = 0.0
    hits_so_far = np.zeros(len(hits))
    trials_so_far = 0
    for attempt in range(int(lengths.max())):
        has_it = lengths > attempt
        suite_rate = (hits_so_far.sum() + 0.5) / (trials_so_far + 1)
        guesses = (hits_so_far[has_it] + suite_rate) / (attempt + 1)
        log_wealth += float(gains(hits[has_it, attempt], guesses, stake / lengths[has_it]).sum())
        hits_so_far += hits[:, attempt]
        trials_so_far += int(has_it.sum())
    return (log_wealth - evidence_needed) / (stake * len(hits))
