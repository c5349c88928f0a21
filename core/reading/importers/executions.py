"""A `--results` campaign, unfolded.

The engine runs and records it as one task whose trials are executions of the whole suite, each
holding its cases. Here each case becomes a task and each execution a round.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

from msgspec.structs import replace

from passgrid.core.reading.importers.assembly import Grid, Place, result_events
from passgrid.core.reading.stats.figures import Tracker
from passgrid.core.vocabulary import events
from passgrid.core.vocabulary.events import Case, Event, Outcome, Slot, TrialDetail
from passgrid.core.vocabulary.state import PASS, State

Details = Callable[[Slot], TrialDetail | None]


class Unfolding:
    """Remembers what it has told, so that a live campaign need not be read anew every round."""

    def __init__(self, outer: State, detail: Details) -> None:
        self._outer, self._detail = outer, detail
        self._basis: object = None
        self._tasks: list[str] = []
        self._left_out: set[str] = set()
        self._rounds = 0
        self._finished: set[Slot] = set()
        self._started: set[Slot] = set()

    def whole(self) -> Iterator[Event] | None:
        """Everything from the header on. None while no execution has yielded a case."""
        outer, grid = self._outer, Grid({})
        self._basis, self._rounds, self._finished, self._started = None, 0, set(), set()
        for slot in self._untold():
            _, attempt, condition = outer.names(slot)
            for case in self._cases(slot):
                grid.cases[Place(case.task, attempt, condition)] = Case(
                    case.task,
                    case.outcome,
                    input=case.input,
                    expected=case.expected,
                    fields=case.fields,
                )
        every = {place.task for place in grid.cases}
        grid.drop_skipped_tasks()
        if not grid.cases:
            return None
        self._basis, self._tasks = self._current_basis(), grid.task_ids
        self._left_out = every.difference(self._tasks)
        return self._from_the_start(grid)

    def news(self) -> Iterator[Event] | None:
        """What follows the events so far. None where they no longer hold, as with a new case."""
        if self._basis != self._current_basis():
            return None
        known = set(self._tasks)
        fit = (
            case.task in known or (case.task in self._left_out and case.outcome is Outcome.SKIPPED)
            for slot in self._untold()
            for case in self._cases(slot)
        )
        return self._progress() if all(fit) else None

    def _current_basis(self) -> object:
        outer = self._outer
        return (
            *(outer.revision, outer.cut_off, outer.rule),
            *(outer.stop, outer.settings, len(outer.notices)),
        )

    def _untold(self) -> list[Slot]:
        outer = self._outer
        slots = (
            Slot(c, 0, a) for a in range(len(outer.plans)) for c in range(len(outer.conditions))
        )
        return [s for s in slots if s not in self._finished and outer.status_of(s) >= PASS]

    def _cases(self, slot: Slot) -> list[Case]:
        return found.cases if (found := self._detail(slot)) else []

    def _from_the_start(self, grid: Grid) -> Iterator[Event]:
        outer = self._outer
        yield replace(
            outer.header,
            tasks=grid.tasks(lambda case: case),
            rule=outer.rule,
            unshuffled=True,
            skipped=grid.skipped,
            settings=outer.settings,
        )
        yield from (replace(notice, t=0.0) for notice in outer.notices)
        yield from map(events.Notice, grid.notices)
        yield from self._progress()

    def _progress(self) -> Iterator[Event]:
        outer, tasks = self._outer, self._tasks
        for attempt, plan in enumerate(outer.plans[self._rounds :], self._rounds + 1):
            yield events.RoundPlanned(attempt, list(range(len(tasks))), plan.target, plan.horizon)
        self._rounds = len(outer.plans)
        finished_at = outer.slots["finished_at"]
        for slot in sorted(self._untold(), key=lambda slot: finished_at[slot]):
            self._finished.add(slot)
            _, attempt, condition = outer.names(slot)
            cases = {case.task: case for case in self._cases(slot)}
            why = "it is missing from this round's results" if cases else outer.note(slot).reason
            for task in tasks:
                case = cases.get(task) or Case(task, Outcome.ERROR, mode="harness", reason=why)
                yield from result_events(
                    Place(task, attempt, condition), case, float(finished_at[slot])
                )
        for slot, running in outer.running.items():
            if slot not in self._started:
                self._started.add(slot)
                _, attempt, condition = outer.names(slot)
                for task in tasks:
                    yield events.TrialStarted(task, attempt, condition, t=running.since)
        yield replace(outer.stop or outer.pace, t=outer.clock)


class CaseVerdicts:
    """The cases' figures, for the stop rule."""

    def __init__(self, outer: State, detail: Details) -> None:
        self._unfolding = Unfolding(outer, detail)
        self._tracker: Tracker | None = None

    def tracker(self) -> Tracker | None:
        stream = self._unfolding.news() or self._unfolding.whole()
        if stream is None:
            self._tracker = None
        for event in stream or ():
            if isinstance(event, events.Header):
                self._tracker = Tracker(State(event))
            elif self._tracker:
                self._tracker.state.apply(event)
        return self._tracker
