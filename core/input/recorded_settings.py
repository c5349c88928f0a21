"""The settings and tasks of a recorded campaign as they are today."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from passgrid.core.base.errors import PassgridError
from passgrid.core.base.text import listing
from passgrid.core.input.fingerprint.entries import SANDBOX
from passgrid.core.input.identity import measured_settings
from passgrid.core.input.secrets import unmask_data
from passgrid.core.input.settings import campaign
from passgrid.core.input.settings.declaration import fields_of
from passgrid.core.input.settings.schema import Settings, build
from passgrid.core.vocabulary.events import Task
from passgrid.core.vocabulary.state import State


def lasting_settings(values: Mapping[str, Any]) -> dict[str, Any]:
    """Leave out the settings that only say how to show one run, such as `display`."""
    for_one_run = {name for name, field in fields_of(Settings).items() if field.setting.for_one_run}
    return {name: value for name, value in values.items() if name not in for_one_run}


def current_settings(recorded: dict[str, Any], overrides: dict[str, Any]) -> Settings:
    """The settings to go on with.

    From weakest to strongest: the recorded ones, today's campaign file, the flags that the
    campaign ran with, and `overrides`.
    """
    values = campaign.apply_overrides(_with_todays_file(recorded), overrides)
    return build(_with_secrets(values, "Set it in the environment, and resume again."))


def sandbox_of(state: State) -> str:
    return str(state.fingerprint.facts.get(SANDBOX, "none"))


def in_its_sandbox(settings: Settings, state: State) -> Settings:
    """`auto` means what it came to when the campaign began."""
    if not settings.template or settings.image:
        return settings
    kind = sandbox_of(state) if settings.sandbox == "auto" else settings.sandbox
    return msgspec.structs.replace(settings, sandbox=kind)


def current_tasks(recorded: list[Task], today: Mapping[str, Task]) -> list[Task]:
    """The tasks with their real text: from today's file, or else with their secrets put back."""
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
