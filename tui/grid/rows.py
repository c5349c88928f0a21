"""This module decides which tasks the grid shows, in what order, and in what groups."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from passgrid.core.base.text import name_key, natural_key, one_line
from passgrid.core.input.tasks import field_of
from passgrid.core.records import expected_calls
from passgrid.core.records.events import Slot, Task
from passgrid.core.records.state import FAIL
from passgrid.core.records.values import as_text
from passgrid.tui.board import Board

Indices = NDArray[np.intp]

ORDERS = ("file", "name", "rate", "flips", "time", "change")
_MOST_GROUPS = 200
Mask = NDArray[np.bool_]  # A mask has a truth value for each task.
STATES = ["all", "flaky", "failing", "errors", "running"]
STATES += ["changed", "unopened", "noted", "overruled"]
_MOST_FAILURES_A_FRAME = 500
_MOST_TERMS_KEPT = 9
# These codes say what is known of a failure, for the mode that was last asked for.
_UNREAD, _HAS_MODE, _LACKS_MODE = 0, 1, -1


class RowGroup(NamedTuple):
    name: str | None  # The name is None when the grid is not grouped.
    tasks: Indices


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

    def members(self, group: RowGroup) -> Indices:
        """Return all of a group's tasks, shown or not, since a filter must not change its rate."""
        assert self.group_by is not None and group.name is not None
        names, group_of_task = self._grouping(self.group_by)
        return np.flatnonzero(group_of_task == names.index(group.name))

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
        if self.group_by is None:
            groups = [RowGroup(None, tasks)]
        else:
            names, group_of_task = self._grouping(self.group_by)
            numbers = group_of_task[tasks]
            groups = [RowGroup(name, tasks[numbers == number]) for number, name in enumerate(names)]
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
        self.groups[place.group] = RowGroup(
            name, np.insert(others, min(position, len(others)), task)
        )


def _group_name(task: Task, by: str) -> str:
    value = task.fields.get(by)
    values = value if isinstance(value, list) else [value]
    return one_line(", ".join(map(as_text, values)), 60) or "(none)"


class _Filter:
    """The filter finds the tasks that match. It caches, so it serves one list of tasks only."""

    def __init__(self, board: Board) -> None:
        self._board = board
        self.unfinished = False  # It is True while a filter by mode has more failures to read.
        self._mode_asked: object = None
        self._mode_answers: NDArray[np.int8] = np.zeros((0, 0), np.int8)
        self._text_matches: dict[str, Mask] = {}

    def matching(self, state: str, query: str) -> Mask:
        """Return the tasks in `state` that match every word of `query`. `!` inverts a word."""
        self.unfinished = False
        shown = self._in_state(state).copy()
        for word in query.casefold().split():
            term = word.removeprefix("!")
            if term:
                matches = self._matching_term(term)
                shown &= ~matches if word.startswith("!") else matches
        return shown

    def _matching_term(self, term: str) -> Mask:
        if term.startswith("is:"):
            return self._in_state(term.removeprefix("is:"))
        # Where the tasks have a field called mode, `mode:` means that field.
        if term.startswith("mode:") and "mode" not in self._field_keys:
            return self._failing_by(name_key(term.removeprefix("mode:")))
        if term not in self._text_matches:
            if len(self._text_matches) >= _MOST_TERMS_KEPT:
                oldest = next(iter(self._text_matches))
                del self._text_matches[oldest]
            self._text_matches[term] = np.array(self._containing(term), bool)
        return self._text_matches[term]

    def _in_state(self, typed: str) -> Mask:
        """Return the tasks in a state under any condition. A prefix of its name will do."""
        board = self._board
        counts = board.snapshot.counts_by_condition
        state = next((name for name in STATES if name.startswith(typed)), "all")
        if state == "flaky":
            return _in_any([each.flaky for each in counts])
        if state == "failing":
            return _in_any([each.fails > 0 for each in counts])
        if state == "errors":
            return _in_any([each.errors > 0 for each in counts])
        if state == "changed":
            sides = board.snapshot.counts_by_side
            return _in_any([np.abs(each.rates - sides[0].rates) > 0 for each in sides])
        if state == "unopened":
            return _in_any([_any_attempt(each) for each in board.unopened()])
        if state == "running":
            return self._having(board.state.running)
        if state == "noted":
            return self._having(slot for slot, each in board.state.reviews.items() if each.notes)
        if state == "overruled":
            return self._having(board.state.overruled)
        return np.ones(len(board.names), bool)

    def _having(self, slots: Iterable[Slot]) -> Mask:
        shown = np.zeros(len(self._board.names), bool)
        shown[[slot.task for slot in slots]] = True
        return shown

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

    def _containing(self, term: str) -> list[bool]:
        """Look for `field:value` in that field, and for any other term in the id and the input."""
        field, colon, value = term.partition(":")
        fields = [field]
        if field in ("tag", "tags"):
            fields = ["tag", "tags"]
        if colon and any(name_key(name) in self._field_keys for name in fields):
            return [value in _text_of(task, fields) for task in self._board.state.tasks]
        return [term in text for text in self._searchable]

    @cached_property
    def _field_keys(self) -> set[str]:
        keys = {name_key(name) for task in self._board.state.tasks for name in task.fields}
        return keys | {"id", "input", "expected"}

    @cached_property
    def _searchable(self) -> list[str]:
        return [f"{task.id}\n{task.input[:2000]}".casefold() for task in self._board.state.tasks]


def _in_any(masks: list[Mask]) -> Mask:
    return np.asarray(np.any(masks, axis=0))


def _any_attempt(slots: NDArray[np.bool_]) -> Mask:
    return np.asarray(slots.any(axis=1))


def _text_of(task: Task, fields: list[str]) -> str:
    return " ".join(as_text(field_of(task, name)) for name in fields).casefold()
