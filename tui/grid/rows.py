"""Which tasks the grid shows, and in what order."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from passgrid.core.base.text import name_key, natural_key, one_line
from passgrid.core.input.tasks import field_of
from passgrid.core.vocabulary.events import Slot, Task
from passgrid.core.vocabulary.state import FAIL, RUNNING
from passgrid.core.vocabulary.values import as_text
from passgrid.tui.board import Board

Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]

STATES = ("all", "flaky", "failing", "errors", "running")
ORDERS = ("file", "name", "rate", "flips", "time")
_MOST_GROUPS = 200
_MOST_LOOKS = 500
_SHOWS = 1


class Group(NamedTuple):
    name: str | None  # None when the grid is not grouped.
    tasks: Indices


@dataclass
class Rows:
    board: Board
    query: str = ""
    state: str = "all"
    order: str = "file"
    group_by: str | None = None
    groups: list[Group] = field(default_factory=list)
    unfinished: bool = False  # A filter by mode has more failures to look at.
    _mode_asked: object = None
    _mode_seen: NDArray[np.int8] = field(default_factory=lambda: np.zeros((0, 0), np.int8))
    _matching: dict[str, Mask] = field(default_factory=dict)

    @property
    def is_live(self) -> bool:
        """Whether new results can change the rows."""
        by_results = "is:" in self.query or "mode:" in self.query
        return self.state != "all" or self.order not in ("file", "name") or by_results

    @property
    def count(self) -> int:
        return sum(len(group.tasks) for group in self.groups)

    @cached_property
    def group_fields(self) -> list[str]:
        """The fields that split the tasks into a useful number of groups."""
        tasks = self.board.state.tasks
        names = dict.fromkeys(name for task in tasks for name in task.fields)
        sizes = {name: len({_group_name(task, name) for task in tasks}) for name in names}
        return [
            name for name, size in sizes.items() if 1 < size <= min(_MOST_GROUPS, len(tasks) - 1)
        ]

    def arrange(self, pinned: int | None = None) -> None:
        """Filter, order and group. A `pinned` task keeps its place, matching or not."""
        self.unfinished = False
        place = self.place_of(pinned) if pinned is not None else None
        shown = self._in_state(self.state) & self._matches_query()
        if place and pinned is not None:
            shown[pinned] = True
        ordered = self._ordered()
        ordered = ordered[shown[ordered]]
        if self.group_by is None:
            self.groups = [Group(None, ordered)] if ordered.size else []
        else:
            names, membership = self._grouping(self.group_by)
            every = (Group(name, ordered[membership[ordered] == i]) for i, name in enumerate(names))
            self.groups = [group for group in every if group.tasks.size]
        if place and pinned is not None and (now := self.place_of(pinned)):
            name, tasks = self.groups[now[0]]
            others = np.delete(tasks, now[1])
            self.groups[now[0]] = Group(name, np.insert(others, min(place[1], len(others)), pinned))

    def place_of(self, task: int) -> tuple[int, int] | None:
        """A task's group, and its index in that group."""
        for number, group in enumerate(self.groups):
            if (found := np.flatnonzero(group.tasks == task)).size:
                return number, int(found[0])
        return None

    def members(self, group: Group) -> Indices:
        """All the tasks of a group, shown or not: a filter must not change its rate."""
        names, membership = self._grouping(self.group_by or "")
        return np.flatnonzero(membership == names.index(group.name or ""))

    def _in_state(self, state: str) -> Mask:
        counts, board = self.board.snapshot.counts, self.board
        tests: dict[str, Callable[[], Mask]] = {
            "flaky": lambda: counts.flaky,
            "failing": lambda: counts.fails > 0,
            "errors": lambda: counts.errors > 0,
            "running": lambda: (board.state.status[board.condition] == RUNNING).any(1),
        }
        name = next((name for name in tests if state and name.startswith(state)), None)
        return np.array(tests[name]()) if name else np.ones(len(board.names), bool)

    def _matches_query(self) -> Mask:
        """Every word must match. `!` inverts one; `is:`, `mode:` and `field:` look there."""
        shown = np.ones(len(self.board.names), bool)
        for word in self.query.casefold().split():
            if term := word.removeprefix("!"):
                if term.startswith("is:"):
                    found = self._in_state(term[3:])
                elif term.startswith("mode:") and "mode" not in self._field_keys:
                    found = self._failing_by(name_key(term[5:]))
                else:
                    found = self._having(term)
                shown &= found != word.startswith("!")
        return shown

    def _failing_by(self, mode: str) -> Mask:
        """Each failure is looked at once, and only as many as fit in a frame."""
        board, status = self.board, self.board.state.status[self.board.condition]
        asked = (mode, id(board.state), board.condition, board.state.revision)
        if asked != self._mode_asked:
            self._mode_asked, self._mode_seen = asked, np.zeros((len(status), 0), np.int8)
        grown = status.shape[1] - self._mode_seen.shape[1]
        self._mode_seen = seen = np.pad(self._mode_seen, ((0, 0), (0, grown)))
        shows = (seen == _SHOWS).any(1)
        unseen = np.argwhere((status == FAIL) & (seen == 0) & ~shows[:, None])
        put_off, self.unfinished = board.modes_put_off, len(unseen) > _MOST_LOOKS
        for task, attempt in unseen[:_MOST_LOOKS].tolist():
            modes = board.modes(Slot(board.condition, task, attempt))
            if board.modes_put_off != put_off:
                self.unfinished = True
                break
            seen[task, attempt] = _SHOWS if any(mode in name_key(each) for each in modes) else -1
        return np.asarray((seen == _SHOWS).any(1))

    def _having(self, term: str) -> Mask:
        if term not in self._matching:
            tasks = self.board.state.tasks
            name, _, value = term.partition(":")
            names = ("tag", "tags") if name in ("tag", "tags") else (name,)
            if ":" in term and {name_key(each) for each in names} & self._field_keys:
                texts = (" ".join(as_text(field_of(t, each)) for each in names) for t in tasks)
                found = [value in text.casefold() for text in texts]
            else:
                found = [term in text for text in self._searchable]
            self._matching = dict([*self._matching.items()][-8:]) | {term: np.array(found, bool)}
        return self._matching[term]

    @cached_property
    def _field_keys(self) -> set[str]:
        named = {name_key(name) for task in self.board.state.tasks for name in task.fields}
        return named | {"id", "input", "expected"}

    @cached_property
    def _searchable(self) -> list[str]:
        return [f"{task.id}\n{task.input[:2000]}".casefold() for task in self.board.state.tasks]

    @cached_property
    def _by_name(self) -> Indices:
        names = self.board.names
        return np.array(
            sorted(range(len(names)), key=lambda i: natural_key(names[i].casefold())), np.intp
        )

    def _ordered(self) -> Indices:
        """The worst first, and tasks with nothing to go by last."""
        snapshot, tasks = self.board.snapshot, len(self.board.names)
        if self.order == "name":
            return self._by_name
        if self.order == "rate":
            verdicts = snapshot.counts.passes + snapshot.counts.fails
            keys = np.where(verdicts, snapshot.counts.passes / np.maximum(verdicts, 1), 2)
        elif self.order == "flips":
            keys = -np.bincount(snapshot.flips.task, minlength=tasks)
        elif self.order == "time":
            times = self.board.state.slots["duration"][self.board.condition]
            keys = -np.nansum(times, 1) / np.maximum(np.count_nonzero(~np.isnan(times), 1), 1)
        else:
            return np.arange(tasks)
        return np.argsort(keys, kind="stable")

    @cached_property
    def _groupings(self) -> dict[str, tuple[list[str], Indices]]:
        return {}

    def _grouping(self, by: str) -> tuple[list[str], Indices]:
        if by not in self._groupings:
            values = [_group_name(task, by) for task in self.board.state.tasks]
            names = sorted(set(values), key=natural_key)
            index = {name: number for number, name in enumerate(names)}
            self._groupings[by] = names, np.array([index[value] for value in values], np.intp)
        return self._groupings[by]


def _group_name(task: Task, by: str) -> str:
    value = task.fields.get(by)
    text = ", ".join(map(as_text, value)) if isinstance(value, list) else as_text(value)
    return one_line(text, 60) or "(none)"
