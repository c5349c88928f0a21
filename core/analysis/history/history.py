"""Lay campaigns out as tasks × campaigns, and work out what changed and where."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from passgrid.core.analysis.history.summary import Summary
from passgrid.core.analysis.history.trend import Trend
from passgrid.core.analysis.stats.change_points import Change, Status, judge_tasks
from passgrid.core.analysis.stats.figures import tally
from passgrid.core.analysis.stats.intervals import Counts
from passgrid.core.analysis.stats.tasks import letters
from passgrid.core.base.text import count, listing
from passgrid.core.input.identity import Identity, TaskRegister
from passgrid.core.records.events import Task

ALPHA = 0.05
STATUSES: tuple[Status, ...] = ("broke", "fixed", "flaky", "never", "steady")
STATUS_TITLES = {"flaky": "Flaky", "never": "Never passing", "steady": "Steady"}
# So many passes in a row rule out a rate of 80% or less, at the usual confidence.
_PASSES_TO_BE_STEADY = 15
_ABSENT = -1


class Group(NamedTuple):
    """These tasks broke, or were fixed, together."""

    status: Status
    column: int  # This is the first campaign after the change, at its likeliest.
    first: int  # It may be any campaign from `first` to `last`.
    last: int
    rows: list[int]


class History:
    """A row is a task, and a column is a campaign. The oldest campaign comes first."""

    def __init__(
        self,
        campaigns: Sequence[Summary],
        tasks_of: Callable[[Summary], list[Task]],
        problems: Sequence[str] = (),
    ) -> None:
        """`tasks_of` reads a campaign's tasks. It is called once for each version of the suite."""
        self.campaigns = campaigns
        self._problems = problems
        self._grids = [campaign.status for campaign in campaigns]
        self.tasks, self.rows_of = _rows(campaigns, tasks_of)
        shape = len(self.tasks), len(campaigns)
        # This is each task's row in the campaign's own grid.
        self.own_rows = np.full(shape, _ABSENT, np.int32)
        self.passes, self.verdicts, self.errors = np.zeros((3, *shape), np.int64)
        for column, campaign in enumerate(campaigns):
            rows = self.rows_of[column]
            status = campaign.status if campaign.are_all_fair else campaign.counted_status
            self.own_rows[rows, column] = np.arange(len(rows))
            passes, fails, errors = tally(status)
            self.passes[rows, column] = passes
            self.verdicts[rows, column] = passes + fails
            self.errors[rows, column] = errors
        self.has_task = self.own_rows != _ABSENT
        self._graders = _number_graders(campaigns)
        is_new = ~self._replayed()
        self.judged = judge_tasks(
            self.passes * is_new, self.verdicts * is_new, self._graders, ALPHA
        )

    def _replayed(self) -> NDArray[np.bool_]:
        """Mark the cells in which a seed gave a flaky task the very same outcomes once more.

        Those are the same trials again, and would make their luck look like a rate.
        """
        replayed = np.zeros(self.passes.shape, bool)
        seeds = Counter(campaign.seed for campaign in self.campaigns)
        seen = set()
        for column, campaign in enumerate(self.campaigns):
            if campaign.seed is None or seeds[campaign.seed] == 1:
                continue
            passes = self.passes[:, column]
            for row in np.flatnonzero((passes > 0) & (passes < self.verdicts[:, column])).tolist():
                cell = campaign.seed, row, self._grids[column][self.own_rows[row, column]].tobytes()
                replayed[row, column] = cell in seen
                seen.add(cell)
        return replayed

    @property
    def name(self) -> str:
        """Return the campaigns' usual name or, if each has its own, that of their folder."""
        name, times = Counter(each.name for each in self.campaigns[::-1]).most_common(1)[0]
        last = self.campaigns[-1].places[0]
        if times == 1 < len(self.campaigns) and last.part is not None:
            return Path(last.path).parent.name
        return name

    @property
    def simulated(self) -> bool:
        return any(campaign.simulated for campaign in self.campaigns)

    @cached_property
    def trend(self) -> Trend:
        return Trend(self.campaigns, self.rows_of, len(self.tasks), self._graders, ALPHA)

    @cached_property
    def new_graders(self) -> dict[int, str]:
        """Map each column to how its grader differs from the last one that judged its tasks."""
        found = {}
        last_column = np.full(len(self.tasks), _ABSENT)
        for column, campaign in enumerate(self.campaigns):
            previous = int(last_column[self.rows_of[column]].max(initial=_ABSENT))
            last_column[self.rows_of[column]] = column
            before = self.campaigns[previous].grader
            is_new = previous != _ABSENT and self._graders[previous] != self._graders[column]
            if is_new and before and campaign.grader:
                found[column] = before.why_graded_otherwise(campaign.grader)
        return found

    @cached_property
    def without_verdicts(self) -> set[int]:
        """Return the present tasks that gave only errors when they last ran."""
        latest = (
            len(self.campaigns) - 1 - ((self.verdicts + self.errors) > 0)[:, ::-1].argmax(axis=1)
        )
        rows = np.arange(len(self.tasks))
        only_errors = (self.errors[rows, latest] > 0) & (self.verdicts[rows, latest] == 0)
        return set(np.flatnonzero(only_errors).tolist()) - self.retired

    def runs(self, row: int) -> list[str | None]:
        """Return a task's letters in each campaign, or None where a campaign lacks the task."""
        return [
            None if own_row == _ABSENT else letters(grid[own_row])
            for grid, own_row in zip(self._grids, self.own_rows[row].tolist(), strict=True)
        ]

    @cached_property
    def retired(self) -> set[int]:
        """Return the tasks that have left the suite, or were edited.

        The suite is that of the latest campaign on the trend that ran all of it.
        """
        whole = [each for each in self.trend.columns if not self.campaigns[each].is_a_part]
        is_gone = ~self.has_task[:, max(whole, default=0) :].any(axis=1)
        ids = {task_id for campaign in self.campaigns for task_id in campaign.task_ids}
        return {row for row, task in enumerate(self.tasks) if is_gone[row] or task.id not in ids}

    @cached_property
    def groups(self) -> list[Group]:
        """Return the tasks whose latest change stands, by that change, the newest first."""
        groups = []
        for status in STATUSES[:2]:
            changes = {
                row: change
                for row, verdict in enumerate(self.judged)
                if (change := verdict.standing_change) and change.status == status
            }
            while changes:
                groups.append(_largest_group(status, changes))
                for row in groups[-1].rows:
                    del changes[row]
        return sorted(groups, key=lambda group: -group.column)

    @cached_property
    def group_of(self) -> dict[int, Group]:
        return {row: group for group in self.groups for row in group.rows}

    def unchanged(self, status: Status) -> list[int]:
        """Return the present tasks that have a status, with the lowest rate first."""
        rates = self.passes.sum(axis=1) / np.maximum(self.verdicts.sum(axis=1), 1)
        rows: list[int] = np.argsort(rates, kind="stable").tolist()
        return [
            row for row in rows if self.judged[row].status == status and row not in self.retired
        ]

    @cached_property
    def quarantined(self) -> set[int]:
        """Return the tasks that were in quarantine when they last ran."""
        rows = set()
        for column, campaign in enumerate(self.campaigns):
            ids = set(campaign.quarantined)
            for own_row, task_id in enumerate(campaign.task_ids if ids else ()):
                row = int(self.rows_of[column][own_row])
                if task_id in ids and not self.has_task[row, column + 1 :].any():
                    rows.add(row)
        return rows

    @cached_property
    def become_steady(self) -> dict[int, int]:
        """Map each quarantined task that has stopped failing to its passes since it last failed."""
        found = {}
        for row in sorted(self.quarantined - self.retired):
            failing = np.flatnonzero(self.passes[row] < self.verdicts[row])
            since = int(failing.max(initial=-1)) + 1
            passes = int(self.passes[row, since:].sum())
            group = self.group_of.get(row)
            is_fixed = group and group.status == "fixed" and since <= group.column
            if passes >= _PASSES_TO_BE_STEADY or is_fixed:
                found[row] = passes
        return found

    def where(self, group: Group) -> str:
        """Say at which commit a group changed, or in which range of commits."""
        likeliest = self.campaigns[group.column].caption
        if self.is_one_commit(group.first, group.last):
            return f"at {likeliest}"
        after, by = self.campaigns[group.first - 1], self.campaigns[group.last]
        if group.column == group.first == group.last:
            return f"after {after.title}, by {likeliest}"
        return f"in {after.title}..{by.title}, most likely by {likeliest}"

    def is_one_commit(self, first: int, last: int) -> bool:
        """Return whether a change before one of these columns can lie in only one commit.

        Commits at which no campaign ran are as much to blame as the one that was measured.
        """
        before, after = self.campaigns[first - 1], self.campaigns[last]
        commit = before.revision.commit
        if not (commit and after.revision.commit):
            return first == last
        return first == last and (commit == after.revision.commit or [commit] == after.parents)

    @property
    def warnings(self) -> list[str]:
        warnings = list(self._problems)
        campaigns_with: dict[str, list[str]] = {}
        for campaign in self.campaigns:
            for text in campaign.warnings:
                campaigns_with.setdefault(text, []).append(campaign.id)
        warnings += [f"{listing(ids, 3)}: {text}" for text, ids in campaigns_with.items()]
        for column, why in self.new_graders.items():
            title = self.campaigns[column].title
            warnings.append(f"No change is named across {title}, since {why}.")
        if ids := [self.tasks[row].id for row in sorted(self.without_verdicts)]:
            warnings.append(
                f"Only errors when they last ran, so they may be broken: {listing(ids, 4)}."
            )
        if off_trend := len(self.campaigns) - len(self.trend.columns):
            warnings.append(
                f"The trend leaves out {count(off_trend, 'campaign')} without a whole round of "
                "the shared tasks."
            )
        return warnings


def _rows(
    campaigns: Sequence[Summary], tasks_of: Callable[[Summary], list[Task]]
) -> tuple[list[Task], list[NDArray[np.intp]]]:
    """Return all tasks, and each campaign's rows among them."""
    register = TaskRegister(lambda task_id, later: f"{task_id} (earlier version {later})")
    ids_by_suite: dict[str, list[str]] = {}
    # The latest version of a task keeps its id.
    for campaign in campaigns[::-1]:
        if campaign.suite and campaign.suite not in ids_by_suite:
            ids_by_suite[campaign.suite] = register.ids_of(tasks_of(campaign))
    tasks = register.tasks
    ids = [ids_by_suite.get(campaign.suite, campaign.task_ids) for campaign in campaigns]
    for own_ids in ids[::-1]:
        tasks.update((each, Task(each)) for each in own_ids if each not in tasks)
    row_of = {task_id: row for row, task_id in enumerate(tasks)}
    rows = [np.array([row_of[each] for each in own_ids], np.intp) for own_ids in ids]
    return list(tasks.values()), rows


def _number_graders(campaigns: Sequence[Summary]) -> Counts:
    """Give campaigns with the same grader the same number. An unknown one is taken as unchanged."""
    known: dict[int, Identity] = {}  # The grader that was used last comes last.
    numbers = []
    number = 0
    for campaign in campaigns:
        if grader := campaign.grader:
            same = (
                each for each in reversed(known) if not known[each].why_graded_otherwise(grader)
            )
            number = next(same, len(known))
            known.pop(number, None)
            known[number] = grader
        numbers.append(number)
    return np.array(numbers)


def _largest_group(status: Status, changes: dict[int, Change]) -> Group:
    """Gather the tasks whose ranges hold the campaign that is the likeliest for most of them."""
    column = Counter(change.column for change in changes.values()).most_common(1)[0][0]
    members = {row: each for row, each in changes.items() if each.first <= column <= each.last}
    first = max(change.first for change in members.values())
    last = min(change.last for change in members.values())
    return Group(status, column, first, last, list(members))
