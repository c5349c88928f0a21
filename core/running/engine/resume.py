"""Carry on a recorded campaign, without letting a changed one pass for the same."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from passgrid.core.analysis.diagnosis.trials import Trials
from passgrid.core.analysis.recording import library
from passgrid.core.analysis.recording.reader import Recording
from passgrid.core.analysis.recording.writer import Writer
from passgrid.core.analysis.stats.tasks import TaskCounts, task_states
from passgrid.core.base.errors import PassgridError
from passgrid.core.base.text import first_lines, listing, name_key, one_line
from passgrid.core.input import provenance, selection
from passgrid.core.input.datasets.reading import Suite, read_suite
from passgrid.core.input.identity import (
    current_settings,
    current_tasks,
    in_its_sandbox,
    is_same_task,
    lasting_settings,
    sandbox_of,
    setting_changes,
)
from passgrid.core.input.provenance import copy_at
from passgrid.core.input.secrets import Secrets
from passgrid.core.input.settings import campaign
from passgrid.core.input.settings.schema import Settings
from passgrid.core.input.task_filter import Mask, Results
from passgrid.core.records import events
from passgrid.core.records.events import Fingerprint, Task
from passgrid.core.records.state import FAIL, State
from passgrid.core.running.engine.controls import Change, RetryErrors
from passgrid.core.running.engine.plan import Plan, prepare
from passgrid.core.running.engine.rule_changes import check_attempts
from passgrid.core.running.engine.session import Session, recorded_settings

_MOST_CHANGES = 20


def reopen(
    path: Path,
    given: Mapping[str, Any],
    *,
    force: bool = False,
    retry_errors: bool = False,
    only: Sequence[str] = (),
    conditions: Sequence[str] = (),
) -> Session:
    """Return a session that goes on where the recording ends. A refusal writes nothing."""
    with Recording(path) as recording:
        recording.check_is_a_campaign()
        if recording.compressed:
            remedy = "Unpack a copy with gunzip, and resume that."
            raise PassgridError("it is compressed, so it cannot grow", remedy, file=path)
        writer = Writer.reopen(path)
        try:
            recording.catch_up()
            chosen = _chosen_ids(recording, only)
            for name in conditions:
                recording.state.condition_named(name)  # This refuses an unknown name.
            up_to = _attempts_short_of_the_plan(recording.state, given)
            if up_to:
                given = {key: value for key, value in given.items() if key != "attempts"}
                chosen = chosen or [task.id for task in recording.state.tasks]
            plan, forced_changes = replan(recording.state, given, force=force)
            writer.continue_at(recording.position.offset)
        except BaseException:
            writer.close()
            raise
    session = Session(plan, writer, recording.state)
    session.problems = recording.warnings()
    # To ask for more attempts beside the errors is to want both.
    errors_only = retry_errors and not (given.keys() & {"attempts", "precision"} or up_to)
    _record_the_resume(session, forced_changes, chosen, list(conditions), up_to, errors_only)
    if retry_errors:
        session.engine.handle(RetryErrors())
    return session


def _chosen_ids(recording: Recording, only: Sequence[str]) -> list[str]:
    """Return the ids that `--only` chooses, or an empty list if all tasks are to run."""
    state = recording.state
    if only and state.origin.wraps_suite:
        raise PassgridError("--only cannot go with --results", "The suite runs as a whole.")
    states = task_states(state, [TaskCounts.of(status) for status in state.status])
    chosen = selection.only(state.tasks, only, Results(states, partial(_failing_by, recording)))
    return [task.id for task in chosen] if len(chosen) < len(state.tasks) else []


def _failing_by(recording: Recording, mode: str) -> Mask:
    """Return the tasks that have failed in this mode, under any condition."""
    state = recording.state
    trials = Trials(state, recording.detail_at)
    found = np.zeros(len(state.tasks), bool)
    for condition in range(len(state.conditions)):
        for slot in trials.slots(FAIL, condition):
            if not found[slot.task]:
                found[slot.task] = any(mode in name_key(name) for name in trials.modes(slot))
    return found


def _attempts_short_of_the_plan(state: State, given: Mapping[str, Any]) -> int | None:
    """Return `-n` if it is below the rounds that `--only` gave to some of the tasks."""
    attempts: int | None = campaign.from_flags(given).get("attempts")
    if state.extended and attempts and attempts < state.rounds_begun:
        return attempts
    return None


def _record_the_resume(
    session: Session,
    forced_changes: list[str],
    only: list[str],
    conditions: list[str],
    up_to: int | None,
    errors_only: bool,
) -> None:
    plan = session.plan
    state = session.state
    new_fingerprint = plan.fingerprint
    code_changes = changes_to_code(state.fingerprint, new_fingerprint, plan)
    code_changes = [change for change in code_changes if change not in forced_changes]
    unused_copy = copy_that_is_not_run(plan, state)
    if new_fingerprint == state.fingerprint:
        new_fingerprint = Fingerprint({}, None)  # It can be long, and readers keep the last one.
    pairs = zip(plan.tasks, state.tasks, strict=True)
    edited_tasks = [new for new, old in pairs if plan.secrets.mask_data(new) != old]
    session.engine.reopen(
        events.Resumed(
            when=library.now(),
            fingerprint=new_fingerprint.facts,
            settings=recorded_settings(plan),
            tasks=edited_tasks,
            files=new_fingerprint.files,
            only=only,
            conditions=conditions,
        ),
        up_to,
        errors_only,
    )
    session.engine.change_rule(plan.settings.rule)
    session.engine.handle(Change(jobs=plan.jobs))

    when = f"after {state.settled:,} trials"
    if forced_changes:
        changes = "; ".join(forced_changes)
        text = f"Resumed by force {when}, so the figures mix two set-ups: {changes}."
        session.journal.emit(events.Notice(text))
    if code_changes:
        text = f"Resumed {when} with changes: {'; '.join(code_changes)}."
        session.journal.emit(events.Notice(text))
    if unused_copy:
        text = (
            f"Resumed {when} with the code in {plan.settings.folder}, where the campaign was "
            f"recorded, and not with the copy in {unused_copy}."
        )
        session.journal.emit(events.Notice(text))
    for text in plan.advice:
        session.journal.emit(events.Notice(text, lasting=False))


def changes_to_code(before: Fingerprint, after: Fingerprint, plan: Plan) -> list[str]:
    """Say how two fingerprints of the plan's folder differ, in a few lines."""
    changes = provenance.changes(before, after, Path(plan.settings.folder))
    return first_lines(changes, _MOST_CHANGES)


def copy_that_is_not_run(plan: Plan, state: State) -> Path | None:
    """Return the checkout that the user is in, unless it is the one whose code will run."""
    settings = plan.settings
    names = [*plan.profile.scripts, settings.campaign_file, settings.tasks]
    files = [Path(name) for name in names if name]
    # Every project has a file of that name, so it is no sign of a copy if there are others.
    files = [file for file in files if file.name != campaign.DEFAULT_FILE] or files
    try:
        here = Path.cwd()
    except OSError:
        return None  # It has been deleted.
    return copy_at(here, Path(settings.folder), state.fingerprint, files)


def replan(state: State, given: Mapping[str, Any], *, force: bool) -> tuple[Plan, list[str]]:
    """Return the plan for the rest of a campaign, and how it differs from the recorded one."""
    if state.origin.is_import:
        tool = one_line(state.origin.tool)
        raise PassgridError(
            f"these results came from {tool}, and not from an agent", f"Run {tool} again."
        )
    overrides = campaign.from_flags(given)
    recorded = lasting_settings(state.settings)
    settings = in_its_sandbox(current_settings(recorded, overrides), state)
    tasks, task_changes = _current_tasks(state, settings)
    if list(settings.agents()) != state.conditions:
        raise PassgridError(
            f"the conditions were {listing(state.conditions)} and are now "
            f"{listing(settings.agents())}",
            "Put them back, or start a new campaign.",
        )
    changes = []
    if state.has_verdicts:  # Otherwise there is nothing to mix the new verdicts with.
        changes = [*setting_changes(recorded, settings), *task_changes]
    _refuse_unless_forced(changes, force)
    settings = _with_current_rule(settings, state, overrides)
    plan = prepare(
        settings, Suite(tasks), resuming=True, in_child_process=True, method=state.method
    )
    if state.has_verdicts:
        template_changes = provenance.template_changes(state.fingerprint, plan.fingerprint)
        changes += first_lines(template_changes, _MOST_CHANGES)
        kind = plan.settings.sandbox_spec.kind
        if kind != sandbox_of(state):
            changes.append(f"the sandbox was {sandbox_of(state)} and is now {kind}")
    _refuse_unless_forced(changes, force)
    return plan, changes


def _refuse_unless_forced(changes: list[str], force: bool) -> None:
    if changes and not force:
        raise PassgridError(
            f"the campaign has changed since it was recorded: {'; '.join(changes)}",
            "Start a new one, or mix old and new results with --force.",
        )


def _current_tasks(state: State, settings: Settings) -> tuple[list[Task], list[str]]:
    """Return the recorded tasks in today's wording, and what differs. None is added or removed."""
    if settings.tasks is None or not os.path.exists(settings.tasks):
        return current_tasks(state.tasks, {}), []
    secrets = Secrets.of(settings)
    try:
        suite = read_suite(Path(settings.tasks), settings).tasks
    except PassgridError as error:
        if not state.has_verdicts:
            raise
        return current_tasks(state.tasks, {}), [f"its task file is now refused, as {error.cause}"]
    today = {task.id: task for task in suite}
    changed = [
        task.id
        for task in state.tasks
        if task.id in today and not is_same_task(task, secrets.mask_data(today[task.id]))
    ]
    removed = [task.id for task in state.tasks if task.id not in today]
    added = []
    if not (removed or settings.flaky_in or settings.sample):
        chosen = selection.Selection(suite, settings).of(suite)
        added = [task.id for task in chosen if state.find_task(task.id) is None]

    file_name = one_line(Path(settings.tasks).name)
    groups = {"changed": changed, "removed (and still run)": removed, "added (and left out)": added}
    changes = [f"tasks {how} in {file_name}: {listing(ids)}" for how, ids in groups.items() if ids]
    return current_tasks(state.tasks, today), changes


def _with_current_rule(settings: Settings, state: State, overrides: Mapping[str, Any]) -> Settings:
    """Return the settings with the campaign's latest stop rule, under today's flags."""
    rule = msgspec.structs.asdict(state.rule)
    changed = {key: overrides[key] for key in rule if key in overrides}
    rule |= changed
    attempts = rule["attempts"]
    check_attempts(state, attempts)
    # Asking for more attempts, and for nothing else, after an early stop, means wanting them run.
    stopped_early = state.stop is not None and state.stop.reason.is_early
    if stopped_early and changed.keys() == {"attempts"}:
        changed["min_attempts"] = rule["min_attempts"] = attempts
    if "min_attempts" in changed:
        rule["min_trials"] = None
    return msgspec.structs.replace(settings, **rule)
