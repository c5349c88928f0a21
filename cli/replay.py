from __future__ import annotations

from typing import Any

import click

from passgrid.cli.displays import display_option
from passgrid.cli.options import SOURCE, reading_options
from passgrid.cli.output import print_recording


@reading_options
@click.command("replay", short_help="Play a recording back.")
@click.argument("sources", nargs=-1, metavar="[SOURCE]...", type=SOURCE)
@click.option(
    "--speed",
    metavar="X",
    type=click.FloatRange(0.01, 1e9),
    help="Times real time. [enough to take at most 90 s]",
)
@display_option
def command(
    sources: tuple[str, ...], speed: float | None, display: str, **import_options: Any
) -> None:
    """Play a campaign back, with every view as it was at each moment.

    Without a terminal it prints plain lines, at once unless --speed is given.

    \b
    Examples:
      passgrid replay support-desk
      passgrid replay latest --speed 4
    """
    from passgrid.cli.displays import choose, view
    from passgrid.core.input.settings.schema import ImportOptions
    from passgrid.core.reading.recording.feeds import Replay
    from passgrid.core.reading.sources.opening import open_source

    with open_source(
        *sources or ["latest"], import_options=ImportOptions(**import_options)
    ) as recording:
        view(Replay(recording, speed), choose(display), paced=speed is not None)
        print_recording(recording, "text")
