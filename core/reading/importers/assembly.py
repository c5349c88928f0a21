"""Cases arranged into a grid, and that grid as events."""

from __future__ import annotations

import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from passgrid.core.base.errors import PassgridError
from passgrid.core.base.text import count, head_and_tail, listing, natural_key, one_line
from passgrid.core.reading.importers.base import Batch
from passgrid.core.vocabulary import events
from passgrid.core.vocabulary.events import (
    DEFAULT_CONDITION,
    Case,
    Event,
    Header,
    Outcome,
    StopRule,
    Task,
)

MOST_SLOTS = 20_000_000
_SECONDS_A_RESULT = 0.05  # For a replay of results that have no times.
_MOST_INPUT_CHARACTERS = 8_000


class Place(NamedTuple):
    task: str
    attempt: int  # From 1.
    condition: str


@dataclass
class Grid:
    cases: dict[Place, Case]
    planned_tasks: list[str] = field(default_factory=list)
    planned_rounds: int = 0
    notices: list[str] = field(default_factory=list)
    skipped: int = 0  # Trials of tasks that were skipped every time.

    def drop_skipped_tasks(self) -> None:
        ran = {
            place.task for place, case in self.cases.items() if case.outcome is not Outcome.SKIPPED
        }
        if idle := sorted({place.task for place in self.cases} - ran):
            before, self.cases = (
                len(self.cases),
                {p: case for p, case in self.cases.items() if p.task in ran},
            )
            self.skipped = before - len(self.cases)
            self.notices.append(f"Left out, as skipped every time: {listing(idle, 4)}.")

    @property
    def task_ids(self) -> list[str]:
        """By id, since a file's own order may list the passes first."""
        return sorted({*self.planned_tasks, *(place.task for place in self.cases)}, key=natural_key)

    @property
    def conditions(self) -> list[str]:
        return list(dict.fromkeys(place.condition for place in self.cases)) or [DEFAULT_CONDITION]

    def tasks(self, whole: Callable[[Case], Case]) -> list[Task]:
        first = {place.task: case for place, case in reversed(self.cases.items())}
        described = (
            (name, whole(first[name]) if name in first else None) for name in self.task_ids
        )
        return [
            Task(
                name, head_and_tail(case.input, _MOST_INPUT_CHARACTERS), case.expected, case.fields
            )
            if case
            else Task(name)
            for name, case in described
        ]


def arrange(batches: Sequence[Batch], keep_skipped: bool = False) -> Grid:
    """Batches that share tasks are successive attempts. Others are parts of one run."""
    latest = {batch.identity or index: batch for index, batch in enumerate(batches)}
    grid = Grid({}, notices=[text for batch in latest.values() for text in batch.warnings])
    if len(latest) < len(batches):
        grid.notices.append(
            f"Left out: {count(len(batches) - len(latest), 'file')} that a later one retries."
        )
    batches = list(latest.values())
    suites = {batch.name for batch in batches if batch.tool == "Inspect"}
    named = any(len({case.condition for case in batch.cases}) > 1 for batch in batches)
    if len(agents := {batch.agent for batch in batches} - {""}) > 1:
        grid.notices.append(
            f"Counted as one agent, though the runs name several: {listing(sorted(agents), 4)}."
        )
    # Among several runs, the reruns of one would take the columns of the next.
    runs = Counter(task for batch in batches for task in {case.task for case in batch.cases})
    repeated = max(runs.values(), default=0) > 1
    before, rounds, in_layer = 0, 0, set[tuple[str, str]]()
    for batch in batches:
        prefix = f"{batch.name}/" if len(suites) > 1 else ""
        cases = [case for case in batch.cases if not (case.rerun and repeated)]
        placed = {
            Place(prefix + case.task, attempt, case.condition if named else DEFAULT_CONDITION): case
            for attempt, case in _numbered(cases)
        }
        if (rows := {(place.task, place.condition) for place in placed}) & in_layer:
            before, rounds, in_layer = before + rounds, 0, set()
        in_layer |= rows
        rounds = max([rounds, *(place.attempt for place in placed)])
        grid.cases |= {
            place._replace(attempt=before + place.attempt): case for place, case in placed.items()
        }
        if batch.finished is False:
            grid.planned_tasks += [prefix + name for name in batch.planned_tasks]
            grid.planned_rounds = max(grid.planned_rounds, before + batch.planned_rounds)
    if any(case.rerun for batch in batches for case in batch.cases):
        grid.notices.append(
            "Only failures were rerun, which is no fair repeat, so the rate is of first attempts."
        )
    scores = [
        case.score for case in grid.cases.values() if case.score and 0 < case.score < 0.999999
    ]
    if scores and batches[0].import_options.threshold is None:
        grid.notices.append(
            f"Counted as fails: {count(len(scores), 'partial score')}. --threshold changes that."
        )
    if not keep_skipped:
        grid.drop_skipped_tasks()
    return grid


def _numbered(cases: list[Case]) -> Iterator[tuple[int, Case]]:
    """By the tool's own numbers where the tasks share them, else by start time, else as listed."""
    rows: defaultdict[tuple[str, str], list[Case]] = defaultdict(list)
    for case in cases:
        rows[case.task, case.condition].append(case)
    labels = sorted({case.attempt for case in cases if case.attempt is not None})
    shared = len(labels) <= 2 * max(map(len, rows.values()), default=0)
    rank = {label: number for number, label in enumerate(labels, 1)}
    for row in rows.values():
        own = [case.attempt for case in row if case.attempt is not None]
        if len(set(own)) == len(row) and shared:
            yield from zip(map(rank.__getitem__, own), row, strict=True)
        elif len(own) == len(row):
            yield from enumerate(sorted(row, key=lambda case: case.attempt or 0), 1)
        else:
            timed = all(case.started for case in row)
            yield from enumerate(
                sorted(row, key=lambda case: case.started or 0) if timed else row, 1
            )


def imported_events(
    grid: Grid, batches: Sequence[Batch], whole: Callable[[Case], Case], growing: bool
) -> Iterator[Event]:
    """While a source is `growing`, a slot without a result is still to come, not missing."""
    tasks, conditions = grid.tasks(whole), grid.conditions
    if not tasks:
        raise PassgridError("every result in it is skipped", "Check why.", file=batches[0].path)
    attempts = Counter((place.task, place.condition) for place in grid.cases)
    usual = int(statistics.median(attempts[task.id, conditions[0]] for task in tasks))
    reruns = any(case.rerun for case in grid.cases.values())
    usual = 1 if reruns else max(usual, grid.planned_rounds * growing, 1)
    most = max([usual, *(place.attempt for place in grid.cases)])
    if len(tasks) * most * len(conditions) > MOST_SLOTS:
        raise PassgridError(
            f"it has {len(tasks):,} tasks × {most:,} attempts × {len(conditions):,} conditions",
            "Check the columns with --task-column and --attempt-column.",
            file=batches[0].path,
        )
    yield Header(
        *(events.FORMAT, "", one_line(batches[0].name or batches[0].path.stem, 80), "", tasks),
        *(conditions, StopRule(most), 0, 0.95),
        agent=batches[0].agent,
        imported_from=" and ".join(dict.fromkeys(batch.tool for batch in batches)),
        unshuffled=True,
        first_attempts_only=reruns,
        skipped=grid.skipped,
    )
    yield from (events.Notice(text) for text in grid.notices)
    for attempt in range(1, most + 1):
        yield events.RoundPlanned(attempt, list(range(len(tasks))), 0.0, usual)
    clock = 0.0
    for clock, is_result, place in _timeline(grid):
        if is_result:
            yield from result_events(place, whole(grid.cases[place]), clock)
        else:
            yield events.TrialStarted(*place, t=clock)
    for attempt in range(1, 1 if growing else usual + 1):
        for place in (Place(task.id, attempt, name) for task in tasks for name in conditions):
            if place not in grid.cases:
                yield events.TrialFinished(*place, Outcome.MISSING, t=clock)


def result_events(place: Place, case: Case, clock: float) -> Iterator[Event]:
    short = "" if case.outcome is Outcome.PASS else one_line(case.reason.partition("\n\n")[0])
    if case.answer or case.output or case.steps or case.reason != short:
        yield events.TrialDetail(
            *place, case.answer, case.output, reason=case.reason, steps=case.steps
        )
    mode = "" if case.outcome is Outcome.PASS else one_line(case.mode, 40)
    yield events.TrialFinished(
        *place, case.outcome, case.duration, mode, short, case.score, case.usage, t=clock
    )


def _timeline(grid: Grid) -> list[tuple[float, bool, Place]]:
    starts = {place: case.started for place, case in grid.cases.items() if case.started}
    if (
        len(starts) < len(grid.cases)
        or not starts
        or max(starts.values()) - min(starts.values()) > 1e9
    ):
        ordered = sorted(grid.cases, key=lambda place: place.attempt)
        return [
            (round(n * _SECONDS_A_RESULT, 3), True, place) for n, place in enumerate(ordered, 1)
        ]
    origin = min(starts.values())
    return sorted(
        (round(start - origin + is_result * (grid.cases[place].duration or 0), 3), is_result, place)
        for place, start in starts.items()
        for is_result in (False, True)
    )
