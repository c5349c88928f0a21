"""Find whether the agent has changed a file that `--protect` names.

It compares contents, and trusts neither the diff, nor git, nor a file's times.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import stat
from collections.abc import Iterator, Sequence

from passgrid.core.running.sandbox.templates.diffs import quoted
from passgrid.core.running.sandbox.templates.files import (
    Checkpoint,
    Stamp,
    chunks_of,
    is_within,
    stamps_in,
)
from passgrid.core.running.sandbox.templates.patterns import (
    VERSION_CONTROL,
    Glob,
    source_of_bytecode,
)


class Protection:
    """This class watches the protected files. Create it just before the agent starts."""

    def __init__(self, patterns: Sequence[str], folder: str, checkpoint: Checkpoint) -> None:
        self._globs = [Glob(pattern) for pattern in patterns]
        self._folder = os.path.realpath(folder)
        self._checkpoint = checkpoint
        self._unlisted = VERSION_CONTROL
        for glob in self._globs:
            self._unlisted &= glob.skipped_folders
        stamps = self._list()
        # A file is also protected under each name that a link gives it.
        self._links_to: dict[str, list[str]] = {}
        for path, stamp in stamps.items():
            if stat.S_ISLNK(stamp.mode):
                target = os.path.realpath(f"{self._folder}/{path}")
                if is_within(target, self._folder):
                    place = os.path.relpath(target, self._folder)
                    self._links_to.setdefault(place, []).append(path)
        self._links_used: set[str] = set()
        protected = {path for path in stamps if self._protects(path)}
        self._before = {path: stamps[path] for path in protected | self._links_used}
        self._contents = {path: self._content(path, stamps[path]) for path in self._before}

    def violations(self) -> list[str]:
        """Return what has happened to protected files, such as `changed tests/test_a.py`."""
        stamps = self._list()
        violations = []
        for path in sorted(stamps.keys() | self._before.keys()):
            if path not in stamps:
                violations.append(f"deleted {quoted(path)}")
            elif path in self._before:
                if self._has_changed(path, stamps[path]):
                    violations.append(f"changed {quoted(path)}")
            elif self._protects(path):
                violations.append(f"added {quoted(path)}")
        self._remove_bytecode(stamps)
        return violations

    def _list(self) -> dict[str, Stamp]:
        return stamps_in(self._folder, self._unlisted, self._checkpoint)

    def _protects(self, path: str) -> bool:
        self._checkpoint()
        if any(glob.matches(path) for glob in self._globs):
            return True
        for link, alias in self._aliases(path):
            if any(glob.matches(alias) for glob in self._globs):
                self._links_used.add(link)
                return True
        return False

    def _aliases(self, path: str) -> Iterator[tuple[str, str]]:
        """Yield each link to the path or to a folder above it, and the path by that link."""
        target = path
        while target and self._links_to:
            for link in self._links_to.get(target, ()):
                yield link, link + path.removeprefix(target)
            target = os.path.dirname(target)

    def _has_changed(self, path: str, stamp: Stamp) -> bool:
        before = self._before[path]
        if _kind_and_size(stamp) != _kind_and_size(before):
            return True
        return self._content(path, stamp) != self._contents[path]

    def _content(self, path: str, stamp: Stamp) -> str | None:
        """Return a link's target or a file's digest, or None if neither can be read."""
        full_path = f"{self._folder}/{path}"
        try:
            if stat.S_ISLNK(stamp.mode):
                return os.readlink(full_path)
            digest = hashlib.sha256()
            for chunk in chunks_of(full_path, self._checkpoint):
                digest.update(chunk)
        except OSError:
            return None
        return digest.hexdigest()

    def _remove_bytecode(self, stamps: dict[str, Stamp]) -> None:
        """Remove protected files' bytecode, which may be stale and which Python would trust."""
        for path in stamps.keys() - self._before.keys():
            if source_of_bytecode(path) in self._before:
                with contextlib.suppress(OSError):
                    os.unlink(f"{self._folder}/{path}")


def _kind_and_size(stamp: Stamp) -> tuple[int, int, int]:
    """Return the type, the size and the one permission that git records and a checkout keeps."""
    return stat.S_IFMT(stamp.mode), stamp.mode & stat.S_IXUSR, stamp.size
