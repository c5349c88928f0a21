"""Read the monitor's runs from a growing table of outcomes."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from passgrid.core.analysis.importers.base import judge
from passgrid.core.analysis.importers.table_reader import TableReader, cell_text
from passgrid.core.analysis.importers.verdict_columns import (
    OTHER_NAMES,
    TASK_NAMES,
    TOTAL_LABELS,
    ColumnChoice,
    chosen_names,
    may_hold_verdicts,
    may_list_verdicts,
)
from passgrid.core.base.errors import PassgridError
from passgrid.core.base.regexes import lazy_regex
from passgrid.core.base.text import listing, name_key, one_line
from passgrid.core.base.units import AmbiguousNumber
from passgrid.core.input.chat.messages import parse_arguments
from passgrid.core.input.files.growing import GrowingRows, NoHeader
from passgrid.core.input.files.rows import BadRow, Row, Warn
from passgrid.core.input.settings.schema import ImportOptions
from passgrid.core.input.tasks import STANDARD_FIELDS
from passgrid.core.records.events import Outcome, Step, StepKind
from passgrid.core.records.steps import step_from
from passgrid.core.records.values import as_text
from passgrid.core.running.monitor.runs import ALL_RUNS, Recent, Run

# In a stream, an `id` names one run, and not a kind of task.
_KIND_NAMES = ["kind", "tasktype", "taskkind", "category"]
_KIND_NAMES += [name for name in TASK_NAMES if name != "id"]
_ROLE_NAMES = {
    "id": ["traceid", "requestid", "runid", "id"],
    "mode": ["mode", "failuremode"],
    "steps": ["steps", "tools", "toolcalls", "actions"],
    **{role: OTHER_NAMES[role] for role in ("reason", "duration", "cost")},
}
_INPUT_NAMES = (*STANDARD_FIELDS["input"], "userinput", "query", "messages")
# In a log, `answer` is what the agent said, and `target` may be anything.
_EXPECTED_NAMES = [name for name in STANDARD_FIELDS["expected"] if name not in ("answer", "target")]
_TOOL_NAME = lazy_regex(r"[\w./:-]*\w")
_MOST_LINES_NAMED = 5


class TableSource:
    """This source follows a table, and leaves out a bad row where a report would stop."""

    def __init__(
        self, path: Path | None, follow: bool, import_options: ImportOptions, warn: Warn
    ) -> None:
        """Open the table, or standard input if there is no path."""
        self.label = path.name if path else "standard input"
        self._path = path
        self._import_options = import_options
        self._warn = warn
        self._rows = GrowingRows(path, follow, self._count_known_columns, warn)
        self._table = TableReader(import_options)
        self._roles = lru_cache(maxsize=64)(self._find_roles)
        self._notes: set[str] = set()
        self._kinds_like_totals: set[str] = set()
        self._seen = Recent[bool]()
        self._left_out = 0

    @property
    def ended(self) -> bool:
        return self._rows.ended

    def read(self) -> list[Run] | None:
        try:
            rows = self._rows.read()
            return None if rows is None else self._runs(rows)
        except NoHeader as problem:
            raise _no_outcomes(problem).at(self._path or self.label) from None
        except PassgridError as error:
            raise error.at(self._path or self.label) from None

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
        """Count the known columns. Return 0 if the line cannot head a table of runs."""
        keys = tuple(map(name_key, names))
        roles = self._roles(keys)
        chosen = {name_key(name) for name in chosen_names(self._import_options)}
        if chosen:
            outcomes = len(chosen.intersection(keys))
            return outcomes + len(roles) if outcomes else 0
        # A plural such as "Results" may be a title, and a number may be a cell of a row.
        is_an_outcome = may_list_verdicts if roles else may_hold_verdicts
        outcomes = sum(is_an_outcome(key) and not key.isdigit() for key in keys)
        # Runs that have no usual name are known by their cells, if there are at least two.
        may_be_wide = "kind" in roles and sum(map(bool, keys)) >= len(roles) + 2
        return outcomes + len(roles) if outcomes or "steps" in roles or may_be_wide else 0

    def _find_roles(self, names: tuple[str, ...]) -> dict[str, str]:
        """Return which of these columns has each role."""
        name_of = {name_key(name): name for name in names}
        task_column = self._import_options.task_column
        usual = _ROLE_NAMES | {"kind": [name_key(task_column)] if task_column else _KIND_NAMES}
        present = {role: [key for key in keys if key in name_of] for role, keys in usual.items()}
        return {role: name_of[keys[0]] for role, keys in present.items() if keys}

    def _runs(self, rows: list[Row | BadRow]) -> list[Run]:
        # All the rows at hand have a say in the choice of columns before any is judged.
        self._table.read([row for row in rows if isinstance(row, Row) and not self._is_repeat(row)])
        choice = ColumnChoice()
        if self._table.rows:
            # Runs that have steps need no verdict, so none is guessed for them.
            has_steps = self._table.column(_ROLE_NAMES["steps"]) is not None
            choice = self._table.verdict_columns(may_guess=not has_steps)
        if choice.note:
            self._warn_once(choice.note)
        runs = []
        bad_rows = [row for row in rows if isinstance(row, BadRow)]
        for row in self._table.rows:
            try:
                runs += self._runs_in_row(row.value, choice)
            except PassgridError as error:
                bad_rows.append(BadRow(row.line, error.cause, error.remedy))
        for bad_row in sorted(bad_rows):
            self._leave_out(bad_row)
        return runs

    def _warn_once(self, note: str) -> None:
        if note not in self._notes:
            self._notes.add(note)
            self._warn(note)

    def _leave_out(self, row: BadRow) -> None:
        """Warn about the first few lines, and then about the 10th, the 100th and so on."""
        self._left_out += 1
        is_power_of_ten = str(self._left_out).rstrip("0") == "1"
        if self._left_out <= _MOST_LINES_NAMED:
            self._warn(f"Line {row.line:,} is left out: {row.as_error()}")
        elif is_power_of_ten:
            self._warn(
                f"{self._left_out:,} lines are left out so far. "
                f"The latest, line {row.line:,}: {row.cause}."
            )

    def _runs_in_row(self, row: dict[str, Any], choice: ColumnChoice) -> list[Run]:
        """Return the row's run, or its several runs if the table is wide."""
        values = {role: row[key] for role, key in self._roles(tuple(row)).items()}
        kind = one_line(cell_text(values.get("kind")), 80)
        runs = [
            Run(kind or ALL_RUNS, outcome, score=score)
            for outcome, score in self._verdicts(row, kind or ALL_RUNS, choice)
        ]
        if "kind" in values:
            self._check_is_no_total(kind, runs)
        elif task_column := self._import_options.task_column:
            raise PassgridError(f"it has no '{task_column}', only {self._names_in(row)}")
        for run in runs:
            if run.outcome is not Outcome.PASS:
                run.mode = as_text(values.get("mode"))
                run.reason = as_text(values.get("reason"))
            if run.outcome is Outcome.FAIL:
                run.input = _first_filled(row, _INPUT_NAMES)
                run.expected = as_text(_first_filled(row, _EXPECTED_NAMES))
                run.trace_id = cell_text(values.get("id"))
            if "steps" in values:
                run.steps = _steps(values["steps"])
        if len(runs) == 1:  # The cost and the time in a wide table's row are no single run's.
            self._measure(runs[0], row)
        return runs

    def _verdicts(
        self, row: dict[str, Any], kind: str, choice: ColumnChoice
    ) -> list[tuple[Outcome, float | None]]:
        if any(key in row for key in (*choice.columns, *choice.stand_ins)):
            return [judge(cell, self._import_options, kind) for cell in choice.cells(row)]
        roles = self._roles(tuple(row))
        if "steps" in roles and not chosen_names(self._import_options):
            return [(Outcome.SKIPPED, None)]
        # Among rows that have verdicts, a run that lacks one has broken down.
        if roles and self._table.column(choice.columns):
            return [(Outcome.ERROR, None)]
        raise PassgridError(
            f"none of {self._names_in(row)} is an outcome", "Name it with --outcome-column."
        )

    def _measure(self, run: Run, row: dict[str, Any]) -> None:
        """Give the run its cost and time. An ambiguous number must not cost the run's verdict."""
        try:
            run.usage = self._table.usage(row)
        except AmbiguousNumber as error:
            self._warn_once(f"Costs with an ambiguous comma are left out. {error.remedy}")
        try:
            run.duration = self._table.duration(row)
        except AmbiguousNumber as error:
            self._warn_once(f"Times with an ambiguous comma are left out. {error.remedy}")

    def _names_in(self, row: dict[str, Any]) -> str:
        return listing(self._table.columns.names[key] for key in row)

    def _check_is_no_total(self, kind: str, runs: list[Run]) -> None:
        """Tell a total by its blanks and fractions, since no row is known to be the last."""
        key = name_key(kind)
        if not key and all(run.outcome is Outcome.ERROR for run in runs):
            raise PassgridError("it has no verdict, and names no kind of task")
        if key in TOTAL_LABELS and key not in self._kinds_like_totals:
            if any(run.outcome is Outcome.ERROR or (run.score or 0) % 1 for run in runs):
                raise PassgridError("it is a total")
            self._kinds_like_totals.add(key)

    def _is_repeat(self, row: Row) -> bool:
        """Remember the row, and return whether it came before. Only a row with an id can tell."""
        roles = self._roles(tuple(row.value))
        id_column = roles.get("id")
        if id_column in (None, roles.get("kind")) or row.value[id_column] in (None, ""):
            return False
        key = hash(repr(row.value))
        if self._seen.get(key):
            return True
        self._seen.put(key, True)
        return False


def _no_outcomes(problem: NoHeader) -> PassgridError:
    return PassgridError(
        f"no column holds outcomes; the columns seen are {listing(problem.widest_line, 20)}",
        "Name it with --outcome-column. JSON must have one object on each line.",
    )


def _first_filled(row: dict[str, Any], names: Sequence[str]) -> Any:
    return next((row[name] for name in names if row.get(name) not in (None, "")), None)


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
