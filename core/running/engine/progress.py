"""Follow the trials in flight, and record what the slow ones do and which have stalled."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Collection
from concurrent.futures import Future
from functools import cached_property
from typing import Any

import anyio
import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from passgrid.core.base.errors import PassgridError
from passgrid.core.base.text import listing, one_line
from passgrid.core.base.units import duration
from passgrid.core.input.tasks import timeout_of
from passgrid.core.records.events import Slot, TrialDetail, TrialStalled
from passgrid.core.records.state import State, is_verdict
from passgrid.core.running.context.log import TrialLog
from passgrid.core.running.context.messages import TrialAction, TrialRequest, Verdict
from passgrid.core.running.engine.controls import EndTrial
from passgrid.core.running.engine.journal import Journal

_MOST_LOOKS_A_TICK = 100
_LEAST_SECONDS_BETWEEN_RECORDS = 1.0
_LEAST_SECONDS_TO_STALL = 5.0  # A busy machine can hold any trial up for less.
_SLOWER_FACTOR = 5
_SILENT_SECONDS = 600.0
_FEWEST_OF_THE_TASK = 2
_FEWEST_OF_THE_CAMPAIGN = 5
_LATEST_ROUNDS = 50  # Only these are looked at, so that a look stays cheap.


def only_grading_if_enough(request: TrialRequest, stored: TrialDetail | None) -> TrialRequest:
    """Return a request only to grade, if an earlier try lacks nothing else."""
    if stored and stored.gradable:
        return replace(request, action=TrialAction.GRADE, stored=stored)
    return request


def running_slot(state: State, named: EndTrial) -> Slot:
    """Return the running trial that a command names. Any case of a suite names the whole run."""
    task = 0 if state.origin.wraps_suite else state.find_task(named.task)
    slots = [
        slot
        for slot in state.running
        if (slot.task, slot.attempt + 1) == (task, named.attempt)
        and named.condition in (None, state.conditions[slot.condition])
    ]
    trial = f"attempt {named.attempt} of the task '{one_line(named.task)}'"
    if not slots:
        raise PassgridError(
            f"{trial} is not running", "`passgrid ctl SOURCE status` lists what is."
        )
    if len(slots) > 1:
        conditions = listing(state.conditions[slot.condition] for slot in slots)
        raise PassgridError(f"{trial} is running under {conditions}", "Give --condition.")
    return slots[0]


class RunningTrial:
    """A running trial fills one slot, and lasts through all of its tries."""

    def __init__(self, slot: Slot, request: TrialRequest, since: float) -> None:
        self.slot = slot
        self.request = request
        self.log = TrialLog.of(request)
        self.since = since
        self.scope = anyio.CancelScope()  # Cancelling it ends this trial and no other.
        self.verdict_by_hand: Verdict | None = None  # This is set if the user ended the try.
        self.retries_by_hand = 0  # These do not use up `--retries`.
        self.latest_detail: TrialDetail | None = None  # The last try left this.
        self.recorded_activity = ""
        self.last_active_at = since
        self.activity_seen: object = None
        self.next_record_at = since + _LEAST_SECONDS_BETWEEN_RECORDS
        self._diff: Future[str] | None = None  # This is the last diff that was asked for.

    def diff_so_far(self, afresh: bool) -> str | None:
        """Return the latest diff, or None while it is being taken. Any thread may call this."""
        diff = self._diff
        if diff is None or (afresh and diff.done()):
            diff = self._diff = Future()
            self.log.ask_for_diff(diff.set_result)
        return diff.result() if diff.done() else None

    def prepare_retry(self, may_regrade: bool) -> None:
        retry = self.request.retry + 1
        self.request = replace(self.request, retry=retry, action=TrialAction.ATTEMPT, stored=None)
        if may_regrade:
            self.request = only_grading_if_enough(self.request, self.latest_detail)
        self.log = TrialLog.of(self.request)
        self._diff = None

    def change_timeout(self, seconds: float) -> None:
        self.request = replace(self.request, timeout=seconds)
        self.log.change_timeout(timeout_of(self.request.task) or seconds)


class ProgressPoller:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._waiting: deque[RunningTrial] = deque()

    def poll(self, trials: Collection[RunningTrial], now: float) -> bool:
        """Look at some of the trials, and return whether one has stalled or recovered.

        When there are many, they take turns.
        """
        if not self._waiting:
            self._waiting.extend(trials)
        judge = _StallJudge(self._journal.state)
        changed = False
        for _ in range(min(len(self._waiting), _MOST_LOOKS_A_TICK)):
            trial = self._waiting.popleft()
            if trial.slot in self._journal.state.running:
                if trial.log.poll:
                    trial.log.poll()
                self._record_activity(trial, now)
                changed |= self._record_stall(trial, judge, now)
        return changed

    def _record_stall(self, trial: RunningTrial, judge: _StallJudge, now: float) -> bool:
        running = self._journal.state.running[trial.slot]
        log = trial.log
        activity = (log.latest(), len(log.steps), log.stdout.size, log.stderr.size, log.usage)
        if activity != trial.activity_seen:
            trial.activity_seen = activity
            trial.last_active_at = now
        silence = now - max(trial.last_active_at, running.since)
        why = judge.why_stalled(trial.slot, now - running.since, silence)
        if bool(why) == bool(running.stalled):
            return False
        self._journal.emit(TrialStalled(*trial.request.names, why))
        return True

    def _record_activity(self, trial: RunningTrial, now: float) -> None:
        if now < trial.next_record_at:
            return
        activity = trial.log.latest()
        if activity == trial.recorded_activity:
            return
        trial.recorded_activity = activity
        # The longer a trial takes, the less often it is recorded.
        age = now - trial.since
        trial.next_record_at = now + max(_LEAST_SECONDS_BETWEEN_RECORDS, age / 50)
        self._journal.progress(trial.request, activity)


class _StallJudge:
    """A judge tells a stalled trial from a long one. It caches, so it serves only one poll."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._longest_by_condition: dict[tuple[int, int], float | None] = {}

    def why_stalled(self, slot: Slot, age: float, silence: float) -> str:
        """Say why a running trial seems stalled, or return "" if it does not."""
        if age < _LEAST_SECONDS_TO_STALL:
            return ""
        others = "its task's other attempts"
        longest = self._longest((slot.condition, slot.task), _FEWEST_OF_THE_TASK)
        if longest is None:
            others = "other trials"
            # A task that holds several workers may keep five verdicts from ever coming.
            fewest = 1 if self._running_by_task[slot.task] > 1 else _FEWEST_OF_THE_CAMPAIGN
            longest = self._longest_of_any_task(slot.condition, fewest)
        if longest is not None and age > _SLOWER_FACTOR * longest:
            return f"{others} took at most {duration(longest)}"
        # Many agents say nothing until they end, so their usual time is no silence.
        if silence > max(_SILENT_SECONDS, 2 * (longest or 0)):
            return f"it has been silent for over {duration(_SILENT_SECONDS)}"
        return ""

    @cached_property
    def _running_by_task(self) -> Counter[int]:
        return Counter(slot.task for slot in self._state.running)

    def _longest_of_any_task(self, condition: int, fewest: int) -> float | None:
        known = self._longest_by_condition
        if (condition, fewest) not in known:
            known[condition, fewest] = self._longest((condition,), fewest)
        return known[condition, fewest]

    def _longest(self, rows: tuple[int, ...], fewest: int) -> float | None:
        """Return the longest time that a verdict took in these rows, or None if too few exist."""
        status = self._state.status[rows][..., -_LATEST_ROUNDS:]
        slots: NDArray[Any] = self._state.slots[rows][..., -_LATEST_ROUNDS:]
        judged = slots[is_verdict(status)]
        # How long the user waited for a hung trial says nothing of the others.
        notes = np.unique(judged["note"][judged["stalled"]])
        forced = [note for note in notes.tolist() if self._state.note_at(note).was_ended_for_it]
        times = judged["held_for"][~np.isin(judged["note"], forced)]
        times = times[~np.isnan(times)]
        if times.size < fewest:
            return None
        return float(times.max())
