"""`passgrid replay` plays a recording back."""

from __future__ import annotations

from typing import Any

import click
from click.core import ParameterSource

from passgrid.cli import exit_codes, formats
from passgrid.cli.options import (
    SOURCE,
    display_option,
    reading_options,
    take_import_options,
    trial_options,
)
from passgrid.cli.output import deliver, print_recording
from passgrid.cli.terminal import choose_display
from passgrid.core.base.errors import PassgridError, check_known


@reading_options
@click.command("replay", short_help="Play a recording back.")
@click.argument("sources", nargs=-1, metavar="[SOURCE]...", type=SOURCE)
@click.option(
    "--speed",
    metavar="X",
    type=click.FloatRange(0.01, 1e9),
    help="Playback speed, as a multiple of real time. [enough to take at most 90 s]",
)
@trial_options(needs_task=False)
@display_option
def command(
    sources: tuple[str, ...],
    speed: float | None,
    task: str | None,
    attempt: int,
    condition: str | None,
    display: str,
    **options: Any,
) -> int:
    """Play a campaign back, with every view as it was at each moment, or open one of its trials.

    Without a terminal it prints plain lines, at once unless --speed is given. With --task, it
    prints that trial.

    \b
    Examples:
      passgrid replay support-desk
      passgrid replay latest --speed 4
      passgrid replay latest --task refund-3 --attempt 4
    """
    from passgrid.cli.playback import Playback
    from passgrid.core.analysis.recording.feeds import Replay
    from passgrid.core.analysis.reports.trial import TrialReport, slot_named
    from passgrid.core.analysis.sources.opening import open_source

    attempt_source = click.get_current_context().get_parameter_source("attempt")
    if task is None and attempt_source is ParameterSource.COMMANDLINE:
        raise PassgridError("--attempt needs a task", "Name one with --task.")
    sources = sources or ("latest",)
    display = choose_display(display)
    with open_source(*sources, import_options=take_import_options(options)) as recording:
        if task is not None and display != "tui":
            deliver(formats.TRIAL["text"](TrialReport.of(recording, task, attempt, condition)))
            return exit_codes.DONE
        replay = Replay(recording, speed)
        if condition is not None:
            check_known("condition", condition, replay.state.conditions, recording.source_path)
            replay.condition = replay.state.conditions.index(condition)
        slot = None
        if task is not None:
            recording.check_is_a_campaign()
            replay.go_to_end()
            slot = slot_named(recording, task, attempt, condition)
        playback = Playback(replay, paced=speed is not None, first_trial=slot)
        playback.run(display)
        replay.go_to_end()  # The report needs every review, even those just added.
        print_recording(recording, "text")
    return exit_codes.INTERRUPTED if playback.interrupts else exit_codes.DONE
