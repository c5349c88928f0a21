"""This module has the one loop that shows work in progress, and the one rule for signals.

The first Ctrl+C asks the work to stop. A second one, or SIGTERM, kills it, and passgrid leaves
without work that has still not ended some seconds later. Any signal closes the screen. After a
hang-up the work goes on, since its result is recorded.
"""

from __future__ import annotations

import contextlib
import signal
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from queue import SimpleQueue
from types import FrameType
from typing import TYPE_CHECKING

from passgrid.cli import ctrl_c_log
from passgrid.cli.output import say, silence_terminal
from passgrid.cli.terminal import ScreenFailed

if TYPE_CHECKING:
    from passgrid.tui.base_app import BaseApp

_TICK_SECONDS = 0.1


class Live(ABC):
    """This is work that can be watched: a campaign, a monitor, a bisection or a playback.

    A subclass imports its screen only in `show_screen`, so that a run without one loads no Textual.
    """

    name: str  # Messages call the work this, as in "the monitor".
    patience_seconds: float = 2  # Killed work may take this long to end.
    survives_hang_up = True

    def __init__(self) -> None:
        self.interrupts = 0
        self.wants_screen = True
        self.on_tick: Callable[[], None] = lambda: None
        self._give_up_at: float | None = None

    @abstractmethod
    def start(self) -> None:
        """Start the work, and return at once."""

    @abstractmethod
    def stop(self, kill: bool) -> None:
        """Ask the work to stop. Any thread may call this, also before `start`."""

    @abstractmethod
    def done(self, timeout: float) -> bool:
        """Wait up to `timeout` seconds for the work to end, and return whether it has."""

    @abstractmethod
    def show_screen(self) -> None:
        """Show the screen until it closes. Raise `ScreenFailed` if it breaks."""

    @abstractmethod
    def print_lines(self, cleanup: contextlib.ExitStack) -> None:
        """Have progress printed as plain lines from now on, for example by setting `on_tick`."""

    def run(self, display: str) -> None:
        """Run the work to its end on a display: `tui`, `plain` or `none`."""
        with (
            _signals_relayed_to(self._answer_signal, self.survives_hang_up),
            contextlib.ExitStack() as cleanup,
        ):
            if display == "plain":
                self.print_lines(cleanup)
            self.start()
            if display == "tui":
                try:
                    self.show_screen()
                except ScreenFailed as failure:
                    say(f"{failure} No trial is affected; carrying on in plain lines.")
                    self.print_lines(cleanup)
            self._wait()

    def _wait(self) -> None:
        acknowledged = 0
        while not self.done(_TICK_SECONDS):
            if self.interrupts > acknowledged:
                acknowledged = self.interrupts
                self.acknowledge_interrupt(killed=self._give_up_at is not None)
            if self._give_up_at is not None and time.monotonic() > self._give_up_at:
                self.give_up()
                return
            self.on_tick()
        self.on_tick()

    def acknowledge_interrupt(self, killed: bool) -> None:
        """Say why the command has not ended yet after an interrupt."""
        if not killed:
            say(f"Interrupted: letting {self.name} finish. Press Ctrl+C again to leave without it.")

    def give_up(self) -> None:
        """Leave work that does not end. It is still changing its result, so there is no report."""
        say(f"passgrid is leaving before {self.name} has finished.")
        raise KeyboardInterrupt

    def note_stop(self, kill: bool, interrupted: bool) -> None:
        """Take note of a request to stop, which may come from a signal or from a screen."""
        if kill and self._give_up_at is None:
            self._give_up_at = time.monotonic() + self.patience_seconds
        if interrupted:
            self.interrupts += 1

    def note_restart(self) -> None:
        """Forget an earlier kill, whose deadline must not cut short the work that follows."""
        self._give_up_at = None

    def _answer_signal(self, number: int) -> None:
        if number != signal.SIGHUP:
            kill = number == signal.SIGTERM or self.interrupts > 0
            self.note_stop(kill, interrupted=True)
            self.stop(kill)
        self.wants_screen = False

    def show_app(self, app: BaseApp) -> None:
        """Show a screen in this process. If the user leaves it, the work stops."""

        def close_if_unwanted() -> None:
            if not self.wants_screen:
                app.exit()

        # A timer needs the app's event loop, which is not running yet.
        app.call_later(app.set_interval, _TICK_SECONDS, close_if_unwanted)
        if fault := app.run_guarded():
            raise ScreenFailed.because(fault)
        if self.wants_screen:
            self.stop(kill=False)


class LiveInThread(Live):
    """This work runs in a thread, which leaves the main one to a screen."""

    def __init__(self, work: Callable[[], None]) -> None:
        super().__init__()
        self._work = work
        self._fault: BaseException | None = None
        self._thread = threading.Thread(target=self._run_work, name="passgrid-work", daemon=True)

    @property
    def is_running(self) -> bool:
        return self._thread.is_alive()

    def start(self) -> None:
        self._thread.start()

    def done(self, timeout: float) -> bool:
        self._thread.join(timeout)
        if self.is_running:
            return False
        if self._fault:
            raise self._fault
        return True

    def _run_work(self) -> None:
        try:
            self._work()
        except BaseException as fault:
            self._fault = fault
            self.wants_screen = False  # The screen would hide the error.


@contextlib.contextmanager
def _signals_relayed_to(answer: Callable[[int], None], takes_hang_up: bool) -> Iterator[None]:
    """Call `answer` with the number of each SIGINT, SIGTERM and SIGHUP, in a thread of its own.

    A handler runs between any two steps of the main thread, so it must not wait for a lock: the
    main thread may hold it. These handlers only fill a queue that is made for the purpose.
    """
    received: SimpleQueue[int | None] = SimpleQueue()

    def interrupt(number: int, frame: FrameType | None) -> None:
        received.put(number)

    def hang_up(number: int, frame: FrameType | None) -> None:
        silence_terminal()
        received.put(number)

    def relay() -> None:
        while number := received.get():
            answer(number)

    ctrl_c_log.raise_if_pressed()
    thread = threading.Thread(target=relay, name="passgrid-signals", daemon=True)
    thread.start()
    signal.signal(signal.SIGINT, interrupt)
    signal.signal(signal.SIGTERM, interrupt)
    if takes_hang_up:
        signal.signal(signal.SIGHUP, hang_up)
    try:
        yield
    finally:
        # SIGHUP keeps its handler, so that a report still reaches a file after a hang-up.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        received.put(None)
        thread.join()
