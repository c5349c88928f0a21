"""Find tasks by a filter. The screens and the options that choose tasks share this language.

A filter is made of words, all of which must match, and `!` before a word inverts it. A word is
`is:STATE`, `mode:NAME`, `FIELD:VALUE`, a glob over ids, or else text in an id or an input.
"""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from passgrid.core.base.errors import PassgridError
from passgrid.core.base.text import listing, name_key, one_line
from passgrid.core.input.tasks import STANDARD_FIELDS, field_keys_of, field_of
from passgrid.core.records.events import Task
from passgrid.core.records.values import as_text

Mask = NDArray[np.bool_]  # A mask has a truth value for each task.
States = Mapping[str, Callable[[], Mask]]  # Each name after `is:` has a function that finds tasks.
_MOST_TERMS_KEPT = 9
_SEARCHED_CHARACTERS = 2000


class Results(NamedTuple):
    """The results answer the words that a task's own text cannot."""

    states: States
    failing_by: Callable[[str], Mask] | None = None  # It takes the `name_key` of a failure mode.


NO_RESULTS = Results({})


class TaskFilter:
    """A filter caches what it finds in the tasks' text, so it serves one list of tasks only."""

    def __init__(self, tasks: Sequence[Task]) -> None:
        self.tasks = tasks
        self._text_matches: dict[str, Mask] = {}

    def matching(self, query: str, results: Results = NO_RESULTS) -> Mask:
        """Return the tasks that match. A word that cannot be answered may be half typed."""
        shown = np.ones(len(self.tasks), bool)
        for is_inverted, term in _words(query):
            matches = self._matching_term(term, results)
            if matches is not None:
                shown &= ~matches if is_inverted else matches
        return shown

    def chosen_by(self, pattern: str, option: str, results: Results = NO_RESULTS) -> Mask:
        """Return the tasks that an option's pattern names by id, or else matches as a filter.

        Ids come first, since they may hold colons and spaces, and since t1 must not bring t10.
        """
        if (named := self._named_by(pattern)).any():
            return named
        if pattern.startswith("!") and (named := self._named_by(pattern[1:])).any():
            return ~named
        for _, term in _words(pattern):
            if self._matching_term(term, results) is None:
                raise _unanswered(f"{option} '{one_line(pattern)}'", results)
        return self.matching(pattern, results)

    def _named_by(self, pattern: str) -> Mask:
        """Read the pattern as an id, else as a glob over ids, else as part of an id."""
        ids = [task.id for task in self.tasks]
        named = {pattern} if pattern in ids else set(fnmatch.filter(ids, pattern))
        return np.array([each in named if named else pattern in each for each in ids], bool)

    def _matching_term(self, term: str, results: Results) -> Mask | None:
        """Return the tasks that match one word, or None if the results cannot answer it."""
        if term.startswith("is:"):
            typed = term.removeprefix("is:")  # The start of a state's name will do.
            name = next((name for name in results.states if name.startswith(typed)), None)
            return results.states[name]() if typed and name else None
        # Where the tasks have a field called mode, `mode:` means that field.
        if term.startswith("mode:") and "mode" not in self._field_keys:
            mode = name_key(term.removeprefix("mode:"))
            return results.failing_by(mode) if results.failing_by else None
        if term not in self._text_matches:
            if len(self._text_matches) >= _MOST_TERMS_KEPT:
                oldest = next(iter(self._text_matches))
                del self._text_matches[oldest]
            self._text_matches[term] = np.array(self._containing(term), bool)
        return self._text_matches[term]

    def _containing(self, term: str) -> list[bool]:
        """Look for `field:value` in that field, and for any other term in the id and the input."""
        field, colon, value = term.partition(":")
        fields = ["tag", "tags"] if field in ("tag", "tags") else [field]
        if colon and any(name_key(name) in self._field_keys for name in fields):
            texts = [_text_of(task, fields) for task in self.tasks]
            # A whole word comes first, or `level:1` would also quarantine the tasks of level 10.
            whole_word = re.compile(rf"(?<![\w-]){re.escape(value)}(?![\w-])")
            matches = [bool(whole_word.search(text)) for text in texts]
            return matches if value and any(matches) else [value in text for text in texts]
        ids = [task.id.casefold() for task in self.tasks]
        globbed = set(fnmatch.filter(ids, term))
        pairs = zip(ids, self._searchable, strict=True)
        return [term in text or task_id in globbed for task_id, text in pairs]

    @cached_property
    def _field_keys(self) -> set[str]:
        return field_keys_of(self.tasks).union(STANDARD_FIELDS)

    @cached_property
    def _searchable(self) -> list[str]:
        return [f"{task.id}\n{task.input[:_SEARCHED_CHARACTERS]}".casefold() for task in self.tasks]


def _words(query: str) -> list[tuple[bool, str]]:
    """Return, for each word, whether it is inverted and its text without the `!`."""
    words = query.casefold().split()
    return [(word.startswith("!"), word.removeprefix("!")) for word in words if word != "!"]


def _text_of(task: Task, fields: list[str]) -> str:
    return " ".join(as_text(field_of(task, name)) for name in fields).casefold()


def _unanswered(asked: str, results: Results) -> PassgridError:
    if results.failing_by:
        states = listing((f"is:{name}" for name in results.states), 10)
        return PassgridError(f"{asked} names no state", f"The states are {states}.")
    return PassgridError(
        f"{asked} needs results, which only the screen and `resume --only` can filter by",
        "Choose by id or by field, or run the tasks that flipped with --flaky-in SOURCE.",
    )
