"""The keys of a fingerprint. They are part of the recording's format."""

from __future__ import annotations

import os

COMMIT = "git commit"
DIRTY = "git dirty"
GIT_REFUSED = "git refused"
SANDBOX = "sandbox"
ALL_CHANGED = "."  # The name for all the changed files together, where they are too many.
UNREAD = "~"  # Starts a digest of a file's size and time, where its contents were not read.


def as_recorded(name: str) -> str:
    """A file's name need not be valid UTF-8, and a recording must be."""
    return os.fsencode(name).decode(errors="backslashreplace")
