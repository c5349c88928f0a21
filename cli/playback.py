"""A playback shows a recording that is replayed, or that another process is writing."""

from __future__ import annotations

import sys
import threading
from contextlib import ExitStack

from passgrid.cli.live import Live
from passgrid.core.analysis.recording.feeds import Feed, Replay
from passgrid.core.records.events import Slot
from passgrid.core.running.engine.controls import Controls

_JUMPS_THROUGH_A_REPLAY = 199  # Lines are printed only between jumps.


class Playback(Live):
    name = "the playback"
    survives_hang_up = False  # It records nothing, so it is of no use without its terminal.

    def __init__(
        self,
        feed: Feed,
        paced: bool = True,
        controls: Controls | None = None,
        notifies: bool = False,
        first_trial: Slot | None = None,
    ) -> None:
        """Set up the playback. Without a screen, a replay that is not `paced` takes no time.

        `controls` steer a live campaign, and a screen opens on `first_trial`.
        """
        super().__init__()
        self._feed = feed
        self._paced = paced
        self._controls = controls
        self._notifies = notifies
        self._first_trial = first_trial
        self._jumps = 1
        self._stopped = threading.Event()

    def start(self) -> None:
        """Do nothing, since the screen or `done` moves the feed."""

    def stop(self, kill: bool) -> None:
        self._stopped.set()

    def done(self, timeout: float) -> bool:
        feed = self._feed
        if self._stopped.is_set():
            return True
        if isinstance(feed, Replay) and not self._paced:
            feed.seek(feed.at + feed.length / self._jumps)
        elif feed.over or not self._stopped.wait(timeout):
            feed.advance()
        return feed.over or self._stopped.is_set()

    def show_screen(self) -> None:
        if self._feed.state.origin.is_monitor:
            from passgrid.tui.monitor import MonitorApp

            self.show_app(MonitorApp(self._feed))
            return
        from passgrid.tui.app import CampaignApp

        app = CampaignApp(
            self._feed,
            self._controls,
            is_guest=True,
            notifies=self._notifies,
            first_trial=self._first_trial,
        )
        self.show_app(app)

    def print_lines(self, cleanup: ExitStack) -> None:
        from passgrid.cli.plain import CampaignLines, MonitorLines
        from passgrid.core.analysis.stats.monitor_state import as_monitor
        from passgrid.tui.attention import Attention

        feed = self._feed
        if isinstance(feed, Replay):
            feed.playing = True  # A screen may have broken while the replay was paused.
        if feed.state.origin.is_monitor:
            monitor_lines = MonitorLines()
            self.on_tick = lambda: monitor_lines.print_news(as_monitor(feed.state))
            return
        lines = CampaignLines(feed)
        attention = cleanup.enter_context(Attention(sys.stderr, self._notifies))

        def print_news() -> None:
            lines.print_news()
            attention.follow(feed)

        self.on_tick = print_news
        self._jumps = _JUMPS_THROUGH_A_REPLAY
