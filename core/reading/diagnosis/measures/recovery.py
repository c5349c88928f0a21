"""What an agent makes of trouble: errors, its own failure, and feedback."""

from __future__ import annotations

import math
from statistics import fmean

from passgrid.core.base.text import count
from passgrid.core.base.units import percent
from passgrid.core.reading.diagnosis.measures.base import (
    CLEAR,
    NEEDS_STEPS,
    Finding,
    Measure,
    Subject,
    gap_in_errors,
    out_of,
    pass_rate,
    pointers,
    share,
)
from passgrid.core.vocabulary.events import Outcome, ProbeKind


def error_recovery(subject: Subject) -> Measure:
    missing = "None of these trials met a tool error."
    measure = Measure(
        "error_recovery", "Error recovery", missing if subject.has_calls else NEEDS_STEPS
    )
    if not (met := [facts for facts in subject.trials if facts.errors]):
        return measure
    spared = [facts for facts in subject.trials if not facts.errors]
    passed, spared_passed = (sum(facts.passed for facts in each) for each in (met, spared))
    followed, changed = sum(f.followed for f in met), sum(f.changed for f in met)
    measure.data = {
        "trials": len(met),
        "pass_rate": pass_rate(met),
        "pass_rate_without": pass_rate(spared),
        "errors": sum(facts.errors for facts in met),
        "changed_action": share(changed, followed),
    }
    after = f"After an error, {out_of(changed, followed)} next calls were not the same again."
    measure.summary = f"{out_of(passed, len(met))} trials that met a tool error passed."
    measure.summary += f" {after}" * bool(followed)
    if gap_in_errors(spared_passed, len(spared), passed, len(met)) >= CLEAR:
        text = (
            f"Trials that meet a tool error pass {percent(pass_rate(met), 0)} of the time, "
            f"against {percent(pass_rate(spared), 0)} for the rest."
        )
        lost = round(len(met) * spared_passed / len(spared)) - passed
        failing = pointers(facts for facts in met if not facts.passed)
        measure.findings = [Finding(text, after * bool(followed), failing, lost)]
    return measure


def graceful_failure(subject: Subject) -> Measure:
    missing = "No failing trial has an answer or steps to read."
    measure = Measure("graceful_failure", "Graceful failure", missing)
    if known := [facts.admitted for facts in subject.failing if facts.admitted is not None]:
        measure.data = {"failures": len(known), "value": fmean(known)}
        measure.summary = f"{out_of(sum(known), len(known))} failures said so, or escalated."
    return measure


def partial_credit(subject: Subject) -> Measure:
    missing = "No trial has a partial score. Use [[checks]], or a grader that returns one."
    measure = Measure("partial_credit", "Partial credit", missing)
    recorded = subject.state.slots["score"]
    scores = {facts.slot: float(recorded[facts.slot]) for facts in subject.trials}
    if not any(0 < score < 1 for score in scores.values()):
        return measure
    scores |= {f.slot: float(f.passed) for f in subject.trials if math.isnan(scores[f.slot])}
    tasks = {t: fmean(scores[f.slot] for f in found.trials) for t, found in subject.tasks.items()}
    failing = fmean(scores[facts.slot] for facts in subject.failing) if subject.failing else None
    measure.data = {"value": fmean(tasks.values()), "in_failures": failing}
    measure.data["tasks"] = {subject.name(task): score for task, score in tasks.items()}
    measure.summary = f"{percent(fmean(tasks.values()))} on average"
    measure.summary += "." if failing is None else f", and {percent(failing)} in failing trials."
    measure.table = [["Task", "Credit", "Pass rate"]] + [
        [subject.name(task), percent(tasks[task]), percent(pass_rate(subject.tasks[task].trials))]
        for task in sorted(tasks, key=tasks.__getitem__)
        if tasks[task] < 1
    ]
    return measure


def reflection(subject: Subject) -> Measure:
    measure = Measure("reflection", "Reflection", "No failure was retried. Run with --reflect.")
    second = subject.probed(ProbeKind.REFLECTION)
    retried = [f for f in subject.failing if second.get(f.slot) in (Outcome.PASS, Outcome.FAIL)]
    if not retried:
        return measure
    mended = [facts for facts in retried if second[facts.slot] is Outcome.PASS]
    changed = sum(bool(facts.retry_differs) for facts in retried)
    changed_and_mended = sum(bool(facts.retry_differs) for facts in mended)
    measure.data = {
        "retries": len(retried),
        "acted_differently": changed / len(retried),
        "pass_rate": len(mended) / len(retried),
        "pass_rate_when_different": share(changed_and_mended, changed),
    }
    measure.summary = (
        f"Told why they failed, {out_of(changed, len(retried))} retries acted differently and "
        f"{out_of(len(mended), len(retried))} passed. None of them counts in the pass rate."
    )
    if mended:
        text = (
            f"Feedback mends {len(mended):,} of {count(len(retried), 'failure')} on a second try."
        )
        caveat = "A grader's reason may give the answer away, and luck alone mends some."
        measure.findings = [Finding(text, caveat, pointers(mended), len(mended))]
    return measure
