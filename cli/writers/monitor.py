"""A monitor's summary."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from passgrid.cli.writers.common import json_text

if TYPE_CHECKING:
    from passgrid.core.reading.reports.document import Document
    from passgrid.core.reading.stats.monitor_state import MonitorState


class MonitorSummary(NamedTuple):
    state: MonitorState
    recording: Path | None
    warnings: Sequence[str] = ()


def document(summary: MonitorSummary) -> Document:
    from passgrid.core.reading.reports import monitored

    return monitored.document(summary.state, summary.warnings)


def as_json(summary: MonitorSummary) -> str:
    from passgrid.core.reading.reports import monitored

    return json_text(monitored.as_dict(summary.state, summary.warnings, summary.recording))
