"""Read Harbor's jobs, which have a folder for each trial and its steps in ATIF."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from passgrid.core.analysis.importers import failed_checks
from passgrid.core.analysis.importers.base import Batch, timed
from passgrid.core.analysis.importers.conditions import describe
from passgrid.core.base.text import count, listing
from passgrid.core.input.chat.messages import (
    Message,
    Reply,
    ToolCall,
    ToolResult,
    as_object,
    objects_in,
    text_of,
)
from passgrid.core.input.chat.transcript import NO_TOOLS, model_step, tool_step
from passgrid.core.input.files.decoding import ignore_warning, stream_text
from passgrid.core.input.files.json_stream import whole, whole_if_readable
from passgrid.core.input.files.rows import Broken, Warn
from passgrid.core.records.events import NO_USAGE, Case, Outcome, Step, StepKind, Usage
from passgrid.core.records.steps import amount, gap, json_or_text, kept_text, usage_from
from passgrid.core.records.values import as_text

_TRAJECTORY_NAMES = ("trajectory.json", "trajectory.atif.jsonl")
# Any other exception that leaves a trial without a reward is the environment's or a provider's.
_AGENTS_OWN_FAILURES = (
    "AgentTimeoutError",
    "NonZeroAgentExitCodeError",
    "ContextLengthExceededError",
    "ContextWindowExceededError",
    "OutputLengthExceededError",
    "OutputTokenExceededError",
    "AgentSafetyRefusalError",
    "ContentPolicyViolationError",
    "VerifierTimeoutError",  # The tests run the agent's work, which may never return.
)


def recognises(top: dict[str, Any]) -> bool:
    is_trial = top.keys() >= {"trial_name", "task_name", "agent_info"}
    return is_trial or "n_total_trials" in top


def is_job(folder: Path) -> bool:
    """Return whether a folder is a job. Its name looks like a trial's, so its contents decide."""
    if "n_total_trials" in whole_if_readable(folder / "result.json", ignore_warning):
        return True
    first_trial = next(folder.glob("*/result.json"), None)
    if first_trial is None:
        return False
    return whole_if_readable(first_trial, ignore_warning).keys() >= {"trial_name", "task_name"}


def read(batch: Batch) -> None:
    """Read a job's folder or its result.json, or one trial's result.json."""
    path = batch.path
    batch.tool = "Harbor"
    if path.is_dir():
        _read_job(batch, path)
    elif "n_total_trials" in whole(path, ignore_warning):
        _read_job(batch, path.parent)
    else:
        batch.add(_case(batch, path))


def _read_job(batch: Batch, folder: Path) -> None:
    job = whole_if_readable(folder / "result.json", batch.warn)
    config = whole_if_readable(folder / "config.json", batch.warn)
    batch.name = as_text(config.get("job_name")) or folder.absolute().name
    if job:
        batch.finished = bool(job.get("finished_at"))
    batch.planned_rounds = int(amount(config.get("n_attempts"), 10_000) or 0)
    unreadable = []
    for file in sorted(folder.glob("*/result.json")):
        try:
            status = file.stat()
            key = (file, status.st_mtime_ns, status.st_size)
            batch.add_cached(key, partial(_case, batch, file))
        except (Broken, FileNotFoundError):
            unreadable.append(file.parent.name)
    if unreadable:
        trials = count(len(unreadable), "trial")
        batch.warnings.append(f"The result of {trials} cannot be read: {listing(unreadable, 3)}.")


def _case(batch: Batch, path: Path) -> Case:
    result = whole(path, batch.warn)
    if not result.get("task_name"):
        raise Broken("it names no task")
    exception = as_object(result.get("exception_info"))
    steps = [
        step for file in _trajectories(path.parent) for step in _steps(file, batch.warn, set())
    ]
    model_texts = (
        step.text for step in reversed(steps) if step.kind == StepKind.MODEL and not step.agent
    )
    case = Case(
        as_text(result["task_name"]),
        Outcome.ERROR,
        condition=_condition(result),
        usage=_usage(result),
        mode=as_text(exception.get("exception_type")),
        reason=as_text(exception.get("exception_message")),
        input=next((step.text for step in steps if step.name == "user"), ""),
        answer=next(filter(None, model_texts), None),
        steps=steps,
    )
    case = timed(case, result.get("started_at"), result.get("finished_at"))
    # A trial may have both an exception and a reward.
    rewards = as_object(as_object(result.get("verifier_result")).get("rewards"))
    reward = batch.deciding_score(rewards, usual="reward")
    # The commands that install an agent fail with the same exception as the agent itself.
    has_begun = result.get("agent_execution", True) or result.get("step_results")
    if reward is None and has_begun and case.mode in _AGENTS_OWN_FAILURES:
        return replace(case, outcome=Outcome.FAIL)
    if reward is None or result.get("reward_valid") is False:
        return replace(case, reason=case.reason or "it was not graded")
    return _with_failed_checks(batch.scored(case, reward), path.parent / "verifier")


def _with_failed_checks(case: Case, verifier: Path) -> Case:
    if case.outcome is not Outcome.FAIL:
        return case
    names = failed_checks.in_reports([verifier / "ctrf.json", *sorted(verifier.glob("*.xml"))])
    if not names:
        return case
    reason = "; ".join(filter(None, [case.reason, f"failed {listing(names, 5)}"]))
    return replace(case, failed_checks=names, reason=reason)


def _condition(result: dict[str, Any]) -> str:
    agent = as_object(result.get("agent_info"))
    model = as_object(agent.get("model_info"))
    config = as_object(as_object(result.get("config")).get("agent"))
    names = [as_text(agent.get("name")), as_text(model.get("name"))]
    version = agent.get("version")
    return describe(
        " ".join(name for name in names if name),
        version=None if version == "unknown" else version,  # A failed set-up leaves it unknown.
        provider=model.get("provider"),
        kwargs=config.get("kwargs"),
    )


def _usage(result: dict[str, Any]) -> Usage:
    """Return the trial's own figures, or the sum of its stages'."""
    stages = [result] if result.get("agent_result") else objects_in(result.get("step_results"))
    total = NO_USAGE
    for stage in stages:
        counts = as_object(stage.get("agent_result"))
        total += usage_from(
            {
                "input_tokens": counts.get("n_input_tokens"),
                "output_tokens": counts.get("n_output_tokens"),
                "cached_tokens": counts.get("n_cache_tokens"),
                "cost": counts.get("cost_usd"),
            }
        )
    return total


def _trajectories(trial: Path) -> list[Path]:
    folders = [trial / "agent", *sorted(trial.glob("steps/*/agent"))]
    files = [folder / name for folder in folders for name in _TRAJECTORY_NAMES]
    return [file for file in files if os.path.isfile(file)]


def _steps(file: Path, warn: Warn, seen: set[Path]) -> Iterator[Step]:
    """Yield the steps of a trajectory, of its subagents, and of the files that continue it."""
    while file not in seen and file.is_file():
        seen.add(file)
        if file.suffix == ".jsonl":
            document = {"steps": _turns_in_lines(file, warn)}
        else:
            document = whole_if_readable(file, warn)
        if not document:
            yield gap(f"the trajectory {file.name} cannot be read")
        yield from _steps_in(document, file.parent, warn, seen)
        # Only a neighbour is read, as a file must not send the reader elsewhere on the disk.
        file = file.parent / Path(as_text(document.get("continued_trajectory_ref"))).name


def _steps_in(
    document: dict[str, Any], folder: Path, warn: Warn, seen: set[Path]
) -> Iterator[Step]:
    """Yield the steps. A subagent's follow the turn that refers to it, or else come last."""
    embedded = objects_in(document.get("subagent_trajectories"))
    waiting = {
        as_text(each.get("trajectory_id")) or str(n): each for n, each in enumerate(embedded)
    }
    known = set(waiting)

    def of_subagent(trajectory: dict[str, Any]) -> Iterator[Step]:
        name = as_text(as_object(trajectory.get("agent")).get("name"))
        return _credited_to_subagent(_steps_in(trajectory, folder, warn, seen), name)

    for index, turn in enumerate(objects_in(document.get("steps"))):
        if turn.get("is_copied_context"):
            continue
        steps = list(_steps_of_turn(turn))
        for result in objects_in(as_object(turn.get("observation")).get("results")):
            for reference in objects_in(result.get("subagent_trajectory_ref")):
                key = as_text(reference.get("trajectory_id"))
                file = folder / Path(as_text(reference.get("trajectory_path"))).name
                if key in known:
                    steps += of_subagent(waiting.pop(key, {}))
                elif os.path.isfile(file):
                    steps += _credited_to_subagent(_steps(file, warn, seen), file.stem)
                else:
                    steps.append(gap("a subagent's trajectory is missing"))
        yield from (replace(step, message=index) for step in steps)
    for trajectory in waiting.values():
        yield from of_subagent(trajectory)


def _credited_to_subagent(steps: Iterator[Step], name: str) -> Iterator[Step]:
    for step in steps:
        if step.name == "user":  # It is the parent's message, and so no user's approval.
            step = replace(step, name="parent")
        yield replace(step, agent=step.agent or name or "subagent")


def _turns_in_lines(file: Path, warn: Warn) -> list[dict[str, Any]]:
    """Read version 2 of ATIF, which is JSON Lines. Damaged lines are passed over."""
    try:
        text = "".join(stream_text(file, warn))
    except Broken:
        return []
    turns = []
    for line in text.split("\n"):
        row = as_object(json_or_text(line))
        if row.get("type") == "step":
            turns.append(as_object(row.get("step")) or row)
    return turns


def _steps_of_turn(turn: dict[str, Any]) -> Iterator[Step]:
    """Split what ATIF calls a step into a message, its tool calls and its other observations."""
    text = text_of(turn.get("message", turn.get("content")))
    source = turn.get("source", turn.get("role"))
    if source in ("agent", "assistant"):
        usage = usage_from(as_object(turn.get("metrics")))
        reply = Reply(Message("assistant", text), as_text(turn.get("model_name")), usage=usage)
        yield model_step(reply, NO_TOOLS, None, None)
    elif text:
        yield Step(StepKind.MESSAGE, as_text(source), kept_text(text))
    calls = objects_in(turn.get("tool_calls"))
    results = objects_in(as_object(turn.get("observation")).get("results"))
    outputs, unclaimed = _outputs_of(calls, results)
    for call, texts in zip(calls, outputs, strict=True):
        tool_call = ToolCall("", as_text(call.get("function_name")), call.get("arguments"))
        yield tool_step(tool_call, ToolResult("", "\n".join(texts)), None)
    for action in objects_in(turn.get("actions")):
        tool_call = ToolCall("", as_text(action.get("name")), action.get("arguments"))
        tool_result = ToolResult("", text_of(action.get("output")), bool(action.get("errored")))
        yield tool_step(tool_call, tool_result, None)
    for text in unclaimed:
        yield Step(StepKind.MESSAGE, "observation", kept_text(text))


def _outputs_of(
    calls: list[dict[str, Any]], results: list[dict[str, Any]]
) -> tuple[list[list[str]], list[str]]:
    """Return the texts of each call's results, and those that answer no call.

    Some servers give every call one id. Such calls get a result each, and the last gets the rest.
    """
    outputs: list[list[str]] = [[] for _ in calls]
    waiting: defaultdict[str, list[list[str]]] = defaultdict(list)
    for call, output in zip(reversed(calls), reversed(outputs), strict=True):
        waiting[as_text(call.get("tool_call_id"))].append(output)
    unclaimed: list[str] = []
    for result in results:
        stack = waiting.get(as_text(result.get("source_call_id")), [unclaimed])
        stack[-1].append(text_of(result.get("content")))
        if len(stack) > 1:
            stack.pop()
    return outputs, unclaimed
