"""Views of a search for the step that doomed a trial."""

from __future__ import annotations

from typing import TYPE_CHECKING

from passgrid.cli.output import say
from passgrid.cli.terminal import ScreenFailed

if TYPE_CHECKING:
    from passgrid.cli.live_bisection import LiveBisection


def on_screen(live: LiveBisection) -> None:
    """Leaving the screen stops the search."""
    live.start()
    from passgrid.tui.bisect import BisectApp

    if fault := BisectApp(live.experiment).run_guarded():
        raise ScreenFailed.because(fault)


def in_lines(live: LiveBisection) -> None:
    live.experiment.on_news = say
    live.run_to_end()


def unseen(live: LiveBisection) -> None:
    live.run_to_end()
