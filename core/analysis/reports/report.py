"""Define a campaign's result, as the Python API returns it."""

from __future__ import annotations

from typing import Any

from passgrid.core.analysis.reports import campaign
from passgrid.core.analysis.reports.findings import Findings
from passgrid.core.analysis.reports.json_form import as_dict
from passgrid.core.analysis.reports.render_text import as_text
from passgrid.core.base.units import percent


class Report:
    """`run`, `arun`, `load` and `summarize` return a report. `print` it, or use `to_dict`."""

    def __init__(self, findings: Findings) -> None:
        self._findings = findings
        # This gate reads the source, so compute and cache it while the source is still open.
        _ = findings.bounds_gates

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON report, as `--format json` prints it."""
        return as_dict(self._findings)

    def __str__(self) -> str:
        return as_text(campaign.document(self._findings))

    def __repr__(self) -> str:
        condition = self._findings.featured
        figures = condition.figures
        low, high = figures.interval
        leader = f"{condition.name!r} leads with " if self._findings.is_race else ""
        return (
            f"<Report {leader}{figures.headline} ({percent(low)} to {percent(high)}), "
            f"{len(figures.passes)} tasks × {figures.rounds} rounds>"
        )
