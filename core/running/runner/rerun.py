"""One trial of a recorded campaign, run again for debugging."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from pathlib import Path

import anyio

from passgrid.core.base.errors import PassgridError, suggest
from passgrid.core.base.seeds import trial_seed
from passgrid.core.base.text import listing
from passgrid.core.reading.recording.reader import Recording
from passgrid.core.running.runner.resume import replan
from passgrid.core.running.trial.detail import detail_of
from passgrid.core.running.trial.log import Reporter, TrialLog, Verdict
from passgrid.core.running.trial.user_code import restoring_prints
from passgrid.core.vocabulary.events import TrialDetail


def rerun(
    path: Path, task_id: str, attempt: int, condition: str | None, tell: Callable[[str], None]
) -> tuple[Verdict, TrialDetail]:
    with Recording(path) as recording:
        recording.check_is_a_campaign()
        recording.catch_up()
    state = recording.state
    ids, condition = [task.id for task in state.tasks], condition or state.conditions[0]
    for kind, name, known in (("task", task_id, ids), ("condition", condition, state.conditions)):
        if name not in known:
            remedy = f"{suggest(name, known)}It has {listing(known)}."
            raise PassgridError(f"it has no {kind} '{name}'", remedy, file=path)
    plan, changes = replan(state, {"reflect": False, "regrade": False, "dask": ""}, force=True)
    for change in changes:
        tell(f"Changed since the recording: {change}")
    if attempt > len(state.plans):
        tell(f"The campaign never reached attempt {attempt}; this uses the seed it would have had.")
    index = ids.index(task_id)
    seed = trial_seed(state.header.seed, index, attempt - 1, len(ids))
    log = TrialLog(plan.tasks[index], attempt, condition, seed)
    tell(f"Running {plan.agent_label} on {task_id} #{attempt} with seed {seed}")
    verdicts: list[Verdict] = []
    report = Reporter(verdicts.append, lambda verdict: None, tell)

    async def run() -> None:
        async with plan.executor.running():
            await plan.executor.execute(log, report)

    with contextlib.chdir(plan.settings.folder), restoring_prints():
        anyio.run(run)
    return verdicts[0], detail_of(log, plan.secrets, verdicts[0].reason)
