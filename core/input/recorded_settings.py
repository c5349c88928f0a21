"""The settings of a recorded campaign as they are today, and how they have changed."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from passgrid.core.base.errors import PassgridError
from passgrid.core.base.text import listing
from passgrid.core.input.secrets import Secrets, unmask_data
from passgrid.core.input.settings import campaign
from passgrid.core.input.settings import schema as settings_module
from passgrid.core.input.settings.schema import MEASURED_KEYS, Settings, flattened, merge_agent

_FOR_ONE_RUN = ("display", "format", "dry_run")


def lasting_settings(recorded: Mapping[str, Any]) -> dict[str, Any]:
    """Without those that applied only to the run that recorded them."""
    return {key: value for key, value in recorded.items() if key not in _FOR_ONE_RUN}


def current_settings(recorded: dict[str, Any], overrides: dict[str, Any]) -> Settings:
    """What was recorded, under today's campaign file, under the flags then and now."""
    missing: set[str] = set()
    values = dict(recorded)
    file = Path(recorded.get("campaign_file") or "")
    flagged = list(recorded.get("overridden", []))
    if file.is_file():
        then = {key: recorded[key] for key in flagged if key in recorded}
        agent = recorded.get("agent", {})
        then["agent"] = {key: agent[key] for key in agent if f"agent.{key}" in flagged}
        then["judge"] = {
            k: v for k, v in recorded.get("judge", {}).items() if f"judge.{k}" in flagged
        }
        if "env" in then["agent"]:
            names = [key.removeprefix("agent.env.") for key in flagged]
            then["agent"]["env"] = {k: v for k, v in agent["env"].items() if k in names}
        today = msgspec.to_builtins(campaign.combine(file, then, Path(recorded["folder"])))
        values = {key: value for key, value in values.items() if key not in MEASURED_KEYS}
        values |= {key: today[key] for key in (*MEASURED_KEYS, "tasks") if key in today}
    if "check" in overrides or "grader" in overrides:
        values = {key: value for key, value in values.items() if key not in ("check", "grader")}
    agent = merge_agent(values.get("agent", {}), overrides.get("agent", {}))
    flagged += campaign.overridden_keys(overrides)
    judge = values.get("judge", {}) | overrides.get("judge", {})
    values |= overrides | {
        "agent": agent,
        "judge": judge,
        "overridden": list(dict.fromkeys(flagged)),
    }
    values = unmask_data(values, os.environ, missing)
    if missing:
        raise PassgridError(
            f"the campaign used {listing(sorted(missing))}, and secrets are never recorded",
            "Set it in the environment, and resume again.",
        )
    return settings_module.build(values)


def setting_changes(recorded: dict[str, Any], settings: Settings) -> list[str]:
    secrets = Secrets.of(settings)
    before = flattened({key: recorded.get(key) for key in MEASURED_KEYS})
    today = secrets.mask_data(msgspec.to_builtins(settings))
    after = flattened({key: today.get(key) for key in MEASURED_KEYS})
    return [
        f"{key} was {before.get(key, 'not set')} and is now {after.get(key, 'not set')}"
        for key in before | after
        if secrets.mask(before.get(key, "")) != after.get(key, "")
    ]
