"""Expand a `--results` campaign from runs of a suite into the results of its cases.

The engine runs and records it as one task whose trials are executions of the whole suite, each
holding its cases. Here each case becomes a task and each execution a round.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator

from msgspec.structs import replace

from passgrid.core.analysis.importers.assembly import CaseGrid, TrialKey, result_events
from passgrid.core.analysis.stats.figures import Tracker
from passgrid.core.base.text import listing
from passgrid.core.input.selection import quarantined_in
from passgrid.core.records import events
from passgrid.core.records.events import Case, Event, Outcome, Slot, TrialDetail
from passgrid.core.records.state import PASS, STALLED, State, slots_where

# A new case has every execution read again. A suite may name new ones every round, so after the
# first few times that waits until the executions have grown by a factor.
_PROMPT_REREADINGS = 4
_GROWTH_BEFORE_REREADING = 1.5
_ROUNDS_TO_CALL_A_NAME_UNSTEADY = 3

Details = Callable[[Slot], TrialDetail | None]


class SuiteExpander:
    """An expander remembers its events, so that a live campaign is not reread each round."""

    def __init__(self, outer: State, detail: Details) -> None:
        """Start with no events given. `outer` is the campaign as it was recorded."""
        self._outer = outer
        self._detail = detail
        self._tasks: list[str] = []
        self._skipped_tasks: set[str] = set()
        self._rereadings = 0  # This counts the times that new cases caused a rereading.
        self._forget_progress()

    def _forget_progress(self) -> None:
        self._basis: object = None
        self._rounds = 0
        self._finished: set[Slot] = set()
        self._started: set[Slot] = set()
        self._settled_rounds = 0  # These rounds have all their executions in `_finished`.
        self._executions_read_whole = 0
        self._lacks_cases = False

    def whole(self) -> Iterator[Event] | None:
        """Return every event from the header on, or None while no execution has given a case."""
        self._forget_progress()
        grid = CaseGrid({})
        executions = self._newly_finished()
        self._executions_read_whole = len(executions)
        for slot in executions:
            _, attempt, condition = self._outer.names(slot)
            for case in self._cases(slot):
                # Only the task's description is kept, as the transcripts may not fit in memory.
                grid.cases[TrialKey(case.task, attempt, condition)] = Case(
                    case.task,
                    case.outcome,
                    input=case.input,
                    expected=case.expected,
                    fields=case.fields,
                )
        all_tasks = {place.task for place in grid.cases}
        grid.drop_skipped_tasks()
        if not grid.cases:
            return None
        grid.notices += _unsteady_names(grid)
        self._basis = self._current_basis()
        self._tasks = grid.task_ids
        self._skipped_tasks = all_tasks.difference(self._tasks)
        return self._from_the_start(grid)

    def news(self, exactly: bool = False) -> Iterator[Event] | None:
        """Return the events that follow those so far, or None if it is time to call `whole`.

        A new case may be left out for some rounds, unless the figures are wanted `exactly`.
        """
        if self._basis != self._current_basis():
            return None
        tasks = set(self._tasks)
        for slot in self._newly_finished():
            for case in self._cases(slot):
                still_skipped = case.task in self._skipped_tasks and case.outcome is Outcome.SKIPPED
                if case.task not in tasks and not still_skipped:
                    self._lacks_cases = True
        has_grown = self._outer.settled >= _GROWTH_BEFORE_REREADING * self._executions_read_whole
        if self._lacks_cases and (exactly or has_grown or self._rereadings < _PROMPT_REREADINGS):
            self._rereadings += 1
            return None
        return self._progress()

    def _current_basis(self) -> object:
        """Return everything that, when it changes, outdates the events given so far."""
        outer = self._outer
        return (
            outer.revision,
            outer.cut_off,
            outer.stalled,
            outer.rule,
            outer.stop,
            outer.settings,
            len(outer.notices),
        )

    def _newly_finished(self) -> list[Slot]:
        outer = self._outer
        slots = []
        for attempt in range(self._settled_rounds, len(outer.plans)):
            whole_round = [Slot(index, 0, attempt) for index in range(len(outer.conditions))]
            not_given = [slot for slot in whole_round if slot not in self._finished]
            if not not_given and attempt == self._settled_rounds:
                self._settled_rounds += 1
            slots += [slot for slot in not_given if PASS <= outer.status_of(slot) < STALLED]
        return slots

    def _cases(self, slot: Slot) -> list[Case]:
        detail = self._detail(slot)
        return detail.cases if detail else []

    def _from_the_start(self, grid: CaseGrid) -> Iterator[Event]:
        outer = self._outer
        tasks = grid.tasks(lambda case: case)
        quarantined, unmatched = quarantined_in(tasks, outer.header.settings.get("quarantine", []))
        if unmatched:
            grid.notices.append(f"--quarantine matches no case with {listing(unmatched)}.")
        if len(quarantined) == len(tasks):
            grid.notices.append("--quarantine matches every case, so it is ignored.")
        yield replace(
            outer.header,
            tasks=tasks,
            quarantined=sorted(quarantined),
            rule=outer.rule,
            unshuffled=True,
            skipped=grid.skipped,
            settings=outer.settings,
        )
        for notice in outer.notices:
            yield replace(notice, t=0.0)
        for text in grid.notices:
            yield events.Notice(text)
        yield from self._progress()
        ids = set(self._tasks)
        yield from (review for review in outer.reviews_of_cases if review.task in ids)

    def _progress(self) -> Iterator[Event]:
        outer = self._outer
        for attempt, plan in enumerate(outer.plans[self._rounds :], self._rounds + 1):
            order = list(range(len(self._tasks)))
            yield events.RoundPlanned(attempt, order, plan.target, plan.horizon)
        self._rounds = len(outer.plans)
        finished_at = outer.slots["finished_at"]
        for slot in sorted(self._newly_finished(), key=lambda slot: finished_at[slot]):
            self._finished.add(slot)
            yield from self._results(slot, float(finished_at[slot]))
        stalled = list(slots_where(outer.status >= STALLED))
        for slot in [*outer.running, *stalled]:
            if slot not in self._started:
                self._started.add(slot)
                yield from self._without_result(slot)
        yield replace(outer.stop or outer.pace, t=outer.clock)

    def _without_result(self, slot: Slot) -> Iterator[Event]:
        """Yield for every task that this execution is running, or has stalled."""
        outer = self._outer
        _, attempt, condition = outer.names(slot)
        running = outer.running.get(slot)
        for task in self._tasks:
            names = task, attempt, condition
            yield events.TrialStarted(*names, t=running.since if running else 0.0)
            if outer.status_of(slot) >= STALLED:
                yield events.TrialStalled(*names, running.stalled if running else "")
            if not running:
                yield events.TrialFinished(*names, Outcome.UNFINISHED)

    def _results(self, slot: Slot, clock: float) -> Iterator[Event]:
        """Yield one execution's result for every task. A task that it lacks is an error."""
        _, attempt, condition = self._outer.names(slot)
        cases = {case.task: case for case in self._cases(slot)}
        why_missing = "it is missing from this round's results"
        if not cases:
            why_missing = self._outer.note(slot).reason
        for task in self._tasks:
            case = cases.get(task)
            if case is None:
                case = Case(task, Outcome.ERROR, mode="harness", reason=why_missing)
            yield from result_events(TrialKey(task, attempt, condition), case, clock)


def _unsteady_names(grid: CaseGrid) -> list[str]:
    """Return a notice about the cases that only one round has, if there are any."""
    rounds_of: defaultdict[str, set[int]] = defaultdict(set)
    for place in grid.cases:
        rounds_of[place.task].add(place.attempt)
    seen_once = [task for task, rounds in rounds_of.items() if len(rounds) == 1]
    rounds = {place.attempt for place in grid.cases}
    if len(seen_once) < 2 or len(rounds) < _ROUNDS_TO_CALL_A_NAME_UNSTEADY:
        return []
    return [
        f"Reported in one round only, and errors in the others: {listing(seen_once, 4)}. "
        "If their names hold a time or a random value, make them steady."
    ]


class CaseVerdicts:
    """This class keeps the cases' figures for the stop rule."""

    def __init__(self, outer: State, detail: Details) -> None:
        self._expander = SuiteExpander(outer, detail)
        self._tracker: Tracker | None = None

    def tracker(self, exactly: bool = False) -> Tracker | None:
        """Bring the figures up to date. Return None while there is no case."""
        stream = self._expander.news(exactly) or self._expander.whole()
        if stream is None:
            self._tracker = None
            return None
        for event in stream:
            if isinstance(event, events.Header):
                self._tracker = Tracker(State(event))
            elif self._tracker:
                self._tracker.state.apply(event)
        return self._tracker
