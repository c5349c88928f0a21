"""Report which tasks of a suite are sound, as `passgrid check` found them."""

from __future__ import annotations

import enum
from collections import Counter, defaultdict
from typing import Any

import msgspec

from passgrid.core.analysis.reports.document import (
    Block,
    Document,
    Item,
    Items,
    Paragraph,
    Section,
)
from passgrid.core.analysis.reports.json_form import SCHEMA
from passgrid.core.analysis.reports.phrases import id_list, note_list
from passgrid.core.base.text import count, one_line
from passgrid.core.base.units import money
from passgrid.core.records.events import Outcome, Usage

_MOST_IDS = 20


class Soundness(enum.StrEnum):
    SOUND = "sound"
    UNSOUND = "unsound"
    PARTIAL = "partial"  # No problem was found, but there was no way to run one of the checks.
    ERROR = "error"  # A check ended in an error, or the checking ended before it.


_TITLES = {
    Soundness.UNSOUND: "Unsound",
    Soundness.ERROR: "Not checked",
    Soundness.PARTIAL: "Checked in part",
    Soundness.SOUND: "Sound",
}
_TONES = {Soundness.UNSOUND: "fail", Soundness.SOUND: "pass"}


class TaskCheck(msgspec.Struct, frozen=True):
    """The fields are the keys of a task in the JSON report."""

    id: str
    status: Soundness
    problem: str | None = None
    unchecked: list[str] = []
    doing_nothing: list[Outcome] = []  # This and `reference` have an outcome for each grading.
    reference: list[Outcome] = []
    only_forbids_calls: bool = False
    output: str | None = None  # This is the whole reason for a failed reference, or an error.


class CheckReport(msgspec.Struct, frozen=True):
    tasks: list[TaskCheck]
    grader: str
    reference: str
    sandbox: str
    judge_usage: Usage  # Its cost is None if any of it has no price.
    warnings: list[str]
    was_interrupted: bool = False

    @property
    def counts(self) -> Counter[Soundness]:
        return Counter(task.status for task in self.tasks)


def as_dict(report: CheckReport) -> dict[str, Any]:
    counts = report.counts
    return {
        "schema": SCHEMA,
        "counts": {status.value: counts[status] for status in Soundness},
        "tasks": msgspec.to_builtins(report.tasks),
        "grader": report.grader,
        "reference": report.reference,
        "sandbox": report.sandbox,
        "judge_cost": report.judge_usage.cost,
        "judge_tokens": report.judge_usage.tokens,
        "warnings": report.warnings,
    }


def document(report: CheckReport) -> Document:
    counts = report.counts
    shares = [f"{counts[each]:,} {name.lower()}" for each, name in _TITLES.items() if counts[each]]
    title = f"{count(len(report.tasks), 'task')}: {', '.join(shares)}"
    subtitle = f"Grader: {one_line(report.grader)} · Reference: {one_line(report.reference)}"
    blocks: list[Block] = [_section(report, status) for status in _TITLES]
    blocks.append(note_list(report.warnings))
    if spending := _spending(report.judge_usage):
        blocks.append(Paragraph(spending))
    return Document(title, subtitle, blocks, recap=title)


def _section(report: CheckReport, status: Soundness) -> Section:
    """List the tasks of one status. Those with the same findings share an entry."""
    ids_by_findings: defaultdict[tuple[str, ...], list[str]] = defaultdict(list)
    for task in report.tasks:
        if task.status is status:
            ids_by_findings[_findings(task)].append(task.id)
    items = [
        Item(
            id_list(ids, _MOST_IDS),
            details=findings,
            tone=_TONES.get(status, "undecided"),
        )
        for findings, ids in ids_by_findings.items()
    ]
    return Section(_TITLES[status], [Items(items, is_long=True)])


def _findings(task: TaskCheck) -> tuple[str, ...]:
    if task.status is not Soundness.SOUND:
        return tuple(dict.fromkeys(filter(None, [task.problem, *task.unchecked])))
    if task.only_forbids_calls:
        return ("The task only forbids calls, so doing nothing is rightly a pass.",)
    return ("Doing nothing fails and the reference passes, twice each.",)


def _spending(usage: Usage) -> str:
    if usage.tokens is None:
        return "" if usage.cost is None else f"The judge cost {money(usage.cost)}."
    tokens = count(usage.tokens, "token")
    if usage.cost is None:
        return f"The judge used {tokens}. To see their cost, give its price in [prices]."
    return f"The judge cost {money(usage.cost)}, for {tokens}."
