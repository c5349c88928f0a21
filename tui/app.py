"""The campaign's app. It reads the feed on a timer and sends commands; it never owns the run."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, ClassVar

from textual.binding import BindingType
from textual.screen import Screen

from passgrid.core.base.text import count
from passgrid.core.reading.recording.feeds import Feed, Replay
from passgrid.core.running.runner.controls import (
    AddRounds,
    Command,
    Controls,
    Pause,
    RetryErrors,
    SetJobs,
    Stop,
    StopAtRoundEnd,
)
from passgrid.core.vocabulary.events import PaceChanged, Slot, Stopping
from passgrid.core.vocabulary.state import ERROR
from passgrid.tui import clipboard
from passgrid.tui.base_app import BaseApp
from passgrid.tui.board import Board
from passgrid.tui.host import CampaignHost
from passgrid.tui.keys import key
from passgrid.tui.messages import FilterByMode, OpenFlip, OpenTrial
from passgrid.tui.screens.base import CampaignScreen
from passgrid.tui.screens.dialogs import Option, Question
from passgrid.tui.screens.overview import Overview
from passgrid.tui.screens.rates import RatesScreen
from passgrid.tui.screens.running import RunningScreen
from passgrid.tui.screens.trial import ComparisonScreen, TrialScreen
from passgrid.tui.widgets.bars import Header

_FIGURES = {
    "Pass rate": "How often a trial passes. Every task weighs the same.",
    "Interval": "The true rate lies in here, however often you look and whenever you stop.",
    "All of k": "The chance that a task passes k times out of k, also called pass^k.",
    "Any of k": "The chance that it passes at least once in k tries, also called pass@k.",
    "Similar tasks": "The rate to expect on new tasks like these. Only more tasks narrow it.",
    "Row's bar": "One task's rate as a dot, inside its own interval, from 0% to 100%.",
    "Flaky": "A task that has both passed and failed. No failure so far is not proof of none.",
    "Flip": "A task's verdict changing from one attempt to the next.",
    "Suspect": "The first step at which a failure left what passing trials do. It is no proof.",
    "No verdict": "Something else broke. It is retried; if it stays, it widens the interval.",
    "Figures wait": "Trials count in starting order, so slow failures cannot flatter the rate.",
    "Target": "The dotted rules: it stops once the interval fits between them.",
    "Gate": "Passes when the whole interval is above it, and fails when all of it is below.",
    "To go": "A forecast from the spread, pace and prices so far. It steers no figure.",
}
# When each action is offered.
_WHILE_RUNNING = {"pause", "jobs", "stop"}
_IN_A_REPLAY = {"play", "speed", "step", "flip", "seek_by", "seek_to"}
_SEEKS_IN_A_REPLAY = 40  # How many presses of `>` go from its start to its end.


class CampaignApp(BaseApp):
    figures_explained = _FIGURES
    BINDINGS: ClassVar[list[BindingType]] = [
        key("p,space", "pause", "Pause or carry on the work; running trials finish", "pause"),
        key("s", "stop", "Stop the campaign, now or at the round's end", "stop"),
        key("plus,equals_sign", "jobs(1)", "Run more trials at once"),
        key("minus", "jobs(-1)", "Run fewer trials at once"),
        key("space,p", "play", "Pause or play the replay", "play"),
        key("right_square_bracket", "flip(True)", "Jump to the next flip", "next flip"),
        key("left_square_bracket", "flip(False)", "Jump to the previous flip"),
        key("full_stop", "step(True)", "Step one result forward", "step"),
        key("comma", "step(False)", "Step one result back"),
        key("greater_than_sign", "seek_by(1)", "Seek forward"),
        key("less_than_sign", "seek_by(-1)", "Seek back"),
        *(
            key(str(tenth), f"seek_to({tenth})", "Jump by tenths of the replay")
            for tenth in range(10)
        ),
        key("plus,equals_sign", "speed(True)", "Play faster"),
        key("minus", "speed(False)", "Play slower"),
        key("m", "add_rounds", "Add more rounds", "more"),
        key("e", "retry_errors", "Run the errors again", "retry"),
        key("x", "show('diagnosis')", "Explain where and how trials fail", "explain"),
        key("r", "show('rates')", "Show the rates, the curves by k and the forecast", "rates"),
        key("a", "show('running')", "Show the running trials", "running"),
        key("y", "copy_rerun", "Copy a command that runs this trial again, with its seed"),
        key("c", "next_condition", "Show the next condition", "condition"),
    ]

    def __init__(self, feed: Feed, controls: Controls | None = None) -> None:
        super().__init__()
        self.board = Board(feed, controls)
        self._controls = controls
        self._leaving = False  # Whether to exit as soon as the campaign has stopped.
        self._interrupts = 0
        self._overview = Overview()

    @property
    def mode(self) -> object:
        return self._working, self._has_errors

    @property
    def _working(self) -> bool:
        """Whether this app steers a campaign that has not stopped."""
        return self._controls is not None and not self.board.feed.over

    @property
    def _has_errors(self) -> bool:
        return self.board.snapshot.errors > 0

    def header(self) -> Header:
        return Header()

    def get_default_screen(self) -> Screen[None]:
        return self._overview

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action in _WHILE_RUNNING:
            return self._working
        if action in _IN_A_REPLAY:
            return self.board.replay is not None
        if action == "add_rounds":
            return self._controls is not None
        if action == "retry_errors":
            return self._controls is not None and self._has_errors
        if action == "next_condition":
            return len(self.board.state.conditions) > 1
        return True

    def tick(self) -> None:
        self.board.refresh()
        dismissed = self._controls is not None and not self._controls.available
        if dismissed or (self._leaving and not self._working):
            self.exit()
        else:
            super().tick()

    def on_open_trial(self, message: OpenTrial) -> None:
        self.push_screen(TrialScreen(message.slot))

    def on_open_flip(self, message: OpenFlip) -> None:
        self.push_screen(ComparisonScreen(message.first, message.second))

    def on_filter_by_mode(self, message: FilterByMode) -> None:
        while self.screen is not self._overview:
            self.pop_screen()
        if message.mode:
            self._overview.set_query(f"mode:{message.mode.replace(' ', '-')}")
        else:
            self._overview.set_query("is:errors")

    def action_show(self, name: str) -> None:
        """Open one of these screens in place of another of them, or close it if it is open."""
        # Imported late, to keep the diagnosis out of the screen's start-up.
        from passgrid.tui.screens.diagnosis import DiagnosisScreen

        screens = {"rates": RatesScreen, "running": RunningScreen, "diagnosis": DiagnosisScreen}
        wanted = screens[name]
        if isinstance(self.screen, wanted):
            self.pop_screen()
        elif isinstance(self.screen, tuple(screens.values())):
            self.switch_screen(wanted())
        else:
            self.push_screen(wanted())

    def action_next_condition(self) -> None:
        self.board.condition = (self.board.condition + 1) % len(self.board.state.conditions)
        self.board.refresh(force=True)

    def action_copy_rerun(self) -> None:
        slot = self.screen.slot if isinstance(self.screen, CampaignScreen) else None
        if slot is None:
            self.say("Point at a trial first.")
            return
        command = self.board.rerun_command(slot)
        if command is None:
            self.say("These results were imported or joined, so there is no one agent to run.")
            return
        self.copy_to_clipboard(command)
        if not self.is_headless:
            clipboard.copy(command)
        self.say(f"Copied: {command}")

    def action_leave(self) -> None:
        if not self._working:
            self.exit()
            return
        running = count(len(self.board.state.running), "running trial")
        finish = partial(self._stop_and_leave, Stop(kill=False))
        kill = partial(self._stop_and_leave, Stop(kill=True))
        options = [
            Option("f", f"Let {running} finish, then quit", finish),
            Option("k", "Kill them and quit; a resume runs them again", kill),
        ]
        self.push_screen(Question("Quit?", options))

    def action_interrupt(self) -> None:
        """Ctrl+C lets the running trials finish. A second kills them, and a third just exits."""
        if not self._working or self._interrupts >= 2:
            self.exit()
            return
        self._interrupts += 1
        already_stopping = self._leaving or self.board.state.pace.stopping == Stopping.FINISH
        self._stop_and_leave(Stop(kill=already_stopping, interrupted=True))

    # Steering a live campaign.

    def action_pause(self) -> None:
        paused = not self._current_pace().paused
        self._send(Pause(paused))
        if paused:
            self.say("The work is paused: running trials finish, and no more start.")
        else:
            self.say("Carrying on.")

    def action_jobs(self, direction: int) -> None:
        jobs = self._current_pace().jobs
        step = max(jobs // 8, 1)
        self._send(SetJobs(jobs + direction * step))
        self.say(f"{count(self._current_pace().jobs, 'trial')} at once.")

    def action_stop(self) -> None:
        options = [
            self._option("n", "Now, once the running trials have finished", Stop(kill=False)),
            self._option("r", "At the end of the rounds that have begun", StopAtRoundEnd()),
            self._option("k", "Now, and kill the running trials", Stop(kill=True)),
        ]
        self.push_screen(Question("Stop?", options))

    def action_retry_errors(self) -> None:
        errors = int((self.board.state.status == ERROR).sum())
        self._send(RetryErrors())
        self.say(f"Running {count(errors, 'error')} again.")

    def action_add_rounds(self) -> None:
        state = self.board.state
        trials_a_round = len(state.tasks) * len(state.conditions)
        if state.stop:
            rounds_before = len(state.plans)
            # After a stop in mid-round, the rest of that round runs too.
            left_over = rounds_before * trials_a_round - state.settled
        else:
            rounds_before = state.rule.attempts
            left_over = 0
        options = []
        for digit, rounds in (("1", 1), ("2", 2), ("5", 5), ("0", 10)):
            trials = count(left_over + rounds * trials_a_round, "trial")
            text = f"{count(rounds, 'round')}: {trials}, to {rounds_before + rounds} rounds in all"
            options.append(self._option(digit, text, AddRounds(rounds)))
        self.push_screen(Question("Add rounds?", options))

    def _send(self, command: Command) -> None:
        assert self._controls is not None
        self._controls.send(command)

    def _option(self, letter: str, text: str, command: Command) -> Option:
        return Option(letter, text, partial(self._send, command))

    def _stop_and_leave(self, stop: Stop) -> None:
        self._leaving = True
        self._send(stop)

    def _current_pace(self) -> PaceChanged:
        self.board.refresh()
        return self.board.state.pace

    # Steering a replay.

    @property
    def _replay(self) -> Replay:
        assert self.board.replay is not None
        return self.board.replay

    def action_play(self) -> None:
        self._replay.toggle()
        self.board.refresh(force=True)

    def action_speed(self, faster: bool) -> None:
        self._replay.change_speed(faster)
        self.board.refresh(force=True)

    def action_step(self, forward: bool) -> None:
        self._show_result(self._replay.step(forward))

    def action_flip(self, forward: bool) -> None:
        slot = self._replay.jump_to_flip(forward)
        self._show_result(slot)
        if slot is None:
            side = "later" if forward else "earlier"
            self.say(f"There is no {side} flip.")

    def action_seek_by(self, direction: int) -> None:
        replay = self._replay
        replay.seek(replay.at + direction * replay.length / _SEEKS_IN_A_REPLAY)
        self.board.refresh(force=True)

    def action_seek_to(self, tenths: int) -> None:
        self._replay.seek(self._replay.length * (tenths / 10))
        self.board.refresh(force=True)

    def _show_result(self, slot: Slot | None) -> None:
        """Catch up with a jump, and point at the result that it landed on, if any."""
        self.board.refresh(force=True)
        if slot is not None:
            self._overview.grid.point_at(slot)


if TYPE_CHECKING:
    # Widgets cast their app to the protocol, so only this makes mypy check that it fits.
    _fits_protocol: type[CampaignHost] = CampaignApp
