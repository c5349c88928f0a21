"""What `ctl status` prints."""

from __future__ import annotations

from typing import TYPE_CHECKING

from passgrid.cli.writers import campaign
from passgrid.cli.writers.common import json_text, table_lines, text_width
from passgrid.core.base.text import count, one_line, short_id
from passgrid.core.base.units import duration

if TYPE_CHECKING:
    from passgrid.core.reading.sources.status import Status

_MOST_TRIALS = 12


def as_json(status: Status) -> str:
    from passgrid.core.reading.reports import json_form

    running = [trial._asdict() for trial in status.running]
    return json_text(
        {**json_form.as_dict(status.findings), "state": status.state, "running": running}
    )


def as_text(status: Status) -> str:
    report = campaign.as_text(status.findings)
    if status.state == "ended":
        return report
    has_conditions = len(status.findings.conditions) > 1
    rows = []
    for trial in sorted(status.running, key=lambda trial: not trial.stalled)[:_MOST_TRIALS]:
        name = f"{short_id(trial.task, 40)} #{trial.attempt}"
        if has_conditions:
            name += f" {one_line(trial.condition, 20)}"
        mark = "stalled" if trial.stalled else ""
        rows.append([name, duration(trial.seconds), mark, one_line(trial.latest)])
    lines = [f"{status.state.capitalize()}, with {count(len(status.running), 'trial')} in flight"]
    lines += [f"  {line}"[: text_width()] for line in table_lines(rows)]
    if len(status.running) > len(rows):
        lines.append(f"  and {len(status.running) - len(rows):,} more")
    return report + "\n\n" + "\n".join(lines)
