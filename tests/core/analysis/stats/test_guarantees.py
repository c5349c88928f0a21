"""Seeded simulations of the promises in docs/statistics.md."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import passgrid
from passgrid.core.analysis.reports.findings import Findings
from passgrid.core.analysis.reports.json_form import as_dict
from passgrid.core.analysis.stats.figures import Tracker
from passgrid.core.analysis.stats.forecast import forecast_before_start, reach_warning
from passgrid.core.input.settings.schema import Settings
from passgrid.core.records.events import StopRule

from support import recordings
from support.simulation import Simulation, population


def ever_misses(simulation):
    """Whether the interval left out the truth at any moment at which it could have been seen."""
    state = type(simulation.state)(simulation.state.header)
    tracker, truth = Tracker(state), simulation.rates.mean()
    for event in simulation.events:
        state.apply(event)
        if state.prefix(0).rounds == 0 or state.prefix(0).rounds != tracker.bounds.rounds:
            low, high = tracker.figures().interval
            if not low <= truth <= high:
                return True
    return False


@pytest.mark.parametrize("failures_take", [1, 5])
def test_the_interval_ever_misses_in_at_most_five_percent_of_campaigns(failures_take):
    def seconds(chance, passed):
        return chance.uniform(0.5, 1.5) * (1 if passed else failures_take)

    settings = Settings(attempts=8, jobs=64)
    runs = [Simulation(population(30, seed), settings, seed, seconds).run() for seed in range(80)]
    assert np.mean([ever_misses(run) for run in runs]) <= 0.05


@pytest.mark.parametrize("rates", [np.full(50, 0.5), np.full(5, 0.9), np.full(1, 0.7)], ids=len)
def test_it_holds_where_every_task_is_flaky(rates):
    chance, misses = np.random.default_rng(0), 0
    for _ in range(300):
        outcomes = chance.random((len(rates), 25)) < rates[:, None]
        history = passgrid.summarize(outcomes)._findings.first.tracker.history()
        misses += any(not low <= rates[0] <= high for _, _, (low, high) in history)
    assert misses / 300 <= 0.05


@pytest.mark.parametrize(
    ("tasks", "error_rate", "campaigns", "most_rounds"),
    [(50, 0, 15, 14), (50, 0.03, 15, 14), (500, 0, 4, 3.5)],
)
def test_three_points_come_soon_enough(tasks, error_rate, campaigns, most_rounds):
    settings = Settings(attempts=100, precision=0.03, jobs=8)
    states = [
        Simulation(population(tasks, seed), settings, seed, error_rate=error_rate).run().state
        for seed in range(campaigns)
    ]
    assert {state.stop.reason for state in states} == {"precision"}
    assert all(Tracker(state).figures().interval.half_width <= 0.03 for state in states)
    assert np.mean([np.count_nonzero(state.status) / tasks for state in states]) <= most_rounds


def test_summarize_stops_where_the_interval_first_becomes_tight():
    outcomes = np.random.default_rng(3).random((50, 60)) < population(50, 3)[:, None]
    report = passgrid.summarize(outcomes, precision="3%")
    widths = [moment.interval.half_width for moment in report._findings.first.tracker.history()]
    assert report.to_dict()["stop_reason"] == "precision"
    assert widths[-1] <= 0.03 < widths[-3]
    assert {len(task["outcomes"]) for task in report.to_dict()["per_task"]} == {len(widths) - 1}


def test_the_forecast_before_the_start_is_near_what_campaigns_need():
    assert 18 <= forecast_before_start(50, StopRule(100, 0.03), 0.05, "proven").rounds <= 24
    assert 11 <= forecast_before_start(50, StopRule(100, 0.03), 0.05, "planned").rounds <= 14
    assert "out of reach" in reach_warning(20, StopRule(10, 0.03), 0.05, "planned")
    assert "out of reach" in reach_warning(1, StopRule(100, 0.03), 0.05, "proven")
    assert reach_warning(500, StopRule(10, 0.03), 0.05, "planned") is None


@given(
    arrays(
        float,
        st.tuples(st.integers(1, 20), st.integers(1, 8)),
        elements=st.sampled_from([0, 1, np.nan]),
    )
)
def test_every_interval_lies_in_0_to_1_and_holds_its_estimate(outcomes):
    report = passgrid.summarize(outcomes).to_dict()
    figures = [report["pass_rate"], *report["pass_all"].values(), *report["pass_any"].values()]
    for figure in figures + report["per_task"]:
        assert 0 <= figure["low"] <= figure["high"] <= 1
        assert (
            figure["value"] is None
            or figure["low"] - 1e-12 <= figure["value"] <= figure["high"] + 1e-12
        )


@given(st.randoms(use_true_random=False))
def test_any_finishing_order_gives_the_same_figures(chance):
    rows = {f"t{n}": "".join(chance.choices("PPFE", k=4)) for n in range(20)}
    stream = list(recordings.campaign(rows, stop=None))
    results = [event for event in stream if type(event).__name__ == "TrialFinished"]
    state = recordings.fold([event for event in stream if event not in results])
    tracker = Tracker(state)
    for event in chance.sample(results, len(results)):
        state.apply(event)
        tracker.figures()
    in_order = Findings(recordings.fold(stream))
    assert as_dict(Findings(state)) == as_dict(in_order)
    assert tracker.figures().interval == in_order.first.figures.interval


def test_only_the_finished_prefix_counts():
    state = recordings.fold(recordings.campaign({"a": "PP", "b": "F-", "c": "FP"}, stop=None))
    report = as_dict(Findings(state))
    assert (report["trials"]["passed"], report["trials"]["counted"]) == (3, 4)
    assert report["pass_rate"]["value"] == pytest.approx(1 / 3)
    assert Tracker(state).waiting_for() == (0, 1, 1)
