"""Find the files that hold a task's expected answer, which its agent must not see."""

from __future__ import annotations

import os
from pathlib import Path

from passgrid.core.input.settings.schema import Settings
from passgrid.core.vocabulary.events import Task


def answer_files_of(task: Task, settings: Settings) -> list[str]:
    if not settings.tasks or task.expected is None:
        return []
    if not os.path.isdir(settings.tasks):
        return [settings.tasks]
    own = Path(str(task.fields.get("path", "")))
    if own.is_dir():
        return [str(file) for file in own.iterdir() if file.stem.lower() == "expected"]
    return [str(own)]
