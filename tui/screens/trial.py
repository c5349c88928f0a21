"""Inside a trial, and a failing trial beside a passing one."""

from __future__ import annotations

from typing import ClassVar

import numpy as np
from textual.app import ComposeResult
from textual.binding import BindingType

from passgrid.core.vocabulary.events import Slot
from passgrid.core.vocabulary.state import FAIL, PASS, RUNNING
from passgrid.tui.documents import outcome_line, trial_document
from passgrid.tui.keys import key
from passgrid.tui.screens.base import InnerScreen
from passgrid.tui.side_by_side import comparison_document
from passgrid.tui.widgets.pager import Pager, paragraphs
from passgrid.tui.widgets.prompt import Prompt


class ReadingScreen(InnerScreen):
    AUTO_FOCUS = "Pager"
    DEFAULT_CSS = "ReadingScreen Pager { height: 1fr; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        key("slash", "search", "Search", "search"),
        key("n", "match(1)", "Next match"),
        key("N", "match(-1)", "Previous match"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.pager = Pager()
        self.loaded_for: object = None

    def compose_body(self) -> ComposeResult:
        yield self.pager
        yield Prompt("text to find; then n and N step through the matches", self.pager.search)

    def on_mount(self) -> None:
        self.update()

    def action_search(self) -> None:
        self.query_one(Prompt).open("")

    def action_match(self, step: int) -> None:
        self.pager.next_match(step)

    def action_back(self) -> None:
        if self.pager.searching:
            self.pager.search("")
        else:
            super().action_back()

    def stamp(self, slot: Slot) -> object:
        """Differs whenever what is known of the slot does."""
        state = self.board.state
        code = state.status_of(slot)
        if code == RUNNING:
            return slot, self.board.frame // 2
        known = slot.attempt < len(state.plans)
        return slot, code, int(state.slots["detail"][slot]) if known else None


class TrialScreen(ReadingScreen):
    BINDINGS: ClassVar[list[BindingType]] = [
        key("d,enter", "compare", "Show it beside an attempt with the other verdict", "compare"),
        key("left,h", "attempt(-1)", "The previous attempt"),
        key("right,l", "attempt(1)", "The next attempt", "next attempt"),
    ]

    def __init__(self, slot: Slot) -> None:
        super().__init__()
        self._slot = slot
        self._shown: object = None

    @property
    def slot(self) -> Slot:
        return self._slot

    def update(self) -> None:
        board, slot, pager = self.board, self._slot, self.pager
        if (stamp := self.stamp(slot)) == self.loaded_for:
            return
        running = slot in board.state.running
        pager.follows = running and (pager.follows or self.loaded_for is None)
        self.loaded_for = stamp
        pager.title = [(f"{board.label(slot)}  ", "bold"), *outcome_line(board, pager.look, slot)]
        detail = board.feed.detail(slot)
        shown = (slot, detail, board.state.running.get(slot), board.state.status_of(slot))
        if shown == self._shown:
            return pager.repaint()
        self._shown = shown
        pager.load(trial_document(board, slot, detail))

    def action_attempt(self, step: int) -> None:
        attempt = self._slot.attempt + step
        if 0 <= attempt < len(self.board.state.plans):
            self._slot, self.loaded_for, self.pager.top = (
                self._slot._replace(attempt=attempt),
                None,
                0,
            )
            self.update()

    def action_compare(self) -> None:
        slot, state = self._slot, self.board.state
        code = state.status_of(slot)
        if code not in (PASS, FAIL):
            return self.campaign_app.say("This attempt has no verdict to compare.")
        others = np.flatnonzero(state.status[slot.condition, slot.task] == PASS + FAIL - code)
        if not others.size:
            missing = "failed" if code == PASS else "passed"
            return self.campaign_app.say(f"No attempt of this task has {missing}.")
        nearest = int(others[np.argmin(abs(others - slot.attempt))])
        self.app.push_screen(ComparisonScreen(slot, slot._replace(attempt=nearest)))


class ComparisonScreen(ReadingScreen):
    def __init__(self, one: Slot, other: Slot) -> None:
        super().__init__()
        self._slots = one, other

    @property
    def slot(self) -> Slot:
        """The failing one."""
        return max(self._slots, key=lambda slot: self.board.state.status_of(slot) == FAIL)

    def update(self) -> None:
        board, pager = self.board, self.pager
        if (stamp := [self.stamp(slot) for slot in self._slots]) == self.loaded_for:
            return
        self.loaded_for = stamp
        failing = self.slot
        passing = self._slots[failing == self._slots[0]]
        pager.title = [(board.names[failing.task], "bold")]
        if [board.state.status_of(slot) for slot in (failing, passing)] != [FAIL, PASS]:
            pager.remark = []
            return pager.load([[paragraphs("This flip has not happened at this moment.", "muted")]])
        pager.remark = [
            (f"#{failing.attempt + 1} ", ""),
            *outcome_line(board, pager.look, failing, brief=True),
            (f"   #{passing.attempt + 1} ", ""),
            *outcome_line(board, pager.look, passing, brief=True),
        ]
        blocks, first_difference = comparison_document(board, failing, passing)
        pager.load(blocks)
        if first_difference:
            self.call_after_refresh(pager.reveal, first_difference)
