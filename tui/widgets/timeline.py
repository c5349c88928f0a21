"""Where a replay is, with its flips marked."""

from __future__ import annotations

from typing import ClassVar

import numpy as np
from textual import events
from textual.binding import BindingType

from passgrid.core.base.units import clock
from passgrid.core.reading.recording.feeds import Replay
from passgrid.tui.keys import key
from passgrid.tui.lines import Line, width_of
from passgrid.tui.widgets.canvas import Canvas

_START = 4


class Timeline(Canvas, can_focus=True):
    DEFAULT_CSS = "Timeline { height: 1; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        key("left,h", "app.seek_by(-1)", "Seek back"),
        key("right,l", "app.seek_by(1)", "Seek forward", "seek"),
        key("home", "app.seek_to(0)", "To the start"),
        key("end", "app.seek_to(10)", "To the end"),
    ]

    def __init__(self, replay: Replay) -> None:
        super().__init__()
        self._replay = replay
        self._flips = np.array(replay.flip_marks)
        self._marks: list[int] = []

    def depends_on(self) -> object:
        return self._replay.at, self._replay.playing, self._replay.speed, self.has_focus

    def draw(self, width: int, height: int) -> list[Line]:
        replay = self._replay
        total = clock(replay.duration)
        right: Line = [
            (f" {clock(replay.now):>{len(total)}}", ""),
            (f"/{total}", "muted"),
            (f" {replay.speed:>4g}× ", "accent"),
        ]
        columns, length = max(width - _START - width_of(right), 1), replay.length or 1
        if len(self._marks) != columns:
            self._marks = np.histogram(self._flips, columns, (0, length))[0].tolist()
        here, most = min(int(replay.at / length * columns), columns - 1), max(self._marks)
        track: Line = []
        for x, flips in enumerate(self._marks):
            if x == here:
                track.append(("█", "accent"))
            elif flips:
                # Where flips crowd together, the mark's height shows how many.
                mark = self.look.glyphs["flaky"] if most < 3 else "▂▃▄▅▆"[4 * flips // most]
                track.append((mark, "flaky" if x < here else "flaky/40"))
            elif most >= 3:
                track.append(("▁", "accent/70" if x < here else "border"))
            else:
                track.append(("━", "accent/70") if x < here else ("─", "border"))
        playing = " ▶ " if replay.playing else " ‖ "
        return [
            [
                (playing, "bold reverse accent" if self.has_focus else "bold accent"),
                (" ", ""),
                *track,
                *right,
            ]
        ]

    def on_click(self, event: events.Click) -> None:
        if event.x < _START:
            self._replay.toggle()
        else:
            self._replay.seek(
                (event.x - _START) / max(len(self._marks) - 1, 1) * self._replay.length
            )
        self.board.refresh(force=True)
