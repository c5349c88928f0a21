"""Detect trials that only waste money: a streak of errors, a broken part or a cached reply."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from passgrid.core.base.text import count, one_line
from passgrid.core.records.events import Outcome, Slot
from passgrid.core.records.steps import shows_the_agents_work
from passgrid.core.running.context.messages import (
    Cause,
    Doubt,
    Part,
    TrialResult,
    Verdict,
    no_verdict,
)

ERROR_STREAK = 20
_TRIALS_TO_BE_SURE = 10
# Providers make a long random id for each reply. Mocks often have one short id for all.
_SHORTEST_ID = 16
_FROM_A_CACHE = no_verdict(
    Cause.CACHE,
    "a cache repeated an earlier attempt's reply, id and all; turn it off, or key it by the seed",
    retryable=False,
)
_MESSAGES = {
    Part.AGENT: (
        "The first {trials} all crashed the same way, so the set-up looks broken: {reason}. "
        "If the agent really fails like that, use --keep-going."
    ),
    Part.GRADER: (
        "The grader broke the same way on the first {trials}, and has given no verdict: {reason}. "
        "Mend it and run again, or use `passgrid regrade` if it reads only the answer. If the "
        "agent's work really breaks it, use --keep-going."
    ),
    Part.STEPS: (
        "No step was recorded in {trials}, so the agent's calls are unknown. Use --capture, "
        "$PASSGRID_STEPS or trial.step(). If it really calls nothing, use --keep-going."
    ),
}


class Halt(NamedTuple):
    message: str
    # These slots' verdicts say nothing about the agent after all, so each becomes an error.
    void: dict[Slot, Verdict] = {}  # noqa: RUF012 (it is never changed)
    spares_running_trials: bool = True  # Their answers can still be graded later.


class _Experiment:
    """An experiment shows a part broken if it never works, and goes wrong alike across tasks."""

    def __init__(self, part: Part, tasks: int) -> None:
        self.part = part
        self.doubts: dict[Slot, Doubt] = {}
        self.reasons: dict[Slot, str] = {}
        self._tasks = tasks
        # Crashes finish first, so trials count in the order of their starts.
        self._started: dict[Slot, bool] = {}  # The value is true once the trial has finished.
        self._counted: list[Slot] = []

    def started(self, slot: Slot) -> None:
        self._started[slot] = False

    def finished(self, slot: Slot, verdict: Verdict) -> None:
        if verdict.doubt and verdict.doubt.part is self.part:
            self.doubts[slot] = verdict.doubt
            self.reasons[slot] = one_line(verdict.reason.partition("\n")[0], 300)
        self._started[slot] = True
        while self._started and self._started[first := next(iter(self._started))]:
            del self._started[first]
            if first in self.doubts:
                self._counted.append(first)

    @property
    def goes_wrong_in_several_ways(self) -> bool:
        return len({self.doubts[slot].signature for slot in self._counted}) > 1

    @property
    def has_run_its_course(self) -> bool:
        spans_tasks = self._tasks == 1 or _tasks_among(self._counted) > 1
        return len(self._counted) >= _TRIALS_TO_BE_SURE and spans_tasks

    def shows_it_broken(self, at_the_end: bool) -> bool:
        if not self._counted or self.goes_wrong_in_several_ways:
            return False
        is_absence = self.doubts[self._counted[0]].is_absence
        if not (is_absence or _tasks_among(self._counted) > 1):
            return False  # One hard task may well fail in one way every time.
        # So may a weak agent in a few trials, whereas a grader is meant to cope with any answer.
        is_enough = at_the_end and (is_absence or self.part is not Part.AGENT)
        return is_enough or self.has_run_its_course

    def halt(self) -> Halt:
        first = self._counted[0]
        alike = [slot for slot, doubt in self.doubts.items() if doubt == self.doubts[first]]
        message = _MESSAGES[self.part].format(
            trials=count(len(self._counted), "trial"), reason=self.reasons[first].rstrip(".")
        )
        void = {slot: _as_error(self.doubts[slot], self.reasons[slot]) for slot in alike}
        return Halt(message, void, spares_running_trials=self.part is Part.GRADER)


class Halts:
    def __init__(self, tasks: int, has_verdicts: bool) -> None:
        """With `has_verdicts` from an earlier run, every part has been seen working."""
        self._error_streak = 0
        self._experiments = [] if has_verdicts else [_Experiment(part, tasks) for part in Part]
        self._shown_broken: Doubt | None = None

    def started(self, slot: Slot) -> None:
        for experiment in self._experiments:
            experiment.started(slot)

    def corrected(self, verdict: Verdict) -> Verdict:
        """Return the verdict, or an error if it comes from a part that was shown to be broken."""
        if verdict.doubt and verdict.doubt == self._shown_broken:
            return _as_error(verdict.doubt, verdict.reason)
        return verdict

    def finished(self, slot: Slot, result: TrialResult) -> Halt | None:
        verdict = result.verdict
        self._error_streak = self._error_streak + 1 if verdict.outcome is Outcome.ERROR else 0
        if self._error_streak >= ERROR_STREAK:
            last = verdict.reason.partition("\n")[0]
            return Halt(f"{ERROR_STREAK} trials in a row ended in an error. The last: {last}")
        for experiment in self._experiments.copy():
            experiment.finished(slot, verdict)
            if _has_worked(experiment.part, result):
                self._experiments.remove(experiment)
            elif experiment.shows_it_broken(at_the_end=False):
                return self._halt_for(experiment)
            elif experiment.has_run_its_course:
                self._experiments.remove(experiment)
        return None

    def at_the_end(self) -> Halt | None:
        """Conclude the experiments that the campaign was too short to complete."""
        for experiment in self._experiments:
            if experiment.shows_it_broken(at_the_end=True):
                return self._halt_for(experiment)
        return None

    def _halt_for(self, experiment: _Experiment) -> Halt:
        halt = experiment.halt()
        self._shown_broken = experiment.doubts[next(iter(halt.void))]
        self._experiments = []
        return halt


def _has_worked(part: Part, result: TrialResult) -> bool:
    verdict, detail = result.verdict, result.detail
    if part is Part.STEPS:
        return detail is not None and shows_the_agents_work(detail.steps)
    if not verdict.outcome.is_verdict or (verdict.doubt and verdict.doubt.part is part):
        return False
    if part is Part.AGENT or verdict.outcome is Outcome.PASS:
        return True
    # A wrong call is found before the answer reaches its grader.
    return bool(detail and detail.was_graded) and verdict.mode != "wrong call"


def _as_error(doubt: Doubt, reason: str) -> Verdict:
    if doubt.part is Part.GRADER:
        return no_verdict(Cause.GRADER, f"broken grader: {reason}", retryable=False)
    if doubt.part is Part.STEPS:
        reason = doubt.signature
    return no_verdict(Cause.SET_UP, f"broken set-up: {reason}", retryable=False)


def _tasks_among(slots: Iterable[Slot]) -> int:
    return len({slot.task for slot in slots})


class CachedReplies:
    """A reply from a cache repeats an earlier trial, so it is no trial of its own."""

    def __init__(self) -> None:
        # Each id maps to its first trial. An id that tasks share says nothing, and maps to None.
        self._first_with: dict[str, Slot | None] = {}

    def verdict_of(self, slot: Slot, result: TrialResult) -> Verdict:
        verdict = result.verdict
        if not verdict.outcome.is_verdict or len(result.first_reply_id) < _SHORTEST_ID:
            return verdict
        first = self._first_with.setdefault(result.first_reply_id, slot)
        if first is None or first == slot:
            return verdict
        if first.task != slot.task:
            self._first_with[result.first_reply_id] = None
            return verdict
        return _FROM_A_CACHE
