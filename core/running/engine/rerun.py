"""Run one trial of a recorded campaign again, for debugging."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from passgrid.core.analysis.recording.reader import Recording
from passgrid.core.analysis.sources.opening import unfold
from passgrid.core.base.errors import check_known
from passgrid.core.base.seeds import trial_seed
from passgrid.core.records.events import Branch, Fingerprint, Outcome, TrialDetail, TrialStarted
from passgrid.core.records.state import State
from passgrid.core.running.context.messages import (
    Cause,
    TrialRequest,
    TrialResult,
    Verdict,
    no_verdict,
)
from passgrid.core.running.engine.plan import Plan
from passgrid.core.running.engine.resume import changes_to_code, copy_that_is_not_run, replan
from passgrid.core.running.execution.executor import run_requests

Tell = Callable[[str], None]

_JUST_THE_TRIAL_HERE = {"reflect": False, "regrade": False, "dask": ""}


class Rerun(NamedTuple):
    plan: Plan
    request: TrialRequest
    is_case: bool  # A case of a `--results` suite takes a run of the whole suite.


def rerun(
    path: Path, task_id: str, attempt: int, condition: str | None, tell: Tell, branch: Branch | None
) -> tuple[Verdict, TrialDetail]:
    """Run the trial. With a `branch`, the agent gets taped replies."""
    plan, request, is_case = prepare_rerun(path, task_id, attempt, condition, tell)
    verdict, detail = _run(plan, replace(request, branch=branch), tell)
    if is_case and verdict.outcome is Outcome.PASS:
        return _result_of_case(task_id, detail)
    return verdict, detail


def prepare_rerun(
    path: Path, task_id: str, attempt: int, condition: str | None, tell: Tell
) -> Rerun:
    with Recording(path) as recording:
        recording.check_is_a_campaign()
        state = recording.state
        condition = condition or state.conditions[0]
        check_known("condition", condition, state.conditions, path)
        old_fingerprint = _fingerprint_at(recording, task_id, attempt, condition)
        case_ids = _case_ids(recording)

    index = state.find_task(task_id)
    is_case = task_id in case_ids
    if is_case or index is None:
        check_known("task", task_id, case_ids or [task.id for task in state.tasks], path)
        index = 0  # A suite is recorded as one task.

    plan, changes = replan(state, _JUST_THE_TRIAL_HERE, force=True)
    changes += changes_to_code(old_fingerprint, plan.fingerprint, plan)
    for change in changes:
        tell(f"Changed since the recording: {change}")
    _say_whose_code_runs(plan, state, tell)
    if attempt > len(state.plans):
        tell(f"The campaign never reached attempt {attempt}; this uses the seed it would have had.")
    seed = trial_seed(state.header.seed, index, attempt - 1, len(state.tasks))
    subject = f"the whole suite, for {task_id}" if is_case else task_id
    tell(f"Running {plan.profile.agent_labels[condition]} on {subject} #{attempt} with seed {seed}")

    request = TrialRequest(
        plan.tasks[index], attempt, condition, seed, recording=str(path.absolute())
    )
    return Rerun(plan, request, is_case)


def _fingerprint_at(
    recording: Recording, task_id: str, attempt: int, condition: str
) -> Fingerprint:
    """Fold the recording. Return the fingerprint that the trial ran under, or else the latest."""
    state = recording.state
    at_the_trial = None
    for entry in recording.entries():
        recording.fold(entry)
        event = entry.event
        if not isinstance(event, TrialStarted):
            continue
        is_the_task = event.task == task_id or state.origin.wraps_suite
        if is_the_task and event.attempt == attempt and event.condition == condition:
            at_the_trial = state.fingerprint
    return at_the_trial or state.fingerprint


def _case_ids(recording: Recording) -> list[str]:
    """Return the task ids in a `--results` suite's report. Any other campaign has none."""
    by_case = unfold(recording)
    if by_case is None:
        return []
    with by_case:
        return [task.id for task in by_case.state.tasks]


def _say_whose_code_runs(plan: Plan, state: State, tell: Tell) -> None:
    folder = plan.settings.folder
    unused_copy = copy_that_is_not_run(plan, state)
    if unused_copy is None:
        tell(f"Folder: {folder}")
        return
    tell(
        f"This runs the code in {folder}, where the campaign was recorded, and not the copy in "
        f"{unused_copy}. To try that copy, start a new campaign there."
    )


def _run(plan: Plan, request: TrialRequest, tell: Tell) -> tuple[Verdict, TrialDetail]:
    results: list[TrialResult] = []
    run_requests(plan.executor, [[request]], lambda _, result: results.append(result), tell)
    result = results[0]
    detail = result.detail or TrialDetail(*request.names)
    return result.verdict, replace(detail, reason=plan.secrets.mask(result.verdict.reason))


def _result_of_case(task_id: str, execution: TrialDetail) -> tuple[Verdict, TrialDetail]:
    for case in execution.cases:
        if case.task == task_id:
            detail = replace(
                execution,
                answer=case.answer,
                stdout=case.output or execution.stdout,
                steps=case.steps,
                reason=case.reason,
            )
            return Verdict(case.outcome, mode=case.mode, reason=case.reason), detail
    reason = "it is missing from this execution's results"
    return no_verdict(Cause.HARNESS, reason), replace(execution, reason=reason)
