"""The table of writers: for each subject, the function that writes it in each format.

To add a format, write its function in `writers/` and name it here. `--format` then offers it.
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
    "text": campaign.as_text,
    "json": campaign.as_json,
    "markdown": campaign.as_markdown,
    "html": campaign.as_html,
    "junit": campaign.as_junit,
    "csv": campaign.as_csv,
}
MONITOR: Writers[monitor.MonitorSummary] = {
    "text": monitor.as_text,
    "json": monitor.as_json,
}
COMPARISON: Writers[ComparisonReport] = {
    "text": comparison.as_text,
    "json": comparison.as_json,
    "markdown": comparison.as_markdown,
}
EXPLANATION: Writers[explanation.ExplanationReport] = {
    "text": explanation.as_text,
    "json": explanation.as_json,
    "markdown": explanation.as_markdown,
}
BISECTION: Writers[bisection.BisectionReport] = {
    "text": bisection.as_text,
    "json": bisection.as_json,
}
TRIAL: Writers[TrialReport] = {
    "text": trial.as_text,
    "json": trial.as_json,
    "markdown": trial.as_markdown,
}
STATUS: Writers[Status] = {
    "text": status.as_text,
    "json": status.as_json,
}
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
