"""Progress as plain lines, for logs and for terminals without a screen."""

from __future__ import annotations

import time

import numpy as np

from passgrid.cli.output import say
from passgrid.core.base.text import count, one_line
from passgrid.core.base.units import clock, duration, money, percent, points
from passgrid.core.reading.diagnosis.trials import Trials
from passgrid.core.reading.recording.feeds import Feed, Replay
from passgrid.core.reading.reports.text import span
from passgrid.core.reading.stats.decisions import comparisons
from passgrid.core.reading.stats.flips import find_flips
from passgrid.core.reading.stats.tasks import commonest_notes
from passgrid.core.vocabulary.events import Slot
from passgrid.core.vocabulary.state import ERROR, FAIL, PASS

_QUIET_SECONDS = 30  # After this long without a line, say what is going on.
_FLIPS_A_LINE = 3
_MOST_ROUND_LINES = 40
_LINES_A_REPLAY = 200


class PlainProgress:
    """Prints a line when a round ends, with the flips and errors since the last one."""

    def __init__(self, feed: Feed, quiet: bool = False, old_notices: bool = True) -> None:
        self._feed, self._quiet = feed, quiet
        state = feed.state
        self._rounds = state.prefix(0).rounds
        self._notices = 0 if old_notices else len(state.notices)
        self._pace = state.pace
        self._said_at = feed.now
        self._told = state.status[0] >= PASS

    def run_to_end(self, paced: bool) -> None:
        feed = self._feed
        if isinstance(feed, Replay) and not paced:
            for at in np.linspace(feed.at, feed.length, _LINES_A_REPLAY).tolist():
                feed.seek(at)
                self._print_news()
            return
        while True:
            self.update()
            if feed.over:
                return
            time.sleep(0.1)

    def update(self) -> None:
        self._feed.advance()
        self._print_news()

    def _print_news(self) -> None:
        feed, state = self._feed, self._feed.state
        if self._quiet:
            return
        for notice in state.notices[self._notices :]:
            say(f"Note: {one_line(notice.text, 1000)}")
        self._notices = len(state.notices)
        if state.pace.why and state.pace.jobs != self._pace.jobs:
            say(f"{clock(feed.now):>7}  {state.pace.jobs} at once: {one_line(state.pace.why)}")
        self._pace = state.pace
        rounds = state.prefix(0).rounds
        overdue = feed.now - self._said_at >= _QUIET_SECONDS and bool(state.running)
        stride = 1 if feed.over else max(state.rule.attempts // _MOST_ROUND_LINES, 1)
        if abs(rounds - self._rounds) >= stride or overdue:
            self._print_results()
            say(self._status_line(overdue and rounds == self._rounds))
            self._rounds, self._said_at = rounds, feed.now

    def _print_results(self) -> None:
        state = self._feed.state
        status, notes = state.status[0], state.slots["note"][0]
        settled = status >= PASS
        fresh = settled.copy()
        if len(self._told) == len(fresh):  # Another tool's results may gain tasks.
            fresh[:, : self._told.shape[1]] &= ~self._told[:, : fresh.shape[1]]
        self._told = settled
        flips, trials = find_flips(status), Trials(state, self._feed.recording.detail_at)
        new = np.flatnonzero(fresh[flips.task, flips.attempt] | fresh[flips.task, flips.previous])
        for index in new[:_FLIPS_A_LINE].tolist():
            task, attempt = int(flips.task[index]), int(flips.attempt[index])
            to_fail = status[task, attempt] == FAIL
            slot = Slot(0, task, attempt)
            said = [*trials.modes(slot)[:1], state.note(slot).reason] if to_fail else []
            why = "".join(f": {part}" for part in said if part)
            name = one_line(state.tasks[task].id, 40)
            change = "pass → fail" if to_fail else "fail → pass"
            say(f"{'flip':>7}  {name} #{attempt + 1} {change}{one_line(why, 90)}")
        if new.size > _FLIPS_A_LINE:
            say(f"{'':>7}  and {count(new.size - _FLIPS_A_LINE, 'more flip')}")
        for times, why in commonest_notes(state, notes[fresh & (status == ERROR)], 2):
            say(f"{'error':>7}  {times:,} × {one_line(why, 100)}")

    def _status_line(self, with_oldest: bool) -> str:
        feed, state = self._feed, self._feed.state
        figures = feed.trackers[0].figures()
        interval = figures.interval
        parts = [
            f"{figures.rounds} of {count(state.rule.attempts, 'round')}",
            f"{percent(figures.rate)} ({span(interval)}, {points(interval.half_width)})",
            count(state.settled, "trial"),
        ]
        if errors := int(np.count_nonzero(state.status == ERROR)):
            parts.append(count(errors, "error"))
        if state.cost is not None:
            parts.append(money(state.cost))
        parts += [f"{one_line(each.name, 30)} {each.summary}" for each in comparisons(state)]
        if with_oldest:
            slot, running = min(state.running.items(), key=lambda item: item[1].since)
            name = f"{one_line(state.tasks[slot.task].id, 40)} #{slot.attempt + 1}"
            doing = f": {one_line(running.latest, 60)}" if running.latest else ""
            age = duration(max(feed.now - running.since, 0))
            parts.append(f"{state.busy} running, longest {name} for {age}{doing}")
        return f"{clock(feed.now):>7}  {' · '.join(parts)}"
