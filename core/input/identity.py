"""Say what a campaign measured, and what differs. By rule 4, a figure is about one set-up.

A set-up is the tasks by their content, the agent, the grader, the template and the code. `resume`,
`compare`, `--baseline`, `regrade`, `history` and the joining of sources all ask here.
"""

from __future__ import annotations

import json
import os
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from passgrid.core.base.errors import PassgridError
from passgrid.core.base.text import listing, name_key, was_cut
from passgrid.core.input import provenance
from passgrid.core.input.git import digest_of
from passgrid.core.input.secrets import Secrets, could_stand_for, unmask_data
from passgrid.core.input.settings import campaign
from passgrid.core.input.settings.declaration import fields_of
from passgrid.core.input.settings.schema import Settings, build
from passgrid.core.records.events import FileDigests, Fingerprint, Task
from passgrid.core.records.fingerprint import COMMIT, SANDBOX
from passgrid.core.records.state import State
from passgrid.core.records.values import as_text

GRADER_SETTINGS = tuple(name for name, field in fields_of(Settings).items() if field.setting.grades)
# These say where the judge is, and not who it is.
_JUDGES_ADDRESS = ("judge.base_url", "judge.api_key_env", "judge.headers")
# These fields mean something to passgrid. They are listed by `name_key`.
_ASKED = ("turns", "user")
_GRADED_BY = ("expectedcalls", "forbiddencalls", "checks", "rubric")


@dataclass(frozen=True)
class Identity:
    """An identity is all of a set-up but its tasks."""

    settings: dict[str, str]  # These bear on a verdict, and are JSON text by dotted key.
    code: Fingerprint

    @classmethod
    def of(cls, state: State, condition: str | None = None) -> Identity:
        """Return the identity of one condition, or by default of the first."""
        measured = measured_settings(state.settings)
        varied = measured.pop("conditions", {}).get(condition or state.conditions[0], {})
        return cls(_flattened(measured) | _flattened(varied), state.fingerprint)

    @classmethod
    def planned(cls, settings: Settings, code: Fingerprint) -> Identity:
        return cls(_flattened(measured_settings(_as_recorded(settings))), code)

    @property
    def commit(self) -> str | None:
        return self.code.facts.get(COMMIT)

    @property
    def code_digest(self) -> str | None:
        """Return a digest of the scripts, uncommitted changes and template, if they are known."""
        files = self.code.files
        if files is None:
            return None
        parts = [sorted(files.scripts.values()), files.changed, files.templates]
        return digest_of(json.dumps(parts, sort_keys=True).encode())

    def changes_to(self, other: Identity) -> list[str]:
        """Describe each difference in a line."""
        # Git runs in the user's own folder, since it obeys the configuration that it finds there.
        code = provenance.changes(self.code, other.code, Path())
        return provenance.differences(self.settings, other.settings) + code

    def why_graded_otherwise(self, other: Identity) -> str:
        """Say how the two graders differ, or return "" if a gate may compare their verdicts."""
        changes = provenance.differences(self._grader_settings, other._grader_settings)
        before = (self.code.files or FileDigests()).graders
        after = (other.code.files or FileDigests()).graders
        changes += [
            f"{name} changed" for name in before if after.get(name, before[name]) != before[name]
        ]
        return f"the two were graded differently ({listing(changes, 3)})" if changes else ""

    @property
    def of_the_grader(self) -> Identity:
        """Return only what `why_graded_otherwise` needs."""
        files = FileDigests(graders=(self.code.files or FileDigests()).graders)
        return Identity(self._grader_settings, Fingerprint({}, files))

    @property
    def _grader_settings(self) -> dict[str, str]:
        return {
            key: value
            for key, value in self.settings.items()
            if key.partition(".")[0] in GRADER_SETTINGS and not key.startswith(_JUDGES_ADDRESS)
        }


def measured_settings(values: Mapping[str, Any]) -> dict[str, Any]:
    """Keep only the settings whose change would alter what a verdict means."""
    return {
        name: values[name]
        for name, field in fields_of(Settings).items()
        if field.setting.blocks_resume and name in values
    }


def setting_changes(recorded: dict[str, Any], settings: Settings) -> list[str]:
    """Describe each change of a measured setting since the recording, in any condition."""
    mask = Secrets.of(settings).mask
    before = _flattened(measured_settings(recorded))
    after = _flattened(measured_settings(_as_recorded(settings)))
    return [
        f"{key} was {before.get(key, 'not set')} and is now {after.get(key, 'not set')}"
        for key in before | after
        if mask(before.get(key, "")) != after.get(key, "")
    ]


# These functions compare tasks.


def is_same_task(recorded: Task, other: Task) -> bool:
    """Return whether two tasks ask the same and are graded the same, whatever their ids."""
    if recorded == other:
        return True
    if not asks_the_same(recorded, other):
        return False
    graded_by = [[each.expected, *_fields(each, _GRADED_BY)] for each in (recorded, other)]
    # A column that only one has, such as a new category, is no edit.
    shared = [name for name in recorded.fields if name in other.fields and name != "path"]
    others = [[each.fields[name] for name in shared] for each in (recorded, other)]
    return _is_recorded_as(*graded_by) and _is_recorded_as(*others)


def asks_the_same(recorded: Task, other: Task) -> bool:
    return _is_recorded_as(_question(recorded), _question(other))


def partners(
    before: Sequence[Task],
    after: Sequence[Task],
    is_same: Callable[[Task, Task], bool] = is_same_task,
) -> dict[str, Task]:
    """Map the id of each task of `before` to the same task in `after`, if that still has it.

    Tasks pair by id and content, so an edited task is a new one. An id that is a number may be a
    row's, which changes when a row is put in. Such tasks pair by content alone.
    """
    by_id = {task.id: task for task in after}
    paired = {
        task.id: by_id[task.id]
        for task in before
        if task.id in by_id and is_same(task, by_id[task.id])
    }
    numbered: defaultdict[str, list[Task]] = defaultdict(list)
    for task in after:
        if task.id.isdecimal() and task.id not in paired:
            numbered[task.input].append(task)
    for task in before:
        if task.id.isdecimal() and task.id not in paired:
            candidates = numbered[task.input]
            if twin := next((each for each in candidates if is_same(task, each)), None):
                candidates.remove(twin)
                paired[task.id] = twin
    return paired


class TaskRegister:
    """A register gives a task one id in many campaigns, and an edited task an id of its own."""

    def __init__(self, edited_id: Callable[[str, int], str]) -> None:
        """`edited_id` names a further version of an id, from the number of those before it."""
        self.tasks: dict[str, Task] = {}  # The key is the id that the task is given.
        self._edited_id = edited_id

    def ids_of(self, tasks: Sequence[Task]) -> list[str]:
        found = partners(tasks, list(self.tasks.values()))
        ids = []
        for task in tasks:
            ids.append(found[task.id].id if task.id in found else self._free_id(task))
            if ids[-1] not in self.tasks:
                self.tasks[ids[-1]] = msgspec.structs.replace(task, id=ids[-1])
        return ids

    def _free_id(self, task: Task) -> str:
        """Return the task's id if it is free, or else the id that the same edit already has."""
        name = task.id
        versions = 0
        while name in self.tasks and not is_same_task(self.tasks[name], task):
            versions += 1
            name = self._edited_id(task.id, versions)
        return name


def ids_among(state: State, others: Sequence[Task], others_are_known: bool = True) -> list[str]:
    """Return the id that each task of a campaign has among `others`.

    One that is not among them gets an id that none of them has.
    """
    if not (others_are_known and knows_its_tasks(state)):
        return [task.id for task in state.tasks]
    paired = partners(state.tasks, others)
    taken = {task.id for task in others}
    ids = []
    for task in state.tasks:
        if task.id in paired:
            ids.append(paired[task.id].id)
        else:
            ids.append(f"{task.id} (before its edit)" if task.id in taken else task.id)
    return ids


def knows_its_tasks(state: State) -> bool:
    """Return whether tasks are known by content. Other tools' results give only ids to go by."""
    if state.origin.tool == "passgrid":  # Several recordings were joined.
        return not any(was_cut(task.input) for task in state.tasks)
    return state.origin.has_own_trials and not state.origin.wraps_suite


def _question(task: Task) -> list[Any]:
    # A file that is not text is asked about by its path, which differs between checkouts.
    is_a_path = task.input == task.fields.get("path")
    return ["" if is_a_path else task.input, *_fields(task, _ASKED)]


def _fields(task: Task, keys: Sequence[str]) -> list[str]:
    by_key = {name_key(name): value for name, value in task.fields.items()}
    return [as_text(by_key.get(key)) for key in keys]


def _is_recorded_as(recorded: list[Any], other: list[Any]) -> bool:
    """Return whether values are equal, apart from masked secrets and a file's own types."""
    return recorded == other or all(
        could_stand_for(as_text(one), as_text(two))
        for one, two in zip(recorded, other, strict=True)
    )


def _as_recorded(settings: Settings) -> dict[str, Any]:
    values: dict[str, Any] = Secrets.of(settings).mask_data(msgspec.to_builtins(settings))
    return values


def _flattened(values: Mapping[str, Any], prefix: str = "") -> dict[str, str]:
    flat: dict[str, str] = {}
    for key, value in values.items():
        if isinstance(value, dict):
            flat |= _flattened(value, f"{prefix}{key}.")
        elif value is not None:
            flat[prefix + key] = json.dumps(value, ensure_ascii=False)
    return flat


# These functions give the settings and tasks of a recorded campaign as they are today.


def lasting_settings(values: Mapping[str, Any]) -> dict[str, Any]:
    """Leave out the settings that only say how to show one run, such as `display`."""
    for_one_run = {name for name, field in fields_of(Settings).items() if field.setting.for_one_run}
    return {name: value for name, value in values.items() if name not in for_one_run}


def current_settings(recorded: dict[str, Any], overrides: dict[str, Any]) -> Settings:
    """Return the settings to go on with.

    Each of these overrides the ones before it: the recorded settings, today's campaign file, the
    flags that the campaign ran with, and `overrides`.
    """
    values = campaign.apply_overrides(_with_todays_file(recorded), overrides)
    return build(_with_secrets(values, "Set it in the environment, and resume again."))


def sandbox_of(state: State) -> str:
    return str(state.fingerprint.facts.get(SANDBOX, "none"))


def in_its_sandbox(settings: Settings, state: State) -> Settings:
    """Replace a sandbox of `auto` with the one that was chosen when the campaign began."""
    if not settings.template or settings.image:
        return settings
    kind = sandbox_of(state) if settings.sandbox == "auto" else settings.sandbox
    return msgspec.structs.replace(settings, sandbox=kind)


def current_tasks(recorded: list[Task], today: Mapping[str, Task]) -> list[Task]:
    """Return the tasks with their real text, from today's file or with secrets put back."""
    not_in_file = [task for task in recorded if task.id not in today]
    remedy = "Put the task file back, or set it in the environment, and try again."
    restored = {task.id: task for task in _with_secrets(not_in_file, remedy)}
    return [today.get(task.id) or restored[task.id] for task in recorded]


def _with_secrets(masked: Any, remedy: str) -> Any:
    missing: set[str] = set()
    restored = unmask_data(masked, os.environ, missing)
    if missing:
        cause = f"the campaign used {listing(sorted(missing))}, and secrets are never recorded"
        raise PassgridError(cause, remedy)
    return restored


def _with_todays_file(recorded: dict[str, Any]) -> dict[str, Any]:
    """Read the task file's path and the measured settings from the campaign file again.

    The rest, such as the number of attempts, stay as they were recorded.
    """
    file = Path(recorded.get("campaign_file") or "")
    if not file.is_file():
        return recorded
    reread = campaign.combine(file, campaign.overrides_in(recorded), Path(recorded["folder"]))
    today = msgspec.to_builtins(reread)
    outdated = measured_settings(recorded)
    values = {name: value for name, value in recorded.items() if name not in outdated}
    values |= measured_settings(today)
    if "tasks" in today:
        values["tasks"] = today["tasks"]
    return values
