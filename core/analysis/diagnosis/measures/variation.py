"""Measure how much a task's trials vary, and what makes them vary."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from statistics import fmean
from typing import NamedTuple

import numpy as np

from passgrid.core.analysis.diagnosis.features import OfferedTools, TrialFeatures
from passgrid.core.analysis.diagnosis.measures.base import (
    NEEDS_STEPS,
    Finding,
    Measure,
    Subject,
    count_failures,
    mean_or_none,
    pointers,
)
from passgrid.core.analysis.diagnosis.task_analysis import Divergence, TaskAnalysis
from passgrid.core.analysis.stats.comparison import Comparison
from passgrid.core.analysis.stats.decisions import comparisons
from passgrid.core.analysis.stats.likeness import mean_likeness
from passgrid.core.base.text import count, listing
from passgrid.core.base.units import duration, percent, signed_points
from passgrid.core.input.settings.schema import VARIANCE_CONDITIONS

_OffersByTask = dict[int, Counter[OfferedTools]]  # It counts a task's trials by their offer.
_CONSISTENT = 0.9 - 1e-9  # A mean of exactly 0.9 may be rounded down.
_CACHE_SECONDS = 0.1
_CACHE_SPEED_UP = 5
_FEWEST_ANSWERS_FOR_A_CACHE = 5
_SOURCES_IN_WORDS = {
    "sampling": "sampling",
    "environment": "the environment",
    "serving": "the serving stack",
    "grader": "the grader",
}


def distinct_outputs(subject: Subject) -> Measure:
    """Measure how many different answers each task got, and where they begin to differ."""
    measure = Measure("distinct_outputs", "Distinct outputs", "No task has two recorded answers.")
    answers = {}
    distinct = {}
    for task, analysis in subject.analyses.items():
        hashes = [
            features.answer_hash for features in analysis.trials if features.answer_hash is not None
        ]
        if len(hashes) > 1:
            answers[task] = len(hashes)
            distinct[task] = len(set(hashes))
    if not answers:
        return measure

    by_task = {}
    for task in distinct:
        divergence = subject.analyses[task].divergence
        parts_at = divergence.character if divergence else None
        by_task[subject.task_id(task)] = {"distinct": distinct[task], "parts_at": parts_at}
    mean = fmean(distinct.values())
    measure.data = {"mean": mean, "cache_suspected": False, "tasks": by_task}

    varying = [task for task in distinct if distinct[task] > 1]
    measure.summary = (
        f"{len(varying):,} of {count(len(distinct), 'task')} got more than one answer; "
        f"{mean:.1f} a task on average."
    )
    measure.table = [["Task", "Answers", "They part at character", "After"]]
    for task in sorted(varying, key=lambda task: -distinct[task]):
        character, preceding_text = subject.analyses[task].divergence or Divergence(0, "")
        how_many = f"{distinct[task]} of {answers[task]}"
        measure.table.append([subject.task_id(task), how_many, str(character), preceding_text])

    # A cache would repeat the verdicts too.
    has_flips = any(
        0 < analysis.passes < len(analysis.trials) for analysis in subject.analyses.values()
    )
    if varying or has_flips or sum(answers.values()) < _FEWEST_ANSWERS_FOR_A_CACHE:
        return measure
    if evidence := _evidence_of_cache(subject):
        measure.data["cache_suspected"] = True
        text = "Every repeat of a task gave the same answer, and fast: a cache may be answering."
        measure.findings.append(Finding(text, evidence, pointers(subject.trials), urgent=True))
    return measure


def _evidence_of_cache(subject: Subject) -> str | None:
    """Return a sentence on the trials' speed, if they were fast enough to suggest a cache."""
    seconds = subject.state.slots["duration"][subject.condition].astype(float)
    task_is_timed = ~np.isnan(seconds).all(axis=1)
    if not task_is_timed.any():
        return None
    usual = float(np.nanmedian(seconds))
    usual_slowest = np.median(np.nanmax(seconds[task_is_timed], axis=1))
    # Either no trial takes time, or only the first one of each task does.
    if usual < _CACHE_SECONDS or _CACHE_SPEED_UP * usual < usual_slowest:
        return f"A trial usually took {duration(usual)}. With a cache, the repeats prove nothing."
    return None


def consistency(subject: Subject) -> Measure:
    """Measure how alike a task's sequences of tools are, and how that bears on passing."""
    measure = Measure("consistency", "Behavioural consistency", NEEDS_STEPS)
    scores = {}
    for task, analysis in subject.analyses.items():
        sequences = [features.tools for features in analysis.trials]
        if len(sequences) > 1 and any(sequences):
            scores[task] = mean_likeness(sequences)
    if not scores:
        if subject.has_calls:
            measure.summary = "No task has two trials yet."
        return measure

    mean = fmean(scores.values())
    measure.data = {"value": mean}
    measure.summary = f"{mean:.2f}, where 1 is the same tools in the same order."
    measure.table = [["Consistency", "Tasks", "Pass rate"]]
    above = [subject.analyses[task] for task, score in scores.items() if score >= _CONSISTENT]
    below = [subject.analyses[task] for task, score in scores.items() if score < _CONSISTENT]
    for key, label, analyses in (("above", "0.9 or more", above), ("below", "under 0.9", below)):
        rate = mean_or_none([analysis.passes / len(analysis.trials) for analysis in analyses])
        measure.data[key] = {"tasks": len(analyses), "pass_rate": rate}
        measure.table.append([label, f"{len(analyses):,}", percent(rate)])
    measure.data["tasks"] = {subject.task_id(task): score for task, score in scores.items()}
    return measure


def action_space(subject: Subject) -> Measure:
    """Measure whether a task's trials were offered the same tools, in each condition and all."""
    missing = "No step lists the tools on offer. --capture proxy and --model record them."
    measure = Measure("action_space", "Action-space stability", missing)
    offers_by_task = _offers_by_task(subject.analyses)
    overlaps = [_overlap_within(offers) for offers in offers_by_task.values() if offers.total() > 1]
    if not overlaps:
        return measure

    changes: Counter[str] = Counter()
    for offers in offers_by_task.values():
        changes.update(_changes_among(offers))
    mean = fmean(overlaps)
    measure.summary = f"{mean:.2f} between a task's trials, where 1 is the same tools."
    measure.data = {"value": mean, "changes": list(changes), "conditions": {}}
    measure.table = [["What changed", "Where"]]
    for change, tasks in changes.most_common():
        measure.table.append([change, count(tasks, "task")])

    for condition, name in enumerate(subject.state.conditions):
        if condition == subject.condition:
            continue
        their_offers = _offers_by_task(subject.diagnosis.analyses_under(condition))
        overlap, changes_between = _compare_conditions(offers_by_task, their_offers)
        if overlap is None:
            continue
        new_changes = sorted(changes_between - changes.keys())
        measure.data["conditions"][name] = {"value": overlap, "changes": new_changes}
        if new_changes:
            measure.table.append([listing(new_changes), f"in {name}: {overlap:.2f}"])

    if changes:
        unusual = _trials_with_unusual_offer(subject, offers_by_task)
        trials = count(len(unusual), "trial")
        measure.findings.append(
            Finding(
                text=f"{trials} had other tools on offer than their task usually has.",
                evidence=f"{listing(changes, 3)}.",
                trials=pointers(unusual),
                failures=count_failures(unusual),
            )
        )
    return measure


def _offers_by_task(analyses: dict[int, TaskAnalysis]) -> _OffersByTask:
    offers_by_task = {}
    for task, analysis in analyses.items():
        if offers := [features.offer for features in analysis.trials if features.offer]:
            offers_by_task[task] = Counter(offers)
    return offers_by_task


def _compare_conditions(own: _OffersByTask, theirs: _OffersByTask) -> tuple[float | None, set[str]]:
    """Return the mean overlap and the changes, over the tasks with offers in both conditions."""
    overlaps = []
    changes: set[str] = set()
    for task in own:
        if task in theirs:
            pairs = own[task].total() * theirs[task].total()
            overlaps.append(_summed_overlap(own[task], theirs[task]) / pairs)
            changes.update(_changes_among(own[task] + theirs[task]))
    return mean_or_none(overlaps), changes


def _overlap_within(offers: Counter[OfferedTools]) -> float:
    """Return the mean Jaccard overlap over the pairs of different trials."""
    trials = offers.total()
    # The sum also pairs each trial with itself, at an overlap of 1.
    return (_summed_overlap(offers, offers) - trials) / (trials * (trials - 1))


def _summed_overlap(first: Counter[OfferedTools], second: Counter[OfferedTools]) -> float:
    """Return the Jaccard overlap, summed over every pair of one trial from each side."""
    return sum(
        a_trials * b_trials * len(a & b) / len(a | b)
        for a, a_trials in first.items()
        for b, b_trials in second.items()
    )


def _changes_among(offers: Collection[OfferedTools]) -> list[str]:
    """Describe each tool that is not the same in all of the offers."""
    not_in_all = frozenset.union(*offers) - frozenset.intersection(*offers)
    names_by_offer = [{name for name, _ in offer} for offer in offers]
    changes = []
    for name in sorted({name for name, _ in not_in_all}):
        if all(name in names for names in names_by_offer):
            changes.append(f"{name} changes its schema")
        else:
            changes.append(f"{name} comes and goes")
    return changes


def _trials_with_unusual_offer(
    subject: Subject, offers_by_task: _OffersByTask
) -> list[TrialFeatures]:
    unusual = []
    for task, offers in offers_by_task.items():
        usual_offer, _ = offers.most_common(1)[0]
        for features in subject.analyses[task].trials:
            if features.offer and features.offer != usual_offer:
                unusual.append(features)
    return unusual


class _Disturbed(NamedTuple):
    """A condition that has injected faults is compared with the first condition."""

    name: str
    subject: Subject
    faults: int
    comparison: Comparison
    change: float  # This is the change in the pass rate.


def faults(subject: Subject) -> Measure:
    """Measure how much of the pass rate each condition with injected faults costs."""
    measure = Measure("faults", "Under faults", "None was injected. Run with --disturb or --fault.")
    conditions = _disturbed_conditions(subject)
    if not conditions:
        return measure

    measure.data = {}
    measure.table = [["Condition", "Faults", "Pass rate", "Change", "Interval"]]
    for disturbed in conditions:
        low, high = disturbed.comparison.interval
        _, rate = disturbed.comparison.rates()
        measure.data[disturbed.name] = {
            "faults": disturbed.faults,
            "difference": {"value": disturbed.change, "low": low, "high": high},
        }
        measure.table.append(
            [
                disturbed.name,
                f"{disturbed.faults:,}",
                percent(rate),
                signed_points(disturbed.change),
                f"{signed_points(low)} to {signed_points(high)}",
            ]
        )
        if high < 0:
            measure.findings.append(_fault_finding(disturbed))
    kinds = count(len(conditions), "kind")
    measure.summary = (
        f"{len(measure.findings)} of {kinds} clearly lower the pass rate, paired by task."
    )
    return measure


def _disturbed_conditions(subject: Subject) -> list[_Disturbed]:
    """Return the conditions in which a fault was injected, the most harmful first."""
    conditions = []
    for versus in comparisons(subject.state):
        change = versus.comparison.value
        is_against_baseline = versus.condition == 0
        if is_against_baseline or change is None:
            continue
        disturbed = Subject(subject.diagnosis, versus.condition)
        injected = sum(features.faults for features in disturbed.trials)
        if injected:
            conditions.append(
                _Disturbed(versus.name, disturbed, injected, versus.comparison, change)
            )
    return sorted(conditions, key=lambda condition: (condition.change, condition.name))


def _fault_finding(disturbed: _Disturbed) -> Finding:
    low, high = disturbed.comparison.interval
    text = (
        f"The fault `{disturbed.name}` costs {-100 * disturbed.change:.0f} points of pass rate "
        f"({-100 * high:.0f} to {-100 * low:.0f})."
    )
    affected = [features for features in disturbed.subject.failing if features.faults]
    calls = count(disturbed.faults, "call")
    evidence = f"{calls} met one, and {count(len(affected), 'such trial')} failed."
    passes_lost = round(-disturbed.change * disturbed.comparison.a.size)
    return Finding(text, evidence, pointers(affected), failures=passes_lost)


def variance(subject: Subject) -> Measure:
    """Measure the flip rate split among its sources, from the three conditions of `--variance`."""
    measure = Measure("variance", "Where the flips come from", "Run with --variance.")
    if tuple(subject.state.conditions) != VARIANCE_CONDITIONS:
        return measure
    conditions = [Subject(subject.diagnosis, index) for index in range(len(VARIANCE_CONDITIONS))]
    flip_rates = {}
    for name, condition in zip(VARIANCE_CONDITIONS, conditions, strict=True):
        rate = _flip_rate(condition)
        if rate is None:
            measure.summary = "It needs two rounds of every condition."
            return measure
        flip_rates[name] = rate

    as_configured, at_temperature_0, with_tools_frozen = flip_rates.values()
    by_grader = mean_or_none([regrade.differs for regrade in conditions[-1].regrades])
    sources = {
        "sampling": as_configured - at_temperature_0,
        "environment": at_temperature_0 - with_tools_frozen,
        "serving": with_tools_frozen - (by_grader or 0),
        "grader": by_grader,
    }
    measure.data = {"flip_rates": flip_rates, **sources}
    measure.summary = (
        f"Two trials of a task disagree {percent(as_configured)} of the time, "
        f"{percent(at_temperature_0)} at temperature 0, and {percent(with_tools_frozen)} with the "
        "tools frozen too. A share near 0 may come out negative by chance."
    )
    measure.table = [["Source", "Points of the flip rate"]]
    for source, points in sources.items():
        if points is None:
            measure.table.append([source, "counted under serving; --regrade measures it apart"])
        else:
            measure.table.append([source, signed_points(points)])
    if as_configured > 0:
        largest = max(sources, key=lambda source: sources[source] or 0)
        text = f"The largest source of flips is {_SOURCES_IN_WORDS[largest]}."
        measure.findings.append(
            Finding(text, measure.summary, pointers(subject.failing), urgent=True)
        )
    return measure


def _flip_rate(subject: Subject) -> float | None:
    """Return the chance that two trials of a task disagree, averaged over the tasks."""
    chances = []
    for analysis in subject.analyses.values():
        trials = len(analysis.trials)
        if trials > 1:
            failures = trials - analysis.passes
            chances.append(2 * analysis.passes * failures / (trials * (trials - 1)))
    return mean_or_none(chances)
