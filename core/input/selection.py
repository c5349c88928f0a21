"""Apply the options that choose among a suite's tasks by patterns."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from passgrid.core.base.errors import PassgridError
from passgrid.core.base.text import listing, one_line
from passgrid.core.input.settings.schema import Settings
from passgrid.core.input.task_filter import NO_RESULTS, Results, TaskFilter
from passgrid.core.input.tasks import field_names_of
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
    if fields := field_names_of(tasks):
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


def quarantined_in(tasks: Sequence[Task], patterns: Sequence[str]) -> tuple[set[str], list[str]]:
    """Return the ids that `--quarantine` matches, and its patterns that match none."""
    if "none" in patterns and all(task.id != "none" for task in tasks):
        return set(), []
    return ids_matching(tasks, patterns, "--quarantine")


def check_some_count(tasks: Sequence[Task], quarantined: set[str]) -> None:
    if all(task.id in quarantined for task in tasks):
        raise PassgridError(
            "every task is quarantined, so there would be no pass rate",
            "Quarantine fewer, or count them all with --quarantine none.",
        )


class Selection:
    """A selection matches the patterns against the whole suite, whichever part of it is to run."""

    def __init__(self, suite: list[Task], settings: Settings) -> None:
        self._suite = suite
        self._settings = settings
        self.quarantined: set[str] = set()
        self._unmatched: dict[str, list[str]] = {}  # The keys are the settings' names.
        if settings.results:  # Its tasks are known only once it has run.
            ids_matching(suite, settings.quarantine, "--quarantine")  # This refuses `is:flaky`.
        else:
            self.quarantined, self._unmatched["quarantine"] = quarantined_in(
                suite, settings.quarantine
            )
        is_quarantined = np.array([task.id in self.quarantined for task in suite])
        self._known = Results({"quarantined": lambda: is_quarantined})
        self._excluded, self._unmatched["exclude"] = ids_matching(
            suite, settings.exclude, "--exclude", self._known
        )

    def of(self, candidates: list[Task]) -> list[Task]:
        """Apply `--only`, `--exclude` and then `--limit` to the suite, or to a part of it."""
        ids = {task.id for task in only(self._suite, self._settings.only, self._known)}
        ids -= self._excluded
        tasks = [task for task in candidates if task.id in ids]
        if not tasks:
            raise PassgridError("the patterns leave no task to run", "Check --only and --exclude.")
        return tasks[: self._settings.limit]

    def check_patterns(self) -> list[str]:
        """Refuse a flag that matches no task, and return a warning for such a pattern in a file.

        The first is likely to be a typing error. The second may have outlived its task, and to
        ignore it spares no task from a gate.
        """
        warnings = []
        for name, patterns in self._unmatched.items():
            for pattern in patterns:
                if name in self._settings.overridden:
                    raise matches_no_task(f"--{name}", pattern, self._suite)
                warnings.append(
                    f"The campaign file's {name} '{one_line(pattern)}' matches no task."
                )
        return warnings
