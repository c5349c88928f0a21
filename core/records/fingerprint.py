"""These are the keys of a fingerprint. They are part of the recording's format."""

from __future__ import annotations

import os

COMMIT = "git commit"
DIRTY = "git dirty"
GIT_REFUSED = "git refused"
SANDBOX = "sandbox"
ALL_CHANGED = "."  # This stands for all the changed files, where they are too many.
UNREAD = "~"  # This starts a digest of a file's size and time, where its contents were not read.


def as_recorded(name: str) -> str:
    """Return a file's name as valid UTF-8, which a recording must be and a name need not."""
    return os.fsencode(name).decode(errors="backslashreplace")
