"""The stop card shows how far off the stop is, or why the campaign stopped."""

from __future__ import annotations

from passgrid.core.analysis.reports.findings import Findings
from passgrid.core.base.text import count, one_line
from passgrid.core.base.units import duration, money
from passgrid.tui.lines import Line, joined, meter, spread, width_of, wrapped
from passgrid.tui.widgets.cards import RERUN_SIGN, VERDICT_COLOURS, Card

_STRIP_WIDTH = 50  # From this width on, the card is a strip that sets its facts in a row.


class StopCard(Card):
    def depends_on(self) -> object:
        return self.board.snapshot, self.board.feed.over

    def heading(self) -> Line:
        rule = self.board.state.rule
        if self.board.feed.over:
            title = "Stopped" if self.board.state.stop else "Ended"
        elif rule.race:
            title = "Until one is left"
        elif rule.precision:
            title = f"Stops at {self.points(rule.precision)}"
        elif rule.may_stop_early:
            title = "Until decided"
        else:
            title = "Progress"
        return [(title, "bold")]

    def draw(self, width: int, height: int) -> list[Line]:
        if height > 1:
            return super().draw(width, height)
        # A single line has no room for a frame.
        if self.board.feed.over:
            facts = [*self._gates_and_warnings(), [(self._why_it_stopped(in_full=True), "")]]
        else:
            facts = [self._meter(14), *self._outlook(), self._amounts_in_a_row()]
        line: Line = [("  ", ""), *joined(filter(None, facts))]
        return [spread(line, [], width)]

    def body(self, width: int, height: int) -> list[Line]:
        is_strip = width >= _STRIP_WIDTH
        if self.board.feed.over:
            facts = self._gates_and_warnings()
            facts.append([(self._why_it_stopped(in_full=is_strip or height > 7), "")])
            if self.board.controls:
                facts.append([("q prints the report", "accent")])
            return _wrapped_facts(facts, width, is_strip)
        if is_strip:
            facts = [*self._outlook(), self._amounts_in_a_row()]
            return [self._meter(width), *_wrapped_facts(facts, width, is_strip)]
        lines = [self._meter(width), *_wrapped_facts(self._outlook(), width, is_strip)]
        amounts = self._amounts()
        if len(lines) + len(amounts) >= height:
            return lines + _wrapped_facts([self._amounts_in_a_row()], width, is_strip)
        rows = [spread([(label, "muted")], [(text, "")], width) for label, text in amounts.items()]
        return [*lines, [], *rows]

    def _meter(self, width: int) -> Line:
        share = self.board.snapshot.share_done
        return [*meter(share, width - 5, "accent"), (f"{share:>5.0%}", "")]

    def _outlook(self) -> list[Line]:
        return [*self._gates_and_warnings(), *self._to_go(), *self._held_back()]

    def _gates_and_warnings(self) -> list[Line]:
        snapshot = self.board.snapshot
        lines: list[Line] = []
        for gate in snapshot.gates:
            label = "gate "
            if gate.threshold:
                label += f"{100 * gate.threshold:g}% "
            verdict: str = gate.verdict
            if verdict == "pass" and gate.gate == "fail_if_worse" and not self.board.feed.over:
                verdict = "holds so far"  # It has not passed while it can still fail.
            line: Line = [(label, "muted"), (verdict, VERDICT_COLOURS[gate.verdict])]
            if line not in lines:  # Each condition has gates of its own.
                lines.append(line)
        if snapshot.figures.drifted:
            lines.append([("rate is drifting", "fail")])
        elif snapshot.figures.round_check.fired:
            lines.append([("rounds differ: interval too narrow", "fail")])
        return lines

    def _why_it_stopped(self, in_full: bool) -> str:
        state = self.board.state
        if state.stop and state.stop.reason.is_halt and state.stop.message:
            return "Halted."  # The banner shows the message.
        why = one_line(Findings(state).why_it_stopped(), 600).removeprefix("Stopped ")
        if not in_full:  # The rates screen and the report have the rest.
            why = why.partition(", which saved")[0].rstrip(".") + "."
        return why[:1].upper() + why[1:]

    def _to_go(self) -> list[Line]:
        """Say what is left to run, with a warning if that will not meet the stop rule."""
        snapshot = self.board.snapshot
        state = self.board.state
        rule, forecast = state.rule, snapshot.forecast
        if suspects := snapshot.suspects:
            return [[(f"{RERUN_SIGN} rerunning {count(len(suspects), 'task')} that fell", "flaky")]]
        if state.stalled and forecast.rounds <= snapshot.whole_rounds:
            return [[(f"{count(len(state.running), 'trial')} to go", "")]]
        if forecast.share < 1:
            return [[(f"needs ~{forecast.share:.0%} of the tasks, once each", "")]]
        rounds = count(max(forecast.rounds - snapshot.whole_rounds, 1), "round")
        if not rule.may_stop_early:
            return [[(f"{rounds} to go", "")]]
        if forecast.within_reach:
            return [[(f"~{rounds} to go", "")]]
        if (rule.race or rule.compares) and not snapshot.whole_rounds:
            return [[(f"{rounds} at most", "")]]  # A difference has no forecast yet.
        if rule.precision and not (rule.race or rule.compares):
            words = "errors hold it at" if forecast.blocked_by_errors else "will end near"
            warning = f"{words} {self.points(forecast.half_width)}"
        elif forecast.needed:
            warning = f"not enough: ~{forecast.needed - snapshot.whole_rounds:,} needed"
        else:
            warning = "likely not enough"
        return [[(f"{rounds} left", "")], [(warning, "flaky")]]

    def _held_back(self) -> list[Line]:
        """Say that the figures lag, but only if by more than running trials at once explains."""
        snapshot = self.board.snapshot
        waiting = snapshot.tracker.not_counted_yet() if snapshot.waiting_for else 0
        if waiting <= 3 * self.board.state.pace.jobs:
            return []
        return [[(f"{waiting:,} results wait for a slow trial", "running")]]

    def _amounts(self) -> dict[str, str]:
        remaining = self.board.snapshot.remaining
        amounts = {"trials": f"~{remaining.trials:,}"}
        if remaining.seconds is not None:
            amounts["time"] = f"~{duration(remaining.seconds)}"
        elif self.board.state.stalled:
            amounts["time"] = "unknown"
        if remaining.cost is not None:
            amounts["cost"] = f"~{money(remaining.cost)}"
        return amounts

    def _amounts_in_a_row(self) -> Line:
        _, *amounts = self._amounts().values()
        text = " · ".join(amounts).replace("unknown", "time unknown")
        return [(text, "muted")] if text else []


def _wrapped_facts(facts: list[Line], width: int, in_a_row: bool) -> list[Line]:
    """Give each fact its own lines, or with `in_a_row`, share a line where there is room."""
    lines: list[Line] = []
    for fact in filter(None, facts):
        if in_a_row and lines and width_of(joined([lines[-1], fact])) <= width:
            lines[-1] = joined([lines[-1], fact])
        elif width_of(fact) <= width:
            lines.append(fact)
        else:
            lines += wrapped("".join(text for text, _ in fact), width, style=fact[-1][1])
    return lines
