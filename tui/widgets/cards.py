"""The cards show the pass rate, the repeats, the baseline and a cluster's workers."""

from __future__ import annotations

from rich.style import Style
from textual.renderables.digits import Digits

from passgrid.core.analysis.stats.decisions import ReferenceComparison
from passgrid.core.analysis.stats.figures import Figures
from passgrid.core.analysis.stats.intervals import Interval
from passgrid.core.analysis.stats.repeats import Repeat
from passgrid.core.base.text import count, one_line
from passgrid.core.base.units import how_sure, percent
from passgrid.core.records.events import Worker
from passgrid.tui.charts import ALL_OF_K, ANY_OF_K, Series, history_chart, repeats_chart
from passgrid.tui.lines import (
    Line,
    Span,
    beside,
    clip_name,
    meter,
    padded,
    spread,
    width_of,
    wrapped,
)
from passgrid.tui.widgets.canvas import Panel

# These colour the verdicts of gates and of comparisons.
VERDICT_COLOURS = {
    "pass": "pass",
    "fail": "fail",
    "undecided": "flaky",
    "better": "pass",
    "worse": "fail",
}
RERUN_SIGN = "↻"
_FIGURE_WIDTH = 22
_ONE_LINE_WIDTH = 48


class Card(Panel):
    """A card is a panel that is drawn again with each new snapshot."""

    def depends_on(self) -> object:
        return self.board.snapshot


def interval_ends(interval: Interval) -> Span:
    return f"{100 * interval.low:.1f} to {100 * interval.high:.1f}", ""


class RateCard(Card):
    def heading(self) -> Line:
        return [("Pass rate", "bold"), *self.board.scope()]

    def note(self) -> Line:
        return [(how_sure(self.board.state.header.confidence), "muted")]

    def body(self, width: int, height: int) -> list[Line]:
        figures = self.board.snapshot.figures
        if figures.rate is None:
            return wrapped("No verdict counts yet.", width, "muted")
        ends = interval_ends(figures.interval)
        half_width = (self.points(figures.interval.half_width), "muted")
        if figures.has_no_single_rate:  # Large digits have no room for both ends.
            lines = [
                [(figures.headline, "bold accent"), ("  ", ""), ends],
                [(f"{count(int(figures.errors.sum()), 'error')} as fails or passes", "error")],
                *self._as_graded(),
            ]
            return lines + self._chart(width, height - len(lines), axis=width >= 56)
        if width < 56 or height < 6:
            rate: Line = [(figures.headline, "bold accent"), ("  ", ""), ends]
            lines = [spread(rate, [half_width], width), *self._as_graded()]
            return lines + self._chart(width, height - len(lines), axis=False)
        left = self.large_digits(figures.headline)
        left.append([ends, ("  ", ""), half_width])
        left += self._as_graded()
        left += self._totals(figures)
        if figures.similar_tasks and len(left) + 2 <= height:
            low, high = (percent(end, 0) for end in figures.similar_tasks)
            left = padded(left, height - 2)
            left += [[("On similar new tasks,", "muted")], [(f"expect {low} to {high}", "muted")]]
        chart = self._chart(width - _FIGURE_WIDTH, height, axis=True)
        return beside(left, chart, _FIGURE_WIDTH)

    def _as_graded(self) -> list[Line]:
        graded = self.board.snapshot.as_graded
        if graded is None:
            return []
        return [[(f"{percent(graded.rate)} as graded", "flaky")]]

    def large_digits(self, text: str) -> list[Line]:
        """Draw `text` three lines high."""
        if self.look.ascii:
            return [[], [(f" {text} ", "bold reverse accent")], []]
        segments = Digits(text).render(Style(bold=True))
        rows = [getattr(segment, "text", "") for segment in segments]
        return [[(row.replace("•", "."), "bold accent")] for row in rows if row != "\n"]

    def _chart(self, width: int, height: int, axis: bool) -> list[Line]:
        history = self.board.snapshot.history
        rule = self.board.state.rule
        return history_chart(history, rule, width, height, self.look.tinted, axis=axis)

    def _totals(self, figures: Figures) -> list[Line]:
        lines = [
            self._total("pass", int(figures.passes.sum()), "passed"),
            self._total("fail", int(figures.fails.sum()), "failed"),
        ]
        if errors := int(figures.errors.sum()):
            lines.append(self._total("error", errors, "no verdict"))
        return lines

    def _total(self, kind: str, number: int, words: str) -> Line:
        return [(f"{self.look.glyphs[kind]} ", kind), (f"{number:,} {words}", "muted")]


class RepeatsCard(Card):
    def __init__(self) -> None:
        super().__init__()
        self._chart: list[Line] = []
        self._chart_for: object = None

    def heading(self) -> Line:
        return [("Repeats", "bold"), *self.board.scope()]

    def body(self, width: int, height: int) -> list[Line]:
        figures = self.board.snapshot.figures
        tasks = len(figures.passes)
        # With one task and k as large as the rounds, the figures could only be 0% or 100%.
        k = min(figures.rounds, 5) if tasks == 1 else figures.rounds
        if k < 2:
            return wrapped(
                "How often a task passes every time shows after 2 rounds.", width, "muted"
            )
        every_time = figures.all_of(k)
        if every_time.value is None:
            return wrapped(f"No task has {k:,} verdicts.", width, "muted")
        lines = self._repeat_lines(f"at least once in {k:,}", figures.any_of(k), ANY_OF_K, width)
        lines += self._repeat_lines(f"every time in {k:,}", every_time, ALL_OF_K, width)
        if every_time.tasks < tasks:
            lines.append([(f"from {every_time.tasks:,} of {tasks:,} tasks", "flaky")])
        return lines + self._cached_chart(width, height - len(lines))

    def _cached_chart(self, width: int, height: int) -> list[Line]:
        """Draw the chart once a round. It takes a pass for each k, and hardly moves in between."""
        board = self.board
        figures = board.snapshot.figures
        moment = (figures.rounds, board.feed.over, board.condition, board.state.revision)
        wanted = (moment, width, height, self.look)
        if wanted == self._chart_for:
            return self._chart
        self._chart = []
        if figures.rounds > 1 and height > 3:
            self._chart = repeats_chart(figures, width, height, self.look.tinted)
        # In a paused replay, each step within a round gets its exact chart.
        is_paused = board.replay is not None and not board.replay.playing
        self._chart_for = None if is_paused else wanted
        return self._chart

    def _repeat_lines(self, when: str, repeat: Repeat, series: Series, width: int) -> list[Line]:
        label = f"Passes {when}:"
        if len(label) > width:
            label = f"{when.capitalize()}:"
        low, high = (percent(end, 0) for end in repeat.interval)
        value = (percent(repeat.value, 0), f"bold {series.text}")
        figure: Line = [value, (f" ({low} to {high})", "muted")]
        if width < _ONE_LINE_WIDTH:
            return [[(label, "muted")], figure]
        legend: Line = [series.swatch(self.look.tinted), (f" {label}", "muted")]
        return [spread(legend, figure, width)]


def comparison_line(versus: ReferenceComparison, a: str, b: str, width: int) -> Line:
    """Give a paired difference with the rates that it comes from, so that the figures add up."""
    comparison = versus.comparison
    if comparison.value is None:
        return [(f"{b.capitalize()} is compared with {a} after a whole round.", "muted")]
    before, after = map(percent, comparison.rates())
    rates: Line = [(f"{a} ", "muted"), (before, ""), (f" → {b} ", "muted"), (f"{after}  ", "")]
    colour = VERDICT_COLOURS[comparison.verdict]
    line = [(f"In {count(comparison.rounds, 'paired round')}: ", "muted"), *rates]
    if width_of(line) + len(versus.summary) <= width:
        return [*line, (versus.summary, colour)]
    rounds = "Round 1" if comparison.rounds == 1 else f"Rounds 1–{comparison.rounds}"
    summary = versus.summary.replace(" points", "")
    line = [(f"{rounds}: ", "muted"), (f"{before} → {after}  ", ""), (summary, colour)]
    with_names = [line[0], *rates, line[-1]]
    return with_names if width_of(with_names) <= width else line


class BaselineCard(Card):
    def heading(self) -> Line:
        return [("Against the baseline", "bold")]

    def note(self) -> Line:
        comparison = self.board.snapshot.versus[0].comparison
        if broken := comparison.each_task.broken:
            return [(f"{count(len(broken), 'task')} broke", "bold fail")]
        return []

    def body(self, width: int, height: int) -> list[Line]:
        run = "this run" if len(self.board.state.conditions) == 1 else "A"
        return [comparison_line(self.board.snapshot.versus[0], "baseline", run, width)]


class WorkersCard(Card):
    """This card shows a cluster's workers, and how busy each is."""

    def heading(self) -> Line:
        return [("Workers", "bold")]

    def note(self) -> Line:
        return [(str(len(self.board.state.workers or ())), "running")]

    def body(self, width: int, height: int) -> list[Line]:
        workers = self.board.state.workers
        if not workers:
            return wrapped("None is connected, so trials wait.", width, "fail")
        return [_worker_line(worker, width) for worker in workers]

    def fit_within(self, most_lines: int) -> None:
        """Take a line for each worker, up to a limit. Hide unless a cluster is at work."""
        workers = self.board.state.workers
        self.display = workers is not None and not self.board.feed.over
        lines = max(len(workers or ()), 1)
        self.styles.height = min(lines, most_lines) + 2  # The frame takes two.


def _worker_line(worker: Worker, width: int) -> Line:
    bar_width = min(width // 5, 30)
    name_width = min(width - bar_width - 7, 40)
    _, _, address = worker.name.partition("://")
    name = one_line(address or worker.name)
    return [
        (clip_name(name, name_width) + " ", ""),
        *meter(worker.running / max(worker.threads, 1), bar_width, "running"),
        (f"{worker.running:>3}/{worker.threads}", "muted"),
    ]
