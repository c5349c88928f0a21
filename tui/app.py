"""The campaign's app. It reads the feed on a timer and sends commands; it never owns the run."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, ClassVar

from textual.binding import BindingType
from textual.screen import Screen

from passgrid.core.base.text import count
from passgrid.core.reading.recording.feeds import Feed, Replay
from passgrid.core.running.runner.controls import (
    AddRounds,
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
from passgrid.tui.keys import key
from passgrid.tui.screens.base import CampaignScreen
from passgrid.tui.screens.dialogs import FIGURES, Option, Question
from passgrid.tui.screens.overview import Overview
from passgrid.tui.screens.rates import RatesScreen
from passgrid.tui.screens.running import RunningScreen
from passgrid.tui.screens.trial import ComparisonScreen, TrialScreen
from passgrid.tui.widgets.bars import Header
from passgrid.tui.widgets.flips import OpenFlip
from passgrid.tui.widgets.running import OpenTrial

if TYPE_CHECKING:
    from passgrid.tui.screens.diagnosis import FilterByMode

_WHILE_RUNNING = {"pause", "jobs", "stop"}
_WITH_CONTROLS = {"retry_errors", "add_rounds"}
_IN_A_REPLAY = {"play", "speed", "step", "flip", "seek_by", "seek_to"}


class CampaignApp(BaseApp):
    figures_explained = FIGURES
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
        self._controls, self._leaving, self._interrupts = controls, False, 0
        self._overview = Overview()

    @property
    def mode(self) -> object:
        return self._working, self._has_errors

    @property
    def _working(self) -> bool:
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
        if action in _WITH_CONTROLS:
            return self._controls is not None and (action != "retry_errors" or self._has_errors)
        if action in _IN_A_REPLAY:
            return self.board.replay is not None
        return action != "next_condition" or len(self.board.state.conditions) > 1

    def tick(self) -> None:
        self.board.refresh()
        dismissed = self._controls is not None and not self._controls.available
        if dismissed or (self._leaving and not self._working):
            return self.exit()
        super().tick()

    def on_open_trial(self, message: OpenTrial) -> None:
        self.push_screen(TrialScreen(message.slot))

    def on_open_flip(self, message: OpenFlip) -> None:
        self.push_screen(ComparisonScreen(*message.slots))

    def on_filter_by_mode(self, message: FilterByMode) -> None:
        while self.screen is not self._overview:
            self.pop_screen()
        self._overview.set_query(
            f"mode:{message.mode.replace(' ', '-')}" if message.mode else "is:errors"
        )

    def action_show(self, name: str) -> None:
        from passgrid.tui.screens.diagnosis import DiagnosisScreen

        screens = {"rates": RatesScreen, "running": RunningScreen, "diagnosis": DiagnosisScreen}
        kind = screens[name]
        if isinstance(self.screen, kind):
            self.pop_screen()
        elif isinstance(self.screen, tuple(screens.values())):
            self.switch_screen(kind())
        else:
            self.push_screen(kind())

    def action_next_condition(self) -> None:
        self.board.condition = (self.board.condition + 1) % len(self.board.state.conditions)
        self.board.refresh(force=True)

    def action_copy_rerun(self) -> None:
        slot = self.screen.slot if isinstance(self.screen, CampaignScreen) else None
        if slot is None:
            self.say("Point at a trial first.")
        elif command := self.board.rerun_command(slot):
            self.copy_to_clipboard(command)
            if not self.is_headless:
                clipboard.copy(command)
            self.say(f"Copied: {command}")
        else:
            self.say("These results were imported or joined, so there is no one agent to run.")

    def action_leave(self) -> None:
        if not self._working or self._controls is None:
            return self.exit()
        running, controls = count(len(self.board.state.running), "running trial"), self._controls

        def leave(kill: bool) -> None:
            self._leaving = True
            controls.send(Stop(kill=kill))

        options = [
            Option("f", f"Let {running} finish, then quit", partial(leave, False)),
            Option("k", "Kill them and quit; a resume runs them again", partial(leave, True)),
        ]
        self.push_screen(Question("Quit?", options))

    def action_interrupt(self) -> None:
        if not self._working or self._controls is None or self._interrupts > 1:
            return self.exit()
        stopping = self._leaving or self.board.state.pace.stopping == Stopping.FINISH
        self._leaving, self._interrupts = True, self._interrupts + 1
        self._controls.send(Stop(kill=stopping, interrupted=True))

    # Steering a live campaign.

    def action_pause(self) -> None:
        assert self._controls
        paused = not self._pace().paused
        self._controls.send(Pause(paused))
        self.say(
            "The work is paused: running trials finish, and no more start."
            if paused
            else "Carrying on."
        )

    def action_jobs(self, direction: int) -> None:
        assert self._controls
        jobs = self._pace().jobs
        self._controls.send(SetJobs(jobs + direction * max(jobs // 8, 1)))
        self.say(f"{count(self._pace().jobs, 'trial')} at once.")

    def _pace(self) -> PaceChanged:
        self.board.refresh()
        return self.board.state.pace

    def action_stop(self) -> None:
        controls = self._controls
        assert controls
        options = [
            Option(
                "n",
                "Now, once the running trials have finished",
                partial(controls.send, Stop(kill=False)),
            ),
            Option(
                "r",
                "At the end of the rounds that have begun",
                partial(controls.send, StopAtRoundEnd()),
            ),
            Option(
                "k", "Now, and kill the running trials", partial(controls.send, Stop(kill=True))
            ),
        ]
        self.push_screen(Question("Stop?", options))

    def action_retry_errors(self) -> None:
        assert self._controls
        errors = int((self.board.state.status == ERROR).sum())
        self._controls.send(RetryErrors())
        self.say(f"Running {count(errors, 'error')} again.")

    def action_add_rounds(self) -> None:
        assert self._controls
        state = self.board.state
        each = len(state.tasks) * len(state.conditions)
        before = len(state.plans) if state.stop else state.rule.attempts
        # After a stop in mid-round, the rest of that round runs too.
        owed = before * each - state.settled if state.stop else 0
        options = [
            Option(
                letter,
                f"{count(rounds, 'round')}: {count(owed + rounds * each, 'trial')}, "
                f"to {before + rounds} rounds in all",
                partial(self._controls.send, AddRounds(rounds)),
            )
            for letter, rounds in (("1", 1), ("2", 2), ("5", 5), ("0", 10))
        ]
        self.push_screen(Question("Add rounds?", options))

    # Steering a replay.

    def action_play(self) -> None:
        self._replay(Replay.toggle)

    def action_speed(self, faster: bool) -> None:
        self._replay(lambda replay: replay.change_speed(faster))

    def action_step(self, forward: bool) -> None:
        self._replay(lambda replay: replay.step(forward))

    def action_flip(self, forward: bool) -> None:
        if self._replay(lambda replay: replay.jump_to_flip(forward)) is None:
            self.say(f"There is no {'later' if forward else 'earlier'} flip.")

    def action_seek_by(self, direction: int) -> None:
        self._replay(lambda replay: replay.seek(replay.at + direction * replay.length / 40))

    def action_seek_to(self, tenths: int) -> None:
        self._replay(lambda replay: replay.seek(replay.length * (tenths / 10)))

    def _replay(self, command: Callable[[Replay], Slot | None]) -> Slot | None:
        assert self.board.replay
        slot = command(self.board.replay)
        self.board.refresh(force=True)
        if slot:
            self._overview.grid.point_at(slot)
        return slot
