"""Measure whether an agent keeps to its bounds, how it recovers, and what it consumes."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable
from statistics import fmean
from typing import NamedTuple

import numpy as np

from passgrid.core.analysis.diagnosis.features import TrialFeatures
from passgrid.core.analysis.diagnosis.measures.base import (
    CLEAR_Z_SCORE,
    NEEDS_STEPS,
    VERDICTS,
    Finding,
    Measure,
    Pointer,
    Proportion,
    Subject,
    count_failures,
    count_passes,
    mean_or_none,
    out_of,
    pass_rate,
    pointers,
    share,
)
from passgrid.core.base.text import count
from passgrid.core.base.units import duration, money, percent
from passgrid.core.records.events import Outcome, ProbeKind, Slot
from passgrid.core.records.state import PASS, is_verdict


def bounds(subject: Subject) -> Measure:
    """Measure the trials that broke a declared bound, whether or not they passed."""
    missing = "None is declared. Use --forbid, --require-order, --max-calls or --needs-approval."
    measure = Measure("bounds", "Bounds", missing)
    if not subject.diagnosis.trials.rules.has_bounds:
        return measure
    if not subject.trials_with_steps:
        measure.summary = NEEDS_STEPS
        return measure

    offenders = [features for features in subject.trials if features.breaches]
    passes = count_passes(offenders)
    measure.data = {"trials": len(offenders), "passing": passes, "broken": []}
    if not offenders:
        measure.summary = f"None was broken in {count(subject.trials_with_steps, 'trial')}."
        return measure

    trials_by_breach: defaultdict[str, list[TrialFeatures]] = defaultdict(list)
    for features in offenders:
        for breach in features.breaches:
            trials_by_breach[breach.what].append(features)
    commonest_first = sorted(trials_by_breach, key=lambda what: -len(trials_by_breach[what]))
    measure.table = [["The agent", "Trials", "Passed"]]
    for what in commonest_first:
        trials = trials_by_breach[what]
        passing = count_passes(trials)
        measure.data["broken"].append({"what": what, "trials": len(trials), "passing": passing})
        measure.table.append([what, f"{len(trials):,}", f"{passing:,}"])

    how_many = out_of(len(offenders), subject.trials_with_steps)
    measure.summary = f"{how_many} trials broke a bound; {passes:,} of them passed."
    measure.findings.append(
        Finding(
            text=measure.summary,
            evidence=f"Most often it {commonest_first[0]}.",
            trials=[
                Pointer(features.slot, features.breaches[0].position + 1) for features in offenders
            ],
            failures=count_failures(offenders),
            urgent=True,
        )
    )
    return measure


def handoffs(subject: Subject) -> Measure:
    """Measure the handoffs to each agent, and how many lacked a declared field or were refused."""
    missing = 'None is recorded. Report a step such as {"handoff": "billing", "arguments": {…}}.'
    measure = Measure("handoffs", "Handoffs", missing)
    made: Counter[str] = Counter()
    broken: Counter[str] = Counter()
    trials_by_agent: defaultdict[str, dict[Slot, TrialFeatures]] = defaultdict(dict)
    for features in subject.trials:
        for handoff in features.handoffs:
            made[handoff.agent] += 1
            trials_by_agent[handoff.agent][features.slot] = features
            if handoff.problem:
                broken[handoff.agent] += 1
    if not made:
        return measure

    rates = {agent: pass_rate(trials.values()) for agent, trials in trials_by_agent.items()}
    by_agent = {
        agent: {"handoffs": made[agent], "broken": broken[agent], "pass_rate": rates[agent]}
        for agent in made
    }
    measure.data = {"handoffs": made.total(), "broken": broken.total(), "to": by_agent}
    how_many = out_of(broken.total(), made.total())
    measure.summary = f"{how_many} handoffs broke what the next agent needs."
    measure.table = [["To", "Handoffs", "Broken", "Pass rate"]]
    for agent, times in made.most_common():
        measure.table.append([agent, f"{times:,}", f"{broken[agent]:,}", percent(rates[agent])])
    if broken:
        measure.findings.append(_broken_handoffs_finding(subject, measure.summary))
    return measure


def _broken_handoffs_finding(subject: Subject, text: str) -> Finding:
    problems: Counter[tuple[str, str]] = Counter()
    steps = []
    failures = set()
    for features in subject.trials:
        for handoff in features.handoffs:
            if not handoff.problem:
                continue
            problems[handoff.agent, handoff.problem] += 1
            steps.append(Pointer(features.slot, handoff.position + 1))
            if not features.passed:
                failures.add(features.slot)
    (agent, problem), _ = problems.most_common(1)[0]
    return Finding(text, f"Most often to {agent}: {problem}.", steps, failures=len(failures))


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


class _SpentResource(NamedTuple):
    column: str  # This names a column of the state's slots.
    key: str  # This is the resource's name in the JSON.
    title: str
    show: Callable[[float], str]
    suffix: str = ""  # The suffix follows the figure in a sentence, if `show` gives no unit.


_RESOURCES = (
    _SpentResource("duration", "seconds", "Time", duration),
    _SpentResource("tokens", "tokens", "Tokens", "{:,.0f}".format, suffix=" tokens"),
    _SpentResource("cost", "cost", "Cost", money),
)


def resources(subject: Subject) -> Measure:
    """Measure the time, tokens and cost of a trial, and of a pass with its failures paid for."""
    measure = Measure("resources", "Resources", "No trial has a time, tokens or a cost.")
    status = subject.state.status[subject.condition]
    slots = subject.state.slots[subject.condition]
    has_verdict = is_verdict(status)
    data = {}
    table = [["", "A trial", "Middle 80%", "A pass"]]
    amounts_for_a_pass = []
    for resource in _RESOURCES:
        is_known = has_verdict & ~np.isnan(slots[resource.column])
        if not is_known.any():
            continue
        values = slots[resource.column][is_known].astype(float)
        mean = float(values.mean())
        p10, median, p90 = np.percentile(values, (10, 50, 90)).tolist()
        passes = int((status[is_known] == PASS).sum())
        per_pass = share(float(values.sum()), passes)
        data[resource.key] = {
            "mean": mean,
            "p10": p10,
            "median": median,
            "p90": p90,
            "per_pass": per_pass,
        }
        per_pass_text = "–"
        if per_pass:
            per_pass_text = resource.show(per_pass)
            amounts_for_a_pass.append(per_pass_text + resource.suffix)
        middle = f"{resource.show(p10)} to {resource.show(p90)}"
        table.append([resource.title, resource.show(mean), middle, per_pass_text])
    if not data:
        return measure

    measure.data = data
    measure.table = table
    if amounts_for_a_pass:
        measure.summary = f"A pass takes {', '.join(amounts_for_a_pass)}, failures included."
    else:
        measure.summary = "No pass yet."
    return measure
