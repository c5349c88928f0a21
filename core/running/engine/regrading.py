"""Grade a recording's stored answers afresh, into a new recording. No agent runs."""

from __future__ import annotations

import contextlib
import os
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from passgrid.core.analysis.recording import library
from passgrid.core.analysis.recording.reader import Recording
from passgrid.core.analysis.recording.writer import RecordingFailed, Writer
from passgrid.core.analysis.stats.decisions import reason_it_is_complete
from passgrid.core.base.errors import PassgridError
from passgrid.core.base.text import count, listing, one_line
from passgrid.core.input.datasets.reading import read_suite
from passgrid.core.input.identity import (
    GRADER_SETTINGS,
    Identity,
    asks_the_same,
    current_settings,
    is_same_task,
    partners,
    sandbox_of,
)
from passgrid.core.input.secrets import Secrets
from passgrid.core.input.settings import campaign
from passgrid.core.input.settings.schema import Settings
from passgrid.core.records import events
from passgrid.core.records.events import (
    Event,
    FileDigests,
    Outcome,
    Slot,
    Stopped,
    StopReason,
    Task,
    TrialDetail,
    TrialFinished,
)
from passgrid.core.records.state import NO_DETAIL, InconsistentEvent, State
from passgrid.core.running.context.messages import Cause, TrialResult, no_verdict
from passgrid.core.running.engine.answer_grading import (
    WAS_CUT,
    Answer,
    AnswerGrader,
    is_for_a_grader,
)
from passgrid.core.running.engine.journal import result_events
from passgrid.core.running.engine.plan import DEFAULT_JOBS
from passgrid.core.running.execution.profile import Profile
from passgrid.core.running.graders.matching import ADVICE

_GRADER_KEYS = ("grader", "check", "rubric", "checks")
# The trials' folders are gone, and a fresh one would not hold what the agent left there.
_WITHOUT_A_WORKSPACE: dict[str, Any] = {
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
    names_a_grader = not overrides.keys().isdisjoint(_GRADER_KEYS)
    settings = _settings_for(state, overrides, names_a_grader)
    tasks, notices = _tasks_as_they_are_now(state, settings)
    grading = replace(settings, **_WITHOUT_A_WORKSPACE)
    # A grader that is named now is found from here, and the recorded one where it was.
    if names_a_grader or not os.path.isdir(settings.folder):
        grading = replace(grading, folder=str(Path.cwd()))
    if not names_a_grader and settings.has_python_grader and sandbox_of(state) != "none":
        raise PassgridError(
            "the grader ran among each trial's files, and those are gone",
            "If it needs only the answer, name it with --grader. Otherwise run the campaign again.",
        )
    with AnswerGrader(grading, tasks) as grader:
        _check_can_be_regraded(source, settings, grader.profile)
        files = grader.profile.fingerprint(grading.folder).files or FileDigests()
        header = _header_for(state, settings, tasks, files.graders, grader.secrets)
        with contextlib.closing(Writer.in_library(header, record)) as writer:
            path = writer.path
            tell(f"Grading the stored answers: {grader.profile.grader_label}")
            tell(f"Recording: {path}")
            copier = Copier(source, writer, header, grader, tasks)
            try:
                jobs = settings.jobs or DEFAULT_JOBS
                return path, copier.run(jobs, notices, settings.keep_going)
            except RecordingFailed as failure:
                cause = f"it cannot be written ({failure})"
                raise PassgridError(cause, "Make room, and try again.", file=path) from None


def _settings_for(state: State, overrides: dict[str, Any], names_a_grader: bool) -> Settings:
    """Return the recorded settings, with the new way of grading in place of the old."""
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
    has_state = settings.trials_have_state
    if profile.needs_workspace and (has_state or any(each.left_files for each in _stored(source))):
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


# Copy a recording event by event, with a new verdict on each stored answer.

_NEEDS_MORE_TRIALS = "With these verdicts, its stop rule asks for more trials than were run."
_NOT_REACHED = no_verdict(Cause.GRADER, "the regrading ended before it came to this answer")
_SAW_NOTHING_ELSE = (
    "The new grader got the stored answers and steps. If it looks at anything else that the trials "
    "changed, its verdicts are not about them."
)


def stored_answer(event: Event, detail: TrialDetail | None) -> str | None:
    """Return the answer of a result that a grader gave or failed to give, or else None."""
    if not isinstance(event, TrialFinished) or event.retrying or detail is None:
        return None
    has_verdict = event.outcome.is_verdict
    if detail.gradable or (has_verdict and is_for_a_grader(detail, event.mode)):
        return detail.answer
    return None


def _is_old_graders_advice(event: Event) -> bool:
    return isinstance(event, events.Notice) and event.text in ADVICE


def _with_the_new_grader(resumed: events.Resumed, header: events.Header) -> events.Resumed:
    """A resume restates the settings, the edited tasks and the code, as they were then."""
    files = resumed.files
    if files is not None:
        files = replace(files, graders=header.files.graders if header.files else {})
    settings = None if resumed.settings is None else header.settings
    return replace(resumed, settings=settings, tasks=[], files=files)


@dataclass
class _Line:
    """A line holds an event until it can be written to the new recording."""

    event: Event
    detail: TrialDetail | None
    is_ready: bool = True


class Copier:
    """A copier writes the events in order, each as soon as it and those before it are graded."""

    def __init__(
        self,
        source: Recording,
        writer: Writer,
        header: events.Header,
        grader: AnswerGrader,
        tasks: list[Task],
    ) -> None:
        self._source = source
        self._writer = writer
        self._state = State(header)  # This is the state of the new recording.
        self._grader = grader
        self._tasks = tasks
        self._entries = source.entries(from_the_start=True)
        self._queue: deque[_Line] = deque()
        self._ungraded: dict[Slot, _Line] = {}
        self._graded = 0
        self._changed = 0

    def run(self, jobs: int, notices: list[str], keep_going: bool) -> bool:
        """Return whether every answer was graded. Those that were not become errors."""
        try:
            series = ([answer] for answer in self._answers())
            self._grader.grade(series, self._conclude, jobs, not keep_going)
        finally:
            left = 0
            for slot in chain(list(self._ungraded), (answer.slot for answer in self._answers())):
                self._replace_verdict(slot, TrialResult(_NOT_REACHED))
                left += 1
            self._write_the_end()
            self._write_notices(notices)
        return not (left or self._grader.halt)

    def _answers(self) -> Iterator[Answer]:
        """Queue each further event, and yield the answers that need the grader."""
        state = self._source.state
        for entry in self._entries:
            event = entry.event
            if isinstance(event, events.TrialProbed) or _is_old_graders_advice(event):
                continue  # It was about the old verdict.
            if isinstance(event, events.TrialReviewed):
                event = replace(event, bisection=None)
            if isinstance(event, events.Resumed):
                event = _with_the_new_grader(event, self._state.header)
            line = _Line(event, self._source.detail_at(entry.detail))
            self._queue.append(line)
            if isinstance(event, TrialFinished) and event.task in self._grader.profile.graded:
                slot = state.find_slot(event)
                is_the_last = slot and state.slots["detail"][slot] == entry.detail
                if is_the_last and stored_answer(event, line.detail) is not None:
                    assert slot and line.detail
                    line.is_ready = False
                    self._ungraded[slot] = line
                    seed = state.trial(slot).seed or 0
                    yield Answer(slot, self._tasks[slot.task], line.detail, seed)
            self._flush()

    def _conclude(self, answer: Answer, result: TrialResult) -> None:
        old = self._ungraded[answer.slot].event
        assert isinstance(old, TrialFinished)
        if result.verdict.outcome.is_verdict:
            self._graded += 1
            self._changed += result.verdict.outcome is not old.outcome
        self._replace_verdict(answer.slot, result)

    def _replace_verdict(self, slot: Slot, result: TrialResult) -> None:
        line = self._ungraded.pop(slot)
        old = line.event
        assert isinstance(old, TrialFinished) and line.detail
        checks = result.detail.failed_checks if result.detail else []
        is_gradable = result.verdict is not WAS_CUT and (
            result.verdict.outcome is Outcome.ERROR or result.verdict.doubt is not None
        )
        detail = replace(
            line.detail, reason="", gradable=is_gradable, failed_checks=checks, was_graded=True
        )
        grading = result.usage  # No agent ran, so all of it is the judge's.
        usage = old.usage + grading
        if old.usage.tokens and old.usage.cost is None:
            usage = replace(usage, cost=None)
        judge_usage = old.judge_usage + grading
        if grading.tokens and grading.cost is None:
            judge_usage = replace(judge_usage, cost=None)
        whole = TrialResult(
            result.verdict, detail, old.duration, usage, old.user_usage, judge_usage
        )
        names = old.task, old.attempt, old.condition
        event, line.detail = result_events(names, whole, self._grader.secrets)
        line.event = replace(event, t=old.t)
        line.is_ready = True
        self._flush()

    def _flush(self) -> None:
        while self._queue and self._queue[0].is_ready:
            line = self._queue.popleft()
            self._append(line.event, line.detail)

    def _append(self, event: Event, detail: TrialDetail | None = None) -> None:
        offset = self._writer.append(*filter(None, [detail, event]))
        with contextlib.suppress(InconsistentEvent):  # The source is damaged there.
            self._state.apply(event, offset if detail else NO_DETAIL)

    def _write_the_end(self) -> None:
        """Write a new reason for stopping, since the old one may have rested on old verdicts."""
        state = self._state
        if halt := self._grader.halt:
            with Recording(self._writer.path) as written:
                for slot, error in halt.void.items():
                    detail = written.detail_at(int(state.slots["detail"][slot]))
                    result = TrialResult(error, detail)
                    event, detail = result_events(state.names(slot), result, self._grader.secrets)
                    self._append(replace(event, t=state.clock), detail)
            message = self._grader.secrets.mask(halt.message)
            self._append(Stopped(StopReason.ERRORS, message, t=state.clock))
        elif state.stop and (state.stop.reason.is_early or state.stop.reason is StopReason.ERRORS):
            if reason := reason_it_is_complete(state):
                self._append(Stopped(reason, t=state.clock))
            else:
                self._append(Stopped(StopReason.USER, _NEEDS_MORE_TRIALS, t=state.clock))

    def _write_notices(self, notices: list[str]) -> None:
        state, profile = self._source.state, self._grader.profile
        summary = (
            f"Regraded from {state.header.id} by {profile.grader_label}: "
            f"{self._changed:,} of {count(self._graded, 'verdict')} changed. Trials that never "
            "reached a grader keep their outcome, and the cost includes the first run's."
        )
        caveats = profile.caveats + [_SAW_NOTHING_ELSE] * profile.needs_workspace
        for text in dict.fromkeys([summary, *caveats, *notices, *self._grader.notices]):
            self._writer.append(events.Notice(text, t=state.clock))
