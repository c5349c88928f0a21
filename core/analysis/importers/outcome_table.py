"""Read a table that has a row for each trial, or a row for each task and a column for each run."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from passgrid.core.analysis.importers import lm_eval
from passgrid.core.analysis.importers.base import EMPTY_CELL, Batch, moment, read_verdict
from passgrid.core.analysis.importers.conditions import POOLED, describe
from passgrid.core.analysis.importers.table_reader import TableReader, cell_text
from passgrid.core.analysis.importers.verdict_columns import (
    AGENT_NAMES,
    ATTEMPT_NAMES,
    OTHER_NAMES,
    OUTCOME_NAMES,
    TASK_NAMES,
    TOTAL_LABELS,
    ColumnChoice,
    chosen_names,
    has_a_role,
    names_a_setting,
    names_an_agent,
)
from passgrid.core.base.errors import PassgridError, suggest
from passgrid.core.base.text import listing, name_key, natural_key, one_line
from passgrid.core.input.files.decoding import format_suffix
from passgrid.core.input.files.rows import Broken, Row
from passgrid.core.input.files.whole import read_rows
from passgrid.core.input.settings.schema import ImportOptions
from passgrid.core.records.events import DEFAULT_CONDITION, Case, Outcome
from passgrid.core.records.values import as_text

_EARLIEST_TIME = 1e9  # A smaller number is a spreadsheet's day, and no count of seconds.
_COMMIT_NAMES = ["commit", "gitcommit", "commitsha", "commithash", "sha", "gitsha", "revision"]


class NotATable(PassgridError):
    """Nothing in the file looks like a column of tasks or of outcomes."""


class NoSuchColumn(NotATable):
    """The table lacks a column that the user named. Another in its folder may have it."""


class _AgentColumns(NamedTuple):
    """These columns say which agent produced a row."""

    names: list[str]
    settings: list[str]

    @classmethod
    def of(
        cls, table: TableReader, tasks: list[str], claimed: Iterable[str | None]
    ) -> _AgentColumns:
        taken = set(claimed)
        keys = [key for key in table.columns.names if key not in taken]
        agents = [key for key in AGENT_NAMES if key in keys]
        # A setting is shared by the tasks. With more values than that, it is a task's own text.
        most_values = max(Counter(tasks).values())
        settings = [
            key
            for key in keys
            if key not in agents
            and names_a_setting(key)
            and len(set(table.texts(key))) <= most_values
        ]
        return cls(agents[:1], agents[1:] + settings)

    def condition(self, row: dict[str, Any], has_verdict: bool, heading: str | None = None) -> str:
        """Describe a row's agent. `heading` is that of a wide table's column, if it names one."""
        names = [cell_text(row.get(key)) for key in self.names]
        settings = {key: cell_text(row.get(key)) for key in self.settings}
        if heading:
            names.append(heading)
        if has_verdict:
            # Here a blank is a choice, as in a column that only marks the new variant.
            return describe(" ".join(name or DEFAULT_CONDITION for name in names), **settings)
        # A run that broke early may not have got as far as saying what it was.
        known = {key: value for key, value in settings.items() if value}
        return describe(" ".join(filter(None, names)), **known)


class _ColumnRoles(NamedTuple):
    """Each role has the key of the column that plays it."""

    task: str
    verdicts: ColumnChoice
    attempt: str | None
    agent: _AgentColumns
    others: dict[str, str | None]  # The roles are those of `OTHER_NAMES`.


class _UnjudgedCase(NamedTuple):
    line: int
    case: Case
    verdict: Any  # The cell is as yet unread.


def read(batch: Batch) -> None:
    rows = _read_rows(batch)
    batch.tool = "a table"
    options = batch.import_options
    if rows and lm_eval.recognises(rows[0].value):
        options = lm_eval.prepare(batch, rows[0].value)
    _drop_totals(batch, rows, options)
    table = TableReader(options)
    table.read(rows)
    roles = _column_roles(table, options)
    if roles.verdicts.note:
        batch.warnings.append(roles.verdicts.note)
    batch.may_be_a_log = roles.verdicts.is_a_status
    if len(roles.verdicts.columns) == 1:
        trials = list(_long_trials(batch, table, roles))
        if not options.condition_column:
            _note_overlooked_column(batch, table, roles, trials)
    else:
        trials = list(_wide_trials(table, roles))
    for trial in trials:
        try:
            if not trial.case.task:
                raise PassgridError("this row names no task", "Fill it in, or remove the row.")
            batch.add(batch.scored(trial.case, trial.verdict))
        except PassgridError as error:
            raise error.at(batch.path, trial.line) from None


def _read_rows(batch: Batch) -> list[Row]:
    options = batch.import_options
    usual = [*TASK_NAMES, *ATTEMPT_NAMES, *OUTCOME_NAMES, "docid"]
    # Words such as "pass" are also values, and would make a row of a wide table look like a header.
    known = {key for key in usual if read_verdict(key) is None}
    known |= {name_key(name) for name in [options.task_column, *chosen_names(options)] if name}
    try:
        rows = read_rows(batch.path, known, batch.warn)
    except PassgridError as error:
        # In a folder of results, some other JSON file is no reason to give up on the rest.
        if format_suffix(batch.path) == ".json" and "JSON" not in error.cause:
            raise NotATable(error.cause, error.remedy, line=error.line) from None
        raise Broken(error.cause, error.remedy, line=error.line) from None
    if not rows and format_suffix(batch.path) != ".json":
        raise Broken("it has no rows", "Check that its run got that far.")
    return [row for row in rows if isinstance(row.value, dict)]


def _drop_totals(batch: Batch, rows: list[Row], options: ImportOptions) -> None:
    """Remove the last rows if they sum up the others. A task of such a name has other rows too."""
    task_keys = [name_key(options.task_column)] if options.task_column else TASK_NAMES

    def label(row: Row) -> str:
        cells = {name_key(name): cell for name, cell in row.value.items()}
        key = next((key for key in [*task_keys, *cells] if key in cells), "")
        return name_key(as_text(cells.get(key)))

    while len(rows) > 1 and (last := label(rows[-1])) in TOTAL_LABELS:
        if any(label(row) == last for row in rows[:-1]):
            return
        total = rows.pop()
        batch.warn(f"Line {total.line} of {batch.path.name} is a total, and is left out.")


def _column_roles(table: TableReader, options: ImportOptions) -> _ColumnRoles:
    names = table.columns.names
    verdicts = table.verdict_columns()
    found = f"The columns are {listing(names.values(), 20)}."
    agent_names = []
    if options.condition_column and options.condition_column != POOLED:
        agent_names = options.condition_column.split(",")
    asked = [options.task_column, options.attempt_column, *agent_names]
    asked += [name for name in chosen_names(options) if name_key(name) in verdicts.columns]
    for name in asked:
        if name and name_key(name) not in names:
            remedy = suggest(name, names.values()) + found
            raise NoSuchColumn(f"it has no column '{name}'", remedy)

    task = table.column(TASK_NAMES, options.task_column)
    if len(names) < 2 or not (task or verdicts.columns):
        raise NotATable("it is not a table of outcomes")
    if not verdicts.columns:
        remedy = f"Name it with --outcome-column. {found}"
        raise NotATable("no column holds outcomes", remedy)
    if not task and len(verdicts.columns) > 1:
        task = next((key for key in names if not has_a_role(key)), None)
    if not task or (task in verdicts.columns and not options.task_column):
        remedy = f"Name it with --task-column. {found}"
        raise NotATable("no column names the task", remedy)

    attempt = table.column(ATTEMPT_NAMES, options.attempt_column)
    agent = _AgentColumns([name_key(name) for name in agent_names], [])
    if not options.condition_column:
        agent = _AgentColumns.of(table, table.texts(task), [task, attempt, *verdicts.columns])
    if attempt in agent.names:
        attempt = None
    others = {role: table.column(usual) for role, usual in OTHER_NAMES.items()}
    if others["suite"] in (task, attempt, *agent.names):
        others["suite"] = None
    return _ColumnRoles(task, verdicts, attempt, agent, others)


def _wide_trials(table: TableReader, roles: _ColumnRoles) -> Iterator[_UnjudgedCase]:
    keys = roles.verdicts.columns
    columns_are_agents = any(map(names_an_agent, keys))
    attempts: Counter[tuple[str, str, str]] = Counter()  # A second row goes on counting.
    for row in table.rows:
        task = cell_text(row.value.get(roles.task))
        suite = cell_text(row.value.get(roles.others["suite"]))
        for key in keys:
            heading = table.columns.names[key] if columns_are_agents else None
            condition = roles.agent.condition(row.value, has_verdict=True, heading=heading)
            cell = row.value.get(key)
            case = Case(
                task,
                Outcome.ERROR,
                condition=condition,
                attempt=attempts[task, suite, condition],
                reason="" if as_text(cell).strip(" -–—") else EMPTY_CELL,
                fields=_fields(suite),
            )
            attempts[task, suite, condition] += 1
            yield _UnjudgedCase(row.line, case, cell)


def _long_trials(batch: Batch, table: TableReader, roles: _ColumnRoles) -> Iterator[_UnjudgedCase]:
    labels = table.texts(roles.attempt)
    number_of = _attempt_numbers(labels)
    line_of_trial: dict[tuple[str, str, str, str], int] = {}
    commit_column = table.column(_COMMIT_NAMES) if batch.may_span_campaigns else None
    needs_dates = batch.may_span_campaigns and not commit_column
    needs_dates = needs_dates and len(set(table.texts(roles.task))) < len(table.rows)
    for row, label in zip(table.rows, labels, strict=True):
        commit = cell_text(row.value.get(commit_column))
        task = cell_text(row.value.get(roles.task))
        texts = {role: as_text(row.value.get(key)).strip() for role, key in roles.others.items()}
        (verdict,) = roles.verdicts.cells(row.value)
        condition = roles.agent.condition(row.value, read_verdict(verdict) is not Outcome.ERROR)
        started = moment(texts["started"]) if texts["started"] else None
        if needs_dates and texts["started"] and (started or 0) < _EARLIEST_TIME:
            raise PassgridError(
                f"'{one_line(texts['started'], 40)}' is no ISO 8601 time, so the table's campaigns "
                "cannot be told apart",
                "Write it as 2026-03-14 or 2026-03-14T09:30, or add a commit column.",
                line=row.line,
            )
        if number_of and not batch.may_span_campaigns:  # Each campaign has an attempt 1.
            trial = (task, texts["suite"], condition, label)
            first_line = line_of_trial.setdefault(trial, row.line)
            if first_line != row.line:
                raise PassgridError(
                    f"attempt {one_line(label)} of '{one_line(task)}' is also on line {first_line}",
                    "Remove one, or choose the columns with --task-column, --attempt-column and "
                    "--condition-column.",
                    line=row.line,
                )
        elif texts["started"] and started is None:
            batch.warn(
                f"The times in {batch.path.name} are not ISO 8601, so attempts are in row order."
            )
        try:
            usage = table.usage(row.value)
            duration = table.duration(row.value)
        except PassgridError as error:
            raise error.at(batch.path, row.line) from None
        case = Case(
            task,
            Outcome.ERROR,
            condition=condition,
            attempt=number_of.get(label),
            usage=usage,
            duration=duration,
            started=started,
            reason=texts["reason"],
            input=texts["input"],
            expected=texts["expected"] or None,
            fields=_fields(texts["suite"]) | ({"commit": commit} if commit else {}),
            answer=texts["answer"] or None,
            quarantined=read_verdict(texts["quarantined"]) in (Outcome.PASS, 1),
        )
        yield _UnjudgedCase(row.line, case, verdict)


def _note_overlooked_column(
    batch: Batch, table: TableReader, roles: _ColumnRoles, trials: list[_UnjudgedCase]
) -> None:
    agent = roles.agent
    used = {roles.task, roles.attempt, *roles.verdicts.columns, *agent.names, *agent.settings}
    used |= {key for role, key in roles.others.items() if role != "input"}
    groups: list[object] = [
        (trial.case.task, trial.case.fields.get("suite"), trial.case.condition) for trial in trials
    ]
    key = _overlooked_column(table, groups, [key for key in table.columns.names if key not in used])
    if key is not None:
        values = listing(dict.fromkeys(table.texts(key)), 3)
        batch.warnings.append(
            f"Rows that differ in {table.columns.listed([key])} ({values}) are counted as attempts "
            "of one task. --condition-column or --task-column tells them apart."
        )


def _overlooked_column(table: TableReader, groups: list[object], keys: list[str]) -> str | None:
    """Return a column that may show that the rows of one group are not attempts after all."""
    sizes = Counter(groups)
    if len(sizes) == len(groups):
        return None
    for key in keys:
        texts = table.texts(key)
        values: defaultdict[object, set[str]] = defaultdict(set)
        for group, text in zip(groups, texts, strict=True):
            values[group].add(text)
        if all(len(each) == 1 for each in values.values()):
            continue
        # An `id` or a `name` may be that of a run, and so differ between attempts.
        if names_a_setting(key) or (key in TASK_NAMES and key not in ("id", "name")):
            return key
        # Every task has the same few labels, as it would if they were agents.
        labels = set(texts)
        is_crossed = len(values) > 1 and all(each == labels for each in values.values())
        if is_crossed and all(read_verdict(text) is None and not moment(text) for text in labels):
            return key
    return None


def _attempt_numbers(labels: list[str]) -> dict[str, int]:
    """Number the attempts' labels. Return nothing if they cannot order the attempts."""
    distinct = set(labels)
    if len(distinct) < 2 or "" in distinct:
        return {}
    return {label: number for number, label in enumerate(sorted(distinct, key=natural_key))}


def _fields(suite: str) -> dict[str, Any]:
    return {"suite": suite} if suite else {}
