"""Settings from a campaign file and from flags. The flag wins."""

from __future__ import annotations

import os
import re
import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from passgrid.core.base.errors import PassgridError
from passgrid.core.input.files import read_text
from passgrid.core.input.settings import schema as settings
from passgrid.core.input.settings.schema import PATH_KEYS, SettingError, Settings
from passgrid.core.input.settings.tables import normalise

DEFAULT_FILE = "passgrid.toml"


def as_flag(key: str) -> str:
    return "--" + re.sub("[_.]", "-", key.removeprefix("agent.")).replace("headers", "header")


def load(
    file: Path | None, given: Mapping[str, Any], label: Callable[[str], str] = as_flag
) -> Settings:
    return combine(file, from_flags(given, label), Path.cwd())


def from_flags(given: Mapping[str, Any], label: Callable[[str], str] = as_flag) -> dict[str, Any]:
    """Flags or keyword arguments, checked. Their paths are relative to the current folder."""
    overrides = _anchored(normalise(given, label), Path.cwd())
    checked = settings.build(overrides, label)
    tables = ("agent", "conditions", "judge", "checks")
    return {key: overrides[key] if key in tables else getattr(checked, key) for key in overrides}


def overridden_keys(overrides: Mapping[str, Any]) -> list[str]:
    agent = overrides.get("agent", {})
    return [
        *(key for key in overrides if key not in ("agent", "judge")),
        *(f"judge.{key}" for key in overrides.get("judge", {})),
        *(f"agent.{key}" for key in agent),
        *(f"agent.env.{name}" for name in agent.get("env", {})),
    ]


def combine(file: Path | None, overrides: Mapping[str, Any], folder: Path) -> Settings:
    """The file's settings under normalised overrides."""
    values = _read(file) if file else {}
    agent_changes = overrides.get("agent", {})
    # An agent that the file names is run from the file's folder, where its relative paths work.
    if file and not any(kind in agent_changes for kind in ("command", "python", "tools")):
        folder = file.absolute().parent
    if "check" in overrides or "grader" in overrides:
        values = {key: value for key, value in values.items() if key not in ("check", "grader")}
    if "baseline" in values or "baseline" in overrides:
        # Unless the user gives a number, the baseline's rounds are the only cap.
        values = {"attempts": settings.LARGEST_COUNT, **values}
    return settings.build(
        {
            **values,
            **overrides,
            "agent": settings.merge_agent(values.get("agent", {}), agent_changes),
            "judge": values.get("judge", {}) | overrides.get("judge", {}),
            "folder": str(folder),
            "campaign_file": str(file.absolute()) if file else None,
            "overridden": overridden_keys(overrides),
        }
    )


def _anchored(values: dict[str, Any], folder: Path) -> dict[str, Any]:
    for key in PATH_KEYS:
        if isinstance(path := values.get(key), str | os.PathLike):
            values[key] = os.path.normpath(folder / os.path.expanduser(path))
    for key in ("baseline", "flaky_in"):  # A source may also be an id, or `latest`.
        if isinstance(word := values.get(key), str | os.PathLike):
            path = folder / os.path.expanduser(word)
            values[key] = str(path if os.path.exists(str(path).partition("#")[0]) else word)
    return values


def _read(file: Path) -> dict[str, Any]:
    text = read_text(file)
    try:
        values = normalise(tomllib.loads(text))
        settings.build(values).agents()
    except tomllib.TOMLDecodeError as error:
        problem, _, where = str(error).partition(" (at ")
        line = re.match(r"line (\d+)", where)
        remedy = (
            'Put text in straight quotes, as in precision = "3%", and backslashes in single ones.'
        )
        if file.suffix.lower() != ".toml":
            remedy = "If it is a task file, pass it with --tasks; a command goes after --."
        raise PassgridError(
            f"this is not valid TOML ({problem})",
            remedy,
            file=file,
            line=int(line[1]) if line else text.rstrip().count("\n") + 1,
        ) from None
    except RecursionError:
        raise PassgridError("it is nested too deeply", "Flatten it.", file=file) from None
    except SettingError as error:
        raise error.at(file, _line_of(error.key, text)) from None
    return _anchored(values, file.absolute().parent)


def _line_of(key: str, text: str) -> int | None:
    """The line that sets a dotted key. tomllib keeps no positions, so this looks for it."""

    def parts(name: str) -> list[str]:
        return [part.strip(" \t\"'").lower().replace("-", "_") for part in name.split(".")]

    wanted = parts(key)
    table: list[str] = []
    best, best_depth = None, 0
    for number, line in enumerate(text.split("\n"), 1):
        if header := re.match(r"\s*\[+([^\]]+)\]", line):
            path = table = parts(header[1])
        elif assignment := re.match(r"([^=#]+)=", line):
            path = table + parts(assignment[1])
        else:
            continue
        depth = min(len(path), len(wanted))
        if path[:depth] == wanted[:depth] and depth > best_depth:
            best, best_depth = number, depth
    return best
