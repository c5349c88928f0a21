from __future__ import annotations

from typing import Any

import click

from passgrid.cli.numpy_start import load_numpy
from passgrid.cli.options import SectionedCommand, campaign_options, given

_NOT_FOR_THE_DEMO = (
    *("tasks", "python", "url", "a2a", "capture", "tools", "body", "answer_path", "idempotent"),
    *("grader", "check", "rubric", "judge_model", "judge_base_url", "pass_score", "in_scratch"),
    *("dask", "results", "scorer", "threshold", "task_column", "attempt_column", "outcome_column"),
)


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
      passgrid demo --disturb
      passgrid demo --fast --seed 7 --format json
      passgrid demo --model my-model --base-url http://127.0.0.1:8080/v1 --limit 10
    """
    from passgrid.cli.screen_process import ScreenProcess

    screen = ScreenProcess.if_likely(options)
    load_numpy()
    from passgrid.cli.live import launch
    from passgrid.core.demo import agent, suite
    from passgrid.core.input.settings import campaign
    from passgrid.core.running.runner.plan import prepare

    flags = given(options)
    chosen = flags.get("agent", {})
    defaults: dict[str, Any] = {"name": "support-desk", "grader": f"{suite.__name__}:grade"}
    if simulated := "model" not in chosen:
        pace = [f"{agent.PACE_VARIABLE}=0"] if fast else []
        chosen |= {"python": f"{agent.__name__}:run", "env": [*pace, *options["env"]]}
        defaults["jobs"] = 24
    else:
        chosen = {"tools": f"{suite.__name__}:TicketDesk", "system": suite.SYSTEM_PROMPT, **chosen}
    rule = {} if "attempts" in flags or not simulated else {"attempts": 20, "precision": "3%"}
    if simulated and (flags.get("disturb") or flags.get("fault")):
        rule, defaults["jobs"] = {"attempts": 6} | ({} if "only" in flags else {"limit": 60}), 96
    settings = campaign.load(None, defaults | rule | flags | {"agent": chosen})
    return launch(prepare(settings, suite.tasks()), screen, simulated=simulated)
