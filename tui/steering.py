"""These dialogs steer a live campaign: they stop it, or change what it runs."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from passgrid.core.analysis.stats.forecast import (
    Remaining,
    forecast,
    half_width_after,
    price_of_a_trial,
    remaining,
    trials_left,
)
from passgrid.core.base.errors import PassgridError
from passgrid.core.base.text import aligned, count
from passgrid.core.base.units import duration, money, points
from passgrid.core.records.events import Slot, Stopping
from passgrid.core.records.state import PENDING
from passgrid.core.running.engine.controls import (
    Change,
    Command,
    DropCondition,
    EndTrial,
    RunRounds,
    Stop,
    StopAtRoundEnd,
)
from passgrid.tui.board import Board
from passgrid.tui.screens.dialogs import DialogOption, InputDialog, Question

_ROUND_PRECISIONS = (0.2, 0.15, 0.1, 0.07, 0.05, 0.04, 0.03, 0.02, 0.015, 0.01, 0.005, 0.0025)
_FARTHEST_ROUND = 5_000


class _Ending(NamedTuple):
    """An ending is one way in which the campaign may stop, with what is expected of it."""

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
            self._send_or_raise(command)
        except PassgridError as refusal:
            done = str(refusal)
        self._say(done[:1].upper() + done[1:])

    def _send_or_raise(self, command: Command) -> None:
        assert self._board.controls is not None
        if error := self._board.controls.send(command).error:
            raise PassgridError(error)
        self._board.refresh(force=True)

    def _option(self, letter: str, text: str, command: Command, done: str = "") -> DialogOption:
        return DialogOption(letter, text, partial(self.send, command, done))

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

    def _ways_to_stop_soon(self) -> list[_Ending]:
        board = self._board
        tracker = board.snapshot.lead
        half_width_now = tracker.figures().interval.half_width
        begun = board.state.rounds_begun
        in_flight = remaining(board.state, 0, board.feed.now)
        whole_rounds = max(begun - 1, 0) if in_flight.trials else 0
        ways = [
            _Ending(
                "n",
                "Let running trials finish, then stop",
                Stop(kill=False),
                min(half_width_now, half_width_after(tracker, whole_rounds)),
                in_flight,
            )
        ]
        # The round's end is no way to stop sooner if it has passed, or lies beyond the stop.
        if board.snapshot.forecast.share == 1 and not board.snapshot.suspects:
            text = f"Stop at the end of round {begun:,}"
            rest = remaining(board.state, begun, board.feed.now)
            ways.append(
                _Ending("r", text, StopAtRoundEnd(), half_width_after(tracker, begun), rest)
            )
        nothing = Remaining(trials=0, seconds=0.0, cost=0.0)
        kill = _Ending(
            "k", "Kill running trials, and stop", Stop(kill=True), half_width_now, nothing
        )
        return [*ways, kill]

    def _ways_to_go_on(self) -> list[_Ending]:
        """Go on as planned, or to a precision short of the plan's end or beyond it."""
        state = self._board.state
        tracker = self._board.snapshot.lead
        planned = self._as_planned()
        ways = [planned]
        is_ending = state.pace.stopping in (Stopping.FINISH, Stopping.KILL)
        if state.rule.compares or state.rule.race or is_ending:
            return ways
        soonest = half_width_after(tracker, state.rounds_begun)
        precisions = {_next_below(soonest), _next_below(planned.half_width)}
        precisions -= {None, state.rule.precision}
        widest_first = sorted(filter(None, precisions), reverse=True)
        for key, precision in zip("12", widest_first, strict=False):
            unbounded = replace(state.rule, precision=precision, attempts=_FARTHEST_ROUND)
            expected = forecast(tracker, unbounded)
            rounds = expected.needed
            if rounds is None:
                continue
            # The forecast may be short, and the precision is what was asked for.
            attempts = max(state.rule.attempts, math.ceil(1.5 * rounds))
            change = Change(precision=precision, attempts=attempts)
            rest = remaining(state, expected.extent, self._board.feed.now, stops_early=True)
            ways.append(_Ending(key, f"Stop at {points(precision)}", change, precision, rest))
        return ways

    def _as_planned(self) -> _Ending:
        snapshot = self._board.snapshot
        rule, expected = self._board.state.rule, snapshot.forecast
        half_width = half_width_after(snapshot.lead, expected.rounds)
        text = "Carry on as planned"
        if snapshot.suspects:
            text = f"Carry on: rerun {count(len(snapshot.suspects), 'task')} that fell"
            half_width = snapshot.lead.figures().interval.half_width  # Reruns are not in the rate.
        elif expected.share < 1:
            text = "Carry on, to a stop within round 1"
            half_width = expected.half_width
        elif snapshot.will_end_undecided:
            text = f"Carry on; undecided at round {rule.attempts:,}"
        elif rule.race:
            text = "Carry on until one is left"
        return _Ending("c", text, None, half_width, snapshot.remaining)

    def whether_to_drop(self, condition: int) -> Question:
        board = self._board
        state = board.state
        name = board.short_conditions.at(condition, 36).rstrip()
        started = int((state.status[condition] != PENDING).sum())
        trials = max(state.rule.attempts * len(state.tasks) - started, 0)
        saving = count(trials, "trial")
        if price := price_of_a_trial(state, [condition]):
            saving += f" and {money(price * trials)}"
        drop = DropCondition(state.conditions[condition])
        options = [
            self._option("y", f"Drop it, to save up to {saving}", drop, f"Dropped {name}."),
            DialogOption("n", "Keep it", lambda: None),
        ]
        return Question(
            f"Drop {name}?", options, "Its running trials finish, and its figures stay."
        )

    def how_many_more_rounds(self) -> Question:
        state = self._board.state
        rounds_before = state.rounds_begun
        if not state.stop:
            rounds_before = max(rounds_before, self._board.snapshot.forecast.rounds)
        # After a stop in mid-round, the rest of that round runs too.
        planned = 0 if state.stop else trials_left(state, rounds_before)
        options = []
        for digit, rounds in (("1", 1), ("2", 2), ("5", 5), ("0", 10)):
            total = rounds_before + rounds
            trials = count(trials_left(state, total) - planned, "trial")
            text = f"{count(rounds, 'round')}: {trials}, to {total} rounds in all"
            done = f"It will not stop before round {total}."
            options.append(self._option(digit, text, RunRounds(total), done))
        remark = ""
        if state.rule.may_stop_early and not state.stop:
            remark = f"It is forecast to stop after round {rounds_before}. Go on for:"
        return Question("Add rounds?", options, remark)

    def how_to_end(self, slot: Slot) -> Question:
        board = self._board
        names = board.state.names(slot)
        age = duration(board.feed.age_of(slot))
        fail = EndTrial(*names)
        retry = EndTrial(*names, retry=True)
        options = [
            self._option("f", "It fails, as at a timeout", fail, "Ended, as a fail."),
            self._option("r", "Run it again; the report says so", retry, "It runs again."),
        ]
        return Question(f"End {board.short_label(slot, 36)}, after {age}?", options)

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
            entry = InputDialog(title, f"such as {example}", partial(self._change, name, title))
            text = f"{title:<19}{value or 'none'}"
            options.append(DialogOption(letter, text, partial(ask, entry)))
        return Question("Change what?", options)

    def _change(self, name: str, title: str, text: str) -> None:
        # The import is late, to keep the settings out of the screen's start-up.
        from passgrid.core.input.settings.campaign import from_flags

        self._send_or_raise(Change(**from_flags({name: text}, lambda key: title)))


def _amounts(rest: Remaining) -> list[str]:
    if not rest.trials:
        return ["0", "", ""]
    time = "unknown" if rest.seconds is None else f"~{duration(rest.seconds)}"
    cost = "" if rest.cost is None else f"~{money(rest.cost)}"
    return [f"{rest.trials:,}", time, cost]


def _next_below(half_width: float) -> float | None:
    """Return the widest round precision that is clearly tighter."""
    return next((each for each in _ROUND_PRECISIONS if each < 0.9 * half_width), None)
