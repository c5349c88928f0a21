"""`passgrid ctl` steers a live campaign from a script.

The commands that change something read no recording and load no numpy, so that they act at once.
"""

from __future__ import annotations

import contextlib
import time
from typing import TYPE_CHECKING, Any

import click

from passgrid.cli import exit_codes, formats
from passgrid.cli.options import SOURCE, format_option, given, named_options, trial_options
from passgrid.cli.output import deliver, say
from passgrid.core.base.errors import PassgridError

if TYPE_CHECKING:
    from pathlib import Path

    from passgrid.core.running.engine.controls import Command

_POLL_SECONDS = 0.1
_CHANGEABLE = "jobs", "attempts", "precision", "timeout", "max_cost", "max_tokens", "max_time"


@click.group("ctl", short_help="Steer a live campaign from a script.")
@click.argument("source", type=SOURCE)
@click.pass_context
def command(context: click.Context, source: str) -> None:
    """Look at a live campaign, change it, or wait for its end.

    A command that changes something exits with 2 if the campaign is not running.

    \b
    Examples:
      passgrid ctl latest status --format json
      passgrid ctl latest set -j 32 --precision 2%
      passgrid ctl latest kill --task refund-3 --attempt 4 --retry
      passgrid ctl latest wait
    """
    context.obj = source


@command.command(short_help="Print the report so far, and what is running.")
@format_option(formats.STATUS)
@click.pass_obj
def status(source: str, format_name: str) -> None:
    """Print the report so far, and the trials that are running."""
    from passgrid.core.analysis.sources.status import status_of

    with status_of(source) as campaign:
        deliver(formats.STATUS[format_name](campaign))


@command.command()
@click.pass_obj
def pause(source: str) -> None:
    """Start no more trials. The running ones finish."""
    from passgrid.core.running.engine.controls import Pause

    _send(source, Pause(True), "Paused. Running trials finish, and no more start.")


@command.command()
@click.pass_obj
def unpause(source: str) -> None:
    """Continue the campaign after a pause."""
    from passgrid.core.running.engine.controls import Pause

    _send(source, Pause(False), "Carrying on.")


@command.command()
@click.option("--now", is_flag=True, help="Kill the running trials. A resume runs them again.")
@click.pass_obj
def stop(source: str, now: bool) -> None:
    """Stop the campaign, once the running trials have finished."""
    from passgrid.core.running.engine.controls import Stop

    _send(source, Stop(kill=now), "Stopping." if now else "Stopping once running trials finish.")


@named_options(*_CHANGEABLE)
@click.command("set")
@click.pass_obj
def change(source: str, /, **options: Any) -> None:
    """Change the pace, the stop rule or a limit."""
    from passgrid.core.input.settings.campaign import from_flags
    from passgrid.core.running.engine.controls import Change

    values = from_flags(given(options))
    if not values:
        raise PassgridError("there is nothing to set", "Give an option, such as -j 16.")
    _send(source, Change(**values), "Changed.")


command.add_command(change)


@command.command(short_help="End one trial, as a fail or to be retried.")
@trial_options(needs_attempt=True)
@click.option("--retry", is_flag=True, help="Make the trial an error, and run it again.")
@click.pass_obj
def kill(source: str, task: str, attempt: int, condition: str | None, retry: bool) -> None:
    """End one running trial. It fails, as at a timeout. The report counts such trials."""
    from passgrid.core.analysis.sources.naming import Source
    from passgrid.core.running.engine.controls import EndTrial

    condition = condition or Source.named(source).condition or None
    done = "Ended. It runs again." if retry else "Ended, as a fail."
    _send(source, EndTrial(task, attempt, condition, retry), done)


@command.command(short_help="Run no more of one condition.")
@click.option("--condition", required=True, metavar="NAME", help="Name of the condition to drop.")
@click.pass_obj
def drop(source: str, condition: str) -> None:
    """Start no more trials of a condition. It keeps its figures."""
    from passgrid.core.running.engine.controls import DropCondition

    _send(source, DropCondition(condition), "Dropped. Its running trials finish.")


@command.command(short_help="Wait for the end, and exit with the campaign's code.")
@format_option(formats.CAMPAIGN)
@click.pass_obj
def wait(source: str, format_name: str) -> int:
    """Wait until the campaign has ended, print its report, and exit with its code."""
    from passgrid.core.analysis.sources.naming import Source
    from passgrid.core.analysis.sources.status import status_of

    named = Source.named(source)
    _wait_for_the_end(named.path)
    with status_of(named) as campaign:
        if campaign.findings.state.stop is None:
            say("The campaign's process died before its end.")
        deliver(formats.CAMPAIGN[format_name](campaign.findings))
        return exit_codes.of_campaign(campaign.findings)


def _wait_for_the_end(path: Path) -> None:
    from passgrid.core.analysis.recording.writer import has_writer
    from passgrid.core.running.engine.control_socket import ControlClient
    from passgrid.core.running.engine.controls import Ping

    while has_writer(path):
        # A screen keeps the process, and so the recording, after the end.
        with contextlib.suppress(PassgridError), contextlib.closing(ControlClient.of(path)) as live:
            while live.available:
                if live.send(Ping()).is_over:
                    return
                time.sleep(_POLL_SECONDS)
        time.sleep(_POLL_SECONDS)


def _send(source: str, order: Command, done: str) -> None:
    from passgrid.core.analysis.sources.naming import Source
    from passgrid.core.running.engine.control_socket import send_to

    send_to(Source.named(source).path, order)
    say(done)
