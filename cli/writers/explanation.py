"""What `explain` prints."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from passgrid.cli.writers.common import json_text

if TYPE_CHECKING:
    from passgrid.core.reading.diagnosis.explanation import Explanation
    from passgrid.core.reading.reports.document import Document
    from passgrid.core.reading.stats.gates import Gate


class ExplanationReport(NamedTuple):
    explanation: Explanation
    warnings: Sequence[str]
    gates: Sequence[Gate]
    full: bool  # Every table, not only the main findings.


def document(report: ExplanationReport) -> Document:
    from passgrid.core.reading.reports import explanation

    return explanation.document(report.explanation, report.warnings, report.gates, report.full)


def as_json(report: ExplanationReport) -> str:
    from passgrid.core.reading.reports import explanation_json

    return json_text(explanation_json.as_dict(report.explanation, report.warnings, report.gates))
