"""The trials in flight, and recording what the slow ones are doing."""

from __future__ import annotations

from collections import deque
from collections.abc import Collection

import anyio
from msgspec.structs import replace

from passgrid.core.running.runner.journal import Journal
from passgrid.core.running.trial.log import TrialLog
from passgrid.core.running.trial.messages import Action, TrialRequest
from passgrid.core.vocabulary.events import Slot, TrialDetail

_MOST_LOOKS_A_TICK = 100
_LEAST_SECONDS_BETWEEN_RECORDS = 1.0


def only_grading_if_enough(request: TrialRequest, stored: TrialDetail | None) -> TrialRequest:
    """If an earlier try lacks only its grading, the agent need not run again."""
    if stored and stored.gradable:
        return replace(request, action=Action.GRADE, stored=stored)
    return request


class RunningTrial:
    """A slot that is being filled, through all of its tries."""

    def __init__(self, slot: Slot, request: TrialRequest, since: float) -> None:
        self.slot = slot
        self.request = request
        self.log = TrialLog.of(request)
        self.since = since
        self.scope = anyio.CancelScope()  # Cancelling it ends this trial and no other.
        self.ended_by_hand = False
        self.latest_detail: TrialDetail | None = None  # Of the try that has just ended.
        self.recorded_activity = ""
        self.next_record_at = since + _LEAST_SECONDS_BETWEEN_RECORDS

    def prepare_retry(self, may_regrade: bool) -> None:
        retry = self.request.retry + 1
        self.request = replace(self.request, retry=retry, action=Action.ATTEMPT, stored=None)
        if may_regrade:
            self.request = only_grading_if_enough(self.request, self.latest_detail)
        self.log = TrialLog.of(self.request)


class ProgressPoller:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._waiting: deque[RunningTrial] = deque()

    def poll(self, trials: Collection[RunningTrial], now: float) -> None:
        """Look at some of the trials. When there are many, they take turns."""
        if not self._waiting:
            self._waiting.extend(trials)
        for _ in range(min(len(self._waiting), _MOST_LOOKS_A_TICK)):
            trial = self._waiting.popleft()
            if trial.slot in self._journal.state.running:
                self._look_at(trial, now)

    def _look_at(self, trial: RunningTrial, now: float) -> None:
        if trial.log.poll:
            trial.log.poll()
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
