"""Measure how an agent keeps to declared bounds, and hands off to other agents."""

from __future__ import annotations

from collections import Counter, defaultdict

from passgrid.core.base.text import count
from passgrid.core.base.units import percent
from passgrid.core.reading.diagnosis.features import TrialFeatures
from passgrid.core.reading.diagnosis.measures.base import (
    NEEDS_STEPS,
    Finding,
    Measure,
    Pointer,
    Subject,
    count_failures,
    count_passes,
    out_of,
    pass_rate,
)
from passgrid.core.vocabulary.events import Slot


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
