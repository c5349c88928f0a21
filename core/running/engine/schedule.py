"""Decide which slot runs next."""

from __future__ import annotations

import bisect
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterator

from passgrid.core.analysis.stats.betting import open_horizon
from passgrid.core.analysis.stats.decisions import comparisons, stop_reason
from passgrid.core.analysis.stats.figures import Tracker, figures_by_condition
from passgrid.core.analysis.stats.forecast import forecast
from passgrid.core.analysis.stats.race import Race, first_round_looks
from passgrid.core.base.seeds import round_order
from passgrid.core.records.events import (
    ConditionDropped,
    Event,
    RoundPlanned,
    Slot,
    StopReason,
    TrialDetail,
)
from passgrid.core.records.state import (
    ERROR,
    PENDING,
    STALLED,
    UNFINISHED,
    State,
    is_counted,
    slots_where,
)

# A look costs more than a trial, so within a large first round they are spaced out.
_TRIALS_A_LOOK = 10
_MOST_LOOKS = 500


class Schedule:
    """A schedule opens shuffled rounds, which may overlap, up to where the stop is forecast."""

    def __init__(
        self,
        state: State,
        emit: Callable[[Event], None],
        no_overlap: bool,
        stored_detail: Callable[[Slot], TrialDetail | None],
    ) -> None:
        self._state = state
        self._emit = emit
        self._no_overlap = no_overlap
        self._tracker = Tracker(state)
        self._figures_of = figures_by_condition(state, self._tracker)
        self._stored_detail = stored_detail
        self._case_tracker: Callable[[bool], Tracker | None] | None = None
        self._stop_reason: StopReason | None = None
        self._stop_judged_at: object = None
        self._next_forecast_round = 0
        self._opens_no_more_rounds = False
        # `_rounds_of_all` has counted so many whole rounds, and the next under so many conditions.
        self._whole_rounds = 0
        self._conditions_past_them = 0
        self._counted_at_revision = state.revision
        # Owed slots run whatever the stop rule says, since later trials count only after them.
        self._owed: deque[Slot] = deque()
        self._fresh: deque[Slot] = deque()
        # With `no_overlap`, this maps each running task to its slots that wait.
        self._held_back: dict[int, deque[Slot]] = {}
        self._stalled: Counter[int] = Counter()  # This counts each task's stalled trials.
        self._behind_a_stall: deque[Slot] = deque()  # These run when no other work waits.
        self.workers_lent = 0
        self.reload()

    def reload(
        self,
        only: Collection[str] = (),
        conditions: Collection[str] = (),
        up_to: int | None = None,
        errors_only: bool = False,
    ) -> None:
        """Queue every planned slot that is not settled, or those of some tasks and conditions.

        They may stop short of the planned rounds, at `up_to`. With `errors_only`, none is
        queued. Nothing may be running.
        """
        state = self._state
        self.up_to = up_to
        ids = set(only)
        self.only_tasks = {index for index, task in enumerate(state.tasks) if task.id in ids}
        self.only_conditions = {state.conditions.index(name) for name in conditions}
        chosen = self.only_conditions
        # These conditions run.
        self.conditions = [each for each in state.active_conditions if each in chosen or not chosen]
        self._counted_at_revision = -1
        self._race_judged_at: object = None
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

    @property
    def is_partial(self) -> bool:
        """Return whether only a part of the campaign runs, to which no stop rule applies."""
        return bool(self.only_tasks or self.only_conditions)

    def drop(self, condition: int, by_hand: bool = False) -> None:
        """Record that a condition is dropped, and take its slots out of the queues."""
        state = self._state
        rounds = state.prefix(condition).rounds
        self._emit(ConditionDropped(state.conditions[condition], rounds, by_hand))
        self.conditions = [each for each in self.conditions if each != condition]
        self._counted_at_revision = -1
        for queue in (self._owed, self._fresh, self._behind_a_stall, *self._held_back.values()):
            kept = [slot for slot in queue if slot.condition != condition]
            queue.clear()
            queue.extend(kept)

    def take_up_the_rest(self) -> None:
        """Take back `errors_only`."""
        if self.errors_only:
            self.errors_only = False
            self._queue_open_slots()

    def _queue_open_slots(self) -> None:
        state = self._state
        self._owed.extend(self._slots_with(STALLED))
        # A round is whole without its quarantined trials, so any round may lack one.
        first = 0 if state.quarantined else self._rounds_of_all()
        for attempt in range(first, self.up_to or state.rounds_begun):
            for slot in self._in_order(attempt):
                status = state.status_of(slot)
                if not is_counted(status) and slot not in state.running:
                    self._fresh.append(slot)
                if status != PENDING:  # It has been started, so all before it are owed.
                    self._owed.extend(self._fresh)
                    self._fresh.clear()

    def _slots_with(self, status: int) -> Iterator[Slot]:
        conditions = set(self.conditions)
        slots = slots_where(self._state.status == status)
        return (slot for slot in slots if slot.condition in conditions)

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
        errors = set(self._slots_with(ERROR))
        if self.only_tasks:
            errors = {slot for slot in errors if slot.task in self.only_tasks}
        self._owed.extend(
            sorted(errors - queued, key=lambda slot: (slot.attempt, slot.task, slot.condition))
        )

    def take(self, idle: bool) -> Slot | None:
        """Return the next slot to run. `idle` says that no running trial can be waited for."""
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
        """Note that a slot has ended, so that those that waited for its task go first."""
        if slot.task in self._stalled:
            self.note_stalls()
        waiting = self._held_back.pop(slot.task, None)
        if waiting:
            self._owed.extendleft(reversed(waiting))

    def has_its_answer(self) -> bool:
        """Return whether the stop rule is met, and no trial is owed."""
        return not self._owed and self._rule_says_stop(exactly=True)

    def exhausted(self) -> bool:
        """Return whether, with nothing running, there is also nothing left to run."""
        if self.has_its_answer():
            return True
        has_queued = self._owed or self._fresh or self._behind_a_stall
        return not (has_queued or self._has_rounds_left() or self._next_rerun())

    def stop_reason(self, exactly: bool = False) -> StopReason | None:
        """Return why the stop rule is met, or None if it is not.

        Bounds move only at the end of a round, so the answer is kept until then. `exactly` looks
        afresh.
        """
        state = self._state
        if not state.rule.may_stop_early or self.is_partial:
            return None
        self._drop_the_beaten()
        moment = self._moment()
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

    def _moment(self) -> object:
        """Return a value that changes whenever the stop rule could give another answer."""
        state = self._state
        tasks = state.tasks_in_rate
        rounds, extra = state.prefix(self.conditions[0])
        within = 0
        if not rounds and extra >= state.rule.trials_before_a_stop(tasks):
            within = 1 + extra // max(_TRIALS_A_LOOK, tasks // _MOST_LOOKS)
        elif self._is_between_rounds():
            within = state.settled  # Each rerun may end the campaign.
        return rounds, within, self._rounds_of_all(), len(state.dropped), state.revision, state.rule

    def _drop_the_beaten(self) -> None:
        state = self._state
        if not state.rule.race:
            return
        reached = self._rounds_of_all(), 0
        if not reached[0] and (looks := first_round_looks(state)):
            trials = min(state.prefix(each) for each in self.conditions).extra
            reached = 0, bisect.bisect_right(looks, trials)
        if reached != self._race_judged_at:
            self._race_judged_at = reached
            for condition in Race(self._state).to_drop():
                self.drop(condition)

    def _is_between_rounds(self) -> bool:
        """Return whether a campaign that reruns suspects has finished every round it has begun."""
        state = self._state
        may_rerun = state.rule.suspect_attempts and not (self.is_partial or self.errors_only)
        return bool(may_rerun) and 0 < state.rounds_begun == self._rounds_of_all()

    def is_rerunning(self) -> bool:
        if not self._is_between_rounds():
            return False
        return comparisons(self._state)[0].comparison.each_task.is_rerunning

    def _next_rerun(self) -> Slot | None:
        if not self._is_between_rounds() or self._opens_no_more_rounds:
            return None
        comparison = comparisons(self._state)[0].comparison
        rerun = comparison.each_task.next_rerun(one_at_a_time=self._no_overlap)
        if rerun is None:
            return None
        row, attempt = rerun
        task = self._state.find_task(comparison.ids[row])
        # Its last trial may still be tearing down, and would then hold this one back.
        return None if task is None or task in self._held_back else Slot(0, task, attempt)

    def _tracker_of_verdicts(self, exactly: bool) -> Tracker | None:
        """Return the stop rule's tracker. A suite's follows its cases, once it has any."""
        if not self._state.origin.wraps_suite:
            return self._tracker
        if self._case_tracker is None:
            from passgrid.core.analysis.importers.suite_runs import CaseVerdicts

            self._case_tracker = CaseVerdicts(self._state, self._stored_detail).tracker
        return self._case_tracker(exactly)

    def _rule_says_stop(self, exactly: bool) -> bool:
        return not self._opens_no_more_rounds and self.stop_reason(exactly) is not None

    def _rounds_of_all(self) -> int:
        """Count the rounds that every condition has finished, going on from the last count."""
        state = self._state
        if self._counted_at_revision != state.revision:
            self._counted_at_revision = state.revision
            self._whole_rounds = min(state.prefix(each).rounds for each in self.conditions)
            self._conditions_past_them = 0
        while state.prefix(self.conditions[self._conditions_past_them]).rounds > self._whole_rounds:
            self._conditions_past_them += 1
            if self._conditions_past_them == len(self.conditions):
                self._whole_rounds += 1
                self._conditions_past_them = 0
        return self._whole_rounds

    def _has_rounds_left(self) -> bool:
        if self._opens_no_more_rounds or self.up_to or self.errors_only:
            return False
        return self._state.rounds_begun < self._state.rule.attempts

    def _next(self, idle: bool) -> Slot | None:
        if self._owed:
            return self._owed.popleft()
        # With nothing running, a stop is the end, so it is confirmed first.
        if self._rule_says_stop(exactly=False) and self._rule_says_stop(exactly=idle):
            return None
        if not self._fresh and (rerun := self._next_rerun()):
            return rerun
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
        # Reruns may have filled a round already.
        while not self._fresh and self._may_open_round(idle):
            begun = self._state.rounds_begun
            self._open_round()
            if self._state.rounds_begun == begun:  # The recording could not be written.
                break
        return bool(self._fresh)

    def _may_open_round(self, idle: bool) -> bool:
        state = self._state
        busy_tasks = self._held_back or (self._stalled if self._behind_a_stall else ())
        every_task_is_busy = len(busy_tasks) == len(self.only_tasks or state.tasks)
        if every_task_is_busy or not self._has_rounds_left():
            return False
        planned = state.rounds_begun
        if self.is_partial or planned < state.rule.asked_rounds:
            return True
        if state.rule.suspect_attempts:  # Each round's end decides what runs next.
            is_open = self._is_between_rounds() and not self.is_rerunning()
            return is_open and not self._rule_says_stop(exactly=False)
        if idle or not state.rule.may_stop_early or state.origin.wraps_suite:
            return True
        if state.rule.race:  # A round that is opened early may hold a condition that is beaten.
            whole = self._rounds_of_all()
            return planned <= whole + 1 + whole // 4
        if planned < self._next_forecast_round:
            return True
        # A round past the stop would be wasted. Forecasts are dear, so a far stop gets fewer.
        stop_round = forecast(self._tracker).rounds
        self._next_forecast_round = planned + (stop_round - planned) // 4
        return planned < stop_round

    def _open_round(self) -> None:
        state = self._state
        attempt = state.rounds_begun
        horizon = state.rule.attempts
        if state.rule.stops_on_gate and state.method != "gate":  # The gate was added later.
            horizon = open_horizon(attempt, horizon)
        self._emit(
            RoundPlanned(
                attempt=attempt + 1,
                order=round_order(state.header.seed, attempt, len(state.tasks)),
                target=state.rule.precision or 0.0,
                horizon=horizon,
            )
        )
        if state.rounds_begun > attempt:
            slots = self._in_order(attempt)
            if state.rule.suspect_attempts:
                slots = (slot for slot in slots if state.status_of(slot) in (PENDING, UNFINISHED))
            self._fresh.extend(slots)

    def _in_order(self, attempt: int) -> Iterator[Slot]:
        """Yield a round's slots. The quarantined come first, or an early stop could skip them."""
        for task in [*self._state.quarantined, *self._state.plans[attempt].order.tolist()]:
            if self.only_tasks and task not in self.only_tasks:
                continue
            for condition in self.conditions:
                yield Slot(condition, task, attempt)
