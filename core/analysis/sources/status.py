"""Report where a campaign stands at this moment."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from passgrid.core.analysis.recording.feeds import Follow
from passgrid.core.analysis.recording.reader import Recording
from passgrid.core.analysis.reports import campaign, json_form
from passgrid.core.analysis.reports.document import (
    Column,
    Document,
    Outside,
    Paragraph,
    Section,
    Table,
    Text,
)
from passgrid.core.analysis.reports.findings import Findings
from passgrid.core.analysis.sources.naming import Source
from passgrid.core.analysis.sources.opening import findings_of, open_own
from passgrid.core.base.errors import PassgridError
from passgrid.core.base.text import count, trial_label
from passgrid.core.base.units import duration
from passgrid.core.input.files.recordings import is_recording


class InFlight(NamedTuple):
    """A trial in flight is still running. The fields are keys of `ctl status --format json`."""

    task: str
    attempt: int
    condition: str
    seconds: float
    stalled: bool
    latest: str


class Status(NamedTuple):
    findings: Findings
    state: str  # This is "running", "paused", "stopping" or "ended".
    running: list[InFlight]  # The oldest comes first.


@contextmanager
def status_of(source: Source | str) -> Iterator[Status]:
    """Yield a campaign's status. The recording stays open, since a report may read its trials."""
    if isinstance(source, str):
        source = Source.named(source)
    if not is_recording(source.path):
        remedy = "`passgrid watch` follows another tool's results."
        raise PassgridError("it is not a passgrid recording", remedy, file=source.path)
    with Recording(source.path) as recording:
        feed = Follow(recording)
        if source.condition or recording.state.origin.wraps_suite:
            with open_own(source) as shown:
                yield Status(findings_of(shown), _state_of(feed), _in_flight(feed))
        else:
            yield Status(findings_of(recording), _state_of(feed), _in_flight(feed))


def _state_of(feed: Follow) -> str:
    pace = feed.state.pace
    if feed.over:
        return "ended"
    if pace.paused:
        return "paused"
    return "stopping" if pace.stopping else "running"


def _in_flight(feed: Follow) -> list[InFlight]:
    state = feed.state
    trials = [
        InFlight(
            *state.names(slot),
            seconds=round(feed.age_of(slot), 3),
            stalled=bool(running.stalled),
            latest=running.latest,
        )
        for slot, running in state.running.items()
    ]
    return sorted(trials, key=lambda trial: -trial.seconds)


def as_dict(status: Status) -> dict[str, Any]:
    running = [trial._asdict() for trial in status.running]
    return {**json_form.as_dict(status.findings), "state": status.state, "running": running}


def document(status: Status) -> Document:
    """Return the campaign's report, followed by the trials that are in flight."""
    report = campaign.document(status.findings)
    if status.state == "ended":
        return report
    has_conditions = len(status.findings.conditions) > 1
    rows: list[list[Text]] = []
    for trial in sorted(status.running, key=lambda trial: not trial.stalled):
        name = trial_label(trial.task, trial.attempt, trial.condition if has_conditions else "", 40)
        mark = "stalled" if trial.stalled else ""
        rows.append(
            [Outside(name, is_id=True), duration(trial.seconds), mark, Outside(trial.latest)]
        )
    columns = [Column("Trial"), Column("Time", is_numeric=True), Column(), Column("Progress")]
    table = Table(columns, rows, total=len(rows), needs_titles=False)
    title = f"{status.state.capitalize()}, with {count(len(rows), 'trial')} in flight"
    in_flight = Section(title, [table]) if rows else Paragraph(title)
    return Document(report.title, report.subtitle, [*report.blocks, in_flight], report.recap)
