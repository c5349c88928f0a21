"""Which slot runs next."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Callable, Collection, Iterator

import numpy as np

from passgrid.core.analysis.stats.betting import open_horizon
from passgrid.core.analysis.stats.decisions import stop_reason
from passgrid.core.analysis.stats.figures import Tracker, figures_by_condition
from passgrid.core.analysis.stats.forecast import forecast
from passgrid.core.base.seeds import round_order
from passgrid.core.records.events import RoundPlanned, Slot, StopReason, TrialDetail
from passgrid.core.records.state import ERROR, PENDING, STALLED, State, is_counted


class Schedule:
    """Shuffled rounds that overlap, up to where the stop is forecast."""

    def __init__(
        self,
        state: State,
        plan_round: Callable[[RoundPlanned], None],
        no_overlap: bool,
        stored_detail: Callable[[Slot], TrialDetail | None],
    ) -> None:
        self._state = state
        self._plan_round = plan_round
        self._no_overlap = no_overlap
        self._tracker = Tracker(state)
        self._figures_of = figures_by_condition(state, self._tracker)
        self._stored_detail = stored_detail
        self._case_tracker: Callable[[bool], Tracker | None] | None = None
        self._stop_reason: StopReason | None = None
        self._stop_judged_at: object = None
        self._next_forecast_round = 0
        self._opens_no_more_rounds = False
        # How far `_rounds_of_all` has got: whole rounds, and the next under some conditions.
        self._whole_rounds = 0
        self._conditions_past_them = 0
        self._counted_at_revision = state.revision
        # Owed slots run whatever the stop rule says, since later trials count only after them.
        self._owed: deque[Slot] = deque()
        self._fresh: deque[Slot] = deque()
        # With `no_overlap`: for each task that is running, its slots that wait.
        self._held_back: dict[int, deque[Slot]] = {}
        self._stalled: Counter[int] = Counter()  # How many running trials have stalled, by task.
        self._behind_a_stall: deque[Slot] = deque()  # These run when no other work waits.
        self.workers_lent = 0
        self.reload()

    def reload(
        self, only: Collection[str] = (), up_to: int | None = None, errors_only: bool = False
    ) -> None:
        """Queue every planned slot that is not settled, or those of `only` some tasks.

        Those may stop short of the planned rounds, at `up_to`. With `errors_only`, none is
        queued. Nothing may be running.
        """
        state = self._state
        self.up_to = up_to
        ids = set(only)
        self.only_tasks = {index for index, task in enumerate(state.tasks) if task.id in ids}
        self._held_back.clear()
        self._owed.clear()
        self._fresh.clear()
        self._next_forecast_round = 0
        self._behind_a_stall.clear()
        self._opens_no_more_rounds = False
        self.note_stalls()
        self.errors_only = errors_only
        if not errors_only:
            self._queue_open_slots()

    def take_up_the_rest(self) -> None:
        """Take back `errors_only`."""
        if self.errors_only:
            self.errors_only = False
            self._queue_open_slots()

    def _queue_open_slots(self) -> None:
        state = self._state
        self._owed.extend(Slot(*index) for index in np.argwhere(state.status == STALLED).tolist())
        for attempt in range(self._rounds_of_all(), self.up_to or len(state.plans)):
            for slot in self._in_order(attempt):
                status = state.status_of(slot)
                if not is_counted(status) and slot not in state.running:
                    self._fresh.append(slot)
                if status != PENDING:  # It has been started, so all before it are owed.
                    self._owed.extend(self._fresh)
                    self._fresh.clear()

    def finish_open_rounds(self) -> None:
        """Complete the rounds that have begun, whatever the stop rule says, and open no more."""
        self._opens_no_more_rounds = True

    def open_more_rounds(self) -> None:
        """Take back `finish_open_rounds`."""
        self._opens_no_more_rounds = False

    def owe_errors(self) -> None:
        """Queue every error to run again."""
        queued = set(self._owed)
        for waiting in self._held_back.values():
            queued.update(waiting)
        errors = {Slot(*index) for index in np.argwhere(self._state.status == ERROR).tolist()}
        if self.only_tasks:
            errors = {slot for slot in errors if slot.task in self.only_tasks}
        self._owed.extend(
            sorted(errors - queued, key=lambda slot: (slot.attempt, slot.task, slot.condition))
        )

    def take(self, idle: bool) -> Slot | None:
        """The next slot to run. `idle` says that no running trial can be waited for."""
        while slot := self._next(idle):
            if not self._no_overlap:
                return slot
            if slot.task not in self._held_back:
                self._held_back[slot.task] = deque()
                return slot
            self._held_back[slot.task].append(slot)
        return None

    def note_stalls(self) -> None:
        """A stalled task takes one worker at most, so other work may use the rest of its own.

        Its trials run on. To end the slow ones and run them again would flatter the agent.
        """
        self._stalled = Counter(slot.task for slot in self._state.stalled)
        self.workers_lent = self._stalled.total() - len(self._stalled)
        may_go_on = [slot for slot in self._behind_a_stall if slot.task not in self._stalled]
        self._behind_a_stall = deque(
            slot for slot in self._behind_a_stall if slot.task in self._stalled
        )
        self._fresh.extendleft(reversed(may_go_on))

    def release(self, slot: Slot) -> None:
        """The slot has ended, so those that waited for its task go first."""
        if slot.task in self._stalled:
            self.note_stalls()
        waiting = self._held_back.pop(slot.task, None)
        if waiting:
            self._owed.extendleft(reversed(waiting))

    def has_its_answer(self) -> bool:
        """Whether the stop rule is met, and no trial is owed."""
        return not self._owed and self._rule_says_stop(exactly=True)

    def exhausted(self) -> bool:
        """Whether, with nothing running, there is also nothing left to run."""
        if self.has_its_answer():
            return True
        return not (self._owed or self._fresh or self._behind_a_stall or self._has_rounds_left())

    def stop_reason(self, exactly: bool = False) -> StopReason | None:
        """Why the stop rule is met, if it is.

        Bounds move only at the end of a round, so the answer is kept until then. `exactly` looks
        afresh.
        """
        state = self._state
        if not state.rule.may_stop_early or self.only_tasks:
            return None
        moment = (state.prefix(0).rounds, self._rounds_of_all(), state.revision, state.rule)
        if exactly or moment != self._stop_judged_at:
            self._stop_judged_at = moment
            self._stop_reason = None
            tracker = self._tracker_of_verdicts(exactly)
            if tracker:
                figures_of = self._figures_of
                if tracker is not self._tracker:
                    figures_of = figures_by_condition(tracker.state, tracker)
                self._stop_reason = stop_reason(tracker.state, figures_of)
        return self._stop_reason

    def _tracker_of_verdicts(self, exactly: bool) -> Tracker | None:
        """For a suite, the verdicts are those of its cases. It has none until it has run."""
        if not self._state.origin.wraps_suite:
            return self._tracker
        if self._case_tracker is None:
            from passgrid.core.analysis.importers.suite_runs import CaseVerdicts

            self._case_tracker = CaseVerdicts(self._state, self._stored_detail).tracker
        return self._case_tracker(exactly)

    def _rule_says_stop(self, exactly: bool) -> bool:
        return not self._opens_no_more_rounds and self.stop_reason(exactly) is not None

    def _rounds_of_all(self) -> int:
        """How many rounds every condition has finished. It goes on from where it last looked."""
        state = self._state
        if self._counted_at_revision != state.revision:
            self._counted_at_revision = state.revision
            conditions = range(len(state.conditions))
            self._whole_rounds = min(state.prefix(condition).rounds for condition in conditions)
            self._conditions_past_them = 0
        while state.prefix(self._conditions_past_them).rounds > self._whole_rounds:
            self._conditions_past_them += 1
            if self._conditions_past_them == len(state.conditions):
                self._whole_rounds += 1
                self._conditions_past_them = 0
        return self._whole_rounds

    def _has_rounds_left(self) -> bool:
        if self._opens_no_more_rounds or self.up_to or self.errors_only:
            return False
        return len(self._state.plans) < self._state.rule.attempts

    def _next(self, idle: bool) -> Slot | None:
        if self._owed:
            return self._owed.popleft()
        # With nothing running, a stop is the end, so it is confirmed first.
        if self._rule_says_stop(exactly=False) and self._rule_says_stop(exactly=idle):
            return None
        while self._fresh or self._open_round_if_wanted(idle and not self._behind_a_stall):
            slot = self._fresh.popleft()
            if slot.task not in self._stalled:
                return slot
            self._behind_a_stall.append(slot)
        has_a_worker_of_its_own = len(self._state.running) < self._state.pace.jobs
        if self._behind_a_stall and has_a_worker_of_its_own:
            return self._behind_a_stall.popleft()
        return None

    def _open_round_if_wanted(self, idle: bool) -> bool:
        if self._may_open_round(idle):
            self._open_round()
        return bool(self._fresh)

    def _may_open_round(self, idle: bool) -> bool:
        state = self._state
        busy_tasks = self._held_back or (self._stalled if self._behind_a_stall else ())
        every_task_is_busy = len(busy_tasks) == len(self.only_tasks or state.tasks)
        if every_task_is_busy or not self._has_rounds_left():
            return False
        if idle or not state.rule.may_stop_early or state.origin.wraps_suite or self.only_tasks:
            return True
        planned = len(state.plans)
        if planned < self._next_forecast_round:
            return True
        # A round past the stop would be wasted. Forecasts are dear, so a far stop gets fewer.
        stop_round = forecast(self._tracker).rounds
        self._next_forecast_round = planned + (stop_round - planned) // 4
        return planned < stop_round

    def _open_round(self) -> None:
        state = self._state
        attempt = len(state.plans)
        horizon = state.rule.attempts
        if state.rule.stops_on_gate and state.method != "gate":  # The gate was added later.
            horizon = open_horizon(attempt, horizon)
        self._plan_round(
            RoundPlanned(
                attempt=attempt + 1,
                order=round_order(state.header.seed, attempt, len(state.tasks)),
                target=state.rule.precision or 0.0,
                horizon=horizon,
            )
        )
        if len(state.plans) > attempt:  # Otherwise the recording could not be written.
            self._fresh.extend(self._in_order(attempt))

    def _in_order(self, attempt: int) -> Iterator[Slot]:
        for task in self._state.plans[attempt].order.tolist():
            if self.only_tasks and task not in self.only_tasks:
                continue
            for condition in range(len(self._state.conditions)):
                yield Slot(condition, task, attempt)
