"""Copy a recording event by event, with a new verdict on each stored answer."""

from __future__ import annotations

import contextlib
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

from msgspec.structs import replace

from passgrid.core.base.text import count
from passgrid.core.reading.recording.reader import Recording
from passgrid.core.reading.recording.writer import Writer
from passgrid.core.reading.stats.decisions import reason_it_is_complete
from passgrid.core.running.graders.matching import ADVICE
from passgrid.core.running.runner.answer_grading import (
    WAS_CUT,
    Answer,
    AnswerGrader,
    is_for_a_grader,
)
from passgrid.core.running.runner.journal import result_events
from passgrid.core.running.trial.messages import TrialResult
from passgrid.core.running.trial.verdict import Cause, no_verdict
from passgrid.core.vocabulary import events
from passgrid.core.vocabulary.events import (
    Event,
    Outcome,
    Slot,
    Stopped,
    StopReason,
    Task,
    TrialDetail,
    TrialFinished,
)
from passgrid.core.vocabulary.state import NO_DETAIL, InconsistentEvent, State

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
    """Holds an event until it can be written to the new recording."""

    event: Event
    detail: TrialDetail | None
    is_ready: bool = True


class Copier:
    """Copies the events in their order, each as soon as it and those before it are graded."""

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
            self._grader.grade(self._answers(), self._conclude, jobs, not keep_going)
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
        caveats = profile.caveats + [_SAW_NOTHING_ELSE] * profile.needs_surroundings
        for text in dict.fromkeys([summary, *caveats, *notices, *self._grader.notices]):
            self._writer.append(events.Notice(text, t=state.clock))
