"""The cards show the pass rate, the repeats, the conditions, the stop and a cluster's workers."""

from __future__ import annotations

from rich.style import Style
from textual.renderables.digits import Digits

from passgrid.core.analysis.reports.findings import Findings
from passgrid.core.analysis.stats.figures import Figures
from passgrid.core.analysis.stats.forecast import share_done
from passgrid.core.analysis.stats.intervals import Interval
from passgrid.core.analysis.stats.repeats import Repeat
from passgrid.core.base.text import count, one_line, trial_label
from passgrid.core.base.units import duration, money, percent
from passgrid.core.records.events import Worker
from passgrid.tui.charts import ALL_OF_K, ANY_OF_K, Series, history_chart, repeats_chart
from passgrid.tui.lines import (
    Line,
    Span,
    beside,
    clip,
    clip_name,
    interval_bar,
    meter,
    padded,
    short_span,
    spread,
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
        return [(f"{100 * self.board.state.header.confidence:g}% sure", "muted")]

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


class ConditionsCard(Card):
    """This card shows each condition's rate and its paired difference from the reference."""

    def heading(self) -> Line:
        if len(self.board.state.conditions) > 1:
            return [("Conditions", "bold")]
        return [("Against the baseline", "bold")]

    def note(self) -> Line:
        comparisons = len(self.board.snapshot.comparisons)
        if comparisons > 1:
            return [(f"corrected for {comparisons} comparisons", "muted")]
        return []

    def body(self, width: int, height: int) -> list[Line]:
        board = self.board
        names = [one_line(name, 20) for name in board.state.conditions]
        name_width = max(map(len, names))
        lines = []
        for condition, tracker in enumerate(board.feed.trackers):
            figures = tracker.figures()
            line: Line = []
            if len(names) > 1:
                style = "bold accent" if condition == board.condition else ""
                line.append((clip(names[condition], name_width), style))
            line.append((f" {figures.headline:>6} ", "bold"))
            line.append((f"{short_span(figures.interval):<8}", "muted"))
            if width >= 100:
                line += interval_bar(figures.rate, figures.interval, 24, "accent")
                line.append(("  ", ""))
            line.append(self._difference(condition))
            lines.append(line)
        first = max(board.condition + 1 - height, 0)  # Keep the shown condition in view.
        return lines[first:]

    def _difference(self, condition: int) -> Span:
        for versus in self.board.snapshot.comparisons:
            if versus.condition == condition and versus.comparison.value is None:
                return "Too early to compare", "muted"
            if versus.condition == condition:
                return versus.summary, VERDICT_COLOURS[versus.comparison.verdict]
        return "the reference", "muted"


class StopCard(Card):
    """This card shows how far off the stop is, or why the campaign stopped."""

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
        """Return the rounds that are left, and a warning if they will not reach the target."""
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
    """Cut off a label's start, since in so little room the end of an id says more."""
    if len(label) <= width:
        return label
    return f"…{label[1 - width :]}"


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
