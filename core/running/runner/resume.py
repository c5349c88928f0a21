"""Carrying on a recorded campaign, without letting a changed one pass for the same."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from passgrid.core.base.errors import PassgridError
from passgrid.core.base.text import listing, one_line
from passgrid.core.input import fingerprint
from passgrid.core.input.recorded_settings import (
    current_settings,
    lasting_settings,
    setting_changes,
)
from passgrid.core.input.settings import campaign
from passgrid.core.input.settings.schema import Settings
from passgrid.core.input.tasks import select
from passgrid.core.reading.recording import library
from passgrid.core.reading.recording.reader import Recording
from passgrid.core.reading.recording.writer import Writer
from passgrid.core.running.runner.controls import RetryErrors, SetJobs
from passgrid.core.running.runner.plan import Plan, prepare, suite_for
from passgrid.core.running.runner.session import Session, recorded_settings
from passgrid.core.vocabulary import events
from passgrid.core.vocabulary.events import Task
from passgrid.core.vocabulary.state import FAIL, PASS, State


def reopen(
    path: Path, given: Mapping[str, Any], *, force: bool = False, retry_errors: bool = False
) -> Session:
    """A session that goes on where the recording ends. Nothing is written unless all is well."""
    with Recording(path) as recording:
        recording.check_is_a_campaign()
        if recording.compressed:
            remedy = "Unpack a copy with gunzip, and resume that."
            raise PassgridError("it is compressed, so it cannot grow", remedy, file=path)
        writer = Writer.reopen(path)
        try:
            recording.catch_up()
            state = recording.state
            plan, changes = replan(state, given, force=force)
            writer.continue_at(recording.position.offset)
        except BaseException:
            writer.close()
            raise
    session = Session(plan, writer, state)
    session.problems = recording.warnings()
    now = plan.fingerprint()
    moved = fingerprint.differences(state.fingerprint, now)
    edited = [new for old, new in zip(state.tasks, plan.tasks, strict=True) if old != new]
    session.engine.reopen(events.Resumed(library.now(), now, recorded_settings(plan), edited))
    session.engine.change_rule(plan.settings.rule)
    session.engine.handle(SetJobs(plan.jobs))
    where = f"after {state.settled:,} trials"
    if changes:
        text = f"Resumed by force {where}, so the figures mix two set-ups: {'; '.join(changes)}."
        session.journal.emit(events.Notice(text))
    if moved:
        session.journal.emit(events.Notice(f"Resumed {where} with changes: {'; '.join(moved)}."))
    for text in plan.advice:
        session.journal.emit(events.Notice(text, lasting=False))
    if retry_errors:
        session.engine.handle(RetryErrors())
    return session


def replan(state: State, given: Mapping[str, Any], *, force: bool) -> tuple[Plan, list[str]]:
    """The plan for the rest of a campaign, and what differs from the recorded one."""
    overrides = campaign.from_flags(given)
    recorded = lasting_settings(state.settings)
    settings = current_settings(recorded, overrides)
    tasks, task_changes = _current_tasks(state, settings)
    changes = [*setting_changes(recorded, settings), *task_changes]
    if list(settings.agents()) != state.conditions:
        raise PassgridError(
            f"the conditions were {listing(state.conditions)} and are now "
            f"{listing(settings.agents())}",
            "Put them back, or start a new campaign.",
        )
    if not np.isin(state.status, (PASS, FAIL)).any():
        changes = []  # With no verdict yet, there is nothing to mix the new ones with.
    if changes and not force:
        raise PassgridError(
            f"the campaign has changed since it was recorded: {'; '.join(changes)}",
            "Start a new one, or mix old and new results with --force.",
        )
    settings = _with_rule(settings, state, overrides)
    return prepare(settings, tasks, chosen=True), changes


def _current_tasks(state: State, settings: Settings) -> tuple[list[Task], list[str]]:
    """The recorded tasks with today's wording. The set of tasks never changes."""
    if settings.tasks is None or not os.path.exists(settings.tasks):
        return state.tasks, []
    suite = suite_for(settings)
    today = {task.id: task for task in suite}
    known = {task.id for task in state.tasks}
    groups = {
        "changed": [task.id for task in state.tasks if today.get(task.id, task) != task],
        "removed (and still run)": [task.id for task in state.tasks if task.id not in today],
    }
    if not (groups["removed (and still run)"] or settings.flaky_in):
        chosen = select(suite, settings.only, settings.limit)
        groups["added (and left out)"] = [task.id for task in chosen if task.id not in known]
    name = one_line(Path(settings.tasks).name)
    changes = [f"tasks {how} in {name}: {listing(ids)}" for how, ids in groups.items() if ids]
    return [today.get(task.id, task) for task in state.tasks], changes


def _with_rule(settings: Settings, state: State, overrides: Mapping[str, Any]) -> Settings:
    rule = {
        key: overrides.get(key, getattr(state.rule, key)) for key in state.rule.__struct_fields__
    }
    if rule["attempts"] < len(state.plans):
        raise PassgridError(
            f"-n {rule['attempts']} is fewer than the {len(state.plans)} rounds already begun",
            "-n is the new total; give a larger one.",
        )
    if (paired := len(next(iter(state.header.baseline.values()), ""))) and rule[
        "attempts"
    ] > paired:
        raise PassgridError(
            f"the baseline has only {paired} rounds to pair with", "Extend it, and compare the two."
        )
    # Asking for more attempts, and for nothing else, after an early stop, means wanting them run.
    met = state.stop is not None and state.stop.reason.is_early
    if met and overrides.keys() & rule.keys() == {"attempts"}:
        rule["min_attempts"] = rule["attempts"]
    return msgspec.structs.replace(settings, **rule)
