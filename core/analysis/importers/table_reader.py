"""Read a table of outcomes for `report`, `watch` and `monitor` alike.

It takes rows in batches. A report gives it the whole table at once, and a monitor gives it the rows
that have just come. What the earlier batches showed of the columns still counts.
"""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable, Mapping
from typing import Any

from passgrid.core.analysis.importers.base import moment, read_verdict
from passgrid.core.analysis.importers.verdict_columns import (
    ATTEMPT_NAMES,
    OTHER_NAMES,
    TASK_NAMES,
    ColumnChoice,
    Columns,
    chosen_names,
    has_a_role,
    is_a_summary,
    may_list_verdicts,
    names_an_agent,
)
from passgrid.core.base.errors import PassgridError
from passgrid.core.base.regexes import lazy_regex
from passgrid.core.base.text import listing, name_key
from passgrid.core.base.units import NumberColumn
from passgrid.core.input.files.rows import Row
from passgrid.core.input.settings.schema import ImportOptions
from passgrid.core.records.events import NO_USAGE, Outcome, Usage
from passgrid.core.records.steps import amount, usage_from
from passgrid.core.records.values import as_text, structure_in

_NUMBERED_NAME = lazy_regex(r"[at]\d+")
# Beside a list of verdicts, a single cell in one of these columns is about all the attempts.
_PER_ATTEMPT_NAMES = {*ATTEMPT_NAMES, *OTHER_NAMES["cost"], *OTHER_NAMES["duration"]}


def cell_text(cell: object) -> str:
    """Return a cell as normalised text, so that two ids that look the same are one task."""
    return unicodedata.normalize("NFC", as_text(cell)).replace("\xa0", " ").strip()


def _first_cell(row: Mapping[str, Any], keys: Iterable[str]) -> Any:
    """Return the row's cell in the first of these columns that it has, or else None."""
    for key in keys:
        if key in row:
            return row[key]
    return None


class TableReader:
    """This reader learns what a table's columns hold, and reads the cells accordingly."""

    def __init__(self, options: ImportOptions) -> None:
        self.columns = Columns(options)
        self.rows: list[Row] = []  # Each row of the latest batch maps columns' keys to cells.
        self._options = options
        self._list_columns: list[str] | None = None  # Every row so far has a list of verdicts here.
        self._guessed_runs = ColumnChoice()
        self._numbers = {"cost": NumberColumn(), "duration": NumberColumn()}

    def read(self, rows: list[Row]) -> None:
        """Learn from a batch, and put it in `rows`. A list of verdicts becomes a row for each."""
        list_column = self._list_column(rows)
        if list_column is not None:
            heading = list_column if chosen_names(self._options) else "score"
            rows = [attempt for row in rows for attempt in _attempts_in(row, list_column, heading)]
        self.rows = [Row(row.line, self.columns.take(row.value)) for row in rows]
        for role, numbers in self._numbers.items():
            if self.column(OTHER_NAMES[role]):
                cells = (_first_cell(row.value, OTHER_NAMES[role]) for row in self.rows)
                numbers.learn(cell for cell in cells if isinstance(cell, str))

    def verdict_columns(self, *, may_guess: bool = True) -> ColumnChoice:
        """Return the columns that hold verdicts. With `may_guess`, they need no usual name."""
        choice = self.columns.choose()
        if choice.columns or not may_guess:
            return choice
        # A later batch may be too small to show the runs again, so the first guess stands.
        if not self._guessed_runs.columns:
            self._guessed_runs = self._guess_runs()
        return self._guessed_runs

    def column(self, usual_names: Iterable[str], chosen: str | None = None) -> str | None:
        """Return the key of the column that the user chose, or else of the first usual one."""
        if chosen:
            return name_key(chosen)
        return next((key for key in usual_names if key in self.columns.names), None)

    def texts(self, key: str | None) -> list[str]:
        """Return the text of one column in each row of the batch."""
        return [cell_text(row.value.get(key)) for row in self.rows]

    def usage(self, row: Mapping[str, Any]) -> Usage:
        """Return the row's cost, which may be written as `$0.25` or `0,25`."""
        cost = self._number(row, "cost")
        return NO_USAGE if cost is None else usage_from({"cost": cost})

    def duration(self, row: Mapping[str, Any]) -> float | None:
        """Return the row's seconds, from its own column or else from its start and end."""
        seconds = amount(self._number(row, "duration"))
        end = _first_cell(row, OTHER_NAMES["ended"])
        if seconds or end is None:
            return seconds
        started = moment(_first_cell(row, OTHER_NAMES["started"]))
        ended = moment(end)
        return amount(ended - started) if started and ended else seconds

    def _number(self, row: Mapping[str, Any], role: str) -> float | None:
        cell = _first_cell(row, OTHER_NAMES[role])
        # A number of JSON or Parquet has no decimal mark to settle.
        return self._numbers[role].read(cell) if isinstance(cell, str) else amount(cell)

    def _list_column(self, rows: list[Row]) -> str | None:
        """Return the name of the column that lists the verdicts of a task's attempts, if any."""
        if not rows:
            return None
        if self._list_columns is None:
            chosen = set(map(name_key, chosen_names(self._options)))
            self._list_columns = [
                name
                for name in rows[0].value
                if (name_key(name) in chosen if chosen else may_list_verdicts(name))
            ]
        self._list_columns = [
            name
            for name in self._list_columns
            if all(_is_a_list_of_verdicts(row.value.get(name)) for row in rows)
        ]
        if len(self._list_columns) > 1:
            cause = f"several columns list verdicts ({listing(self._list_columns)})"
            raise PassgridError(cause, "Choose one with --outcome-column.")
        return self._list_columns[0] if self._list_columns else None

    def _guess_runs(self) -> ColumnChoice:
        """Choose the columns that only their cells mark as runs."""
        names = self.columns.names
        task = self.column(TASK_NAMES, self._options.task_column)
        keys = [key for key in names if key != task and not has_a_role(key)]
        runs = [key for key in keys if _NUMBERED_NAME.fullmatch(key)]
        summaries = []
        if not runs:
            verdicts = {
                key: [read_verdict(row.value.get(key)) for row in self.rows]
                for key in [*keys, *filter(names_an_agent, names)]
            }
            judged = [key for key in verdicts if _are_passes_and_fails(verdicts[key])]
            summaries = [key for key in judged if is_a_summary(names[key])]
            runs = [key for key in judged if key not in summaries]
            # Runs are written alike. Columns of zeros and of "Yes" are an index and an answer.
            are_numeric = {any(isinstance(each, float) for each in verdicts[key]) for key in runs}
            if len(runs) < 2 or len(are_numeric) > 1:
                return ColumnChoice()
        note = f"Verdicts are from {self.columns.listed(runs)}"
        if summaries:
            note += f", not from {self.columns.listed(summaries)}"
        note += ". --outcome-column chooses one, or several joined by commas."
        return ColumnChoice(runs, note=note)


def _are_passes_and_fails(verdicts: list[Outcome | float | None]) -> bool:
    distinct = set(verdicts)
    return distinct <= {*Outcome, 0, 1} and distinct != {Outcome.ERROR}


def _is_a_list_of_verdicts(cell: object) -> bool:
    items = structure_in(cell)
    return isinstance(items, list) and all(read_verdict(item) is not None for item in items)


def _attempts_in(row: Row, list_column: str, heading: str) -> list[Row]:
    """Return a row for each verdict that this row lists, with the verdict under `heading`."""
    scores = structure_in(row.value[list_column]) or [None]
    attempts: list[dict[str, Any]] = [{heading: score} for score in scores]
    for column, cell in row.value.items():
        if may_list_verdicts(column) or column == list_column:
            continue  # Another column of verdicts is a summary, such as their mean.
        if isinstance(items := structure_in(cell), list) and len(items) == len(scores):
            singular = column.removesuffix("s")
            if name_key(singular) in {*_PER_ATTEMPT_NAMES, *OTHER_NAMES["answer"]}:
                for attempt, item in zip(attempts, items, strict=True):
                    attempt[singular] = item
        elif name_key(column) not in _PER_ATTEMPT_NAMES:
            for attempt in attempts:
                attempt[column] = cell
    return [Row(row.line, attempt) for attempt in attempts]
