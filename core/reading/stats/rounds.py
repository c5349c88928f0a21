"""Whether trials of one round fail together, which the interval assumes that they do not."""

from __future__ import annotations

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from passgrid.core.vocabulary.state import FAIL, PASS

# Stricter than the interval's own level, since a false alarm costs the user more rounds.
_FALSE_ALARMS = 0.01
# Below this variance a round's passes are too far from normal for the chi-squared test.
_LEAST_VARIANCE = 5.0


class RoundCheck(NamedTuple):
    odd_rounds: tuple[int, ...] = ()  # From 0.
    excess_variance: bool = False

    @property
    def fired(self) -> bool:
        return self.excess_variance or bool(self.odd_rounds)


def check_rounds(status: NDArray[np.int8]) -> RoundCheck:
    """Given each task's totals, compare each whole round's passes with what chance allows."""
    tasks, rounds = status.shape
    if tasks < 2 or rounds < 3:
        return RoundCheck()
    passed = status == PASS
    judged = passed | (status == FAIL)
    rates = passed.sum(1) / np.maximum(judged.sum(1), 1)
    deviation = passed.sum(0) - rates @ judged
    variance = np.maximum((rates * (1 - rates)) @ judged, 1e-12)
    # Bennett's inequality holds for rare failures too, where a normal tail would cry wolf.
    size = np.abs(deviation)
    surprise = (variance + size) * np.log1p(size / variance) - size
    odd = np.flatnonzero(surprise > math.log(2 * rounds / _FALSE_ALARMS))
    usable = variance >= _LEAST_VARIANCE
    if (freedom := int(usable.sum()) - 1) < 2:
        return RoundCheck(tuple(odd.tolist()))
    spread = float((deviation[usable] ** 2 / variance[usable]).mean())
    # The chi-squared quantile over its degrees of freedom, by Wilson and Hilferty.
    scale = 2 / (9 * freedom)
    allowed = (1 - scale + NormalDist().inv_cdf(1 - _FALSE_ALARMS) * math.sqrt(scale)) ** 3
    return RoundCheck(tuple(odd.tolist()), spread > allowed)
