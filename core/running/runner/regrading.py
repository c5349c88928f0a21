"""Grade a recording's stored answers afresh, into a new recording. No agent runs."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from passgrid.core.base.errors import PassgridError
from passgrid.core.base.text import count, listing, one_line
from passgrid.core.input.identity import (
    GRADER_SETTINGS,
    Identity,
    asks_the_same,
    is_same_task,
    partners,
)
from passgrid.core.input.recorded_settings import current_settings
from passgrid.core.input.secrets import Secrets
from passgrid.core.input.settings import campaign
from passgrid.core.input.settings.schema import Settings
from passgrid.core.input.suites.reading import read_suite
from passgrid.core.reading.recording import library
from passgrid.core.reading.recording.reader import Recording
from passgrid.core.reading.recording.writer import RecordingFailed, Writer
from passgrid.core.running.execution.profile import Profile
from passgrid.core.running.runner.answer_grading import AnswerGrader
from passgrid.core.running.runner.regraded_copy import Copier, stored_answer
from passgrid.core.vocabulary import events
from passgrid.core.vocabulary.events import FileDigests, Task
from passgrid.core.vocabulary.state import State

_GRADER_KEYS = ("grader", "check", "rubric", "checks")
# The trials' folders are gone, and a fresh one would not hold what the agent left there.
_WITHOUT_SURROUNDINGS: dict[str, Any] = {
    "setup": None,
    "teardown": None,
    "template": None,
    "protect": [],
    "restore": [],
    "hide": [],
    "in_scratch": False,
    "sandbox": "none",
    "image": None,
    "share": [],
}


def regrade(
    source: Recording, flags: Mapping[str, Any], tell: Callable[[str], None]
) -> tuple[Path, bool]:
    """Return the new recording, and whether all of its answers have been graded."""
    source.check_is_a_campaign()
    if source.catch_up() or source.growing:
        raise PassgridError("it is still being written", "Regrade it once it has finished.")
    state = source.state
    overrides = campaign.from_flags(flags)
    record = overrides.pop("record", None)
    settings = _settings_for(state, overrides)
    tasks, notices = _tasks_as_they_are_now(state, settings)
    grading = replace(settings, **_WITHOUT_SURROUNDINGS)
    # A grader that is named now is found from here, and the recorded one where it was.
    if not overrides.keys().isdisjoint(_GRADER_KEYS) or not os.path.isdir(settings.folder):
        grading = replace(grading, folder=str(Path.cwd()))
    with AnswerGrader(grading, tasks) as grader:
        _check_can_be_regraded(source, settings, grader.profile)
        files = grader.profile.fingerprint(grading.folder).files or FileDigests()
        header = _header_for(state, settings, tasks, files.graders, grader.secrets)
        path = Path(record) if record else library.place_for(header.id, header.name)
        with contextlib.closing(Writer.create(path, header)) as writer:
            if record:
                library.remember(path, header.id, header.name)
            tell(f"Grading the stored answers: {grader.profile.grader_label}")
            tell(f"Recording: {path}")
            copier = Copier(source, writer, header, grader, tasks)
            try:
                return path, copier.run(settings.jobs or 8, notices, settings.keep_going)
            except RecordingFailed as failure:
                cause = f"it cannot be written ({failure})"
                raise PassgridError(cause, "Make room, and try again.", file=path) from None


def _settings_for(state: State, overrides: dict[str, Any]) -> Settings:
    """Return the recorded settings, with the new way of grading in place of the old."""
    names_a_grader = not overrides.keys().isdisjoint(_GRADER_KEYS)
    is_first_judge = "judge" in overrides and "judge" not in state.settings
    dropped: list[str] = []
    if names_a_grader or is_first_judge:
        dropped += [*_GRADER_KEYS, "campaign_file"]  # The file would bring the old grader back.
    if names_a_grader and not (overrides.get("rubric") or overrides.get("grader") == "judge"):
        dropped += ["judge", "judge_sees_steps"]
    recorded = {key: value for key, value in state.settings.items() if key not in dropped}
    today = current_settings(recorded, overrides)
    # Whatever the campaign file says of the agent now, the answers are the recorded agent's.
    recorded.pop("campaign_file", None)
    graded_by = {name: getattr(today, name) for name in GRADER_SETTINGS}
    return replace(current_settings(recorded, overrides), tasks=today.tasks, **graded_by)


def _tasks_as_they_are_now(state: State, settings: Settings) -> tuple[list[Task], list[str]]:
    """Return the recorded tasks with today's answers from their file, and notices about that."""
    if not (settings.tasks and os.path.exists(settings.tasks)):
        return state.tasks, []
    today = read_suite(Path(settings.tasks), settings).tasks
    file = one_line(Path(settings.tasks).name)
    paired = partners(state.tasks, today, asks_the_same)
    tasks = [replace(paired.get(task.id, task), id=task.id) for task in state.tasks]
    notices = []
    pairs = zip(state.tasks, tasks, strict=True)
    if edited := [old.id for old, new in pairs if not is_same_task(old, new)]:
        notices.append(f"Graded by {file} as it is now, which differs for {listing(edited)}.")
    if gone := [task.id for task in state.tasks if task.id not in paired]:
        notices.append(
            f"Graded as recorded, since {file} no longer asks the same: "
            f"{count(len(gone), 'task')} ({listing(gone, 4)})."
        )
    return tasks, notices


def _check_can_be_regraded(source: Recording, settings: Settings, profile: Profile) -> None:
    agent = settings.agent
    has_state = any((settings.template, settings.image, settings.setup, agent.tools, agent.mcp))
    if profile.needs_surroundings and (
        has_state or any(each.left_files for each in _stored(source))
    ):
        raise PassgridError(
            "this grader may look at what each trial left behind, and that is gone",
            "Use one that takes only answer, expected, input or steps, or run the campaign again.",
        )
    if not profile.graded:
        raise PassgridError("there is nothing to grade by", "Give --grader, --check or --rubric.")
    if next(_stored(source), None) is None:
        raise PassgridError(
            "it holds no answer to grade", "Run the campaign again.", file=source.source_path
        )


def _stored(source: Recording) -> Iterator[events.TrialDetail]:
    """Yield the details of the trials that have an answer to grade."""
    for entry in source.entries(from_the_start=True):
        detail = source.detail_at(entry.detail)
        if detail and stored_answer(entry.event, detail) is not None:
            yield detail


def _header_for(
    state: State, settings: Settings, tasks: list[Task], graders: dict[str, str], secrets: Secrets
) -> events.Header:
    files = replace(state.header.files or FileDigests(), graders=graders)
    header = replace(
        state.header,
        format=events.FORMAT,
        id=library.new_id(),
        name=f"{state.header.name}-regraded",
        created=library.now(),
        tasks=secrets.mask_data(tasks),
        settings=secrets.mask_data(msgspec.to_builtins(settings)),
        files=files if graders or state.header.files else None,
        regraded_from=state.header.regraded_from or state.header.id,
    )
    if not header.baseline:
        return header
    # The baseline keeps its old verdicts, which hold only for the same grader and the same tasks.
    doubt = Identity.of(state).why_graded_otherwise(Identity.of(State(header)))
    same = partners(state.tasks, header.tasks)
    edited = {task.id for task in tasks} - same.keys()
    baseline = {task: row for task, row in header.baseline.items() if task not in edited}
    if not baseline:
        return replace(header, baseline_doubt="every task has been edited since the baseline")
    return replace(header, baseline=baseline, baseline_doubt=header.baseline_doubt or doubt)
