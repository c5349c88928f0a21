"""Declared bounds, and handoffs between agents."""

from __future__ import annotations

from collections import Counter, defaultdict

from passgrid.core.base.text import count
from passgrid.core.base.units import percent
from passgrid.core.reading.diagnosis.facts import Facts
from passgrid.core.reading.diagnosis.measures.base import (
    NEEDS_STEPS,
    Finding,
    Measure,
    Pointer,
    Subject,
    out_of,
    pass_rate,
)


def bounds(subject: Subject) -> Measure:
    missing = "None is declared. Use --forbid, --require-order, --max-calls or --needs-approval."
    measure = Measure("bounds", "Bounds", missing)
    if not subject.diagnosis.trials.rules.has_bounds:
        return measure
    if not (stepped := sum(bool(facts.steps) for facts in subject.trials)):
        measure.summary = NEEDS_STEPS
        return measure
    broken = [facts for facts in subject.trials if facts.breaches]
    passed = sum(facts.passed for facts in broken)
    by_bound: defaultdict[str, list[Facts]] = defaultdict(list)
    for facts in broken:
        for breach in facts.breaches:
            by_bound[breach.what].append(facts)
    counts = [(what, len(each), sum(f.passed for f in each)) for what, each in by_bound.items()]
    counts.sort(key=lambda row: -row[1])
    measure.data = {"trials": len(broken), "passing": passed}
    measure.data["broken"] = [{"what": w, "trials": n, "passing": p} for w, n, p in counts]
    measure.summary = f"None was broken in {count(stepped, 'trial')}."
    if broken:
        measure.summary = (
            f"{out_of(len(broken), stepped)} trials broke a bound; {passed:,} of them passed."
        )
        measure.table = [
            ["The agent", "Trials", "Passed"],
            *([w, f"{n:,}", f"{p:,}"] for w, n, p in counts),
        ]
        where = [Pointer(facts.slot, facts.breaches[0].at + 1) for facts in broken]
        evidence = f"Most often it {counts[0][0]}."
        measure.findings = [Finding(measure.summary, evidence, where, len(broken) - passed, True)]
    return measure


def handoffs(subject: Subject) -> Measure:
    missing = 'None is recorded. Report a step such as {"handoff": "billing", "arguments": {…}}.'
    measure = Measure("handoffs", "Handoffs", missing)
    every = [(facts, *handoff) for facts in subject.trials for handoff in facts.handoffs]
    if not every:
        return measure
    made = Counter(to for _, _, to, _ in every)
    broken = Counter(to for _, _, to, problem in every if problem)
    rates = {
        agent: pass_rate(list({f.slot: f for f, _, to, _ in every if to == agent}.values()))
        for agent in made
    }
    measure.data = {"handoffs": len(every), "broken": broken.total()}
    measure.data["to"] = {
        to: {"handoffs": made[to], "broken": broken[to], "pass_rate": rates[to]} for to in made
    }
    measure.summary = (
        f"{out_of(broken.total(), len(every))} handoffs broke what the next agent needs."
    )
    measure.table = [["To", "Handoffs", "Broken", "Pass rate"]]
    measure.table += [
        [to, f"{n:,}", f"{broken[to]:,}", percent(rates[to])] for to, n in made.most_common()
    ]
    if bad := [each for each in every if each[3]]:
        (to, problem), _ = Counter(each[2:] for each in bad).most_common(1)[0]
        where = [Pointer(facts.slot, at + 1) for facts, at, *_ in bad]
        failures = len({facts.slot for facts, *_ in bad if not facts.passed})
        measure.findings = [
            Finding(measure.summary, f"Most often to {to}: {problem}.", where, failures)
        ]
    return measure
