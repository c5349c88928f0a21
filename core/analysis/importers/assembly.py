"""Arrange imported cases into a grid, and turn that grid into events."""

from __future__ import annotations

import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from passgrid.core.analysis.importers.base import EMPTY_CELL, Batch, short_reason
from passgrid.core.analysis.importers.joining import joined
from passgrid.core.analysis.stats.intervals import fisher_exact
from passgrid.core.base.errors import PassgridError
from passgrid.core.base.text import count, head_and_tail, listing, natural_key, one_line
from passgrid.core.base.units import percent
from passgrid.core.records import events
from passgrid.core.records.events import (
    DEFAULT_CONDITION,
    Case,
    Event,
    Header,
    Outcome,
    StopRule,
    Task,
)

_MOST_SLOTS = 20_000_000
_SECONDS_A_RESULT = 0.05  # Results that have no times are replayed at this pace.
_LONGEST_RUN_SECONDS = 1e9  # Start times further apart than this cannot be real.
_MOST_INPUT_CHARACTERS = 8_000
# A pattern of retries must be this unlikely among attempts whose number owes nothing to outcomes.
_CHANCE_IF_PURE = 0.05
_CHANCE_WITH_EXCEPTIONS = 0.001


class TrialKey(NamedTuple):
    task: str
    attempt: int  # Attempts count from 1.
    condition: str


class _PlacedBatch(NamedTuple):
    """A placed batch has its cases as they would lie in a grid of their own."""

    batch: Batch
    cases: dict[TrialKey, Case]


class _Tick(NamedTuple):
    """A tick is a trial's start or its result, in a replay."""

    clock: float
    is_result: bool
    place: TrialKey


class Retries(NamedTuple):
    are_certain: bool
    first_rate: float


@dataclass
class CaseGrid:
    cases: dict[TrialKey, Case]
    planned_tasks: list[str] = field(default_factory=list)
    planned_rounds: int = 0
    notices: list[str] = field(default_factory=list)
    skipped: int = 0  # This counts the trials of tasks that were skipped every time.

    def drop_skipped_tasks(self) -> None:
        ran = {
            place.task for place, case in self.cases.items() if case.outcome is not Outcome.SKIPPED
        }
        never_ran = sorted({place.task for place in self.cases} - ran)
        if not never_ran:
            return
        kept = {place: case for place, case in self.cases.items() if place.task in ran}
        self.skipped = len(self.cases) - len(kept)
        self.cases = kept
        self.notices.append(f"Left out, as skipped every time: {listing(never_ran, 4)}.")

    @property
    def task_ids(self) -> list[str]:
        """Return the ids sorted, since a file's own order may list the passes first."""
        ids = {place.task for place in self.cases}.union(self.planned_tasks)
        return sorted(ids, key=natural_key)

    @property
    def conditions(self) -> list[str]:
        return list(dict.fromkeys(place.condition for place in self.cases)) or [DEFAULT_CONDITION]

    @property
    def has_reruns(self) -> bool:
        return any(case.rerun for case in self.cases.values())

    def tasks(self, whole: Callable[[Case], Case]) -> list[Task]:
        """Describe each task from its first case. `whole` fetches a case's texts."""
        first_cases = {place.task: case for place, case in reversed(self.cases.items())}
        tasks = []
        for task_id in self.task_ids:
            if task_id in first_cases:
                case = whole(first_cases[task_id])
                task_input = head_and_tail(case.input, _MOST_INPUT_CHARACTERS)
                tasks.append(Task(task_id, task_input, case.expected, case.fields))
            else:
                tasks.append(Task(task_id))
        return tasks


def arrange(batches: Sequence[Batch], keep_skipped: bool = False) -> CaseGrid:
    """Lay batches out as attempts if they share an agent and tasks, or else as parts of a run."""
    notices: list[str] = []
    batches = joined(batches, notices)
    grid = CaseGrid({}, notices=[text for batch in batches for text in batch.warnings] + notices)
    runs = [_PlacedBatch(batch, _placed(batch.cases)) for batch in batches]
    # Retries may lie inside each file, or each may be a file of its own.
    inside_files = _mark_retries([run.cases for run in runs])
    _place_runs(grid, runs)
    retries = _mark_retries([grid.cases]) or inside_files
    if any(case.rerun for run in runs for case in run.cases.values()) or grid.has_reruns:
        grid.notices.append(
            "Only failures were rerun, which is no fair repeat, so the rate is of first attempts."
        )
    elif retries and not batches[0].one_attempt:
        grid.notices.append(
            "Tasks that failed at first have more attempts than the others. If those are retries, "
            f"the rate is biased: first attempts alone give {percent(retries.first_rate)}."
        )
    grid.notices += _caveats(grid, batches)
    grid.notices = list(dict.fromkeys(grid.notices))
    if not keep_skipped:
        grid.drop_skipped_tasks()
    return grid


def _placed(cases: list[Case]) -> dict[TrialKey, Case]:
    by_condition: defaultdict[str, list[Case]] = defaultdict(list)
    for case in cases:
        by_condition[case.condition].append(case)
    return {
        TrialKey(case.task, attempt, condition): case
        for condition, own_cases in by_condition.items()
        for attempt, case in _numbered(own_cases)
    }


def _mark_retries(parts: list[dict[TrialKey, Case]]) -> Retries | None:
    """If a task's later attempts in each part are clearly retries, mark them so."""
    rows: defaultdict[tuple[int, str, str], list[Case]] = defaultdict(list)
    for index, part in enumerate(parts):
        for place in sorted(part, key=lambda place: place.attempt):
            rows[index, place.task, place.condition].append(part[place])
    retries = find_retries(rows.values())
    if retries is None or not retries.are_certain:
        return retries
    for part in parts:
        for place, case in list(part.items()):
            if place.attempt > 1 and case.reason == EMPTY_CELL:
                del part[place]
            elif place.attempt > 1:
                part[place] = replace(case, rerun=True)
    return retries


def _place_runs(grid: CaseGrid, runs: list[_PlacedBatch]) -> None:
    # Among several runs, the reruns of one would take the columns of the next.
    drop_reruns = _share_rows(runs)
    rounds_taken: dict[tuple[str, str], int] = {}  # The key is a task and a condition.
    for batch, cases in runs:
        if drop_reruns and any(case.rerun for case in cases.values()):
            cases = _placed([case for case in cases.values() if not case.rerun])
        # A file's tasks stay in step: all begin after the last round that any of them has had.
        earlier_rounds: Counter[str] = Counter()
        own_rounds: Counter[str] = Counter()
        for task, attempt, condition in cases:
            taken = rounds_taken.get((task, condition), 0)
            earlier_rounds[condition] = max(earlier_rounds[condition], taken)
            own_rounds[condition] = max(own_rounds[condition], attempt)
        for (task, attempt, condition), case in cases.items():
            grid.cases[TrialKey(task, earlier_rounds[condition] + attempt, condition)] = case
            rounds_taken[task, condition] = earlier_rounds[condition] + own_rounds[condition]
        if batch.finished is False:
            grid.planned_tasks += batch.planned_tasks
            planned_rounds = max(earlier_rounds.values(), default=0) + batch.planned_rounds
            grid.planned_rounds = max(grid.planned_rounds, planned_rounds)


def _share_rows(runs: list[_PlacedBatch]) -> bool:
    seen: set[tuple[str, str]] = set()
    for run in runs:
        rows = {(place.task, place.condition) for place in run.cases}
        if rows & seen:
            return True
        seen |= rows
    return False


def _caveats(grid: CaseGrid, batches: Sequence[Batch]) -> Iterator[str]:
    agents = sorted({batch.agent for batch in batches if batch.agent})
    if len(agents) > 1 and len(grid.conditions) == 1:
        yield f"Counted as one agent, though the runs name several: {listing(agents, 4)}."
    partial = [case for case in grid.cases.values() if case.score and 0 < case.score < 0.999999]
    if partial and batches[0].import_options.threshold is None:
        yield f"Counted as fails: {count(len(partial), 'partial score')}. --threshold changes that."


def _numbered(cases: list[Case]) -> Iterator[tuple[int, Case]]:
    """Number each task's attempts from 1, by the tool's own numbers where the tasks share them."""
    rows: defaultdict[tuple[str, str], list[Case]] = defaultdict(list)
    for case in cases:
        rows[case.task, case.condition].append(case)
    labels = sorted({case.attempt for case in cases if case.attempt is not None})
    # Far more labels than attempts means that they are seeds or row numbers, not rounds.
    tasks_share_labels = len(labels) <= 2 * max(map(len, rows.values()), default=0)
    number_of = {label: number for number, label in enumerate(labels, 1)}
    for row in rows.values():
        row_labels = [case.attempt for case in row if case.attempt is not None]
        if tasks_share_labels and len(set(row_labels)) == len(row):
            for label, case in zip(row_labels, row, strict=True):
                yield number_of[label], case
        else:
            yield from enumerate(_in_order(row), 1)


def _in_order(row: list[Case]) -> list[Case]:
    """Sort one task's cases by the tool's numbers, else by start time, else not at all."""
    if all(case.attempt is not None for case in row):
        return sorted(row, key=lambda case: case.attempt or 0)
    if all(case.started for case in row):
        return sorted(row, key=lambda case: case.started or 0)
    return row


def imported_events(
    grid: CaseGrid, batches: Sequence[Batch], whole: Callable[[Case], Case], growing: bool
) -> Iterator[Event]:
    """Yield a recording's events. While a source is `growing`, an empty slot is still to come."""
    first_batch = batches[0]
    tasks = grid.tasks(whole)
    conditions = grid.conditions
    if not tasks:
        raise PassgridError("every result in it is skipped", "Check why.", file=first_batch.path)
    has_reruns = grid.has_reruns
    due = dict.fromkeys(conditions, 1) if has_reruns else _due_rounds(grid, tasks, growing)
    usual_rounds = due[conditions[0]]
    last_attempt = max((place.attempt for place in grid.cases), default=0)
    rounds = max(*due.values(), last_attempt)
    if len(tasks) * rounds * len(conditions) > _MOST_SLOTS:
        raise PassgridError(
            f"it has {len(tasks):,} tasks × {rounds:,} attempts × {len(conditions):,} conditions",
            "Check the columns with --task-column, --attempt-column and --condition-column.",
            file=first_batch.path,
        )
    yield Header(
        format=events.FORMAT,
        id="",
        name=one_line(first_batch.name or first_batch.path.stem, 80),
        created="",
        tasks=tasks,
        conditions=conditions,
        rule=StopRule(rounds),
        seed=0,
        confidence=0.95,
        agent=first_batch.agent,
        imported_from=" and ".join(dict.fromkeys(batch.tool for batch in batches)),
        unshuffled=True,
        first_attempts_only=has_reruns,
        skipped=grid.skipped,
        quarantined=sorted({case.task for case in grid.cases.values() if case.quarantined}),
        method="proven",
        unfinished=growing
        or any(batch.finished is False or batch.was_cut_short for batch in batches),
    )
    for text in grid.notices:
        yield events.Notice(text)
    for attempt in range(1, rounds + 1):
        yield events.RoundPlanned(
            attempt, list(range(len(tasks))), target=0.0, horizon=usual_rounds
        )
    clock = 0.0
    for clock, is_result, place in _timeline(grid):
        if is_result:
            yield from result_events(place, whole(grid.cases[place]), clock)
        else:
            yield events.TrialStarted(*place, t=clock)
    if not growing:
        for place in _empty_places(grid, tasks, due):
            yield events.TrialFinished(*place, Outcome.MISSING, t=clock)


def _due_rounds(grid: CaseGrid, tasks: list[Task], growing: bool) -> dict[str, int]:
    """Return the number of attempts that each task is taken to be due, in each condition."""
    attempts: dict[str, Counter[str]] = {condition: Counter() for condition in grid.conditions}
    for place in grid.cases:
        attempts[place.condition][place.task] += 1
    least = max(grid.planned_rounds, 1) if growing else 1
    due = {}
    for condition, by_task in attempts.items():
        median = 0.0
        if 2 * len(by_task) >= len(tasks):
            median = statistics.median(by_task[task.id] for task in tasks)
        due[condition] = max(int(median), least)
    return due


def _empty_places(grid: CaseGrid, tasks: list[Task], due: dict[str, int]) -> Iterator[TrialKey]:
    for condition, rounds in due.items():
        for attempt in range(1, rounds + 1):
            for task in tasks:
                place = TrialKey(task.id, attempt, condition)
                if place not in grid.cases:
                    yield place


def result_events(place: TrialKey, case: Case, clock: float) -> Iterator[Event]:
    mode = ""
    reason = ""
    if case.outcome is not Outcome.PASS:
        mode = one_line(case.mode, 40)
        reason = short_reason(case)
    if case.answer or case.output or case.steps or case.failed_checks or case.reason != reason:
        yield events.TrialDetail(
            *place,
            answer=case.answer,
            stdout=case.output,
            reason=case.reason,
            steps=case.steps,
            failed_checks=case.failed_checks,
        )
    yield events.TrialFinished(
        *place,
        outcome=case.outcome,
        duration=case.duration,
        mode=mode,
        reason=reason,
        score=case.score,
        usage=case.usage,
        t=clock,
    )
    for text in case.notes:
        yield events.TrialReviewed(*place, text)
    if case.ruling:
        yield events.TrialReviewed(*place, verdict=case.ruling)


def _timeline(grid: CaseGrid) -> list[_Tick]:
    """Order the trials by their own times if all have them, else round by round."""
    starts = {place: case.started for place, case in grid.cases.items() if case.started}
    first_start = min(starts.values(), default=0)
    last_start = max(starts.values(), default=0)
    if len(starts) < len(grid.cases) or last_start - first_start > _LONGEST_RUN_SECONDS:
        by_round = sorted(grid.cases, key=lambda place: place.attempt)
        return [
            _Tick(round(number * _SECONDS_A_RESULT, 3), True, place)
            for number, place in enumerate(by_round, 1)
        ]
    ticks = []
    for place, start in starts.items():
        began = start - first_start
        ended = began + (grid.cases[place].duration or 0)
        ticks.append(_Tick(round(began, 3), False, place))
        ticks.append(_Tick(round(ended, 3), True, place))
    return sorted(ticks)


def find_retries(rows: Iterable[Sequence[Case]]) -> Retries | None:
    """Recognise a history in which only failures were run again, though its files do not say so.

    Such attempts are no fair sample, since a task's luck decides how many it gets, but first
    attempts are. Each row has one task's attempts in order. Return None if they look like fair
    repeats.
    """
    histories = [_outcomes(row) for row in rows]
    passed = [history for history in histories if history[:1] == [Outcome.PASS]]
    failed = [history for history in histories if history[:1] == [Outcome.FAIL]]
    passes_rerun = sum(len(history) > 1 for history in passed)
    fails_rerun = sum(len(history) > 1 for history in failed)
    if not fails_rerun or len({len(history) for history in passed + failed}) == 1:
        return None
    first_rate = len(passed) / (len(passed) + len(failed))
    # This is the chance that tasks picked blindly for a rerun hold so many that failed.
    chance = fisher_exact(
        fails_rerun, len(failed) - fails_rerun, passes_rerun, len(passed) - passes_rerun
    )
    if passes_rerun:
        return Retries(False, first_rate) if chance <= _CHANCE_WITH_EXCEPTIONS else None
    if min(chance, _chance_of_ending_at_a_pass(failed)) <= _CHANCE_IF_PURE:
        return Retries(True, first_rate)
    if passed and fails_rerun == len(failed):
        return Retries(False, first_rate)
    return None


def _outcomes(row: Sequence[Case]) -> list[Outcome]:
    """Return the outcomes of the attempts that were made. A wide table leaves the others empty."""
    return [
        case.outcome
        for case in row
        if case.outcome is not Outcome.SKIPPED and case.reason != EMPTY_CELL
    ]


def _chance_of_ending_at_a_pass(histories: list[list[Outcome]]) -> float:
    """Return the chance that each task's only pass comes last, or 1 if some pass does not."""
    chance = 1.0
    for history in histories:
        if Outcome.PASS in history[:-1]:
            return 1.0
        if history[-1] is Outcome.PASS:
            chance /= len(history)
    return chance
