"""Define what each way of drafting returns, and write tasks as the lines of a task file."""

from __future__ import annotations

import json
from collections.abc import Container
from typing import Any, NamedTuple

from passgrid.core.base.text import first_lines, printable
from passgrid.core.records.events import Task

_MOST_LISTED = 30


class Drafts(NamedTuple):
    tasks: list[Task]
    notes: list[str]  # These lines are for the user, and no part of the task file.
    is_cut_short: bool = False


def line_of(task: Task, only_ascii: bool = False) -> str:
    """Return a line of JSON that reads back as the task."""
    # Without an `expected`, even an empty one, a field such as `output` would be taken for it.
    # An option's label names it in any file, while its number could count from 0 or from 1.
    expected = task.choices.right if task.choices else task.expected
    row: dict[str, Any] = {"id": task.id, "input": task.input, "expected": expected}
    row |= {name: value for name, value in task.fields.items() if name not in row}
    line = json.dumps(row, ensure_ascii=False)
    if printable(line) == line and not only_ascii:
        return line
    return json.dumps(row).replace("\x7f", "\\u007f")  # Escapes cannot act on a terminal.


def free_id(wanted: str, taken: Container[str]) -> str:
    task_id = wanted
    number = 1
    while task_id in taken:
        number += 1
        task_id = f"{wanted}-{number}"
    return task_id


def loose_text(text: str) -> str:
    """Return what two inputs share if only their case, spacing or punctuation differs."""
    return " ".join(word.rstrip(".,;:!?。") for word in text.casefold().split())


def note_list(title: str, items: list[str]) -> list[str]:
    """Return a title with the items under it, or nothing if there are none."""
    lines = [f"  {line}" for line in first_lines(items, _MOST_LISTED)]
    return [title, *lines] if items else []
