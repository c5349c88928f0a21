"""Tables of settings, from how people write them to what `Settings` takes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, get_origin

from msgspec import Struct

from passgrid.core.base.errors import PassgridError, suggest
from passgrid.core.base.text import listing
from passgrid.core.input.settings.conversion import Label, SettingError
from passgrid.core.input.settings.declaration import Field, fields_of
from passgrid.core.input.settings.options import OPTIONS
from passgrid.core.input.settings.parsers import as_list
from passgrid.core.input.settings.schema import AGENT_KINDS, AgentSettings, Settings

# Whatever the command line can set may be written at the top level, even if its field is inside
# a table. These are those names, and their dotted keys.
_SHORTCUTS = {kind: f"agent.{kind}" for kind in AGENT_KINDS}
_SHORTCUTS |= {option.name: option.key for option in OPTIONS if "." in option.key}
# In any table, a field also answers to its flag's name: `header` is `headers`.
_FIELD_NAMES = {option.name: option.field.name for option in OPTIONS if option.setting.flag_name}


def normalise(raw: Mapping[str, Any], label: Label = str) -> dict[str, Any]:
    """Parse settings as people write them, and put each under its field's name, in its table."""
    shortcuts = {}
    ordinary = {}
    for written, value in raw.items():
        if _tidy(written) in _SHORTCUTS:
            shortcuts[written] = value
        else:
            ordinary[written] = value

    values = _parse_table(ordinary, Settings, "", label)
    for written, value in shortcuts.items():
        if value is None:
            continue
        table_name, name = path_of(written)
        table = fields_of(Settings)[table_name].table
        assert table is not None
        key = f"{table_name}.{name}"
        table_values = values.setdefault(table_name, {})
        if name in table_values:
            raise _given_twice(key, written)
        table_values[name] = _parse_value(value, fields_of(table)[name], key, label)
    return values


def path_of(written: str) -> list[str]:
    """The field names that a written, dotted key leads through: `Header` gives agent, headers."""
    first, *rest = [_tidy(part.strip(" \t\"'")) for part in written.split(".")]
    path = _SHORTCUTS.get(first, first).split(".") + rest
    return [_FIELD_NAMES.get(name, name) for name in path]


def _tidy(written: str) -> str:
    return written.strip().lower().replace("-", "_")


def _parse_table(raw: object, table: type[Struct], prefix: str, label: Label) -> dict[str, Any]:
    """Parse one table. `prefix` is its own dotted key, with a final dot."""
    values = {}
    for written, value in _as_table(raw, prefix.rstrip(".")).items():
        name = _tidy(written)
        field = fields_of(table).get(_FIELD_NAMES.get(name, name))
        if field is None or field.setting.internal:
            cause = f"'{prefix}{written}' is not a setting"
            raise SettingError(prefix + name, cause, _remedy_for_unknown(name, table))
        if value is None:
            continue
        key = prefix + field.name
        if field.name in values:
            raise _given_twice(key, prefix + written)
        values[field.name] = _parse_value(value, field, key, label)
    return values


def _parse_value(value: object, field: Field, key: str, label: Label) -> Any:
    table = field.table
    if table is not None:
        container = get_origin(field.hint)
        if container is list:
            return [_parse_table(entry, table, f"{key}.", label) for entry in as_list(value)]
        if container is dict and not field.setting.changes_to:
            return {
                name: _parse_table(entry, table, f"{key}.{name}.", label)
                for name, entry in _as_table(value, key).items()
            }
        return _parse_table(value, table, f"{key}.", label)
    if field.setting.parse is None:
        return value
    try:
        return field.setting.parse(value, label(key))
    except PassgridError as error:
        raise SettingError(key, error.cause, error.remedy) from None


def _as_table(value: object, key: str) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise SettingError(key, f"'{key}' must be a table", f"Start it with the line [{key}].")
    return value


def _given_twice(key: str, written: str) -> SettingError:
    return SettingError(key, f"{key} is given twice, once as '{written}'", "Keep one.")


def _remedy_for_unknown(name: str, table: type[Struct]) -> str:
    """Say where a misplaced key belongs, or what a misspelt one may have meant."""
    agent_name = _FIELD_NAMES.get(name, name)
    if table is not AgentSettings and agent_name in fields_of(AgentSettings):
        return f"It belongs to the agent: write agent.{name}."
    if table is not Settings and (name in fields_of(Settings) or name in _SHORTCUTS):
        return "Move it above the first [table], where it applies to the whole campaign."
    known = [field.name for field in fields_of(table).values() if not field.setting.internal]
    if table is Settings:
        known += _SHORTCUTS
    return suggest(name, known).strip() or f"The settings here are {listing(known, 40)}."
