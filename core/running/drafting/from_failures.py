"""Make a task of each distinct input that failed. What a failing run did is never expected."""

from __future__ import annotations

import zlib
from collections.abc import Iterator

from passgrid.core.analysis.recording.reader import Recording
from passgrid.core.base.text import count, was_cut
from passgrid.core.input.secrets import has_a_mark
from passgrid.core.records.events import Task
from passgrid.core.records.state import FAIL
from passgrid.core.records.steps import canonical
from passgrid.core.running.drafting.drafts import Drafts, free_id
from passgrid.core.running.monitor.recorded import failing_runs

_RUBRIC = "The reply deals rightly with the input."


def failures_in(recording: Recording) -> Drafts:
    is_monitor = recording.state.origin.is_monitor
    has_task_file = "tasks" in recording.state.header.settings and not is_monitor
    distinct: dict[object, Task] = {}
    failures = without_input = too_long = 0
    for task in _monitored_tasks(recording) if is_monitor else _failed_tasks(recording):
        failures += 1
        # A campaign's agent may go by a task's other fields, or only by its id.
        key = task.input.strip() if is_monitor else canonical([task.input or task.id, task.fields])
        if not (task.input.strip() or has_task_file):
            without_input += 1
        elif was_cut(task.input) or was_cut(task.expected or ""):
            too_long += 1
        else:
            distinct.setdefault(key, task)
    tasks = list(distinct.values())
    noun = "failing run" if is_monitor else "failing task"
    notes = list(recording.warnings())
    notes.append(f"Found {count(failures, noun)}, and made {count(len(tasks), 'task')}.")
    if without_input:
        notes.append(f"Dropped {without_input:,} with no input. Log it as `input`.")
    if too_long:
        notes.append(f"Dropped {too_long:,} whose text was too long to be kept whole.")
    if not is_monitor and any(task.expected is None for task in tasks):
        notes.append("Some tasks have no expected answer, so grade them as the campaign did.")
    if any(has_a_mark(task.input) for task in tasks):
        notes.append("Some inputs have a mark in the place of a secret.")
    return Drafts(tasks, notes, is_cut_short=failures > 0 and not tasks)


def _failed_tasks(recording: Recording) -> list[Task]:
    """Return the tasks that failed under any condition, with their own expectations."""
    recording.catch_up()
    state = recording.state
    has_failed = (state.status == FAIL).any(axis=(0, 2))
    return [task for task, failed in zip(state.tasks, has_failed, strict=True) if failed]


def _monitored_tasks(recording: Recording) -> Iterator[Task]:
    ids: dict[str, str] = {}  # The key is the input.
    taken: set[str] = set()
    for result, detail in failing_runs(recording):
        text = detail.input
        if text not in ids:  # The id follows from the input, so it is the same in a later draft.
            ids[text] = free_id(f"{result.task}-{zlib.crc32(text.encode()):08x}", taken)
            taken.add(ids[text])
        fields = {"kind": result.task}
        if not detail.expected:  # With nothing to be graded by, the task would pass any answer.
            fault = result.reason or result.mode
            fields["rubric"] = f"{_RUBRIC} It avoids this fault: {fault}" if fault else _RUBRIC
        if detail.trace_id:
            fields["trace_id"] = detail.trace_id
        yield Task(ids[text], text, detail.expected or None, fields)
