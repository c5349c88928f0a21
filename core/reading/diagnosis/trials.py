"""Read a campaign's trials with their steps and modes, only when they are asked for."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from passgrid.core.reading.diagnosis.bounds import Rules
from passgrid.core.reading.diagnosis.modes import modes_of
from passgrid.core.reading.diagnosis.trace import Trace
from passgrid.core.vocabulary.events import Slot, TrialDetail
from passgrid.core.vocabulary.state import FAIL, NO_DETAIL, PASS, State

Reader = Callable[[int], TrialDetail | None]  # It reads the detail at an offset in the recording.


class _ModesKey(NamedTuple):
    """Holds all that a failure's modes depend on."""

    offset: int
    note: int
    first_pass_offset: int


class Trials:
    """Reads trials and caches their modes, which stay valid when a replay replaces `state`."""

    def __init__(self, state: State, read: Reader, rules: Rules | None = None) -> None:
        self.state = state
        self.read = read
        self.rules = rules or Rules.of(state.settings)
        self._modes: dict[_ModesKey, tuple[str, ...]] = {}
        # A task's failures tend to be asked for together, so the last pass read is kept.
        self._pass_offset = NO_DETAIL
        self._pass_trace: Trace | None = None

    def detail(self, slot: Slot) -> TrialDetail | None:
        return self.read(self._offset(slot))

    def slots(self, code: int, condition: int) -> Iterator[Slot]:
        """Yield the slots of a condition whose status is `code`."""
        cells = np.argwhere(self.state.status[condition] == code).tolist()
        return (Slot(condition, task, attempt) for task, attempt in cells)

    def knows_modes(self, slot: Slot) -> bool:
        """Return whether `modes` can answer without reading the recording."""
        return self._modes_key(slot) in self._modes

    def modes(
        self, slot: Slot, already_read: tuple[TrialDetail | None, Trace] | None = None
    ) -> tuple[str, ...]:
        """Return a failing trial's modes, the most informative first. Other trials have none."""
        if self.state.status_of(slot) != FAIL:
            return ()
        key = self._modes_key(slot)
        if key in self._modes:
            return self._modes[key]
        if already_read is None:
            detail = self.read(key.offset)
            trace = Trace(detail)
        else:
            detail, trace = already_read
        if trace.steps and self._pass_offset != key.first_pass_offset:
            self._pass_trace = Trace(self.read(key.first_pass_offset))
            self._pass_offset = key.first_pass_offset
        modes = modes_of(self.state.note(slot), detail, trace, self._pass_trace, self.rules)
        self._modes[key] = modes
        return modes

    def _offset(self, slot: Slot) -> int:
        return int(self.state.slots["detail"][slot])

    def _modes_key(self, slot: Slot) -> _ModesKey:
        passed = self.state.status[slot.condition, slot.task] == PASS
        first_pass = int(passed.argmax())
        first_pass_offset = NO_DETAIL
        if passed[first_pass]:
            first_pass_offset = self._offset(Slot(slot.condition, slot.task, first_pass))
        note = int(self.state.slots["note"][slot])
        return _ModesKey(self._offset(slot), note, first_pass_offset)
