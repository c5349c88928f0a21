"""A view is what the user has chosen to see of a history. It outlasts the screen."""

from __future__ import annotations

from collections.abc import Callable, Collection
from functools import partial
from typing import NamedTuple

import numpy as np

from passgrid.core.analysis.history.history import STATUSES, History
from passgrid.core.analysis.history.report import sections
from passgrid.core.base.text import one_line
from passgrid.core.base.units import clamp
from passgrid.core.input.task_filter import Mask, Results, TaskFilter
from passgrid.tui.names import ShortNames


class Heading(NamedTuple):
    status: str
    title: str
    tasks: int


class View:
    def __init__(self, history: History) -> None:
        self.query = ""
        self.marked: str | None = None  # The campaign with this id is compared with another.
        self.entries: list[Heading | int] = []  # Each line has a heading or a task's row.
        self.cursor = 0  # This is an index in `entries`.
        self.column = len(history.campaigns) - 1
        self._use(history)
        if self.row in history.group_of:  # Enter then opens the campaign where it broke.
            self.column = history.group_of[self.row].column

    def _use(self, history: History) -> None:
        self.history = history
        self.names = ShortNames([one_line(task.id) for task in history.tasks])
        self._filter = TaskFilter(history.tasks)
        self.arrange()

    def follow(self, history: History) -> None:
        """Show a newer history, with the cursor on the same task and campaign."""
        task_id = None if self.row is None else self.history.tasks[self.row].id
        campaign_id = self.history.campaigns[self.column].id
        self._use(history)
        ids = [campaign.id for campaign in history.campaigns]
        self.column = ids.index(campaign_id) if campaign_id in ids else len(ids) - 1
        for index, entry in enumerate(self.entries):
            if isinstance(entry, int) and history.tasks[entry].id == task_id:
                self.cursor = index

    def arrange(self) -> None:
        """Lay out the tasks that match the filter, with the cursor on the first."""
        is_shown = self._filter.matching(self.query, Results(self._states()))
        self.entries = []
        for status, title, rows in sections(self.history):
            if shown := [row for row in rows if is_shown[row]]:
                self.entries += [Heading(status, title, len(shown)), *shown]
        self.cursor = 1

    def _states(self) -> dict[str, Callable[[], Mask]]:
        history = self.history
        rows: dict[str, Collection[int]] = {
            status: [row for row, each in enumerate(history.judged) if each.status == status]
            for status in STATUSES
        }
        rows |= {"changed": history.group_of, "quarantined": history.quarantined}
        everyone = np.arange(len(history.tasks))
        return {name: partial(np.isin, everyone, list(each)) for name, each in rows.items()}

    @property
    def row(self) -> int | None:
        entry = self.entries[self.cursor] if self.entries else None
        return entry if isinstance(entry, int) else None

    @property
    def marked_column(self) -> int | None:
        ids = [campaign.id for campaign in self.history.campaigns]
        return ids.index(self.marked) if self.marked in ids else None

    def move(self, lines: int) -> None:
        if self.entries:
            self.cursor = clamp(self.cursor + lines, 1, len(self.entries) - 1)
            if self.row is None:  # A heading always has a task on either side.
                self.cursor += 1 if lines >= 0 else -1
