"""A monitor that this process runs, as its views and the user's interrupts steer it."""

from __future__ import annotations

import signal
import time
from collections.abc import Callable
from concurrent import futures

from passgrid.cli.output import say
from passgrid.core.running.monitor.session import Monitor

_POLL_SECONDS = 0.1
_PATIENCE_SECONDS = 2  # After a second Ctrl+C. An --on-alarm command may take a minute.


class LiveMonitor:
    """The monitor runs in a thread, which leaves the main one to a screen."""

    def __init__(self, monitor: Monitor) -> None:
        self.monitor = monitor
        self.interrupted = False
        self.hung_up = False
        self._run: futures.Future[None] | None = None
        self._on_change: Callable[[], None] = lambda: None
        self._give_up_at: float | None = None

    @property
    def ended(self) -> bool:
        return self._run is not None and self._run.done()

    def start(self) -> futures.Future[None]:
        if self._run is None:
            pool = futures.ThreadPoolExecutor(max_workers=1)
            self._run = pool.submit(self.monitor.run, self._report_change)
            pool.shutdown(wait=False)
        return self._run

    def run_to_end(self, on_change: Callable[[], None] = lambda: None) -> None:
        """Start the monitor if need be, and wait for its end. Its thread calls `on_change`."""
        self._on_change = on_change
        run = self.start()
        while not run.done():
            if self._give_up_at is not None and time.monotonic() > self._give_up_at:
                say("Interrupted again, so passgrid is leaving before the monitor has finished.")
                raise KeyboardInterrupt
            futures.wait([run], _POLL_SECONDS)
        run.result()

    def _report_change(self) -> None:
        if not self.hung_up:
            self._on_change()

    def answer_signal(self, number: int) -> None:
        if number == signal.SIGHUP:
            self.hung_up = True
            return
        is_repeated = number == signal.SIGINT and self.monitor.stopping.is_set()
        if is_repeated and self._give_up_at is None:
            self._give_up_at = time.monotonic() + _PATIENCE_SECONDS
        self.interrupted = True
        self.monitor.stopping.set()
