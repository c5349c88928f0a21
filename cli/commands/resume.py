"""`passgrid resume` finishes or extends a recorded campaign."""

from __future__ import annotations

from typing import Any

import click

from passgrid.cli.numpy_start import load_numpy
from passgrid.cli.options import SOURCE, CampaignCommand, given, options_where
from passgrid.cli.slow_start import report_slow_stages
from passgrid.core.base.errors import PassgridError


@options_where(lambda option: not option.setting.fixed_at_start)
@click.command("resume", cls=CampaignCommand, short_help="Finish or extend a campaign.")
@click.argument("recording", default="latest", type=SOURCE)
@click.option(
    "--retry-errors",
    is_flag=True,
    help="Run the trials that ended in an error again, and no others.",
)
@click.option(
    "--force", is_flag=True, help="Go on although a task, the agent or the grader changed."
)
@click.option(
    "--only",
    multiple=True,
    metavar="PATTERN",
    help="Run only the tasks that match this id, glob or filter, such as is:flaky, up to -n.",
)
@click.option(
    "--condition",
    "conditions",
    multiple=True,
    metavar="NAME",
    help="Run only the condition of this name, up to -n, even if it was dropped.",
)
def command(
    recording: str,
    retry_errors: bool,
    force: bool,
    only: tuple[str, ...],
    conditions: tuple[str, ...],
    **options: Any,
) -> int:
    """Carry on where a recording ends. No trial that has a verdict runs again.

    This runs the command that the recording names, and prints it first. -n is the new total.

    \b
    Examples:
      passgrid resume latest
      passgrid resume 3f9a -n 30 --retry-errors
      passgrid resume latest --only 'refund-*' -n 40
    """
    from passgrid.cli.screen_process import ScreenProcess

    screen = ScreenProcess.if_likely(options)
    report_slow_stages()
    load_numpy()
    from passgrid.cli.live_campaign import run_session
    from passgrid.core.analysis.recording import library
    from passgrid.core.running.engine.resume import reopen

    path = library.resolve(recording)
    if path in library.bundled().values():
        raise PassgridError(f"'{recording}' is bundled for replay", "Try `passgrid demo` instead.")
    session = reopen(
        path.absolute(),
        given(options),
        force=force,
        retry_errors=retry_errors,
        only=only,
        conditions=conditions,
    )
    return run_session(session, screen, resumed=True)
