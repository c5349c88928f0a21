from __future__ import annotations

import click

from passgrid.cli import exit_codes
from passgrid.cli.displays import display_option
from passgrid.cli.output import FORMATS, print_report, say


@click.command("watch", short_help="Follow a campaign that another process is running.")
@click.argument("source", default="latest", type=click.Path())
@display_option
@click.option("--format", "form", type=click.Choice(FORMATS), default="text", help="[text]")
def command(source: str, display: str, form: str) -> int:
    """Follow a recording while it is written. Leaving does not stop the campaign.

    Exits with 4 if the writer died before the campaign's end.

    \b
    Examples:
      passgrid watch latest
      passgrid watch /mnt/server/run.jsonl
    """
    from passgrid.cli.displays import choose, view
    from passgrid.core.recording.feeds import Follow
    from passgrid.core.sources import findings_of, open_source

    with open_source(source) as recording:
        feed = Follow(recording)
        if (display := choose(display)) == "plain" and not feed.over:
            say(f"Following {feed.state.header.name}. Ctrl+C leaves it running.")
        view(feed, display)
        if feed.writer_died:
            say("The process that was writing this recording has died.")
        print_report(findings_of(recording), form)
    return exit_codes.CUT_SHORT if feed.writer_died else exit_codes.DONE
