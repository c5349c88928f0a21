"""The settings and tasks of a recorded campaign as they are today, and how they have changed."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from passgrid.core.base.errors import PassgridError
from passgrid.core.base.text import listing
from passgrid.core.input.secrets import Secrets, could_stand_for, unmask_data
from passgrid.core.input.settings import campaign
from passgrid.core.input.settings.declaration import fields_of
from passgrid.core.input.settings.schema import Settings, build
from passgrid.core.vocabulary.events import Task


def lasting_settings(values: Mapping[str, Any]) -> dict[str, Any]:
    """Leave out the settings that only say how to show one run, such as `display`."""
    for_one_run = {name for name, field in fields_of(Settings).items() if field.facts.for_one_run}
    return {name: value for name, value in values.items() if name not in for_one_run}


def measured_settings(values: Mapping[str, Any]) -> dict[str, Any]:
    """Keep only the settings whose change would alter what a verdict means."""
    return {
        name: values[name]
        for name, field in fields_of(Settings).items()
        if field.facts.blocks_resume and name in values
    }


def current_settings(recorded: dict[str, Any], overrides: dict[str, Any]) -> Settings:
    """The settings to go on with.

    From weakest to strongest: the recorded ones, today's campaign file, the flags that the
    campaign ran with, and `overrides`.
    """
    values = campaign.apply_overrides(_with_todays_file(recorded), overrides)
    return build(_with_secrets(values, "Set it in the environment, and resume again."))


def current_tasks(recorded: list[Task], today: Mapping[str, Task]) -> list[Task]:
    """The tasks with their real text: from today's file, or else with their secrets put back."""
    not_in_file = [task for task in recorded if task.id not in today]
    remedy = "Put the task file back, or set it in the environment, and try again."
    restored = {task.id: task for task in _with_secrets(not_in_file, remedy)}
    return [today.get(task.id) or restored[task.id] for task in recorded]


def is_recorded_as(task: Task, recorded: Task, secrets: Secrets) -> bool:
    """Whether a task is the recorded one, but for its secrets. They may be unknown today."""
    if task == recorded:
        return True
    masked = secrets.mask_data(task)
    return masked == recorded or could_stand_for(_as_text(recorded), _as_text(masked))


def _as_text(task: Task) -> str:
    return json.dumps(msgspec.to_builtins(task), ensure_ascii=False)


def _with_secrets(masked: Any, remedy: str) -> Any:
    missing: set[str] = set()
    restored = unmask_data(masked, os.environ, missing)
    if missing:
        cause = f"the campaign used {listing(sorted(missing))}, and secrets are never recorded"
        raise PassgridError(cause, remedy)
    return restored


def setting_changes(recorded: dict[str, Any], settings: Settings) -> list[str]:
    """Describe each change since the recording that would alter what a verdict means."""
    secrets = Secrets.of(settings)
    today = secrets.mask_data(msgspec.to_builtins(settings))
    before = flattened(measured_settings(recorded))
    after = flattened(measured_settings(today))
    return [
        f"{key} was {before.get(key, 'not set')} and is now {after.get(key, 'not set')}"
        for key in before | after
        if secrets.mask(before.get(key, "")) != after.get(key, "")
    ]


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


def flattened(values: Mapping[str, Any], prefix: str = "") -> dict[str, str]:
    """Nested settings as JSON text by dotted key, without those that are None."""

    flat: dict[str, str] = {}
    for key, value in values.items():
        if isinstance(value, dict):
            flat |= flattened(value, f"{prefix}{key}.")
        elif value is not None:
            flat[prefix + key] = json.dumps(value, ensure_ascii=False)
    return flat
