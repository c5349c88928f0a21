"""Write one file's change as `git apply` reads it."""

from __future__ import annotations

import difflib
import os
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

LINK_MODE = "120000"
_LINE = re.compile(r"[^\n]*\n|[^\n]+")  # `splitlines` would also split at form feeds and the like.
_CONTEXT_LINES = 3
# The best alignment takes a bit of memory for each pair of lines.
_MOST_PAIRS_OF_LINES = 400_000_000


class Version(NamedTuple):
    mode: str  # The mode is written as git writes it.
    text: str


def quoted(path: str) -> str:
    """Return the path, in git's quotes if it holds anything but printable characters."""
    if path.isprintable() and '"' not in path and "\\" not in path:
        return path
    characters = []
    for byte in os.fsencode(path):
        if chr(byte) in '"\\':
            characters.append(f"\\{chr(byte)}")
        elif 32 <= byte < 127:
            characters.append(chr(byte))
        else:
            characters.append(f"\\{byte:03o}")
    return f'"{"".join(characters)}"'


def patch(path: str, old: Version | None, new: Version | None) -> str:
    """Return a plain unified diff, with git's extended header for whatever that cannot say."""
    if old and new and (old.mode == LINK_MODE) != (new.mode == LINK_MODE):
        return patch(path, old, None) + patch(path, None, new)
    old_name = quoted(f"a/{path}")
    new_name = quoted(f"b/{path}")
    header = f"diff --git {old_name} {new_name}\n"
    if old is None:
        assert new is not None
        header += f"new file mode {new.mode}\n"
        old_name = "/dev/null"
    elif new is None:
        header += f"deleted file mode {old.mode}\n"
        new_name = "/dev/null"
    elif old.mode != new.mode:
        header += f"old mode {old.mode}\nnew mode {new.mode}\n"
    elif old.mode == LINK_MODE:
        header += f"index 0000000..0000000 {LINK_MODE}\n"
    else:
        header = ""
    old_text = old.text if old else ""
    new_text = new.text if new else ""
    if old_text == new_text:
        return header
    end = "\t\n" if " " in path else "\n"  # The tab shows where such a name ends.
    hunks = "".join(_hunks(_LINE.findall(old_text), _LINE.findall(new_text)))
    return f"{header}--- {old_name}{end}+++ {new_name}{end}{hunks}"


def _hunks(old: list[str], new: list[str]) -> Iterator[str]:
    for group in _Alignment(old, new).get_grouped_opcodes(_CONTEXT_LINES):
        _, old_start, _, new_start, _ = group[0]
        _, _, old_end, _, new_end = group[-1]
        yield f"@@ -{_span(old_start, old_end)} +{_span(new_start, new_end)} @@\n"
        for kind, old_start, old_end, new_start, new_end in group:
            if kind == "equal":
                yield from _marked(" ", old[old_start:old_end])
            else:
                yield from _marked("-", old[old_start:old_end])
                yield from _marked("+", new[new_start:new_end])


def _span(start: int, end: int) -> str:
    if end == start:
        return f"{start},0"
    if end == start + 1:
        return str(end)
    return f"{start + 1},{end - start}"


def _marked(mark: str, lines: list[str]) -> Iterator[str]:
    for line in lines:
        yield mark + line
        if not line.endswith("\n"):
            yield "\n\\ No newline at end of file\n"


class _Alignment(difflib.SequenceMatcher[str]):
    """Has difflib group rapidfuzz's alignment, since difflib's own can take minutes."""

    def __init__(self, old: list[str], new: list[str]) -> None:
        super().__init__()
        numbers: dict[str, int] = {}
        self._old = [numbers.setdefault(line, len(numbers)) for line in old]
        self._new = [numbers.setdefault(line, len(numbers)) for line in new]

    def get_opcodes(self) -> list[Any]:
        from rapidfuzz.distance import Indel, Levenshtein

        if len(self._old) * len(self._new) <= _MOST_PAIRS_OF_LINES:
            steps = Indel.opcodes(self._old, self._new)
        else:
            steps = Levenshtein.opcodes(self._old, self._new)
        # Neighbouring edits are joined, so that removed lines come before added ones.
        opcodes: list[tuple[str, int, int, int, int]] = []
        for kind, old_start, old_end, new_start, new_end in steps.as_list():
            if kind != "equal" and opcodes and opcodes[-1][0] != "equal":
                _, old_start, _, new_start, _ = opcodes.pop()
                kind = "replace"
            opcodes.append((kind, old_start, old_end, new_start, new_end))
        return opcodes
