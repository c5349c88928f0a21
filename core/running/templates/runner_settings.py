"""Read the test runner's part of a file that also holds other settings of a project."""

from __future__ import annotations

import configparser
import json
import re
import tomllib
from collections.abc import Callable

from passgrid.core.running.templates.files import read_small_text

_RECIPE_FOR_TESTS = re.compile(
    r"^[\w.-]*?(?:test|check)[\w.-]*+ ?:.*\n((?:\t.*\n?)++)", re.MULTILINE
)


def _of_makefile(text: str) -> object:
    """Return only the tests' recipes, since a fix may add to what the tests depend on."""
    return [recipe.strip() for recipe in _RECIPE_FOR_TESTS.findall(text)]


def _of_pyproject(text: str) -> object:
    return tomllib.loads(text).get("tool", {}).get("pytest")


def _of_setup_cfg(text: str) -> object:
    parser = configparser.RawConfigParser(strict=False)
    parser.read_string(text)
    return parser.items("tool:pytest")


def _of_package(text: str) -> object:
    package = json.loads(text)
    scripts = {name: line for name, line in package.get("scripts", {}).items() if "test" in name}
    return scripts | {name: package[name] for name in ("jest", "mocha", "ava") if name in package}


FILES: dict[str, Callable[[str], object]] = {
    "pyproject.toml": _of_pyproject,
    "setup.cfg": _of_setup_cfg,
    "package.json": _of_package,
    **dict.fromkeys(("Makefile", "makefile", "GNUmakefile"), _of_makefile),
}


def part_of(name: str, path: str) -> object:
    """Return the runner's part, or None if the file is missing, is damaged, or has no such part."""
    try:
        return FILES[name](read_small_text(path)) or None
    except (ValueError, AttributeError, RecursionError, configparser.Error):
        return None
