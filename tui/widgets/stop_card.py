"""The card that shows how far off the stop is, or why the campaign stopped."""

from __future__ import annotations

from passgrid.core.base.text import count, one_line, trial_label
from passgrid.core.base.units import duration, money
from passgrid.core.reading.reports.findings import Findings
from passgrid.core.reading.stats.forecast import share_done
from passgrid.tui.lines import Line, meter, padded, spread, wrapped
from passgrid.tui.widgets.cards import VERDICT_COLOURS, Card


class StopCard(Card):
    def depends_on(self) -> object:
        return self.board.snapshot, self.board.feed.over

    def heading(self) -> Line:
        state = self.board.state
        if self.board.feed.over:
            title = "Stopped" if state.stop else "Ended"
        elif state.rule.precision:
            title = f"Stops at {self.points(state.rule.precision)}"
        elif state.rule.may_stop_early:
            title = "Until decided"
        else:
            title = "Progress"
        return [(title, "bold")]

    def body(self, width: int, height: int) -> list[Line]:
        if self.board.feed.over:
            return self._gates_and_warnings(width) + self._why_it_stopped(width)
        snapshot = self.board.snapshot
        share = share_done(self.board.feed.trackers[0], snapshot.forecast)
        lines = [[*meter(share, width - 5, "accent"), (f"{share:>5.0%}", "")]]
        lines += self._gates_and_warnings(width)
        is_tall = height > 7
        if is_tall:
            lines.append([])
        lines += self._rounds_to_go()
        lines += self._amounts_to_go(width, is_tall)
        if snapshot.waiting_for:
            waiting = snapshot.tracker.not_counted_yet()
            caption = f"{count(waiting, 'result counts', 'results count')} once"
            if len(caption) > width:
                caption = f"{waiting:,} more count once"
            slot = snapshot.waiting_for
            label = trial_label(self.board.names[slot.task], slot.attempt + 1)
            lines = padded(lines, height - 2)[: height - 2]
            lines.append([(caption, "muted")])
            lines.append([(_end_of(label, width - 5), "running"), (" ends", "muted")])
        return lines

    def _gates_and_warnings(self, width: int) -> list[Line]:
        snapshot = self.board.snapshot
        lines: list[Line] = []
        for gate in snapshot.gates:
            label = "gate "
            if gate.threshold:
                label += f"{100 * gate.threshold:g}% "
            lines.append([(label, "muted"), (gate.verdict, VERDICT_COLOURS[gate.verdict])])
        if snapshot.figures.drifted:
            lines.append([("rate is drifting", "fail")])
        elif snapshot.figures.round_check.fired:
            lines += wrapped("rounds differ: interval too narrow", width, "fail")
        return lines

    def _why_it_stopped(self, width: int) -> list[Line]:
        state = self.board.state
        if state.stop and state.stop.reason.is_halt and state.stop.message:
            why = "Halted."  # The banner shows the message.
        else:
            why = Findings(state).why_it_stopped().removeprefix("Stopped ")
            why = why[:1].upper() + why[1:]
        lines = wrapped(one_line(why), width)
        if self.board.controls:
            lines += wrapped("q prints the report", width, "accent")
        return lines

    def _rounds_to_go(self) -> list[Line]:
        """The rounds that are left, and a warning if they will not reach the target."""
        snapshot = self.board.snapshot
        rule = self.board.state.rule
        forecast = snapshot.forecast
        if self.board.state.stalled and forecast.rounds <= snapshot.figures.rounds:
            return [[(f"{count(len(self.board.state.running), 'trial')} to go", "")]]
        rounds = count(max(forecast.rounds - snapshot.figures.rounds, 1), "round")
        if rule.may_stop_early and forecast.within_reach:
            rounds = f"~{rounds}"
        lines: list[Line] = [[(f"{rounds} to go", "")]]
        if rule.precision and not forecast.within_reach:
            words = "errors hold it at" if forecast.blocked_by_errors else "will end near"
            lines.append([(f"{words} {self.points(forecast.half_width)}", "flaky")])
        return lines

    def _amounts_to_go(self, width: int, is_tall: bool) -> list[Line]:
        remaining = self.board.snapshot.remaining
        amounts = {}
        if is_tall:
            amounts["trials"] = f"~{remaining.trials:,}"
        if remaining.seconds is not None:
            amounts["time"] = f"~{duration(remaining.seconds)}"
        elif self.board.state.stalled:
            amounts["time"] = "unknown" if is_tall else "time unknown"
        if remaining.cost is not None:
            amounts["cost"] = f"~{money(remaining.cost)}"
        if is_tall:
            return [
                spread([(label, "muted")], [(amount, "")], width)
                for label, amount in amounts.items()
            ]
        together = " · ".join(amounts.values())
        if len(together) > width:
            return [[(amount, "muted")] for amount in amounts.values()]
        return [[(together, "muted")]] if amounts else []


def _end_of(label: str, width: int) -> str:
    """In so little room, the end of an id says more than its start."""
    if len(label) <= width:
        return label
    return f"…{label[1 - width :]}"
