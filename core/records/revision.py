"""A revision tells a campaign from the others of its name, by its commit and its label."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import msgspec

from passgrid.core.base.text import one_line
from passgrid.core.records.events import FileDigests, Fingerprint, Header
from passgrid.core.records.fingerprint import COMMIT, DIRTY

_NO_COMMIT_YET = "(initial)"  # Git says this of a checkout without a commit.
_SHORT_LENGTH = 7


class Revision(msgspec.Struct, frozen=True):
    commit: str | None = None
    dirty: bool = False  # Tracked files differed from the commit.
    label: str | None = None

    @classmethod
    def of(cls, header: Header) -> Revision:
        return cls.from_parts(header.fingerprint, header.files, header.label)

    @classmethod
    def from_parts(
        cls, facts: Mapping[str, Any], files: FileDigests | None, label: str
    ) -> Revision:
        commit = str(facts.get(COMMIT) or _NO_COMMIT_YET)
        if commit == _NO_COMMIT_YET:
            return cls(label=label or None)
        # Git also calls a tree dirty for a recording that is tracked, which is no change of code.
        dirty = files.changed if files else facts.get(DIRTY)
        return cls(commit, bool(dirty), label or None)

    @property
    def short_commit(self) -> str:
        """Return the commit as git shortens it, with a + for uncommitted changes."""
        return one_line((self.commit or "")[:_SHORT_LENGTH]) + "+" * self.dirty

    @property
    def text(self) -> str:
        """Return the commit and the label on one line, or "" if neither is known."""
        return f"{self.short_commit} {one_line(self.label or '', 60)}".strip()

    def is_at(self, commit: str) -> bool:
        """Return whether it was made at a commit, which may be given in full or by its start."""
        if not (self.commit and commit):
            return False
        return self.commit.startswith(commit) or commit.startswith(self.commit)


def has_changed_midway(header: Header, latest: Fingerprint) -> bool:
    """Return whether a campaign was resumed at another commit, or with other changes to it."""
    changes = [files.changed if files else {} for files in (header.files, latest.files)]
    return header.fingerprint.get(COMMIT) != latest.facts.get(COMMIT) or changes[0] != changes[1]
