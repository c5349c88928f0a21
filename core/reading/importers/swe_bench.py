"""SWE-bench's run reports, with mini-swe-agent's trajectories where they lie beside them."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from msgspec.structs import replace

from passgrid.core.input.chat.messages import objects, table
from passgrid.core.input.files.json_stream import Broken, whole
from passgrid.core.reading.importers.base import Batch, with_conversation
from passgrid.core.vocabulary.events import Case, Outcome
from passgrid.core.vocabulary.steps import usage_from
from passgrid.core.vocabulary.values import as_text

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
    batch.tool, report = "SWE-bench", whole(batch.path)
    lists = {name: ids for name in _LISTS if isinstance(ids := report.get(name), list)}
    verdicts = {as_text(each): _LISTS[name] for name, ids in lists.items() for each in ids}
    submitted = set(map(as_text, lists.get("submitted_ids", verdicts)))
    trajectories = _trajectories(batch.path)
    for instance, (outcome, reason) in verdicts.items():
        if instance in submitted:
            reason = as_text(table(report.get("failure_reasons")).get(instance)) or reason
            case = Case(
                instance, outcome, reason=reason, fields={"repository": instance.rpartition("-")[0]}
            )
            batch.add(
                _with_trajectory(case, trajectories[instance]) if instance in trajectories else case
            )


def _trajectories(report: Path) -> dict[str, Path]:
    """Beside the report, or in the folder beside it that is named after its run."""
    here, run = report.parent, report.stem.rpartition(".")[2]
    others = [
        each
        for each in here.glob("*.*.json")
        if each != report and not each.name.endswith(".traj.json")
    ]
    patterns = [(here / run, "*/*.traj.json")]
    # With another run's report in the folder, there is no telling whose they are.
    patterns += (
        []
        if others
        else [(here, "*/*.traj.json"), (here, "*.traj.json"), (here, "*/*/*.traj.json")]
    )
    for folder, pattern in patterns:
        files = list(folder.glob(pattern))
        found = {file.name.removesuffix(".traj.json"): file for file in files}
        if files and len(found) == len(files):
            return found
    return {}


def _with_trajectory(case: Case, file: Path) -> Case:
    try:
        trajectory = whole(file)
    except Broken:
        return case
    info = table(trajectory.get("info"))
    messages = [
        m for m in objects(trajectory.get("messages")) if m.get("role") not in (None, "exit")
    ]
    ending = as_text(info.get("exit_status"))
    return replace(
        with_conversation(replace(case, answer=as_text(info.get("submission")) or None), messages),
        usage=usage_from({"cost": table(info.get("model_stats")).get("instance_cost")}),
        mode="" if ending == "Submitted" else ending,
    )
