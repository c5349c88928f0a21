"""The keys of a fingerprint. They are part of the recording's format."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from typing import Any

COMMIT = "git commit"
DIRTY = "git dirty"
FILES_LISTED = "git files"  # Marks a fingerprint that lists its changed files.
SCRIPT_BY_NAME = "file "
ALL_CHANGED = "."  # The name for all the changed files together, where they are too many.


@dataclass
class Files:
    """Digests by path, from the top of the checkout or else from the campaign's folder.

    A fingerprint holds each as a key `KIND DIGEST PATH` whose value is null, since an earlier
    passgrid would report any other value as a change.
    """

    script: dict[str, str] = field(default_factory=dict)  # Run by trials, tracked or not.
    committed: dict[str, str] = field(default_factory=dict)  # Empty if there are too many.
    changed: dict[str, str] = field(default_factory=dict)  # Tracked, and not as committed.

    @classmethod
    def of(cls, fingerprint: dict[str, Any]) -> Files:
        files = cls()
        kinds = vars(files)
        for key in fingerprint:
            kind, _, rest = key.partition(" ")
            digest, _, name = rest.partition(" ")
            if kind in kinds:
                kinds[kind][name] = digest
        return files

    def entries(self) -> dict[str, None]:
        return {
            f"{kind} {digest} {as_recorded(name)}": None
            for kind, digests in vars(self).items()
            for name, digest in digests.items()
        }


def as_recorded(name: str) -> str:
    """A file's name need not be valid UTF-8, and a recording must be."""
    return os.fsencode(name).decode(errors="backslashreplace")
