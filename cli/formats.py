"""The table of writers: for each subject, the function that writes it in each format.

A subject that is built as a document gets text, Markdown and HTML from `document_writers`.
To add another format, write its function in `writers/` and name it here. `--format` offers it.
A campaign's formats are also settings, so add those to `format` in core's settings schema too.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, TypeVar

from passgrid.cli.writers import (
    bisection,
    campaign,
    comparison,
    dry_run,
    explanation,
    listing,
    monitor,
    plan,
    status,
    trial,
)
from passgrid.cli.writers.common import document_writers

if TYPE_CHECKING:
    from passgrid.core.reading.reports.comparison import ComparisonReport
    from passgrid.core.reading.reports.findings import Findings
    from passgrid.core.reading.reports.trial import TrialReport
    from passgrid.core.reading.sources.catalogue import Listed
    from passgrid.core.reading.sources.status import Status
    from passgrid.core.running.runner.plan import Plan

Subject = TypeVar("Subject")
Writers = Mapping[str, Callable[[Subject], str]]

CAMPAIGN: Writers[Findings] = {
    **document_writers(campaign.document, campaign.as_json),
    "html": campaign.as_html,  # This page adds the grid and the trials to the document.
    "junit": campaign.as_junit,
    "csv": campaign.as_csv,
}
MONITOR: Writers[monitor.MonitorSummary] = document_writers(monitor.document, monitor.as_json)
COMPARISON: Writers[ComparisonReport] = document_writers(comparison.document, comparison.as_json)
EXPLANATION: Writers[explanation.ExplanationReport] = document_writers(
    explanation.document, explanation.as_json
)
BISECTION: Writers[bisection.BisectionReport] = {
    "text": bisection.as_text,
    "json": bisection.as_json,
}
TRIAL: Writers[TrialReport] = document_writers(trial.document, trial.as_json)
STATUS: Writers[Status] = document_writers(status.document, status.as_json)
PLAN: Writers[plan.PlanReport] = {
    "text": plan.as_text,
    "json": plan.as_json,
}
LISTING: Writers[list[Listed]] = {
    "text": listing.as_text,
    "json": listing.as_json,
}
# --dry-run is added to a campaign's own flags, so it must accept each of a campaign's formats.
DRY_RUN: Writers[Plan] = {
    **dict.fromkeys(CAMPAIGN, dry_run.as_text),
    "json": dry_run.as_json,
}
