"""One trial of a recorded campaign, run again for debugging."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from passgrid.core.base.errors import PassgridError, suggest
from passgrid.core.base.seeds import trial_seed
from passgrid.core.base.text import listing
from passgrid.core.reading.recording.reader import Recording
from passgrid.core.running.execution.local import run_requests
from passgrid.core.running.runner.resume import replan
from passgrid.core.running.trial.messages import (
    Concluded,
    Noticed,
    TrialRequest,
    TrialResult,
    TrialUpdate,
)
from passgrid.core.running.trial.verdict import Verdict
from passgrid.core.vocabulary.events import TrialDetail

_JUST_THE_TRIAL_HERE = {"reflect": False, "regrade": False, "dask": ""}


def rerun(
    path: Path, task_id: str, attempt: int, condition: str | None, tell: Callable[[str], None]
) -> tuple[Verdict, TrialDetail]:
    with Recording(path) as recording:
        recording.check_is_a_campaign()
        recording.catch_up()
    state = recording.state
    ids = [task.id for task in state.tasks]
    condition = condition or state.conditions[0]
    _check_known("task", task_id, ids, path)
    _check_known("condition", condition, state.conditions, path)

    plan, changes = replan(state, _JUST_THE_TRIAL_HERE, force=True)
    for change in changes:
        tell(f"Changed since the recording: {change}")
    if attempt > len(state.plans):
        tell(f"The campaign never reached attempt {attempt}; this uses the seed it would have had.")
    index = ids.index(task_id)
    seed = trial_seed(state.header.seed, index, attempt - 1, len(ids))
    tell(f"Running {plan.agent_label} on {task_id} #{attempt} with seed {seed}")

    results: list[TrialResult] = []

    def on_update(request: TrialRequest, update: TrialUpdate) -> None:
        if isinstance(update, Concluded):
            results.append(update.result)
        elif isinstance(update, Noticed):
            tell(plan.secrets.mask(update.text))

    request = TrialRequest(plan.tasks[index], attempt, condition, seed)
    run_requests(plan.executor, [request], on_update)
    result = results[0]
    detail = result.detail or TrialDetail(*request.names)
    return result.verdict, replace(detail, reason=plan.secrets.mask(result.verdict.reason))


def _check_known(kind: str, name: str, known: list[str], path: Path) -> None:
    if name not in known:
        remedy = f"{suggest(name, known)}It has {listing(known)}."
        raise PassgridError(f"it has no {kind} '{name}'", remedy, file=path)
