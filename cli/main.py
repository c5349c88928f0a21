"""The `passgrid` command."""

from __future__ import annotations

import atexit
import gc
import os
import signal
import sys
import threading
from typing import NoReturn

import click

from passgrid.cli import (
    compare,
    demo,
    exit_codes,
    explain,
    init,
    listing,
    monitor,
    plan,
    replay,
    report,
    rerun,
    resume,
    run,
    signals,
    watch,
)
from passgrid.cli.output import say, silence
from passgrid.cli.pick import pick
from passgrid.core.base.errors import PassgridError, os_cause
from passgrid.core.base.version import VERSION

# With Python's usual 700, loading and reading spend much of their time looking for cycles.
_ALLOCATIONS_PER_COLLECTION = 20_000
_THREAD_PATIENCE_SECONDS = 0.5


class _UnsortedGroup(click.Group):
    """Its help lists the commands in the order in which they were added."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(
    cls=_UnsortedGroup,
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(VERSION, prog_name="passgrid")
@click.pass_context
def passgrid(context: click.Context) -> int | None:
    """Rerun an AI agent many times and watch how often it really passes.

    With no command, pick a recording to replay, resume or report.

    \b
    Examples:
      passgrid demo
      passgrid run -n 20 -- pytest -q tests/test_agent.py
      passgrid run --tasks tasks.csv --precision 3% -- python agent.py {input}
    """
    if context.invoked_subcommand is not None:
        return None
    return pick(context)


for module in (
    demo,
    init,
    run,
    resume,
    report,
    compare,
    explain,
    plan,
    replay,
    watch,
    monitor,
    listing,
    rerun,
):
    passgrid.add_command(module.command)


def main() -> NoReturn:
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="replace")
    try:
        code = _run_command()
    except (click.Abort, KeyboardInterrupt):
        silence(sys.stdout)  # Or the exit would wait to flush half a report into a full pipe.
        code = exit_codes.INTERRUPTED
    _exit(code)


def _run_command() -> int:
    try:
        signals.start_log()
        code: int | None = passgrid.main(prog_name="passgrid", standalone_mode=False)
    except (PassgridError, OSError, click.ClickException) as error:
        say(f"passgrid: {_message_for(error)}")
        return exit_codes.BAD_INPUT
    except Exception:
        signals.raise_missed_ctrl_c()  # Such as one that numpy turned into an ImportError.
        raise
    return code or exit_codes.DONE


def _message_for(error: PassgridError | OSError | click.ClickException) -> str:
    if isinstance(error, PassgridError):
        return str(error)
    if isinstance(error, OSError):
        remedy = "Check the room, permissions and limits there and in the temporary folder."
        return str(PassgridError(os_cause(error), remedy, file=error.filename))
    command = "passgrid"
    if isinstance(error, click.UsageError) and error.ctx:
        command = error.ctx.command_path
    return f"{error.format_message()} See `{command} --help`."


def _exit(code: int) -> NoReturn:
    """Exit, even if a timed-out agent has left a thread behind."""
    # From here on, a KeyboardInterrupt would print a traceback and then wait for such a thread.
    signal.signal(signal.SIGINT, lambda number, frame: os._exit(exit_codes.INTERRUPTED))
    if threading.active_count() > 1:
        # Python first waits for threads, even a pool's daemon ones, and then runs exit handlers.
        watchdog = threading.Timer(_THREAD_PATIENCE_SECONDS, os._exit, args=[code])
        watchdog.daemon = True
        watchdog.start()
        atexit.register(watchdog.cancel)
    sys.exit(code)
