"""This module prints progress as plain lines, for logs and for terminals without a screen."""

from __future__ import annotations

import time
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from passgrid.cli.output import say
from passgrid.core.analysis.recording import library
from passgrid.core.analysis.recording.feeds import Feed
from passgrid.core.analysis.reports.phrases import span
from passgrid.core.analysis.stats.decisions import comparisons
from passgrid.core.analysis.stats.race import Leaderboard, Race
from passgrid.core.analysis.stats.tasks import commonest_notes, flips_of
from passgrid.core.base.text import command_line, count, one_line, short_id
from passgrid.core.base.units import clock, duration, money, points
from passgrid.core.records.events import Notice, PaceChanged, Slot
from passgrid.core.records.state import ERROR, FAIL, PENDING, STALLED, is_counted

if TYPE_CHECKING:
    from passgrid.core.analysis.stats.monitor_state import MonitorState

_LONGEST_SILENCE_SECONDS = 30  # After this long without a line, a campaign says what is going on.
_MOST_ROUND_LINES = 40
_MOST_FLIPS_AT_ONCE = 3
_MOST_ERRORS_AT_ONCE = 2
_MONITOR_STATUS_SECONDS = 10


def print_notices(notices: Iterable[Notice]) -> None:
    for notice in notices:
        say(f"Note: {one_line(notice.text, 1000)}")


def _print_line(margin: str, text: str) -> None:
    say(f"{margin:>7}  {text}")


class CampaignLines:
    """A campaign gets a line when a round ends, with the flips and errors since the last one."""

    def __init__(self, feed: Feed, skip_old_notices: bool = False) -> None:
        state = feed.state
        self._feed = feed
        self._notices_printed = len(state.notices) if skip_old_notices else 0
        self._condition = feed.condition  # The lines are about this condition.
        self._dropped = set(state.dropped) if skip_old_notices else set()
        self._suspects: set[int] = set()
        self._last_pace = PaceChanged(state.pace.jobs)
        self._stalled: set[Slot] = set()
        self._last_rounds = self._rounds()
        self._last_status_at = feed.now
        self._already_settled = self._settled()

    def print_news(self) -> None:
        """Print what the feed has gained since the last call."""
        notices = self._feed.state.notices
        print_notices(notices[self._notices_printed :])
        self._notices_printed = len(notices)
        self._print_change_of_pace()
        self._print_stalls()
        self._print_status_if_due()
        self._print_drops()
        self._print_reruns()

    def _print_drops(self) -> None:
        state = self._feed.state
        new = [condition for condition in state.dropped if condition not in self._dropped]
        self._dropped = set(state.dropped)
        defeats = Race(state).defeats if new else {}
        for condition in new:
            dropped = state.dropped[condition]
            rate = self._feed.trackers[condition].figures().headline
            text = f"{short_id(dropped.condition, 60)} at {rate} {dropped.when}"
            if dropped.by_hand:
                text += ", by hand"
            elif condition in defeats:
                text += f", beaten by {short_id(state.conditions[defeats[condition].by], 60)}"
            _print_line("dropped", text)

    def _print_reruns(self) -> None:
        """Name each suspect task once, when its first rerun starts."""
        state = self._feed.state
        has_reruns = (state.status[0, :, state.rounds_begun :] != PENDING).any(axis=1)
        new = [task for task in np.flatnonzero(has_reruns).tolist() if task not in self._suspects]
        self._suspects.update(new)
        for task in new[:_MOST_FLIPS_AT_ONCE]:
            task_id = state.tasks[task].id
            before = state.header.baseline.get(task_id, "")
            score = f"{before.count('P')}/{before.count('P') + before.count('F')}"
            _print_line("rerun", f"{short_id(task_id, 60)} is suspect; the baseline had {score}")
        if left_out := len(new[_MOST_FLIPS_AT_ONCE:]):
            _print_line("", f"and {count(left_out, 'more suspect')}")

    def _contenders(self) -> list[int]:
        """Return the conditions that the lines may follow. A race has several."""
        state, chosen = self._feed.state, self._feed.condition
        active = state.active_conditions
        if chosen:  # The user has named a condition.
            return [chosen]
        return active if state.rule.race else active[:1]

    def _rounds(self) -> int:
        return min(self._feed.state.prefix(each).rounds for each in self._contenders())

    def _leader(self) -> int:
        feed = self._feed
        contenders = self._contenders()
        if len(contenders) == 1:
            return contenders[0]
        board = Leaderboard.of(feed.state, lambda each: feed.trackers[each].figures())
        return next(each.condition for each in board.standings if each.condition in contenders)

    def _print_change_of_pace(self) -> None:
        pace = self._feed.state.pace
        now = clock(self._feed.now)
        if pace.jobs != self._last_pace.jobs:
            why = f": {one_line(pace.why)}" if pace.why else ""
            _print_line(now, f"{pace.jobs} at once{why}")
        if pace.paused and not self._last_pace.paused:
            _print_line(now, f"Paused. To carry on: {self._ctl('unpause')}")
        elif self._last_pace.paused and not pace.paused:
            _print_line(now, "No longer paused.")
        self._last_pace = pace

    def _print_stalls(self) -> None:
        state = self._feed.state
        stalled = state.stalled
        new = [slot for slot in stalled if slot not in self._stalled]
        self._stalled = set(stalled)
        if not new:
            return
        slot = new[0]
        running = state.running[slot]
        age = duration(self._feed.age_of(slot))
        _print_line("stalled", f"{state.label(slot)} has run for {age}; {running.stalled}")
        if len(new) > 1:
            _print_line("", f"and {count(len(new) - 1, 'more trial')}")
        _print_line("", f"To end it: {self._ctl('kill', *state.options(slot))} [--retry]")

    def _ctl(self, *words: str) -> str:
        path = self._feed.recording.source_path
        source = library.short_name(path) if path else "SOURCE"
        return command_line("passgrid", "ctl", source, *words)

    def _print_status_if_due(self) -> None:
        feed = self._feed
        rounds = self._rounds()
        new_rounds = abs(rounds - self._last_rounds)
        silent_for = feed.now - self._last_status_at
        overdue = bool(feed.state.running) and silent_for >= _LONGEST_SILENCE_SECONDS
        if new_rounds < self._rounds_per_line() and not overdue:
            return
        self._condition = self._leader()
        newly_settled = self._take_newly_settled()
        self._print_flips(newly_settled[self._condition])
        self._print_errors(newly_settled)
        parts = self._status_parts()
        if new_rounds == 0:
            parts.append(self._longest_running())
        _print_line(clock(feed.now), " · ".join(parts))
        self._last_rounds = rounds
        self._last_status_at = feed.now

    def _rounds_per_line(self) -> int:
        if self._feed.over:
            return 1
        return max(self._feed.state.rule.attempts // _MOST_ROUND_LINES, 1)

    def _settled(self) -> np.ndarray:
        status = self._feed.state.status
        return np.asarray(is_counted(status) & (status < STALLED))

    def _take_newly_settled(self) -> np.ndarray:
        """Mark the trials that have settled since the last call."""
        before = self._already_settled
        settled = self._settled()
        self._already_settled = settled
        newly_settled = settled.copy()
        if before.shape[:2] == settled.shape[:2]:  # Another tool's results may gain tasks.
            attempts = min(before.shape[2], settled.shape[2])
            newly_settled[..., :attempts] &= ~before[..., :attempts]
        return newly_settled

    def _print_flips(self, newly_settled: np.ndarray) -> None:
        state = self._feed.state
        flips = flips_of(state, self._condition)
        later_is_new = newly_settled[flips.task, flips.attempt]
        earlier_is_new = newly_settled[flips.task, flips.previous]
        new_flips = np.flatnonzero(later_is_new | earlier_is_new)
        for index in new_flips[:_MOST_FLIPS_AT_ONCE].tolist():
            slot = Slot(self._condition, int(flips.task[index]), int(flips.attempt[index]))
            _print_line("flip", self._describe_flip(slot))
        left_out = new_flips.size - _MOST_FLIPS_AT_ONCE
        if left_out > 0:
            _print_line("", f"and {count(left_out, 'more flip')}")

    def _describe_flip(self, slot: Slot) -> str:
        state = self._feed.state
        if state.status_of(slot) != FAIL:
            return f"{state.label(slot)} fail → pass"
        from passgrid.core.analysis.diagnosis.trials import Trials

        trials = Trials(state, self._feed.recording.detail_at)
        reasons = [*trials.modes(slot)[:1], state.note(slot).reason]
        why = "".join(f": {reason}" for reason in reasons if reason)
        return f"{state.label(slot)} pass → fail{one_line(why, 90)}"

    def _print_errors(self, newly_settled: np.ndarray) -> None:
        state = self._feed.state
        new_errors = newly_settled & (state.status == ERROR)
        notes = state.slots["note"][new_errors]
        for times, reason in commonest_notes(state, notes, _MOST_ERRORS_AT_ONCE):
            _print_line("error", f"{times:,} × {one_line(reason, 100)}")

    def _status_parts(self) -> list[str]:
        state = self._feed.state
        figures = self._feed.trackers[self._condition].figures()
        interval = figures.interval
        progress = f"{self._rounds()} of {count(state.rule.attempts, 'round')}"
        if not figures.rounds and len(figures.passes) > 1:
            progress = f"{figures.trials:,} of {count(len(figures.passes), 'task')}"
        rate = f"{figures.headline} ({span(interval)}, {points(interval.half_width)})"
        name = short_id(state.conditions[self._condition], 40)
        if state.rule.race and not self._feed.condition:
            rate = f"{name} leads at {rate}"
        elif self._condition:
            rate = f"{name} {rate}"
        parts = [progress, rate, count(state.settled, "trial")]
        if errors := int(np.count_nonzero(state.status == ERROR)):
            parts.append(count(errors, "error"))
        if state.stalled:
            parts.append(f"{len(state.stalled):,} stalled")
        if state.cost is not None:
            parts.append(money(state.cost))
        for versus in [] if state.rule.race else comparisons(state):
            if versus.condition not in state.dropped:
                parts.append(f"{one_line(versus.name, 30)} {versus.summary}")
        return parts

    def _longest_running(self) -> str:
        state = self._feed.state
        slot = min(state.running, key=lambda slot: state.running[slot].since)
        trial = state.running[slot]
        age = duration(self._feed.age_of(slot))
        text = f"{state.busy} running, longest {state.label(slot)} for {age}"
        if trial.latest:
            text += f": {one_line(trial.latest, 60)}"
        return text


class MonitorLines:
    """A monitor gets a line for each notice and alarm, and its status now and then."""

    def __init__(self) -> None:
        self._notices_printed = 0
        self._alarms_printed = 0
        self._last_runs = 0
        self._next_status_at = 0.0

    def print_news(self, state: MonitorState) -> None:
        from passgrid.core.analysis.reports.monitored import status_line

        print_notices(state.notices[self._notices_printed :])
        self._notices_printed = len(state.notices)
        for alarm in state.alarms_after(self._alarms_printed):
            _print_line(clock(alarm.t), f"ALARM at run {alarm.run:,}: {alarm.text}.")
        self._alarms_printed = state.alarm_count
        if state.runs > self._last_runs and time.monotonic() >= self._next_status_at:
            _print_line(clock(state.clock), status_line(state))
            self._last_runs = state.runs
            self._next_status_at = time.monotonic() + _MONITOR_STATUS_SECONDS
