"""Attending a monitor, or showing one's recording."""

from __future__ import annotations

import signal
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING

from passgrid.cli.displays import show_screen
from passgrid.cli.output import as_json, deliver, say, silence_terminal, width
from passgrid.core.base.errors import PassgridError
from passgrid.core.base.text import one_line
from passgrid.core.base.units import clock
from passgrid.core.reading.recording.feeds import Feed, Follow, Replay
from passgrid.core.reading.recording.reader import Recording
from passgrid.core.reading.reports import monitored
from passgrid.core.reading.stats.monitor_state import MonitorState, as_monitor

if TYPE_CHECKING:
    from passgrid.core.running.monitor.session import Monitor

_QUIET_SECONDS = 10


class _PlainLines:
    def __init__(self) -> None:
        self._notices = self._alarms = self._runs = 0
        self._due = 0.0

    def update(self, state: MonitorState) -> None:
        for notice in state.notices[self._notices :]:
            say(f"Note: {one_line(notice.text, 1000)}")
        for alarm in state.alarms_after(self._alarms):
            say(f"{clock(alarm.t):>7}  ALARM at run {alarm.run:,}: {alarm.text}.")
        self._notices, self._alarms = len(state.notices), state.alarm_count
        if state.runs > self._runs and time.monotonic() >= self._due:
            say(f"{clock(state.clock):>7}  {monitored.status_line(state)}")
            self._runs, self._due = state.runs, time.monotonic() + _QUIET_SECONDS


def attend(monitor: Monitor, display: str, announce: bool) -> bool:
    """Run it to its end, and return whether a signal brought that about."""
    interrupted, lines = False, _PlainLines()

    def interrupt(*_: object) -> None:
        nonlocal interrupted
        interrupted = True
        monitor.stopping.set()

    def hang_up(*_: object) -> None:
        nonlocal display
        display = "none"
        silence_terminal()

    def changed() -> None:
        if display == "plain":
            lines.update(monitor.state)

    signal.signal(signal.SIGINT, interrupt)
    signal.signal(signal.SIGTERM, interrupt)
    signal.signal(signal.SIGHUP, hang_up)
    if announce:
        say(f"Monitoring {monitor.source.label}\nRecording: {monitor.path}")
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(monitor.run, changed)
        if display == "tui":
            with Recording(monitor.path) as recording:
                left = show_screen(
                    Follow(recording), leave=lambda: running.done() or display != "tui"
                )
            if display == "tui" and left:
                monitor.stopping.set()
            elif display == "tui":
                display = "plain"
        running.result()
    return interrupted


def view(feed: Feed, paced: bool, quiet: bool) -> None:
    """A monitor's recording as plain lines."""
    lines = _PlainLines()
    if isinstance(feed, Replay) and not paced:
        feed.seek(feed.length)
    while True:
        if not quiet:
            lines.update(as_monitor(feed.state))
        if feed.over:
            return
        time.sleep(0.1)
        feed.advance()


def print_summary(
    state: MonitorState,
    problems: Sequence[str],
    path: Path | None,
    form: str,
    file: Path | None = None,
) -> None:
    if form not in ("text", "json"):
        raise PassgridError(
            f"a monitor's recording has no {form} report", "Use text or json.", file=path
        )
    if form == "json":
        return deliver(as_json(monitored.as_dict(state, problems, path)), file)
    deliver(monitored.as_text(state, problems, width()), file)
