"""Views of two campaigns side by side."""

from __future__ import annotations

from typing import TYPE_CHECKING

from passgrid.cli.output import say

if TYPE_CHECKING:
    from passgrid.core.reading.reports.comparison import ComparisonReport


def on_screen(report: ComparisonReport) -> None:
    from passgrid.tui.compare import CompareApp

    if fault := CompareApp(report).run_guarded():
        say(f"The screen failed ({fault}).")


def unseen(report: ComparisonReport) -> None:
    """A comparison has no progress to show. Its report is printed after any view."""
