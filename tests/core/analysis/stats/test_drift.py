import random
from collections import deque
from statistics import median

import pytest
from pytest import approx

from passgrid.core.analysis.stats.gauges import Detector
from passgrid.core.analysis.stats.monitor_state import MonitorState
from passgrid.core.records.events import MonitorSettings, Outcome, StopRule, TrialFinished

from support.recordings import header


def watching(runs, **watch):
    """A run is whether it passed (None for no verdict), and then its mode and its calls."""
    state = MonitorState(header([], StopRule(1), watch=MonitorSettings(**watch)))
    outcomes = {True: Outcome.PASS, False: Outcome.FAIL, None: Outcome.SKIPPED}
    for number, (passed, mode, calls) in enumerate(runs, 1):
        state.apply(
            TrialFinished(
                f"k{number % 3}", number, "default", outcomes[passed], mode=mode, calls=calls
            )
        )
    return state


def test_two_steps_of_the_detector_by_hand():
    detector = Detector(0.9)
    detector.observe(0)
    assert detector.evidence == approx(1 + 9 * 0.154)
    detector.observe(1)
    assert detector.evidence == approx(
        sum((2 + 9 * bet) * (1 - bet) for bet in (0.02, 0.05, 0.1, 0.2, 0.4)) / 5
    )


def test_a_fall_to_80_is_caught_soon_and_steady_streams_seldom_ring():
    chance = random.Random(0)

    def alarm_at(detector, rate, runs):
        return next(
            (n for n in range(1, runs + 1) if detector.observe(chance.random() < rate)), None
        )

    delays = []
    for _ in range(200):
        if alarm_at(detector := Detector(0.9), 0.9, 300) is None:
            delays.append(alarm_at(detector, 0.8, 10_000))
    assert median(delays) <= 200
    assert sum(alarm_at(Detector(0.9), 0.9, 10_000) is not None for _ in range(60)) <= 6


def stream(runs, change_at, before, after):
    chance = random.Random(1)
    return ((after if n >= change_at else before)(chance) for n in range(runs))


def usual(chance, loops=0.1, tools="abcdef"):
    return (
        chance.random() < 0.9,
        "loop" if chance.random() < loops else "wrong answer",
        [*tools, *"x" * chance.randrange(2)],
    )


@pytest.mark.parametrize(
    ("after", "what"),
    [
        (usual, []),
        (lambda chance: (chance.random() < 0.6, "", []), ["rate"]),
        (lambda chance: usual(chance, loops=1), ["mode"]),
        (lambda chance: (*usual(chance)[:2], chance.sample("abcdef", 6)), ["consistency"]),
    ],
)
def test_each_kind_of_drift_raises_one_alarm_with_nothing_declared(after, what):
    state = watching(stream(3000, 1500, usual, after))
    assert [alarm.what for alarm in state.alarms] == what
    assert all(1500 < alarm.run < 2200 for alarm in state.alarms)


def test_it_rings_again_only_after_a_recovery():
    spells = [False] * 300 + [True] * 400 + [False] * 50
    state = watching(((passed, "", []) for passed in spells), min_rate=0.9)
    assert [alarm.run for alarm in state.alarms] == [9, 708]


def test_the_budget_and_its_burn_rate():
    state = watching(
        ((passed, "", []) for passed in [True] * 96 + [False] * 4), min_rate=0.9, window=10
    )
    assert (state.budget_left, state.burn_rate, state.passes.mean) == approx((0.6, 4, 0.6))


def test_what_it_holds_stops_growing():
    def items(value):
        inner = (
            vars(value).values()
            if hasattr(value, "__dict__")
            else value.values()
            if isinstance(value, dict)
            else value
        )
        return (
            1 + sum(map(items, inner))
            if hasattr(value, "__dict__") or isinstance(value, dict | list | deque)
            else 1
        )

    state, sizes = watching([], window=50), []
    for number in range(1, 6001):
        state.apply(
            TrialFinished(f"kind {number}", number, "default", Outcome.FAIL, mode=f"m{number}")
        )
        sizes += [] if number % 3000 else [items(state)]
    assert sizes[1] <= sizes[0] + 120
