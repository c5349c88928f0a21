"""Read tau2-bench's simulations, which are in the order in which they finished."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from msgspec.structs import replace

from passgrid.core.analysis.importers.base import Batch, moment, with_conversation
from passgrid.core.analysis.importers.conditions import describe
from passgrid.core.input.chat.messages import as_object, objects_in
from passgrid.core.input.files.json_stream import pieces, whole_if_readable
from passgrid.core.records import expected_calls
from passgrid.core.records.events import NO_USAGE, Case, Outcome
from passgrid.core.records.steps import amount, usage_from
from passgrid.core.records.values import as_text

_TELLING_INFO = {"agent_info", "user_info", "environment_info"}


def recognises(top: dict[str, Any]) -> bool:
    return "simulations" in top or as_object(top.get("info")).keys() >= _TELLING_INFO


def holds_simulations(folder: Path) -> bool:
    """Return whether this is the folder beside results.json that has a file for each simulation."""
    return folder.name == "simulations" and (folder.parent / "results.json").is_file()


def read(batch: Batch) -> None:
    batch.tool = "tau2-bench"
    fields: dict[str, dict[str, Any]] = {}  # Tasks come before their simulations.
    for name, value in pieces(batch.path, batch.warn):
        if name == "info":
            _describe(batch, as_object(value))
        elif name == "tasks[]":
            task = as_object(value)
            fields[as_text(task.get("id"))] = _expected_of(task)
        elif name == "simulations[]":
            case = _case(batch, as_object(value))
            batch.add(replace(case, fields=fields.get(case.task, {})))
    for file in () if batch.cases else sorted(batch.path.parent.glob("simulations/*.json")):
        if simulation := whole_if_readable(file, batch.warn):
            case = _case(batch, simulation)
            batch.add(replace(case, fields=fields.get(case.task, {})))
        else:
            batch.warn(f"The simulation {file.name} cannot be read.")


def _expected_of(task: dict[str, Any]) -> dict[str, Any]:
    actions = objects_in(as_object(task.get("evaluation_criteria")).get("actions"))
    of_agent = [_as_compared(action) for action in actions if action.get("requestor") != "user"]
    return expected_calls.as_fields(of_agent or None, arguments_key="arguments")


def _as_compared(action: dict[str, Any]) -> dict[str, Any]:
    """Keep only the arguments that `compare_args` lists, if it is there."""
    names = action.get("compare_args")
    if not isinstance(names, list):
        return action
    arguments = as_object(action.get("arguments"))
    return action | {"arguments": {name: arguments[name] for name in arguments if name in names}}


def _describe(batch: Batch, info: dict[str, Any]) -> None:
    agent = as_object(info.get("agent_info"))
    batch.agent = as_text(agent.get("llm"))
    batch.suite = as_text(as_object(info.get("environment_info")).get("domain_name"))
    batch.condition = describe(
        batch.agent,
        agent=agent.get("implementation"),
        llm_args=agent.get("llm_args"),
        user=as_object(info.get("user_info")).get("llm"),
    )


def _case(batch: Batch, run: dict[str, Any]) -> Case:
    ending = as_text(run.get("termination_reason"))
    rewards = as_object(run.get("reward_info"))
    case = Case(
        as_text(run.get("task_id")),
        Outcome.ERROR,
        attempt=amount(run.get("trial")),
        started=moment(run.get("start_time")),
        duration=amount(run.get("duration")),
    )
    case = with_conversation(case, objects_in(run.get("messages")))
    tokens = sum((step.usage for step in case.steps), NO_USAGE)
    case = replace(case, usage=tokens.unless_in(usage_from({"cost": run.get("agent_cost")})))
    if ending == "infrastructure_error" or rewards.get("reward") is None:
        return replace(case, mode="harness", reason=ending or "it has no reward")
    breakdown = as_object(rewards.get("reward_breakdown"))
    reasons = [f"{check} check failed" for check, reward in breakdown.items() if reward != 1]
    if ending not in ("user_stop", "agent_stop", ""):
        reasons.append(ending)
    return batch.scored(replace(case, reason="; ".join(reasons)), rewards["reward"])
