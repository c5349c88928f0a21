"""This module writes what `plan` prints."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from passgrid.core.base.text import count, json_text, table_lines
from passgrid.core.base.units import duration, money, percent, points

if TYPE_CHECKING:
    from passgrid.core.analysis.stats.planning import SuiteModel


class Estimate(NamedTuple):
    """This is what it takes to answer one question. The fields' names are keys of the JSON."""

    question: str  # It is precision, min_rate or difference.
    size: float
    rounds: int | None = None  # It is None if the answer is out of reach.
    trials: int | None = None
    seconds: float | None = None
    cost: float | None = None
    interval: str = "proven"


class PlanReport(NamedTuple):
    suite: SuiteModel
    jobs: int
    from_pilot: bool
    estimates: list[Estimate]


def as_json(report: PlanReport) -> str:
    data = {
        "schema": 1,
        "tasks": report.suite.tasks,
        "rate": report.suite.rate,
        "jobs": report.jobs,
        "plans": [estimate._asdict() for estimate in report.estimates],
    }
    return json_text(data)


def as_text(report: PlanReport) -> str:
    tasks = count(report.suite.tasks, "task")
    flakiness = "as flaky as in the pilot" if report.from_pilot else "of typical flakiness"
    rate = percent(report.suite.rate, 0)
    rows = [["", "rounds", "trials", "time", "cost", "interval"]]
    rows += [_row(estimate, report.suite.tasks) for estimate in report.estimates]
    lines = [
        f"For {tasks} {flakiness}, passing {rate}, {report.jobs} at once:",
        "",
        *table_lines(rows, gap=3),
        "",
        "These are averages. Set -n to twice the rounds; it stops when it can.",
    ]
    return "\n".join(lines)


def _row(estimate: Estimate, tasks: int) -> list[str]:
    label = _label(estimate)
    if estimate.rounds is None:
        return [label, "out of reach", "", "", "", estimate.interval]
    time = "unknown" if estimate.seconds is None else duration(estimate.seconds)
    rounds = "part of 1" if (estimate.trials or 0) < tasks else f"{estimate.rounds:,}"
    amounts = [rounds, f"{estimate.trials:,}", time, money(estimate.cost)]
    return [label, *amounts, estimate.interval]


def _label(estimate: Estimate) -> str:
    if estimate.question == "precision":
        return f"Rate to {points(estimate.size)} points"
    if estimate.question == "min_rate":
        return f"Gate at {100 * estimate.size:g}%"
    return f"Gap of {100 * estimate.size:g} points (both sides)"
