"""The lists beside the grid show the feed of flips, and the trials in flight."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from passgrid.core.base.text import one_line
from passgrid.core.base.units import clamp, clock, duration
from passgrid.core.records.events import Slot
from passgrid.core.records.state import FAIL
from passgrid.core.running.engine.controls import LatestActivity
from passgrid.tui.host import OpenBeside, OpenTrial
from passgrid.tui.lines import Line, clip, fit, on, wrapped
from passgrid.tui.names import condition_letter
from passgrid.tui.snapshot import Flip
from passgrid.tui.widgets.scroller import Chooser

_MOST_LISTED = 2_000
_WIDE = 34  # From this width on, a flip shows its time and its reason.
_WIDE_RUNNING_LIST = 60  # From this width on, there are column titles and a remark.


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
        sides.sort(key=lambda slot: self.board.state.status_of(slot) != FAIL)  # The failure leads.
        self.post_message(OpenBeside(*sides))

    @property
    def slot(self) -> Slot | None:
        return None if self.chosen is None else self._later(self.chosen)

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
            (self.board.short_tasks.at(flip.task, name_width).rstrip(), ""),
            (number, "muted"),
        ]
        return [*fit(line, width - len(when)), (when, "faint")]

    def _why(self, failing: Slot, width: int) -> tuple[str, str]:
        """Return the failure's first mode and its reason. Either may be empty."""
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


class RunningList(Chooser[Slot]):
    """This list shows the running trials, oldest first, with what each last did."""

    def __init__(self) -> None:
        super().__init__()
        self._latest: dict[Slot, str] = {}

    def depends_on(self) -> object:
        return self.board.snapshot, self.board.frame // 2

    def heading(self) -> Line:
        return [("Running", "bold")]

    def note(self) -> Line:
        state = self.board.state
        return [(str(state.busy), "running"), (f" of {state.pace.jobs} at once", "muted")]

    def items(self) -> Sequence[Slot]:
        running = self.board.state.running
        slots = sorted(running, key=lambda slot: running[slot].since)
        # The recording notes progress only now and then; a live campaign can be asked.
        in_view = slots[self.top : self.top + self.size.height]
        self._latest = {}
        if self.board.controls and in_view:
            activity = self.board.controls.send(LatestActivity(in_view)).activity
            self._latest = dict(zip(in_view, activity, strict=False))
        return slots

    def when_empty(self, width: int) -> list[Line]:
        if self.board.state.pace.paused:
            return wrapped("The work is paused.", width, "muted")
        return wrapped("Nothing is running.", width, "muted")

    def columns(self, width: int) -> Line | None:
        if width < _WIDE_RUNNING_LIST:
            return None
        task_width, condition_width = self._name_widths(width)
        titles = f"{'age':>6}  {clip('trial', task_width + self._number_width)}"
        if condition_width:
            titles += f" {clip('condition', condition_width)}"
        return [(f"{titles}  latest", "muted")]

    def draw_item(self, item: Slot, width: int) -> list[Line]:
        board = self.board
        running = board.state.running[item]
        is_waited_for = item == board.snapshot.waiting_for
        age = duration(board.feed.age_of(item))
        age_style = "flaky" if is_waited_for or running.stalled else "running"
        line: Line = [(f"{age:>6}  ", age_style), *self._label(item, width), ("  ", "")]
        if running.stalled:
            line.insert(1, (f"{self.look.glyphs['stalled']} ", "bold flaky"))
            line.append(("stalled  ", "bold flaky"))
        elif is_waited_for and width >= _WIDE_RUNNING_LIST:
            line.append(("figures wait for this  ", "flaky"))
        latest = self._latest.get(item) or running.latest
        line.append((one_line(latest, width), "muted"))
        return [line]

    def open(self, item: Slot) -> None:
        self.post_message(OpenTrial(item))

    @property
    def slot(self) -> Slot | None:
        return self.chosen

    @property
    def _number_width(self) -> int:
        return len(f" #{len(self.board.state.plans)}")

    def _name_widths(self, width: int) -> tuple[int, int]:
        """Return the room for a task's name and for a condition's, which has none if alone."""
        board = self.board
        room = width - 8 - self._number_width
        if width >= _WIDE_RUNNING_LIST:
            room = room * 3 // 4  # The rest is for the latest output.
        condition_width = 0
        if len(board.state.conditions) > 1:
            condition_width = len(condition_letter(len(board.state.conditions) - 1))
            if width >= _WIDE_RUNNING_LIST:
                condition_width = clamp(board.short_conditions.longest, 9, room * 2 // 5)
            room -= condition_width + 1
        return clamp(board.short_tasks.longest, 4, room), condition_width

    def _label(self, slot: Slot, width: int) -> Line:
        board = self.board
        task_width, condition_width = self._name_widths(width)
        name = board.short_tasks.at(slot.task, task_width).rstrip()
        line = fit([(f"{name} #{slot.attempt + 1}", "")], task_width + self._number_width)
        if condition_width and width >= _WIDE_RUNNING_LIST:
            line.append(
                (f" {board.short_conditions.at(slot.condition, condition_width)}", "accent")
            )
        elif condition_width:
            line.append((f" {condition_letter(slot.condition):<{condition_width}}", "accent"))
        return line
