"""The search of `bisect`, on simulated branches."""

import random

import numpy as np
import pytest

from passgrid.core.analysis.stats.bisection import SURE, FallSearch


def answer(rates, chance):
    search = FallSearch(len(rates))
    for k in [0] * 4 + [None] * 40:
        if search.chances().max() >= SURE:
            return int(search.chances().argmax())
        k = search.next_k([], chance) if k is None else k
        passed = chance.random() < rates[k]
        search.add(k, passed, not passed)
    return 0


def test_a_fall_is_mostly_found_and_seldom_misplaced():
    chance = random.Random(1)
    calls = [number % 20 + 1 for number in range(100)]
    found = [answer(np.where(np.arange(20) < call, 0.7, 0.02), chance) for call in calls]
    assert sum(np.equal(found, calls)) >= 90
    assert sum(np.not_equal(found, calls) & np.not_equal(found, 0)) <= 5


@pytest.mark.parametrize("rates", [np.full(20, 0.02), np.linspace(0.7, 0.02, 20)])
def test_no_step_is_named_where_there_is_none(rates):
    chance = random.Random(1)
    assert sum(answer(rates, chance) > 0 for _ in range(40)) <= 4
