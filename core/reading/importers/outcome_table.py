"""A table of outcomes: a row for each trial, or a row for each task and a column for each run."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from passgrid.core.base.errors import PassgridError, suggest
from passgrid.core.base.text import listing, name_key, natural_key, one_line
from passgrid.core.input.files import Row, read_rows
from passgrid.core.input.files.json_stream import Broken
from passgrid.core.reading.importers.base import Batch, moment, read_verdict, timed
from passgrid.core.vocabulary.events import Case, Outcome
from passgrid.core.vocabulary.steps import amount, usage_from
from passgrid.core.vocabulary.values import as_text

TASK_NAMES = (
    "task taskid taskname instanceid sampleid test testid testname case caseid questionid id name"
)
_ATTEMPT = "attempt epoch trial run repeat round iteration rep runid seed"
VERDICT_NAMES = (
    "passed pass success outcome result verdict correct iscorrect resolved isresolved solved"
)
# A status of "success" may only mean that the trial ran, so it does not outrank a score.
SCORE_NAMES = "reward score status ok"
_OTHERS = {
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
SUMS = {"total", "totals", "grandtotal", "sum", "mean", "average"}


class NotATable(PassgridError):
    """Nothing in the file looks like a column of tasks or of outcomes."""


def read(batch: Batch) -> None:
    chosen = batch.import_options
    batch.import_options = chosen = chosen._replace(
        outcome_column=chosen.outcome_column or chosen.scorer
    )
    named = [name_key(name) for name in (chosen.task_column, chosen.outcome_column) if name]
    # Words such as "pass" are also values, and would make a row of a wide table look like a header.
    usual = f"{TASK_NAMES} {_ATTEMPT} {VERDICT_NAMES} {SCORE_NAMES}".split()
    known = {*(key for key in usual if read_verdict(key) is None), *named}
    try:
        rows = read_rows(batch.path, known)
    except PassgridError as error:
        # In a folder of results, some other JSON file is no reason to give up on the rest.
        kind = NotATable if batch.path.suffix == ".json" and "JSON" not in error.cause else Broken
        raise kind(error.cause, error.remedy, line=error.line) from None
    rows = [row for row in rows if isinstance(row.value, dict)]
    columns = {name_key(name): name for row in rows for name in row.value}
    rows = [row._replace(value={name_key(k): v for k, v in row.value.items()}) for row in rows]
    seen = f"The columns are {listing(columns.values(), 20)}."
    for flag in ("task", "attempt", "outcome"):
        if (name := getattr(chosen, f"{flag}_column")) and name_key(name) not in columns:
            raise PassgridError(
                f"it has no column '{name}'", suggest(name, columns.values()) + seen
            )
    task = _column(chosen.task_column, TASK_NAMES, columns)
    outcome = _outcome_column(batch, rows, columns)
    runs = [] if outcome else _run_columns(rows, [key for key in columns if key != task])
    if len(columns) < 2 or not (task or outcome or runs):
        raise NotATable("it is not a table of outcomes")
    if not (outcome or runs):
        raise NotATable("no column holds outcomes", f"Name it with --outcome-column. {seen}")
    if not (
        task := task or (next(iter(columns)) if runs and next(iter(columns)) not in runs else None)
    ):
        raise NotATable("no column names the task", f"Name it with --task-column. {seen}")
    batch.tool = "a table"
    if len(rows) > 1 and name_key(as_text(rows[-1].value.get(task))) in SUMS:
        batch.warnings.append(
            f"Line {rows.pop().line} of {batch.path.name} is a total, and is left out."
        )
    for line, case, value in (
        _long(batch, rows, columns, task, outcome) if outcome else _wide(rows, task, runs)
    ):
        try:
            if not case.task:
                raise PassgridError("this row names no task", "Fill it in, or remove the row.")
            batch.add(batch.scored(case, value))
        except PassgridError as error:
            raise error.at(batch.path, line) from None


def task_id(cell: object) -> str:
    """Ids that look the same are the same, or one task would silently become two."""
    return unicodedata.normalize("NFC", as_text(cell)).replace("\xa0", " ").strip()


def _column(chosen: str | None, usual: str, columns: dict[str, str]) -> str | None:
    return (
        name_key(chosen) if chosen else next((key for key in usual.split() if key in columns), None)
    )


def _outcome_column(batch: Batch, rows: list[Row], columns: dict[str, str]) -> str | None:
    if batch.import_options.outcome_column:
        return name_key(batch.import_options.outcome_column)
    for names in (VERDICT_NAMES, SCORE_NAMES):
        read = {
            key: [read_verdict(row.value.get(key)) for row in rows]
            for key in names.split()
            if key in columns
        }
        # A `result` may be the agent's answer, and a `status` may only say "completed".
        fitting = [
            key
            for key, values in read.items()
            if 2 * sum(v not in (None, Outcome.ERROR) for v in values)
            >= sum(v is not Outcome.ERROR for v in values)
        ]
        passes = {tuple(value in (Outcome.PASS, 1) for value in read[key]) for key in fitting}
        if len(passes) > 1:
            options = listing(columns[key] for key in fitting)
            raise PassgridError(
                f"several columns could be the outcome: {options}", "Choose with --outcome-column."
            )
        if fitting:
            return fitting[0]
    return None


def _run_columns(rows: list[Row], keys: list[str]) -> list[str]:
    if numbered := [key for key in keys if _RUN_COLUMN.fullmatch(key)]:
        return numbered

    def only_verdicts(key: str) -> bool:
        values = {read_verdict(row.value.get(key)) for row in rows}
        return values <= {*Outcome, 0, 1} and values != {Outcome.ERROR}

    found = [key for key in keys if only_verdicts(key)]
    return found if len(found) > 1 else []


def _wide(rows: list[Row], task: str, runs: Sequence[str]) -> Iterator[tuple[int, Case, Any]]:
    earlier: dict[str, int] = {}
    for row in rows:
        name = task_id(row.value.get(task))
        first = earlier[name] = earlier.get(name, -len(runs)) + len(runs)
        for number, key in enumerate(runs):
            yield row.line, Case(name, Outcome.ERROR, attempt=first + number), row.value.get(key)


def _long(
    batch: Batch, rows: list[Row], columns: dict[str, str], task: str, outcome: str
) -> Iterator[tuple[int, Case, Any]]:
    attempt = _column(batch.import_options.attempt_column, _ATTEMPT, columns)
    other = {role: _column(None, names, columns) for role, names in _OTHERS.items()}
    labels = sorted({as_text(row.value.get(attempt)).strip() for row in rows}, key=natural_key)
    numbers = (
        {label: number for number, label in enumerate(labels)}
        if len(labels) > 1 and "" not in labels
        else {}
    )
    first_seen: dict[tuple[str, str, str], int] = {}
    for line, cells, _ in rows:
        text = {role: as_text(cells.get(key)).strip() for role, key in other.items()}
        name, label = task_id(cells.get(task)), as_text(cells.get(attempt)).strip()
        if (
            numbers
            and (first := first_seen.setdefault((name, text["condition"], label), line)) != line
        ):
            raise PassgridError(
                f"attempt {one_line(label)} of '{one_line(name)}' is also on line {first}",
                "Remove one, or choose the columns with --task-column and --attempt-column.",
                line=line,
            )
        case = Case(
            name,
            Outcome.ERROR,
            condition=text["condition"],
            attempt=numbers.get(label),
            usage=usage_from({"cost": text["cost"].lstrip("$").replace(",", ".")}),
            reason=text["reason"],
            input=text["input"],
            expected=text["expected"] or None,
            answer=text["answer"] or None,
        )
        case = timed(case, text["started"], text["ended"])
        if (
            text["started"]
            and not numbers
            and moment(text["started"]) is None
            and not batch.warnings
        ):
            batch.warnings.append(
                f"The times in {batch.path.name} are not ISO 8601, so attempts are in row order."
            )
        yield (
            line,
            replace(case, duration=amount(text["duration"].replace(",", ".")) or case.duration),
            cells.get(outcome),
        )
