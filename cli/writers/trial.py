"""What `show` prints."""

from __future__ import annotations

from typing import TYPE_CHECKING

from passgrid.cli.writers.common import json_text

if TYPE_CHECKING:
    from passgrid.core.reading.reports.trial import TrialReport


def as_text(report: TrialReport) -> str:
    from passgrid.core.reading.reports import trial

    return trial.as_text(report)


def as_json(report: TrialReport) -> str:
    from passgrid.core.reading.reports import trial

    return json_text(trial.as_dict(report))


def as_markdown(report: TrialReport) -> str:
    from passgrid.core.reading.reports import trial

    return trial.as_markdown(report)
