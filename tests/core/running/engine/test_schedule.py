import asyncio
import math
from collections import Counter

import numpy as np
import pytest

from passgrid.core.analysis.stats.figures import Tracker
from passgrid.core.input.settings.schema import Condition, Settings
from passgrid.core.records.events import RoundPlanned, TrialFinished, TrialStarted
from passgrid.core.records.state import ERROR, FAIL, PASS, UNFINISHED
from passgrid.core.running.engine import schedule
from passgrid.core.running.engine.controls import Change, EndTrial, Pause, Stop, StopAtRoundEnd

from support.simulation import Simulation, population


def uneven(chance, passed):
    return math.exp(chance.uniform(math.log(10), math.log(1800)))


def mostly_quick(chance, passed):
    return 1800 if chance.random() < 0.02 else chance.uniform(10, 60)


def concurrency(simulation, key=lambda event: None):
    """The most trials with the same key that ever ran at once."""
    running, most = Counter(), 0
    for event in simulation.of_kind(TrialStarted | TrialFinished):
        running[key(event)] += 1 if isinstance(event, TrialStarted) else -1
        most = max(most, running[key(event)])
    return most


@pytest.mark.parametrize("seconds", [uneven, mostly_quick])
@pytest.mark.parametrize("jobs", [8, 32])
def test_workers_stay_busy_until_the_last_needed_trial_is_dispatched(seconds, jobs):
    shares = []
    for seed in range(8):
        settings = Settings(attempts=100, precision=0.03, jobs=jobs)
        run = Simulation(population(50, seed), settings, seed, seconds).run()
        shares.append(run.busy_share())
        assert len(run.state.plans) <= run.rounds_needed() + 4
    assert np.mean(shares) >= 0.85


def test_rounds_are_shuffled_from_the_seed_and_overlap_within_the_bound():
    def run(seed):
        return Simulation(np.full(12, 0.5), Settings(attempts=4, jobs=5), seed, uneven).run()

    def orders(simulation):
        return [plan.order for plan in simulation.of_kind(RoundPlanned)]

    first = run(1)
    assert orders(first) == orders(run(1)) != orders(run(2))
    assert len({tuple(order) for order in orders(first)}) == 4
    assert [int(e.task) for e in first.of_kind(TrialStarted)] == [
        t for o in orders(first) for t in o
    ]
    assert concurrency(first) == 5
    finishing = [event.attempt for event in first.of_kind(TrialFinished)]
    assert finishing != sorted(finishing)


def test_conditions_share_a_seed_and_no_other_trials_do():
    settings = Settings(attempts=20, jobs=4, conditions={"a": Condition(), "b": Condition()})
    starts = Simulation(np.full(30, 0.5), settings).run().of_kind(TrialStarted)
    assert len(starts) == 1200
    assert (
        len({(e.task, e.attempt, e.seed) for e in starts}) == len({e.seed for e in starts}) == 600
    )


@pytest.mark.parametrize("precision", [None, 0.15])
def test_no_overlap_keeps_a_tasks_attempts_apart_and_leaves_no_hole(precision):
    settings = Settings(attempts=40, jobs=16, no_overlap=True, precision=precision)
    run = Simulation(population(6, 0), settings, seconds=uneven).run()
    assert concurrency(run, key=lambda event: event.task) == 1
    assert concurrency(run) == 6
    assert Tracker(run.state).figures().trials == np.count_nonzero(run.state.status)


def test_an_error_is_retried_in_its_slot_and_a_fail_is_not():
    run = Simulation(np.zeros(10), Settings(attempts=10, jobs=4), error_rate=0.5).run()
    tries = {}
    for event in run.of_kind(TrialFinished):
        tries.setdefault((event.task, event.attempt), []).append(event.outcome[0])
    assert {"".join(each) for each in tries.values()} == {"f", "ef", "eef", "eee"}
    assert run.state.slots["retried"].sum() == sum(len(each) > 1 for each in tries.values())


def test_twenty_errors_in_a_row_halt():
    state = Simulation(np.ones(50), Settings(jobs=1), error_rate=1).run().state
    assert (state.stop.reason, np.count_nonzero(state.status == ERROR)) == ("errors", 20)
    assert "overloaded" in state.stop.message


@pytest.mark.parametrize(
    ("command", "passed", "cut_off"),
    [
        (Stop(kill=False), 12, 0),
        (Stop(kill=True), 8, 4),
        (StopAtRoundEnd(), 20, 0),
    ],
)
def test_ways_to_stop(command, passed, cut_off):
    async def later(engine):
        await asyncio.sleep(2.5)
        engine.handle(command)

    state = Simulation(np.ones(10), Settings(jobs=4)).run(later).state
    assert state.stop.reason == "user"
    assert [np.count_nonzero(state.status == code) for code in (PASS, UNFINISHED)] == [
        passed,
        cut_off,
    ]


def test_cancelling_one_trial_fails_it_and_disturbs_no_other():
    cancelled = []

    async def later(engine):
        await asyncio.sleep(2.5)
        cancelled.append(next(iter(engine.state.running)))
        engine.handle(EndTrial(*engine.state.names(cancelled[0])))

    state = Simulation(np.ones(10), Settings(attempts=3, jobs=4)).run(later).state
    assert (state.status_of(cancelled[0]), state.note(cancelled[0]).mode) == (FAIL, "ended by hand")
    assert (state.stop.reason, np.count_nonzero(state.status == PASS)) == ("attempts", 29)


def test_a_pause_starts_nothing_and_concurrency_can_change():
    async def steer(engine):
        await asyncio.sleep(0.5)
        engine.handle(Pause(True))
        await asyncio.sleep(100)
        engine.handle(Change(jobs=7))
        engine.handle(Pause(False))

    run = Simulation(np.ones(10), Settings(attempts=3, jobs=2)).run(steer)
    assert [event.t for event in run.of_kind(TrialStarted)][:4] == [0, 0, 100.5, 100.5]
    assert concurrency(run) == 7
    assert run.state.stop.reason == "attempts"


def test_a_decided_gate_stops_early_unless_a_precision_needs_more():
    rates = np.full(100, 0.9)
    gated = Simulation(rates, Settings(attempts=50, jobs=8, min_rate=0.5)).run().state
    both = (
        Simulation(rates, Settings(attempts=50, jobs=8, min_rate=0.5, precision=0.03)).run().state
    )
    assert (gated.stop.reason, len(gated.plans)) == ("gate", 3)
    assert both.stop.reason == "precision"
    assert len(both.plans) > 4


@pytest.mark.parametrize("jobs", [1, 8])
def test_the_stop_rule_is_judged_a_few_times_a_round_however_many_conditions(monkeypatch, jobs):
    judged = []
    monkeypatch.setattr(
        schedule, "stop_reason", lambda state, figures: judged.append(state.settled)
    )
    conditions = {f"c{number}": Condition() for number in range(40)}
    settings = Settings(attempts=3, jobs=jobs, until_decided=True, conditions=conditions)
    state = Simulation(np.full(2, 0.5), settings).run().state
    assert state.settled == 240 == judged[-1] and len(judged) < 12
