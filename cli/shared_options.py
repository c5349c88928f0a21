"""Options that several commands take. Those that are a campaign's settings are in `options.py`."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from passgrid.core.base.patterns import user_pattern

if TYPE_CHECKING:
    from passgrid.core.input.settings.schema import ImportOptions

_Function = Callable[..., Any]

output_option = click.option(
    "-o", "--output", type=click.Path(path_type=Path), help="Write the report to this file."
)


def format_option(
    writers: Iterable[str], default: str | None = "text"
) -> Callable[[_Function], _Function]:
    """Make `--format`, with the choices of one table in `formats.py`."""
    choices = click.Choice(list(writers))
    return click.option(
        "--format",
        "format_name",
        type=choices,
        default=default,
        help="Format of the report. [text]",
    )


DISPLAYS = ("auto", "tui", "plain", "none")
display_option = click.option(
    "--display",
    type=click.Choice(DISPLAYS),
    default="auto",
    help="Show progress on the full screen, in plain lines or not at all. [auto]",
)


def trial_options(
    needs_attempt: bool = False, needs_task: bool = True
) -> Callable[[_Function], _Function]:
    """Make `--task`, `--attempt` and `--condition`, which name one trial."""
    attempt: dict[str, Any] = {"default": 1, "help": "Number of the trial's attempt, from 1. [1]"}
    if needs_attempt:
        attempt = {"required": True, "help": "Number of the trial's attempt, from 1."}
    options = (
        click.option("--task", required=needs_task, metavar="ID", help="Id of the trial's task."),
        click.option("--attempt", type=click.IntRange(1), metavar="N", **attempt),
        click.option(
            "--condition", metavar="NAME", help="Condition of the trial, if there are several."
        ),
    )

    def add_to(function: _Function) -> _Function:
        for option in reversed(options):
            function = option(function)
        return function

    return add_to


def _checked_patterns(_context: object, _option: object, patterns: tuple[str, ...]) -> list[str]:
    for pattern in patterns:
        try:
            user_pattern(pattern)
        except re.error as error:
            raise click.BadParameter(f"it is no regular expression ({error})") from None
    return list(patterns)


ignore_option = click.option(
    "--ignore",
    multiple=True,
    metavar="PATTERN",
    callback=_checked_patterns,
    help="Regular expression for text in which a request may differ from the tape's. Repeatable.",
)


def take_import_options(options: dict[str, Any]) -> ImportOptions:
    """Remove the options for reading other tools' results from `options`, and return them."""
    from passgrid.core.input.settings.schema import ImportOptions

    return ImportOptions(**{name: options.pop(name, None) for name in ImportOptions._fields})
