"""Tasks, from a file, a folder or Python values."""

from __future__ import annotations

import fnmatch
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from passgrid.core.base.errors import PassgridError, os_cause
from passgrid.core.base.text import listing, name_key, natural_key, one_line, storable
from passgrid.core.input.files import Row, read_rows, read_text
from passgrid.core.vocabulary.events import Task
from passgrid.core.vocabulary.values import as_text, to_json_data

_ALSO_EXPECTED = ("correctanswer", "groundtruth", "goldanswer", "referenceanswer")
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
        *_ALSO_EXPECTED,
    ),
}
_STANDARD_KEYS = frozenset(key for keys in STANDARD_FIELDS.values() for key in keys)
_INSTRUCTION_NAMES = ("instruction", "input", "prompt", "question", "task")


def field_of(task: Task, name: str) -> Any:
    """A field by any spelling of its name. None if the task lacks it."""
    key = name_key(name)
    key = task.aliases.get(key, key)
    if key in STANDARD_FIELDS:
        return getattr(task, key)
    return next((value for field, value in task.fields.items() if name_key(field) == key), None)


def read_tasks(path: Path, wanted: Collection[str] = ()) -> list[Task]:
    """`wanted` are the fields that the command names; they help to find the header."""
    if path.is_dir():
        rows = _folder_rows(path)
    else:
        rows = read_rows(path, _STANDARD_KEYS | {name_key(name) for name in wanted})
    try:
        return _build(rows, "line")
    except PassgridError as error:
        raise error.at(path) from None


def tasks_from(values: Iterable[object]) -> list[Task]:
    """From strings, mappings, or (input, expected) pairs."""
    if isinstance(values, Mapping):
        rows = [Row(n, value, str(key)) for n, (key, value) in enumerate(values.items(), 1)]
    else:
        rows = [Row(number, value) for number, value in enumerate(values, 1)]
    for index, row in enumerate(rows):
        if isinstance(row.value, tuple) and len(row.value) == 2:
            rows[index] = row._replace(value={"input": row.value[0], "expected": row.value[1]})
    return _build(rows, "item")


def select(tasks: list[Task], only: list[str], limit: int | None) -> list[Task]:
    """A pattern is an id, else a glob over ids, else part of an id."""
    chosen: set[str] = set()
    ids = [task.id for task in tasks]
    for pattern in only:
        matches = (
            [pattern]
            if pattern in ids
            else fnmatch.filter(ids, pattern) or [name for name in ids if pattern in name]
        )
        if not matches:
            raise PassgridError(
                f"--only '{one_line(pattern)}' matches no task", f"The ids are {listing(ids)}."
            )
        chosen.update(matches)
    return [task for task in tasks if not only or task.id in chosen][:limit]


def _build(rows: list[Row], place: str) -> list[Task]:
    rows = [row for row in rows if _has_content(row.value)]
    if not rows:
        raise PassgridError("there are no tasks", "Add a row for each task, with an input.")
    tasks: list[Task] = []
    first_seen: dict[str, int] = {}
    for number, row in enumerate(rows, 1):
        task = _task(row, number)
        if task.id in first_seen:
            raise PassgridError(
                f"the id '{one_line(task.id)}' is on {place} {first_seen[task.id]} "
                f"and again on {place} {row.line}",
                "Give each task its own id.",
                line=row.line,
            )
        first_seen[task.id] = row.line
        tasks.append(task)
    if any(task.input for task in tasks):
        for row, task in zip(rows, tasks, strict=True):
            if isinstance(row.value, Mapping) and not _standard_name(row.value, "input"):
                raise PassgridError(
                    f"the task '{one_line(task.id)}' has no input, though others do; "
                    f"it has only {listing(map(str, row.value))}",
                    "Complete the row or remove it.",
                    line=row.line,
                )
    return tasks


def _has_content(value: object) -> bool:
    if isinstance(value, Mapping):
        return any(item is not None and as_text(item).strip() for item in value.values())
    return value is not None


def _standard_name(row: Mapping[Any, Any], field: str) -> Any:
    names = {name_key(str(name)): name for name in reversed(list(row))}
    return next((names[key] for key in STANDARD_FIELDS[field] if key in names), None)


def _task(row: Row, number: int) -> Task:
    if not isinstance(row.value, Mapping):
        return Task(row.key or str(number), as_text(row.value))
    fields = dict(row.value)
    standard: dict[str, str] = {}
    aliases: dict[str, str] = {}
    for field in STANDARD_FIELDS:
        if (name := _standard_name(fields, field)) is not None:
            standard[field] = as_text(fields.pop(name))
            if name_key(name) != field:
                aliases[name_key(name)] = field
    return Task(
        standard.get("id", "").strip() or row.key or str(number),
        standard.get("input", ""),
        standard.get("expected") or None,
        {storable(str(name).strip()): to_json_data(value) for name, value in fields.items()},
        aliases,
    )


def _folder_rows(folder: Path) -> list[Row]:
    """A file is its own input. A subfolder's is its instruction file, or else its path."""
    try:
        entries = [entry for entry in folder.iterdir() if not _is_clutter(entry.name)]
        entries.sort(key=lambda entry: natural_key(entry.name))
        stems_differ = len({entry.stem for entry in entries}) == len(entries)
        return [
            Row(
                number,
                {"path": str(entry.absolute()), "input": str(entry.absolute()), **_content(entry)},
                storable(entry.stem if stems_differ and not entry.is_dir() else entry.name),
            )
            for number, entry in enumerate(entries, 1)
        ]
    except OSError as error:
        raise PassgridError(os_cause(error), "Check its permissions.", file=folder) from None


def _is_clutter(name: str) -> bool:
    return name.startswith((".", "~$")) or name.lower() in (
        "__pycache__",
        "thumbs.db",
        "desktop.ini",
    )


def _content(entry: Path) -> dict[str, Any]:
    if entry.is_dir():
        files = {child.stem.lower(): child for child in sorted(entry.iterdir()) if child.is_file()}
        sources = {"input": _INSTRUCTION_NAMES, "expected": ("expected",)}
        found = {f: [files[n] for n in names if n in files] for f, names in sources.items()}
        return {field: read_text(paths[0]).strip() for field, paths in found.items() if paths}
    if entry.suffix.lower() in (".json", ".yaml", ".yml"):
        rows = read_rows(entry, _STANDARD_KEYS)
        record = rows[0].value if len(rows) == 1 else None
        if isinstance(record, dict) and (name := _standard_name(record, "input")):
            return {"input": record.pop(name), **record}
    try:
        return {"input": read_text(entry).strip()}
    except PassgridError:
        if entry.suffix.lower() in (".txt", ".md"):
            raise
        return {}
