"""A trial that hangs, on the real engine with a simulated clock."""

import asyncio
from itertools import count

import numpy as np
import pytest

from passgrid.core.analysis.stats.figures import Tracker
from passgrid.core.analysis.stats.forecast import remaining
from passgrid.core.input.settings.schema import Settings
from passgrid.core.records import events
from passgrid.core.records.state import FAIL, PASS, STALLED
from passgrid.core.running.engine import controls

from support.recordings import fold
from support.simulation import Simulation, population


def with_a_hang(settings, number=60, seconds=5000.0, seed=1):
    """The trial that starts as that number takes that long, and the others one second."""
    started = count()

    def duration(chance, passed):
        return seconds if next(started) == number else 1.0

    return Simulation(population(24, seed), settings, seed, duration, tick=1.0)


def test_a_hung_trial_holds_neither_the_figures_nor_the_end():
    run = with_a_hang(Settings(attempts=30, precision=0.1, jobs=24)).run()
    state = run.state
    assert state.stop.reason == "precision" and state.clock < 30
    figures = Tracker(state).figures()
    assert figures.interval.half_width <= 0.1
    assert figures.errors.sum() == (state.status == STALLED).sum() == 1
    assert figures.trials == state.settled + 1


def test_the_interval_without_a_verdict_holds_the_one_with_either():
    run = with_a_hang(Settings(attempts=30, precision=0.1, jobs=24, interval="proven")).run()
    without = Tracker(run.state).figures().interval
    [stall] = run.of_kind(events.TrialStalled)
    for outcome in (events.Outcome.PASS, events.Outcome.FAIL):
        result = events.TrialFinished(stall.task, stall.attempt, stall.condition, outcome)
        known = Tracker(fold([run.state.header, *run.events, result])).figures().interval
        assert without.low <= known.low and known.high <= without.high
        assert known != without


def test_without_an_early_stop_it_is_waited_for_and_no_time_is_promised():
    seen = {}

    async def look(engine):
        await asyncio.sleep(100)
        state = engine.state
        seen.update(
            counted=Tracker(state).figures().trials,
            stalled=len(state.stalled),
            seconds=remaining(state, 12, 100).seconds,
        )

    run = with_a_hang(Settings(attempts=12, jobs=24), seconds=200.0).run(look)
    assert seen == {"counted": 288, "stalled": 1, "seconds": None}
    assert np.isin(run.state.status, (PASS, FAIL)).all()


def test_a_task_that_is_always_slow_does_not_stay_stalled():
    async def slow_first_task(request, emit, log):
        await asyncio.sleep(30 if request.task.id == "0" else 0)
        await Simulation.execute(run, request, emit, log)

    run = Simulation(population(8, 0), Settings(attempts=8, jobs=1), tick=1.0)
    run.execute = slow_first_task
    assert all(stall.attempt <= 2 for stall in run.run().of_kind(events.TrialStalled))


def test_a_silent_trial_stalls_even_with_none_to_compare_it_with():
    run = with_a_hang(Settings(attempts=1, jobs=1), number=0, seconds=700.0).run()
    [stall] = run.of_kind(events.TrialStalled)
    assert "silent" in stall.why and 600 < stall.t < 603


@pytest.mark.parametrize(("retry", "by_hand"), [(False, (1, 0)), (True, (0, 1))])
def test_ending_it_by_hand(retry, by_hand):
    async def end_it(engine):
        await asyncio.sleep(100)
        [slot] = engine.state.stalled
        assert not engine.handle(controls.EndTrial(*engine.state.names(slot), retry=retry)).error

    state = with_a_hang(Settings(attempts=5, jobs=24, retries=0)).run(end_it).state
    assert state.clock < 105 and state.ended_by_hand == by_hand
    assert np.isin(state.status, (PASS, FAIL)).all()


def test_more_rounds_run_although_the_precision_is_met():
    async def ask(engine):
        await asyncio.sleep(2)
        engine.handle(controls.RunRounds(12))

    settings = Settings(attempts=30, precision=0.2, jobs=24)
    assert Simulation(population(24, 0), settings).run().state.settled < 24 * 6
    assert Simulation(population(24, 0), settings).run(ask).state.settled == 24 * 12


@pytest.mark.slow
def test_the_interval_seldom_misses_when_failures_stall():
    def seconds(chance, passed):
        return 60.0 if not passed and chance.random() < 0.2 else chance.uniform(0.5, 1.5)

    settings = Settings(attempts=10, jobs=64)
    runs = [Simulation(population(20, n), settings, n, seconds, tick=2.0).run() for n in range(40)]
    assert all(run.of_kind(events.TrialStalled) for run in runs)
    assert sum(run.ever_misses() for run in runs) <= 2
