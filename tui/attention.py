"""This module shows progress in the terminal's title, and rings a bell when the user is needed.

It loads no Textual, since plain lines use it too.
"""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Callable
from typing import Self, TextIO

from passgrid.core.analysis.recording.feeds import Feed
from passgrid.core.analysis.stats.forecast import share_done
from passgrid.core.base.text import one_line, short_id
from passgrid.core.base.units import points
from passgrid.core.records.events import StopReason

_SAVE_TITLE = "\x1b[22;2t"
_RESTORE_TITLE = "\x1b[23;2t"
_BELL = "\a"
_LOOK_SECONDS = 1.0
_SECONDS_BETWEEN_STALL_BELLS = 60.0
# These show OSC 9 as a notification of the desktop. tmux names itself here, and passes the bell on.
_NOTIFYING_TERMINALS = ("iTerm.app", "WezTerm", "ghostty", "xterm-kitty")


class Attention:
    def __init__(
        self, terminal: TextIO, is_wanted: bool, write: Callable[[str], None] | None = None
    ) -> None:
        """Take the terminal. A screen gives `write`, so that its own output is not cut into."""
        self._terminal = terminal
        self._write = write or self._write_directly
        is_capable = terminal.isatty() and os.environ.get("TERM") not in ("dumb", "linux")
        self._is_on = is_wanted and is_capable and not os.environ.get("PASSGRID_NO_NOTIFY")
        self._title = ""
        self._was_over: bool | None = None
        self._stalled = 0
        self._next_look_at = 0.0
        self._next_stall_bell_at = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._title:
            # A terminal that keeps no stack of titles at least loses the stale one.
            self._write_directly(f"\x1b]2;\x1b\\{_RESTORE_TITLE}")
            self._title = ""

    def follow(self, feed: Feed) -> None:
        now = time.monotonic()
        if not self._is_on or (feed.over == self._was_over and now < self._next_look_at):
            return
        self._next_look_at = now + _LOOK_SECONDS
        title = _title_of(feed)
        if title != self._title:
            if not self._title:
                self._write(_SAVE_TITLE)
            self._write(f"\x1b]2;{title}\x1b\\")
            self._title = title

        stop = feed.state.stop
        was_asked_for = stop is not None and stop.reason is StopReason.USER
        if feed.over and self._was_over is False and not was_asked_for:
            self._ring(title)
        stalled = len(feed.state.stalled)
        if stalled > self._stalled and now >= self._next_stall_bell_at:
            self._next_stall_bell_at = now + _SECONDS_BETWEEN_STALL_BELLS
            self._ring(title)
        self._was_over = feed.over
        self._stalled = stalled

    def _ring(self, text: str) -> None:
        program = os.environ.get("TERM_PROGRAM") or os.environ.get("TERM")
        if program in _NOTIFYING_TERMINALS:
            self._write(f"\x1b]9;passgrid: {text}\x1b\\")
        self._write(_BELL)

    def _write_directly(self, codes: str) -> None:
        with contextlib.suppress(OSError, ValueError):
            self._terminal.write(codes)
            self._terminal.flush()


def _title_of(feed: Feed) -> str:
    """Return the terminal's title. `one_line` spells out any control code in the name."""
    state = feed.state
    parts = [_progress_of(feed)]
    figures = {each: feed.trackers[each].figures() for each in state.active_conditions}
    leader = max(figures, key=lambda each: figures[each].rate or 0)
    if figures[leader].rate is not None:
        rate = f"{figures[leader].headline} {points(figures[leader].interval.half_width)}"
        if len(state.conditions) > 1:
            parts.append(f"{short_id(state.conditions[leader], 24)} leads at {rate}")
        else:
            parts.append(f"passes {rate}")
    parts.append(one_line(feed.state.header.name, 40))
    return " · ".join(parts)


def _progress_of(feed: Feed) -> str:
    state = feed.state
    if state.stop and state.stop.reason.is_halt:
        return "halted"
    if state.stop:
        return "done" if state.stop.reason.is_complete else "stopped"
    if feed.over:
        return "ended"
    progress = f"{share_done(feed.trackers[state.active_conditions[0]]):.0%} done"
    if state.pace.paused:
        return f"paused, {progress}"
    if state.stalled:
        return f"{len(state.stalled):,} stalled, {progress}"
    return progress
