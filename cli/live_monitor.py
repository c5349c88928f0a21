"""This module runs a monitor in this process, and shows its progress."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack

from passgrid.cli.live import LiveInThread
from passgrid.cli.output import say
from passgrid.core.running.monitor.session import Monitor


class LiveMonitor(LiveInThread):
    name = "the monitor"

    def __init__(self, monitor: Monitor, announces: bool) -> None:
        super().__init__(lambda: monitor.run(lambda: self._on_change()))
        self._monitor = monitor
        self._announces = announces
        self._on_change: Callable[[], None] = lambda: None

    def start(self) -> None:
        if self._announces:
            say(f"Monitoring {self._monitor.source.label}\nRecording: {self._monitor.path}")
        super().start()

    def stop(self, kill: bool) -> None:
        self._monitor.stopping.set()

    def show_screen(self) -> None:
        from passgrid.core.analysis.recording.feeds import Follow
        from passgrid.core.analysis.recording.reader import Recording
        from passgrid.tui.monitor import MonitorApp

        with Recording(self._monitor.path) as recording:
            source = self._monitor.source.label
            self.show_app(MonitorApp(Follow(recording), lambda: not self.is_running, source))

    def print_lines(self, cleanup: ExitStack) -> None:
        from passgrid.cli.plain import MonitorLines

        # The monitor's own thread prints, since the state must not change while it is read.
        lines = MonitorLines()
        self._on_change = lambda: lines.print_news(self._monitor.state)
