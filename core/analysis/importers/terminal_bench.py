"""Read Terminal-Bench 1's results.json."""

from __future__ import annotations

import re
from typing import Any

from msgspec.structs import replace

from passgrid.core.analysis.importers.base import Batch, timed
from passgrid.core.analysis.importers.conditions import describe
from passgrid.core.base.text import count, listing
from passgrid.core.input.chat.messages import as_object
from passgrid.core.input.files.json_stream import pieces, whole_if_readable
from passgrid.core.records.events import Case, Outcome
from passgrid.core.records.steps import usage_from
from passgrid.core.records.values import as_text

_AGENTS_OWN_FAILURES = (
    "agent_timeout",
    "test_timeout",  # The tests run the agent's work, which may never return.
    "context_length_exceeded",
    "output_length_exceeded",
    "fatal_llm_parse_error",
)


def recognises(top: dict[str, Any]) -> bool:
    return as_object(top.get("results[]")).keys() >= {"task_id", "is_resolved"}


def read(batch: Batch) -> None:
    batch.tool = "Terminal-Bench"
    run = whole_if_readable(batch.path.with_name("run_metadata.json"), batch.warn)
    names = [as_text(run.get("agent_name")), as_text(run.get("model_name"))]
    batch.agent = " ".join(name for name in names if name)
    batch.condition = describe(
        batch.agent, kwargs=as_object(run.get("agent_kwargs")) if run else None
    )
    for name, value in pieces(batch.path, batch.warn):
        if name == "results[]":
            batch.add(_case(batch, as_object(value)))
    if ungraded := sum(case.outcome is Outcome.ERROR for case in batch.cases):
        batch.warnings.append(
            f"Terminal-Bench's own score counts {count(ungraded, 'ungraded trial')} as failed; "
            "that is the figure with every error as a failure."
        )


def _case(batch: Batch, trial: dict[str, Any]) -> Case:
    counts = {
        "input_tokens": trial.get("total_input_tokens"),
        "output_tokens": trial.get("total_output_tokens"),
    }
    case = Case(
        as_text(trial.get("task_id")),
        Outcome.ERROR,
        attempt=_attempt(trial),
        usage=usage_from(counts),
        mode=_mode(trial),
        reason=_reason(trial),
        input=as_text(trial.get("instruction")),
    )
    case = timed(case, trial.get("trial_started_at"), trial.get("trial_ended_at"))
    if trial.get("is_resolved") is None and trial.get("failure_mode") in _AGENTS_OWN_FAILURES:
        return replace(case, outcome=Outcome.FAIL)
    return batch.scored(case, trial.get("is_resolved"))


def _attempt(trial: dict[str, Any]) -> int | None:
    match = re.search(r"\.(\d{1,6})-of-\d+", as_text(trial.get("trial_name")))
    return int(match[1]) if match else None


def _mode(trial: dict[str, Any]) -> str:
    mode = as_text(trial.get("failure_mode"))
    return "" if mode in ("unset", "none") else mode.replace("_", " ")


def _reason(trial: dict[str, Any]) -> str:
    results = as_object(trial.get("parser_results"))
    failed = [test for test, result in results.items() if result != "passed"]
    return f"failed: {listing(failed)}" if failed else ""
