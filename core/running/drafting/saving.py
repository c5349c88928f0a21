"""Save a trial as a task, at the end of a task file."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path

from msgspec.structs import replace

from passgrid.core.base.errors import PassgridError, os_cause
from passgrid.core.base.text import count, name_key, one_line, was_cut
from passgrid.core.input.chat.messages import is_json_object
from passgrid.core.input.datasets.reading import read_suite
from passgrid.core.input.files.recordings import is_recording
from passgrid.core.input.secrets import has_a_mark
from passgrid.core.input.settings.schema import Settings
from passgrid.core.records.events import CALL_KINDS, Task, TrialDetail
from passgrid.core.records.expected_calls import FIELD, arguments_of
from passgrid.core.records.steps import has_failed, shows_the_agents_work, why_incomplete
from passgrid.core.records.values import as_text
from passgrid.core.running.drafting.drafts import free_id, line_of

_ANOTHER_FILE = "Name another file."


def with_calls_expected(task: Task, detail: TrialDetail) -> tuple[Task, str]:
    """Return the task with the trial's calls as its expected ones, and a sentence about them."""
    made = [step for step in detail.steps if step.kind in CALL_KINDS]
    # The grader counts no call that failed, so a task that expected one could never pass.
    calls = [
        {"tool": step.name, "arguments": _whole_arguments(arguments_of(step))}
        for step in made
        if not has_failed(step)
    ]
    was_seen = shows_the_agents_work(detail.steps) and not why_incomplete(detail.steps)
    if not calls and (made or not was_seen):
        return task, "No working call was recorded, so the task is saved as it is."
    fields = {name: each for name, each in task.fields.items() if name_key(name) != name_key(FIELD)}
    remark = f"The task will expect its {count(len(calls), 'call')}."
    if not calls:
        remark = "It called no tool, so the task will allow none."
    return replace(task, fields=fields | {FIELD: calls}), remark


def _whole_arguments(arguments: dict[str, object]) -> dict[str, object]:
    """Leave out the arguments that were cut or masked, since no call could equal them."""
    return {
        name: value
        for name, value in arguments.items()
        if not (was_cut(text := as_text(value).replace("\\n", "\n")) or has_a_mark(text))
    }


def append_task(task: Task, path: Path) -> str:
    """Add the task to a JSON Lines file, which may be new. Return the id that it has there."""
    if path.suffix.lower() not in (".jsonl", ".ndjson") or is_recording(path):
        raise PassgridError("Tasks are added only to a task file that ends in .jsonl")
    try:
        before = path.read_bytes() if path.is_file() else b""
        earlier = _tasks_in(before)
        for each in earlier:
            if line_of(replace(each, id=task.id)) == line_of(task):
                raise PassgridError(f"The file has this task already, as '{one_line(each.id)}'")
        task = replace(task, id=free_id(task.id, {each.id for each in earlier}))
        line_break = "\n" if before and not before.endswith(b"\n") else ""
        addition = f"{line_break}{line_of(task)}\n".encode()
        # Reading the result first covers every way in which a line might not suit a file.
        *others, last = _tasks_in(before + addition)
        if others != earlier or last.id != task.id:
            raise PassgridError("Adding it would change how the file is read", _ANOTHER_FILE)
        _append(path, addition)
    except OSError as error:
        raise PassgridError(f"It cannot be written ({os_cause(error)})", _ANOTHER_FILE) from None
    return task.id


def _tasks_in(content: bytes) -> list[Task]:
    if not content.strip():
        return []
    unsuited = PassgridError("The file is not JSON Lines of such tasks", _ANOTHER_FILE)
    lines = content.decode("utf-8-sig", errors="replace").split("\n")
    if not all(is_json_object(line) for line in lines if line.strip()):
        raise unsuited
    with tempfile.NamedTemporaryFile(suffix=".jsonl") as file:
        file.write(content)
        file.flush()
        try:
            return read_suite(Path(file.name), Settings()).tasks
        except PassgridError:
            raise unsuited from None


def _append(path: Path, addition: bytes) -> None:
    with path.open("ab", buffering=0) as file:
        size = file.tell()
        if file.write(addition) < len(addition):  # Half a line would spoil the whole file.
            os.truncate(path, size)
            raise PassgridError("There is no room for it", _ANOTHER_FILE)
