"""`passgrid history` shows a suite's tasks by its campaigns, and says what changed where."""

from __future__ import annotations

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from passgrid.cli import formats
from passgrid.cli.options import (
    SOURCE,
    display_option,
    format_option,
    output_option,
    reading_options,
    take_import_options,
)
from passgrid.cli.output import check_not_a_source, deliver, say
from passgrid.cli.terminal import ScreenFailed, choose_display
from passgrid.core.base.errors import PassgridError

if TYPE_CHECKING:
    from passgrid.core.analysis.history.gathering import Campaigns
    from passgrid.tui.history.screen import OpenCampaign


@reading_options
@click.command("history", short_help="See which tasks broke at which commit, and which are flaky.")
@click.argument("sources", nargs=-1, metavar="[NAME | SOURCE...]", type=SOURCE)
@format_option(formats.HISTORY, default=None)
@output_option
@display_option
def command(
    sources: tuple[str, ...],
    format_name: str | None,
    output: Path | None,
    display: str,
    **options: Any,
) -> None:
    """Show a grid of tasks by campaigns, and name each change that is beyond chance.

    It covers the campaigns of one name, by default the latest campaign's. It also takes recordings,
    other tools' dated results, and folders of either. In a terminal it opens a screen, unless a
    format or a file is asked for.

    \b
    Examples:
      passgrid history
      passgrid history support-desk --format markdown
      passgrid history nightly-runs/ --format html -o history.html
    """
    from passgrid.core.analysis.history.gathering import Campaigns

    check_not_a_source(output, sources)
    if display == "auto" and (format_name or output):
        display = "plain"
    with closing(Campaigns(sources, take_import_options(options))) as campaigns:
        campaigns.refresh()
        if choose_display(display) == "tui":
            _show_screen(campaigns)
        deliver(formats.HISTORY[format_name or "text"](campaigns.history()), output)


def _show_screen(campaigns: Campaigns) -> None:
    """Show the history, and come back to the same cell after each campaign that is opened."""
    from passgrid.tui.history.screen import HistoryApp
    from passgrid.tui.history.view import View

    view = View(campaigns.history())
    problem = ""
    while True:
        app = HistoryApp(campaigns, view, problem)
        if fault := app.run_guarded():
            say(str(ScreenFailed.because(fault)))
        if app.return_value is None:
            return
        problem = ""
        try:
            _open(campaigns, app.return_value)
        except PassgridError as error:
            problem = str(error)


def _open(campaigns: Campaigns, request: OpenCampaign) -> None:
    from passgrid.cli.commands.compare import show_screen
    from passgrid.cli.playback import Playback
    from passgrid.core.analysis.recording.feeds import Feed, Follow, Replay

    if request.against:
        with campaigns.compared(request.against, request.campaign) as compared:
            show_screen(compared)
        return
    with campaigns.open(request.campaign) as recording:
        feed: Feed
        if request.campaign.is_running:
            feed = Follow(recording)
        else:
            feed = Replay(recording, None)
            feed.go_to_end()
        Playback(feed, first_trial=request.slot).run("tui")
