"""Check whether the trials of a round fail together. The interval assumes that they do not."""

from __future__ import annotations

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from passgrid.core.analysis.stats.intervals import Floats
from passgrid.core.records.events import MIN_TRIALS
from passgrid.core.records.state import FAIL, PASS, is_verdict

# This is stricter than the interval's own level, since a false alarm costs the user more rounds.
_FALSE_ALARM_RATE = 0.01
# Below this variance a round's passes are too far from normal for the chi-squared test.
_LEAST_VARIANCE = 5.0
FEWEST_ROUNDS = 3  # Fewer rounds cannot be told apart, so batches of their trials are compared.
_BATCHES = 10
_BATCH_LIMIT = 21.67  # This is the chi-squared quantile for ten batches, at the same rate.


class RoundCheck(NamedTuple):
    odd_rounds: tuple[int, ...] = ()  # These rounds, counted from 0, are too far from the rest.
    excess_variance: bool = False  # The rounds as a whole vary too much.
    uneven_batches: bool = False  # Failures bunch together in time, before there are rounds.

    @property
    def fired(self) -> bool:
        return self.excess_variance or self.uneven_batches or bool(self.odd_rounds)


def check_rounds(status: NDArray[np.int8]) -> RoundCheck:
    """Given each task's totals, compare each whole round's passes with what chance allows."""
    tasks, rounds = status.shape
    if tasks < 2 or rounds < FEWEST_ROUNDS:
        return RoundCheck()
    passed = status == PASS
    judged = passed | (status == FAIL)
    task_rates = passed.sum(1) / np.maximum(judged.sum(1), 1)
    # These have one value a round.
    expected_passes = task_rates @ judged
    deviation = passed.sum(0) - expected_passes
    variance = np.maximum((task_rates * (1 - task_rates)) @ judged, 1e-12)
    return RoundCheck(_odd_rounds(deviation, variance), _varies_too_much(deviation, variance))


def check_batches(in_starting_order: NDArray[np.int8]) -> RoundCheck:
    """Compare the pass rates of ten consecutive batches of trials, by the chi-squared test."""
    passed = in_starting_order[is_verdict(in_starting_order)] == PASS
    if len(in_starting_order) < MIN_TRIALS or len(passed) < _BATCHES:
        return RoundCheck()
    size = len(passed) // _BATCHES
    rates = passed[: size * _BATCHES].reshape(_BATCHES, size).mean(axis=1)
    mean = rates.mean()
    spread = size * ((rates - mean) ** 2).sum()
    return RoundCheck(uneven_batches=bool(spread > _BATCH_LIMIT * mean * (1 - mean)))


def _odd_rounds(deviation: Floats, variance: Floats) -> tuple[int, ...]:
    """Return the rounds that stray too far, by Bennett's inequality.

    A normal tail would raise false alarms where failures are rare.
    """
    distance = np.abs(deviation)
    # A round strays this far to one side with a chance of at most e^−surprise.
    surprise = (variance + distance) * np.log1p(distance / variance) - distance
    tests = 2 * len(deviation)  # Both sides of every round are tested.
    odd = np.flatnonzero(surprise > math.log(tests / _FALSE_ALARM_RATE))
    return tuple(odd.tolist())


def _varies_too_much(deviation: Floats, variance: Floats) -> bool:
    """Apply the chi-squared test to the rounds whose passes are close to normal."""
    usable = variance >= _LEAST_VARIANCE
    degrees_of_freedom = int(usable.sum()) - 1
    if degrees_of_freedom < 2:
        return False
    mean_square = float((deviation[usable] ** 2 / variance[usable]).mean())
    # Wilson and Hilferty's formula gives the chi-squared quantile over its degrees of freedom.
    scale = 2 / (9 * degrees_of_freedom)
    z = NormalDist().inv_cdf(1 - _FALSE_ALARM_RATE)
    allowed = (1 - scale + z * math.sqrt(scale)) ** 3
    return mean_square > allowed
