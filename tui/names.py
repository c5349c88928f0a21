"""This module shortens the names of tasks and conditions so that they can still be told apart."""

from __future__ import annotations

import re
import string
from collections import Counter
from collections.abc import Iterable
from functools import cached_property

from passgrid.tui.lines import cell_len, clip, clip_name

_MOST_WIDTHS_KEPT = 8
# In a longer list, words are compared only among names that would otherwise read the same.
_MOST_COMPARED = 500


def condition_letter(condition: int) -> str:
    """Return the letter that stands for a condition: A to Z, then AA, as in a spreadsheet."""
    before, last = divmod(condition, 26)
    return (condition_letter(before - 1) if before else "") + string.ascii_uppercase[last]


class ShortNames:
    """A name loses the words that it shares with those like it, and then its middle."""

    def __init__(self, names: list[str]) -> None:
        self.names = names
        self.longest = max(map(cell_len, names), default=0)
        self._by_width: dict[int, dict[str, str]] = {}

    def at(self, index: int, width: int) -> str:
        """Return a name in exactly `width` cells."""
        name = self.names[index]
        if cell_len(name) <= width:
            return clip(name, width)
        if width not in self._by_width:
            if len(self._by_width) >= _MOST_WIDTHS_KEPT:
                self._by_width.clear()
            groups: Iterable[list[str]] = [self.names]
            if not 1 < len(self.names) <= _MOST_COMPARED:
                groups = _alike({each: clip_name(each, width) for each in self.names})
            self._by_width[width] = {}
            for group in groups:
                self._by_width[width] |= _told_apart(group, self._names_with, width)
        return clip_name(self._by_width[width].get(name, name), width)

    @cached_property
    def _names_with(self) -> Counter[str]:
        """Count the names that have each word."""
        return Counter(word for name in self.names for word in set(_words(name)))


def _words(name: str) -> list[str]:
    """Split a name into its words and the single characters between them."""
    return re.findall(r"[^\W_]+|.", name)


def _alike(shortened: dict[str, str]) -> Iterable[list[str]]:
    """Return each group of names that have one short form."""
    groups: dict[str, list[str]] = {}
    for name, short in shortened.items():
        groups.setdefault(short, []).append(name)
    return (group for group in groups.values() if len(group) > 1)


def _told_apart(names: list[str], names_with: Counter[str], width: int) -> dict[str, str]:
    """Shorten names by leaving out the words that they all have."""
    words = {name: _words(name) for name in names}
    shared = {word: names_with[word] for word in set.intersection(*map(set, words.values()))}
    shortened = {name: _without(words[name], shared, width) for name in names}
    for alike in _alike(shortened):
        if len(alike) < len(words):
            shortened |= _told_apart(alike, names_with, width)
        else:  # They differ within a long word, so show them from just before that point.
            columns = enumerate(zip(*alike, strict=False))
            first_difference = next(
                (at for at, each in columns if len(set(each)) > 1), len(min(alike))
            )
            start = max(first_difference - width // 3, 0)
            shortened = {name: clip(f"…{name[start:]}", width) for name in alike}
    return shortened


def _without(words: list[str], shared: dict[str, int], width: int) -> str:
    """Leave out `shared` words until the rest fits, first those that the most names have."""
    telling = [place for place, word in enumerate(words) if word not in shared] or [len(words)]

    def needlessness(place: int) -> tuple[int, int]:
        # The first word says what kind of name it is, and a neighbour says what a word means.
        distance = min(abs(place - other) for other in telling) if place else 1
        return shared[words[place]], distance

    places = [place for place, word in enumerate(words) if word in shared and word.isalnum()]
    kept = words.copy()
    text = "".join(kept)
    for place in sorted(places, key=needlessness, reverse=True):
        if cell_len(text) <= width:
            break
        kept[place] = "…"
        text = re.sub(r"[\W_]*…[\W_]*", "…", "".join(kept))
    return clip_name(text, width)
