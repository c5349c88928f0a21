"""The record and the label of one trial."""

from passgrid.core.records.events import Slot, TrialReviewed
from passgrid.core.records.state import TrialRecord

from support.recordings import campaign, fold


def test_a_trial_is_plain_values_with_none_for_what_is_unknown():
    review = TrialReviewed("a", 2, "default", "The key is wrong.", verdict="fail")
    trial = fold([*campaign({"a": "FP"}), review]).trial(Slot(0, 0, 1))
    assert trial == TrialRecord(
        task="a",
        attempt=2,
        condition="default",
        outcome="fail",
        mode="overruled",
        reason="a reviewer overruled the grader",
        seconds=0.5,
        cost=0.01,
        tokens=15,
        score=None,
        seed=1002,
        retried=False,
        notes=("The key is wrong.",),
        graded="pass",
        label="fail",
    )
    assert {type(value) for value in trial} == {str, int, float, bool, tuple, type(None)}


def test_a_trial_of_a_round_that_is_not_planned_is_pending():
    trial = fold(campaign({"a": "P"})).trial(Slot(0, 0, 40))
    assert (trial.attempt, trial.outcome, trial.reason) == (41, "pending", "")
    assert {trial.seconds, trial.cost, trial.tokens, trial.score, trial.seed} == {None}


def test_a_label_names_the_condition_only_among_several_and_keeps_the_end_of_an_id():
    assert fold(campaign({"a": "PP"})).label(Slot(0, 0, 1)) == "a #2"
    state = fold(campaign({"tests/\x1b[2J" + "x" * 90 + "-7": "P"}, conditions=["old", "new"]))
    assert state.label(Slot(1, 0, 0), limit=12) == "tes…xxxxxx-7 #1 in new"
