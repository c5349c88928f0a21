"""Bare `passgrid`."""

from __future__ import annotations

import click

from passgrid.cli import displays
from passgrid.cli.terminal import choose_display


def pick(context: click.Context) -> int | None:
    """Let the user pick a recording and a command, and run that command."""
    choice = displays.present(displays.PICKER, choose_display("auto"), context)
    if choice is None:
        return None
    assert isinstance(context.command, click.Group)
    command = context.command.commands[choice.command]
    arguments = [choice.source] if choice.source else []
    with command.make_context(choice.command, arguments, parent=context) as command_context:
        code: int | None = command.invoke(command_context)
    return code
