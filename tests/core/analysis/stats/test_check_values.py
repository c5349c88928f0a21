import itertools
import json
import math

import numpy as np
import pytest
from pytest import approx

import passgrid
from passgrid.core.analysis.stats import intervals
from passgrid.core.analysis.stats.betting import ONE_BET, LowerBound
from passgrid.core.analysis.stats.comparison import Tallies
from passgrid.core.analysis.stats.repeats import repeat_sizes
from passgrid.core.records.state import RoundPlan

from support import public_data


def ends(figure):
    return figure["low"], figure["high"]


def test_betting_bound():
    rows = ["11111111", "10110111", "00000000", "01000100", "11111110"] * 8
    grid = np.array([[letter == "1" for letter in row] for row in rows])
    lower = upper = LowerBound.start(40, 0.05, ONE_BET)
    seen = {}
    for attempt in range(8):
        lower = lower.after(grid[:, attempt], RoundPlan(np.arange(40), 0, 8))
        upper = upper.after(~grid[:, attempt], RoundPlan(np.arange(40), 0, 8))
        seen[attempt + 1] = (lower.best, 1 - upper.best)
    assert seen[1] == approx((0.2376, 0.9587), abs=5e-5)
    assert seen[4] == approx((0.4959, 0.7022), abs=5e-5)
    assert seen[8] == approx((0.5360, 0.6317), abs=5e-5)


@pytest.mark.parametrize(("passes", "expected"), [(10, (0.6230, 1)), (7, (0.2524, 0.9675))])
def test_one_task(passes, expected):
    report = passgrid.summarize([[1] * passes + [0] * (10 - passes)]).to_dict()
    assert ends(report["pass_rate"]) == approx(expected, abs=5e-5)
    assert ends(report["per_task"][0]) == approx(expected, abs=5e-5)
    assert report["similar_tasks"] is None


@pytest.mark.parametrize(
    ("wins", "losses", "expected"), [(32, 21, (-0.0249, 0.0712)), (60, 20, (0.0254, 0.1422))]
)
def test_comparison(wins, losses, expected):
    assert Tallies(500, wins, losses, losses, wins).interval(0.05) == approx(expected, abs=5e-5)


def test_tau_bench():
    grid = np.zeros((50, 4))
    for trial in json.loads(public_data("tau-bench/gpt-4o-airline.json").read_text()):
        grid[trial["task_id"], trial["trial"]] = trial["reward"]
    report = passgrid.summarize(grid).to_dict()
    assert ends(report["pass_rate"]) == approx((0.332, 0.513), abs=1e-3)
    assert ends(report["similar_tasks"]) == approx((0.3142, 0.5333), abs=5e-5)
    assert ends(report["pass_all"]["2"]) == approx((0.1882, 0.3585), abs=5e-5)
    assert ends(report["pass_any"]["2"]) == approx((0.47, 0.66), abs=5e-3)
    assert [each["value"] for each in report["pass_all"].values()] == approx(
        [0.420, 0.273, 0.220, 0.200], abs=5e-4
    )
    assert (len(report["flaky"]), len(report["flips"])) == (26, 46)


@pytest.mark.parametrize(("a", "b"), [(0.3, 0.4), (1, 50), (20, 31), (7000.5, 2999.5), (500, 0.7)])
@pytest.mark.parametrize("share", [0.005, 0.025, 0.5])
def test_beta_quantile_agrees_with_scipy(a, b, share):
    from scipy import stats  # Slow to import, which every worker would pay at collection.

    assert intervals.beta_quantile(share, a, b) == approx(stats.beta.ppf(share, a, b), abs=1e-9)


def test_a_single_imported_round_gets_clopper_pearson_and_a_note():
    from scipy import stats  # Slow to import, which every worker would pay at collection.

    report = passgrid.summarize([[1]] * 28 + [[0]] * 22).to_dict()
    assert ends(report["pass_rate"]) == approx(tuple(stats.binomtest(28, 50).proportion_ci()))
    assert "One run of each task cannot show flakiness." in report["warnings"]


def test_first_round_bound_waits_for_a_checkpoint_and_then_solves_its_equation():
    lows = intervals.first_round_lower(np.ones(50, bool), 50, 0.005)
    assert not lows[:11].any()
    for trials, checkpoint in ((12, 12), (24, 12), (25, 25), (50, 50)):
        assert lows[trials - 1] == approx(math.exp(-math.log(3 / 0.0025) / checkpoint))


def test_repeats_equal_the_average_over_every_choice_of_k_attempts():
    grid = np.random.default_rng(1).random((7, 6)) < 0.6
    report = passgrid.summarize(grid).to_dict()
    for k in range(1, 7):
        picks = [grid[:, list(chosen)] for chosen in itertools.combinations(range(6), k)]
        assert report["pass_all"][str(k)]["value"] == approx(np.mean([p.all(1) for p in picks]))
        assert report["pass_any"][str(k)]["value"] == approx(np.mean([p.any(1) for p in picks]))


def test_a_task_with_fewer_than_k_verdicts_is_left_out_and_never_reads_as_one():
    report = passgrid.summarize([[1, np.nan, np.nan], [1, 0, np.nan]])
    figures = report.to_dict()
    assert (figures["pass_any"]["2"]["value"], figures["pass_any"]["2"]["tasks"]) == (1, 1)
    assert (figures["pass_any"]["3"]["value"], figures["pass_any"]["3"]["tasks"]) == (None, 0)
    assert "not enough trials" in str(report)


def test_tasks_weigh_the_same_and_errors_widen_the_interval():
    clean = passgrid.summarize([[1, 1, 1, 1], [0, 0, 0, 0]] * 20).to_dict()["pass_rate"]
    holed = passgrid.summarize([[1, np.nan, np.nan, 1], [0, 0, 0, 0]] * 20).to_dict()["pass_rate"]
    assert (holed["value"], holed["errors_as_failures"]) == (0.5, 0.25)
    assert holed["low"] < 0.25 < clean["low"]
    assert holed["high"] == approx(clean["high"])


def test_a_flip_steps_over_an_error():
    report = passgrid.summarize([[1, np.nan, 0, 0, 1], [1, 1, 1, 1, 1]]).to_dict()
    assert report["flips"] == [
        {"task": "1", "attempt": 3, "to": "fail"},
        {"task": "1", "attempt": 5, "to": "pass"},
    ]


def test_crossed_bounds_are_reported_and_never_stop_a_campaign():
    grid = np.hstack([np.ones((100, 2)), np.zeros((100, 10))])
    report = passgrid.summarize(grid, precision=0.01).to_dict()
    assert report["stop_reason"] == "attempts"
    assert any("changed during the campaign" in warning for warning in report["warnings"])


def test_past_a_hundred_rounds_k_is_a_spread_that_ends_on_the_last():
    sizes = repeat_sizes(1000)
    assert sizes[:100] == list(range(1, 101))
    assert sizes[-1] == 1000
    assert len(sizes) <= 121
