"""This is the `passgrid` command, which holds the subcommands and reports their errors."""

from __future__ import annotations

import sys
from importlib import import_module

import click

from passgrid.cli import ctrl_c_log, exit_codes
from passgrid.cli.output import say, silence
from passgrid.core.base.errors import PassgridError, os_cause
from passgrid.core.base.version import VERSION

# The help lists the commands by job. Each is the `command` of the module with its name.
_JOBS = {
    "Run a campaign": ("demo", "init", "plan", "run", "resume", "watch", "ctl"),
    "Read the results": ("report", "replay", "show", "list"),
    "Choose, and follow changes": ("compare", "history"),
    "Explain failures": ("explain", "bisect", "rerun", "note"),
    "Test the tests": ("check", "audit", "regrade", "draft"),
    "Watch production": ("monitor",),
}
_COMMANDS = [name for names in _JOBS.values() for name in names]


class _LazyGroup(click.Group):
    """This group imports only the command that is run."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        # For an unknown name all are loaded, so that click can suggest the nearest.
        for name in [cmd_name] if cmd_name in _COMMANDS else _COMMANDS:
            self.add_command(import_module(f"{__package__}.{name}").command)
        return super().get_command(ctx, cmd_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _COMMANDS))
        for job, names in _JOBS.items():
            commands = {name: self.get_command(ctx, name) for name in names}
            rows = [
                (name.ljust(width), each.short_help or "")
                for name, each in commands.items()
                if each
            ]
            with formatter.section(job):
                formatter.write_dl(rows)


@click.group(
    cls=_LazyGroup,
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
    from passgrid.cli.commands.pick import pick

    return pick(context)


def run_command_line() -> int:
    """Run the command that `sys.argv` names, and return its exit code."""
    try:
        ctrl_c_log.raise_if_pressed()
        code: int | None = passgrid.main(prog_name="passgrid", standalone_mode=False)
    except (PassgridError, OSError, click.ClickException) as error:
        say(f"passgrid: {_message_for(error)}")
        return exit_codes.BAD_INPUT
    except (click.Abort, KeyboardInterrupt):
        silence(sys.stdout)  # Otherwise the exit would wait to flush into a full pipe.
        return exit_codes.INTERRUPTED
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
