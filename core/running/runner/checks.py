"""Mistakes that would waste a campaign, caught before anything is spent."""

from __future__ import annotations

import os
from collections.abc import Mapping

import msgspec

from passgrid.core.base.errors import PassgridError, suggest
from passgrid.core.base.text import count, listing, name_key, one_line
from passgrid.core.input import placeholders
from passgrid.core.input.prices import price_of
from passgrid.core.input.settings.schema import Settings
from passgrid.core.input.tasks import STANDARD_FIELDS
from passgrid.core.reading.diagnosis.bounds import Rules
from passgrid.core.running.agents.base import Agent
from passgrid.core.running.execution.local import NOTHING_TO_GRADE_BY, LocalExecutor
from passgrid.core.vocabulary.events import Task


def check_decisions(settings: Settings) -> None:
    agents = settings.agents().values()
    if settings.within_bounds:
        Rules.of(msgspec.to_builtins(settings)).check()
    if settings.rule.compares and len(agents) == 1 and not settings.baseline:
        raise PassgridError(
            "there is nothing to compare with", "Give --baseline SOURCE, or several conditions."
        )
    if (settings.max_cost or settings.max_tokens) and any(agent.a2a for agent in agents):
        raise PassgridError(
            "the cap cannot be enforced, since A2A reports no usage", "Use --max-time or -n."
        )
    for model in filter(None, [settings.judge.model, *(agent.model for agent in agents)]):
        if settings.max_cost and not price_of(settings.prices, model):
            raise PassgridError(
                f"--max-cost cannot be enforced, since {model} has no price",
                f'Add [prices."{model}"] to the campaign file, or use --max-tokens.',
            )


def check_folders(settings: Settings) -> None:
    if not os.path.isdir(settings.folder):
        raise PassgridError(
            "the campaign's folder is gone", "Restore it, or link to it.", file=settings.folder
        )
    if settings.template and not os.path.isdir(settings.template):
        raise PassgridError(
            "the template is not a folder", "Give --template a folder.", file=settings.template
        )


def check_conditions(settings: Settings, agents: Mapping[str, Agent]) -> None:
    for name, agent in settings.agents().items():
        unseen = [key for key, value in agent.env.items() if os.environ.get(key) != value]
        if agent.python and unseen and not agents[name].reads_any_field:
            raise PassgridError(
                f"the condition '{name}' sets {listing(unseen)}, which a Python agent cannot see "
                "in os.environ, since all conditions share one process",
                "Give the agent a `trial` parameter, and read trial.env.",
            )


def check_faults(settings: Settings, agents: Mapping[str, Agent]) -> None:
    for name, agent in settings.agents().items():
        takes_trial = agent.python and agents[name].reads_any_field
        reachable = agent.tools or takes_trial or settings.capture == "proxy"
        if agent.faults and not reachable:
            raise PassgridError(
                "faults go into tool results, and passgrid cannot reach this agent's",
                "Use --capture proxy, --model with --tools, or trial.tool() in a Python agent.",
            )


def check_fields(agent: Agent, suite: list[Task], has_suite: bool) -> list[str]:
    """An agent that never gets its input would fail every trial, at full price."""
    named = {name_key(name): name for name in agent.fields}
    if not has_suite:
        if "input" in named and not agent.judges_itself:
            raise PassgridError("the agent has no input", "Give it tasks with --tasks FILE.")
        return []
    columns = list(dict.fromkeys(name for task in suite for name in task.fields))
    keys = {name_key(name) for name in columns}
    if not any(task.input for task in suite) and not agent.reads_any_field:
        has_ids = any(task.id != str(number) for number, task in enumerate(suite, 1))
        if "input" in named or (columns and not has_ids and not keys & named.keys()):
            seen = [*(["id"] * has_ids), *columns]
            seen += ["expected"] * any(task.expected is not None for task in suite)
            raise PassgridError(
                f"no task has an input; the columns seen are: {listing(seen, 20) or 'id'}",
                "Name one of them input, or put it in the command as {column}.",
                line=1,
            )
        if columns and not keys & named.keys():
            return [f"No task has an input, and the command names none of: {listing(columns)}."]
    blank = [task.id for task in suite if not task.input.strip()]
    has_expected = any(task.expected is not None for task in suite)
    if blank and (len(blank) < len(suite) or (has_expected and not named)):
        return [f"The input is empty for {count(len(blank), 'task')}: {listing(blank, 4)}."]
    known = keys | {*placeholders.BUILT_IN, *STANDARD_FIELDS, *suite[0].aliases}
    return [
        f"{{{name}}} names no task field, so it stays as it is. {hint.strip()}"
        for key, name in named.items()
        if key not in known and (hint := suggest(key, known))
    ]


def check_grading(executor: LocalExecutor, tasks: list[Task]) -> list[str]:
    ungraded = [task.id for task in tasks if task.id not in executor.graded]
    if ungraded and not all(agent.judges_itself for agent in executor.agents.values()):
        which = f"the task '{one_line(ungraded[0])}' has" if executor.graded else "the tasks have"
        raise PassgridError(
            f"{which} no expected answer", NOTHING_TO_GRADE_BY, file=executor.settings.tasks
        )
    if ungraded and executor.graded:
        return [
            f"No answer is expected of {count(len(ungraded), 'task')} ({listing(ungraded, 4)}), "
            "so any clean exit passes there."
        ]
    named = {name_key(name) for agent in executor.agents.values() for name in agent.fields}
    unused = [name for name in tasks[0].fields if name_key(name) not in named]
    if ungraded and unused and all(agent.command for agent in executor.settings.agents().values()):
        return [
            f"Only the exit code is graded. If one of {listing(unused)} holds the right answer, "
            "name that column expected."
        ]
    return []
