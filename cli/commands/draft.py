"""`passgrid draft` writes new tasks."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from passgrid.cli import exit_codes
from passgrid.cli.options import (
    SOURCE,
    SectionedCommand,
    given,
    named_options,
    reading_options,
    take_import_options,
)
from passgrid.cli.output import deliver, say
from passgrid.core.base.errors import PassgridError

if TYPE_CHECKING:
    from passgrid.core.input.settings.schema import ImportOptions
    from passgrid.core.running.drafting.drafts import Drafts

_PROVIDER_OPTIONS = ("base_url", "provider", "api_key_env", "header", "request_timeout", "rpm")
_REQUEST_OPTIONS = ("temperature", "top_p", "max_output_tokens", "extra")
_TOOL_OPTIONS = ("tools", "mcp", "mcp_header", "env")


@reading_options
@named_options(*_PROVIDER_OPTIONS, *_REQUEST_OPTIONS, *_TOOL_OPTIONS)
@click.command(
    "draft",
    cls=SectionedCommand,
    short_help="Draft tasks from an agent's files, or from its failures.",
)
@click.argument("files", metavar="[FILE]...", nargs=-1, type=click.Path(path_type=Path))
@click.option(
    "--failures",
    metavar="SOURCE",
    type=SOURCE,
    help="Make a task of each distinct input that failed in a campaign or a monitor.",
)
@click.option(
    "--reword",
    metavar="TASKS",
    type=click.Path(path_type=Path),
    help="Give each task of this file a `reworded` field.",
)
@click.option("--model", metavar="NAME", help="Model that writes the tasks or the rewordings.")
@click.option("--dry-run", is_flag=True, default=None, help="State the cost, and send nothing.")
def command(
    files: tuple[Path, ...], failures: str | None, reword: Path | None, **options: Any
) -> int:
    """Draft tasks from an agent's code and documents, and print them as JSON Lines.

    Only the named files are sent, up to 400 KB in all, with secrets masked. No code runs unless
    --tools or --mcp names it. The exit code is 4 if a request fails, or if every task is dropped.

    \b
    Examples:
      passgrid draft agent.py policy.md --model my-model --base-url http://localhost:8080/v1
      passgrid draft --failures latest
      passgrid draft --reword tasks.csv --model my-model
    """
    from passgrid.core.running.drafting.drafts import line_of

    import_options = take_import_options(options)
    if [bool(files), failures is not None, reword is not None].count(True) != 1:
        raise PassgridError(
            "there must be one thing to draft from", "Give files, --failures or --reword."
        )
    if failures is not None:
        drafts = _from_failures(failures, import_options)
    else:
        drafts = _by_a_model(files, reword, given(options))
    if drafts.tasks:
        # In another encoding, a character that it lacks would become a question mark.
        only_ascii = sys.stdout.encoding.lower() != "utf-8"
        deliver("\n".join(line_of(task, only_ascii) for task in drafts.tasks))
    for note in filter(None, drafts.notes):
        say(note)
    if not reword and any("rubric" in task.fields for task in drafts.tasks):
        say("Tasks have a rubric, so run them with --judge-model.")
    return exit_codes.CUT_SHORT if drafts.is_cut_short else exit_codes.DONE


def _from_failures(source: str, import_options: ImportOptions) -> Drafts:
    from passgrid.core.analysis.sources.opening import open_source
    from passgrid.core.running.drafting.from_failures import failures_in

    with open_source(source, import_options=import_options) as recording:
        return failures_in(recording)


def _by_a_model(files: tuple[Path, ...], reword: Path | None, flags: dict[str, Any]) -> Drafts:
    from msgspec.structs import replace

    from passgrid.core.input.settings import campaign
    from passgrid.core.running.drafting import from_files, rewording

    if "model" not in flags:
        raise PassgridError("no model is named", "Give --model, and perhaps --base-url.")
    settings = campaign.load(None, flags)
    # The rest of a campaign file is about the agent, which need not be the model that drafts.
    if Path(campaign.DEFAULT_FILE).is_file():
        settings = replace(settings, prices=campaign.load(Path(campaign.DEFAULT_FILE), {}).prices)
    if reword:
        return rewording.reword(reword, settings, say)
    return from_files.draft(files, settings, say)
