"""Views of a monitor: one that this process runs, and one that is read from a recording."""

from __future__ import annotations

from typing import TYPE_CHECKING

from passgrid.cli.terminal import ScreenFailed

if TYPE_CHECKING:
    from passgrid.cli.live_monitor import LiveMonitor
    from passgrid.cli.playback import Playback


def live_on_screen(live: LiveMonitor) -> None:
    """Leaving the screen stops the monitor. Closing the terminal does not."""
    live.start()
    from passgrid.core.reading.recording.feeds import Follow
    from passgrid.core.reading.recording.reader import Recording
    from passgrid.tui.monitor import MonitorApp

    with Recording(live.monitor.path) as recording:
        app = MonitorApp(Follow(recording), leave=lambda: live.ended or live.hung_up)
        fault = app.run_guarded()
    if fault:
        raise ScreenFailed.because(fault)
    if not live.hung_up:
        live.monitor.stopping.set()
    live.run_to_end()


def live_in_lines(live: LiveMonitor) -> None:
    from passgrid.cli.plain import MonitorLines

    lines = MonitorLines()
    live.run_to_end(lambda: lines.print_news(live.monitor.state))


def live_unseen(live: LiveMonitor) -> None:
    live.run_to_end()


def recorded_on_screen(playback: Playback) -> None:
    from passgrid.tui.monitor import MonitorApp

    if fault := MonitorApp(playback.feed).run_guarded():
        raise ScreenFailed.because(fault)


def recorded_in_lines(playback: Playback) -> None:
    from passgrid.cli.plain import MonitorLines
    from passgrid.core.reading.stats.monitor_state import as_monitor

    lines = MonitorLines()
    playback.run_to_end(lambda: lines.print_news(as_monitor(playback.feed.state)))


def recorded_unseen(playback: Playback) -> None:
    playback.run_to_end()
