"""Name the folders that tools fill by themselves, which say nothing of what an agent did."""

from __future__ import annotations

import os

VERSION_CONTROL = frozenset({".git", ".hg", ".jj", ".svn"})
BYTECODE = "__pycache__"
CACHES = frozenset({BYTECODE, ".hypothesis", ".mypy_cache", ".pytest_cache", ".ruff_cache"})
INSTALLED = frozenset({"node_modules", "site-packages", ".nox", ".tox"})
# A folder that holds one of these is a virtual environment or a cache, whatever its name.
MARKERS = ("pyvenv.cfg", "CACHEDIR.TAG")


def source_of_bytecode(path: str) -> str | None:
    """Return the Python file that this one was compiled from, if it is in a cache of bytecode."""
    cache, name = os.path.split(path)
    folder, cache_name = os.path.split(cache)
    return os.path.join(folder, name.partition(".")[0] + ".py") if cache_name == BYTECODE else None
