"""These tables give the function that writes each report in each format.

`--format` offers what a table lists, so `--help` loads this module. A report is therefore imported
only when it is written. A campaign's formats are also settings, in core's settings schema.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, ParamSpec

from passgrid.cli.terminal import text_width
from passgrid.cli.writers import bisection, dry_run, listing, plan
from passgrid.core.base.text import json_text

if TYPE_CHECKING:
    from passgrid.core.analysis.diagnosis.explanation import Explanation
    from passgrid.core.analysis.history.history import History
    from passgrid.core.analysis.reports.blind_trial import BlindTrial
    from passgrid.core.analysis.reports.check import CheckReport
    from passgrid.core.analysis.reports.comparison import ComparisonReport
    from passgrid.core.analysis.reports.document import Document
    from passgrid.core.analysis.reports.findings import Findings
    from passgrid.core.analysis.reports.trial import TrialReport
    from passgrid.core.analysis.sources.status import Status
    from passgrid.core.analysis.stats.gates import Gate
    from passgrid.core.analysis.stats.monitor_state import MonitorState

_Subject = ParamSpec("_Subject")
Writers = Mapping[str, Callable[..., str]]


class _Report(NamedTuple):
    """A report has two forms. Only the one that is asked for is built."""

    document: Callable[[], Document]
    data: Callable[[], Any]


def _writers(report_of: Callable[_Subject, _Report]) -> dict[str, Callable[_Subject, str]]:
    """Return the writers of text, JSON, Markdown and HTML for one kind of report."""

    def writer_of(name: str) -> Callable[_Subject, str]:
        return lambda *subject, **named: _write(report_of(*subject, **named), name)

    return {name: writer_of(name) for name in ("text", "json", "markdown", "html")}


def _write(report: _Report, format_name: str) -> str:
    if format_name == "json":
        return json_text(report.data())
    if format_name == "text":
        from passgrid.core.analysis.reports.render_text import as_text

        return as_text(report.document(), text_width())
    if format_name == "markdown":
        from passgrid.core.analysis.reports.render_markdown import as_markdown

        return as_markdown(report.document())
    from passgrid.core.analysis.reports.render_html import as_html

    return as_html(report.document())


def _campaign(findings: Findings) -> _Report:
    from passgrid.core.analysis.reports import campaign, json_form

    return _Report(partial(campaign.document, findings), partial(json_form.as_dict, findings))


def _campaign_page(findings: Findings) -> str:
    """Return the campaign's document with its grid and its trials added."""
    from passgrid.core.analysis.reports import campaign_page

    return campaign_page.as_html(findings)


def _junit(findings: Findings) -> str:
    from passgrid.core.analysis.reports import exports

    return exports.as_junit(findings)


def _csv(findings: Findings) -> str:
    from passgrid.core.analysis.reports import exports

    return exports.as_csv(findings)


def _monitor(state: MonitorState, recording: Path | None, warnings: Sequence[str] = ()) -> _Report:
    from passgrid.core.analysis.reports.monitored import as_dict, document

    return _Report(partial(document, state, warnings), partial(as_dict, state, warnings, recording))


def _check(report: CheckReport) -> _Report:
    from passgrid.core.analysis.reports.check import as_dict, document

    return _Report(partial(document, report), partial(as_dict, report))


def _comparison(report: ComparisonReport) -> _Report:
    from passgrid.core.analysis.reports.comparison import as_dict, document

    return _Report(partial(document, report), partial(as_dict, report))


def _explanation(
    explanation: Explanation, warnings: Sequence[str], gates: Sequence[Gate], full: bool
) -> _Report:
    from passgrid.core.analysis.reports.explanation import as_dict, document

    subject = explanation, warnings, gates
    return _Report(partial(document, *subject, full), partial(as_dict, *subject))


def _trial(report: TrialReport) -> _Report:
    from passgrid.core.analysis.reports.trial import as_dict, document

    return _Report(partial(document, report), partial(as_dict, report))


def _blind_trial(trial: BlindTrial | None) -> _Report:
    from passgrid.core.analysis.reports.blind_trial import as_dict, document

    return _Report(partial(document, trial), partial(as_dict, trial))


def _status(status: Status) -> _Report:
    from passgrid.core.analysis.sources.status import as_dict, document

    return _Report(partial(document, status), partial(as_dict, status))


def _history(history: History) -> _Report:
    from passgrid.core.analysis.history.report import as_dict, document

    return _Report(partial(document, history), partial(as_dict, history))


def _history_csv(history: History) -> str:
    from passgrid.core.analysis.history.report import as_csv

    return as_csv(history)


CAMPAIGN: Writers = _writers(_campaign) | {"html": _campaign_page, "junit": _junit, "csv": _csv}
HISTORY: Writers = _writers(_history) | {"csv": _history_csv}
MONITOR = _writers(_monitor)
CHECK = _writers(_check)
COMPARISON = _writers(_comparison)
EXPLANATION = _writers(_explanation)
TRIAL = _writers(_trial)
BLIND_TRIAL = _writers(_blind_trial)
STATUS = _writers(_status)
BISECTION = {"text": bisection.as_text, "json": bisection.as_json}
PLAN = {"text": plan.as_text, "json": plan.as_json}
LISTING = {"text": listing.as_text, "json": listing.as_json}
# --dry-run is added to a campaign's own flags, so it must accept each of a campaign's formats.
DRY_RUN = dict.fromkeys(CAMPAIGN, dry_run.as_text) | {"json": dry_run.as_json}
