"""Read Harbor's tasks, such as Terminal-Bench's. A task is a folder with a `task.toml`."""

from __future__ import annotations

import hashlib
import tomllib
from pathlib import Path
from typing import Any

from passgrid.core.base.errors import PassgridError
from passgrid.core.input.files.decoding import read_text

_MARKER = "task.toml"
_PARTS = ("environment", "tests", "steps")  # Another tool's task.toml has none of these beside it.
_GROUPINGS = ("category", "difficulty", "tags")
_CLUTTER = {".git", ".DS_Store", "__pycache__"}


def harbor_tasks_in(folder: Path) -> list[Path]:
    """Return the folder if it is a task, or else the tasks in it. Downloads nest them twice."""
    for pattern in (_MARKER, f"*/{_MARKER}", f"*/*/{_MARKER}"):
        tasks = [file.parent for file in folder.glob(pattern)]
        if tasks := [task for task in tasks if any((task / part).is_dir() for part in _PARTS)]:
            return tasks
    return []


def fields_of_harbor_task(folder: Path) -> dict[str, Any]:
    file = folder / _MARKER
    try:
        metadata = tomllib.loads(read_text(file)).get("metadata")
    except tomllib.TOMLDecodeError as error:
        raise PassgridError(f"it is not valid TOML: {error}", "Mend it.", file=file) from None
    instructions = [*folder.glob("instruction.md"), *sorted(folder.glob("steps/*/instruction.md"))]
    fields = {
        "input": "\n\n".join(read_text(each).strip() for each in instructions),
        "path": str(folder.absolute()),
        "checksum": _checksum(folder),  # A task with other tests is another task.
    }
    if not isinstance(metadata, dict):
        return fields
    return fields | {name: metadata[name] for name in _GROUPINGS if name in metadata}


def has_a_solution(folder: Path) -> bool:
    return any([*folder.glob("solution/solve.*"), *folder.glob("steps/*/solution/solve.*")])


def _checksum(folder: Path) -> str:
    checksum = hashlib.sha256()
    for path in sorted(folder.rglob("*")):
        place = path.relative_to(folder)
        if path.is_file() and _CLUTTER.isdisjoint(place.parts):
            with path.open("rb") as file:
                checksum.update(bytes(place) + hashlib.file_digest(file, "sha256").digest())
    return checksum.hexdigest()[:12]
