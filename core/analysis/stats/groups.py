"""Compute the pass rate of the tasks that share a value of a field."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from passgrid.core.analysis.stats.figures import Figures, Tracker
from passgrid.core.base.errors import PassgridError, suggest
from passgrid.core.base.text import listing, natural_key, one_line
from passgrid.core.input.tasks import field_names_of, field_of
from passgrid.core.records.events import Task
from passgrid.core.records.state import State
from passgrid.core.records.values import as_text, structure_in

_MOST_GROUPS = 1_000
_NO_VALUE = "(none)"


class Group(NamedTuple):
    name: str
    tasks: int
    figures: Figures  # They are computed as if the campaign had only these tasks.


def groups_by(field: str, state: State, condition: int) -> list[Group]:
    """Group the tasks by a field. A list, such as tags, puts a task in each item's group."""
    members: defaultdict[str, list[int]] = defaultdict(list)
    for index, task in enumerate(state.tasks):
        for name in _values_of(task, field):
            members[name].append(index)
    if all(field_of(task, field) is None for task in state.tasks):
        known = field_names_of(state.tasks)
        remedy = "Add such a column to the tasks, and run them again."
        if known:
            remedy = f"{suggest(field, known)}They have {listing(known)}."
        raise PassgridError(f"the tasks have no field '{one_line(field)}'", remedy)
    if len(members) > _MOST_GROUPS:
        cause = f"the field '{one_line(field)}' has {len(members):,} values"
        raise PassgridError(cause, f"Choose one with at most {_MOST_GROUPS:,}.")
    groups = []
    for name in sorted(members, key=natural_key):
        part = state.only(condition, members[name])
        groups.append(Group(name, len(part.tasks), Tracker(part).figures()))
    return groups


def _values_of(task: Task, field: str) -> set[str]:
    value = structure_in(field_of(task, field))
    values = value if isinstance(value, list) else [value]
    return {as_text(each).strip() for each in values} - {""} or {_NO_VALUE}
