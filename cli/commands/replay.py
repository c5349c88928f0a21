from __future__ import annotations

from typing import Any

import click

from passgrid.cli import displays
from passgrid.cli.options import SOURCE, reading_options
from passgrid.cli.output import print_recording
from passgrid.cli.shared_options import display_option, take_import_options
from passgrid.cli.terminal import choose_display


@reading_options
@click.command("replay", short_help="Play a recording back.")
@click.argument("sources", nargs=-1, metavar="[SOURCE]...", type=SOURCE)
@click.option(
    "--speed",
    metavar="X",
    type=click.FloatRange(0.01, 1e9),
    help="Times real time. [enough to take at most 90 s]",
)
@display_option(displays.RECORDED_CAMPAIGN)
def command(sources: tuple[str, ...], speed: float | None, display: str, **options: Any) -> None:
    """Play a campaign back, with every view as it was at each moment.

    Without a terminal it prints plain lines, at once unless --speed is given.

    \b
    Examples:
      passgrid replay support-desk
      passgrid replay latest --speed 4
    """
    from passgrid.cli.playback import Playback
    from passgrid.core.reading.recording.feeds import Replay
    from passgrid.core.reading.sources.opening import open_source

    sources = sources or ("latest",)
    with open_source(*sources, import_options=take_import_options(options)) as recording:
        playback = Playback(Replay(recording, speed), paced=speed is not None)
        displays.present_recording(choose_display(display), playback)
        print_recording(recording, "text")
