"""`passgrid demo` runs the bundled tickets on a simulated agent, or on a model."""

from __future__ import annotations

from typing import Any

import click

from passgrid.cli.numpy_start import load_numpy
from passgrid.cli.options import SectionedCommand, given, named_options

# The demo brings its own tasks, tools and grader, so it offers no flag that would replace those.
_SETTINGS = """
    limit sample only exclude quarantine flaky_in dry_run
    model env isolate timeout base_url provider api_key_env header temperature top_p
    max_output_tokens extra system prompt json_actions max_steps request_timeout rpm
    error_exit error_pattern retries template setup teardown keep no_overlap
    attempts jobs precision min_attempts interval confidence seed keep_going
    min_rate min_task_rate min_pass_all
    condition race baseline fail_if_worse require_within until_decided difference_precision
    disturb fault variance tape reflect regrade
    forbid require_order max_calls needs_approval handoff within_bounds mode
    max_cost max_tokens max_time name label record display format detach on_end no_notify
"""


@named_options(*_SETTINGS.split())
@click.command(
    "demo",
    cls=SectionedCommand,
    short_help="Watch a campaign on a simulated agent. No key, no network.",
)
@click.option("--fast", is_flag=True, help="Skip the simulated agent's pauses.")
def command(fast: bool, **options: Any) -> int:
    """Run a simulated support agent on 120 bundled tickets, until its rate is known to ±3 points.

    With --race, five simulated agents of different skill, price and speed compete.

    \b
    Examples:
      passgrid demo
      passgrid demo --race
      passgrid demo --disturb
      passgrid demo --tape
      passgrid demo --fast --seed 7 --format json
      passgrid demo --model my-model --base-url http://127.0.0.1:8080/v1 --limit 10
    """
    from passgrid.cli.screen_process import ScreenProcess

    # The screen starts first, so that it loads while this process does.
    screen = ScreenProcess.if_likely(options)
    load_numpy()
    from passgrid.cli.live_campaign import launch
    from passgrid.core.demo import suite
    from passgrid.core.input.datasets.reading import Suite
    from passgrid.core.input.settings import campaign
    from passgrid.core.running.engine.plan import prepare

    flags = given(options)
    values = {"name": "support-desk", "grader": f"{suite.__name__}:grade"}
    simulated = "model" not in flags
    if simulated and "tape" not in flags:
        values |= _for_simulated_agent(flags, fast)
    else:
        values |= {"tools": f"{suite.__name__}:TicketDesk", "system": suite.SYSTEM_PROMPT}
        values |= _for_simulated_model(flags, fast) if simulated else flags
    settings = campaign.load(None, values)
    return launch(prepare(settings, Suite(suite.tasks())), screen, simulated=simulated)


def _for_simulated_agent(flags: dict[str, Any], fast: bool) -> dict[str, Any]:
    """Return the flags, over the defaults for the simulated agent."""
    from passgrid.core.demo import agent

    values: dict[str, Any] = {"python": f"{agent.__name__}:run", "jobs": 24}
    if "disturb" in flags or "fault" in flags:
        # Each fault adds a condition, so run fewer rounds and tickets, and more at once.
        values |= {"attempts": 6, "jobs": 96}
        if "only" not in flags:
            values["limit"] = 60
    elif "race" in flags:
        values |= {"conditions": {name: {} for name in agent.RACERS}, "attempts": 8, "jobs": 32}
        if "only" not in flags:
            values["limit"] = 40
    elif "attempts" not in flags:
        values |= {"attempts": 20, "precision": "3%"}
    return values | _with_pace(flags, fast)


def _for_simulated_model(flags: dict[str, Any], fast: bool) -> dict[str, Any]:
    """Return the settings for --tape, which needs a model. The simulated agent has none."""
    from passgrid.core.demo import model
    from passgrid.core.running.providers.client import DEMO_ADDRESS

    values: dict[str, Any] = {"model": model.NAME, "base_url": DEMO_ADDRESS, "provider": "openai"}
    values |= {"jobs": 24, "attempts": 8}
    if "only" not in flags:
        values["limit"] = 30
    return values | _with_pace(flags, fast)


def _with_pace(flags: dict[str, Any], fast: bool) -> dict[str, Any]:
    from passgrid.core.demo.agent import PACE_VARIABLE

    if not fast:
        return flags
    return flags | {"env": [f"{PACE_VARIABLE}=0", *flags.get("env", ())]}
