"""Inside a trial, and a failing trial beside a passing one."""

from __future__ import annotations

from typing import ClassVar

import numpy as np
from textual.binding import BindingType

from passgrid.core.vocabulary.events import Slot
from passgrid.core.vocabulary.state import FAIL, PASS
from passgrid.tui.board import Board
from passgrid.tui.documents import outcome_line, trial_document
from passgrid.tui.keys import key
from passgrid.tui.paragraphs import paragraphs
from passgrid.tui.screens.reading import ReadingScreen
from passgrid.tui.side_by_side import comparison_document


def _stamp(board: Board, slot: Slot) -> object:
    """A cheap value that changes whenever what is known of a trial may have."""
    state = board.state
    code = state.status_of(slot)
    if slot in state.running:
        return slot, board.frame // 2
    if slot.attempt >= len(state.plans):  # A replay has gone back to before its round.
        return slot, code
    return slot, code, int(state.slots["detail"][slot])


class TrialScreen(ReadingScreen):
    BINDINGS: ClassVar[list[BindingType]] = [
        key("d,enter", "compare", "Show it beside an attempt with the other verdict", "compare"),
        key("left,h", "attempt(-1)", "The previous attempt"),
        key("right,l", "attempt(1)", "The next attempt", "next attempt"),
    ]

    def __init__(self, slot: Slot) -> None:
        super().__init__()
        self._slot = slot
        self._stamp: object = None
        self._contents: object = None  # What the pager's document was made from.

    @property
    def slot(self) -> Slot:
        return self._slot

    def update(self) -> None:
        board = self.board
        slot = self._slot
        stamp = _stamp(board, slot)
        if stamp == self._stamp:
            return
        running = board.state.running.get(slot)
        if running is None:
            self.pager.follows = False
        elif self._stamp is None:  # A trial that is running opens at its end.
            self.pager.follows = True
        self._stamp = stamp
        outcome = outcome_line(board, self.host.look, slot)
        self.pager.title = [(f"{board.label(slot)}  ", "bold"), *outcome]
        detail = board.feed.detail(slot)
        contents = (slot, detail, running, board.state.status_of(slot))
        if contents == self._contents:
            self.pager.repaint()  # Only the age in the title has changed.
        else:
            self._contents = contents
            self.pager.load(trial_document(board, slot, detail))

    def action_attempt(self, step: int) -> None:
        attempt = self._slot.attempt + step
        if 0 <= attempt < len(self.board.state.plans):
            self._slot = self._slot._replace(attempt=attempt)
            self._stamp = None
            self.pager.top = 0
            self.update()

    def action_compare(self) -> None:
        slot = self._slot
        state = self.board.state
        code = state.status_of(slot)
        if code not in (PASS, FAIL):
            self.host.say("This attempt has no verdict to compare.")
            return
        opposite = FAIL if code == PASS else PASS
        attempts = np.flatnonzero(state.status[slot.condition, slot.task] == opposite)
        if not attempts.size:
            verb = "failed" if opposite == FAIL else "passed"
            self.host.say(f"No attempt of this task has {verb}.")
            return
        nearest = int(attempts[np.argmin(abs(attempts - slot.attempt))])
        self.app.push_screen(ComparisonScreen(slot, slot._replace(attempt=nearest)))


class ComparisonScreen(ReadingScreen):
    def __init__(self, first: Slot, second: Slot) -> None:
        super().__init__()
        self._slots = (first, second)
        self._stamps: object = None

    @property
    def slot(self) -> Slot:
        failing, _ = self._failing_first()
        return failing

    def update(self) -> None:
        board = self.board
        pager = self.pager
        stamps = [_stamp(board, slot) for slot in self._slots]
        if stamps == self._stamps:
            return
        self._stamps = stamps
        failing, passing = self._failing_first()
        pager.title = [(board.names[failing.task], "bold")]
        if board.state.status_of(failing) != FAIL or board.state.status_of(passing) != PASS:
            pager.remark = []
            pager.load([[paragraphs("This flip has not happened at this moment.", "muted")]])
            return
        pager.remark = [
            (f"#{failing.attempt + 1} ", ""),
            *outcome_line(board, self.host.look, failing, brief=True),
            (f"   #{passing.attempt + 1} ", ""),
            *outcome_line(board, self.host.look, passing, brief=True),
        ]
        document = comparison_document(board, failing, passing)
        pager.load(document.blocks)
        if document.highlight:
            self.call_after_refresh(pager.reveal, document.highlight)

    def _failing_first(self) -> tuple[Slot, Slot]:
        first, second = self._slots
        state = self.board.state
        if state.status_of(first) != FAIL and state.status_of(second) == FAIL:
            return second, first
        return first, second
