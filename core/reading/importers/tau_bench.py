"""tau-bench: a list of trials."""

from __future__ import annotations

from typing import Any

from msgspec.structs import replace

from passgrid.core.input.chat.messages import as_object, objects_in
from passgrid.core.input.files.json_stream import pieces
from passgrid.core.reading.importers.base import Batch, with_conversation
from passgrid.core.vocabulary.events import Case, Outcome
from passgrid.core.vocabulary.steps import amount
from passgrid.core.vocabulary.values import as_text


def recognises(top: dict[str, Any]) -> bool:
    return as_object(top.get("[]")).keys() >= {"task_id", "reward", "traj"}


def read(batch: Batch) -> None:
    batch.tool = "tau-bench"
    for _, value in pieces(batch.path, batch.warn):
        batch.add(_case(batch, as_object(value)))


def _case(batch: Batch, trial: dict[str, Any]) -> Case:
    info = as_object(trial.get("info"))
    case = Case(
        as_text(trial.get("task_id")),
        Outcome.ERROR,
        attempt=amount(trial.get("trial")),
        input=as_text(as_object(info.get("task")).get("instruction")),
    )
    case = with_conversation(case, objects_in(trial.get("traj")))
    if info.get("error"):
        return replace(case, mode="harness", reason=as_text(info["error"]))
    return batch.scored(case, trial.get("reward"))
