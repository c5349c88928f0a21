"""`passgrid run` starts a campaign."""

from __future__ import annotations

import shlex
from pathlib import Path
from typing import Any

import click

from passgrid.cli import background, ctrl_c_log
from passgrid.cli.numpy_start import load_numpy
from passgrid.cli.options import CampaignCommand, all_options, given
from passgrid.cli.slow_start import report_slow_stages
from passgrid.core.base.errors import PassgridError
from passgrid.core.base.stages import stage


@all_options
@click.command("run", cls=CampaignCommand, short_help="Run a campaign.")
@click.argument("files", nargs=-1, metavar="[CAMPAIGN.toml] [-- COMMAND ARG...]", type=click.Path())
def command(files: tuple[str, ...], **options: Any) -> int:
    """Run an agent on every task, round after round.

    The command gets a task's input on standard input, and {input}, {id}, {attempt}, {seed}, {dir}
    and {any_field} in its arguments. What it prints is its answer. With no agent and no file
    named, passgrid.toml is read. Every option is also a key of that file, and the flag wins.

    \b
    Examples:
      passgrid run -n 20 -- pytest -q tests/test_agent.py
      passgrid run --tasks tasks.csv --precision 3% -n 30 -- python agent.py {input}
      passgrid run --tasks tasks.csv --python agent:answer --grader final
      passgrid run --tasks tasks.csv --model my-model --base-url http://127.0.0.1:8080/v1
    """
    from passgrid.cli.screen_process import ScreenProcess

    # The screen starts first, so that it loads while this process does.
    screen = ScreenProcess.if_likely(options)
    from passgrid.core.input.settings import campaign

    flags = given(options)
    file = campaign_file(files, flags)
    settings = campaign.load(file, flags)
    if file and settings.detach and not settings.dry_run:
        _prepare_to_detach(file)
    if settings.display != "none":
        report_slow_stages()
    with stage("Loading passgrid"):
        load_numpy()  # It starts threads, which a stand-in must not have.
        from passgrid.cli.live_campaign import launch
        from passgrid.core.running.engine.plan import prepare

    try:
        plan = prepare(settings, in_child_process=True)
    except PassgridError as error:
        if file is None and not settings.tasks and Path(campaign.DEFAULT_FILE).is_file():
            error.remedy += f" To use {campaign.DEFAULT_FILE} with this agent, write `run .`."
        raise
    return launch(plan, screen)


def _prepare_to_detach(file: Path) -> None:
    """Start the command again, which reads the campaign file a second time."""
    if not (background.can_detach() or file.is_file()):
        raise PassgridError("a campaign file from a pipe cannot set detach", "Give --detach.")
    ctrl_c_log.raise_if_pressed()
    background.prepare()


def campaign_file(arguments: tuple[str, ...], flags: dict[str, Any]) -> Path | None:
    """Return the file that the arguments name, or else passgrid.toml if no flag names an agent."""
    from passgrid.core.input.settings.campaign import DEFAULT_FILE
    from passgrid.core.input.settings.schema import AGENT_KINDS

    if len(arguments) > 1:
        remedy = f"Write: passgrid run [OPTIONS] -- {shlex.join(arguments)}"
        raise PassgridError("a command must follow --", remedy)
    if not arguments:
        names_agent = any(kind in flags for kind in AGENT_KINDS)
        if names_agent or not Path(DEFAULT_FILE).is_file():
            return None
        return Path(DEFAULT_FILE)
    file = Path(arguments[0])
    if file.is_dir():
        return file / DEFAULT_FILE
    if not file.exists() and file.suffix != ".toml":
        raise PassgridError("there is no such campaign file", "A command goes after --.", file=file)
    return file
