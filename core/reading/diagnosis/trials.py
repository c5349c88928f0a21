"""A campaign's trials with their steps and modes, read only when they are asked for."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from passgrid.core.reading.diagnosis.bounds import Rules
from passgrid.core.reading.diagnosis.modes import modes_of
from passgrid.core.reading.diagnosis.trace import Trace
from passgrid.core.vocabulary.events import Slot, TrialDetail
from passgrid.core.vocabulary.state import FAIL, PASS, State

Reader = Callable[[int], TrialDetail | None]  # From a detail's offset.


class Trials:
    def __init__(self, state: State, read: Reader, rules: Rules | None = None) -> None:
        """In a replay, `state` is set anew after each seek. What was read stays true."""
        self.state, self.read = state, read
        self.rules = rules or Rules.of(state.settings)
        self._modes: dict[tuple[int, int, int], tuple[str, ...]] = {}
        self._passing: tuple[int, Trace | None] = (-1, None)

    def detail(self, slot: Slot) -> TrialDetail | None:
        return self.read(self._offset(slot))

    def slots(self, code: int, condition: int) -> Iterator[Slot]:
        found = np.argwhere(self.state.status[condition] == code).tolist()
        return (Slot(condition, task, attempt) for task, attempt in found)

    def knows_modes(self, slot: Slot) -> bool:
        return self._key(slot) in self._modes

    def modes(
        self, slot: Slot, read: tuple[TrialDetail | None, Trace] | None = None
    ) -> tuple[str, ...]:
        """Of a failing trial, the most telling first. `read` saves reading it again."""
        if self.state.status_of(slot) != FAIL:
            return ()
        if (key := self._key(slot)) not in self._modes:
            detail, trace = read or (found := self.read(key[0]), Trace(found))
            if trace.steps and self._passing[0] != key[2]:
                self._passing = key[2], Trace(self.read(key[2]))
            note = self.state.note(slot)
            self._modes[key] = modes_of(note, detail, trace, self._passing[1], self.rules)
        return self._modes[key]

    def _offset(self, slot: Slot) -> int:
        return int(self.state.slots["detail"][slot])

    def _key(self, slot: Slot) -> tuple[int, int, int]:
        """Where its detail lies, its note, and where its task's first pass lies."""
        row = self.state.status[slot.condition, slot.task]
        first = slot._replace(attempt=int((row == PASS).argmax()))
        passing = self._offset(first) if row[first.attempt] == PASS else -1
        return self._offset(slot), int(self.state.slots["note"][slot]), passing
