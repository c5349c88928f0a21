"""Which tasks the grid shows, in what order, and in what groups."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from passgrid.core.base.text import natural_key, one_line
from passgrid.core.vocabulary import expected_calls
from passgrid.core.vocabulary.events import Task
from passgrid.core.vocabulary.values import as_text
from passgrid.tui.board import Board
from passgrid.tui.grid.filters import STATES, Filter

Indices = NDArray[np.intp]

ORDERS = ("file", "name", "rate", "flips", "time", "change")
_MOST_GROUPS = 200


class Group(NamedTuple):
    name: str | None  # None when the grid is not grouped.
    tasks: Indices


class Place(NamedTuple):
    group: int
    position: int  # Within the group.


class _Grouping(NamedTuple):
    names: list[str]
    group_of_task: Indices  # Indices into `names`.


@dataclass
class Rows:
    """The user's choices, and the `groups` that `arrange` makes of them."""

    board: Board
    query: str = ""
    state: str = "all"
    order: str = "file"
    group_by: str | None = None
    groups: list[Group] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._filter = Filter(self.board)
        self._groupings: dict[str, _Grouping] = {}

    @property
    def unfinished(self) -> bool:
        """Whether the filter needs more calls of `arrange` to find every task."""
        return self._filter.unfinished

    @property
    def is_live(self) -> bool:
        """Whether new results can change the rows."""
        if self.state != "all" or self.order not in ("file", "name"):
            return True
        return "is:" in self.query or "mode:" in self.query

    @property
    def count(self) -> int:
        return sum(len(group.tasks) for group in self.groups)

    def useful_states(self) -> list[str]:
        """The states that the `f` key goes through."""
        state = self.board.state
        is_useless = {
            "changed": len(state.conditions) == 1,
            "noted": not any(review.notes for review in state.reviews.values()),
            "overruled": not state.overruled,
        }
        return [name for name in STATES if name == self.state or not is_useless.get(name)]

    def useful_orders(self) -> list[str]:
        has_conditions = len(self.board.state.conditions) > 1
        return [name for name in ORDERS if name != "change" or has_conditions]

    @cached_property
    def group_fields(self) -> list[str]:
        """The fields that split the tasks into a useful number of groups."""
        tasks = self.board.state.tasks
        most = min(_MOST_GROUPS, len(tasks) - 1)
        useful = []
        for name in dict.fromkeys(name for task in tasks for name in task.fields):
            if name == expected_calls.FIELD:
                continue
            groups = {_group_name(task, name) for task in tasks}
            if 1 < len(groups) <= most:
                useful.append(name)
        return useful

    def arrange(self, pinned: int | None = None) -> None:
        """Filter, order and group. A `pinned` task keeps its place, matching or not."""
        old_place = None if pinned is None else self.place_of(pinned)
        shown = self._filter.matching(self.state, self.query)
        if old_place is not None:
            shown[pinned] = True
        ordered = self._ordered()
        self.groups = self._grouped(ordered[shown[ordered]])
        if pinned is not None and old_place is not None:
            self._move_within_group(pinned, old_place.position)

    def place_of(self, task: int) -> Place | None:
        for number, group in enumerate(self.groups):
            positions = np.flatnonzero(group.tasks == task)
            if positions.size:
                return Place(number, int(positions[0]))
        return None

    def members(self, group: Group) -> Indices:
        """All the tasks of a group, shown or not: a filter must not change its rate."""
        assert self.group_by is not None and group.name is not None
        names, group_of_task = self._grouping(self.group_by)
        return np.flatnonzero(group_of_task == names.index(group.name))

    def _ordered(self) -> Indices:
        """Every task, with the worst first and those that have nothing to go by last."""
        board = self.board
        if self.order == "name":
            return self._by_name
        if self.order == "rate":
            counts = board.snapshot.counts
            verdicts = counts.passes + counts.fails
            rates = counts.passes / np.maximum(verdicts, 1)
            return np.argsort(np.where(verdicts > 0, rates, np.inf), kind="stable")
        if self.order == "change":  # The largest falls, then the largest rises, then the rest.
            changes = board.snapshot.changes
            return np.lexsort((-np.abs(changes), changes >= 0))
        if self.order == "flips":
            flips = np.bincount(board.snapshot.flips.task, minlength=len(board.names))
            return np.argsort(-flips, kind="stable")
        if self.order == "time":
            durations = board.state.slots["duration"][board.condition]
            timed = np.count_nonzero(~np.isnan(durations), axis=1)
            means = np.nansum(durations, axis=1) / np.maximum(timed, 1)
            return np.argsort(-means, kind="stable")
        return np.arange(len(board.names))

    @cached_property
    def _by_name(self) -> Indices:
        keys = [natural_key(name.casefold()) for name in self.board.names]
        return np.array(sorted(range(len(keys)), key=lambda task: keys[task]), np.intp)

    def _grouped(self, tasks: Indices) -> list[Group]:
        if self.group_by is None:
            groups = [Group(None, tasks)]
        else:
            names, group_of_task = self._grouping(self.group_by)
            numbers = group_of_task[tasks]
            groups = [Group(name, tasks[numbers == number]) for number, name in enumerate(names)]
        return [group for group in groups if group.tasks.size]

    def _grouping(self, by: str) -> _Grouping:
        if by not in self._groupings:
            name_of_task = [_group_name(task, by) for task in self.board.state.tasks]
            names = sorted(set(name_of_task), key=natural_key)
            number_of = {name: number for number, name in enumerate(names)}
            group_of_task = np.array([number_of[name] for name in name_of_task], np.intp)
            self._groupings[by] = _Grouping(names, group_of_task)
        return self._groupings[by]

    def _move_within_group(self, task: int, position: int) -> None:
        place = self.place_of(task)
        assert place is not None
        name, tasks = self.groups[place.group]
        others = np.delete(tasks, place.position)
        self.groups[place.group] = Group(name, np.insert(others, min(position, len(others)), task))


def _group_name(task: Task, by: str) -> str:
    value = task.fields.get(by)
    values = value if isinstance(value, list) else [value]
    return one_line(", ".join(map(as_text, values)), 60) or "(none)"
