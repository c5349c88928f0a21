import random

import pytest

from passgrid.core.analysis.stats.monitor_state import MonitorState
from passgrid.core.records.events import MonitorSettings, Outcome, StopRule, TrialFinished

from support.recordings import OUTCOMES, header


def watching(letters, **watch):
    """A letter for each run: P, F, E, or - for one that nothing judged."""
    settings = MonitorSettings(**watch)
    state = MonitorState(header([], StopRule(1), watch=settings))
    for number, letter in enumerate(letters, 1):
        outcome = OUTCOMES.get(letter, Outcome.SKIPPED)
        state.apply(TrialFinished("kind", number, "default", outcome, reason="HTTP 503."))
    return state


@pytest.mark.parametrize(
    ("letters", "what", "by_run"),
    [
        ("E" * 300, "errors", 10),
        ("P" * 700 + "E" * 300, "errors", 710),
        ("P" * 700 + "PPE" * 100, "errors", 800),
        ("----E" * 60, "errors", 50),
        ("P" * 700 + "-" * 300, "verdicts", 750),
        ("F" * 700, "rate", 100),
    ],
    ids=["from the start", "later", "partial", "sampled", "no more verdicts", "only fails"],
)
def test_an_outage_raises_one_alarm_with_nothing_declared(letters, what, by_run):
    state = watching(letters)
    assert [alarm.what for alarm in state.alarms] == [what]
    assert state.first_alarm <= by_run and state.ringing


def test_it_says_why_and_rings_again_only_after_a_recovery():
    state = watching("E" * 50 + "P" * 250, min_rate=0.9)
    assert state.alarms[0].text == "Errors have risen above 10% of runs; the latest: HTTP 503"
    assert not state.ringing
    assert watching("E" * 50 + "P" * 250 + "E" * 10).alarm_count == 2


def test_a_few_errors_short_bursts_and_sampled_verdicts_raise_none():
    chance = random.Random(0)
    assert not watching(chance.choices("PFE-", [20, 1, 1, 78], k=10_000)).alarms
    assert not watching(("P" * 200 + "E" * 5) * 20).alarms


def test_too_few_runs_for_an_alarm_may_still_be_mostly_errors():
    assert watching("PEE").mostly_errors and not watching("PPE").mostly_errors


def test_a_copy_goes_its_own_way():
    state = watching("P" * 5)
    twin = state.copy()
    for number in range(6, 30):
        twin.apply(TrialFinished("kind", number, "default", Outcome.ERROR))
    assert twin.ringing and not state.ringing and state.outages.error_rate == 0
