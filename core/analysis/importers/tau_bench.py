"""Read tau-bench's list of trials."""

from __future__ import annotations

import re
from typing import Any

from msgspec.structs import replace

from passgrid.core.analysis.importers.base import Batch, with_conversation
from passgrid.core.analysis.importers.conditions import describe
from passgrid.core.base.regexes import lazy_regex
from passgrid.core.base.text import listing
from passgrid.core.input.chat.messages import as_object, objects_in
from passgrid.core.input.files.json_stream import pieces
from passgrid.core.records import expected_calls
from passgrid.core.records.events import Case, Outcome
from passgrid.core.records.steps import amount
from passgrid.core.records.values import as_text

# Only its name says what a file ran: as the benchmark writes it, or as its authors publish it.
_FILE_NAMES = (
    lazy_regex(r"(?P<agent>.+)_range_\d+--?\d+_(?P<user>user.*)_\d+"),
    lazy_regex(r"(?P<agent>.+)-(airline|retail)"),
)
_POLICY_TITLE = lazy_regex(r"# (\w+) agent policy", re.IGNORECASE)


def recognises(top: dict[str, Any]) -> bool:
    return as_object(top.get("[]")).keys() >= {"task_id", "reward", "traj"}


def read(batch: Batch) -> None:
    batch.tool = "tau-bench"
    for pattern in _FILE_NAMES:
        if name := pattern.fullmatch(batch.path.stem):
            batch.agent = name["agent"]
            batch.condition = describe(batch.agent, user=name.groupdict().get("user"))
    for _, value in pieces(batch.path, batch.warn):
        trial = as_object(value)
        batch.suite = batch.suite or _domain(trial)
        batch.add(_case(batch, trial))


def _domain(trial: dict[str, Any]) -> str:
    """Return the domain from the system prompt's title, as each numbers its tasks from 0."""
    for message in objects_in(trial.get("traj"))[:1]:
        if title := _POLICY_TITLE.match(as_text(message.get("content"))):
            return title[1].lower()
    return ""


def _case(batch: Batch, trial: dict[str, Any]) -> Case:
    info = as_object(trial.get("info"))
    task = as_object(info.get("task"))
    case = Case(
        as_text(trial.get("task_id")),
        Outcome.ERROR,
        attempt=amount(trial.get("trial")),
        input=as_text(task.get("instruction")),
        fields=expected_calls.as_fields(task.get("actions"), arguments_key="kwargs"),
    )
    case = with_conversation(case, objects_in(trial.get("traj")))
    if info.get("error"):
        return replace(case, mode="harness", reason=as_text(info["error"]))
    return batch.scored(replace(case, reason=_unsaid(info)), trial.get("reward"))


def _unsaid(info: dict[str, Any]) -> str:
    """Name the values that the task wanted in the agent's replies, and that they lack."""
    checked = as_object(as_object(info.get("reward_info")).get("info"))
    missing = [f"'{text}'" for text, said in as_object(checked.get("outputs")).items() if not said]
    return f"its replies lack {listing(missing)}" if missing else ""
