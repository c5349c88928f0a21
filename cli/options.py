"""This module makes the flags of a campaign's settings, and those that commands share."""

from __future__ import annotations

import glob
import re
from collections import UserList
from collections.abc import Callable, Iterable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import click

from passgrid.core.base.errors import PassgridError
from passgrid.core.base.text import user_pattern
from passgrid.core.input.settings.declaration import Help

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

    from passgrid.core.input.settings.options import Option
    from passgrid.core.input.settings.schema import ImportOptions


Decorator = Callable[[click.Command], click.Command]
_Function = Callable[..., Any]

DISPLAYS = ("auto", "tui", "plain", "none")
_WANTS_SHORT_HELP = "passgrid.short_help"
_MOST_IN_SHORT_HELP = 40
# `-h` shows only these settings, which a first campaign needs.
_FIRST_SETTINGS = {"tasks", "python", "model", "base_url", "timeout", "grader", "check"}
_FIRST_SETTINGS |= {"attempts", "jobs", "precision", "min_rate", "max_cost", "format"}


class _Source(click.Path):
    def shell_complete(
        self, ctx: click.Context, param: click.Parameter, incomplete: str
    ) -> list[CompletionItem]:
        """Offer recordings by id or name, unless none fits or a file does."""
        from click.shell_completion import CompletionItem

        from passgrid.core.analysis.recording import library

        names = ["latest", *library.bundled()]
        names += [library.short_name(path) for path in library.own()]
        recordings = [CompletionItem(name) for name in names if name.startswith(incomplete)]
        a_file_fits = bool(incomplete) and bool(glob.glob(glob.escape(incomplete) + "*"))
        if recordings and not a_file_fits:
            return recordings
        return super().shell_complete(ctx, param, incomplete)


SOURCE = _Source()


class _SettingOption(click.Option):
    """A setting's flag is unset by default, so that the campaign file's value can stand."""

    def __init__(self, option: Option) -> None:
        setting = option.setting
        names = [option.long_flag]
        if setting.short:
            names.insert(0, setting.short)
        if setting.metavar is None:
            super().__init__(names, help=setting.help, is_flag=True, default=None)
        else:
            super().__init__(
                names,
                help=setting.help,
                metavar=setting.metavar,
                multiple=setting.repeatable or setting.is_agent_kind,
                callback=_one_agent if setting.is_agent_kind else None,
                type=_click_type(option),
            )
        self.section = setting.section


def _one_agent(context: click.Context, flag: click.Parameter, values: tuple[str, ...]) -> object:
    """Refuse a second agent, where click would keep only the last. Models make conditions."""
    if len(values) <= 1:
        return values[0] if values else None
    if flag.name != "model":
        remedy = "To compare agents, give each a condition in a campaign file."
        raise PassgridError(f"{flag.opts[0]} is given twice", remedy)
    return list(values)


def _click_type(option: Option) -> click.ParamType[Any] | type | None:
    """Return the type by which the shell completes the value. Core parses most values later."""
    if choices := option.field.choices:
        return click.Choice(choices)
    if option.setting.is_source:
        return SOURCE
    if option.setting.is_path:
        return click.Path()
    return option.setting.value_type


class _LateParameters(UserList[click.Parameter]):
    """The list has a command's parameters, and some settings' flags that are made on first use.

    Every start defines all the commands, but `passgrid --help` needs none of their flags. This
    spares it the import of the schema and msgspec.
    """

    def __init__(
        self, earlier: Iterable[click.Parameter], is_offered: Callable[[Option], bool]
    ) -> None:
        self._earlier = earlier
        self._is_offered = is_offered

    @cached_property
    def data(self) -> list[click.Parameter]:  # type: ignore[override]
        from passgrid.core.input.settings.options import OPTIONS

        flags = [_SettingOption(option) for option in OPTIONS if self._is_offered(option)]
        return [*self._earlier, *flags]


class SectionedCommand(click.Command):
    """This command's help lists the settings' flags under their sections."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta[_WANTS_SHORT_HELP] = "-h" in args and "--help" not in args
        return super().parse_args(ctx, args)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        if ctx.meta.get(_WANTS_SHORT_HELP) and len(self.params) > _MOST_IN_SHORT_HELP:
            self._format_first_options(ctx, formatter)
        else:
            self._format_all_options(ctx, formatter)

    def _format_first_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        records = [
            parameter.get_help_record(ctx)
            for parameter in self.params
            if parameter.name in _FIRST_SETTINGS or type(parameter) is click.Option
        ]
        with formatter.section("Options"):
            formatter.write_dl([record for record in records if record])
        formatter.write_paragraph()
        formatter.write_text(f"`{ctx.command_path} --help` lists every option.")

    def _format_all_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            record = parameter.get_help_record(ctx)
            if record and isinstance(parameter, click.Option):
                title = getattr(parameter, "section", "Options")
                sections.setdefault(title, []).append(record)
        for title, records in sections.items():
            with formatter.section(title):
                formatter.write_dl(records)


class CampaignCommand(SectionedCommand):
    """This command takes an agent's command after `--`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        split = args.index("--") if "--" in args else len(args)
        unparsed = super().parse_args(ctx, args[:split])
        ctx.params["command"] = args[split + 1 :]
        return unparsed


def options_where(is_offered: Callable[[Option], bool]) -> Decorator:
    """Make a decorator that gives a command the flags for which `is_offered` is true."""

    def add_to(command: click.Command) -> click.Command:
        command.params = cast(list[click.Parameter], _LateParameters(command.params, is_offered))
        return command

    return add_to


def named_options(*names: str) -> Decorator:
    return options_where(lambda option: option.name in names)


def _section_options(section: Help) -> Decorator:
    return options_where(lambda option: option.setting.section is section)


all_options = options_where(lambda option: True)
gate_options = _section_options(Help.GATES)
rule_options = _section_options(Help.BOUNDS)
reading_options = _section_options(Help.IMPORTING)


def given(options: dict[str, Any]) -> dict[str, Any]:
    """Keep only the options that the user set."""
    return {name: value for name, value in options.items() if value not in (None, (), [])}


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
