"""What `explain` prints."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from passgrid.cli.writers.common import json_text, text_width

if TYPE_CHECKING:
    from passgrid.core.reading.diagnosis.explanation import Explanation
    from passgrid.core.reading.stats.gates import Gate


class ExplanationReport(NamedTuple):
    explanation: Explanation
    warnings: Sequence[str]
    gates: Sequence[Gate]
    full: bool  # Every table, not only the main findings.

    @property
    def remarks(self) -> list[str]:
        notes = [f"Note: {warning}" for warning in self.warnings]
        return notes + [gate.sentence for gate in self.gates]


def as_text(report: ExplanationReport) -> str:
    from passgrid.core.reading.reports import explanation

    return explanation.as_text(report.explanation, report.remarks, report.full, text_width())


def as_json(report: ExplanationReport) -> str:
    from passgrid.core.reading.reports import explanation_json

    return json_text(explanation_json.as_dict(report.explanation, report.warnings, report.gates))


def as_markdown(report: ExplanationReport) -> str:
    from passgrid.core.reading.reports import explanation

    return explanation.as_markdown(report.explanation, report.remarks, report.full)
