"""This screen shows the interval's history, the curves by k, and the forecast."""

from __future__ import annotations

from textual.app import ComposeResult
from textual.containers import Horizontal

from passgrid.core.analysis.reports.findings import Findings
from passgrid.core.analysis.reports.phrases import span
from passgrid.core.analysis.stats.figures import Figures
from passgrid.core.analysis.stats.repeats import Repeat
from passgrid.core.base.text import count, one_line
from passgrid.core.base.units import duration, money, percent, short_span
from passgrid.tui.charts import ALL_OF_K, ANY_OF_K, history_chart, repeats_chart
from passgrid.tui.lines import Line, Span, beside, joined, wrapped
from passgrid.tui.screens.base import InnerScreen
from passgrid.tui.widgets.cards import VERDICT_COLOURS, Card

_TABLE_WIDTH = 35


class HistoryPanel(Card):
    def heading(self) -> Line:
        figures = self.board.snapshot.figures
        interval = f"  {span(figures.interval)}  {self.points(figures.interval.half_width)}"
        rate = (f" {figures.headline}", "bold accent")
        return [("Pass rate", "bold"), *self.board.scope(), rate, (interval, "")]

    def note(self) -> Line:
        rule = self.board.state.rule
        legend: list[Line] = []
        is_wide = self.size.width >= 130
        if is_wide:
            legend.append([("━", "bold accent"), (" rate", "muted")])
        if rule.precision:
            why = ": it stops when the interval fits" if is_wide else ""
            legend.append([(f"··· target {self.points(rule.precision)}{why}", "muted")])
        if rule.min_rate is not None:
            legend.append([(f"╌ gate {100 * rule.min_rate:g}%", "muted")])
        return joined(legend, ("  ", ""))

    def body(self, width: int, height: int) -> list[Line]:
        snapshot = self.board.snapshot
        if snapshot.figures.rate is None:
            return wrapped("No verdict counts yet.", width, "muted")
        rule = self.board.state.rule
        return history_chart(snapshot.history, rule, width, height, self.look.tinted, axis=True)


class CurvesPanel(Card):
    def heading(self) -> Line:
        tinted = self.look.tinted
        all_pass: Line = [ALL_OF_K.swatch(tinted), (" all pass ", ALL_OF_K.text)]
        any_passes: Line = [ANY_OF_K.swatch(tinted), (" any passes", ANY_OF_K.text)]
        return [("Of k ", "bold"), *all_pass, *any_passes]

    def body(self, width: int, height: int) -> list[Line]:
        figures = self.board.snapshot.figures
        if not figures.rounds or figures.rate is None:
            return wrapped("Not enough trials: this needs a whole round.", width, "muted")
        if width < 2 * _TABLE_WIDTH:
            return repeats_chart(figures, width, height, self.look.tinted)
        chart_width = width - _TABLE_WIDTH
        chart = repeats_chart(figures, chart_width, height, self.look.tinted)
        return beside(chart, _repeats_table(figures, height), chart_width)


def _repeats_table(figures: Figures, height: int) -> list[Line]:
    """Return the figures for as many values of k as fit, evenly spaced from 1 to the rounds."""
    rows = min(figures.rounds, height - 1)
    gaps = max(rows - 1, 1)
    ks = {1 + round(row * (figures.rounds - 1) / gaps) for row in range(rows)}
    table: list[Line] = [[(f"{'k':>5}  {'all of k':<14}any of k", "muted")]]
    for k in sorted(ks):
        line: Line = [(f"{k:>5} ", "muted")]
        line += _repeat_columns(figures.all_of(k), ALL_OF_K.text)
        line += _repeat_columns(figures.any_of(k), ANY_OF_K.text)
        table.append(line)
    return table


def _repeat_columns(repeat: Repeat, colour: str) -> Line:
    return [
        (f"{percent(repeat.value):>6}", colour),
        (f" {short_span(repeat.interval):<7}", "muted"),
    ]


class FactsPanel(Card):
    def depends_on(self) -> object:
        return self.board.snapshot, self.board.feed.over

    def heading(self) -> Line:
        return [("Where it stands", "bold")]

    def body(self, width: int, height: int) -> list[Line]:
        facts = [wrapped(one_line(text, 400), width, style) for text, style in self._sentences()]
        has_room_for_gaps = sum(map(len, facts)) + len(facts) - 1 <= height
        lines: list[Line] = []
        for fact in facts:
            lines += fact
            if has_room_for_gaps:
                lines.append([])
        return lines

    def _sentences(self) -> list[Span]:
        board = self.board
        snapshot = board.snapshot
        figures = snapshot.figures
        if board.feed.over:
            sentences = [(Findings(board.state).why_it_stopped(), "")]
        else:
            sentences = [(self._forecast(), "")]
        if snapshot.waiting_for:
            label = board.label(snapshot.waiting_for)
            later = count(snapshot.tracker.not_counted_yet(), "later trial")
            sentences.append((f"Waiting for {label}, ahead of {later}.", "running"))
        for gate in snapshot.gates:
            sentences.append((gate.sentence, VERDICT_COLOURS[gate.verdict]))
        if graded := snapshot.as_graded:
            text = f"Verdicts are overruled. As graded: {percent(graded.rate)}"
            sentences.append((f"{text}, {span(graded.interval)}.", "flaky"))
        if figures.drifted:
            sentences.append(("Early and late rounds disagree: something changed.", "fail"))
        if figures.round_check.fired:
            warning = "Rounds differ more than chance allows: the interval is too narrow."
            sentences.append((warning, "fail"))
        if figures.similar_tasks:
            sentences.append((f"On similar tasks: {span(figures.similar_tasks)}.", "muted"))
        strict_rate = snapshot.tracker.errors_as_failures()
        if strict_rate is not None and strict_rate != figures.rate:
            sentences.append((f"With errors as failures: {percent(strict_rate)}.", "muted"))
        return sentences

    def _forecast(self) -> str:
        forecast = self.board.snapshot.forecast
        remaining = self.board.snapshot.remaining
        amounts = [count(remaining.trials, "trial")]
        if remaining.seconds is not None:
            amounts.append(duration(remaining.seconds))
        if remaining.cost is not None:
            amounts.append(money(remaining.cost))
        when = f"{'after' if forecast.share == 1 else 'within'} round {forecast.rounds:,}"
        if self.board.snapshot.suspects:
            when = "or goes on once its reruns end"
        text = f"Forecast: stops {when}, in about {', '.join(amounts)}."
        if self.board.snapshot.will_end_undecided:
            text += " That is the most allowed, and likely too few to decide."
        if self.board.state.rule.precision and not forecast.within_reach:
            text += f" It will end near {self.points(forecast.half_width)}"
            if forecast.blocked_by_errors:
                text += ", because of errors"
            text += "."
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
