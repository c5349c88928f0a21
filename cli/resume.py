from __future__ import annotations

from typing import Any

import click

from passgrid.cli.numpy_start import load_numpy
from passgrid.cli.options import SOURCE, CampaignCommand, campaign_options, given
from passgrid.core.base.errors import PassgridError

_FIXED_AT_THE_START = (
    "seed",
    "confidence",
    "limit",
    "only",
    "record",
    "name",
    "dry_run",
    "baseline",
    "flaky_in",
)


@campaign_options(without=_FIXED_AT_THE_START)
@click.command("resume", cls=CampaignCommand, short_help="Finish or extend a campaign.")
@click.argument("recording", default="latest", type=SOURCE)
@click.option("--retry-errors", is_flag=True, help="Run the trials that ended in an error again.")
@click.option(
    "--force", is_flag=True, help="Go on although a task, the agent or the grader changed."
)
def command(recording: str, retry_errors: bool, force: bool, **options: Any) -> int:
    """Carry on where a recording ends. No trial that has a verdict runs again.

    This runs the command that the recording names, and prints it first. -n is the new total.

    \b
    Examples:
      passgrid resume latest
      passgrid resume 3f9a -n 30 --retry-errors
    """
    load_numpy()
    from passgrid.cli.live import attend
    from passgrid.core.reading.recording import library
    from passgrid.core.running.runner.resume import reopen

    path = library.resolve(recording)
    if path in library.bundled().values():
        raise PassgridError(f"'{recording}' is bundled for replay", "Try `passgrid demo` instead.")
    session = reopen(path.absolute(), given(options), force=force, retry_errors=retry_errors)
    return attend(session, resumed=True)
