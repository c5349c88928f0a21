"""Measure what injected faults cost, and which source of randomness causes the flips."""

from __future__ import annotations

from typing import NamedTuple

from passgrid.core.base.text import count
from passgrid.core.base.units import percent, signed_points
from passgrid.core.input.settings.schema import VARIANCE_CONDITIONS
from passgrid.core.reading.diagnosis.measures.base import (
    Finding,
    Measure,
    Subject,
    mean_or_none,
    pointers,
)
from passgrid.core.reading.stats.comparison import Comparison
from passgrid.core.reading.stats.decisions import comparisons

_SOURCES_IN_WORDS = {
    "sampling": "sampling",
    "environment": "the environment",
    "serving": "the serving stack",
    "grader": "the grader",
}


class _Disturbed(NamedTuple):
    """Compares a condition that has injected faults with the first condition."""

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
