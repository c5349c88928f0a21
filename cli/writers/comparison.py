"""What `compare` prints."""

from __future__ import annotations

from typing import TYPE_CHECKING

from passgrid.cli.writers.common import json_text

if TYPE_CHECKING:
    from passgrid.core.reading.reports.comparison import ComparisonReport
    from passgrid.core.reading.reports.document import Document


def document(report: ComparisonReport) -> Document:
    from passgrid.core.reading.reports import comparison

    return comparison.document(report)


def as_json(report: ComparisonReport) -> str:
    from passgrid.core.reading.reports import comparison

    return json_text(comparison.as_dict(report))
