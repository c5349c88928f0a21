"""Attending a campaign that this process runs: its display, its signals and its exit code."""

from __future__ import annotations

import contextlib
import signal
import time
from collections.abc import Iterator
from types import FrameType

from passgrid.cli import exit_codes
from passgrid.cli.displays import choose
from passgrid.cli.dry_run import describe_plan
from passgrid.cli.output import print_report, say, silence_terminal
from passgrid.cli.plain import PlainProgress
from passgrid.cli.screen_process import ScreenProcess
from passgrid.cli.terminal import private_streams
from passgrid.core.base.errors import describe
from passgrid.core.base.text import count, one_line
from passgrid.core.base.units import points
from passgrid.core.reading.recording.reader import Recording
from passgrid.core.reading.reports.findings import Findings
from passgrid.core.reading.sources.following import follow_recording
from passgrid.core.reading.sources.opening import findings_of, unfold
from passgrid.core.running.runner.controls import Stop
from passgrid.core.running.runner.plan import Plan
from passgrid.core.running.runner.session import Session

# An async agent that blocks the event loop cannot be cancelled; the guardian cleans up after it.
_PATIENCE_SECONDS = 12


def launch(plan: Plan, screen: ScreenProcess | None, *, simulated: bool = False) -> int:
    if plan.settings.dry_run:
        describe_plan(plan)
        return exit_codes.DONE
    choose(plan.settings.display)
    return attend(Session.create(plan, simulated=simulated), screen)


def attend(session: Session, screen: ScreenProcess | None = None, *, resumed: bool = False) -> int:
    settings = session.plan.settings
    with contextlib.closing(session), Recording(session.path) as recording:
        display = choose(settings.display)
        if display != "none" or resumed:
            _announce(session, resumed)
        progress = (
            PlainProgress(follow_recording(recording), old_notices=False)
            if display == "plain"
            else None
        )
        with _Signals(session).installed() as signals:
            if display == "tui":
                (screen := screen or ScreenProcess()).show(session.path)
            elif screen:
                screen.dismiss()
                screen = None
            with _agent_in_process(session, display):
                session.start()
                if screen and not screen.serve(session):
                    progress = PlainProgress(follow_recording(recording), old_notices=False)
                _wait(session, signals, progress)
        state = session.state
        if session.fault:
            say(f"passgrid: internal error ({describe(session.fault)}). The recording is intact.")
        findings = Findings(state, session.path, session.problems, read=recording.detail_at)
        if cases := unfold(recording):
            findings = findings_of(cases)
        print_report(findings, settings.format)
        verdicts = [gate.verdict for gate in findings.gates]
    if signals.interrupts or (state.stop and state.stop.interrupted and not session.fault):
        return exit_codes.INTERRUPTED
    cut_short = state.stop is None or session.fault or state.stop.reason.is_halt
    return exit_codes.of(verdicts, bool(cut_short))


def _announce(session: Session, resumed: bool) -> None:
    state, plan = session.state, session.plan
    rule, conditions = state.rule, len(state.conditions)
    planned = len(state.tasks) * rule.attempts * conditions
    shape = [count(len(state.tasks), "task"), count(rule.attempts, "attempt")]
    shape += [count(conditions, "condition")] if conditions > 1 else []
    line = f"{'Up to ' if rule.may_stop_early else ''}{count(planned, 'trial')} planned: "
    line += f"{' × '.join(shape)}, {plan.jobs} at once"
    if plan.settings.results:
        line = f"{count(planned, 'execution')} of the suite planned, {plan.jobs} at once"
    if rule.precision:
        line += f", until {points(rule.precision)} points"
    if resumed:
        line += f"; {state.settled:,} are finished"
    say(line)
    if resumed and state.settled == planned:
        say("Nothing is left to run, unless errors are retried. -n sets a new total.")
    if state.header.simulated:
        say("Agent: simulated, as are its tokens and costs")
    elif resumed:
        for description in plan.commands():
            say(description)
    say(f"Recording: {session.path}")
    for notice in state.notices[session.notices_before :]:
        say(f"Note: {one_line(notice.text, 1000)}")


@contextlib.contextmanager
def _agent_in_process(session: Session, display: str) -> Iterator[None]:
    """Give a Python agent or grader what a command gets: its folder, and streams of its own."""
    settings = session.plan.settings
    if not session.plan.runs_python:
        yield
        return
    session.plan.executor.owner.adopt_own_children()
    with contextlib.chdir(settings.folder), private_streams(keep_stray_output=display != "tui"):
        yield


def _wait(session: Session, signals: _Signals, progress: PlainProgress | None) -> None:
    answered = 0
    while not session.wait(0.1):
        if signals.interrupts > answered:
            answered = signals.interrupts
            running = count(len(session.state.running), "running trial")
            say(
                "Interrupted: killing the running trials."
                if signals.killed_at
                else f"Interrupted: letting {running} finish. Press Ctrl+C again to kill them."
            )
        if signals.killed_at and time.monotonic() - signals.killed_at > _PATIENCE_SECONDS:
            say("The agent is blocking the event loop, so passgrid is leaving without it.")
            return
        if progress:
            progress.update()
    if progress:
        progress.update()


class _Signals:
    def __init__(self, session: Session) -> None:
        self._session = session
        self.interrupts = 0
        self.killed_at = 0.0

    @contextlib.contextmanager
    def installed(self) -> Iterator[_Signals]:
        signal.signal(signal.SIGINT, self._interrupt)
        signal.signal(signal.SIGTERM, self._interrupt)
        signal.signal(signal.SIGHUP, self._hang_up)
        try:
            yield self
        finally:
            signal.signal(signal.SIGINT, signal.default_int_handler)
            signal.signal(signal.SIGTERM, signal.SIG_DFL)

    def _interrupt(self, number: int, frame: FrameType | None) -> None:
        self.interrupts += 1
        kill = self.interrupts > 1 or number == signal.SIGTERM
        if kill and not self.killed_at:
            self.killed_at = time.monotonic()
        self._session.send(Stop(kill=kill, interrupted=True))
        self._session.unattended()

    def _hang_up(self, number: int, frame: FrameType | None) -> None:
        """The terminal is gone. The campaign carries on, and `watch` finds it."""
        self._session.unattended()
        silence_terminal()
