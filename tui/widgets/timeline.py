"""Where a replay is, with its flips marked."""

from __future__ import annotations

from typing import ClassVar

import numpy as np
from textual import events
from textual.binding import BindingType

from passgrid.core.base.units import clock
from passgrid.core.reading.recording.feeds import Replay
from passgrid.tui.keys import key
from passgrid.tui.lines import Line, Span, width_of
from passgrid.tui.widgets.canvas import Canvas

_TRACK_START = 4  # The play button and a space come first.
_HEIGHTS = "▂▃▄▅▆"
_CROWDED = 3  # With this many flips in a column, the track becomes a histogram.


class Timeline(Canvas, can_focus=True):
    DEFAULT_CSS = "Timeline { height: 1; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        key("left,h", "app.seek_by(-1)", "Seek back"),
        key("right,l", "app.seek_by(1)", "Seek forward"),
        key("home", "app.seek_to(0)", "To the start"),
        key("end", "app.seek_to(10)", "To the end"),
    ]

    def __init__(self, replay: Replay) -> None:
        super().__init__()
        self._replay = replay
        self._flip_times = np.array(replay.flip_marks)
        self._flips_by_column: list[int] = []

    def depends_on(self) -> object:
        return self._replay.at, self._replay.playing, self._replay.speed, self.has_focus

    def draw(self, width: int, height: int) -> list[Line]:
        replay = self._replay
        button = " ▶ " if replay.playing else " ‖ "
        button_style = "bold reverse accent" if self.has_focus else "bold accent"
        total = clock(replay.duration)
        times: Line = [
            (f" {clock(replay.now):>{len(total)}}", ""),
            (f"/{total}", "muted"),
            (f" {replay.speed:>4g}× ", "accent"),
        ]
        track = self._track(max(width - _TRACK_START - width_of(times), 1))
        return [[(button, button_style), (" ", ""), *track, *times]]

    def on_click(self, event: events.Click) -> None:
        if event.x < _TRACK_START:
            self._replay.toggle()
        else:
            share = (event.x - _TRACK_START) / max(len(self._flips_by_column) - 1, 1)
            self._replay.seek(share * self._replay.length)
        self.board.refresh(force=True)

    def _track(self, columns: int) -> Line:
        length = self._replay.length or 1
        if len(self._flips_by_column) != columns:
            counts, _ = np.histogram(self._flip_times, columns, (0, length))
            self._flips_by_column = counts.tolist()
        now = min(int(self._replay.at / length * columns), columns - 1)
        most = max(self._flips_by_column)
        played = [self._cell(flips, most, is_played=True) for flips in self._flips_by_column[:now]]
        to_come = [
            self._cell(flips, most, is_played=False) for flips in self._flips_by_column[now + 1 :]
        ]
        return [*played, ("█", "accent"), *to_come]

    def _cell(self, flips: int, most: int, is_played: bool) -> Span:
        """One column of the track. `most` is the number of flips in the fullest column."""
        if flips:
            style = "flaky" if is_played else "flaky/40"
            if most >= _CROWDED:
                return _HEIGHTS[(len(_HEIGHTS) - 1) * flips // most], style
            return self.look.glyphs["flaky"], style
        style = "accent/70" if is_played else "border"
        if most >= _CROWDED:
            return "▁", style
        if is_played:
            return "━", style
        return "─", style
