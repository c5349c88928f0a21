"""Finding a text in a document, folded parts included, a few milliseconds at a time."""

from __future__ import annotations

import bisect
import re
import time
from typing import NamedTuple

from passgrid.tui.paragraphs import Document, Fold, paragraphs_in

_MOST_MATCHES = 5_000
_SECONDS_A_FRAME = 0.015


class Match(NamedTuple):
    part: int
    paragraph: int  # Among those of the part, when it is fully unfolded.
    start: int


class Search:
    def __init__(self, query: str, document: Document, first_part: int) -> None:
        """It reads from `first_part` to the end, and then from the top."""
        self.query = query
        self.pattern = re.compile(re.escape(query), re.IGNORECASE)
        self.matches: list[Match] = []  # In the document's order.
        self.nearest: Match | None = None  # The first one that was found.
        self._document = document
        self._first_part = first_part
        self._parts_read = 0

    @property
    def is_whole(self) -> bool:
        return self._parts_read == len(self._document.keys)

    @property
    def is_over(self) -> bool:
        return self.is_whole or len(self.matches) >= _MOST_MATCHES

    def read_on(self) -> None:
        deadline = time.monotonic() + _SECONDS_A_FRAME
        while not self.is_over and time.monotonic() < deadline:
            self._read((self._first_part + self._parts_read) % len(self._document.keys))
            self._parts_read += 1

    def after(self, match: Match, step: int) -> Match | None:
        """The next match, or the previous one if `step` is -1. It goes round at the ends."""
        if not self.matches:
            return None
        if step > 0:
            return self.matches[bisect.bisect_right(self.matches, match) % len(self.matches)]
        return self.matches[bisect.bisect_left(self.matches, match) - 1]

    def _read(self, index: int) -> None:
        part = self._document.part(self._document.keys[index])
        found = [
            Match(index, number, match.start())
            for number, paragraph in enumerate(paragraphs_in(part.blocks(Fold.FULL, False)))
            for match in self.pattern.finditer(paragraph.text)
        ][:_MOST_MATCHES]
        if found:
            self.nearest = self.nearest or found[0]
            place = bisect.bisect_left(self.matches, found[0])
            self.matches[place:place] = found
