"""Choose files by the patterns of `--protect`, `--restore` and `--hide`, which are as in
`.gitignore`, and leave out what tools generate.
"""

from __future__ import annotations

import os
import re
import warnings
from functools import lru_cache

# Tools fill these folders by themselves, so they say nothing of what an agent did.
VERSION_CONTROL = frozenset({".git", ".hg", ".jj", ".svn"})
BYTECODE = "__pycache__"
CACHES = frozenset({BYTECODE, ".hypothesis", ".mypy_cache", ".pytest_cache", ".ruff_cache"})
INSTALLED = frozenset({"node_modules", "site-packages", ".nox", ".tox"})
# A folder that holds one of these is a virtual environment or a cache, whatever its name.
MARKERS = ("pyvenv.cfg", "CACHEDIR.TAG")

_WRITTEN_BY_TOOLS = CACHES | VERSION_CONTROL


def source_of_bytecode(path: str) -> str | None:
    """Return the Python file that this one was compiled from, if it is in a cache of bytecode."""
    cache, name = os.path.split(path)
    folder, cache_name = os.path.split(cache)
    return os.path.join(folder, name.partition(".")[0] + ".py") if cache_name == BYTECODE else None


class Glob:
    """A glob matches paths against one pattern. A match of a folder covers all that is in it."""

    def __init__(self, text: str) -> None:
        parts = [part for part in text.split("/") if part not in ("", ".")]
        if "/" not in text.rstrip("/") and text != ".":
            parts.insert(0, "**")
        # Honest work changes these folders, so a pattern looks into one only if it names it.
        self.skipped_folders = _WRITTEN_BY_TOOLS.difference(parts)
        # Installed packages have tests of their own, which `test_*.py` does not mean.
        self._packages = INSTALLED.difference(parts) if parts[:1] == ["**"] else frozenset()
        # Every path is matched as a folder, so that `tests/**` also covers a link named `tests`.
        self._regex = _compiled("/".join(["", *parts, "**"]))

    def matches(self, path: str) -> bool:
        if not (self._regex and self._regex.search(f"{path}/")):
            return False
        names = path.split("/")
        for depth, name in enumerate(names, 1):
            if name in self._packages and not self._regex.search("/".join([*names[:depth], ""])):
                return False
        skipped = self.skipped_folders.intersection(names)
        # Python writes only bytecode into its cache, so any other file there is the agent's.
        return not skipped or (skipped == {BYTECODE} and ".pyc" not in names[-1])


@lru_cache(maxsize=256)
def _compiled(pattern: str) -> re.Pattern[str] | None:
    """Compile a pattern. A malformed one gives None, and matches nothing, as in git."""
    from pathspec.patterns.gitignore.basic import GitIgnoreBasicPattern

    try:
        regex, _ = GitIgnoreBasicPattern.pattern_to_regex(pattern)
        # Python warns of `[[]`, which is how a pattern names a bracket.
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            return re.compile(regex, re.DOTALL) if regex else None  # A name may hold a line break.
    except (ValueError, re.error):
        return None
