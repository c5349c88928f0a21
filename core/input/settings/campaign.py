"""Settings from a campaign file and from flags. The flag wins."""

from __future__ import annotations

import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from passgrid.core.base.errors import PassgridError
from passgrid.core.input.files.decoding import read_text
from passgrid.core.input.settings.conversion import Label, SettingError
from passgrid.core.input.settings.declaration import fields_of
from passgrid.core.input.settings.options import OPTIONS
from passgrid.core.input.settings.schema import (
    LARGEST_COUNT,
    AgentSettings,
    Settings,
    build,
    merge_agent,
)
from passgrid.core.input.settings.tables import normalise, path_of

DEFAULT_FILE = "passgrid.toml"

_OTHER_MODELS = ("judge", "user")  # Tables that are merged key by key, as the agent's is.
_FLAGS_BY_KEY = {option.key: option.long_flag for option in OPTIONS}


def as_flag(key: str) -> str:
    """The flag that sets a dotted key. A key of the agent may leave out its `agent.`."""
    flag = _FLAGS_BY_KEY.get(key) or _FLAGS_BY_KEY.get(f"agent.{key}")
    if flag:
        return flag
    return "--" + re.sub("[_.]", "-", key.removeprefix("agent."))


def load(file: Path | None, flags: Mapping[str, Any], label: Label = as_flag) -> Settings:
    """The settings of a new campaign. `flags` may also be Python keywords."""
    return combine(file, from_flags(flags, label), Path.cwd())


def from_flags(flags: Mapping[str, Any], label: Label = as_flag) -> dict[str, Any]:
    """Parse and check flags or Python keywords. Their paths are relative to the current folder."""
    overrides = _with_absolute_paths(normalise(flags, label), Path.cwd())
    checked = build(overrides, label)
    for name in overrides:
        # A table stays a dict of the keys that were set, to be merged with the file's.
        if fields_of(Settings)[name].table is None:
            overrides[name] = getattr(checked, name)
    return overrides


def combine(file: Path | None, overrides: Mapping[str, Any], folder: Path) -> Settings:
    """Read the campaign file, if there is one, and apply what `from_flags` returned."""
    values = _read(file) if file else {}
    values = apply_overrides(values, overrides)
    if "baseline" in values:
        # Unless the user gives a number, the baseline's rounds are the only cap.
        values.setdefault("attempts", LARGEST_COUNT)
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
    """A source that is not a file in `folder` may be an id or `latest`, so it stays as it is."""
    absolute = str(folder / os.path.expanduser(source))
    path, _, _condition = absolute.partition("#")
    return absolute if os.path.exists(path) else str(source)


def _read(file: Path) -> dict[str, Any]:
    text = read_text(file)
    try:
        values = normalise(tomllib.loads(text))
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
    wanted = path_of(key)
    table = ""
    best_line = None
    best_depth = 0
    for number, line in enumerate(text.split("\n"), 1):
        if header := re.match(r"\s*\[+([^\]]+)\]", line):
            table = f"{header[1]}."
            path = path_of(header[1])
        elif assignment := re.match(r"([^=#]+)=", line):
            path = path_of(table + assignment[1])
        else:
            continue
        depth = min(len(path), len(wanted))
        if path[:depth] == wanted[:depth] and depth > best_depth:
            best_line = number
            best_depth = depth
    return best_line
