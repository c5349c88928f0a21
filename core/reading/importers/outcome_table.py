"""A table of outcomes: a row for each trial, or a row for each task and a column for each run."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from passgrid.core.base.errors import PassgridError, suggest
from passgrid.core.base.text import listing, name_key, natural_key, one_line
from passgrid.core.input.files.problems import Broken
from passgrid.core.input.files.row import Row
from passgrid.core.input.files.whole import read_rows
from passgrid.core.reading.importers.base import Batch, moment, read_verdict, timed
from passgrid.core.vocabulary.events import NO_USAGE, Case, Outcome, Usage
from passgrid.core.vocabulary.steps import amount, usage_from
from passgrid.core.vocabulary.values import as_text

# The usual names of each column, as `name_key` spells them. The first that a table has wins.
TASK_NAMES = (
    "task taskid taskname instanceid sampleid test testid testname case caseid questionid id name"
)
_ATTEMPT_NAMES = "attempt epoch trial run repeat round iteration rep runid seed"
VERDICT_NAMES = (
    "passed pass success outcome result verdict correct iscorrect resolved isresolved solved"
)
# A status of "success" may only mean that the trial ran, so it does not outrank a score.
SCORE_NAMES = "reward score status ok"
_OTHER_NAMES = {
    "condition": "condition variant model agent",
    "started": "startedat starttime started start timestamp createdat date",
    "ended": "endedat finishedat endtime ended end",
    "duration": "duration seconds durations",
    "cost": "cost costusd",
    "reason": "reason error message",
    "input": "input prompt question",
    "expected": "expected target",
    "answer": "answer output",
}
_RUN_COLUMN = re.compile(
    r"(run|attempt|trial|epoch|round|seed|repeat|rep|try|r|a|t|result|outcome|passed)?\d+"
)
TOTAL_LABELS = {"total", "totals", "grandtotal", "sum", "mean", "average"}


class NotATable(PassgridError):
    """Nothing in the file looks like a column of tasks or of outcomes."""


class _Table(NamedTuple):
    rows: list[Row]  # Each maps the `name_key` of a column to its cell.
    columns: dict[str, str]  # From that key to the name as it was written.

    def column(self, usual_names: str, chosen: str | None = None) -> str | None:
        """Return the key of the column that the user chose, or else of the first usual one."""
        if chosen:
            return name_key(chosen)
        return next((key for key in usual_names.split() if key in self.columns), None)

    def verdicts(self, key: str) -> list[Outcome | float | None]:
        return [read_verdict(row.value.get(key)) for row in self.rows]

    def describe(self) -> str:
        return f"The columns are {listing(self.columns.values(), 20)}."


class _Trial(NamedTuple):
    line: int
    case: Case
    verdict: Any  # The cell, as yet unread.


def read(batch: Batch) -> None:
    options = batch.import_options
    chosen_outcome = options.outcome_column or options.scorer
    table = _read_table(batch, [options.task_column, chosen_outcome])
    for name in (options.task_column, options.attempt_column, chosen_outcome):
        if name and name_key(name) not in table.columns:
            remedy = suggest(name, table.columns.values()) + table.describe()
            raise PassgridError(f"it has no column '{name}'", remedy)

    task = table.column(TASK_NAMES, options.task_column)
    outcome = name_key(chosen_outcome) if chosen_outcome else _outcome_column(table)
    runs = [] if outcome else _run_columns(table, task)
    if len(table.columns) < 2 or not (task or outcome or runs):
        raise NotATable("it is not a table of outcomes")
    if not outcome and not runs:
        remedy = f"Name it with --outcome-column. {table.describe()}"
        raise NotATable("no column holds outcomes", remedy)
    first_column = next(iter(table.columns))
    if not task and runs and first_column not in runs:
        task = first_column
    if not task:
        remedy = f"Name it with --task-column. {table.describe()}"
        raise NotATable("no column names the task", remedy)

    batch.tool = "a table"
    _drop_total(batch, table, task)
    if outcome:
        _add_trials(batch, _long_trials(batch, table, task, outcome))
    else:
        _add_trials(batch, _wide_trials(table, task, runs))


def task_id(cell: object) -> str:
    """Normalise an id, or two spellings that look the same would silently be two tasks."""
    return unicodedata.normalize("NFC", as_text(cell)).replace("\xa0", " ").strip()


def usage_of_cost(cell: object) -> Usage:
    """Read a cost as people write it, such as `$0.25` or `0,25`."""
    cost = as_text(cell).strip().lstrip("$").replace(",", ".")
    if not cost:
        return NO_USAGE
    return usage_from({"cost": cost})


def seconds_in(cell: object) -> float | None:
    """Read a duration, which may have a decimal comma."""
    if isinstance(cell, str):
        cell = cell.replace(",", ".")
    return amount(cell)


def _read_table(batch: Batch, chosen_names: list[str | None]) -> _Table:
    usual = f"{TASK_NAMES} {_ATTEMPT_NAMES} {VERDICT_NAMES} {SCORE_NAMES}".split()
    # Words such as "pass" are also values, and would make a row of a wide table look like a header.
    known = {key for key in usual if read_verdict(key) is None}
    known |= {name_key(name) for name in chosen_names if name}
    try:
        rows = read_rows(batch.path, known, batch.warn)
    except PassgridError as error:
        # In a folder of results, some other JSON file is no reason to give up on the rest.
        if batch.path.suffix == ".json" and "JSON" not in error.cause:
            raise NotATable(error.cause, error.remedy, line=error.line) from None
        raise Broken(error.cause, error.remedy, line=error.line) from None
    table = _Table([], {})
    for row in rows:
        if not isinstance(row.value, dict):
            continue
        cells = {}
        for name, cell in row.value.items():
            key = name_key(name)
            cells[key] = cell
            table.columns[key] = name
        table.rows.append(Row(row.line, cells))
    return table


def _outcome_column(table: _Table) -> str | None:
    for names in (VERDICT_NAMES, SCORE_NAMES):
        passes_by_column = {}
        for key in names.split():
            if key not in table.columns:
                continue
            verdicts = table.verdicts(key)
            if _mostly_readable(verdicts):
                passes_by_column[key] = tuple(verdict in (Outcome.PASS, 1) for verdict in verdicts)
        if len(set(passes_by_column.values())) > 1:
            choices = listing(table.columns[key] for key in passes_by_column)
            raise PassgridError(
                f"several columns could be the outcome: {choices}", "Choose with --outcome-column."
            )
        if passes_by_column:
            return next(iter(passes_by_column))
    return None


def _mostly_readable(verdicts: list[Outcome | float | None]) -> bool:
    """A `result` may be the agent's answer, and a `status` may only say "completed"."""
    filled = [verdict for verdict in verdicts if verdict is not Outcome.ERROR]
    return filled.count(None) <= len(filled) / 2


def _run_columns(table: _Table, task: str | None) -> list[str]:
    """Return the columns of a wide table: the numbered ones, else those with only verdicts."""
    keys = [key for key in table.columns if key != task]
    numbered = [key for key in keys if _RUN_COLUMN.fullmatch(key)]
    if numbered:
        return numbered
    of_verdicts = []
    for key in keys:
        verdicts = set(table.verdicts(key))
        if verdicts <= {*Outcome, 0, 1} and verdicts != {Outcome.ERROR}:
            of_verdicts.append(key)
    return of_verdicts if len(of_verdicts) > 1 else []


def _drop_total(batch: Batch, table: _Table, task: str) -> None:
    if len(table.rows) > 1 and name_key(as_text(table.rows[-1].value.get(task))) in TOTAL_LABELS:
        total = table.rows.pop()
        batch.warnings.append(
            f"Line {total.line} of {batch.path.name} is a total, and is left out."
        )


def _add_trials(batch: Batch, trials: Iterator[_Trial]) -> None:
    for trial in trials:
        try:
            if not trial.case.task:
                raise PassgridError("this row names no task", "Fill it in, or remove the row.")
            batch.add(batch.scored(trial.case, trial.verdict))
        except PassgridError as error:
            raise error.at(batch.path, trial.line) from None


def _wide_trials(table: _Table, task: str, runs: Sequence[str]) -> Iterator[_Trial]:
    attempts: Counter[str] = Counter()  # A task on a second row goes on counting.
    for row in table.rows:
        name = task_id(row.value.get(task))
        for key in runs:
            case = Case(name, Outcome.ERROR, attempt=attempts[name])
            attempts[name] += 1
            yield _Trial(row.line, case, row.value.get(key))


def _long_trials(batch: Batch, table: _Table, task: str, outcome: str) -> Iterator[_Trial]:
    attempt = table.column(_ATTEMPT_NAMES, batch.import_options.attempt_column)
    other_columns = {role: table.column(names) for role, names in _OTHER_NAMES.items()}
    labels = [as_text(row.value.get(attempt)).strip() for row in table.rows]
    number_of = _attempt_numbers(labels)
    line_of_trial: dict[tuple[str, str, str], int] = {}
    for row, label in zip(table.rows, labels, strict=True):
        name = task_id(row.value.get(task))
        texts = {role: as_text(row.value.get(key)).strip() for role, key in other_columns.items()}
        if number_of:
            first_line = line_of_trial.setdefault((name, texts["condition"], label), row.line)
            if first_line != row.line:
                raise PassgridError(
                    f"attempt {one_line(label)} of '{one_line(name)}' is also on line {first_line}",
                    "Remove one, or choose the columns with --task-column and --attempt-column.",
                    line=row.line,
                )
        elif texts["started"] and moment(texts["started"]) is None:
            batch.warn(
                f"The times in {batch.path.name} are not ISO 8601, so attempts are in row order."
            )
        yield _Trial(row.line, _case(name, number_of.get(label), texts), row.value.get(outcome))


def _attempt_numbers(labels: list[str]) -> dict[str, int]:
    """Number the attempts' labels. Return nothing if they cannot order the attempts."""
    distinct = set(labels)
    if len(distinct) < 2 or "" in distinct:
        return {}
    return {label: number for number, label in enumerate(sorted(distinct, key=natural_key))}


def _case(name: str, attempt: int | None, texts: dict[str, str]) -> Case:
    case = Case(
        name,
        Outcome.ERROR,
        condition=texts["condition"],
        attempt=attempt,
        usage=usage_of_cost(texts["cost"]),
        reason=texts["reason"],
        input=texts["input"],
        expected=texts["expected"] or None,
        answer=texts["answer"] or None,
    )
    case = timed(case, texts["started"], texts["ended"])
    return replace(case, duration=seconds_in(texts["duration"]) or case.duration)
