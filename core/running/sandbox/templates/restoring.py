"""Put the tests back before grading, so that rewriting one gains nothing.

One mechanism serves `--restore` and `--hide`. A hidden file is one that the copy starts without.
"""

from __future__ import annotations

import configparser
import contextlib
import json
import os
import re
import shutil
import stat
import tarfile
import tomllib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from passgrid.core.base.regexes import lazy_regex
from passgrid.core.input.git import digest_of_all
from passgrid.core.input.sandbox_spec import FrozenTemplate
from passgrid.core.input.settings.schema import Settings
from passgrid.core.running.sandbox.templates.files import (
    Checkpoint,
    Stamp,
    copy_file,
    read_small_text,
    remove_folder,
    stamp_of,
    stamps_in,
)
from passgrid.core.running.sandbox.templates.freezing import archive_of
from passgrid.core.running.sandbox.templates.patterns import (
    BYTECODE,
    CACHES,
    INSTALLED,
    VERSION_CONTROL,
    Glob,
    source_of_bytecode,
)

_USUAL_TESTS = (
    *("tests", "__tests__", "/test", "src/test", "testdata", "__snapshots__"),
    *("test_*.py", "*_test.py", "tests.py", "/test.py", "conftest.py"),
    *("/test.[jt]s", "/test.[cm][jt]s"),
    *("pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", "tox.ini"),
    *("/pytest.py", "/unittest.py", "sitecustomize.py"),  # These would run in the runner's place.
    *(f"*.{kind}.{end}" for kind in ("test", "spec") for end in ("[jt]s", "[jt]sx", "[cm][jt]s")),
    *("jest.config.*", "vitest.config.*", "playwright.config.*", ".mocharc.*"),
    *("*_test.go", "*_spec.rb", "spec_helper.rb", ".rspec", "phpunit.xml*", "*.bats"),
)
_UNLISTED = VERSION_CONTROL | INSTALLED | (CACHES - {BYTECODE})

_RECIPE_FOR_TESTS = lazy_regex(
    r"^[\w.-]*?(?:test|check)[\w.-]*+ ?:.*\n((?:\t.*\n?)++)", re.MULTILINE
)


def patterns_of(settings: Settings) -> list[str]:
    """Return the patterns of the files to put back, apart from those that a check names."""
    given = [pattern for pattern in settings.restore if pattern != "none"]
    return [*(given if settings.restore else _USUAL_TESTS), *settings.hide]


def digest_of_tests(digests: Mapping[str, str], settings: Settings) -> str:
    """Return one digest for the tests among a template's files, which are a part of the grader."""
    globs = [Glob(pattern) for pattern in patterns_of(settings)]
    tests = [path for path in digests if any(glob.matches(path) for glob in globs)]
    return digest_of_all({path: digests[path] for path in tests})


class Restoration:
    """This class puts files back as the set-up left them. Create it before the agent starts."""

    def __init__(
        self,
        patterns: Sequence[str],
        folder: str,
        frozen: FrozenTemplate,
        aside: str,
        checkpoint: Checkpoint,
        watches_runner_settings: bool,
    ) -> None:
        self._mixed_files = _RUNNER_PARTS if watches_runner_settings else ()
        self._globs = [Glob(pattern) for pattern in patterns]
        self._unlisted = _UNLISTED.difference(*(pattern.split("/") for pattern in patterns))
        self._folder = folder
        self._frozen = frozen
        self._checkpoint = checkpoint
        stamps = self._list()
        self._listed = set(stamps)
        self._before = {path: stamps[path] for path in stamps if self._is_watched(path)}
        self._sources: dict[str, str] = {}
        self._links: dict[str, str] = {}
        for number, (path, stamp) in enumerate(self._before.items()):
            if stat.S_ISLNK(stamp.mode):
                self._links[path] = os.readlink(f"{folder}/{path}")
            elif self._is_as_frozen(path, stamp):
                self._sources[path] = f"{frozen.folder}/{path}"
            elif stat.S_ISREG(stamp.mode):
                os.makedirs(aside, exist_ok=True)
                self._sources[path] = f"{aside}/restore-{number}"
                copy_file(f"{folder}/{path}", self._sources[path], checkpoint)

    def put_back(self) -> list[str]:
        """Put the files back, and return the paths at which that undid the agent's work."""
        stamps = self._list()
        added = [path for path in stamps if path not in self._listed and self._is_watched(path)]
        changed = [path for path, stamp in self._before.items() if stamps.get(path) != stamp]
        added, changed = ([*filter(self._bears_on_tests, paths)] for paths in (added, changed))
        # Python trusts bytecode over its source.
        tests = {*self._before, *added, *self._frozen.hidden}
        compiled = [path for path in stamps if source_of_bytecode(path) in tests]
        for path in (*added, *compiled):
            with contextlib.suppress(FileNotFoundError):
                os.unlink(f"{self._folder}/{path}")
        for path in changed:
            if path in self._links:
                os.symlink(self._links[path], self._cleared(path))
            elif path in self._sources:
                copy_file(self._sources[path], self._cleared(path), self._checkpoint)
                # With its old time, a build would keep what it made of the edit.
                os.utime(f"{self._folder}/{path}")
        if self._frozen.hidden:
            self._add_hidden()
        return sorted(added + changed)

    def _add_hidden(self) -> None:
        with tarfile.open(archive_of(self._frozen)) as archive:
            for member in archive:
                self._checkpoint()
                place = self._cleared(member.name)
                if member.issym():
                    os.symlink(member.linkname, place)
                elif contents := archive.extractfile(member):
                    with open(place, "xb") as file:
                        shutil.copyfileobj(contents, file)
                    os.chmod(place, member.mode)

    def _cleared(self, path: str) -> str:
        """Make way for a file. A link in place of one of its folders could lead anywhere."""
        place = Path(self._folder)
        for name in ("", *path.split("/")[:-1]):
            place /= name
            if place.is_symlink() or place.is_file():
                place.unlink()
            place.mkdir(exist_ok=True)
            if not os.access(place, os.W_OK):
                place.chmod(stat.S_IRWXU)
        place /= os.path.basename(path)
        if place.is_dir():
            remove_folder(place)
        place.unlink(missing_ok=True)
        return str(place)

    def _list(self) -> dict[str, Stamp]:
        return stamps_in(self._folder, self._unlisted, self._checkpoint)

    def _is_watched(self, path: str) -> bool:
        return os.path.basename(path) in self._mixed_files or self._matches(path)

    def _bears_on_tests(self, path: str) -> bool:
        """Return whether a change affects the tests. Of a mixed file, only a runner's part does."""
        if self._matches(path):
            return True
        name, now = os.path.basename(path), f"{self._folder}/{path}"
        before = _part_of(name, self._sources.get(path, ""))
        return path not in self._links and before != _part_of(name, now)

    def _matches(self, path: str) -> bool:
        return any(glob.matches(path) for glob in self._globs)

    def _is_as_frozen(self, path: str, stamp: Stamp) -> bool:
        try:
            frozen = stamp_of(os.lstat(f"{self._frozen.folder}/{path}"))
        except OSError:
            return False
        is_same_size_and_time = frozen.size == stamp.size and frozen.modified == stamp.modified
        return is_same_size_and_time and frozen.mode == stamp.mode


# These functions read the test runner's part of a file that also holds other settings.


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


_RUNNER_PARTS: dict[str, Callable[[str], object]] = {
    "pyproject.toml": _of_pyproject,
    "setup.cfg": _of_setup_cfg,
    "package.json": _of_package,
    **dict.fromkeys(("Makefile", "makefile", "GNUmakefile"), _of_makefile),
}


def _part_of(name: str, path: str) -> object:
    """Return the runner's part, or None if the file is missing, is damaged, or has no such part."""
    try:
        return _RUNNER_PARTS[name](read_small_text(path)) or None
    except (ValueError, AttributeError, RecursionError, configparser.Error):
        return None
