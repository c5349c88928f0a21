"""Runs from a growing table of outcomes."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from passgrid.core.base.errors import PassgridError
from passgrid.core.base.text import listing, name_key, one_line
from passgrid.core.input.chat.messages import parse_arguments
from passgrid.core.input.files.growing import GrowingRows, NoHeader
from passgrid.core.input.files.problems import BadRow, Warn
from passgrid.core.input.files.row import Row
from passgrid.core.input.settings.schema import ImportOptions
from passgrid.core.reading.importers.base import read_verdict
from passgrid.core.reading.importers.outcome_table import (
    SCORE_NAMES,
    TASK_NAMES,
    TOTAL_LABELS,
    VERDICT_NAMES,
    seconds_in,
    task_id,
    usage_of_cost,
)
from passgrid.core.running.monitor.runs import ALL_RUNS, Recent, Run
from passgrid.core.vocabulary.events import Outcome, Step, StepKind
from passgrid.core.vocabulary.steps import step_from
from passgrid.core.vocabulary.values import as_text

# The usual names of each column. In a stream, `id` names one run, not a kind of task.
_KIND_NAMES = "kind tasktype taskkind category " + TASK_NAMES.replace(" id ", " ")
_OTHER_NAMES = {
    "id": "traceid requestid runid id",
    "mode": "mode failuremode",
    "reason": "reason error message",
    "steps": "steps tools toolcalls actions",
    "duration": "duration seconds",
    "cost": "cost costusd",
}
_TOOL_NAME = re.compile(r"[\w./:-]*\w")
_MOST_LINES_NAMED = 5
_read_simple_verdict = lru_cache(maxsize=1024, typed=True)(read_verdict)


class _Columns(NamedTuple):
    """Which of a row's columns hold what, by their names as written."""

    outcomes: list[str]
    by_role: dict[str, str]
    make_a_run: bool  # Whether they are enough for one.


class TableSource:
    def __init__(
        self, path: Path | None, follow: bool, import_options: ImportOptions, warn: Warn
    ) -> None:
        """With no path, it reads standard input."""
        self.label = path.name if path else "standard input"
        self._path = path
        self._import_options = import_options
        self._warn = warn
        self._rows = GrowingRows(path, follow, self._count_known_columns, warn)
        self._columns = lru_cache(maxsize=64)(self._find_columns)
        self._seen = Recent[bool]()
        self._left_out = 0

    @property
    def ended(self) -> bool:
        return self._rows.ended

    def read(self) -> list[Run] | None:
        try:
            rows = self._rows.read()
        except NoHeader as problem:
            raise _no_outcomes(problem).at(self._path or self.label) from None
        except PassgridError as error:
            raise error.at(self._path or self.label) from None
        if rows is None:
            return None
        return self._runs(rows)

    def close(self) -> list[Run]:
        runs = self._runs(self._rows.close())
        try:
            self._rows.check_header_was_found()
        except NoHeader as problem:
            self._warn(f"The last lines are left out: {_no_outcomes(problem)}")
        if self._left_out > _MOST_LINES_NAMED:
            self._warn(f"In all, {self._left_out:,} lines were left out.")
        return runs

    def _count_known_columns(self, names: Sequence[str]) -> int:
        """Count the known columns. Return 0 if none holds outcomes or steps."""
        columns = self._columns(tuple(names))
        if not columns.make_a_run:
            return 0
        return len(columns.outcomes) + len(columns.by_role)

    def _find_columns(self, names: tuple[str, ...]) -> _Columns:
        options = self._import_options
        names_by_key = {name_key(name): name for name in reversed(names)}

        def present(usual: str, chosen: str | None = None) -> list[str]:
            keys = [name_key(chosen)] if chosen else usual.split()
            return [names_by_key[key] for key in keys if key in names_by_key]

        chosen_outcome = options.outcome_column or options.scorer
        outcomes = present(f"{VERDICT_NAMES} {SCORE_NAMES}", chosen_outcome)
        candidates = {role: present(usual) for role, usual in _OTHER_NAMES.items()}
        candidates["kind"] = present(_KIND_NAMES, options.task_column)
        by_role = {role: matches[0] for role, matches in candidates.items() if matches}
        steps_are_enough = "steps" in by_role and not chosen_outcome
        return _Columns(outcomes, by_role, make_a_run=bool(outcomes) or steps_are_enough)

    def _runs(self, rows: list[Row | BadRow]) -> list[Run]:
        runs = []
        for row in rows:
            if isinstance(row, BadRow):
                self._leave_out(row.line, row.cause)
                continue
            try:
                run = self._run(row.value)
            except PassgridError as error:
                self._leave_out(row.line, error.cause)
                continue
            if run is not None:
                runs.append(run)
        return runs

    def _leave_out(self, line: int, cause: str) -> None:
        """Warn about the first few lines, and then about the 10th, the 100th and so on."""
        self._left_out += 1
        is_power_of_ten = str(self._left_out).rstrip("0") == "1"
        if self._left_out <= _MOST_LINES_NAMED:
            self._warn(f"Line {line:,} is left out: {cause}.")
        elif is_power_of_ten:
            self._warn(
                f"{self._left_out:,} lines are left out so far. The latest, line {line:,}: {cause}."
            )

    def _run(self, cells: dict[str, Any]) -> Run | None:
        """Return None for a row that has come before."""
        columns = self._columns(tuple(cells))
        if not columns.make_a_run:
            raise PassgridError(f"none of {listing(cells)} is an outcome; see --outcome-column")
        task_column = self._import_options.task_column
        if task_column and "kind" not in columns.by_role:
            raise PassgridError(f"it has no '{task_column}', only {listing(cells)}")
        outcome, score = self._outcome([cells[name] for name in columns.outcomes])
        if self._is_repeat(cells, columns):
            return None
        values = {role: cells[name] for role, name in columns.by_role.items()}
        kind = task_id(values.get("kind"))
        if outcome is Outcome.ERROR and "kind" in values and _is_blank_or_total(kind):
            raise PassgridError("it has no verdict, and names no kind of task")
        run = Run(one_line(kind, 80) or ALL_RUNS, outcome, score=score)
        if outcome is not Outcome.PASS:
            run.mode = as_text(values.get("mode"))
            run.reason = as_text(values.get("reason"))
        if "steps" in values:
            run.steps = _steps(values["steps"])
        if "duration" in values:
            run.duration = seconds_in(values["duration"])
        if "cost" in values:
            run.usage = usage_of_cost(values["cost"])
        return run

    def _is_repeat(self, cells: dict[str, Any], columns: _Columns) -> bool:
        """Remember the row, and return whether it came before. Only a row with an id can tell."""
        id_column = columns.by_role.get("id")
        if id_column is None or id_column == columns.by_role.get("kind"):
            return False
        if cells[id_column] in (None, ""):
            return False
        key = hash(repr(cells))
        if self._seen.get(key):
            return True
        self._seen.put(key, True)
        return False

    def _outcome(self, values: list[Any]) -> tuple[Outcome, float | None]:
        """Return the outcome and score of the first verdict, since a `result` may be the answer."""
        if not values:
            return Outcome.SKIPPED, None
        for value in values:
            if isinstance(value, list | dict):
                continue
            verdict = _read_simple_verdict(value)
            if isinstance(verdict, Outcome):
                return verdict, None
            if verdict is not None and (verdict <= 1 or self._import_options.threshold is not None):
                return self._import_options.outcome_of(verdict), verdict
        shown = one_line(as_text(values[0]), 40)
        raise PassgridError(f"'{shown}' is not a verdict; see --outcome-column and --threshold")


def _no_outcomes(problem: NoHeader) -> PassgridError:
    return PassgridError(
        f"no column holds outcomes; the columns seen are {listing(problem.widest_line, 20)}",
        "Name it with --outcome-column. JSON must have one object on each line.",
    )


def _is_blank_or_total(kind: str) -> bool:
    key = name_key(kind)
    return not key or key in TOTAL_LABELS


def _steps(cell: Any) -> list[Step]:
    """Read a list of tool names or of step records, or text with anything between the names."""
    items = cell
    if isinstance(cell, str):
        text = cell.strip()
        items = parse_arguments(text) if text.startswith("[") else _TOOL_NAME.findall(text)
    if not isinstance(items, list):
        return []
    steps = []
    for item in items:
        if not isinstance(item, dict):
            record = {"tool": item}
        elif "name" in item:
            record = {"kind": StepKind.TOOL} | item
        else:
            record = item
        if step := step_from(record, 0):
            steps.append(step)
    return steps
