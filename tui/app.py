"""The campaign's app reads the feed on a timer and sends commands. It never owns the run."""

from __future__ import annotations

import sys
from functools import partial
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from textual.binding import BindingType
from textual.screen import Screen

from passgrid.core.analysis.recording.feeds import Feed, Replay
from passgrid.core.analysis.stats.methods import in_words
from passgrid.core.base.text import count
from passgrid.core.records.events import PaceChanged, Slot, Stopping
from passgrid.core.records.state import ERROR
from passgrid.core.running.engine.controls import Change, Controls, Pause, RetryErrors, Stop
from passgrid.tui import outside, seeking
from passgrid.tui.attention import Attention
from passgrid.tui.base_app import BaseApp
from passgrid.tui.board import Board
from passgrid.tui.host import CampaignHost, FilterByMode, OpenBeside, OpenTrial
from passgrid.tui.keys import key
from passgrid.tui.opened_trial import OpenedTrial
from passgrid.tui.reviewing import Reviewing
from passgrid.tui.screens.base import CampaignScreen
from passgrid.tui.screens.dialogs import DialogOption, InputDialog, Question
from passgrid.tui.screens.overview import LeaderboardScreen, Overview, RunningScreen
from passgrid.tui.screens.rates import RatesScreen
from passgrid.tui.screens.trial import BesideScreen, FilesScreen, TrialScreen
from passgrid.tui.steering import Steering
from passgrid.tui.widgets.bars import HeaderBar

_FIGURES = {
    "Pass rate": "How often a trial passes. Every task weighs the same.",
    "Interval": "The true rate lies in here, however often you look and whenever you stop.",
    "Method": "",  # It depends on the campaign.
    "Every time": "The chance that a task passes all of k tries, also called pass^k.",
    "At least once": "The chance that it passes any of k tries, also called pass@k.",
    "Similar tasks": "The rate to expect on new tasks like these. Only more tasks narrow it.",
    "Row's bar": "One task's rate as a dot, inside its own interval, from 0% to 100%.",
    "Flaky": "A task that has both passed and failed. No failure so far is not proof of none.",
    "Change": "A task's rate less that in the baseline or first condition, in all its trials.",
    "Rerun": "A task that fell from the baseline runs again at once. Rates and flips omit that.",
    "Beaten": "Another condition is shown to pass more often, on paired trials.",
    "A pass": "What the agent's trials cost, over the passes. A judge's cost is left out.",
    "p90": "Nine trials in ten took no longer than this.",
    "Beyond chance": "The change survives a correction for looking at every task.",
    "As graded": "The rate without the verdicts that a reviewer has overruled.",
    "Flip": "A task's verdict changing from one attempt to the next.",
    "Suspect": "The first step at which a failure left what passing trials do. It is no proof.",
    "No verdict": "Something else broke. It is retried; if it stays, it widens the interval.",
    "Counted": "Results count in starting order, so slow failures cannot flatter the rate.",
    "Stalled": "Far slower than its task's other attempts. The interval allows for either verdict.",
    "Target": "The dotted rules: it stops once the interval fits between them.",
    "Gate": "One on the rate passes when the whole interval is above it. r says why of each.",
    "To go": "A forecast from the spread, pace and prices so far. It steers no figure.",
}
# These actions are offered only while a campaign runs, or only in a replay.
_WHILE_RUNNING = {"pause", "jobs", "stop", "change", "end_trial"}
_IN_A_REPLAY = {"play", "speed", "step", "flip", "seek_by", "seek_to", "go_to"}
_SEEKS_IN_A_REPLAY = 40  # This many presses of `>` go from a replay's start to its end.


class CampaignApp(BaseApp):
    figures_explained = _FIGURES
    BINDINGS: ClassVar[list[BindingType]] = [
        key("p,space", "pause", "Pause or carry on the work; running trials finish", "pause"),
        key("s", "stop", "See what each way of stopping would give, and choose one", "stop"),
        key("K", "end_trial", "End a running or stalled trial, as a fail or to be retried"),
        key("S", "change", "Change the precision, the attempts, the timeout or the budget"),
        key("D", "detach", "Leave the screen, and let the campaign go on"),
        key("plus,equals_sign", "jobs(1)", "Run more trials at once"),
        key("minus", "jobs(-1)", "Run fewer trials at once"),
        key("space,p", "play", "Pause or play the replay", "play"),
        key("right_square_bracket", "flip(True)", "Jump to the next flip", "next flip"),
        key("left_square_bracket", "flip(False)", "Jump to the previous flip"),
        key("full_stop", "step(True)", "Step one result forward", "step"),
        key("comma", "step(False)", "Step one result back"),
        key("greater_than_sign", "seek_by(1)", "Seek forward", "seek"),
        key("less_than_sign", "seek_by(-1)", "Seek back"),
        key("J", "go_to", "Go to a round, a time or a trial", "go to"),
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
        key("c", "next_condition", "Go to the next condition", "condition"),
        key("L", "leaderboard", "Show the whole leaderboard, and rate against cost", "leaders"),
        key("d", "drop", "Drop the shown condition, so that no more of it runs", "drop"),
        key("i", "note", "Add a note to this trial", "note"),
        key("v", "overrule", "Overrule this trial's verdict", "overrule"),
        key("b", "bisect", "Find the step that doomed this trial, by experiment", "bisect"),
        key("u", "next_unopened", "Open the next failure that you have not opened"),
    ]

    def __init__(
        self,
        feed: Feed,
        controls: Controls | None = None,
        *,
        is_guest: bool = False,
        can_detach: bool = False,
        notifies: bool = False,
        first_trial: Slot | None = None,
    ) -> None:
        """Set up the app. A guest, such as `watch`, leaves without stopping the campaign."""
        super().__init__()
        self.board = Board(feed, controls, is_guest)
        self.wants_to_detach = False
        self._can_detach = can_detach
        self._steering = Steering(self.board, self.say)
        self._attention = Attention(sys.stderr, notifies, self._write_to_terminal)
        self._leaving = False  # If this is set, the app exits once the campaign has stopped.
        self._interrupts = 0
        self._reviewing = Reviewing(self, self.board, self.say)
        self._overview = self.make_overview()
        self._first_trial = first_trial

    def figures(self) -> dict[str, str]:
        if "Method" not in self.figures_explained:
            return self.figures_explained
        method = f"This campaign's interval is {in_words(self.board.state.method)}"
        return self.figures_explained | {"Method": method}

    def make_overview(self) -> Overview:
        return Overview()

    def on_mount(self) -> None:
        if self._first_trial:
            self.call_after_refresh(self._go_to_trial, self._first_trial)

    def run_guarded(self) -> str | None:
        with self._attention:
            return super().run_guarded()

    def _write_to_terminal(self, codes: str) -> None:
        if self._driver:
            self._driver.write(codes)

    @property
    def mode(self) -> object:
        has_errors = self.board.snapshot.errors > 0
        return self._working, has_errors, self.board.controls, self._overview.is_grouped

    @property
    def _working(self) -> bool:
        """Return whether this app steers a campaign that has not stopped."""
        return self.board.controls is not None and not self.board.feed.over

    def header(self) -> HeaderBar:
        return HeaderBar()

    def get_default_screen(self) -> Screen[None]:
        return self._overview

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action in _WHILE_RUNNING:
            return self._working
        if action in _IN_A_REPLAY:
            return self.board.replay is not None
        if action == "detach":
            return self._working and self._can_detach
        if action == "bisect":
            return isinstance(self.screen, TrialScreen)
        if action == "add_rounds":
            return self.board.controls is not None
        if action == "retry_errors":
            return self.board.controls is not None and self.board.snapshot.errors > 0
        if action == "drop":
            is_on_a_list = isinstance(self.screen, Overview | LeaderboardScreen)
            return self._working and is_on_a_list and len(self.board.state.conditions) > 1
        if action in ("next_condition", "leaderboard"):
            return len(self.board.state.conditions) > 1
        return True

    def tick(self) -> None:
        self.board.refresh()
        self._attention.follow(self.board.feed)
        is_cut_off = self.board.controls is not None and not self.board.controls.available
        if is_cut_off and self.board.is_guest:
            self.board.controls = None  # The recording can still be looked at.
        elif is_cut_off or (self._leaving and not self._working):
            self.exit()
            return
        super().tick()

    def on_open_trial(self, message: OpenTrial) -> None:
        self.push_screen(TrialScreen(OpenedTrial(self.board, message.slot)))

    def on_open_beside(self, message: OpenBeside) -> None:
        self.push_screen(BesideScreen(self.board, message.left, message.right))

    def _go_to_trial(self, slot: Slot) -> None:
        """Open a trial in place of whatever is open, with the grid's cursor on it."""
        while len(self.screen_stack) > 2 or (
            self.screen is not self._overview and not isinstance(self.screen, TrialScreen)
        ):
            self.pop_screen()
        self._overview.grid.point_at(slot)
        if isinstance(self.screen, TrialScreen):
            self.screen.show(slot)
        else:
            self.push_screen(TrialScreen(OpenedTrial(self.board, slot)))

    def on_filter_by_mode(self, message: FilterByMode) -> None:
        while self.screen is not self._overview:
            self.pop_screen()
        if message.mode:
            self._overview.set_query(f"mode:{message.mode.replace(' ', '-')}")
        else:
            self._overview.set_query("is:errors")

    def action_show(self, name: str) -> None:
        """Open one of these screens in place of another of them, or close it if it is open."""
        # The import is late, to keep the diagnosis out of the screen's start-up.
        from passgrid.tui.screens.diagnosis import DiagnosisScreen

        screens = {
            "rates": RatesScreen,
            "running": RunningScreen,
            "diagnosis": DiagnosisScreen,
            "leaderboard": LeaderboardScreen,
        }
        wanted = screens[name]
        if isinstance(self.screen, wanted):
            self.pop_screen()
        elif isinstance(self.screen, tuple(screens.values())):
            self.switch_screen(wanted())
        else:
            self.push_screen(wanted())

    def action_leaderboard(self) -> None:
        self.action_show("leaderboard")

    def action_next_condition(self) -> None:
        self.board.show_condition((self.board.condition + 1) % len(self.board.state.conditions))

    def _slot_pointed_at(self) -> Slot | None:
        return self.screen.slot if isinstance(self.screen, CampaignScreen) else None

    def action_copy_rerun(self) -> None:
        slot = self._slot_pointed_at()
        if slot is None:
            self.say("Point at a trial first.")
            return
        command = self.board.rerun_command(slot)
        if command is None:
            self.say("These results were imported or joined, so there is no one agent to run.")
            return
        outside.copy(self, command)
        self.say(f"Copied: {command}")

    # Reviewing.

    def action_note(self) -> None:
        if slot := self._trial_to_review():
            self._reviewing.ask_for_note(slot)

    def action_overrule(self) -> None:
        if slot := self._trial_to_review():
            self._reviewing.ask_for_verdict(slot)

    def action_bisect(self) -> None:
        from passgrid.tui.bisecting import ask_to_bisect  # Few sessions need what it loads.

        if slot := self._trial_to_review():
            ask_to_bisect(self, self.board, slot, self.say)

    def _trial_to_review(self) -> Slot | None:
        slot = self._slot_pointed_at()
        if slot is None or (self.screen is self._overview and self._overview.is_pointing_nowhere):
            self.say("Point at a trial first.")
            return None
        return slot

    def action_next_unopened(self) -> None:
        """Open the first unopened failure in the order of the grid's rows."""
        unopened = self.board.unopened()
        has_one = np.asarray(unopened.any(axis=(0, 2)))
        for group in self._overview.grid.rows.groups:
            for task in group.tasks[has_one[group.tasks]][:1].tolist():
                condition, attempt = np.argwhere(unopened[:, task])[0].tolist()
                self._go_to_trial(Slot(condition, task, attempt))
                self.say(f"{count(int(unopened.sum()) - 1, 'more failure')} not yet opened.")
                return
        self.say("You have opened every failure that the grid shows.")

    def action_leave(self) -> None:
        if not self._working or self.board.is_guest:
            self.exit()
            return
        running = count(len(self.board.state.running), "running trial")
        finish = partial(self._stop_and_leave, Stop(kill=False))
        kill = partial(self._stop_and_leave, Stop(kill=True))
        options = [
            DialogOption("f", f"Let {running} finish, then quit", finish),
            DialogOption("k", "Kill them and quit; a resume runs them again", kill),
        ]
        if self._can_detach:
            options.append(
                DialogOption("d", "Leave it running in the background", self.action_detach)
            )
        self.push_screen(Question("Quit?", options))

    def action_detach(self) -> None:
        self.wants_to_detach = True
        self.exit()

    def action_interrupt(self) -> None:
        """Let the running trials finish. A second Ctrl+C kills them, and a third exits."""
        if not self._working or self.board.is_guest or self._interrupts >= 2:
            self.exit()
            return
        self._interrupts += 1
        already_stopping = self._leaving or self.board.state.pace.stopping == Stopping.FINISH
        self._stop_and_leave(Stop(kill=already_stopping, interrupted=True))

    # Steering a live campaign.

    def action_pause(self) -> None:
        if self._current_pace().paused:
            self._steering.send(Pause(False), "Carrying on.")
        else:
            done = "The work is paused: running trials finish, and no more start."
            self._steering.send(Pause(True), done)

    def action_jobs(self, direction: int) -> None:
        jobs = self._current_pace().jobs
        step = max(jobs // 8, 1)
        self._steering.send(Change(jobs=max(jobs + direction * step, 1)))
        self.say(self.message or f"{count(self._current_pace().jobs, 'trial')} at once.")

    def action_stop(self) -> None:
        self.board.refresh(force=True)
        self.push_screen(self._steering.how_to_stop())

    def action_drop(self) -> None:
        self.board.refresh(force=True)
        if self.board.condition in self.board.state.dropped:
            self.say("That condition has been dropped already. c goes to the next.")
        else:
            self.push_screen(self._steering.whether_to_drop(self.board.condition))

    def action_change(self) -> None:
        self.push_screen(self._steering.what_to_change(self.push_screen))

    def action_end_trial(self) -> None:
        """Ask how to end the trial under the cursor, or else the one stalled longest."""
        state = self.board.state
        candidates = [self._slot_pointed_at(), *state.stalled]
        if self.screen is self._overview and self._overview.is_pointing_nowhere:
            candidates = [*state.stalled]
        slot = next((slot for slot in candidates if slot in state.running), None)
        if slot is None:
            self.say("Point at a running trial first. a lists them.")
        else:
            self.push_screen(self._steering.how_to_end(slot))

    def action_retry_errors(self) -> None:
        errors = int((self.board.state.status == ERROR).sum())
        self._steering.send(RetryErrors(), f"Running {count(errors, 'error')} again.")

    def action_add_rounds(self) -> None:
        self.board.refresh(force=True)
        self.push_screen(self._steering.how_many_more_rounds())

    def _stop_and_leave(self, stop: Stop) -> None:
        self._leaving = True
        self._steering.send(stop)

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
        slot = self._replay.jump_to_flip(forward, self.board.condition)
        self._show_result(slot)
        if slot is None:
            side = "later" if forward else "earlier"
            self.say(f"There is no {side} flip.")
        elif isinstance(self.screen, BesideScreen):
            self.screen.show(slot, self.board.counterpart(slot) or slot)
        elif isinstance(self.screen, TrialScreen | FilesScreen):
            self._go_to_trial(slot)

    def action_go_to(self) -> None:
        self.push_screen(InputDialog("Go to", "", self._go_to, remark=f"Give {seeking.EXAMPLES}."))

    def _go_to(self, text: str) -> None:
        slot = seeking.go_to(self._replay, text, self.board.condition)
        self.board.refresh(force=True)
        if slot is not None:
            self.call_later(self._go_to_trial, slot)  # The dialog must close first.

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
