from itertools import product

import pytest

from passgrid.core.analysis.stats.intervals import fisher_exact

LARGE = [(10, 0, 0, 10), (70, 30, 55, 45), (500, 500, 500, 500), (3, 9000, 40, 20_000)]


def test_fishers_test_agrees_with_scipy():
    from scipy import stats  # It is slow to import, which every worker would pay at collection.

    for counts in [*product((0, 1, 3, 6), repeat=4), *LARGE]:
        expected = stats.fisher_exact([counts[:2], counts[2:]], "greater").pvalue
        p_value = fisher_exact(*counts)
        assert p_value == pytest.approx(expected, rel=1e-6), counts


def test_a_chance_of_one_in_twenty_is_exact():
    assert fisher_exact(3, 0, 0, 3) == fisher_exact(1, 0, 0, 19) == 0.05
