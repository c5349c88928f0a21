"""The feed of flips, newest first."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from passgrid.core.base.text import one_line
from passgrid.core.base.units import clock
from passgrid.core.vocabulary.events import Slot
from passgrid.core.vocabulary.state import FAIL
from passgrid.tui.board import Flip
from passgrid.tui.lines import Line, clip_name, fit, on, wrapped
from passgrid.tui.messages import OpenBeside
from passgrid.tui.widgets.scroller import Chooser

_MOST_LISTED = 2_000
_WIDE = 34  # From this width on, a flip shows its time and its reason.


class FlipList(Chooser[Flip]):
    lines_an_item = 2

    def __init__(self) -> None:
        super().__init__()
        self._flashes: dict[int, dict[int, bool]] = {}

    def depends_on(self) -> object:
        return self.board.snapshot, self.board.frame, self.board.modes_put_off

    def heading(self) -> Line:
        return [("Flips", "bold"), *self.board.scope()]

    def note(self) -> Line:
        return [(f"{len(self.board.snapshot.flip_times):,}", "flaky")]

    def items(self) -> Sequence[Flip]:
        self._flashes = self.board.flashes()
        if self.has_focus:  # Only then can the user scroll far.
            return self.board.snapshot.newest_flips(_MOST_LISTED)
        return self.board.snapshot.recent_flips

    def identity(self, item: Flip) -> Hashable:
        return item.task, item.attempt

    def when_empty(self, width: int) -> list[Line]:
        return wrapped("None so far. A flip is a task changing its verdict.", width, "muted")

    def draw_item(self, item: Flip, width: int) -> list[Line]:
        if self.board.state.status_of(self._later(item)) == FAIL:
            after = "fail"
            title = self._title_line(item, "pass", after, width)
            mode, reason = self._why(self._later(item), width)
            details = [("    ", "muted/70"), (mode, "flaky"), (reason, "muted")]
        else:
            after = "pass"
            title = self._title_line(item, "fail", after, width)
            mode, reason = self._why(self._earlier(item), width)
            details = [("    was: ", "muted/70"), (mode, "muted"), (reason, "muted/70")]
        is_fresh = item.attempt in self._flashes.get(item.task, ())
        if is_fresh and not self.has_focus:
            return [on(fit(line, width), f"{after}/14") for line in (title, details)]
        return [title, details]

    def open(self, item: Flip) -> None:
        sides = [self._later(item), self._earlier(item)]
        sides.sort(key=lambda slot: self.board.state.status_of(slot) != FAIL)  # The failure first.
        self.post_message(OpenBeside(*sides))

    @property
    def slot(self) -> Slot | None:
        if self.chosen is None:
            return None
        return self._later(self.chosen)

    def _title_line(self, flip: Flip, before: str, after: str, width: int) -> Line:
        glyphs = self.look.glyphs
        when = ""
        if width >= _WIDE and self.board.state.origin.has_clock:
            when = f" {clock(flip.at)}"
        number = f" #{flip.attempt + 1}"
        name_width = width - 4 - len(number) - len(when)
        line: Line = [
            (glyphs[before], f"{before}/60"),
            ("→", "faint"),
            (f"{glyphs[after]} ", f"bold {after}"),
            (clip_name(self.board.names[flip.task], name_width).rstrip(), ""),
            (number, "muted"),
        ]
        return [*fit(line, width - len(when)), (when, "faint")]

    def _why(self, failing: Slot, width: int) -> tuple[str, str]:
        """The failure's first mode, and its reason to put after that. Either may be empty."""
        modes = self.board.modes(failing)
        mode = one_line(modes[0], width) if modes else ""
        reason = one_line(self.board.state.note(failing).reason, width)
        if reason and width >= _WIDE:
            return mode, f" · {reason}"
        return mode, ""

    def _later(self, flip: Flip) -> Slot:
        return Slot(self.board.condition, flip.task, flip.attempt)

    def _earlier(self, flip: Flip) -> Slot:
        return Slot(self.board.condition, flip.task, flip.previous)
