"""This module keeps what is known of the trial on the screen up to date, a little each frame."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

from passgrid.core.records.events import Slot, TrialDetail
from passgrid.core.records.state import FAIL
from passgrid.tui.board import Board

if TYPE_CHECKING:
    from passgrid.core.analysis.diagnosis.suspects import Suspect

_SECONDS_A_FRAME = 0.01
# The search for suspects reads other trials this long. A small campaign is read whole, so that the
# screen names the same suspects as `explain`.
_LARGE_CAMPAIGN_SECONDS = 0.4
_SMALL_CAMPAIGN_TRIALS = 2_000
# Comparing one trial cannot pause. With more steps it would hold up keys, so it waits to be asked.
_MOST_STEPS_DIAGNOSED_UNASKED = 1_000
_FIRST_PAINT_SECONDS = 0.05


class OpenedTrial:
    def __init__(self, board: Board, slot: Slot, wants_suspects: bool = True) -> None:
        self.slot = slot
        self.detail = TrialDetail(*board.state.names(slot))
        self.modes: tuple[str, ...] = ()
        self.suspects: list[Suspect] = []
        self._board = board
        self._wants_suspects = wants_suspects
        self._stamp: object = None
        self._contents: object = None
        self._is_diagnosed = True
        self._has_changed = False
        self._seconds_spent = 0.0
        self._diagnosis_due = time.monotonic() + _FIRST_PAINT_SECONDS
        self._read()

    @property
    def why_no_suspect(self) -> str:
        """Return why a failure with steps has no suspect, or "" for any other trial."""
        has_failed = self._board.state.status_of(self.slot) == FAIL
        if self.suspects or not (has_failed and self.detail.steps):
            return ""
        if self._is_diagnosed and self.detail.tape:
            return "No step stands out. b finds it by experiment."
        if self._is_diagnosed:
            return "No step stands out."
        if len(self.detail.steps) > _MOST_STEPS_DIAGNOSED_UNASKED:
            return "Press ! to look for one."
        return "Comparing with the other trials…"

    def refresh(self) -> bool:
        """Return whether anything has changed."""
        self._read()
        is_long = len(self.detail.steps) > _MOST_STEPS_DIAGNOSED_UNASKED
        is_due = not (self._is_diagnosed or is_long) and time.monotonic() >= self._diagnosis_due
        if is_due and not self._read_other_trials():
            self.diagnose(seconds=0)
        has_changed = self._has_changed
        self._has_changed = False
        return has_changed

    def diagnose(self, seconds: float = _LARGE_CAMPAIGN_SECONDS) -> None:
        """Find the modes and the suspects now, after reading other trials for that long at most."""
        if self._is_diagnosed:
            return
        self._is_diagnosed = True
        self.modes = self._board.trials.modes(self.slot)
        if self._wants_suspects and self.detail.steps:
            self.suspects = self._board.diagnoser.suspects(self.slot, seconds)
        self._has_changed = True

    def _read_other_trials(self) -> bool:
        """Do one frame's share. Return whether more is to come."""
        board = self._board
        if not (self._wants_suspects and self.detail.steps):
            return False
        self._seconds_spent += _SECONDS_A_FRAME
        is_small = board.state.settled <= _SMALL_CAMPAIGN_TRIALS
        if not is_small and self._seconds_spent > _LARGE_CAMPAIGN_SECONDS:
            return False
        return board.diagnoser.work(_SECONDS_A_FRAME) is None

    def _read(self) -> None:
        board = self._board
        state = board.state
        stamp = self._current_stamp()
        if stamp == self._stamp:
            return
        self._stamp = stamp
        status = state.status_of(self.slot)
        detail = board.feed.detail(self.slot) or TrialDetail(*state.names(self.slot))
        contents = (detail, status, state.running.get(self.slot), state.review(self.slot))
        if contents == self._contents:
            return
        self._contents = contents
        self.detail = detail
        self.modes = ()
        self.suspects = []
        self._is_diagnosed = status != FAIL
        if status == FAIL:
            board.opened.add(self.slot)
        self._has_changed = True

    def _current_stamp(self) -> object:
        """Return a cheap value that changes whenever what is known of the trial may have."""
        state = self._board.state
        slot = self.slot
        if slot in state.running:
            return self._board.frame // 2, state.review(slot)
        if slot.attempt >= len(state.plans):  # A replay has gone back to before its round.
            return "pending"
        return state.status_of(slot), int(state.slots["detail"][slot]), state.review(slot)
