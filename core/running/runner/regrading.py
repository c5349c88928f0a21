"""Grading a recording's stored answers afresh, into a new recording. No agent runs."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from passgrid.core.base.errors import PassgridError
from passgrid.core.input.recorded_settings import current_settings
from passgrid.core.input.settings import campaign
from passgrid.core.input.settings.schema import Settings
from passgrid.core.reading.recording import library
from passgrid.core.reading.recording.reader import Recording
from passgrid.core.reading.recording.writer import RecordingFailed, Writer
from passgrid.core.running.execution.harness import field_keys_of
from passgrid.core.running.execution.local import MachineExecutor
from passgrid.core.running.execution.profile import Profile, Workload
from passgrid.core.running.runner.regraded_copy import Copier, stored_answer
from passgrid.core.running.workers.choice import executor_for
from passgrid.core.vocabulary import events
from passgrid.core.vocabulary.state import State

_GRADER_KEYS = ("grader", "check", "rubric", "checks")


def for_grading(settings: Settings) -> Settings:
    """With the reference as its only condition, and nothing that only an agent's run needs."""
    reference = next(iter(settings.agents().values()))
    return replace(
        settings,
        agent=reference,
        conditions={},
        disturb=False,
        fault={},
        variance=False,
        capture=None,
        dask=None,
        tape=False,
        retries=0,
    )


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
    grading = replace(for_grading(settings), setup=None, teardown=None, template=None)
    grading = replace(grading, folder=str(Path.cwd()), in_scratch=False, retries=settings.retries)
    executor = executor_for(
        grading, field_keys_of(state.tasks), {}, in_child_process=True, conditions=[]
    )
    try:
        profile = executor.check(Workload(state.tasks))
        _check_can_be_regraded(source, settings, profile)
        header = _header_for(state, settings, executor)
        path = Path(record) if record else library.place_for(header.id, header.name)
        writer = Writer.create(path, header)
    except BaseException:
        executor.dismiss()
        raise
    if record:
        library.remember(path, header.id, header.name)
    tell(f"Grading the stored answers: {profile.grader_label}")
    tell(f"Recording: {path}")
    with contextlib.closing(writer):
        copier = Copier(source, writer, executor, profile, header.settings)
        try:
            return path, copier.run(settings.jobs or 8)
        except RecordingFailed as failure:
            cause = f"it cannot be written ({failure})"
            raise PassgridError(cause, "Make room, and try again.", file=path) from None


def _settings_for(state: State, overrides: dict[str, Any]) -> Settings:
    """The recorded settings, with the new way of grading in place of the old."""
    dropped = ["campaign_file"]  # It would bring the old grader back.
    names_a_grader = not overrides.keys().isdisjoint(_GRADER_KEYS)
    is_first_judge = "judge" in overrides and "judge" not in state.settings
    if names_a_grader or is_first_judge:
        dropped += _GRADER_KEYS
    if names_a_grader and not (overrides.get("rubric") or overrides.get("grader") == "judge"):
        dropped += ["judge", "judge_sees_steps"]
    recorded = {key: value for key, value in state.settings.items() if key not in dropped}
    return current_settings(recorded, overrides)


def _check_can_be_regraded(source: Recording, settings: Settings, profile: Profile) -> None:
    agent = settings.agent
    has_state = bool(settings.template or settings.setup or agent.tools or agent.mcp)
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
    """The details of the trials that have an answer to grade."""
    for entry in source.entries(from_the_start=True):
        detail = source.detail_at(entry.detail)
        if detail and stored_answer(entry.event, detail) is not None:
            yield detail


def _header_for(state: State, settings: Settings, executor: MachineExecutor) -> events.Header:
    recorded = executor.results.secrets.mask_data(msgspec.to_builtins(settings))
    name = f"{state.header.name}-regraded"
    return replace(
        state.header,
        format=events.FORMAT,
        id=library.new_id(),
        name=name,
        created=library.now(),
        settings=recorded,
    )
