"""This module runs a campaign in this process, from its plan to its report and its exit code."""

from __future__ import annotations

import contextlib
import gc
import shlex
import sys
from dataclasses import replace

from passgrid.cli import background, ctrl_c_log, exit_codes, formats
from passgrid.cli.live import Live
from passgrid.cli.output import deliver, say, show
from passgrid.cli.plain import CampaignLines, print_notices
from passgrid.cli.screen_process import ScreenProcess
from passgrid.cli.terminal import choose_display
from passgrid.cli.writers.dry_run import how_the_size_may_change
from passgrid.core.analysis.history.earlier import since_the_previous
from passgrid.core.analysis.recording import library
from passgrid.core.analysis.recording.reader import Recording
from passgrid.core.analysis.reports.findings import Findings
from passgrid.core.analysis.sources.opening import findings_of, unfold
from passgrid.core.base.errors import describe
from passgrid.core.base.text import count, json_text
from passgrid.core.base.units import points
from passgrid.core.input.settings.schema import Settings
from passgrid.core.records.state import has_result
from passgrid.core.running.engine.controls import Command, ControlReply, Stop
from passgrid.core.running.engine.plan import Plan
from passgrid.core.running.engine.session import Session


def launch(plan: Plan, screen: ScreenProcess | None, *, simulated: bool = False) -> int:
    """Run a new campaign, and return its exit code."""
    ctrl_c_log.raise_if_pressed()
    if plan.settings.dry_run:
        deliver(formats.DRY_RUN[plan.settings.format](plan))
        return exit_codes.DONE
    _display_for(plan.settings)  # Refuse a missing terminal before anything is recorded.
    return run_session(Session.create(plan, simulated=simulated), screen)


def run_session(session: Session, screen: ScreenProcess | None, *, resumed: bool = False) -> int:
    """Run a session to its end, print its report, and return its exit code."""
    settings = session.plan.settings
    with contextlib.closing(session), Recording(session.path) as recording:
        display = _display_for(settings)
        screen = ScreenProcess.for_display(display, preloaded=screen)
        session.plan.executor.shows_output = screen is None
        session.listen()  # This comes first, so that a failure is among the announced notices.
        campaign = LiveCampaign(session, recording, screen, resumed)
        gc.freeze()  # Collections need not look through the modules and tasks again.
        campaign.run(display)
        if session.fault:
            say(f"passgrid: internal error ({describe(session.fault)}). The recording is intact.")
        findings = _findings(session, recording)
        if settings.format in ("text", "markdown", "html") and not campaign.interrupts:
            findings = replace(findings, since_the_previous=since_the_previous(findings))
        deliver(formats.CAMPAIGN[settings.format](findings))
        if campaign.interrupts:
            return exit_codes.INTERRUPTED
        if session.fault:
            return exit_codes.of(findings.gates, cut_short=True)
        return exit_codes.of_campaign(findings)


def _display_for(settings: Settings) -> str:
    return "none" if settings.detach else choose_display(settings.display)


def _findings(session: Session, recording: Recording) -> Findings:
    if by_case := unfold(recording):
        return findings_of(by_case)
    return Findings(session.state, session.path, session.problems, read=recording.detail_at)


class LiveCampaign(Live):
    """A running campaign is the screen's `Controls`, so Ctrl+C counts as a key or a signal."""

    # An async agent that blocks the event loop cannot be cancelled. The guardian cleans up then.
    patience_seconds = 12

    def __init__(
        self, session: Session, recording: Recording, screen: ScreenProcess | None, resumed: bool
    ) -> None:
        super().__init__()
        self._session = session
        self._recording = recording
        self._screen = screen
        self._resumed = resumed
        self._settings = session.plan.settings

    def start(self) -> None:
        settings = self._settings
        # A resume runs the commands that the recording names, so the user must always see those.
        if settings.display != "none" or settings.detach or self._resumed:
            _announce(self._session, self._resumed)
        self._session.start()
        if settings.detach:
            self._detach()

    def stop(self, kill: bool) -> None:
        self._session.send(Stop(kill=kill, interrupted=True))

    def done(self, timeout: float) -> bool:
        if self._session.wait(timeout):
            return True
        # Once all is recorded, an interrupt does not wait for a thread that the agent left behind.
        return self.interrupts > 0 and self._session.concluded.is_set()

    def show_screen(self) -> None:
        assert self._screen is not None
        session = self._session
        can_detach = background.can_detach() and session.is_listening
        self._screen.show(self._recording.path, can_detach, not self._settings.no_notify)
        with session.held_open():
            try:
                wants_to_detach = self._screen.serve(self)
            finally:
                if session.state.pace.paused and not session.is_listening:
                    session.send(Stop(kill=False))  # Nobody could end the pause.
        if wants_to_detach:
            self._detach()

    def print_lines(self, cleanup: contextlib.ExitStack) -> None:
        from passgrid.core.analysis.sources.following import follow_recording
        from passgrid.tui.attention import Attention

        feed = follow_recording(self._recording)
        lines = CampaignLines(feed, skip_old_notices=True)
        attention = cleanup.enter_context(Attention(sys.stderr, not self._settings.no_notify))

        def print_news() -> None:
            feed.advance()
            lines.print_news()
            attention.follow(feed)

        self.on_tick = print_news

    def acknowledge_interrupt(self, killed: bool) -> None:
        if killed:
            say("Interrupted: killing the running trials.")
        else:
            running = count(len(self._session.state.running), "running trial")
            say(f"Interrupted: letting {running} finish. Press Ctrl+C again to kill them.")

    def give_up(self) -> None:
        """Leave the agent behind. The trials that are recorded still make a report."""
        holdup = "--on-end" if self._session.state.stop else "The agent"
        say(f"{holdup} is still busy, so passgrid is leaving without it.")

    def _detach(self) -> None:
        """Say where the campaign is to be found, and give the shell back."""
        session = self._session
        source = shlex.quote(library.short_name(session.path))
        if self._settings.format == "json":
            where = {"id": session.state.header.id, "recording": str(session.path.absolute())}
            show(json_text(where))
        else:
            show(f"Running in the background.\nWatch: passgrid watch {source}")
            show(f"Steer: passgrid ctl {source} status")
        background.detach()

    # The screen's process calls these two, through its socket.

    @property
    def available(self) -> bool:
        return self.wants_screen and self._session.available

    def send(self, command: Command) -> ControlReply:
        if isinstance(command, Stop):
            self.note_stop(command.kill, command.interrupted)
        was_stopped = self._session.state.stop is not None
        reply = self._session.send(command)
        if was_stopped and self._session.state.stop is None:
            self.note_restart()
        return reply


def _announce(session: Session, resumed: bool) -> None:
    """Say what is about to run."""
    state = session.state
    conditions = len(state.active_conditions)
    planned = session.engine.tasks_to_run * session.engine.attempts_to_run * conditions
    headline = f"{_describe_size(session, planned)}, {session.plan.jobs} at once"
    if state.rule.precision:
        headline += f", until {points(state.rule.precision)} points"
    if state.quarantined:
        headline += f"; {count(len(state.quarantined), 'task is', 'tasks are')} quarantined"
    resumes_all = resumed and session.engine.tasks_to_run == len(state.tasks)
    finished = int(has_result(state.status[state.active_conditions]).sum())
    if resumes_all:
        headline += f"; {count(finished, 'is', 'are')} finished"
    say(headline)
    size = state.rule, session.plan.tasks_in_rate, state.header.confidence, state.method
    if not resumed and (sentence := how_the_size_may_change(*size)):
        say(sentence)
    if resumes_all and finished == planned and not state.rule.suspect_attempts:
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
        factors.append(count(len(state.active_conditions), "condition"))
    return f"{trials} planned: {' × '.join(factors)}"
