"""tau-bench: a list of trials."""

from __future__ import annotations

from typing import Any

from msgspec.structs import replace

from passgrid.core.input.chat.messages import objects, table
from passgrid.core.input.files.json_stream import pieces
from passgrid.core.reading.importers.base import Batch, with_conversation
from passgrid.core.vocabulary.events import Case, Outcome
from passgrid.core.vocabulary.steps import amount
from passgrid.core.vocabulary.values import as_text


def recognises(top: dict[str, Any]) -> bool:
    return table(top.get("[]")).keys() >= {"task_id", "reward", "traj"}


def read(batch: Batch) -> None:
    batch.tool = "tau-bench"
    for _, value in pieces(batch.path):
        trial = table(value)
        info = table(trial.get("info"))
        goal = as_text(table(info.get("task")).get("instruction"))
        case = Case(
            as_text(trial.get("task_id")),
            Outcome.ERROR,
            attempt=amount(trial.get("trial")),
            input=goal,
        )
        case = with_conversation(case, objects(trial.get("traj")))
        if info.get("error"):
            batch.add(replace(case, mode="harness", reason=as_text(info["error"])))
        else:
            batch.add(batch.scored(case, trial.get("reward")))
