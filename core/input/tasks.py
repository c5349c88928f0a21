"""Read tasks by their standard fields, from a file, a folder or Python values."""

from __future__ import annotations

import random
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from passgrid.core.base.errors import PassgridError, os_cause
from passgrid.core.base.text import listing, name_key, natural_key, one_line, storable
from passgrid.core.base.units import parse_duration
from passgrid.core.input.files.decoding import read_text
from passgrid.core.input.files.harbor_tasks import fields_of_harbor_task, harbor_tasks_in
from passgrid.core.input.files.rows import Row
from passgrid.core.input.files.whole import read_rows
from passgrid.core.records.events import Task
from passgrid.core.records.values import as_text, to_json_data

# Where a row has several of a field's names, the first wins and the rest are ordinary fields.
STANDARD_FIELDS = {
    "id": ("id", "taskid", "name"),
    "input": ("input", "prompt", "question"),
    "expected": (
        "expected",
        "expectedoutput",
        "expectedanswer",
        "target",
        "answer",
        "correctanswer",
        "groundtruth",
        "goldanswer",
        "referenceanswer",
    ),
}
_STANDARD_KEYS = frozenset(key for keys in STANDARD_FIELDS.values() for key in keys)
# A file with one of these stems in a task's own folder gives the field. The first wins.
_FIELD_FILES = {
    "input": ("instruction", "input", "prompt", "question", "task"),
    "expected": ("expected",),
}
_CLUTTER = ("__pycache__", "thumbs.db", "desktop.ini")


def field_of(task: Task, name: str) -> Any:
    """Return a field by any spelling of its name, or None if the task lacks it."""
    key = name_key(name)
    key = task.aliases.get(key, key)
    if key in STANDARD_FIELDS:
        return getattr(task, key)
    for field, value in task.fields.items():
        if name_key(field) == key:
            return value
    return None


def field_text(task: Task, name: str) -> str | None:
    value = field_of(task, name)
    return None if value is None else as_text(value)


def field_names_of(tasks: Iterable[Task]) -> list[str]:
    """Return the names of the tasks' own fields, in the order in which they first appear."""
    return list(dict.fromkeys(name for task in tasks for name in task.fields))


def field_keys_of(tasks: Iterable[Task]) -> set[str]:
    return set(map(name_key, field_names_of(tasks)))


def timeout_of(task: Task) -> float | None:
    """Return a task's own deadline, if valid. In a recording the field may mean something else."""
    try:
        return checked_timeout_of(task) if task.fields else None
    except PassgridError:
        return None


def checked_timeout_of(task: Task) -> float | None:
    value = field_text(task, "timeout")
    return (
        parse_duration(value, f"the timeout of the task '{one_line(task.id)}'") if value else None
    )


def rows_in(path: Path, wanted: Collection[str]) -> list[Row]:
    """Read a file or a folder. The `wanted` fields, which the command names, help find a header."""
    if path.is_dir():
        rows = _folder_rows(path)
    else:
        rows = read_rows(path, _STANDARD_KEYS | {name_key(name) for name in wanted})
    return [row for row in rows if _has_content(row.value)]


def rows_from(values: Iterable[object]) -> list[Row]:
    """Make rows of strings, mappings or (input, expected) pairs. A mapping of them gives ids."""
    if isinstance(values, Mapping):
        numbered = enumerate(values.items(), 1)
        rows = [Row(number, _as_fields(value), str(key)) for number, (key, value) in numbered]
    else:
        rows = [Row(number, _as_fields(value)) for number, value in enumerate(values, 1)]
    return [row for row in rows if _has_content(row.value)]


def _as_fields(value: object) -> object:
    if isinstance(value, Mapping):
        return dict(value)  # Rows get more columns, and the caller's must stay as it is.
    if isinstance(value, tuple) and len(value) == 2:
        return {"input": value[0], "expected": value[1]}
    return value


def sampled(tasks: list[Task], size: int, seed: int) -> list[Task]:
    """Return a random subset, in the tasks' own order."""
    chosen = random.Random(seed).sample(range(len(tasks)), min(size, len(tasks)))
    return [tasks[index] for index in sorted(chosen)]


def build_tasks(rows: list[Row], row_noun: str) -> list[Task]:
    """Make a task of each row. `row_noun` is what an error calls one."""
    if not rows:
        raise PassgridError("there are no tasks", "Add a row for each task, with an input.")
    tasks: list[Task] = []
    line_of_id: dict[str, int] = {}
    for number, row in enumerate(rows, 1):
        task = _task(row, number)
        if task.id in line_of_id:
            raise PassgridError(
                f"the id '{one_line(task.id)}' is on {row_noun} {line_of_id[task.id]} "
                f"and again on {row_noun} {row.line}",
                "Give each task its own id.",
                line=row.line,
            )
        line_of_id[task.id] = row.line
        tasks.append(task)
    if any(task.input for task in tasks):
        _check_all_have_an_input(rows, tasks)
    return tasks


def _check_all_have_an_input(rows: list[Row], tasks: list[Task]) -> None:
    for row, task in zip(rows, tasks, strict=True):
        is_a_conversation = field_of(task, "turns") or field_of(task, "user")
        if is_a_conversation or not isinstance(row.value, Mapping):
            continue
        if not _standard_name(row.value, "input"):
            raise PassgridError(
                f"the task '{one_line(task.id)}' has no input, though others do; "
                f"it has only {listing(map(str, row.value))}",
                "Complete the row or remove it.",
                line=row.line,
            )


def _has_content(value: object) -> bool:
    if isinstance(value, Mapping):
        return any(as_text(cell).strip() for cell in value.values())
    return value is not None


def _standard_name(cells: Mapping[Any, Any], field: str) -> Any:
    """Return the row's own name for a standard field, or None."""
    names = {name_key(str(name)): name for name in reversed(list(cells))}
    return next((names[key] for key in STANDARD_FIELDS[field] if key in names), None)


def _task(row: Row, number: int) -> Task:
    default_id = row.key or str(number)
    if not isinstance(row.value, Mapping):
        return Task(default_id, as_text(row.value))
    others = dict(row.value)
    standard: dict[str, str] = {}
    aliases: dict[str, str] = {}
    for field in STANDARD_FIELDS:
        name = _standard_name(others, field)
        if name is None:
            continue
        standard[field] = as_text(others.pop(name))
        if name_key(name) != field:
            aliases[name_key(name)] = field
    return Task(
        id=standard.get("id", "").strip() or default_id,
        input=standard.get("input", ""),
        expected=standard.get("expected") or None,
        fields={storable(str(name).strip()): to_json_data(value) for name, value in others.items()},
        aliases=aliases,
    )


def _folder_rows(folder: Path) -> list[Row]:
    """Make a row of each entry. One that gives no input of its own gets its path as input."""
    rows = []
    try:
        if harbor_tasks := sorted(harbor_tasks_in(folder), key=lambda task: natural_key(task.name)):
            return [
                Row(number, fields_of_harbor_task(task), storable(task.absolute().name))
                for number, task in enumerate(harbor_tasks, 1)
            ]
        entries = [entry for entry in folder.iterdir() if not _is_clutter(entry.name)]
        entries.sort(key=lambda entry: natural_key(entry.name))
        stems_differ = len({entry.stem for entry in entries}) == len(entries)
        for number, entry in enumerate(entries, 1):
            if entry.is_dir():
                task_id = entry.name
                fields = _subfolder_fields(entry)
            else:
                task_id = entry.stem if stems_differ else entry.name
                fields = _file_fields(entry)
            path = str(entry.absolute())
            rows.append(Row(number, {"path": path, "input": path, **fields}, storable(task_id)))
    except OSError as error:
        raise PassgridError(os_cause(error), "Check its permissions.", file=folder) from None
    return rows


def _is_clutter(name: str) -> bool:
    return name.startswith((".", "~$")) or name.lower() in _CLUTTER


def _subfolder_fields(folder: Path) -> dict[str, Any]:
    files = {child.stem.lower(): child for child in sorted(folder.iterdir()) if child.is_file()}
    fields = {}
    for field, stems in _FIELD_FILES.items():
        paths = [files[stem] for stem in stems if stem in files]
        if paths:
            fields[field] = read_text(paths[0]).strip()
    return fields


def _file_fields(file: Path) -> dict[str, Any]:
    """Return the fields of a file that is one task's record, or else its text as the input."""
    suffix = file.suffix.lower()
    if suffix in (".json", ".yaml", ".yml"):
        rows = read_rows(file, _STANDARD_KEYS)
        if len(rows) == 1 and isinstance(rows[0].value, dict):
            record = rows[0].value
            if name := _standard_name(record, "input"):
                return {"input": record.pop(name), **record}
    try:
        return {"input": read_text(file).strip()}
    except PassgridError:
        if suffix in (".txt", ".md"):
            raise
        return {}  # The agent gets the path of a file such as an image.
