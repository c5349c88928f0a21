from __future__ import annotations

import shlex
from pathlib import Path
from typing import Any

import click

from passgrid.cli.numpy_start import load_numpy
from passgrid.cli.options import CampaignCommand, campaign_options, given
from passgrid.core.base.errors import PassgridError


@campaign_options()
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
      passgrid run --tasks tasks.csv --python agent:answer --grader contains
      passgrid run --tasks tasks.csv --model my-model --base-url http://127.0.0.1:8080/v1
      passgrid run -n 10 --results '{dir}/out.xml' -- pytest --junitxml '{dir}/out.xml'
    """
    from passgrid.cli.screen_process import ScreenProcess

    screen = ScreenProcess.if_likely(options)
    load_numpy()
    from passgrid.cli.live import launch
    from passgrid.core.input.settings import campaign
    from passgrid.core.input.settings.schema import AGENT_KINDS
    from passgrid.core.running.runner.plan import prepare

    if len(files) > 1:
        raise PassgridError(
            "a command must follow --", f"Write: passgrid run [OPTIONS] -- {shlex.join(files)}"
        )
    flags = given(options)
    file = Path(files[0]) if files else None
    if file and not file.exists() and file.suffix != ".toml":
        raise PassgridError("there is no such campaign file", "A command goes after --.", file=file)
    if file and file.is_dir():
        file /= campaign.DEFAULT_FILE
    names_agent = any(kind in flags.get("agent", {}) for kind in AGENT_KINDS)
    if file is None and not names_agent and Path(campaign.DEFAULT_FILE).is_file():
        file = Path(campaign.DEFAULT_FILE)
    return launch(prepare(campaign.load(file, flags)), screen)
