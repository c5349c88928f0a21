"""What `compare` prints."""

from __future__ import annotations

from typing import TYPE_CHECKING

from passgrid.cli.writers.common import json_text, text_width

if TYPE_CHECKING:
    from passgrid.core.reading.reports.comparison import ComparisonReport


def as_text(report: ComparisonReport) -> str:
    from passgrid.core.reading.reports import comparison

    return comparison.as_text(report, text_width())


def as_json(report: ComparisonReport) -> str:
    from passgrid.core.reading.reports import comparison

    return json_text(comparison.as_dict(report))


def as_markdown(report: ComparisonReport) -> str:
    from passgrid.core.reading.reports import comparison

    return comparison.as_markdown(report)
