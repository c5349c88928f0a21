"""Which tasks match what the user asked for, by the `f` key or by a query."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from passgrid.core.base.text import name_key
from passgrid.core.input.tasks import field_of
from passgrid.core.vocabulary.events import Slot, Task
from passgrid.core.vocabulary.state import FAIL
from passgrid.core.vocabulary.values import as_text
from passgrid.tui.board import Board

Mask = NDArray[np.bool_]  # A truth value for each task.

STATES = ["all", "flaky", "failing", "errors", "running"]
STATES += ["changed", "unopened", "noted", "overruled"]
_MOST_FAILURES_A_FRAME = 500
_MOST_TERMS_KEPT = 9
# What is known of a failure, for the mode that was last asked for.
_UNREAD, _HAS_MODE, _LACKS_MODE = 0, 1, -1


class Filter:
    """It keeps what it has worked out, so it serves one list of tasks only."""

    def __init__(self, board: Board) -> None:
        self._board = board
        self.unfinished = False  # Whether a filter by mode has more failures to read.
        self._mode_asked: object = None
        self._mode_answers: NDArray[np.int8] = np.zeros((0, 0), np.int8)  # By task and attempt.
        self._text_matches: dict[str, Mask] = {}

    def matching(self, state: str, query: str) -> Mask:
        """The tasks that are in `state` and match every word of `query`. `!` inverts a word."""
        self.unfinished = False
        shown = self._in_state(state).copy()
        for word in query.casefold().split():
            term = word.removeprefix("!")
            if not term:
                continue
            if word.startswith("!"):
                shown &= ~self._matching_term(term)
            else:
                shown &= self._matching_term(term)
        return shown

    def _matching_term(self, term: str) -> Mask:
        if term.startswith("is:"):
            return self._in_state(term.removeprefix("is:"))
        # Where the tasks have a field called mode, `mode:` means that field.
        if term.startswith("mode:") and "mode" not in self._field_keys:
            return self._failing_by(name_key(term.removeprefix("mode:")))
        if term not in self._text_matches:
            if len(self._text_matches) >= _MOST_TERMS_KEPT:
                oldest = next(iter(self._text_matches))
                del self._text_matches[oldest]
            self._text_matches[term] = np.array(self._containing(term), bool)
        return self._text_matches[term]

    def _in_state(self, typed: str) -> Mask:
        """Under any condition. The start of a state's name will do; anything else matches all."""
        board = self._board
        counts = board.snapshot.counts_by_condition
        state = next((name for name in STATES if name.startswith(typed)), "all")
        if state == "flaky":
            return _in_any([each.flaky for each in counts])
        if state == "failing":
            return _in_any([each.fails > 0 for each in counts])
        if state == "errors":
            return _in_any([each.errors > 0 for each in counts])
        if state == "changed":
            return _in_any([np.abs(each.rates - counts[0].rates) > 0 for each in counts])
        if state == "unopened":
            return _in_any([_any_attempt(each) for each in board.unopened()])
        if state == "running":
            return self._having(board.state.running)
        if state == "noted":
            return self._having(slot for slot, each in board.state.reviews.items() if each.notes)
        if state == "overruled":
            return self._having(board.state.overruled)
        return np.ones(len(board.names), bool)

    def _having(self, slots: Iterable[Slot]) -> Mask:
        shown = np.zeros(len(self._board.names), bool)
        shown[[slot.task for slot in slots]] = True
        return shown

    def _failing_by(self, mode: str) -> Mask:
        """The tasks known to fail in this mode. Each call reads as many more as fit in a frame."""
        board = self._board
        status = board.state.status[board.condition]
        answers = self._answers_for(mode)
        is_decided = _any_attempt(answers == _HAS_MODE)
        unread = np.argwhere((status == FAIL) & (answers == _UNREAD) & ~is_decided[:, None])
        self.unfinished = len(unread) > _MOST_FAILURES_A_FRAME
        put_off_before = board.modes_put_off
        for task, attempt in unread[:_MOST_FAILURES_A_FRAME].tolist():
            modes = board.modes(Slot(board.condition, task, attempt))
            if board.modes_put_off != put_off_before:  # This frame's time is used up.
                self.unfinished = True
                break
            has_mode = any(mode in name_key(name) for name in modes)
            answers[task, attempt] = _HAS_MODE if has_mode else _LACKS_MODE
        return _any_attempt(answers == _HAS_MODE)

    def _answers_for(self, mode: str) -> NDArray[np.int8]:
        """What earlier calls found out about this mode, with room for any new rounds."""
        board = self._board
        tasks, rounds = board.state.status[board.condition].shape
        asked = (mode, id(board.state), board.condition, board.state.revision)
        if asked != self._mode_asked:
            self._mode_asked = asked
            self._mode_answers = np.zeros((tasks, 0), np.int8)
        new_rounds = rounds - self._mode_answers.shape[1]
        self._mode_answers = np.pad(self._mode_answers, ((0, 0), (0, new_rounds)))
        return self._mode_answers

    def _containing(self, term: str) -> list[bool]:
        """Look for `field:value` in that field, and for any other term in the id and the input."""
        field, colon, value = term.partition(":")
        fields = [field]
        if field in ("tag", "tags"):
            fields = ["tag", "tags"]
        if colon and any(name_key(name) in self._field_keys for name in fields):
            return [value in _text_of(task, fields) for task in self._board.state.tasks]
        return [term in text for text in self._searchable]

    @cached_property
    def _field_keys(self) -> set[str]:
        keys = {name_key(name) for task in self._board.state.tasks for name in task.fields}
        return keys | {"id", "input", "expected"}

    @cached_property
    def _searchable(self) -> list[str]:
        return [f"{task.id}\n{task.input[:2000]}".casefold() for task in self._board.state.tasks]


def _in_any(masks: list[Mask]) -> Mask:
    return np.asarray(np.any(masks, axis=0))


def _any_attempt(slots: NDArray[np.bool_]) -> Mask:
    return np.asarray(slots.any(axis=1))


def _text_of(task: Task, fields: list[str]) -> str:
    return " ".join(as_text(field_of(task, name)) for name in fields).casefold()
