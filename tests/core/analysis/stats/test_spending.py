"""The rules that spend less, through the real engine on a simulated clock."""

import anyio
import numpy as np
import pytest

from passgrid.core.analysis.reports import json_form
from passgrid.core.analysis.reports.findings import Findings
from passgrid.core.analysis.stats.figures import Tracker
from passgrid.core.analysis.stats.forecast import forecast
from passgrid.core.analysis.stats.race import Race
from passgrid.core.analysis.stats.task_changes import TaskChanges
from passgrid.core.input.settings.schema import Settings
from passgrid.core.records.events import ConditionDropped, TrialStarted
from passgrid.core.records.state import ERROR, FAIL, PASS, State
from passgrid.core.running.engine.controls import DropCondition, StopAtRoundEnd

from support.simulation import Simulation, gated, population, raced

STEADY = np.ones(50)
ONE_BROKEN = np.r_[np.ones(7), 0, np.ones(42)]


def report(run):
    return json_form.as_dict(Findings(run.state))


# The gate against a baseline.


def test_an_unchanged_agent_passes_after_two_rounds_and_no_round_is_opened_ahead():
    found = report(gated(STEADY, STEADY, options={"jobs": 500}))
    assert (found["trials"]["passed"], found["stop_reason"], found["saved"]["trials"]) == (
        100,
        "gate",
        400,
    )
    assert found["gates"][0]["verdict"] == "pass"
    assert "more rounds would hardly change this" in found["gates"][0]["reason"]
    assert "only up to k = 2" in found["stop_message"]


@pytest.mark.parametrize("rounds", [5, 10])
@pytest.mark.parametrize("options", [{}, {"no_overlap": True}, {"jobs": 1}, {"jobs": 500}])
def test_a_broken_task_alone_is_rerun_and_biases_no_figure(rounds, options):
    found = report(gated(STEADY, ONE_BROKEN, rounds=rounds, options=options))
    assert found["gates"][0]["tasks"] == ("7",) and found["comparisons"][0]["beyond_chance"] == [
        "7"
    ]
    assert (found["rounds"], found["trials"]["reruns"]) == (1, 2 * rounds - 1)
    assert (found["pass_rate"]["value"], found["trials"]["counted"]) == (0.98, 50)
    assert (
        found["per_task"][7]["outcomes"] == "F" * 2 * rounds and found["per_task"][7]["high"] < 0.5
    )
    assert not found["flips"] and not found["warnings"]


def test_reruns_that_are_sure_to_be_needed_run_at_once():
    assert gated(STEADY, ONE_BROKEN, options={"jobs": 50}).state.clock < 8  # In turn they take 20.


def test_every_broken_task_is_named():
    after = np.r_[0, 0, 0, np.ones(47)]
    assert sorted(report(gated(STEADY, after, options={"jobs": 2}))["gates"][0]["tasks"]) == [
        "0",
        "1",
        "2",
    ]


def test_many_suspects_get_whole_rounds_in_place_of_reruns():
    found = report(gated(STEADY, np.r_[np.zeros(11), np.ones(39)]))
    assert (found["rounds"], found["trials"]["reruns"], found["gates"][0]["verdict"]) == (
        3,
        0,
        "fail",
    )


def test_require_within_gets_the_reruns_and_never_the_early_pass():
    within = {"fail_if_worse": False, "require_within": 0.05}
    assert report(gated(STEADY, STEADY, options=within))["rounds"] >= 3
    assert report(gated(STEADY, ONE_BROKEN, options=within))["gates"][0]["tasks"] == ("7",)


@pytest.mark.parametrize("killed_at", [3.5, 7.5, 8.5, 10.5])
def test_a_resume_ends_as_the_unbroken_run_would(killed_at):
    run = gated(STEADY, ONE_BROKEN, steering={"killed_at": killed_at})
    assert run.state.cut_off and run.state.settled == 69
    replayed = State(run.state.header)
    for event in run.events:
        replayed.apply(event)
    assert Findings(replayed).gates[0].tasks == ("7",)


def test_a_stop_before_the_reruns_passes_no_gate():
    async def stop(engine):
        await anyio.sleep(2)
        engine.handle(StopAtRoundEnd())

    run = gated(STEADY, ONE_BROKEN, options={"attempts": 1}, steering={"meanwhile": stop})
    assert run.state.settled == 50 and report(run)["gates"][0]["verdict"] == "undecided"


def test_a_baseline_too_short_to_catch_a_task_says_so():
    reason = report(gated(STEADY, ONE_BROKEN, rounds=3))["gates"][0]["reason"]
    assert "one broken task cannot be caught, as that takes a baseline of 5" in reason


def test_errors_make_a_suspect_and_never_convict():
    before = np.full((2, 10), PASS, np.int8)
    after = np.array([[ERROR] * 20, [FAIL] * 20], np.int8)
    assert TaskChanges(before, after[:, :2], 20, 0.05).suspects == [0, 1]
    assert TaskChanges(before, after, 20, 0.05).broken == [1]


def test_equal_agents_rarely_have_a_broken_task():
    draws = np.where(np.random.default_rng(0).random((400, 50, 30)) < 0.5, PASS, FAIL).astype(
        np.int8
    )
    alarms = [bool(TaskChanges(grid[:, :10], grid[:, 10:], 20, 0.05).broken) for grid in draws]
    assert np.mean(alarms) < 0.025


# Large suites.


def test_a_large_suite_stops_within_its_first_round_as_forecast():
    rates = population(5000, 0)
    run = Simulation(rates, Settings(precision=0.03, jobs=8)).run()
    found = report(run)
    assert 1269 <= run.state.settled < 1290 and found["stop_reason"] == "precision"
    assert found["pass_rate"]["high"] - found["pass_rate"]["low"] <= 0.06
    assert found["pass_all"] == {} and "no rates by task" in found["stop_message"]
    assert forecast(Tracker(State(run.state.header))).extent * 5000 == pytest.approx(1269)


@pytest.mark.parametrize(
    "options", [{"min_attempts": 2, "min_trials": None}, {"min_task_rate": 0.0}]
)
def test_asked_attempts_and_gates_on_each_task_keep_whole_rounds(options):
    state = Simulation(population(700, 0), Settings(precision=0.05, jobs=8, **options)).run().state
    assert state.prefix(0).rounds >= 2


def test_a_gate_is_decided_within_round_one_but_not_before_500_trials():
    state = Simulation(np.ones(3000), Settings(min_rate=0.5, jobs=8)).run().state
    assert 500 <= state.settled < 520 and Findings(state).gates[0].verdict == "pass"


def test_an_outage_within_round_one_stops_nothing():
    run = Simulation(
        np.full(2000, 0.9), Settings(attempts=1, precision=0.03, jobs=8), outage=(50, 70)
    ).run()
    assert run.state.settled == 2000 and "bunch together" in " ".join(report(run)["warnings"])


# The race.


def test_the_beaten_drop_out_one_by_one_even_the_first():
    run = raced(np.array([[0.1], [0.95], [0.85]]).repeat(40, axis=1), options={"attempts": 30})
    found = report(run)
    first, best, second = (each["dropped_after"] for each in found["conditions"])
    assert (found["best"], found["stop_reason"], best) == (
        "1",
        "race",
        None,
    ) and first == 1 < second
    dropped_at = run.events.index(run.of_kind(ConditionDropped)[0])
    assert not [
        each
        for each in run.events[dropped_at:]
        if isinstance(each, TrialStarted) and each.condition == "0"
    ]
    assert found["saved"]["trials"] == 3600 - run.state.settled


def test_a_race_on_a_large_suite_ends_within_round_one():
    run = raced(np.array([[0.6], [0.9], [0.2]]).repeat(3000, axis=1))
    found = report(run)
    assert (found["best"], found["stop_reason"]) == ("1", "race")
    assert 1500 <= run.state.settled < 1530


def test_level_conditions_run_to_the_end_and_none_is_best():
    found = report(
        raced(np.array([[1.0], [1.0], [0.0]]).repeat(20, axis=1), options={"attempts": 4})
    )
    assert (found["best"], found["stop_reason"]) == (None, "attempts")
    assert [each["rounds"] for each in found["conditions"]] == [4, 4, 1]
    assert "Dropping 1 condition saved" in found["stop_message"]


def test_a_gate_in_a_race_is_about_the_winner():
    found = report(raced(np.array([[0.0], [1.0]]).repeat(30, axis=1), options={"min_rate": 0.8}))
    assert (found["best"], found["gates"][0]["verdict"]) == ("1", "pass")


def test_errors_never_drop_a_condition():
    state = raced(np.ones((2, 30)), options={"attempts": 3}).state
    state.status[0] = ERROR
    assert not Race(state).defeats


def test_a_drop_by_hand_makes_no_winner_and_never_takes_the_last():
    replies = []

    async def drop(engine):
        await anyio.sleep(2.5)
        replies.extend(engine.handle(DropCondition(name)).error for name in ("x", "0", "1"))

    found = report(raced(np.ones((2, 30)), steering={"meanwhile": drop}))
    assert "no condition 'x'" in replies[0] and not replies[1] and "the last" in replies[2]
    assert (found["best"], found["stop_reason"], found["conditions"][0]["dropped_after"]) == (
        None,
        "race",
        0,
    )
