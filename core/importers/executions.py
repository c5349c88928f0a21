"""A `--results` campaign, unfolded.

The engine runs and records it as one task whose trials are executions of the whole suite, each
holding its cases. Here each case becomes a task and each execution a round.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

from msgspec.structs import replace

from passgrid.core import events
from passgrid.core.events import Case, Event, Outcome, Slot, TrialDetail
from passgrid.core.importers.assembly import Grid, Place, result_events
from passgrid.core.state import PASS, State
from passgrid.core.stats.figures import Tracker


def unfolded(outer: State, detail: Callable[[Slot], TrialDetail | None]) -> Iterator[Event] | None:
    """None while no execution has yielded a case."""
    slots = [Slot(c, 0, a) for a in range(len(outer.plans)) for c in range(len(outer.conditions))]
    settled = [slot for slot in slots if outer.status_of(slot) >= PASS]
    grid = Grid({})
    for slot in settled:
        _, attempt, condition = outer.names(slot)
        for case in found.cases if (found := detail(slot)) else ():
            light = Case(
                case.task,
                case.outcome,
                input=case.input,
                expected=case.expected,
                fields=case.fields,
            )
            grid.cases[Place(case.task, attempt, condition)] = light
    grid.drop_skipped_tasks()
    return _events(outer, grid, settled, detail) if grid.cases else None


def tracker_of(outer: State, detail: Callable[[Slot], TrialDetail | None]) -> Tracker | None:
    if (stream := unfolded(outer, detail)) is None:
        return None
    header = next(stream)
    assert isinstance(header, events.Header)
    state = State(header)
    for event in stream:
        state.apply(event)
    return Tracker(state)


def _events(
    outer: State, grid: Grid, settled: list[Slot], detail: Callable[[Slot], TrialDetail | None]
) -> Iterator[Event]:
    tasks = grid.tasks(lambda case: case)
    yield replace(
        outer.header,
        tasks=tasks,
        rule=outer.rule,
        unshuffled=True,
        skipped=grid.skipped,
        settings=outer.settings,
    )
    yield from (replace(notice, t=0.0) for notice in outer.notices)
    yield from map(events.Notice, grid.notices)
    for attempt, plan in enumerate(outer.plans, 1):
        yield events.RoundPlanned(attempt, list(range(len(tasks))), plan.target, plan.horizon)
    finished_at = outer.slots["finished_at"]
    for slot in sorted(settled, key=lambda slot: finished_at[slot]):
        _, attempt, condition = outer.names(slot)
        found = detail(slot)
        cases = {case.task: case for case in (found.cases if found else ())}
        why = "it is missing from this round's results" if cases else outer.note(slot).reason
        for task in tasks:
            case = cases.get(task.id) or Case(task.id, Outcome.ERROR, mode="harness", reason=why)
            yield from result_events(
                Place(task.id, attempt, condition), case, float(finished_at[slot])
            )
    for slot, running in outer.running.items():
        yield from (
            events.TrialStarted(task.id, *outer.names(slot)[1:], t=running.since) for task in tasks
        )
    yield replace(outer.stop or outer.pace, t=outer.clock)
