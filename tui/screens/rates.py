"""The figures in full: the interval's history, the curves by k, and the forecast."""

from __future__ import annotations

from textual.app import ComposeResult
from textual.containers import Horizontal

from passgrid.core.base.text import count, one_line
from passgrid.core.base.units import duration, money, percent
from passgrid.core.reading.reports.findings import Findings
from passgrid.core.reading.reports.text import span
from passgrid.tui.charts import history_chart, repeats_chart
from passgrid.tui.lines import Line, beside, joined, short_span, wrapped
from passgrid.tui.screens.base import InnerScreen
from passgrid.tui.widgets.cards import Card

_TABLE_WIDTH = 35


class HistoryPanel(Card):
    def heading(self) -> Line:
        figures = self.board.snapshot.figures
        figure = f"  {span(figures.interval)}  {self.points(figures.interval.half_width)}"
        return [("Pass rate ", "bold"), (percent(figures.rate), "bold accent"), (figure, "")]

    def note(self) -> Line:
        rule = self.board.state.rule
        legend: list[Line] = (
            [[(f"··· target {self.points(rule.precision)}", "muted")]] if rule.precision else []
        )
        if rule.min_rate is not None:
            legend.append([(f"╌ gate {100 * rule.min_rate:g}%", "flaky")])
        return joined(legend, ("  ", ""))

    def body(self, width: int, height: int) -> list[Line]:
        if self.board.snapshot.figures.rate is None:
            return wrapped("No verdict counts yet.", width, "muted")
        history, rule = self.board.snapshot.history, self.board.state.rule
        return history_chart(history, rule, width, height, self.look.tinted, axis=True)


class CurvesPanel(Card):
    def heading(self) -> Line:
        return [("By k ", "bold"), (" █ all of k", "pass"), ("  ░ any of k", "flaky")]

    def body(self, width: int, height: int) -> list[Line]:
        figures = self.board.snapshot.figures
        if not figures.rounds or figures.rate is None:
            return wrapped("Not enough trials: this needs a whole round.", width, "muted")
        if width < 2 * _TABLE_WIDTH:
            return repeats_chart(figures, width, height, self.look.tinted)
        rows = min(figures.rounds, height - 1)
        sizes = sorted(
            {1 + round(i * (figures.rounds - 1) / max(rows - 1, 1)) for i in range(rows)}
        )
        table: list[Line] = [[(f"{'k':>5}  {'all of k':<14}any of k", "muted")]]
        for k in sizes:
            line: Line = [(f"{k:>5} ", "muted")]
            for repeat, colour in ((figures.all_of(k), "pass"), (figures.any_of(k), "flaky")):
                line += [
                    (f"{percent(repeat.value):>6}", colour),
                    (f" {short_span(repeat.interval):<7}", "muted"),
                ]
            table.append(line)
        chart = repeats_chart(figures, width - _TABLE_WIDTH, height, self.look.tinted)
        return beside(chart, table, width - _TABLE_WIDTH)


class FactsPanel(Card):
    def depends_on(self) -> object:
        return self.board.snapshot, self.board.feed.over

    def heading(self) -> Line:
        return [("Where it stands", "bold")]

    def body(self, width: int, height: int) -> list[Line]:
        facts = [wrapped(one_line(text, 400), width, style) for text, style in self._sentences()]
        spaced = sum(map(len, facts)) + len(facts) - 1 <= height
        return [line for fact in facts for line in [*fact, *[[]] * spaced]]

    def _sentences(self) -> list[tuple[str, str]]:
        board, snapshot = self.board, self.board.snapshot
        figures = snapshot.figures
        facts = [
            (Findings(board.state).why_it_stopped() if board.feed.over else self._forecast(), "")
        ]
        if waiting := snapshot.waiting_for:
            behind = count(snapshot.counts.finished - figures.trials, "later trial")
            facts.append((f"Waiting for {board.label(waiting)}, ahead of {behind}.", "running"))
        facts += [
            (gate.sentence, "flaky" if gate.verdict == "undecided" else gate.verdict)
            for gate in snapshot.gates
        ]
        if figures.drifted:
            facts.append(("Early and late rounds disagree: something changed.", "fail"))
        if figures.round_check.fired:
            facts.append(
                ("Rounds differ more than chance allows: the interval is too narrow.", "fail")
            )
        if similar := figures.similar_tasks:
            facts.append((f"On similar tasks: {span(similar)}.", "muted"))
        strict = snapshot.tracker.errors_as_failures()
        if strict is not None and strict != figures.rate:
            facts.append((f"With errors as failures: {percent(strict)}.", "muted"))
        return facts

    def _forecast(self) -> str:
        snapshot, rule = self.board.snapshot, self.board.state.rule
        expected, left = snapshot.forecast, snapshot.remaining
        amounts = [count(left.trials, "trial")]
        amounts += [] if left.seconds is None else [duration(left.seconds)]
        amounts += [] if left.cost is None else [money(left.cost)]
        text = f"Forecast: stops after round {expected.rounds:,}, in about {', '.join(amounts)}."
        if rule.precision and not expected.within_reach:
            cause = ", because of errors" if expected.blocked_by_errors else ""
            text += f" It will end near {self.points(expected.half_width)}{cause}."
        return text


class RatesScreen(InnerScreen):
    DEFAULT_CSS = """
    RatesScreen HistoryPanel, RatesScreen Horizontal { height: 1fr; }
    RatesScreen CurvesPanel { width: 1fr; height: 100%; }
    RatesScreen FactsPanel { width: 36%; min-width: 42; height: 100%; }
    """

    def compose_body(self) -> ComposeResult:
        yield HistoryPanel()
        with Horizontal():
            yield CurvesPanel()
            yield FactsPanel()
