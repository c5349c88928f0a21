"""What `show` prints."""

from __future__ import annotations

from typing import TYPE_CHECKING

from passgrid.cli.writers.common import json_text

if TYPE_CHECKING:
    from passgrid.core.reading.reports.document import Document
    from passgrid.core.reading.reports.trial import TrialReport


def document(report: TrialReport) -> Document:
    from passgrid.core.reading.reports import trial

    return trial.document(report)


def as_json(report: TrialReport) -> str:
    from passgrid.core.reading.reports import trial

    return json_text(trial.as_dict(report))
