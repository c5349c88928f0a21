"""Tables of settings, from how people write them to what `Settings` takes."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from passgrid.core.base.errors import PassgridError, suggest
from passgrid.core.base.text import listing
from passgrid.core.input.settings.parsers import READERS, as_list
from passgrid.core.input.settings.schema import (
    INTERNAL_KEYS,
    AgentSettings,
    Check,
    Condition,
    ModelSettings,
    Section,
    SettingError,
    Settings,
)


def normalise(raw: Mapping[str, Any], label: Callable[[str], str] = str) -> dict[str, Any]:
    """Settings as people write them, in the types of `Settings`. `label` names a key in errors."""
    return _normalise_table(raw, Settings, "", label)


def _normalise_table(
    raw: object, section: type[Section], prefix: str, label: Callable[[str], str]
) -> dict[str, Any]:
    table = {}
    for written, value in _table(raw, prefix.rstrip(".")).items():
        key = written.strip().lower().replace("-", "_")
        path = prefix + key
        if key not in section.__struct_fields__ or key in INTERNAL_KEYS:
            raise SettingError(path, f"'{prefix}{written}' is not a setting", _where(key, section))
        if value is None:
            continue
        if key == "agent":
            value = _normalise_table(value, AgentSettings, f"{path}.", label)
        elif key == "judge":
            value = _normalise_table(value, ModelSettings, f"{path}.", label)
        elif key == "checks":
            value = [
                _normalise_table(each, Check, f"{path}.", label) for each in as_list(value, key)
            ]
        elif key == "conditions":
            value = {
                name: _normalise_table(changes, Condition, f"{path}.{name}.", label)
                for name, changes in _table(value, path).items()
            }
        elif key in READERS:
            try:
                value = READERS[key](value, label(path))
            except PassgridError as error:
                raise SettingError(path, error.cause, error.remedy) from None
        table[key] = value
    return table


def _table(value: object, path: str) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise SettingError(path, f"'{path}' must be a table", f"Start it with the line [{path}].")
    return value


def _where(key: str, section: type[Section]) -> str:
    if section is not Settings and key in Settings.__struct_fields__:
        return "Move it above the first [table], where it applies to the whole campaign."
    if section is not AgentSettings and key in AgentSettings.__struct_fields__:
        return f"It belongs to the agent: write agent.{key}."
    known = [name for name in section.__struct_fields__ if name not in INTERNAL_KEYS]
    return suggest(key, known).strip() or f"The settings here are {listing(known, 40)}."
