"""The three cards above the grid: the rate, the repeats and the stop."""

from __future__ import annotations

from rich.style import Style
from textual.renderables.digits import Digits

from passgrid.core.base.text import count, one_line
from passgrid.core.base.units import duration, money, percent
from passgrid.core.reading.reports.findings import Findings
from passgrid.core.reading.stats.repeats import Repeat
from passgrid.tui.charts import history_chart, repeats_chart
from passgrid.tui.lines import Line, beside, clip, interval_bar, meter, short_span, spread, wrapped
from passgrid.tui.widgets.canvas import Panel

_GATE_COLOURS = {
    "pass": "pass",
    "fail": "fail",
    "undecided": "flaky",
    "better": "pass",
    "worse": "fail",
}
_FIGURE_WIDTH = 22


class Card(Panel):
    def depends_on(self) -> object:
        return self.board.snapshot


class RateCard(Card):
    def heading(self) -> Line:
        return [("Pass rate", "bold")]

    def note(self) -> Line:
        return [(f"{100 * self.board.state.header.confidence:g}% sure", "muted")]

    def body(self, width: int, height: int) -> list[Line]:
        snapshot, look = self.board.snapshot, self.look
        figures, rule = snapshot.figures, self.board.state.rule
        if figures.rate is None:
            return wrapped("No verdict counts yet.", width, "muted")
        low, high = figures.interval
        span: Line = [(f"{100 * low:.1f} to {100 * high:.1f}", "")]
        reach = (self.points(figures.interval.half_width), "muted")
        if width < 56 or height < 6:
            figure = spread(
                [(percent(figures.rate), "bold accent"), ("  ", ""), *span], [reach], width
            )
            return [figure, *history_chart(snapshot.history, rule, width, height - 1, look.tinted)]
        passes, fails, errors = (
            int(n.sum()) for n in (figures.passes, figures.fails, figures.errors)
        )
        left = [*self.large(percent(figures.rate)), [*span, ("  ", ""), reach]]
        left += [[]] * (height > 7)
        left += [
            [(f"{look.glyphs[kind]} ", kind), (f"{number:,} {word}", "muted")]
            for kind, number, word in (
                ("pass", passes, "passed"),
                ("fail", fails, "failed"),
                ("error", errors, "no verdict"),
            )
            if number or kind != "error"
        ]
        if height > 8 and (similar := figures.similar_tasks):
            left += [[]] * (height - len(left) - 1)
            left.append([(f"similar tasks {short_span(similar)}", "muted")])
        chart = history_chart(
            snapshot.history, rule, width - _FIGURE_WIDTH, height, look.tinted, True
        )
        return beside(left, chart, _FIGURE_WIDTH)

    def large(self, text: str) -> list[Line]:
        if self.look.ascii:
            return [[], [(f" {text} ", "bold reverse accent")], []]
        drawn = (getattr(part, "text", "") for part in Digits(text).render(Style(bold=True)))
        return [[(row.replace("•", "."), "bold accent")] for row in drawn if row != "\n"]


class RepeatsCard(Card):
    _chart_for: object = None

    def heading(self) -> Line:
        return [("Repeats", "bold")]

    def body(self, width: int, height: int) -> list[Line]:
        figures = self.board.snapshot.figures
        one_task = len(figures.passes) == 1
        k = min(figures.rounds, 5) if one_task else figures.rounds
        if k < 2:
            rows = wrapped("All of k needs 2 rounds.", width, "muted")
        else:
            rows = [
                _repeat_line(f"any of {k}", figures.any_of(k), "flaky", width),
                _repeat_line(f"all of {k}", figures.all_of(k), "pass", width),
            ]
        kinds = [] if one_task else self._kinds_of_task(width)
        room = height - len(rows) - len(kinds)
        # The curves take a pass for each k, and hardly move within a round.
        shape = (
            figures.rounds,
            self.board.feed.over,
            self.board.condition,
            self.board.state.revision,
            width,
            room,
            self.look,
        )
        if shape != self._chart_for:
            fits = k > 1 and room > 3
            self._chart = repeats_chart(figures, width, room, self.look.tinted) if fits else []
            self._chart_for = None if self.board.replay and not self.board.replay.playing else shape
        chart = self._chart
        return [*rows, *chart, *[[]] * (room - len(chart)), *kinds]

    def _kinds_of_task(self, width: int) -> list[Line]:
        counts, glyphs = self.board.snapshot.counts, self.look.glyphs
        parts: list[Line] = [
            [(f"{glyphs[kind]} {int(which.sum()):,}", kind), (f" {words}  ", "muted")]
            for kind, which, words in (
                ("pass", counts.never_failed, "no failure"),
                ("flaky", counts.flaky, "flaky"),
                ("fail", counts.never_passed, "no pass"),
            )
        ]
        in_one = [span for part in parts for span in part]
        if sum(len(text) for text, _ in in_one) - 2 > width:
            return parts
        return [[*in_one[:-1], (in_one[-1][0].rstrip(), "muted")]]


def _repeat_line(label: str, repeat: Repeat, colour: str, width: int) -> Line:
    if repeat.value is None:
        return [(f"{label} not enough trials", "muted")]
    value = percent(repeat.value, 1 if width >= 28 else 0)
    figure: Line = [
        (f"{label} ", "muted"),
        (f"{value:>{6 if width >= 28 else 4}}", f"bold {colour}"),
    ]
    span = short_span(repeat.interval)
    return (
        spread(figure, [(span, "muted")], width) if len(label) + len(span) + 6 <= width else figure
    )


class ConditionsCard(Card):
    """Each condition's rate, and its paired difference from the first or from the baseline."""

    def heading(self) -> Line:
        return [
            (
                "Conditions" if len(self.board.state.conditions) > 1 else "Against the baseline",
                "bold",
            )
        ]

    def note(self) -> Line:
        several = len(self.board.snapshot.comparisons)
        return [(f"corrected for {several} comparisons", "muted")] if several > 1 else []

    def body(self, width: int, height: int) -> list[Line]:
        board = self.board
        versus = {each.condition: each for each in board.snapshot.comparisons}
        names = [one_line(name, 20) for name in board.state.conditions]
        lines = []
        for index, tracker in enumerate(board.feed.trackers):
            figures = tracker.figures()
            line: Line = [
                (
                    clip(names[index], max(map(len, names))),
                    "bold accent" if index == board.condition else "",
                )
            ] * (len(names) > 1)
            line += [
                (f" {percent(figures.rate):>6} ", "bold"),
                (f"{short_span(figures.interval):<8}", "muted"),
            ]
            if width >= 100:
                line += [*interval_bar(figures.rate, figures.interval, 24, "accent"), ("  ", "")]
            each = versus.get(index)
            line.append(
                (each.summary, _GATE_COLOURS[each.comparison.verdict])
                if each
                else ("the reference", "muted")
            )
            lines.append(line)
        return lines[max(board.condition + 1 - height, 0) :]


class StopCard(Card):
    def depends_on(self) -> object:
        return self.board.snapshot, self.board.feed.over

    def heading(self) -> Line:
        rule = self.board.state.rule
        if self.board.feed.over:
            return [("Stopped" if self.board.state.stop else "Ended", "bold")]
        if rule.precision:
            return [(f"Stops at {self.points(rule.precision)}", "bold")]
        return [("Until decided" if rule.may_stop_early else "Progress", "bold")]

    def body(self, width: int, height: int) -> list[Line]:
        board, snapshot = self.board, self.board.snapshot
        gates: list[Line] = [
            [
                (f"gate {100 * gate.threshold:g}% " if gate.threshold else "gate ", "muted"),
                (gate.verdict, _GATE_COLOURS[gate.verdict]),
            ]
            for gate in snapshot.gates
        ]
        if snapshot.figures.drifted:
            gates.append([("rate is drifting", "fail")])
        elif snapshot.figures.round_check.fired:
            gates += wrapped("rounds differ: interval too narrow", width, "fail")
        if board.feed.over:
            stop = board.state.stop
            why = (
                Findings(board.state).why_it_stopped() if not (stop and stop.message) else "Halted."
            )
            hint = wrapped("q prints the report", width, "accent") if board.controls else []
            return [
                *gates,
                *wrapped(one_line(why.removeprefix("Stopped ").capitalize()), width),
                *hint,
            ]
        left = snapshot.remaining
        share = snapshot.finished / max(snapshot.finished + left.trials, 1)
        bar: Line = [*meter(share, width - 5, "accent"), (f"{share:>5.0%}", "")]
        roomy = height > 7
        rows = [bar, *gates, *[[]] * roomy, *self._to_go(width, roomy)]
        if waiting := snapshot.waiting_for:
            label = board.label(waiting)
            rows += [[]] * (height - len(rows) - 2)
            rows += [[("figures wait for", "muted")], [(label, "running")]]
        return rows

    def _to_go(self, width: int, roomy: bool) -> list[Line]:
        snapshot, rule = self.board.snapshot, self.board.state.rule
        expected, left = snapshot.forecast, snapshot.remaining
        rounds = max(expected.rounds - snapshot.figures.rounds, 1)
        about = "~" if rule.may_stop_early and expected.within_reach else ""
        amounts = {
            "time": None if left.seconds is None else duration(left.seconds),
            "cost": None if left.cost is None else money(left.cost),
        }
        rows: list[Line] = [[(f"{about}{count(rounds, 'round')} to go", "")]]
        if roomy:
            shown = {"trials": f"{left.trials:,}", **{k: v for k, v in amounts.items() if v}}
            rows += [spread([(k, "muted")], [(f"~{v}", "")], width) for k, v in shown.items()]
        elif known := [f"~{amount}" for amount in amounts.values() if amount]:
            rows.append([(" · ".join(known), "muted")])
        if rule.precision and not expected.within_reach:
            why = "errors hold it at" if expected.blocked_by_errors else "will end near"
            rows[0:1] = [rows[0], [(f"{why} {self.points(expected.half_width)}", "flaky")]]
        return rows
