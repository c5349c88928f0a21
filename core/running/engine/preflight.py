"""Refuse, before a campaign starts, the mistakes that would waste it."""

from __future__ import annotations

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec

from passgrid.core.analysis.diagnosis.bounds import Rules
from passgrid.core.base.errors import PassgridError
from passgrid.core.base.stages import stage
from passgrid.core.input import placeholders
from passgrid.core.input.files.harbor_tasks import harbor_tasks_in
from passgrid.core.input.key_shapes import issued_key_in
from passgrid.core.input.secrets import Secrets
from passgrid.core.input.settings.schema import Settings
from passgrid.core.records.events import Outcome, Task
from passgrid.core.running.context.messages import TrialAction, TrialRequest, TrialResult
from passgrid.core.running.execution.executor import MachineExecutor, run_requests

_LONG_SECRET = 24


def check_machine(settings: Settings) -> None:
    if not os.path.isdir(settings.folder):
        raise PassgridError(
            "the campaign's folder is gone", "Restore it, or link to it.", file=settings.folder
        )


def check_harbor_tasks(settings: Settings) -> None:
    """Refuse Harbor's tasks without Harbor, since they need its containers and its tests."""
    if not (settings.tasks and harbor_tasks_in(Path(settings.tasks))):
        return
    for agent in settings.agents().values():
        hands_over_the_folder = {"path", "id"} & set(placeholders.names_in(agent.command))
        if not (agent.harbor or hands_over_the_folder):
            raise PassgridError(
                "these are Harbor's tasks, which run in its containers",
                "Name the agent with --harbor, as in --harbor '-a AGENT -m MODEL'.",
                file=settings.tasks,
            )


def check_tape(settings: Settings) -> None:
    are_models = all(agent.model for agent in settings.agents().values())
    if settings.tape and not are_models and settings.capture != "proxy":
        raise PassgridError(
            "--tape has no way to see this agent's model calls", "Add --capture proxy."
        )


def check_pace(settings: Settings) -> list[str]:
    """Return a caveat, if `--rpm` covers only a part."""
    agents = settings.agents().values()
    sees_requests = all(agent.model or agent.url or agent.a2a for agent in agents)
    if not settings.rpm or sees_requests or settings.capture == "proxy":
        return []
    if settings.judge.model or settings.user.model:
        return [
            "--rpm does not slow the agent's own model requests. For that, add --capture proxy."
        ]
    raise PassgridError(
        "--rpm has no way to see this agent's model requests", "Add --capture proxy."
    )


@stage("Starting the MCP servers")
def try_out_servers(settings: Settings, executor: MachineExecutor, task: Task) -> None:
    """Start each MCP server once, in a trial's surroundings, and call no model."""
    with_a_server = {
        (*agent.mcp_servers, *agent.mcp_headers.items()): name
        for name, agent in settings.agents().items()
        if agent.mcp
    }
    requests = [
        TrialRequest(task, 1, condition, 0, action=TrialAction.TRY_OUT)
        for condition in with_a_server.values()
    ]
    if not requests:
        return
    problems = []

    def on_result(request: TrialRequest, result: TrialResult) -> None:
        if result.verdict.outcome is Outcome.ERROR:
            problems.append(executor.results.secrets.mask(result.verdict.reason))

    with ThreadPoolExecutor(1) as thread:  # The caller's own thread may have an event loop.
        thread.submit(run_requests, executor, [requests], on_result, lambda notice: None).result()
    if problems:
        raise PassgridError(problems[0], "Check --mcp by running or calling the server yourself.")


def check_ids_hold_no_key(tasks: list[Task], secrets: Secrets) -> None:
    """Refuse an id that holds a key, since ids are not masked. A short secret may be a word."""
    long_secrets = [value for _, value in secrets.names_and_values() if len(value) >= _LONG_SECRET]
    ids = "\n".join(task.id for task in tasks)
    key = issued_key_in(ids) or next((value for value in long_secrets if value in ids), None)
    if key:
        raise PassgridError(
            f"a task's id holds {secrets.mask(key)}, and ids are recorded as they are",
            "Give the task another id.",
        )


def check_gates(settings: Settings) -> None:
    if settings.min_pass_all:
        k = settings.min_pass_all[0]
        if k > settings.attempts:
            raise PassgridError(
                f"--min-pass-all asks about {k} attempts, and -n allows {settings.attempts}",
                f"Give -n {k} or more.",
            )
    if settings.within_bounds:
        Rules.of(msgspec.to_builtins(settings)).check()
    if settings.race and len(settings.agents()) == 1:
        remedy = "Give --model more than once, or conditions in a campaign file."
        raise PassgridError("a race needs two conditions or more", remedy)
    if settings.race and (settings.rule.compares or settings.baseline):
        cause = "--race compares all conditions with each other, so it has no reference"
        raise PassgridError(cause, "Leave out --race, or the options that compare with one.")
    if settings.rule.compares and len(settings.agents()) == 1 and not settings.baseline:
        raise PassgridError(
            "there is nothing to compare with", "Give --baseline SOURCE, or several conditions."
        )


def check_sandbox(settings: Settings) -> None:
    """Refuse an option of the sandbox or the template that would have no effect."""
    for name in ("protect", "restore", "hide"):
        if set(getattr(settings, name)) - {"none"} and not settings.template:
            remedy = "Give --template the folder that holds those files."
            raise PassgridError(f"--{name} has no effect without --template", remedy)
    if settings.image and settings.sandbox != "auto":
        raise PassgridError("--image is a sandbox itself", "Leave out --sandbox.")
    if settings.share and not settings.wants_a_sandbox:
        raise PassgridError("--share has no effect without a sandbox", "Leave it out.")
    for path in settings.share:
        if not os.path.exists(path):
            raise PassgridError("there is nothing to share", "Create it first.", file=path)
