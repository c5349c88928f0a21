"""Read and check the settings of a campaign file and of flags. A flag wins over the file."""

from __future__ import annotations

import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_origin

from msgspec import Struct

from passgrid.core.base.errors import PassgridError, suggest
from passgrid.core.base.text import listing
from passgrid.core.input.files.decoding import read_text
from passgrid.core.input.settings.conversion import Label, SettingError
from passgrid.core.input.settings.declaration import Field, fields_of
from passgrid.core.input.settings.options import OPTIONS
from passgrid.core.input.settings.parsers import as_list
from passgrid.core.input.settings.schema import (
    AGENT_KINDS,
    LARGEST_COUNT,
    AgentSettings,
    Settings,
    build,
    merge_agent,
)

DEFAULT_FILE = "passgrid.toml"

_OTHER_MODELS = ("judge", "user")  # These tables are merged key by key, as the agent's is.
_FLAGS_BY_KEY = {option.key: option.long_flag for option in OPTIONS}

# Whatever the command line can set may be written at the top level, even if its field is inside
# a table. These are those names, and their dotted keys.
_SHORTCUTS = {kind: f"agent.{kind}" for kind in AGENT_KINDS}

# In any table, a field also answers to its flag's name: `header` is `headers`.
_FIELD_NAMES = {option.name: option.field.name for option in OPTIONS if option.setting.flag_name}


def as_flag(key: str) -> str:
    """Return the flag that sets a dotted key. A key of the agent may leave out its `agent.`."""
    flag = _FLAGS_BY_KEY.get(key) or _FLAGS_BY_KEY.get(f"agent.{key}")
    return flag or "--" + re.sub("[_.]", "-", key.removeprefix("agent."))


def load(file: Path | None, flags: Mapping[str, Any], label: Label = as_flag) -> Settings:
    """Return the settings of a new campaign. `flags` may also be Python keywords."""
    return combine(file, from_flags(flags, label), Path.cwd())


def from_flags(flags: Mapping[str, Any], label: Label = as_flag) -> dict[str, Any]:
    """Parse and check flags or Python keywords. Their paths are relative to the current folder."""
    overrides = _with_absolute_paths(_normalise(flags, label), Path.cwd())
    checked = build(overrides, label)
    for name in overrides:
        # A table stays a dict of the keys that were set, to be merged with the file's.
        if fields_of(Settings)[name].table is None:
            overrides[name] = getattr(checked, name)
    return overrides


def combine(file: Path | None, overrides: Mapping[str, Any], folder: Path) -> Settings:
    """Read the campaign file, if there is one, and apply what `from_flags` returned."""
    values = _read(file) if file else {}
    if "conditions" in values and "conditions" in overrides:
        raise _several_models_and_conditions()
    values = apply_overrides(values, overrides)
    if "baseline" in values:
        # Unless the user gives a number, the baseline's rounds are the only cap.
        values.setdefault("attempts", LARGEST_COUNT)
    if "min_attempts" in values:
        values["min_trials"] = None
    if file:
        values["campaign_file"] = str(file.absolute())
        # An agent that the file names is run from the file's folder, where its relative paths work.
        if not _names_code(overrides.get("agent", {})):
            folder = file.absolute().parent
    values["folder"] = str(folder)
    return build(values)


def apply_overrides(values: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Put overrides over a file's or a recording's settings, and note them in `overridden`."""
    merged = dict(values)
    # These are two ways to grade, so giving either replaces both.
    if "check" in overrides or "grader" in overrides:
        merged.pop("check", None)
        merged.pop("grader", None)
    merged |= overrides
    merged["agent"] = merge_agent(values.get("agent", {}), overrides.get("agent", {}))
    for table in _OTHER_MODELS:
        merged[table] = values.get(table, {}) | overrides.get(table, {})
    overridden = values.get("overridden", []) + _overridden_keys(overrides)
    merged["overridden"] = list(dict.fromkeys(overridden))
    return merged


def overrides_in(recorded: Mapping[str, Any]) -> dict[str, Any]:
    """Pick out of recorded settings those that `apply_overrides` noted as overridden."""
    overridden = set(recorded.get("overridden", []))

    def pick(table: Mapping[str, Any], prefix: str) -> dict[str, Any]:
        return {name: value for name, value in table.items() if prefix + name in overridden}

    agent = pick(recorded.get("agent", {}), "agent.")
    if "env" in agent:
        agent["env"] = pick(agent["env"], "agent.env.")
    others = {table: pick(recorded.get(table, {}), f"{table}.") for table in _OTHER_MODELS}
    return pick(recorded, "") | {"agent": agent} | others


def _overridden_keys(overrides: Mapping[str, Any]) -> list[str]:
    agent = overrides.get("agent", {})
    keys = [name for name in overrides if name not in ("agent", *_OTHER_MODELS)]
    keys += [f"{table}.{name}" for table in _OTHER_MODELS for name in overrides.get(table, {})]
    keys += [f"agent.{name}" for name in agent]
    keys += [f"agent.env.{variable}" for variable in agent.get("env", {})]
    return keys


def _names_code(agent: Mapping[str, Any]) -> bool:
    fields = fields_of(AgentSettings).values()
    return any(field.setting.names_code and field.name in agent for field in fields)


def _with_absolute_paths(values: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """Make the paths among the settings absolute, taking them as relative to `folder`."""
    resolved = dict(values)
    for name, value in values.items():
        setting = fields_of(Settings)[name].setting
        if (
            setting.is_path
            and isinstance(value, list)
            and isinstance(getattr(Settings(), name), list)
        ):
            resolved[name] = [_absolute_path(path, folder) for path in value]
        elif setting.is_path and isinstance(value, str | os.PathLike):
            resolved[name] = _absolute_path(value, folder)
        elif setting.is_source and isinstance(value, str | os.PathLike):
            resolved[name] = _absolute_source(value, folder)
    return resolved


def _absolute_path(path: str | os.PathLike[str], folder: Path) -> str:
    return os.path.normpath(folder / os.path.expanduser(path))


def _absolute_source(source: str | os.PathLike[str], folder: Path) -> str:
    """Make a source's path absolute. One that is no file may be an id or `latest`, and stays."""
    if source == "auto":  # A file of that name is `./auto`.
        return "auto"
    absolute = str(folder / os.path.expanduser(source))
    path, _, _condition = absolute.partition("#")
    return absolute if os.path.exists(path) else str(source)


def _read(file: Path) -> dict[str, Any]:
    text = read_text(file)
    try:
        values = _normalise(tomllib.loads(text))
        # Check the file and its conditions alone, while an error can still be given its line.
        build(values).agents()
    except tomllib.TOMLDecodeError as error:
        raise _not_toml(error, file, text) from None
    except RecursionError:
        raise PassgridError("it is nested too deeply", "Flatten it.", file=file) from None
    except SettingError as error:
        raise error.at(file, _line_of(error.key, text)) from None
    return _with_absolute_paths(values, file.absolute().parent)


def _not_toml(error: tomllib.TOMLDecodeError, file: Path, text: str) -> PassgridError:
    # tomllib ends its message with "(at line 3, column 7)" or "(at end of document)".
    problem, _, place = str(error).partition(" (at ")
    line = text.rstrip().count("\n") + 1
    if match := re.match(r"line (\d+)", place):
        line = int(match[1])
    if file.suffix.lower() == ".toml":
        remedy = (
            'Put text in straight quotes, as in precision = "3%", and backslashes in single ones.'
        )
    else:
        remedy = "If it is a task file, pass it with --tasks; a command goes after --."
    return PassgridError(f"this is not valid TOML ({problem})", remedy, file=file, line=line)


def _line_of(key: str, text: str) -> int | None:
    """Find the line that sets a dotted key, or else its table. tomllib keeps no positions."""
    wanted = _path_of(key)
    table = ""
    best_line = None
    best_depth = 0
    for number, line in enumerate(text.split("\n"), 1):
        if header := re.match(r"\s*\[+([^\]]+)\]", line):
            table = f"{header[1]}."
            path = _path_of(header[1])
        elif assignment := re.match(r"([^=#]+)=", line):
            path = _path_of(table + assignment[1])
        else:
            continue
        depth = min(len(path), len(wanted))
        if path[:depth] == wanted[:depth] and depth > best_depth:
            best_line = number
            best_depth = depth
    return best_line


# These functions parse tables of settings, from how people write them to what `Settings` takes.

_SHORTCUTS |= {option.name: option.key for option in OPTIONS if "." in option.key}


def _normalise(raw: Mapping[str, Any], label: Label = str) -> dict[str, Any]:
    """Parse settings as people write them, and put each under its field's name, in its table."""
    shortcuts = {written: value for written, value in raw.items() if _tidy(written) in _SHORTCUTS}
    ordinary = {written: value for written, value in raw.items() if written not in shortcuts}
    values = _parse_table(ordinary, Settings, "", label)
    for written, value in shortcuts.items():
        if value is None:
            continue
        table_name, name = _path_of(written)
        table = fields_of(Settings)[table_name].table
        assert table is not None
        key = f"{table_name}.{name}"
        table_values = values.setdefault(table_name, {})
        if name in table_values:
            raise _given_twice(key, written)
        table_values[name] = _parse_value(value, fields_of(table)[name], key, label)
    return _with_a_condition_for_each_model(values)


def _with_a_condition_for_each_model(values: dict[str, Any]) -> dict[str, Any]:
    models = values.get("agent", {}).get("model")
    if not isinstance(models, list | tuple) or not models:
        return values
    values["agent"]["model"] = models[0]
    if len(models) == 1:
        return values
    if len(set(map(str, models))) < len(models):
        raise SettingError("agent.model", "a model is named twice", "Name each one once.")
    if "conditions" in values:
        raise _several_models_and_conditions()
    return values | {"conditions": {str(model): {"agent": {"model": model}} for model in models}}


def _several_models_and_conditions() -> SettingError:
    remedy = "Give each of the conditions its own agent.model."
    return SettingError("agent.model", "several models cannot go with conditions", remedy)


def _path_of(written: str) -> list[str]:
    """Return the field names in a written, dotted key: `Header` gives agent, headers."""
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


# These functions refuse settings that cannot go together, as their fields declare.


def check_agent_kind(agent: AgentSettings, settings: Settings) -> None:
    """Refuse an agent of two kinds, or with a setting that its kind would ignore."""
    kinds = agent.kinds
    if len(kinds) > 1:
        raise PassgridError(f"the agent is given as {' and as '.join(kinds)}", "Keep one.")
    if not kinds:
        return
    defaults = AgentSettings()
    for field in fields_of(AgentSettings).values():
        setting = field.setting
        if getattr(agent, field.name) == getattr(defaults, field.name):
            continue
        if setting.set_by_proxy and settings.capture == "proxy":
            continue
        if setting.only_for and kinds[0] not in setting.only_for:
            needed = " or ".join(
                "a command" if kind == "command" else as_flag(kind) for kind in setting.only_for
            )
            cause = f"{as_flag(field.name)} has no effect without {needed}"
            raise PassgridError(cause, "Leave it out.")
    if agent.mcp_headers and not any(
        each.calls_mcp_over_http for each in settings.agents().values()
    ):
        raise PassgridError(
            "--mcp-header has no effect without an address in --mcp",
            "A server that is a command takes its token from --env.",
        )


def check_fits_dask(settings: Settings) -> None:
    """Refuse the settings that cannot go with --dask."""
    for field in fields_of(Settings).values():
        reason = field.setting.not_with_dask
        if reason and getattr(settings, field.name):
            cause = f"{as_flag(field.name)} cannot go with --dask, since {reason}"
            raise PassgridError(cause, "Leave one out.")


def check_fits_results(settings: Settings) -> None:
    """Refuse the settings that cannot go with --results."""
    for field in fields_of(Settings).values():
        if field.setting.not_with_results and getattr(settings, field.name):
            cause = f"{as_flag(field.name)} cannot go with --results"
            raise PassgridError(cause, "The suite has its own tasks and verdicts.")
