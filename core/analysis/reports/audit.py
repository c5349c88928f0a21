"""Report what an audit has found about the grader."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from passgrid.core.analysis.reports.document import Block, Item, Items, Outside, Span
from passgrid.core.analysis.reports.findings import Findings
from passgrid.core.analysis.reports.phrases import span
from passgrid.core.analysis.stats.audit import Audit
from passgrid.core.base.text import count
from passgrid.core.base.units import percent, points
from passgrid.core.records.state import TrialRecord


def as_dict(audit: Audit) -> dict[str, Any]:
    return {
        "labelled": audit.labelled,
        "agreement": audit.agreement,
        "false_pass": audit.false_pass,
        "false_fail": audit.false_fail,
        "corrected": {"value": audit.corrected.rate, **audit.corrected.interval._asdict()},
        "hand_picked": audit.by_hand,
    }


def rate_row(audit: Audit) -> list[str]:
    """Return the corrected rate as a row of the table of headline figures."""
    labels, rate, interval = audit.corrected
    remark = f"by an audit of {count(labels, 'trial')}, {points(interval.half_width)}"
    return ["Corrected", percent(rate), span(interval), remark]


def disagreements(audit: Audit) -> tuple[str, str]:
    false_passes = count(audit.false_pass, "false pass", "false passes")
    return false_passes, count(audit.false_fail, "false fail")


def summary(audit: Audit) -> str:
    """Return what an audit with at least one label has found, in a few sentences."""
    _, rate, interval = audit.corrected
    text = (
        f"The grader agrees with {percent(audit.agreement)} of {count(audit.labelled, 'label')}: "
        f"{', '.join(disagreements(audit))}. Corrected, {percent(rate)} passed ({span(interval)}), "
        f"against {audit.graded.headline} as graded."
    )
    if audit.by_hand:
        text += f" That leaves out {count(audit.by_hand, 'hand-picked label')}."
    return text


def clause(audit: Audit | None) -> str:
    """Return the words that follow the pass rate in a headline, or "" without an audit."""
    if audit is None:
        return ""
    # The interval is given too, since after a few labels the rate alone would mislead.
    _, rate, interval = audit.corrected
    return f"; corrected, {percent(rate)} ({span(interval)})"


def verdict_in_words(trial: TrialRecord) -> str:
    if trial.graded:
        return f"{trial.outcome}, graded {trial.graded}"
    return f"{trial.outcome}, confirmed" if trial.label else trial.outcome


def blocks(findings: Findings) -> Iterator[Block]:
    items = []
    for condition in findings.conditions:
        if condition.audit:
            text: list[Span] = [summary(condition.audit)]
            if len(findings.conditions) > 1:
                text = ["In ", Outside(condition.name, 60, is_id=True), ": ", *text]
            items.append(Item(text, "Audit"))
    yield Items(items, is_long=True)
