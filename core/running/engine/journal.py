"""Mask each event of a live campaign, write it to disk, and then apply it to the state."""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol

from msgspec.structs import replace

from passgrid.core.analysis.recording.writer import RecordingFailed
from passgrid.core.base.text import head_and_tail, one_line
from passgrid.core.input.secrets import Secrets
from passgrid.core.records import events
from passgrid.core.records.events import Event, ProbeKind, TrialDetail
from passgrid.core.records.state import NO_DETAIL, State
from passgrid.core.running.context.messages import TrialRequest, TrialResult
from passgrid.core.running.context.results import ResultMaker

_REASON_CHARACTERS = 16_000
_NOTICE_KEY_CHARACTERS = 18


class Sink(Protocol):
    def append(self, *events: Event) -> int:
        """Store the events, and return the offset of the first."""


class Journal:
    def __init__(self, state: State, sink: Sink, results: ResultMaker) -> None:
        self.state = state
        self.results = results
        self.secrets = results.secrets
        self.failure: RecordingFailed | None = None
        self._sink = sink
        self._clock: Callable[[], float] = lambda: state.clock
        self._noticed: set[str] = set()

    def start_clock(self, clock: Callable[[], float]) -> None:
        """Carry the campaign's clock on from its last event."""
        start = clock() - self.state.clock
        self._clock = lambda: clock() - start

    def now(self) -> float:
        return round(self._clock(), 3)

    def emit(self, event: Event, detail: TrialDetail | None = None) -> None:
        event, detail = self.secrets.mask_data((replace(event, t=self.now()), detail))
        detail_offset = NO_DETAIL
        try:
            if detail is None:
                self._sink.append(event)
            else:
                detail_offset = self._sink.append(detail, event)
        except RecordingFailed as failure:
            self.failure = self.failure or failure
            # What is not on disk is not shown, except that the campaign has ended.
            if isinstance(event, events.Stopped):
                self.state.abandon()
                self.state.apply(event)
            return
        self.state.apply(event, detail_offset)

    def notice(self, text: str) -> None:
        """Record a notice, unless an earlier one starts alike and so names the same problem."""
        key = text[:_NOTICE_KEY_CHARACTERS]
        if key not in self._noticed:
            self._noticed.add(key)
            self.emit(events.Notice(text))

    def started(self, request: TrialRequest) -> None:
        self.emit(events.TrialStarted(*request.names, request.seed))

    def progress(self, request: TrialRequest, text: str) -> None:
        self.emit(events.TrialProgress(*request.names, text))

    def finished(self, request: TrialRequest, result: TrialResult, retrying: bool = False) -> None:
        event, detail = result_events(request.names, result, self.secrets)
        self.emit(replace(event, retrying=retrying), detail)

    def probed(self, request: TrialRequest, kind: ProbeKind, result: TrialResult) -> None:
        event = events.TrialProbed(
            *request.names,
            kind=kind,
            outcome=result.verdict.outcome,
            reason=one_line(self.secrets.mask(result.verdict.reason)),
            usage=_omitted_if_empty(result.usage),
        )
        if kind is ProbeKind.REFLECTION:
            self.emit(event, result.detail)
        else:
            self.emit(event)  # A second grading adds nothing to the trial's detail.


def result_events(
    names: tuple[str, int, str], result: TrialResult, secrets: Secrets
) -> tuple[events.TrialFinished, TrialDetail]:
    verdict = result.verdict
    reason = secrets.mask(verdict.reason)  # Cutting it first could disguise a key.
    short_reason = one_line(reason.partition("\n\n")[0])
    detail = result.detail or TrialDetail(*names)
    if short_reason != reason:
        detail = replace(detail, reason=head_and_tail(reason, _REASON_CHARACTERS))
    duration = None if result.duration is None else round(result.duration, 4)
    event = events.TrialFinished(
        *names,
        outcome=verdict.outcome,
        duration=duration,
        mode=one_line(secrets.mask(verdict.mode), 40),
        reason=short_reason,
        score=verdict.score,
        usage=_omitted_if_empty(result.usage),
        user_usage=_omitted_if_empty(result.user_usage),
        judge_usage=_omitted_if_empty(result.judge_usage),
    )
    return event, detail


def _omitted_if_empty(usage: events.Usage) -> events.Usage:
    """Return `NO_USAGE` for an empty usage, since the encoder omits only that very object."""
    if usage == events.NO_USAGE:
        return events.NO_USAGE
    return usage
