"""The folders that tools fill by themselves, which say nothing of what an agent did."""

VERSION_CONTROL = frozenset({".git", ".hg", ".jj", ".svn"})
BYTECODE = "__pycache__"
CACHES = frozenset({BYTECODE, ".hypothesis", ".mypy_cache", ".pytest_cache", ".ruff_cache"})
INSTALLED = frozenset({"node_modules", "site-packages", ".nox", ".tox"})
# A folder that holds one of these is a virtual environment or a cache, whatever its name.
MARKERS = ("pyvenv.cfg", "CACHEDIR.TAG")
