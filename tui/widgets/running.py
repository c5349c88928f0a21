"""The trials in flight, oldest first, with what each last did."""

from __future__ import annotations

from collections.abc import Sequence

from passgrid.core.base.text import one_line
from passgrid.core.base.units import duration
from passgrid.core.running.runner.controls import LatestActivity
from passgrid.core.vocabulary.events import Slot
from passgrid.tui.lines import Line, clamp, clip, clip_name, wrapped
from passgrid.tui.messages import OpenTrial
from passgrid.tui.widgets.scroller import Chooser

_WIDE = 60  # From this width on, there are column titles and a remark.


class RunningList(Chooser[Slot]):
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
        if width < _WIDE:
            return None
        return [(f"{'age':>6}  {clip('trial', _name_width(width))}  latest", "muted")]

    def draw_item(self, item: Slot, width: int) -> list[Line]:
        board = self.board
        running = board.state.running[item]
        is_waited_for = item == board.snapshot.waiting_for
        age = duration(max(board.feed.now - running.since, 0))
        age_style = "flaky" if is_waited_for or running.stalled else "running"
        label = board.label(item)
        if len(board.state.conditions) > 1:
            label += f" {one_line(board.state.conditions[item.condition], 20)}"
        line: Line = [(f"{age:>6}  ", age_style), (clip_name(label, _name_width(width)) + "  ", "")]
        if running.stalled:
            line.insert(1, (f"{self.look.glyphs['stalled']} ", "bold flaky"))
            line.append(("stalled  ", "bold flaky"))
        elif is_waited_for and width >= _WIDE:
            line.append(("figures wait for this  ", "flaky"))
        latest = self._latest.get(item) or running.latest
        line.append((one_line(latest, width), "muted"))
        return [line]

    def open(self, item: Slot) -> None:
        self.post_message(OpenTrial(item))

    @property
    def slot(self) -> Slot | None:
        return self.chosen


def _name_width(width: int) -> int:
    return clamp(width // 3, 18, 40)
