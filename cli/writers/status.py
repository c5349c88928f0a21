"""What `ctl status` prints."""

from __future__ import annotations

from typing import TYPE_CHECKING

from passgrid.cli.writers.common import json_text
from passgrid.core.base.text import count, trial_label
from passgrid.core.base.units import duration

if TYPE_CHECKING:
    from passgrid.core.reading.reports.document import Document, Text
    from passgrid.core.reading.sources.status import Status


def as_json(status: Status) -> str:
    from passgrid.core.reading.reports import json_form

    running = [trial._asdict() for trial in status.running]
    return json_text(
        {**json_form.as_dict(status.findings), "state": status.state, "running": running}
    )


def document(status: Status) -> Document:
    """Return the campaign's report, followed by the trials that are in flight."""
    from passgrid.core.reading.reports import campaign
    from passgrid.core.reading.reports.document import (
        Column,
        Document,
        Outside,
        Paragraph,
        Section,
        Table,
    )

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
    return Document(report.title, report.subtitle, [*report.blocks, in_flight])
