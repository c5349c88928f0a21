from __future__ import annotations

from typing import Any

import click

from passgrid.cli import exit_codes
from passgrid.cli.displays import display_option
from passgrid.cli.options import SOURCE, reading_options
from passgrid.cli.output import FORMATS, print_recording, say


@reading_options
@click.command("watch", short_help="Follow a campaign that another process is running.")
@click.argument("source", default="latest", type=SOURCE)
@display_option
@click.option("--format", "form", type=click.Choice(FORMATS), default="text", help="[text]")
@click.option(
    "--idle",
    default="10m",
    metavar="TIME",
    help="Give up on another tool's files after this long unchanged. [10m]",
)
def command(source: str, display: str, form: str, idle: str, **import_options: Any) -> int:
    """Follow a recording, or another tool's results, as they are written. Leaving stops nothing.

    Exits with 4 if the writer died before the campaign's end.

    \b
    Examples:
      passgrid watch latest
      passgrid watch jobs/2026-01-15__09-30-00
    """
    from passgrid.cli.displays import choose, view
    from passgrid.core.base.units import parse_duration
    from passgrid.core.input.settings.schema import ImportOptions
    from passgrid.core.reading.sources.following import follow

    patience, display = parse_duration(idle, "--idle"), choose(display)
    feed = follow(
        source,
        ImportOptions(**import_options),
        patience,
        lambda why: say(f"Waiting: {why.file}: {why.cause}."),
    )
    if display == "plain" and not feed.over:
        say(f"Following {feed.state.header.name}. Ctrl+C leaves it running.")
    code = exit_codes.DONE
    try:
        view(feed, display)
    except KeyboardInterrupt:
        code = exit_codes.INTERRUPTED
    if getattr(feed, "writer_died", False):
        say("The process that was writing this recording has died.")
        code = exit_codes.CUT_SHORT
    with feed.recording:
        print_recording(feed.recording, form)
    return code
