"""Bare `passgrid`."""

from __future__ import annotations

import click

from passgrid.cli.displays import choose
from passgrid.cli.output import say, show
from passgrid.core.reading.sources.catalogue import catalogue


def pick(context: click.Context) -> int | None:
    if choose("auto") != "tui":
        show(context.get_help())
        return None
    from passgrid.tui.picker import PickerApp

    app = PickerApp(list(catalogue()))
    if fault := app.run_guarded():
        say(f"The screen failed ({fault}). `passgrid list` shows the same recordings.")
    if (choice := app.return_value) is None:
        return None
    assert isinstance(context.command, click.Group)
    command = context.command.commands[choice.command]
    with command.make_context(
        choice.command, [choice.source] * bool(choice.source), context
    ) as chosen:
        code: int | None = command.invoke(chosen)
    return code
