"""Reading the unified diff of what a trial changed."""

from __future__ import annotations

import re

_FILE_START = re.compile(r"^diff --git .*|^--- .*\n\+\+\+ .*(?=\n@@)", re.MULTILINE)


def files_in(diff: str) -> list[tuple[str, str]]:
    """A unified diff as (name, diff) for each file. What it says of the rest comes last."""
    starts: list[tuple[int, str]] = []
    for header in _FILE_START.finditer(diff):
        name = header[0].split("\n")[-1].rpartition(" b/")[2]
        if name == "+++ /dev/null":
            name = header[0].split("\n")[0].removeprefix("--- a/")
        name = name.removeprefix("+++ ").strip('"\t')
        if not starts or starts[-1][1] != name:  # Git's header and the usual one may both be there.
            starts.append((header.start(), name))
    if not starts or starts[0][0] > 0:
        starts.insert(0, (0, "other changes"))
    ends = [start for start, _ in starts[1:]] + [len(diff)]
    return [(name, diff[start:end]) for (start, name), end in zip(starts, ends, strict=True)]
