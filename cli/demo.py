from __future__ import annotations

from typing import Any

import click

from passgrid.cli.options import SectionedCommand, campaign_options, given

_NOT_FOR_THE_DEMO = ("tasks", "python", "grader", "check", "in_scratch")


@campaign_options(without=_NOT_FOR_THE_DEMO)
@click.command(
    "demo",
    cls=SectionedCommand,
    short_help="Watch a campaign on a simulated agent. No key, no network.",
)
@click.option("--fast", is_flag=True, help="Drop the simulated agent's pauses.")
def command(fast: bool, **options: Any) -> int:
    """Run a simulated support agent on 120 bundled tickets, until its rate is known to ±3 points.

    \b
    Examples:
      passgrid demo
      passgrid demo --fast --seed 7 --format json
    """
    from passgrid.cli.live import launch
    from passgrid.core import campaign
    from passgrid.core.demo import agent, suite
    from passgrid.core.runner.plan import prepare

    flags = given(options)
    pace = [f"{agent.PACE_VARIABLE}=0"] if fast else []
    defaults = {"name": "support-desk", "grader": f"{suite.__name__}:grade", "jobs": 24}
    rule = {} if "attempts" in flags else {"attempts": 20, "precision": "3%"}
    simulated = {"python": f"{agent.__name__}:run", "env": [*pace, *options["env"]]}
    settings = campaign.load(None, defaults | rule | flags | {"agent": simulated})
    return launch(prepare(settings, suite.tasks()), simulated=True)
