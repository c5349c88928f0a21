"""Which labels count toward an audit, and whether its interval holds."""

import numpy as np
import pytest

from passgrid.core.analysis.stats.audit import Audit
from passgrid.core.analysis.stats.correction import Evidence, Sample
from passgrid.core.records.events import Slot
from passgrid.core.running.engine.reviewing import review_of

from support.recordings import campaign, fold


def state_of(attempts, **more):
    return fold(campaign({f"t{n}": "PF"[n % 2] * attempts for n in range(10)}, **more))


def audit_of(state):
    return Audit.of_each_condition(state)[0]


def order_of(state):
    audit = audit_of(state)
    return [audit.order.slot_at(place) for place in range(audit.trials)]


def label(state, slot, verdict="pass"):
    state.apply(review_of(state, slot, verdict=verdict))


def test_the_order_follows_the_seed_and_survives_growth():
    short, long = order_of(state_of(4)), order_of(state_of(8))
    assert short == [slot for slot in long if slot.attempt < 4]
    assert short not in (sorted(short), order_of(state_of(4, seed=1)))


def test_every_trial_is_as_likely_to_come_first():
    firsts = [audit_of(state_of(2, seed=seed)).next for seed in range(400)]
    times = [firsts.count(slot) for slot in set(firsts)]
    assert len(times) == 20 and sum((each - 20) ** 2 / 20 for each in times) < 44  # 1 in 1,000.


def test_only_the_unbroken_start_of_the_order_counts():
    state = state_of(4)
    order = order_of(state)
    for slot in order[2:4] + order[10:]:
        label(state, slot)
    assert audit_of(state).labelled == 0
    label(state, order[0])
    assert (audit_of(state).labelled, audit_of(state).next) == (1, order[1])
    label(state, order[1])
    assert (audit_of(state).labelled, audit_of(state).by_hand) == (4, 30)
    label(state, order[2], "graded")
    assert (audit_of(state).labelled, audit_of(state).next) == (2, order[2])


def test_a_quarantined_task_is_not_offered_and_corrects_nothing():
    state = state_of(2, quarantined=["t0"])
    label(state, Slot(0, state.find_task("t0"), 0), "fail")
    assert {state.names(slot)[0] for slot in order_of(state)} == {f"t{n}" for n in range(1, 10)}
    assert audit_of(state).labelled == 0


def test_a_label_that_agrees_is_a_review_and_overrules_nothing():
    state = state_of(2)
    slot = min(order_of(state))
    label(state, slot)
    assert state.trial(slot).label == "pass" and not state.overruled


def test_labels_for_every_trial_leave_the_campaigns_own_uncertainty():
    outcomes = np.arange(400) % 2
    whole = Sample(200, 200, 0, outcomes, outcomes).interval(0.05)
    assert 0.049 < whole.half_width < 0.1  # A normal interval for 400 trials has 0.049.
    with_errors = Sample(200, 200, 100, outcomes, outcomes).interval(0.05)
    assert with_errors.low < 0.4 and with_errors.high > 0.6


@pytest.mark.parametrize("trials", [200, 50_000])
def test_the_interval_narrows_up_to_the_last_label(trials):
    labels = np.arange(trials) % 2
    verdicts = labels | (np.arange(trials) % 10 == 0)
    counts = verdicts.sum(), trials - verdicts.sum(), 0
    sizes = [trials * share // 100 for share in (5, 20, 50, 90, 100)]
    widths = [Sample(*counts, verdicts[:n], labels[:n]).interval(0.05).half_width for n in sizes]
    assert widths == sorted(widths, reverse=True)


@pytest.mark.parametrize("false_pass", [0, 0.3])
def test_the_interval_holds_at_every_look_and_exposes_a_lenient_grader(false_pass):
    chance = np.random.default_rng(0)
    missed = exposed = 0
    for _ in range(60):
        truth = (chance.random(1000) < 0.4).astype(int)
        graded = truth | (chance.random(1000) < false_pass)
        counts = graded.sum(), 1000 - graded.sum(), 0
        samples = [Sample(*counts, graded[:n], truth[:n]) for n in range(10, 201, 10)]
        missed += not all(
            Evidence(each, 0.05).allows(0.4) and Evidence(each.mirrored(), 0.05).allows(0.6)
            for each in samples
        )
        exposed += samples[-1].interval(0.05).high < graded.mean()
    assert missed <= 3
    assert exposed > 50 if false_pass else exposed == 0
