"""Harbor's jobs: a folder for each trial, with its steps in ATIF."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from passgrid.core.base.text import count, listing
from passgrid.core.input.chat.messages import (
    Message,
    Reply,
    ToolCall,
    ToolResult,
    objects,
    table,
    text_of,
)
from passgrid.core.input.chat.transcript import NO_TOOLS, model_step, tool_step
from passgrid.core.input.files.json_stream import Broken, whole
from passgrid.core.reading.importers.base import Batch, timed
from passgrid.core.vocabulary.events import NO_USAGE, Case, Outcome, Step, StepKind
from passgrid.core.vocabulary.steps import amount, kept_text, usage_from
from passgrid.core.vocabulary.values import as_text


def recognises(top: dict[str, Any]) -> bool:
    return (
        "trial_name" in top and "task_name" in top and "agent_info" in top
    ) or "n_total_trials" in top


def is_job(folder: Path) -> bool:
    """A job's own name looks like a trial's, so the contents decide."""
    if "n_total_trials" in _if_readable(folder / "result.json"):
        return True
    first = next(folder.glob("*/result.json"), None)
    return first is not None and _if_readable(first).keys() >= {"trial_name", "task_name"}


def read(batch: Batch) -> None:
    """From a job's folder or its result.json, or from one trial's result.json."""
    path = batch.path
    batch.tool = "Harbor"
    if path.is_file() and "n_total_trials" not in whole(path):
        return batch.add(_case(batch, path))
    folder = path if path.is_dir() else path.parent
    job, config = (_if_readable(folder / name) for name in ("result.json", "config.json"))
    batch.name = as_text(config.get("job_name")) or folder.absolute().name
    batch.finished = bool(job.get("finished_at")) if job else None
    batch.planned_rounds = int(amount(config.get("n_attempts"), 10_000) or 0)
    lost = []
    for result in sorted(folder.glob("*/result.json")):
        try:
            status = result.stat()
            batch.cases.append(
                batch.keep(
                    partial(_case, batch, result), (result, status.st_mtime_ns, status.st_size)
                )
            )
        except (Broken, FileNotFoundError):
            lost.append(result.parent.name)
    if lost:
        batch.warnings.append(
            f"The result of {count(len(lost), 'trial')} cannot be read: {listing(lost, 3)}."
        )


def _if_readable(path: Path) -> dict[str, Any]:
    try:
        return whole(path)
    except (Broken, OSError):
        return {}


def _case(batch: Batch, path: Path) -> Case:
    result = whole(path)
    if not result.get("task_name"):
        raise Broken("it names no task")
    agent, problem = table(result.get("agent_info")), table(result.get("exception_info"))
    parts = [result] if result.get("agent_result") else objects(result.get("step_results"))
    names = {
        "input_tokens": "n_input_tokens",
        "output_tokens": "n_output_tokens",
        "cached_tokens": "n_cache_tokens",
        "cost": "cost_usd",
    }
    counts = (table(part.get("agent_result")) for part in parts)
    steps = [step for file in _trajectories(path.parent) for step in _steps(file)]
    case = Case(
        as_text(result["task_name"]),
        Outcome.ERROR,
        condition=" ".join(
            filter(
                None,
                [as_text(agent.get("name")), as_text(table(agent.get("model_info")).get("name"))],
            )
        ),
        usage=sum(
            (
                usage_from({ours: each.get(theirs) for ours, theirs in names.items()})
                for each in counts
            ),
            NO_USAGE,
        ),
        mode=as_text(problem.get("exception_type")),
        reason=as_text(problem.get("exception_message")),
        input=next((step.text for step in steps if step.name == "user"), ""),
        answer=next(
            (step.text for step in reversed(steps) if step.kind == StepKind.MODEL and step.text),
            None,
        ),
        steps=steps,
    )
    case = timed(case, result.get("started_at"), result.get("finished_at"))
    # A trial may have both an exception and a reward. With no reward it is ungraded, not zero.
    reward = batch.choose(table(table(result.get("verifier_result")).get("rewards")), "reward")
    if reward is None or result.get("reward_valid") is False:
        return replace(case, reason=case.reason or "it was not graded")
    return batch.scored(case, reward)


def _trajectories(trial: Path) -> list[Path]:
    folders = [trial / "agent", *sorted(trial.glob("steps/*/agent"))]
    names = ("trajectory.json", "trajectory.atif.jsonl")
    return [folder / name for folder in folders for name in names if os.path.isfile(folder / name)]


def _steps(file: Path) -> Iterator[Step]:
    seen = set()
    while file not in seen and file.is_file():
        seen.add(file)
        document = _version_two(file) if file.suffix == ".jsonl" else _if_readable(file)
        for place, step in enumerate(objects(document.get("steps"))):
            if not step.get("is_copied_context"):
                yield from (replace(each, message=place) for each in _one_step(step))
        # Only a neighbour: a file must not send the reader elsewhere on the disk.
        file = file.parent / Path(as_text(document.get("continued_trajectory_ref"))).name


def _version_two(file: Path) -> dict[str, Any]:
    steps = []
    with file.open("rb") as lines:
        for line in lines:
            try:
                row = table(json.loads(line))
            except (ValueError, RecursionError):
                continue
            steps += [table(row.get("step")) or row] if row.get("type") == "step" else []
    return {"steps": steps}


def _one_step(step: dict[str, Any]) -> Iterator[Step]:
    text = text_of(step.get("message", step.get("content")))
    if step.get("source", step.get("role")) in ("agent", "assistant"):
        usage = usage_from(table(step.get("metrics")))
        yield model_step(
            Reply(Message("assistant", text), as_text(step.get("model_name")), usage=usage),
            NO_TOOLS,
            None,
            None,
        )
    elif text:
        yield Step(StepKind.MESSAGE, as_text(step.get("source", step.get("role"))), kept_text(text))
    results = objects(table(step.get("observation")).get("results"))
    for call in objects(step.get("tool_calls")):
        own = [r for r in results if r.get("source_call_id") == call.get("tool_call_id")]
        results = [r for r in results if r not in own]
        returned = ToolResult("", "\n".join(text_of(r.get("content")) for r in own))
        yield tool_step(
            ToolCall("", as_text(call.get("function_name")), call.get("arguments")), returned, None
        )
    for action in objects(step.get("actions")):
        returned = ToolResult("", text_of(action.get("output")), bool(action.get("errored")))
        yield tool_step(
            ToolCall("", as_text(action.get("name")), action.get("arguments")), returned, None
        )
    for result in results:
        yield Step(StepKind.MESSAGE, "observation", kept_text(text_of(result.get("content"))))
