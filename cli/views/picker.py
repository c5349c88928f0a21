"""Views of bare `passgrid`. Each returns what the user picked, if anything."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from passgrid.cli.output import say, show

if TYPE_CHECKING:
    from passgrid.tui.picker import Choice


def on_screen(context: click.Context) -> Choice | None:
    from passgrid.core.reading.sources.catalogue import catalogue
    from passgrid.tui.picker import PickerApp

    app = PickerApp(list(catalogue()))
    if fault := app.run_guarded():
        say(f"The screen failed ({fault}). `passgrid list` shows the same recordings.")
    choice: Choice | None = app.return_value
    return choice


def as_help(context: click.Context) -> None:
    show(context.get_help())
