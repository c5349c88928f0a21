"""Two trials of one task, side by side."""

from __future__ import annotations

from collections.abc import Hashable
from typing import ClassVar

from textual.binding import BindingType

from passgrid.core.vocabulary.events import Slot
from passgrid.tui.board import Board
from passgrid.tui.documents.sections import Parts, suspect_parts, verdict_parts
from passgrid.tui.documents.side_by_side import Row, SideBySide, Stretch
from passgrid.tui.documents.steps import is_error
from passgrid.tui.documents.trial import task_parts
from passgrid.tui.keys import key
from passgrid.tui.messages import OpenTrial
from passgrid.tui.opened_trial import OpenedTrial
from passgrid.tui.paragraphs import Fixed, Fold, Paragraph, paragraphs_in
from passgrid.tui.screens.trial import StepsScreen


class BesideScreen(StepsScreen):
    """The left trial stays, and the keys choose the right one."""

    BINDINGS: ClassVar[list[BindingType]] = [
        key("n", "match(1)", "Next difference, or while searching, next match", "difference"),
        key("N", "match(-1)", "Previous difference or match"),
        key("left,h", "attempt(-1)", "Put the previous attempt on the right"),
        key("right,l", "attempt(1)", "Put the next attempt on the right", "other attempt"),
        key("c", "next_condition", "Put this attempt of the next condition there", "condition"),
        key("d", "alone", "Open the left trial alone"),
        key("X", "swap", "Swap the sides"),
    ]

    def __init__(self, board: Board, left: Slot, right: Slot) -> None:
        super().__init__()
        self._choose(board, left, right)

    def _choose(self, board: Board, left: Slot, right: Slot) -> None:
        self.trial = OpenedTrial(board, left)
        self._other = OpenedTrial(board, right, wants_suspects=False)
        self._compared = self.trial.detail, self._other.detail
        self._sides = SideBySide(*self._compared)
        self._is_new = True

    def update(self) -> None:
        changes = [self.trial.refresh(), self._other.refresh()]
        if not (any(changes) or self._is_new):
            return
        if self._compared != (self.trial.detail, self._other.detail):
            self._compared = self.trial.detail, self._other.detail
            self._sides = SideBySide(*self._compared)
        self.pager.subject = self.board.names[self.slot.task]
        self.pager.title = [
            (" ", ""),
            *self.attempt_title(self.slot),
            ("  beside  ", "muted"),
            *self.attempt_title(self._other.slot),
        ]
        self._load()
        self._is_new = False

    def _load(self) -> None:
        state = self.board.state
        why = [self._verdict_lines(trial) for trial in (self.trial, self._other)]
        before: Parts = {"why": Fixed(*why)} if any(why) else {}
        before |= suspect_parts(self.trial)
        after = task_parts(state.tasks[self.slot.task], Fold.SHUT) or {"end": Fixed([])}
        document = self._sides.document(before, after, self.trial.suspects)
        self.pager.load(document, afresh=self._is_new)

    def _verdict_lines(self, trial: OpenedTrial) -> list[Paragraph]:
        parts = verdict_parts(self.board.state, trial.slot, trial.detail, trial.modes)
        return [
            paragraph
            for part in parts.values()
            for paragraph in paragraphs_in(part.blocks(Fold.SHUT, coloured=False))
        ]

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "next_condition":
            return len(self.board.state.conditions) > 1
        return super().check_action(action, parameters)

    def is_step(self, key: Hashable) -> bool:
        return isinstance(key, Row | Stretch)

    def has_error(self, key: Hashable) -> bool:
        if isinstance(key, Stretch):
            return False  # What both trials met explains no difference.
        return isinstance(key, Row) and any(map(is_error, self._sides.steps_of(key)))

    def go_to(self, key: Hashable) -> None:
        is_in_a_stretch = isinstance(self.pager.key, Stretch) and key == self.pager.part.leads_to
        if isinstance(key, int):
            key = self._sides.row_of(key)
        if isinstance(key, Row) and self._sides.open_stretches(around=key):
            self._load()
        self.pager.go_to(key, unfold=not is_in_a_stretch)

    def search(self, query: str) -> None:
        if query and self._sides.open_stretches():
            self._load()
        super().search(query)

    def action_match(self, step: int) -> None:
        if self.pager.searching:
            super().action_match(step)
        else:
            self.go_to_next(self._sides.differs, step, "difference")

    def action_attempt(self, step: int) -> None:
        other = self._other.slot
        for _ in range(2):  # The second step is over the left trial itself.
            other = other._replace(attempt=(other.attempt + step) % len(self.board.state.plans))
            if other != self.slot:
                self.show(self.slot, other)
                return

    def action_next_condition(self) -> None:
        conditions = len(self.board.state.conditions)
        other = self.slot._replace(condition=(self._other.slot.condition + 1) % conditions)
        if other == self.slot:
            other = self.board.counterpart(self.slot) or self._other.slot
        self.show(self.slot, other)

    def action_swap(self) -> None:
        self.show(self._other.slot, self.slot)

    def action_alone(self) -> None:
        self.post_message(OpenTrial(self.slot))

    def show(self, left: Slot, right: Slot) -> None:
        self._choose(self.board, left, right)
        self.update()
