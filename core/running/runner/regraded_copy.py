"""Copying a recording event by event, with a new verdict on each stored answer."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from passgrid.core.base.text import count, was_cut
from passgrid.core.reading.recording.reader import Recording
from passgrid.core.reading.recording.writer import Writer
from passgrid.core.running.execution.local import MachineExecutor, run_requests
from passgrid.core.running.execution.profile import Profile
from passgrid.core.running.execution.trial import CHANGED_PROTECTED_FILE
from passgrid.core.running.graders.matching import ADVICE
from passgrid.core.running.runner.journal import result_events
from passgrid.core.running.trial import messages
from passgrid.core.running.trial.messages import Action, TrialRequest, TrialResult
from passgrid.core.running.trial.verdict import Verdict, no_verdict
from passgrid.core.vocabulary import events
from passgrid.core.vocabulary.events import Event, Outcome, TrialDetail, TrialFinished

# Where a recording does not say, trials that failed in these ways never reached the grader.
_UNGRADED_MODES = (
    "crash",
    "exit code",
    "timeout",
    "step limit",
    "context overflow",
    "reported failure",
    "cut off",
    "refused",
    "gave up",
    "asked for input",
    "assertion",
    CHANGED_PROTECTED_FILE,
    events.ENDED_BY_HAND,
)
_MOST_ERRORS_IN_A_ROW = 20
_NOT_REACHED = no_verdict("grader", "the regrading ended before it came to this answer")
_SAW_NOTHING_ELSE = (
    "The new grader got the stored answers and steps. If it looks at anything else that the trials "
    "changed, its verdicts are not about them."
)
_WAS_CUT = no_verdict("grader", "the stored answer is cut short, so it cannot be graded again")


def stored_answer(event: Event, detail: TrialDetail | None) -> str | None:
    """None unless this is a result that a grader gave, or failed to give."""
    if not isinstance(event, TrialFinished) or event.retrying or detail is None:
        return None
    has_verdict = event.outcome in (Outcome.PASS, Outcome.FAIL)
    if detail.gradable or (has_verdict and is_for_a_grader(detail, event.mode)):
        return detail.answer
    return None


def is_for_a_grader(detail: TrialDetail, mode: str) -> bool:
    """Whether a trial with a verdict reached a grader, or would have, had there been one."""
    if detail.was_graded is None:
        return mode not in _UNGRADED_MODES
    return detail.was_graded or not mode  # Only a pass has no mode.


def _is_old_graders_advice(event: Event) -> bool:
    return isinstance(event, events.Notice) and event.text in ADVICE


@dataclass
class _Line:
    """An event on its way to the new recording."""

    event: Event
    detail: TrialDetail | None
    is_ready: bool = True
    spent: events.Usage = events.NO_USAGE  # On grading it again.


class Copier:
    """Copies the events in their order, each as soon as it and those before it are graded."""

    def __init__(
        self,
        source: Recording,
        writer: Writer,
        executor: MachineExecutor,
        profile: Profile,
        settings: dict[str, Any],
    ) -> None:
        self._source = source
        self._writer = writer
        self._executor = executor
        self._profile = profile
        self._settings = settings
        self._entries = source.entries(from_the_start=True)
        self._queue: deque[_Line] = deque()
        self._being_graded: dict[int, _Line] = {}  # By the id of the request.
        self._errors_in_a_row = 0
        self._graded = 0
        self._changed = 0
        self._notices = dict.fromkeys(profile.caveats)
        if profile.needs_surroundings:
            self._notices[_SAW_NOTHING_ELSE] = None

    def run(self, jobs: int) -> bool:
        """Return whether it came to the end. If it did not, the rest are errors."""
        try:
            run_requests(self._executor, self._requests(), self._on_update, jobs)
        finally:
            self._errors_in_a_row = _MOST_ERRORS_IN_A_ROW
            left = [*self._being_graded.values()]
            for line in self._lines_to_grade():
                left.append(line)
                self._conclude(line, TrialResult(_NOT_REACHED))
            for line in self._being_graded.values():
                self._conclude(line, TrialResult(_NOT_REACHED))
            self._write_notices()
        return not left

    def _requests(self) -> Iterator[TrialRequest]:
        state = self._source.state
        for line in self._lines_to_grade():
            assert isinstance(line.event, TrialFinished) and line.detail
            slot = state.find_slot(line.event)
            assert slot is not None
            if was_cut(line.detail.answer or ""):
                self._conclude(line, TrialResult(_WAS_CUT))
                continue
            request = TrialRequest(
                state.tasks[slot.task],
                line.event.attempt,
                events.DEFAULT_CONDITION,
                state.seed_of(slot) or 0,
                action=Action.GRADE,
                stored=replace(line.detail, tape=None),
            )
            self._being_graded[id(request)] = line
            yield request
            if self._errors_in_a_row >= _MOST_ERRORS_IN_A_ROW:
                return

    def _lines_to_grade(self) -> Iterator[_Line]:
        """Queue each further event, and yield those that need the grader."""
        for entry in self._entries:
            event = entry.event
            if isinstance(event, events.TrialProbed) or _is_old_graders_advice(event):
                continue  # It was about the old verdict.
            if isinstance(event, events.TrialReviewed):
                event = replace(event, bisection=None)
            if isinstance(event, events.Resumed) and event.settings is not None:
                event = replace(event, settings=self._settings)
            line = _Line(event, self._source.detail_at(entry.detail))
            self._queue.append(line)
            is_stored = stored_answer(event, line.detail) is not None
            if is_stored and getattr(event, "task", None) in self._profile.graded:
                line.is_ready = False
                yield line
            self._flush()

    def _on_update(self, request: TrialRequest, update: messages.TrialUpdate) -> None:
        if isinstance(update, messages.Noticed):
            self._notices[self._executor.results.secrets.mask(update.text)] = None
        elif isinstance(update, messages.GradingRetried):
            self._being_graded[id(request)].spent += update.result.usage
        elif isinstance(update, messages.Concluded):
            self._count(update.result.verdict, self._being_graded[id(request)])
            self._conclude(self._being_graded.pop(id(request)), update.result)

    def _count(self, verdict: Verdict, line: _Line) -> None:
        if verdict.outcome is Outcome.ERROR:
            self._errors_in_a_row += _MOST_ERRORS_IN_A_ROW if verdict.halt else 1
            return
        assert isinstance(line.event, TrialFinished)
        self._errors_in_a_row = 0
        self._graded += 1
        self._changed += verdict.outcome is not line.event.outcome

    def _conclude(self, line: _Line, result: TrialResult) -> None:
        old = line.event
        assert isinstance(old, TrialFinished) and line.detail
        is_gradable = result.verdict.outcome is Outcome.ERROR and result.verdict is not _WAS_CUT
        checks = result.detail.failed_checks if result.detail else []
        detail = replace(
            line.detail, reason="", gradable=is_gradable, failed_checks=checks, was_graded=True
        )
        usage = old.usage + line.spent + result.usage
        whole = TrialResult(result.verdict, detail, old.duration, usage, old.user_usage)
        names = old.task, old.attempt, old.condition
        event, line.detail = result_events(names, whole, self._executor.results.secrets)
        line.event = replace(event, t=old.t)
        line.is_ready = True
        self._flush()

    def _flush(self) -> None:
        while self._queue and self._queue[0].is_ready:
            line = self._queue.popleft()
            self._writer.append(*filter(None, [line.detail, line.event]))

    def _write_notices(self) -> None:
        state = self._source.state
        summary = (
            f"Regraded from {state.header.id} by {self._profile.grader_label}: "
            f"{self._changed:,} of {count(self._graded, 'verdict')} changed. Trials that never "
            "reached a grader keep their outcome, and the cost includes the first run's."
        )
        for text in (summary, *self._notices):
            self._writer.append(events.Notice(text, t=state.clock))
