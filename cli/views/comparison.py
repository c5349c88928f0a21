"""Views of two campaigns side by side."""

from __future__ import annotations

from typing import TYPE_CHECKING

from passgrid.cli.output import say

if TYPE_CHECKING:
    from passgrid.core.reading.sources.pairing import Compared


def on_screen(compared: Compared) -> None:
    from passgrid.core.reading.sources.pairing import Paired
    from passgrid.tui.compare import CompareApp

    feed = Paired(compared.a, compared.b, 1 - compared.alpha)
    with feed.recording:
        if fault := CompareApp(feed, compared.report).run_guarded():
            say(f"The screen failed ({fault}).")


def unseen(compared: Compared) -> None:
    """A comparison has no progress to show. Its report is printed after any view."""
