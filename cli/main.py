"""The `passgrid` command."""

from __future__ import annotations

import gc
import os
import sys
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
    watch,
)
from passgrid.cli.output import say
from passgrid.core.base.errors import PassgridError, os_cause
from passgrid.core.base.version import VERSION

# With Python's usual 700, loading and reading spend much of their time looking for cycles.
_ALLOCATIONS_A_COLLECTION = 20_000


class _InOrder(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(
    cls=_InOrder,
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
    from passgrid.cli.pick import pick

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
    gc.set_threshold(_ALLOCATIONS_A_COLLECTION)
    for stream in (sys.stdout, sys.stderr):
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(errors="replace")
    try:
        code = passgrid.main(prog_name="passgrid", standalone_mode=False) or exit_codes.DONE
    except PassgridError as error:
        say(f"passgrid: {error}")
        code = exit_codes.BAD_INPUT
    except OSError as error:
        remedy = "Check the room, permissions and limits there and in the temporary folder."
        say(f"passgrid: {PassgridError(os_cause(error), remedy, file=error.filename)}")
        code = exit_codes.BAD_INPUT
    except click.ClickException as error:
        context = getattr(error, "ctx", None)
        command = context.command_path if context else "passgrid"
        say(f"passgrid: {error.format_message()} See `{command} --help`.")
        code = exit_codes.BAD_INPUT
    except (click.Abort, KeyboardInterrupt):
        code = exit_codes.INTERRUPTED
    _exit(code)


def _exit(code: int) -> NoReturn:
    """A thread that a timed-out agent left behind must not keep the process alive."""
    threading = sys.modules.get("threading")
    if threading:
        left = [
            t for t in threading.enumerate() if not t.daemon and t is not threading.main_thread()
        ]
        for thread in left:
            thread.join(0.5 / len(left))
        if any(thread.is_alive() for thread in left):
            os._exit(code)
    sys.exit(code)
