"""A campaign that this process runs, as its views and the user's interrupts steer it."""

from __future__ import annotations

import shlex
import signal
import time
from collections.abc import Callable

from passgrid.cli import background
from passgrid.cli.output import say, show
from passgrid.cli.plain import print_notices
from passgrid.cli.screen_process import ScreenProcess
from passgrid.cli.writers.common import json_text
from passgrid.core.base.text import count
from passgrid.core.base.units import points
from passgrid.core.reading.recording import library
from passgrid.core.reading.recording.reader import Recording
from passgrid.core.running.runner.controls import Command, Reply, Stop
from passgrid.core.running.runner.session import Session

_POLL_SECONDS = 0.1
# An async agent that blocks the event loop cannot be cancelled; the guardian cleans up after it.
_PATIENCE_SECONDS = 12


class LiveCampaign:
    """It is also the screen's `Controls`, so a Ctrl+C counts the same as a key and as a signal."""

    def __init__(
        self, session: Session, recording: Recording, screen: ScreenProcess | None, resumed: bool
    ) -> None:
        self.recording = recording
        self.resumed = resumed
        self.notifies = not session.plan.settings.no_notify
        self.interrupts = 0
        self._session = session
        self._screen = screen
        self._wants_screen = True
        self._started = False
        self._killed_at: float | None = None

    # What the views call. When one takes over from a broken screen, the campaign has started.

    def announce(self) -> None:
        """Say what is about to run."""
        if not self._started:
            _announce(self._session, self.resumed)

    def serve_screen(self) -> None:
        """Start the campaign, and return when its screen has closed."""
        assert self._screen is not None
        session = self._session
        session.listen()
        can_detach = background.can_detach() and session.is_listening
        self._screen.show(self.recording.path, can_detach, self.notifies)
        with session.held_open():
            self._start()
            try:
                wants_to_detach = self._screen.serve(self)
            finally:
                if session.state.pace.paused and not session.is_listening:
                    session.send(Stop(kill=False))  # Nobody could end the pause.
        if wants_to_detach:
            self.detach()

    def detach(self) -> None:
        """Say where the campaign is to be found, and give the shell back."""
        session = self._session
        session.listen()
        if not session.is_listening:
            print_notices(session.state.notices[-1:])
        self._start()
        source = shlex.quote(library.short_name(session.path))
        if session.plan.settings.format == "json":
            where = {"id": session.state.header.id, "recording": str(session.path.absolute())}
            show(json_text(where))
        else:
            show(f"Running in the background.\nWatch: passgrid watch {source}")
            show(f"Steer: passgrid ctl {source} status")
        background.detach()

    def run_to_end(self, on_tick: Callable[[], None] = lambda: None) -> None:
        """Start the campaign if need be, and call `on_tick` now and then until it has stopped."""
        self._start()
        acknowledged = 0
        while not self._session.wait(_POLL_SECONDS):
            if self.interrupts and self._session.concluded.is_set():
                break  # All is recorded. Only a thread that the agent left behind is still busy.
            if self.interrupts > acknowledged:
                acknowledged = self.interrupts
                self._acknowledge_interrupt()
            if self._kill_is_overdue():
                holdup = "--on-end" if self._session.state.stop else "The agent"
                say(f"{holdup} is still busy, so passgrid is leaving without it.")
                return
            on_tick()
        on_tick()

    def _start(self) -> None:
        if not self._started:
            self._started = True
            self._session.start()

    def _acknowledge_interrupt(self) -> None:
        if self._killed_at is not None:
            say("Interrupted: killing the running trials.")
        else:
            running = count(len(self._session.state.running), "running trial")
            say(f"Interrupted: letting {running} finish. Press Ctrl+C again to kill them.")

    def _kill_is_overdue(self) -> bool:
        if self._killed_at is None:
            return False
        return time.monotonic() - self._killed_at > _PATIENCE_SECONDS

    # What the screen and the signals call.

    @property
    def available(self) -> bool:
        return self._wants_screen and self._session.available

    def send(self, command: Command) -> Reply:
        if isinstance(command, Stop):
            if command.kill and self._killed_at is None:
                self._killed_at = time.monotonic()
            if command.interrupted:
                self.interrupts += 1
        return self._session.send(command)

    def answer_signal(self, number: int) -> None:
        """Any signal closes the screen. After a hang-up the campaign goes on, or stays paused."""
        if number != signal.SIGHUP:
            kill = number == signal.SIGTERM or self.interrupts > 0
            self.send(Stop(kill=kill, interrupted=True))
        self._wants_screen = False


def _announce(session: Session, resumed: bool) -> None:
    state = session.state
    planned = session.engine.tasks_to_run * session.engine.attempts_to_run * len(state.conditions)
    headline = f"{_describe_size(session, planned)}, {session.plan.jobs} at once"
    if state.rule.precision:
        headline += f", until {points(state.rule.precision)} points"
    resumes_all = resumed and session.engine.tasks_to_run == len(state.tasks)
    if resumes_all:
        headline += f"; {count(state.settled, 'is', 'are')} finished"
    say(headline)
    if resumes_all and state.settled == planned:
        say("Nothing is left to run, unless errors are retried. -n sets a new total.")
    if state.header.simulated:
        say("Agent: simulated, as are its tokens and costs")
    elif resumed:
        for description in session.plan.commands():
            say(description)
    say(f"Recording: {session.path}")
    print_notices(state.notices[session.notices_before :])


def _describe_size(session: Session, planned: int) -> str:
    state = session.state
    if session.plan.settings.results:
        return f"{count(planned, 'execution')} of the suite planned"
    trials = count(planned, "trial")
    if state.rule.may_stop_early:
        trials = f"Up to {trials}"
    engine = session.engine
    factors = [count(engine.tasks_to_run, "task"), count(engine.attempts_to_run, "attempt")]
    if len(state.conditions) > 1:
        factors.append(count(len(state.conditions), "condition"))
    return f"{trials} planned: {' × '.join(factors)}"
