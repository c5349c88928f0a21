"""The dialogs by which the user acts on a campaign: steering it, reviewing a trial, seeking in a
replay and starting a bisection.
"""

from __future__ import annotations

import math
import re
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace
from textual.app import App

from passgrid.core.analysis.recording import library
from passgrid.core.analysis.recording.feeds import Replay
from passgrid.core.analysis.recording.reader import Recording
from passgrid.core.analysis.sources.taped import USUAL_BRANCHES, TapedTrial
from passgrid.core.analysis.stats.forecast import Remaining, forecast, half_width_after, remaining
from passgrid.core.base.errors import PassgridError
from passgrid.core.base.regexes import lazy_regex
from passgrid.core.base.text import aligned, count, listing, one_line, short_id
from passgrid.core.base.units import clock, duration, money, parse_duration, points
from passgrid.core.records.events import Ruling, Slot, Stopping, TrialReviewed
from passgrid.core.records.state import ERROR, FAIL, NAMES, PASS, PENDING
from passgrid.core.running.engine import reviewing
from passgrid.core.running.engine.controls import (
    AddReview,
    Change,
    Command,
    EndTrial,
    RunRounds,
    Stop,
    StopAtRoundEnd,
)
from passgrid.tui import outside
from passgrid.tui.board import Board
from passgrid.tui.screens.dialogs import DialogOption, InputDialog, Question

_ROUND_PRECISIONS = (0.2, 0.15, 0.1, 0.07, 0.05, 0.04, 0.03, 0.02, 0.015, 0.01, 0.005, 0.0025)
_FARTHEST_ROUND = 5_000


class _Way(NamedTuple):
    """One way in which the campaign may end, and what is expected of it."""

    key: str
    text: str
    command: Command | None  # None leaves it as it is.
    half_width: float
    rest: Remaining


class Steering:
    def __init__(self, board: Board, say: Callable[[str], None]) -> None:
        self._board = board
        self._say = say

    def send(self, command: Command, done: str = "") -> None:
        """Send a command, and say `done` or why it was refused."""
        try:
            self._insist(command)
        except PassgridError as refusal:
            done = str(refusal)
        self._say(done[:1].upper() + done[1:])

    def _insist(self, command: Command) -> None:
        assert self._board.controls is not None
        if error := self._board.controls.send(command).error:
            raise PassgridError(error)
        self._board.refresh(force=True)

    def _option(self, letter: str, text: str, command: Command, done: str = "") -> DialogOption:
        return DialogOption(letter, text, partial(self.send, command, done))

    # Stopping.

    def how_to_stop(self) -> Question:
        ways = [*self._ways_to_stop_soon(), *self._ways_to_go_on()]
        rows = [["", "interval", "trials", "time", "cost"]]
        for way in ways:
            rows.append([way.text, points(way.half_width), *_amounts(way.rest)])
        titles, *texts = (line.rstrip() for line in aligned(rows))
        options = []
        for way, text in zip(ways, texts, strict=True):
            act = partial(self.send, way.command) if way.command else lambda: None
            options.append(DialogOption(way.key, text, act))
        return Question("Stop? What to expect from here", options, titles)

    def _ways_to_stop_soon(self) -> list[_Way]:
        board = self._board
        tracker = board.snapshot.tracker
        half_width_now = tracker.figures().interval.half_width
        begun = len(board.state.plans)
        in_flight = remaining(board.state, 0, board.feed.now)
        whole_rounds = max(begun - 1, 0) if in_flight.trials else 0
        ways = [
            _Way(
                "n",
                "Let running trials finish, then stop",
                Stop(kill=False),
                min(half_width_now, half_width_after(tracker, whole_rounds)),
                in_flight,
            ),
            self._way_to("r", f"Stop at the end of round {begun:,}", StopAtRoundEnd(), begun),
        ]
        nothing = Remaining(trials=0, seconds=0.0, cost=0.0)
        kill = _Way("k", "Kill running trials, and stop", Stop(kill=True), half_width_now, nothing)
        return [*ways, kill]

    def _ways_to_go_on(self) -> list[_Way]:
        """Go on as planned, or to a precision short of the plan's end or beyond it."""
        state = self._board.state
        tracker = self._board.snapshot.tracker
        planned = self._way_to("c", "Carry on as planned", None, forecast(tracker).rounds)
        ways = [planned]
        if state.rule.compares or state.pace.stopping in (Stopping.FINISH, Stopping.KILL):
            return ways
        soonest = half_width_after(tracker, len(state.plans))
        precisions = {_next_below(soonest), _next_below(planned.half_width)}
        precisions -= {None, state.rule.precision}
        for key, precision in zip(
            "12", sorted(filter(None, precisions), reverse=True), strict=False
        ):
            unbounded = replace(state.rule, precision=precision, attempts=_FARTHEST_ROUND)
            rounds = forecast(tracker, unbounded).needed
            if rounds is None:
                continue
            # The forecast may be short, and the precision is what was asked for.
            attempts = max(state.rule.attempts, math.ceil(1.5 * rounds))
            change = Change(precision=precision, attempts=attempts)
            rest = remaining(state, rounds, self._board.feed.now, stops_early=True)
            ways.append(_Way(key, f"Stop at {points(precision)}", change, precision, rest))
        return ways

    def _way_to(self, key: str, text: str, command: Command | None, rounds: int) -> _Way:
        board = self._board
        half_width = half_width_after(board.snapshot.tracker, rounds)
        stops_early = command is None and board.snapshot.forecast.within_reach
        rest = remaining(board.state, rounds, board.feed.now, stops_early)
        return _Way(key, text, command, half_width, rest)

    # Running more.

    def how_many_more_rounds(self) -> Question:
        state = self._board.state
        rounds_before = len(state.plans)
        if not state.stop:
            rounds_before = max(rounds_before, self._board.snapshot.forecast.rounds)
        trials_a_round = len(state.tasks) * len(state.conditions)
        # After a stop in mid-round, the rest of that round runs too.
        left_over = rounds_before * trials_a_round - state.settled if state.stop else 0
        options = []
        for digit, rounds in (("1", 1), ("2", 2), ("5", 5), ("0", 10)):
            total = rounds_before + rounds
            trials = count(left_over + rounds * trials_a_round, "trial")
            text = f"{count(rounds, 'round')}: {trials}, to {total} rounds in all"
            done = f"It will not stop before round {total}."
            options.append(self._option(digit, text, RunRounds(total), done))
        remark = ""
        if state.rule.may_stop_early and not state.stop:
            remark = f"It is forecast to stop after round {rounds_before}. Go on for:"
        return Question("Add rounds?", options, remark)

    # Ending one trial.

    def how_to_end(self, slot: Slot) -> Question:
        board = self._board
        names = board.state.names(slot)
        age = duration(max(board.feed.now - board.state.running[slot].since, 0))
        fail = EndTrial(*names)
        retry = EndTrial(*names, retry=True)
        options = [
            self._option("f", "It fails, as at a timeout", fail, "Ended, as a fail."),
            self._option("r", "Run it again; the report says so", retry, "It runs again."),
        ]
        return Question(f"End {short_id(board.label(slot), 30)}, after {age}?", options)

    # Changing a setting.

    def what_to_change(self, ask: Callable[[InputDialog], object]) -> Question:
        state = self._board.state
        rule = state.rule
        timeout = state.settings.get("timeout")
        settings = (
            ("p", "precision", "Precision", "3%", rule.precision and points(rule.precision)),
            ("n", "attempts", "Most attempts", "30", f"{rule.attempts:,}"),
            ("j", "jobs", "Trials at once", "16", f"{state.pace.jobs:,}"),
            ("t", "timeout", "Timeout", "5m", timeout and duration(timeout)),
            ("c", "max_cost", "Budget in dollars", "25", rule.max_cost and money(rule.max_cost)),
            ("m", "max_time", "Budget of time", "2h", rule.max_time and duration(rule.max_time)),
        )
        options = []
        for letter, name, title, example, value in settings:
            entry = partial(
                InputDialog, title, f"such as {example}", partial(self._change, name, title)
            )
            text = f"{title:<19}{value or 'none'}"
            options.append(DialogOption(letter, text, partial(_show, ask, entry)))
        return Question("Change what?", options)

    def _change(self, name: str, title: str, text: str) -> None:
        # Imported late, to keep it out of the screen's start-up.
        from passgrid.core.input.settings.campaign import from_flags

        self._insist(Change(**from_flags({name: text}, lambda key: title)))


def _show(ask: Callable[[InputDialog], object], make_entry: Callable[[], InputDialog]) -> None:
    ask(make_entry())


def _amounts(rest: Remaining) -> list[str]:
    if not rest.trials:
        return ["0", "", ""]
    time = "unknown" if rest.seconds is None else f"~{duration(rest.seconds)}"
    cost = "" if rest.cost is None else f"~{money(rest.cost)}"
    return [f"{rest.trials:,}", time, cost]


def _next_below(half_width: float) -> float | None:
    """The widest round precision that is clearly tighter."""
    return next((each for each in _ROUND_PRECISIONS if each < 0.9 * half_width), None)


# The dialogs that add a note to a trial, or overrule its grader.


class Reviewing:
    def __init__(self, app: App[Any], board: Board, say: Callable[[str], None]) -> None:
        self._app = app
        self._board = board
        self._say = say

    def ask_for_note(self, slot: Slot) -> None:
        if self._board.state.status_of(slot) == PENDING:
            self._say("This trial has not run.")
        elif self._can_write(slot, then=self.ask_for_note):
            hint = "It is kept in the recording, and listed in reports"
            entry = InputDialog(f"Note on {self._label(slot)}", hint, partial(self._add, slot))
            self._app.push_screen(entry)

    def ask_for_verdict(self, slot: Slot) -> None:
        board = self._board
        status = board.state.status_of(slot)
        is_to_come = board.replay is not None and board.replay.is_to_come(slot)
        if status not in (PASS, FAIL, ERROR) or is_to_come:
            self._say("This trial has no result to overrule yet.")
            return
        if not self._can_write(slot, then=self.ask_for_verdict):
            return
        graded = board.state.review(slot).graded
        options = []
        if graded is not None:
            text = f"Go back to the grader's verdict: {NAMES[graded]}"
            options.append(DialogOption("g", text, partial(self._rule, slot, "graded")))
        if PASS not in (status, graded):
            options.append(
                DialogOption("p", "Count it as a pass", partial(self._rule, slot, "pass"))
            )
        if FAIL not in (status, graded):
            options.append(
                DialogOption("f", "Count it as a fail", partial(self._rule, slot, "fail"))
            )
        remark = "The figures use your verdict, and say so. The grader's is kept."
        self._app.push_screen(Question(f"Overrule {self._label(slot)}?", options, remark))

    def _label(self, slot: Slot) -> str:
        return short_id(self._board.label(slot), 36)

    def _can_write(self, slot: Slot, then: Callable[[Slot], None]) -> bool:
        """If the trial's source cannot be written, offer to save a copy, and go on with `then`."""
        recording, _ = self._board.feed.source_of(slot)
        obstacle = reviewing.why_read_only(recording)
        if not obstacle:
            return True

        def save(path: str) -> None:
            reviewing.save_copy(recording, Path(path).expanduser())
            self._app.call_later(then, slot)

        name = f"{library.slug(recording.state.header.name)}-reviewed.jsonl"
        remark = f"Your review needs a file of its own: {obstacle}."
        self._app.push_screen(InputDialog("Save a copy to review?", "a path", save, name, remark))
        return False

    def _rule(self, slot: Slot, verdict: Ruling) -> None:
        try:
            self._add(slot, "", verdict)
        except PassgridError as refusal:
            self._say(str(refusal))

    def _add(self, slot: Slot, text: str, verdict: Ruling = "") -> None:
        board = self._board
        recording, own_slot = board.feed.source_of(slot)
        review = reviewing.review_of(recording.state, own_slot, text, verdict)
        assert recording.own_path is not None
        if board.controls is None:
            reviewing.add_review(recording.own_path, review)
            board.feed.show_review(slot, review)
        elif error := board.controls.send(AddReview(review)).error:
            raise PassgridError(error)
        board.refresh(force=True)
        done = reviewing.in_words(board.state, slot, review)
        self._say(f"{done} Saved in {library.short_name(recording.own_path)}.")


# Going to a round, a time or a trial of a replay, as the user names it.

EXAMPLES = "round 3, 1:30, 90s, or a task and an attempt such as refund #2"
_ROUND = lazy_regex(r"(?:r|round)? ?(\d{1,9})", re.IGNORECASE)
_CLOCK = lazy_regex(r"(?:(\d{1,6}):)?(\d{1,6}):(\d\d)")
_LENGTH_OF_TIME = lazy_regex(r"(?:\d+(?:\.\d+)? ?[smh] ?)+", re.IGNORECASE)
_TRIAL = lazy_regex(r"(.+?) ?#(\d{1,9})")


def go_to(replay: Replay, text: str, condition: int) -> Slot | None:
    """Pause there. Return the trial if one is named. Raises `PassgridError` if nothing is."""
    if named := _ROUND.fullmatch(text):
        if not 1 <= int(named[1]) <= replay.rounds:
            raise PassgridError(f"It has {count(replay.rounds, 'round')}")
        replay.go_to_round(int(named[1]) - 1)
    elif named := _CLOCK.fullmatch(text):
        hours, minutes, seconds = (int(part or 0) for part in named.groups())
        _go_to_time(replay, 3600 * hours + 60 * minutes + seconds)
    elif _LENGTH_OF_TIME.fullmatch(text):
        _go_to_time(replay, parse_duration(text, "The time"))
    else:
        return _go_to_trial(replay, text, condition)
    return None


def _go_to_time(replay: Replay, seconds: float) -> None:
    if seconds > replay.duration:
        raise PassgridError(f"It ends at {clock(replay.duration)}")
    replay.go_to_time(seconds)


def _go_to_trial(replay: Replay, text: str, condition: int) -> Slot:
    named = _TRIAL.fullmatch(text)
    name, attempt = (named[1], int(named[2])) if named else (text, 1)
    tasks = replay.state.tasks
    task = replay.state.find_task(name)
    if task is None:
        found = [index for index, each in enumerate(tasks) if name.casefold() in each.id.casefold()]
        if not found:
            raise PassgridError(f"No task is called '{one_line(name, 30)}'", f"Give {EXAMPLES}.")
        if len(found) > 1:
            raise PassgridError(f"Several tasks match: {listing((tasks[i].id for i in found), 2)}")
        (task,) = found
    slot = Slot(condition, task, attempt - 1)
    if attempt < 1 or not replay.go_to_result(slot):
        raise PassgridError(f"That task has no result for attempt {attempt}")
    return slot


# Starting `passgrid bisect` on the trial that is on the screen.


def ask_to_bisect(app: App[Any], board: Board, slot: Slot, say: Callable[[str], None]) -> None:
    try:
        trial = TapedTrial.of(*board.feed.source_of(slot))
        trial.check_failed()
    except PassgridError as refusal:
        say(str(refusal))
        return

    def start(text: str) -> None:
        if not text.isdecimal() or len(text) > 4 or not int(text):
            raise PassgridError("Give a number from 1 to 9999")
        app.call_later(partial(_bisect, app, board, slot, trial, int(text), say))

    title = f"Bisect {trial.label}: at most how many branches?"
    remark = " ".join(trial.warnings(USUAL_BRANCHES))
    app.push_screen(InputDialog(title, "a number", start, str(USUAL_BRANCHES), remark))


def _bisect(
    app: App[Any],
    board: Board,
    slot: Slot,
    trial: TapedTrial,
    most_branches: int,
    say: Callable[[str], None],
) -> None:
    """The search has a process of its own, so that the agent cannot take this screen down."""
    task, attempt, condition = names = trial.state.names(trial.slot)
    command = [sys.executable, "-P", "-m", "passgrid", "bisect", str(trial.path.absolute())]
    command += [f"--task={task}", f"--attempt={attempt}", f"--condition={condition}"]
    command += [f"--max-trials={most_branches}", "--display=tui"]
    if problem := outside.hand_over(app, command):
        say(problem)
        return
    with Recording(trial.path) as recording:
        recording.catch_up()
        result = recording.state.review(trial.slot).bisection
    if result:
        board.feed.show_review(slot, TrialReviewed(*names, bisection=result))
        board.refresh(force=True)
