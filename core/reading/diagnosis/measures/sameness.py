"""How alike a task's trials are: in their answers, their actions and the tools on offer."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from statistics import fmean

import numpy as np

from passgrid.core.base.text import count, listing
from passgrid.core.base.units import duration, percent
from passgrid.core.reading.diagnosis.facts import Facts, Offer
from passgrid.core.reading.diagnosis.measures.base import (
    NEEDS_STEPS,
    Finding,
    Measure,
    Subject,
    pass_rate,
    pointers,
)
from passgrid.core.reading.stats.consistency import mean_likeness

_CONSISTENT = 0.9
_CACHE_SECONDS = 0.1


def distinct_outputs(subject: Subject) -> Measure:
    measure = Measure("distinct_outputs", "Distinct outputs", "No task has two recorded answers.")
    answers = {
        task: given
        for task, found in subject.tasks.items()
        if len(given := [f.outputs[0] for f in found.trials if f.outputs[0] is not None]) > 1
    }
    if not answers:
        return measure
    distinct = {task: len(set(given)) for task, given in answers.items()}
    varying = sorted((task for task in distinct if distinct[task] > 1), key=lambda t: -distinct[t])
    parting = {task: subject.tasks[task].parting or (None, "") for task in distinct}
    cached = not varying and _cache_sign(subject, sum(map(len, answers.values())))
    measure.summary = (
        f"{len(varying):,} of {count(len(distinct), 'task')} got more than one answer; "
        f"{fmean(distinct.values()):.1f} a task on average."
    )
    measure.data = {
        "mean": fmean(distinct.values()),
        "cache_suspected": bool(cached),
        "tasks": {
            subject.name(t): {"distinct": n, "parts_at": parting[t][0]} for t, n in distinct.items()
        },
    }
    measure.table = [["Task", "Answers", "They part at character", "After"]] + [
        [
            subject.name(t),
            f"{distinct[t]} of {len(answers[t])}",
            str(parting[t][0] or 0),
            parting[t][1],
        ]
        for t in varying
    ]
    if cached:
        text = "Every repeat of a task gave the same answer, and fast: a cache may be answering."
        measure.findings = [Finding(text, cached, pointers(subject.trials), urgent=True)]
    return measure


def _cache_sign(subject: Subject, answers: int) -> str:
    times = subject.state.slots["duration"][subject.condition].astype(float)
    if answers < 5 or np.isnan(times).all():
        return ""
    usual, slowest = np.nanmedian(times), np.nanmax(times[~np.isnan(times).all(1)], 1)
    # Either nothing takes time, or only the first try of each task does.
    if usual < _CACHE_SECONDS or 5 * usual < np.median(slowest):
        return f"A trial usually took {duration(float(usual))}. If one is, the repeats say nothing."
    return ""


def consistency(subject: Subject) -> Measure:
    measure = Measure("consistency", "Behavioural consistency", NEEDS_STEPS)
    scores = {
        task: mean_likeness([facts.tools for facts in found.trials])
        for task, found in subject.tasks.items()
        if len(found.trials) > 1 and any(facts.tools for facts in found.trials)
    }
    if not scores:
        measure.summary = "No task has two trials yet." if subject.has_calls else NEEDS_STEPS
        return measure
    measure.data = {"value": fmean(scores.values())}
    measure.summary = f"{fmean(scores.values()):.2f}, where 1 is the same tools in the same order."
    measure.table = [["Consistency", "Tasks", "Pass rate"]]
    for key, label, high in (("above", "0.9 or more", True), ("below", "under 0.9", False)):
        tasks = [task for task, score in scores.items() if (score >= _CONSISTENT - 1e-9) == high]
        rate = fmean(pass_rate(subject.tasks[t].trials) or 0 for t in tasks) if tasks else None
        measure.data[key] = {"tasks": len(tasks), "pass_rate": rate}
        measure.table.append([label, f"{len(tasks):,}", percent(rate)])
    measure.data["tasks"] = {subject.name(task): score for task, score in scores.items()}
    return measure


def action_space(subject: Subject) -> Measure:
    missing = "No step lists the tools on offer. --capture proxy and --model record them."
    measure = Measure("action_space", "Action-space stability", missing)
    offers = {task: _offers(found.trials) for task, found in subject.tasks.items()}
    within = [_overlap(each, each, same=True) for each in offers.values() if each.total() > 1]
    if not within:
        return measure
    changes = Counter(change for each in offers.values() for change in _changes(each))
    measure.summary = f"{fmean(within):.2f} between a task's trials, where 1 is the same tools."
    measure.data = {"value": fmean(within), "changes": list(changes), "conditions": {}}
    measure.table = [["What changed", "Where"]]
    measure.table += [[what, count(tasks, "task")] for what, tasks in changes.most_common()]
    for condition, name in enumerate(subject.state.conditions):
        theirs = {t: _offers(s.trials) for t, s in subject.diagnosis.of(condition).items()}
        pairs = [(own, theirs[t]) for t, own in offers.items() if own and theirs.get(t)]
        if condition != subject.condition and pairs:
            value = fmean(_overlap(*pair, same=False) for pair in pairs)
            what = sorted(
                {c for own, other in pairs for c in _changes(own + other)} - changes.keys()
            )
            measure.data["conditions"][name] = {"value": value, "changes": what}
            measure.table += [[listing(what), f"in {name}: {value:.2f}"]] * bool(what)
    if changes:
        odd = [
            facts
            for facts in subject.trials
            if facts.offer and facts.offer != offers[facts.slot.task].most_common(1)[0][0]
        ]
        text = f"{count(len(odd), 'trial')} had other tools on offer than their task usually has."
        failures = sum(not facts.passed for facts in odd)
        measure.findings = [Finding(text, f"{listing(changes, 3)}.", pointers(odd), failures)]
    return measure


def _offers(trials: Iterable[Facts]) -> Counter[Offer]:
    return Counter(facts.offer for facts in trials if facts.offer)


def _overlap(one: Counter[Offer], other: Counter[Offer], same: bool) -> float:
    """The mean Jaccard overlap over pairs of trials. No trial is paired with itself."""
    total = sum(n * m * len(a & b) / len(a | b) for a, n in one.items() for b, m in other.items())
    return (total - same * one.total()) / (one.total() * (other.total() - same))


def _changes(offers: Iterable[Offer]) -> list[str]:
    if len(every := list(offers)) < 2:
        return []
    odd = {name for name, _ in frozenset.union(*every) - frozenset.intersection(*every)}
    always = set.intersection(*({name for name, _ in offer} for offer in every))
    return [f"{n} {'changes its schema' if n in always else 'comes and goes'}" for n in sorted(odd)]
