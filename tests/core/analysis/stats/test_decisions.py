from dataclasses import replace

import numpy as np
import pytest

from passgrid.core.analysis.stats.decisions import comparisons
from passgrid.core.input.settings.schema import Condition, Settings

from support import decisions, recordings
from support.simulation import Simulation, population

TWO = {"a": Condition(), "b": Condition()}


def test_each_wrong_verdict_is_rare_under_constant_looking():
    assert max(decisions.wrong_verdicts(120, 12).values()) <= 0.025


@pytest.mark.parametrize("question", decisions.QUESTIONS[:3], ids=str)
def test_plan_is_near_the_simulated_need(question):
    simulated, planned = decisions.need_and_plan(*question, campaigns=50)
    assert planned == pytest.approx(simulated, rel=0.3)


def test_a_live_campaign_decides_ten_points_within_800_trials():
    settings, states = Settings(attempts=100, jobs=8, conditions=TWO, until_decided=True), []
    for seed in range(25):
        rates = population(50, seed)
        states.append(
            Simulation(rates, settings, seed, scales={"b": 1 - 0.1 / rates.mean()}).run().state
        )
    assert {(state.stop.reason, comparisons(state)[0].comparison.verdict) for state in states} == {
        ("gate", "worse")
    }
    assert np.mean([state.settled for state in states]) <= 800


def test_equal_conditions_stop_once_the_difference_is_known_well_enough():
    settings = Settings(attempts=100, jobs=8, conditions=TWO, difference_precision=0.05)
    state = Simulation(population(50, 0), settings).run().state
    found = comparisons(state)[0].comparison
    sooner = replace(found, a=found.a[:, :-1], b=found.b[:, :-1])
    assert state.stop.reason == "precision"
    assert found.interval.half_width <= 0.05 < sooner.interval.half_width


def test_more_conditions_widen_each_interval():
    rows = {f"t{n}": "PF" for n in range(30)}
    two, four = (
        comparisons(recordings.fold(recordings.campaign(rows, conditions=names)))
        for names in ("ab", "abcd")
    )
    assert [each.comparison.alpha for each in four] == pytest.approx([0.05 / 3] * 3)
    assert four[0].comparison.interval.half_width > two[0].comparison.interval.half_width
