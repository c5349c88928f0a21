"""`passgrid watch` follows a campaign that another process is running."""

from __future__ import annotations

import contextlib
from typing import Any

import click

from passgrid.cli import ctrl_c_log, exit_codes, formats
from passgrid.cli.options import (
    SOURCE,
    display_option,
    format_option,
    named_options,
    reading_options,
    take_import_options,
)
from passgrid.cli.output import print_recording, say
from passgrid.cli.terminal import choose_display
from passgrid.core.base.errors import PassgridError
from passgrid.core.base.units import parse_duration


@named_options("no_notify")
@reading_options
@click.command("watch", short_help="Follow a campaign that another process is running.")
@click.argument("source", default="latest", type=SOURCE)
@display_option
@format_option(formats.CAMPAIGN)
@click.option(
    "--idle",
    default="10m",
    metavar="TIME",
    help="Stop following another tool's files once they are unchanged for this long. [10m]",
)
def command(source: str, display: str, format_name: str, idle: str, **options: Any) -> int:
    """Follow a recording, or another tool's results, as they are written. Leaving stops nothing.

    On a live campaign of your own, the screen has every steering key. Exits with 4 if the writer
    died before the campaign's end.

    \b
    Examples:
      passgrid watch latest
      passgrid watch jobs/2026-01-15__09-30-00
    """
    from passgrid.cli.playback import Playback
    from passgrid.core.analysis.recording.feeds import Follow
    from passgrid.core.analysis.sources.following import follow
    from passgrid.core.analysis.sources.naming import Source
    from passgrid.core.analysis.sources.opening import open_source
    from passgrid.core.running.engine.control_socket import ControlClient
    from passgrid.core.running.engine.controls import Peek

    idle_seconds = parse_duration(idle, "--idle")
    display = choose_display(display)
    named = Source.named(source)
    controls = None
    if display == "tui":
        # Without controls, the user only watches.
        with contextlib.suppress(PassgridError, OSError):
            controls = ControlClient.of(named.path)
    peek = (lambda slot: controls.send(Peek(slot)).detail) if controls else None
    notifies = not options.pop("no_notify")
    feed = follow(named, take_import_options(options), idle_seconds, _say_waiting, peek)
    ctrl_c_log.raise_if_pressed()
    if display == "plain" and not feed.over:
        say(f"Following {feed.state.header.name}. Ctrl+C leaves it running.")
    playback = Playback(feed, controls=controls, notifies=notifies)
    playback.run(display)
    code = exit_codes.INTERRUPTED if playback.interrupts else exit_codes.DONE
    if isinstance(feed, Follow) and feed.writer_died:
        say("The process that was writing this recording has died.")
        code = exit_codes.CUT_SHORT
    is_one_condition = isinstance(feed, Follow) and named.condition
    with open_source(source) if is_one_condition else feed.recording as recording:
        print_recording(recording, format_name)
    return code


def _say_waiting(problem: PassgridError) -> None:
    say(f"Waiting: {problem.file}: {problem.cause}.")
