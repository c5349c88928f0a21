"""Read a campaign's tasks from a task file or from Python values."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from passgrid.core.base.errors import PassgridError
from passgrid.core.base.text import name_key
from passgrid.core.input import placeholders
from passgrid.core.input.datasets.choices import find_choices
from passgrid.core.input.datasets.columns import Sheet, find_columns
from passgrid.core.input.datasets.promptfoo import (
    read_test_cases,
    rows_of_config,
    with_variables_expanded,
)
from passgrid.core.input.files.rows import Row
from passgrid.core.input.settings.schema import Settings
from passgrid.core.input.tasks import build_tasks, rows_from, rows_in
from passgrid.core.records.events import Task
from passgrid.core.records.values import as_text

# Like the standard fields' names, these show that a line is a header, or an object a task.
_TELLING_COLUMNS = (
    *("problem", "ideal", "finalanswer", "answerkey", "outputs"),
    *("expectedcalls", "forbiddencalls"),
)


class Suite(NamedTuple):
    tasks: list[Task]
    notes: tuple[str, ...] = ()  # These say which choices were made in reading the tasks.
    lines: dict[str, int] = {}  # noqa: RUF012 (where each task is in its file, by its id)


def read_suite(path: Path, settings: Settings) -> Suite:
    chosen = [name for name in (settings.input_column, settings.expected_column) if name]
    try:
        rows = _task_rows(path, [*_agents_placeholders(settings), *chosen])
        return _suite_of(rows, settings, "line", path.parent)
    except PassgridError as error:
        raise error.at(path) from None


def count_tasks(path: Path) -> int:
    """Count a file's tasks. This needs none of the options that say what its columns mean."""
    try:
        return len(build_tasks(_task_rows(path, []), "line"))
    except PassgridError as error:
        raise error.at(path) from None


def _task_rows(path: Path, named_columns: list[str]) -> list[Row]:
    wanted = [*named_columns, *_TELLING_COLUMNS]
    rows = rows_of_config(path, [name_key(name) for name in wanted]) or rows_in(path, wanted)
    return with_variables_expanded(rows)


def suite_from(values: Iterable[object], settings: Settings) -> Suite:
    return _suite_of(rows_from(values), settings, "item", Path(settings.folder))


def _suite_of(rows: list[Row], settings: Settings, row_noun: str, folder: Path) -> Suite:
    records = {place: row.value for place, row in enumerate(rows) if isinstance(row.value, dict)}
    sheet = Sheet(list(records.values()), _all_placeholders(settings))
    read_test_cases(sheet, settings, folder)
    find_columns(sheet, settings.input_column, settings.expected_column)
    choices = find_choices(sheet, settings.choice_key)
    tasks = build_tasks(rows, row_noun)
    for place, options in zip(records, choices, strict=True):
        if options:
            tasks[place] = replace(tasks[place], choices=options)
    lines = {task.id: row.line for task, row in zip(tasks, rows, strict=True)}
    return Suite(tasks, tuple(sheet.notes), lines)


def _agents_placeholders(settings: Settings) -> set[str]:
    texts = [settings.template or ""]
    for agent in settings.agents().values():
        texts += [*agent.command, agent.prompt, agent.system, agent.url or "", str(agent.body)]
    return set(placeholders.names_in(texts)) - {"attempt", "seed", "dir"}


def _all_placeholders(settings: Settings) -> set[str]:
    hooks = [as_text(hook) for hook in (settings.setup, settings.teardown)]
    names = [*_agents_placeholders(settings), *placeholders.names_in(hooks)]
    return {name_key(name) for name in names}
