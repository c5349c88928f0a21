"""Look at several files together, to find which are copies and which results are alike.

The batches that come out are copies, since an importer keeps its own for the next look.
"""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from passgrid.core.analysis.importers.base import Batch
from passgrid.core.analysis.importers.conditions import POOLED, combined, condition_names
from passgrid.core.base.text import count
from passgrid.core.input.identity import TaskRegister
from passgrid.core.records.events import DEFAULT_CONDITION, Case
from passgrid.core.records.values import as_text


def joined(batches: Sequence[Batch], notices: list[str]) -> list[Batch]:
    """Return batches that hold each trial once, with its task and condition fully named."""
    latest = _latest(batches)
    if retried := len(batches) - len(latest):
        notices.append(f"Left out: {count(retried, 'file')} that a later one retries or regrades.")
    distinct = _without_copies(_with_tasks_paired(latest))
    if copies := _size(latest) - _size(distinct):
        how = "with the same seed" if batches[0].tasks else "in a shard and its merged log"
        notices.append(f"Counted once: {count(copies, 'trial')} {how}.")
    qualified = _qualified(distinct)
    names = condition_names(case for batch in qualified for case in batch.cases)
    if batches[0].import_options.condition_column == POOLED or len(set(names.values())) == 1:
        names = dict.fromkeys(names, DEFAULT_CONDITION)
    for batch in qualified:
        batch.cases = [replace(case, condition=names[case.condition]) for case in batch.cases]
    return qualified


def narrowed(batches: Sequence[Batch], condition: str) -> tuple[list[str], list[Batch]]:
    """Return the names of all the conditions, and batches with only the cases of one of them."""
    latest = _latest(batches)
    qualified = _qualified(latest)
    names = condition_names(case for batch in qualified for case in batch.cases)
    kept = []
    for batch, twin in zip(latest, qualified, strict=True):
        pairs = zip(batch.cases, twin.cases, strict=True)
        cases = [case for case, described in pairs if names[described.condition] == condition]
        if cases:
            identity = f"{batch.identity or batch.path}#{condition}"
            kept.append(dataclasses.replace(batch, cases=cases, identity=identity))
    return list(dict.fromkeys(names.values())), kept


def _size(batches: list[Batch]) -> int:
    return sum(len(batch.cases) for batch in batches)


def _latest(batches: Sequence[Batch]) -> list[Batch]:
    standing: dict[object, Batch] = {}
    for index, batch in enumerate(batches):
        key = batch.identity or index
        if key not in standing or batch.written >= standing[key].written:
            standing[key] = batch
    return list(standing.values())


def _with_tasks_paired(batches: list[Batch]) -> list[Batch]:
    """Give one task one id in all batches, and an edited task an id of its own."""
    register = TaskRegister(lambda task_id, earlier: f"{task_id} (version {earlier + 1})")
    paired = []
    for batch in batches:
        ids = dict(
            zip((task.id for task in batch.tasks), register.ids_of(batch.tasks), strict=True)
        )
        if any(old != new for old, new in ids.items()):
            cases = [replace(case, task=ids[case.task]) for case in batch.cases]
            batch = dataclasses.replace(batch, cases=cases)
        paired.append(batch)
    return paired


def _without_copies(batches: list[Batch]) -> list[Batch]:
    """Of a trial that several batches hold, keep the latest try, or else the first copy."""

    def trial_of(batch: Batch, case: Case) -> object:
        return batch.copies_in, case.condition, case.task, case.attempt

    standing: dict[object, Case] = {}
    for batch in batches:
        for case in batch.cases if batch.copies_in else ():
            trial = trial_of(batch, case)
            if trial not in standing or (case.started or 0) > (standing[trial].started or 0):
                standing[trial] = case
    kept = []
    for batch in batches:
        if batch.copies_in:
            cases = [case for case in batch.cases if standing[trial_of(batch, case)] is case]
            batch = dataclasses.replace(batch, cases=cases)
        kept.append(batch)
    return kept


def _qualified(batches: list[Batch]) -> list[Batch]:
    """Give each case its whole description, and a task's name its suite where that is needed."""
    has_several_suites = len({batch.suite for batch in batches if batch.suite}) > 1
    suites_of_task: defaultdict[str, set[str]] = defaultdict(set)
    for batch in batches:
        for case in batch.cases:
            if suite := _suite_of(case):
                suites_of_task[case.task].add(suite)
    qualified = []
    for batch in batches:
        prefix = f"{batch.suite}/" if has_several_suites and batch.suite else ""
        cases = []
        for case in batch.cases:
            task = case.task
            if not prefix and _suite_of(case) and len(suites_of_task[task]) > 1:
                task = f"{_suite_of(case)}::{task}"
            condition = combined(batch.condition, case.condition)
            cases.append(replace(case, task=prefix + task, condition=condition))
        planned = [prefix + task for task in batch.planned_tasks]
        qualified.append(dataclasses.replace(batch, cases=cases, planned_tasks=planned))
    return qualified


def _suite_of(case: Case) -> str:
    return as_text(case.fields.get("suite"))
