"""Which slot runs next."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable

import numpy as np

from passgrid.core.base.seeds import round_order
from passgrid.core.reading.stats.decisions import stop_reason
from passgrid.core.reading.stats.figures import Tracker
from passgrid.core.reading.stats.forecast import forecast
from passgrid.core.vocabulary.events import RoundPlanned, Slot, StopReason
from passgrid.core.vocabulary.state import ERROR, PASS, PENDING, State


class Schedule:
    """Shuffled rounds that overlap, up to where the stop is forecast."""

    def __init__(
        self, state: State, plan_round: Callable[[RoundPlanned], None], no_overlap: bool
    ) -> None:
        self._state, self._plan_round, self._no_overlap = state, plan_round, no_overlap
        self._tracker = Tracker(state)
        # Where the verdicts are not the slots' own, as with `--results`, this tracks them.
        self.verdicts: Callable[[], Tracker | None] = lambda: self._tracker
        self._busy: dict[int, deque[Slot]] = {}  # For each running task, its slots that wait.
        self._stop_reason: StopReason | None = None
        self._judged_at: object = None
        self._forecast_due = 0
        self.last_round: int | None = None
        # Owed slots run whatever the stop rule says, since the counted prefix needs them.
        self._owed: deque[Slot] = deque()
        self._fresh: deque[Slot] = deque()
        self.reload()

    def reload(self) -> None:
        """Queue every planned slot that is not settled. Only for when nothing runs."""
        state = self._state
        self._busy.clear()
        self._owed.clear()
        self._fresh.clear()
        self._forecast_due, self.last_round = 0, None
        first = min(state.prefix(index).rounds for index in range(len(state.conditions)))
        for attempt in range(first, len(state.plans)):
            for slot in self._in_order(attempt):
                if (status := state.status_of(slot)) < PASS:
                    self._fresh.append(slot)
                if status != PENDING:
                    self._owed.extend(self._fresh)
                    self._fresh.clear()

    def owe_errors(self) -> int:
        """Queue every error to run again, and return how many there are."""
        queued = {*self._owed, *(slot for waiting in self._busy.values() for slot in waiting)}
        found = np.argwhere(self._state.status == ERROR).tolist()
        errors = sorted({Slot(*index) for index in found} - queued, key=lambda slot: slot[::-1])
        self._owed.extend(errors)
        return len(errors)

    def take(self, idle: bool) -> Slot | None:
        """The next slot to run. None with `idle` set means that the campaign is complete."""
        while slot := self._next(idle):
            if not self._no_overlap:
                return slot
            if slot.task not in self._busy:
                self._busy[slot.task] = deque()
                return slot
            self._busy[slot.task].append(slot)
        return None

    def exhausted(self) -> bool:
        """Whether, with nothing running, there is also nothing left to run."""
        state = self._state
        if self._owed or (self.last_round is None and self.stop_reason(exactly=True)):
            return not self._owed
        return not self._fresh and (
            len(state.plans) >= state.rule.attempts or self.last_round is not None
        )

    def release(self, slot: Slot) -> None:
        self._owed.extendleft(reversed(self._busy.pop(slot.task, deque())))

    def stop_reason(self, exactly: bool = False) -> StopReason | None:
        """Why the stop rule is met. Bounds move only at round ends, so that is when to look."""
        state = self._state
        if not state.rule.may_stop_early:
            return None
        whole = [state.prefix(index).rounds for index in range(len(state.conditions))]
        if exactly or (whole, state.revision, state.rule) != self._judged_at:
            self._judged_at, tracker = (whole, state.revision, state.rule), self.verdicts()
            self._stop_reason = stop_reason(tracker.state, tracker.figures()) if tracker else None
        return self._stop_reason

    def _next(self, idle: bool) -> Slot | None:
        if self._owed:
            return self._owed.popleft()
        if self.last_round is None and self.stop_reason(exactly=idle):
            return None
        if not self._fresh and self._may_open_round(idle):
            self._open_round()
        return self._fresh.popleft() if self._fresh else None

    def _may_open_round(self, idle: bool) -> bool:
        state = self._state
        planned = len(state.plans)
        if planned >= state.rule.attempts or self.last_round is not None:
            return False
        if len(self._busy) == len(state.tasks):
            return False
        if not state.rule.may_stop_early or idle or planned < self._forecast_due:
            return True
        if state.origin.wraps_suite:
            return True
        stop = forecast(self._tracker).rounds
        self._forecast_due = planned + (stop - planned) // 4
        return planned < stop

    def _open_round(self) -> None:
        state = self._state
        attempt = len(state.plans)
        self._plan_round(
            RoundPlanned(
                attempt=attempt + 1,
                order=round_order(state.header.seed, attempt, len(state.tasks)),
                target=state.rule.precision or 0.0,
                horizon=state.rule.attempts,
            )
        )
        self._fresh.extend(self._in_order(attempt))

    def _in_order(self, attempt: int) -> Iterable[Slot]:
        conditions = range(len(self._state.conditions))
        order = self._state.plans[attempt].order.tolist()
        return (Slot(condition, task, attempt) for task in order for condition in conditions)
