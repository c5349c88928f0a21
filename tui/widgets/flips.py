"""The feed of flips, newest first."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from textual.message import Message

from passgrid.core.base.text import one_line
from passgrid.core.base.units import clock
from passgrid.core.vocabulary.events import Slot
from passgrid.core.vocabulary.state import FAIL
from passgrid.tui.board import Flip
from passgrid.tui.lines import Line, clip_name, fit, on, wrapped
from passgrid.tui.widgets.scroller import Chooser

_MOST_LISTED = 2_000


class OpenFlip(Message):
    def __init__(self, one: Slot, other: Slot) -> None:
        super().__init__()
        self.slots = one, other


class FlipList(Chooser[Flip]):
    lines_an_item = 2

    def depends_on(self) -> object:
        return self.board.snapshot, self.board.frame, self.board.modes_put_off

    def heading(self) -> Line:
        return [("Flips", "bold")]

    def note(self) -> Line:
        return [(f"{len(self.board.snapshot.flip_times):,}", "flaky")]

    def items(self) -> Sequence[Flip]:
        snapshot = self.board.snapshot
        self._fresh = self.board.flashes()
        return snapshot.newest_flips(_MOST_LISTED) if self.has_focus else snapshot.recent_flips

    def identity(self, item: Flip) -> Hashable:
        return item.task, item.attempt

    def when_empty(self, width: int) -> list[Line]:
        return wrapped("None so far. A flip is a task changing its verdict.", width, "muted")

    def draw_item(self, item: Flip, width: int) -> list[Line]:
        board, glyphs = self.board, self.look.glyphs
        now, before = self._slots(item)
        to_fail = board.state.status_of(now) == FAIL
        first, second = ("pass", "fail") if to_fail else ("fail", "pass")
        timed = width >= 34 and board.state.origin.has_clock
        when, number = f" {clock(item.at)}" if timed else "", f" #{item.attempt + 1}"
        name = clip_name(board.names[item.task], width - 4 - len(number) - len(when)).rstrip()
        change: Line = [
            (glyphs[first], f"{first}/60"),
            ("→", "faint"),
            (f"{glyphs[second]} ", f"bold {second}"),
        ]
        title = [*fit([*change, (name, ""), (number, "muted")], width - len(when)), (when, "faint")]
        failing = now if to_fail else before
        mode = one_line("".join(board.modes(failing)[:1]), width)
        why = one_line(board.state.note(failing).reason, width)
        lines = [
            title,
            [
                ("    " if to_fail else "    was: ", "muted/70"),
                (mode, "flaky" if to_fail else "muted"),
                (f" · {why}" if why and width >= 34 else "", "muted" if to_fail else "muted/70"),
            ],
        ]
        if item.attempt in self._fresh.get(item.task, ()) and not self.has_focus:
            return [on(fit(line, width), f"{second}/14") for line in lines]
        return lines

    def open(self, item: Flip) -> None:
        self.post_message(OpenFlip(*self._slots(item)))

    @property
    def slot(self) -> Slot | None:
        return None if self.chosen is None else self._slots(self.chosen)[0]

    def _slots(self, item: Flip) -> tuple[Slot, Slot]:
        condition = self.board.condition
        return Slot(condition, item.task, item.attempt), Slot(condition, item.task, item.previous)
