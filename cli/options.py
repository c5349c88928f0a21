"""The options of a campaign. Each is named after its key in the campaign file."""

from __future__ import annotations

import glob
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Any

import click

from passgrid.cli.output import FORMATS

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem


class Setting(click.Option):
    """Unset by default, so that the campaign file's value can stand."""

    def __init__(self, names: str, metavar: str | None, text: str, **more: Any) -> None:
        kind = {"metavar": metavar} if metavar else {"is_flag": True, "default": None}
        super().__init__(names.split(), help=text, **kind, **more)
        self.section = ""


def _choice(*choices: str) -> dict[str, Any]:
    return {"type": click.Choice(choices)}


class _Source(click.Path):
    def shell_complete(
        self, ctx: click.Context, param: click.Parameter, incomplete: str
    ) -> list[CompletionItem]:
        """Recordings by id or name. Where none fits, the shell offers files."""
        from click.shell_completion import CompletionItem

        from passgrid.core.reading.recording import library

        words = ["latest", *library.bundled(), *map(library.short_name, library.own())]
        named = [CompletionItem(word) for word in words if word.startswith(incomplete)]
        has_files = incomplete and glob.glob(glob.escape(incomplete) + "*")
        return named if named and not has_files else super().shell_complete(ctx, param, incomplete)


SOURCE = _Source()
_FILE: dict[str, Any] = {"type": click.Path()}
SECTIONS = {
    "Tasks": [
        Setting(
            "--tasks", "FILE", "CSV, TSV, JSON, JSON Lines, YAML, lines, or a folder.", **_FILE
        ),
        Setting(
            "--results", "PATH", "The command runs a whole suite and writes this; a case is a task."
        ),
        Setting("--limit", "N", "Only the first N tasks."),
        Setting("--only", "PATTERN", "Only these ids: an id, a glob or a part.", multiple=True),
        Setting("--flaky-in", "SOURCE", "Only the tasks that flipped there.", type=SOURCE),
        Setting("--dry-run", None, "Show what would run, and stop."),
    ],
    "Agent": [
        Setting("--python", "MOD:FN", "A Python function, in place of a command."),
        Setting("--model", "NAME", "A model, in place of a command."),
        Setting("--url", "URL", "A JSON endpoint, in place of a command."),
        Setting("--a2a", "URL", "An A2A agent, in place of a command."),
        Setting(
            "--capture",
            "HOW",
            "proxy or otel: record an unmodified agent's steps.",
            **_choice("proxy", "otel"),
        ),
        Setting("--env", "NAME=VALUE", "A variable for the agent.", multiple=True),
        Setting("--timeout", "TIME", "Deadline of each trial: 90, 90s or 5m. [none]"),
    ],
    "Agents on the network": [
        Setting("--base-url", "URL", "Of the model's API, or the proxy's upstream."),
        Setting(
            "--provider",
            "API",
            "openai or anthropic. [by the address]",
            **_choice("openai", "anthropic"),
        ),
        Setting("--api-key-env", "NAME", "The variable that holds the key. [the provider's]"),
        Setting(
            "--header headers", "'NAME: VALUE'", "$NAME comes from the environment.", multiple=True
        ),
        Setting("--system", "TEXT", "The model's system prompt."),
        Setting("--prompt", "TEXT", "Rewords the input, for any kind of agent. [{input}]"),
        Setting("--temperature", "X", "Sampling temperature. [the server's]"),
        Setting("--top-p", "X", "Nucleus sampling. [the server's]"),
        Setting("--max-output-tokens", "N", "Of each reply."),
        Setting("--extra", "JSON", "More fields for each model request."),
        Setting("--tools", "MOD:NAME", "A class or a list of functions for the model to call."),
        Setting("--json-actions", None, "For a model that has no tool calls."),
        Setting("--max-steps", "N", "Most model calls in a trial. [40]"),
        Setting("--body", "JSON", 'What --url is sent. [{"input": "{input}"}]'),
        Setting("--answer-path", "PATH", "Where its reply has the answer, as in data.0.text."),
        Setting("--idempotent", None, "A request to --url is safe to send twice."),
        Setting("--request-timeout", "TIME", "Silence that counts as an outage. [10m]"),
    ],
    "Grading": [
        Setting(
            "--grader", "NAME", "exact, contains, regex, number, json, judge or MOD:FN. [exact]"
        ),
        Setting("--check", "COMMAND", "Grade by a shell command's exit code; it reads the answer."),
        Setting("--rubric", "TEXT", "Have a judge model grade by this."),
        Setting("--judge-model", "NAME", "The judge."),
        Setting("--judge-base-url", "URL", "Of the judge's API. [--base-url]"),
        Setting("--pass-score", "RATE", "The share of weighted checks that must hold. [100%]"),
        Setting("--error-exit", "CODE", "An exit code that means no verdict.", multiple=True),
        Setting("--error-pattern", "TEXT", "Standard error that means no verdict.", multiple=True),
        Setting("--retries", "N", "Further tries after an error, never after a fail. [2]"),
    ],
    "Reading other tools' results": [
        Setting("--scorer", "NAME", "Which score decides, where there are several."),
        Setting("--threshold", "SCORE", "The lowest score that passes. [1]", type=float),
        Setting("--task-column", "NAME", "The table's column of tasks."),
        Setting("--attempt-column", "NAME", "The table's column of attempts."),
        Setting("--outcome-column", "NAME", "The table's column of outcomes."),
    ],
    "Each trial's surroundings": [
        Setting("--template", "FOLDER", "Copied into each trial's scratch folder.", **_FILE),
        Setting("--in-scratch", None, "Run commands in the scratch folder."),
        Setting("--setup", "COMMAND", "A shell command to run before each trial."),
        Setting("--teardown", "COMMAND", "A shell command to run after each trial."),
        Setting("--keep-failed", None, "Keep the scratch folders of trials that do not pass."),
        Setting("--no-overlap", None, "Never run two attempts of one task at once."),
    ],
    "How much to run": [
        Setting("-n --attempts", "N", "Most attempts of each task. [10]"),
        Setting("-j --jobs", "N", "Trials at once. [8; without a task file, 1]"),
        Setting("--dask", "ADDRESS", "Run trials on this Dask scheduler's workers, or `local`."),
        Setting("--precision", "RATE", "Stop once the interval is within this, such as 3%."),
        Setting("--min-attempts", "N", "No early stop before this many rounds. [3]"),
        Setting("--confidence", "RATE", "Of every interval. [95%]"),
        Setting("--seed", "N", "Fixes the order of the trials and their seeds. [random]"),
        Setting("--keep-going", None, "Do not halt on a streak of errors or identical crashes."),
    ],
    "Gates (exit 1 if one fails, 3 if one is undecided)": [
        Setting("--min-rate", "RATE", "The pass rate must be shown to reach this."),
        Setting("--min-task-rate", "RATE", "Each task's passes over its attempts must reach this."),
        Setting(
            "--min-pass-all", "K:RATE", "The chance of K passes in K must be shown to reach this."
        ),
    ],
    "Comparing, with a baseline or between conditions": [
        Setting(
            "--baseline", "SOURCE", "Compare with this campaign, up to its rounds.", type=SOURCE
        ),
        Setting("--fail-if-worse", None, "Exit 1 only if it is shown to be worse."),
        Setting("--require-within", "MARGIN", "Demand proof that it is no more than this worse."),
        Setting("--until-decided", None, "Stop once it is shown to be better or worse."),
        Setting("--difference-precision", "RATE", "Stop once the difference is known to this."),
    ],
    "Finding out why it fails (each of these runs more trials or gradings)": [
        Setting("--disturb", None, "Add a condition for each kind of fault, at 10% of tool calls."),
        Setting("--fault", "KIND[:RATE]", "Add one, such as timeout:20%.", multiple=True),
        Setting("--variance", None, "Add conditions at temperature 0, and with tools frozen."),
        Setting("--reflect", None, "Retry each fail with the grader's reason; scored apart."),
        Setting("--regrade", None, "Grade each answer a second time; scored apart."),
    ],
    "Bounds on what the agent does, and modes of your own": [
        Setting("--forbid", "TOOL", "A tool, or a glob, that it must not call.", multiple=True),
        Setting("--require-order", "A,B", "It must not call B before A.", multiple=True),
        Setting("--max-calls", "[TOOL=]N", "Most tool calls in a trial.", multiple=True),
        Setting(
            "--needs-approval",
            "TOOL[=BY]",
            "Each call needs the user's yes, or a call of BY.",
            multiple=True,
        ),
        Setting("--handoff", "AGENT=FIELD,…", "What a handoff to it must carry.", multiple=True),
        Setting("--within-bounds", None, "A gate: exit 1 if any trial breaks a bound."),
        Setting("--mode", "NAME=PATTERN", "Name the failures that match.", multiple=True),
    ],
    "Budgets (exit 4 when one is reached)": [
        Setting("--max-cost", "DOLLARS", "For the whole campaign, trials in flight included."),
        Setting("--max-tokens", "N", "The same for tokens: 500000, 500k or 2M."),
        Setting("--max-time", "TIME", "Trials still running then are cut off."),
    ],
    "Output": [
        Setting("--name", "TEXT", "What to call the campaign."),
        Setting("--record", "PATH", "Where the recording goes. [the library]", **_FILE),
        Setting(
            "--display",
            "MODE",
            "auto, tui, plain or none.",
            **_choice("auto", "tui", "plain", "none"),
        ),
        Setting(
            "--format", "FORMAT", "text, json, markdown, html, junit or csv.", **_choice(*FORMATS)
        ),
    ],
}
_NETWORK_KEYS = {setting.name for setting in SECTIONS["Agents on the network"]} - {
    "request_timeout"
}
_AGENT_KEYS = ("command", "python", "model", "url", "a2a", "env", *sorted(map(str, _NETWORK_KEYS)))
for _section, _settings in SECTIONS.items():
    for _setting in _settings:
        _setting.section = _section


class SectionedCommand(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                sections.setdefault(getattr(parameter, "section", "Options"), []).append(record)
        for title, records in sections.items():
            with formatter.section(title):
                formatter.write_dl(records)


class CampaignCommand(SectionedCommand):
    """Takes an agent's command after `--`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        split = args.index("--") if "--" in args else len(args)
        left = super().parse_args(ctx, args[:split])
        ctx.params["command"] = args[split + 1 :]
        return left


def campaign_options(without: Collection[str] = ()) -> Callable[[click.Command], click.Command]:
    def add(command: click.Command) -> click.Command:
        every = (setting for settings in SECTIONS.values() for setting in settings)
        command.params += [setting for setting in every if setting.name not in without]
        return command

    return add


def named_options(*names: str) -> Callable[[click.Command], click.Command]:
    others = {setting.name for settings in SECTIONS.values() for setting in settings} - set(names)
    return campaign_options(without=set(map(str, others)))


gate_options = named_options("min_rate", "min_task_rate", "min_pass_all")
rule_options = named_options(
    *("forbid", "require_order", "max_calls", "needs_approval", "handoff", "within_bounds", "mode")
)
reading_options = named_options(
    "scorer", "threshold", "task_column", "attempt_column", "outcome_column"
)


def given(options: dict[str, Any]) -> dict[str, Any]:
    """The options that were set, in the shape of the campaign file."""
    values = {key: value for key, value in options.items() if value not in (None, (), [])}
    tables = {
        "agent": {key: values.pop(key) for key in _AGENT_KEYS if key in values},
        "judge": {
            key: values.pop(f"judge_{key}")
            for key in ("model", "base_url")
            if f"judge_{key}" in values
        },
    }
    return values | {name: table for name, table in tables.items() if table}
