"""Apply the options that choose among a suite's tasks by patterns."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from passgrid.core.base.errors import PassgridError
from passgrid.core.base.text import listing, one_line
from passgrid.core.input.settings.schema import Settings
from passgrid.core.input.task_filter import NO_RESULTS, Results, TaskFilter
from passgrid.core.records.events import Task


def ids_matching(
    tasks: Sequence[Task], patterns: Sequence[str], option: str, results: Results = NO_RESULTS
) -> tuple[set[str], list[str]]:
    """Return the ids that any of an option's patterns match, and the patterns that match none."""
    task_filter = TaskFilter(tasks)
    ids: set[str] = set()
    unmatched = []
    for pattern in patterns:
        rows = np.flatnonzero(task_filter.chosen_by(pattern, option, results))
        ids.update(tasks[row].id for row in rows.tolist())
        if not rows.size:
            unmatched.append(pattern)
    return ids, unmatched


def matches_no_task(option: str, pattern: str, tasks: Sequence[Task]) -> PassgridError:
    remedy = f"The ids are {listing(task.id for task in tasks)}."
    if fields := dict.fromkeys(name for task in tasks for name in task.fields):
        remedy += f" FIELD:VALUE works with {listing(fields)}."
    return PassgridError(f"{option} '{one_line(pattern)}' matches no task", remedy)


def only(tasks: list[Task], patterns: Sequence[str], results: Results = NO_RESULTS) -> list[Task]:
    """Return the tasks that `--only` chooses, which are all of them if it is not given."""
    if not patterns:
        return tasks
    ids, unmatched = ids_matching(tasks, patterns, "--only", results)
    if unmatched:
        raise matches_no_task("--only", unmatched[0], tasks)
    return [task for task in tasks if task.id in ids]


def select(suite: list[Task], settings: Settings, among: list[Task] | None = None) -> list[Task]:
    """Apply `--only`, `--exclude` and then `--limit`, to the suite or to a part of it."""
    excluded, _ = ids_matching(suite, settings.exclude, "--exclude")
    tasks = [task for task in only(among or suite, settings.only) if task.id not in excluded]
    if not tasks:
        raise PassgridError("--exclude leaves no task to run", "Give it a narrower pattern.")
    return tasks[: settings.limit]


def check_patterns(suite: list[Task], settings: Settings) -> list[str]:
    """Refuse a flag that matches no task, and return a warning for such a pattern in a file.

    The first is likely to be a typing error. The second may have outlived its task, and to ignore
    it spares no task from a gate.
    """
    warnings = []
    _, unmatched = ids_matching(suite, settings.exclude, "--exclude")
    for pattern in unmatched:
        if "exclude" in settings.overridden:
            raise matches_no_task("--exclude", pattern, suite)
        warnings.append(f"In the campaign file, exclude '{one_line(pattern)}' matches no task.")
    return warnings
