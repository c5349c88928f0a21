"""Measure how an agent copes with tool errors, with its own failure, and with feedback."""

from __future__ import annotations

from statistics import fmean

from passgrid.core.base.text import count
from passgrid.core.base.units import percent
from passgrid.core.reading.diagnosis.measures.base import (
    CLEAR_Z_SCORE,
    NEEDS_STEPS,
    VERDICTS,
    Finding,
    Measure,
    Proportion,
    Subject,
    count_passes,
    mean_or_none,
    out_of,
    pass_rate,
    pointers,
    share,
)
from passgrid.core.vocabulary.events import Outcome, ProbeKind


def error_recovery(subject: Subject) -> Measure:
    """Measure how often trials with a tool error pass, and whether their next call is a new one."""
    measure = Measure("error_recovery", "Error recovery", NEEDS_STEPS)
    if subject.has_calls:
        measure.summary = "None of these trials met a tool error."
    with_error = [features for features in subject.trials if features.errors]
    if not with_error:
        return measure

    without_error = [features for features in subject.trials if not features.errors]
    passes_with = Proportion(count_passes(with_error), len(with_error))
    passes_without = Proportion(count_passes(without_error), len(without_error))
    next_calls = sum(features.calls_after_error for features in with_error)
    new_calls = sum(features.new_calls_after_error for features in with_error)
    measure.data = {
        "trials": len(with_error),
        "pass_rate": pass_rate(with_error),
        "pass_rate_without": pass_rate(without_error),
        "errors": sum(features.errors for features in with_error),
        "changed_action": share(new_calls, next_calls),
    }
    how_many = out_of(passes_with.hits, passes_with.total)
    measure.summary = f"{how_many} trials that met a tool error passed."
    reaction = ""
    if next_calls:
        how_many = out_of(new_calls, next_calls)
        reaction = f"After an error, {how_many} next calls were not the same again."
        measure.summary += f" {reaction}"

    if passes_without.z_score_above(passes_with) >= CLEAR_Z_SCORE:
        text = (
            f"Trials that meet a tool error pass {percent(passes_with.rate, 0)} of the time, "
            f"against {percent(passes_without.rate, 0)} for the rest."
        )
        expected_passes = round(len(with_error) * passes_without.hits / passes_without.total)
        passes_lost = expected_passes - passes_with.hits
        failing = pointers(features for features in with_error if not features.passed)
        measure.findings.append(Finding(text, reaction, failing, failures=passes_lost))
    return measure


def graceful_failure(subject: Subject) -> Measure:
    """Measure the share of failures in which the agent said that it failed, or escalated."""
    missing = "No failing trial has an answer or steps to read."
    measure = Measure("graceful_failure", "Graceful failure", missing)
    admitted = [
        features.admitted_failure
        for features in subject.failing
        if features.admitted_failure is not None
    ]
    if admitted:
        measure.data = {"failures": len(admitted), "value": fmean(admitted)}
        measure.summary = f"{out_of(sum(admitted), len(admitted))} failures said so, or escalated."
    return measure


def partial_credit(subject: Subject) -> Measure:
    """Measure the mean score. A trial without one scores 1 for a pass and 0 for a fail."""
    missing = "No trial has a partial score. Use [[checks]], or a grader that returns one."
    measure = Measure("partial_credit", "Partial credit", missing)
    scores = {}
    for features in subject.trials:
        score = subject.state.trial(features.slot).score
        scores[features.slot] = float(features.passed) if score is None else score
    if not any(0 < score < 1 for score in scores.values()):
        return measure

    by_task = {
        task: fmean(scores[features.slot] for features in analysis.trials)
        for task, analysis in subject.analyses.items()
    }
    overall = fmean(by_task.values())
    in_failures = mean_or_none([scores[features.slot] for features in subject.failing])
    measure.data = {
        "value": overall,
        "in_failures": in_failures,
        "tasks": {subject.task_id(task): score for task, score in by_task.items()},
    }
    measure.summary = f"{percent(overall)} on average"
    if in_failures is not None:
        measure.summary += f", and {percent(in_failures)} in failing trials"
    measure.summary += "."
    measure.table = [["Task", "Credit", "Pass rate"]]
    for task in sorted(by_task, key=lambda task: by_task[task]):
        if by_task[task] < 1:
            rate = pass_rate(subject.analyses[task].trials)
            measure.table.append([subject.task_id(task), percent(by_task[task]), percent(rate)])
    return measure


def reflection(subject: Subject) -> Measure:
    """Measure how often a retry that was told why it failed acts differently, and passes."""
    measure = Measure("reflection", "Reflection", "No failure was retried. Run with --reflect.")
    outcomes = subject.probe_outcomes(ProbeKind.REFLECTION)
    retried = [features for features in subject.failing if outcomes.get(features.slot) in VERDICTS]
    if not retried:
        return measure

    mended = [features for features in retried if outcomes[features.slot] is Outcome.PASS]
    changed = [features for features in retried if features.retry_differs]
    changed_and_mended = [features for features in mended if features.retry_differs]
    measure.data = {
        "retries": len(retried),
        "acted_differently": len(changed) / len(retried),
        "pass_rate": len(mended) / len(retried),
        "pass_rate_when_different": share(len(changed_and_mended), len(changed)),
    }
    measure.summary = (
        f"Told why they failed, {out_of(len(changed), len(retried))} retries acted differently and "
        f"{out_of(len(mended), len(retried))} passed. None of them counts in the pass rate."
    )
    if mended:
        failures = count(len(retried), "failure")
        text = f"Feedback mends {len(mended):,} of {failures} on a second try."
        caveat = "A grader's reason may give the answer away, and luck alone mends some."
        measure.findings.append(Finding(text, caveat, pointers(mended), failures=len(mended)))
    return measure
