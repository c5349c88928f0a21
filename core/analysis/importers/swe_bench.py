"""Read SWE-bench's run reports, and any of mini-swe-agent's trajectories beside them."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from msgspec.structs import replace

from passgrid.core.analysis.importers.base import Batch, with_conversation
from passgrid.core.analysis.importers.conditions import describe
from passgrid.core.input.chat.messages import as_object, objects_in
from passgrid.core.input.files.json_stream import whole
from passgrid.core.input.files.rows import Broken, Warn
from passgrid.core.records.events import Case, Outcome
from passgrid.core.records.steps import usage_from
from passgrid.core.records.values import as_text

# Later lists win, since the one for infrastructure overlaps the others.
_LISTS = {
    "submitted_ids": (Outcome.ERROR, "it has no report"),
    "error_ids": (Outcome.ERROR, "it has no readable report"),
    "unresolved_ids": (Outcome.FAIL, "the tests do not pass"),
    "empty_patch_ids": (Outcome.FAIL, "the patch is empty"),
    "infra_failure_ids": (Outcome.ERROR, "the infrastructure failed"),
    "resolved_ids": (Outcome.PASS, ""),
}


def recognises(top: dict[str, Any]) -> bool:
    return "submitted_instances" in top or "submitted_ids" in top


def read(batch: Batch) -> None:
    batch.tool = "SWE-bench"
    # The report is named MODEL.RUN.json, with __ for a slash. Nothing in it names the model.
    batch.agent = batch.path.stem.rpartition(".")[0].replace("__", "/")
    batch.condition = describe(batch.agent)
    report = whole(batch.path, batch.warn)
    failure_reasons = as_object(report.get("failure_reasons"))
    trajectories = _trajectories(batch.path)
    for instance, (outcome, reason) in _verdicts(report).items():
        case = Case(
            instance,
            outcome,
            reason=as_text(failure_reasons.get(instance)) or reason,
            fields={"repository": instance.rpartition("-")[0]},
        )
        if instance in trajectories:
            case = _with_trajectory(case, trajectories[instance], batch.warn)
        batch.add(case)


def _verdicts(report: dict[str, Any]) -> dict[str, tuple[Outcome, str]]:
    """Return the outcome and the reason of each submitted instance."""
    verdicts = {}
    for name, verdict in _LISTS.items():
        if isinstance(report.get(name), list):
            for instance in report[name]:
                verdicts[as_text(instance)] = verdict
    if not isinstance(report.get("submitted_ids"), list):
        return verdicts
    return {instance: verdicts[instance] for instance in map(as_text, report["submitted_ids"])}


def _trajectories(report: Path) -> dict[str, Path]:
    """Find the trajectories in the folder named after the run, or else beside the report."""
    here = report.parent
    run = report.stem.rpartition(".")[2]
    searches = [(here / run, "*/*.traj.json")]
    has_other_reports = any(
        file != report and not file.name.endswith(".traj.json") for file in here.glob("*.*.json")
    )
    # With another run's report in the folder, there is no telling whose they are.
    if not has_other_reports:
        searches += [(here, "*/*.traj.json"), (here, "*.traj.json"), (here, "*/*/*.traj.json")]
    for folder, pattern in searches:
        files = list(folder.glob(pattern))
        by_instance = {file.name.removesuffix(".traj.json"): file for file in files}
        if files and len(by_instance) == len(files):
            return by_instance
    return {}


def _with_trajectory(case: Case, file: Path, warn: Warn) -> Case:
    try:
        trajectory = whole(file, warn)
    except Broken:
        return case
    info = as_object(trajectory.get("info"))
    case = replace(
        case,
        answer=as_text(info.get("submission")) or None,
        usage=usage_from({"cost": as_object(info.get("model_stats")).get("instance_cost")}),
    )
    exit_status = as_text(info.get("exit_status"))
    if exit_status != "Submitted":
        case = replace(case, mode=exit_status)
    messages = [
        message
        for message in objects_in(trajectory.get("messages"))
        if message.get("role") not in (None, "exit")
    ]
    return with_conversation(case, messages)
