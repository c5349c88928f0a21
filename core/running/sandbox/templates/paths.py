"""Find a task's template, which may be named as in `repos/{id}`, and its files of answers."""

from __future__ import annotations

import os
from pathlib import Path

from passgrid.core.base.errors import PassgridError
from passgrid.core.base.text import name_key, one_line
from passgrid.core.input import placeholders
from passgrid.core.input.settings.schema import Settings
from passgrid.core.input.tasks import field_text
from passgrid.core.records.events import Task


def template_of(pattern: str, task: Task) -> str:
    """Fill in the task's fields. Raise `PassgridError` for one that could lead elsewhere."""
    folder = shared_folder(pattern)
    if folder == pattern:
        return pattern

    def lookup(name: str) -> str:
        text = field_text(task, name)
        if text is None and name_key(name) in placeholders.BUILT_IN:
            raise PassgridError(
                f"--template cannot use {{{name}}}", "Use {id}, or another field of the tasks."
            )
        task_id = one_line(task.id, 60)
        if text is None or not text.strip():
            raise PassgridError(
                f"--template uses {{{name}}}, and the task '{task_id}' has no such field",
                "Give every task that field, or check its spelling.",
            )
        if "\0" in text or {"", ".", ".."} & set(text.removesuffix("/").split("/")):
            raise PassgridError(
                f"the {name} of the task '{task_id}' is '{one_line(text, 60)}', which could lead "
                "--template out of its folder",
                "Use a name or a relative path, without . or .. in it.",
            )
        return text

    return os.path.join(folder, placeholders.fill(os.path.relpath(pattern, folder), lookup))


def shared_folder(pattern: str) -> str:
    """Return the part of the path that all tasks share. A real name may hold braces too."""
    folder = pattern
    while placeholders.names_in([folder]) and not os.path.isdir(folder):
        folder = os.path.dirname(folder)
    return folder


def answer_files_of(task: Task, settings: Settings) -> list[str]:
    """Return the files that hold a task's expected answer, which its agent must not see."""
    if not settings.tasks or task.expected is None:
        return []
    if not os.path.isdir(settings.tasks):
        return [settings.tasks]
    own = Path(str(task.fields.get("path", "")))
    if own.is_dir():
        return [str(file) for file in own.iterdir() if file.stem.lower() == "expected"]
    return [str(own)]
