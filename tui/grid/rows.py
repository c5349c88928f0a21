"""This module decides which tasks the grid shows, in what order, and in what groups."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from passgrid.core.analysis.stats.tasks import in_any, task_states
from passgrid.core.base.text import name_key, natural_key, one_line
from passgrid.core.input.task_filter import Mask, Results, TaskFilter
from passgrid.core.input.tasks import field_names_of
from passgrid.core.records import expected_calls
from passgrid.core.records.events import Slot, Task
from passgrid.core.records.state import FAIL
from passgrid.core.records.values import as_text
from passgrid.tui.board import Board

Indices = NDArray[np.intp]

ORDERS = ("file", "name", "rate", "flips", "time", "change")
_MOST_GROUPS = 200
STATES = ["all", "flaky", "failing", "errors", "running"]
STATES += ["changed", "unopened", "noted", "overruled", "quarantined"]
_MOST_FAILURES_A_FRAME = 500
# These codes say what is known of a failure, for the mode that was last asked for.
_UNREAD, _HAS_MODE, _LACKS_MODE = 0, 1, -1


class RowGroup(NamedTuple):
    name: str | None  # The name is None when the grid is not grouped.
    tasks: Indices
    is_quarantined: bool = False


class Place(NamedTuple):
    group: int
    position: int  # The position counts within the group.


class _Grouping(NamedTuple):
    names: list[str]
    group_of_task: Indices  # These are indices into `names`.


@dataclass
class Rows:
    """The rows follow the user's choices, from which `arrange` makes the `groups`."""

    board: Board
    query: str = ""
    state: str = "all"
    order: str = "file"
    group_by: str | None = None
    is_folded: bool = False  # Then each group but the cursor's shows only its heading.
    groups: list[RowGroup] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._filter = _Filter(self.board)
        self._groupings: dict[str, _Grouping] = {}

    @property
    def unfinished(self) -> bool:
        """Return whether the filter needs more calls of `arrange` to find every task."""
        return self._filter.unfinished

    @property
    def is_live(self) -> bool:
        """Return whether new results can change the rows."""
        if self.state != "all" or self.order not in ("file", "name"):
            return True
        return "is:" in self.query or "mode:" in self.query

    @property
    def count(self) -> int:
        return sum(len(group.tasks) for group in self.groups)

    def useful_states(self) -> list[str]:
        """Return the states that the `f` key goes through."""
        state = self.board.state
        is_useless = {
            "changed": not self.board.has_sides,
            "noted": not any(review.notes for review in state.reviews.values()),
            "overruled": not state.overruled,
            "quarantined": not state.quarantined,
        }
        return [name for name in STATES if name == self.state or not is_useless.get(name)]

    def useful_orders(self) -> list[str]:
        return [name for name in ORDERS if name != "change" or self.board.has_sides]

    @cached_property
    def group_fields(self) -> list[str]:
        """Return the fields that split the tasks into a useful number of groups."""
        tasks = self.board.state.tasks
        most = min(_MOST_GROUPS, len(tasks) - 1)
        useful = []
        for name in field_names_of(tasks):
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

    def members(self, group: RowGroup) -> Indices:
        """Return all of a group's tasks, shown or not, since a filter must not change its rate."""
        state = self.board.state
        if group.is_quarantined:
            return np.array(state.quarantined, np.intp)
        assert self.group_by is not None and group.name is not None
        names, group_of_task = self._grouping(self.group_by)
        return np.flatnonzero(group_of_task[: state.tasks_in_rate] == names.index(group.name))

    def _ordered(self) -> Indices:
        """Return every task, with the worst first and those without data last."""
        board = self.board
        if self.order == "name":
            return self._by_name
        if self.order == "rate":
            counts = board.snapshot.counts
            verdicts = counts.passes + counts.fails
            rates = counts.passes / np.maximum(verdicts, 1)
            return np.argsort(np.where(verdicts > 0, rates, np.inf), kind="stable")
        if self.order == "change":  # The largest falls come first, then the largest rises.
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

    def _grouped(self, tasks: Indices) -> list[RowGroup]:
        is_quarantined = tasks >= self.board.state.tasks_in_rate
        last = RowGroup("Quarantined", tasks[is_quarantined], is_quarantined=True)
        tasks = tasks[~is_quarantined]
        if self.group_by is None:
            groups = [RowGroup(None, tasks)]
        else:
            names, group_of_task = self._grouping(self.group_by)
            numbers = group_of_task[tasks]
            groups = [RowGroup(name, tasks[numbers == number]) for number, name in enumerate(names)]
        return [group for group in (*groups, last) if group.tasks.size]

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
        group = self.groups[place.group]
        others = np.delete(group.tasks, place.position)
        moved = np.insert(others, min(position, len(others)), task)
        self.groups[place.group] = group._replace(tasks=moved)


def _group_name(task: Task, by: str) -> str:
    value = task.fields.get(by)
    values = value if isinstance(value, list) else [value]
    return one_line(", ".join(map(as_text, values)), 60) or "(none)"


class _Filter:
    """The filter finds the tasks that match. It caches, so it serves one list of tasks only."""

    def __init__(self, board: Board) -> None:
        self._board = board
        self._filter = TaskFilter(board.state.tasks)
        self.unfinished = False  # It is True while a filter by mode has more failures to read.
        self._mode_asked: object = None
        self._mode_answers: NDArray[np.int8] = np.zeros((0, 0), np.int8)

    def matching(self, state: str, query: str) -> Mask:
        """Return the tasks in `state` that match `query`."""
        self.unfinished = False
        board = self._board
        states = {
            **task_states(board.state, board.snapshot.counts_by_condition),
            "changed": self._changed,
            "unopened": lambda: in_any([_any_attempt(each) for each in board.unopened()]),
        }
        return self._filter.matching(f"is:{state} {query}", Results(states, self._failing_by))

    def _changed(self) -> Mask:
        sides = self._board.snapshot.counts_by_side
        return in_any([np.abs(each.rates - sides[0].rates) > 0 for each in sides])

    def _failing_by(self, mode: str) -> Mask:
        """Return the tasks known to fail in this mode. Each call reads one frame's worth more."""
        board = self._board
        status = board.state.status[board.condition]
        answers = self._answers_for(mode)
        is_decided = _any_attempt(answers == _HAS_MODE)
        unread = np.argwhere((status == FAIL) & (answers == _UNREAD) & ~is_decided[:, None])
        self.unfinished = len(unread) > _MOST_FAILURES_A_FRAME
        put_off_before = board.modes_put_off
        for task, attempt in unread[:_MOST_FAILURES_A_FRAME].tolist():
            modes = board.modes(Slot(board.condition, task, attempt))
            if board.modes_put_off != put_off_before:  # This frame's time is used up.
                self.unfinished = True
                break
            has_mode = any(mode in name_key(name) for name in modes)
            answers[task, attempt] = _HAS_MODE if has_mode else _LACKS_MODE
        return _any_attempt(answers == _HAS_MODE)

    def _answers_for(self, mode: str) -> NDArray[np.int8]:
        """Return what earlier calls found out about this mode, with room for any new rounds."""
        board = self._board
        tasks, rounds = board.state.status[board.condition].shape
        asked = (mode, id(board.state), board.condition, board.state.revision)
        if asked != self._mode_asked:
            self._mode_asked = asked
            self._mode_answers = np.zeros((tasks, 0), np.int8)
        new_rounds = rounds - self._mode_answers.shape[1]
        self._mode_answers = np.pad(self._mode_answers, ((0, 0), (0, new_rounds)))
        return self._mode_answers


def _any_attempt(slots: NDArray[np.bool_]) -> Mask:
    return np.asarray(slots.any(axis=1))
