"""Resolve the word with which a user names a SOURCE. Nothing is opened here."""

from __future__ import annotations

import os
from pathlib import Path
from typing import NamedTuple

from passgrid.core.analysis.recording import library
from passgrid.core.base.errors import check_known


class Source(NamedTuple):
    """A source is a file or folder, with the one condition of it that is wanted, if any."""

    path: Path
    condition: str = ""

    @classmethod
    def named(cls, word: str | os.PathLike[str]) -> Source:
        """Resolve `NAME` or `NAME#condition`. A file may have # in its own name."""
        name = os.fspath(word)
        condition = ""
        if "#" in name and not os.path.lexists(name):
            # A condition may have # in its name too, so the longest part that is a file wins.
            marks = [place for place, character in enumerate(name) if character == "#"]
            mark = next((each for each in marks[::-1] if os.path.lexists(name[:each])), marks[0])
            name, condition = name[:mark], name[mark + 1 :]
        return cls(library.resolve(name), condition)

    def check_condition(self, known: list[str]) -> None:
        if self.condition:
            check_known("condition", self.condition, known, self.path)
