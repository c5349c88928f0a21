"""This module splits the unified diff of what a trial changed into its files."""

from __future__ import annotations

import re

from passgrid.core.base.regexes import lazy_regex

REMARKS = "other changes"  # This names a part of a diff that is about no one file.
_PART_START = lazy_regex(
    r"^diff --git (.*) (\"?b/.*)"
    r"|^--- (.*)\n\+\+\+ (.*)(?=\n@@)"
    # This is a change that has no patch, as of a binary file.
    r"|^[A-Z][\w ]*? (\"?a/.*|/dev/null) and (\"?b/.*|/dev/null) differ"
    r"|^(?:The |\"?[ab]/)",
    re.MULTILINE,
)


def files_in(diff: str) -> list[tuple[str, str]]:
    """Return (name, diff) for each file of a diff. A part about no one file is named `REMARKS`."""
    starts: list[tuple[int, str]] = []
    for header in _PART_START.finditer(diff):
        name = _name_in(header)
        if not starts or starts[-1][1] != name:  # Git's header and the usual one may both be there.
            starts.append((header.start(), name))
    if not starts or starts[0][0] > 0:
        starts.insert(0, (0, REMARKS))
    ends = [start for start, _ in starts[1:]] + [len(diff)]
    return [(name, diff[start:end]) for (start, name), end in zip(starts, ends, strict=True)]


def _name_in(header: re.Match[str]) -> str:
    """Return the file's new name, or its old one if it was deleted."""
    for path in reversed(header.groups()):
        if path and path != "/dev/null":
            return re.sub("^[ab]/", "", path.strip('"\t'))
    return REMARKS
