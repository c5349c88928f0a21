"""Terminal-Bench 1's results.json."""

from __future__ import annotations

import re
from typing import Any

from passgrid.core.base.text import count, listing
from passgrid.core.input.chat.messages import table
from passgrid.core.input.files.json_stream import pieces
from passgrid.core.reading.importers.base import Batch, timed
from passgrid.core.vocabulary.events import Case, Outcome
from passgrid.core.vocabulary.steps import usage_from
from passgrid.core.vocabulary.values import as_text


def recognises(top: dict[str, Any]) -> bool:
    return table(top.get("results[]")).keys() >= {"task_id", "is_resolved"}


def read(batch: Batch) -> None:
    batch.tool = "Terminal-Bench"
    for name, value in pieces(batch.path):
        if name == "results[]":
            batch.add(_case(batch, table(value)))
    if ungraded := sum(case.outcome is Outcome.ERROR for case in batch.cases):
        batch.warnings.append(
            f"Terminal-Bench's own score counts {count(ungraded, 'ungraded trial')} as failed; "
            "that is the figure with every error as a failure."
        )


def _case(batch: Batch, trial: dict[str, Any]) -> Case:
    number = re.search(r"\.(\d{1,6})-of-\d+", as_text(trial.get("trial_name")))
    mode = as_text(trial.get("failure_mode")).replace("_", " ")
    missed = [
        test for test, result in table(trial.get("parser_results")).items() if result != "passed"
    ]
    counts = {side + "_tokens": trial.get(f"total_{side}_tokens") for side in ("input", "output")}
    case = Case(
        as_text(trial.get("task_id")),
        Outcome.ERROR,
        attempt=int(number[1]) if number else None,
        usage=usage_from(counts),
        mode="" if mode in ("unset", "none") else mode,
        reason=f"failed: {listing(missed)}" if missed else "",
        input=as_text(trial.get("instruction")),
    )
    return batch.scored(
        timed(case, trial.get("trial_started_at"), trial.get("trial_ended_at")),
        trial.get("is_resolved"),
    )
