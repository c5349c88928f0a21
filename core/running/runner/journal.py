"""The one door through which a live campaign's events pass: to disk first, then into the state."""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol

from msgspec.structs import replace

from passgrid.core.base.text import one_line
from passgrid.core.input.secrets import Secrets
from passgrid.core.reading.recording.writer import RecordingFailed
from passgrid.core.running.trial.detail import detail_of
from passgrid.core.running.trial.log import TrialLog, Verdict
from passgrid.core.vocabulary import events
from passgrid.core.vocabulary.events import NO_USAGE, Event, Outcome, ProbeKind, TrialDetail, Usage
from passgrid.core.vocabulary.state import NO_DETAIL, State


class Sink(Protocol):
    def append(self, *events: Event) -> int: ...


class Journal:
    def __init__(
        self,
        state: State,
        sink: Sink,
        secrets: Secrets,
        price: Callable[[TrialLog], Usage] = lambda log: log.usage,
    ) -> None:
        self._price = price
        self.state, self.secrets = state, secrets
        self.failure: RecordingFailed | None = None
        self._sink = sink
        self._clock: Callable[[], float] = lambda: state.clock
        self._noticed: set[str] = set()

    def start_clock(self, clock: Callable[[], float]) -> None:
        """Carry the campaign's clock on from its last event."""
        origin = clock() - self.state.clock
        self._clock = lambda: clock() - origin

    def now(self) -> float:
        return round(self._clock(), 3)

    def emit(self, event: Event, detail: TrialDetail | None = None) -> None:
        event = replace(event, t=self.now())
        try:
            offset = self._sink.append(detail, event) if detail else self._sink.append(event)
        except RecordingFailed as failure:
            self.failure = self.failure or failure
            # What is not on disk is not shown, except that the campaign has ended.
            if isinstance(event, events.Stopped):
                self.state.abandon()
                self.state.apply(event)
            return
        self.state.apply(event, offset if detail else NO_DETAIL)

    def notice(self, text: str) -> None:
        """Notices that start alike are one problem met again, and are kept once."""
        if (opening := text[:18]) not in self._noticed:
            self._noticed.add(opening)
            self.emit(events.Notice(self.secrets.mask(text)))

    def started(self, log: TrialLog) -> None:
        self.emit(events.TrialStarted(log.task.id, log.attempt, log.condition, log.seed))

    def progress(self, log: TrialLog, text: str) -> None:
        masked = self.secrets.mask(text)
        self.emit(events.TrialProgress(log.task.id, log.attempt, log.condition, masked))

    def finished(self, log: TrialLog, verdict: Verdict, retrying: bool = False) -> None:
        reason = self.secrets.mask(verdict.reason)
        short = one_line(reason.partition("\n\n")[0])
        usage = self._price(log)
        log.usage = log.grading = NO_USAGE  # A regrading must not count it again.
        detail = detail_of(log, self.secrets, "" if short == reason else reason)
        if verdict.outcome is Outcome.ERROR and verdict.mode == "grader":
            detail = replace(
                detail, gradable=log.answer is not None and detail.answer == log.answer
            )
        result = events.TrialFinished(
            log.task.id,
            log.attempt,
            log.condition,
            verdict.outcome,
            None if log.duration is None else round(log.duration, 4),
            one_line(self.secrets.mask(verdict.mode), 40),
            short,
            verdict.score,
            usage,
            retrying,
        )
        self.emit(result, detail)

    def probed(self, kind: ProbeKind, verdict: Verdict, log: TrialLog) -> None:
        names, why = (log.task.id, log.attempt, log.condition), self.secrets.mask(verdict.reason)
        event = events.TrialProbed(*names, kind, verdict.outcome, one_line(why), self._price(log))
        self.emit(event, detail_of(log, self.secrets) if kind is ProbeKind.REFLECTION else None)
