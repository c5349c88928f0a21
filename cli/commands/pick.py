"""`passgrid` without a command opens the picker of recordings."""

from __future__ import annotations

import click

from passgrid.cli.output import say, show
from passgrid.cli.terminal import choose_display


def pick(context: click.Context) -> int | None:
    """Let the user pick a recording and a command, and run that command."""
    if choose_display("auto") != "tui":
        show(context.get_help())
        return None
    from passgrid.core.analysis.sources.catalogue import catalogue
    from passgrid.tui.picker import PickerApp

    app = PickerApp(list(catalogue()))
    if fault := app.run_guarded():
        say(f"The screen failed ({fault}). `passgrid list` shows the same recordings.")
    choice = app.return_value
    if choice is None:
        return None
    assert isinstance(context.command, click.Group)
    command = context.command.get_command(context, choice.command)
    assert command is not None
    arguments = [choice.source] if choice.source else []
    if choice.command == "history":  # Its source is a name, which may start with a dash.
        arguments.insert(0, "--")
    with command.make_context(choice.command, arguments, parent=context) as command_context:
        code: int | None = command.invoke(command_context)
    return code
