"""These widgets make up a monitor's screen."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from passgrid.core.analysis.reports.monitored import is_rare, mode_rates, promise, worst_kinds
from passgrid.core.analysis.stats.figures import Moment
from passgrid.core.analysis.stats.gauges import MOST_ERRORS
from passgrid.core.analysis.stats.intervals import one_task
from passgrid.core.analysis.stats.monitor_state import (
    Alarm,
    Failure,
    MonitorState,
    RunKind,
    as_monitor,
)
from passgrid.core.base.text import count, one_line
from passgrid.core.base.units import clock, money, percent, short_span
from passgrid.core.records.events import Outcome, StopRule
from passgrid.core.records.state import NAMES, PENDING
from passgrid.tui.charts import history_chart
from passgrid.tui.host import OpenRun
from passgrid.tui.lines import (
    Line,
    Span,
    beside,
    cell_style,
    clip,
    clip_name,
    interval_bar,
    meter,
    padded,
    spread,
    wrapped,
)
from passgrid.tui.widgets.bars import Fact, HeaderBar
from passgrid.tui.widgets.canvas import Canvas
from passgrid.tui.widgets.cards import Card, RateCard, interval_ends
from passgrid.tui.widgets.scroller import Chooser

_FIGURE_WIDTH = 20
_ALARMS_LISTED = 3


def _state(widget: Canvas) -> MonitorState:
    return as_monitor(widget.board.state)


class MonitorHeader(HeaderBar):
    def facts(self) -> list[Fact]:
        state = _state(self)
        facts = [Fact([(count(state.runs, "run"), "")], rank=6)]
        if errors := state.outcomes[Outcome.ERROR]:
            facts.append(Fact([(count(errors, "error"), "error")], rank=5))
        if unjudged := state.outcomes[Outcome.SKIPPED]:
            facts.append(Fact([(f"{unjudged:,} not judged", "muted")], rank=3))
        facts.append(Fact([(clock(self.board.feed.now), "")], rank=4))
        if state.cost is not None:
            facts.append(Fact([(money(state.cost), "")], rank=2))
        return facts

    def status(self) -> Span:
        if not _state(self).ringing:
            return super().status()
        if self.board.replay:
            return "REPLAY: ALARM", "fail"
        return "ALARM", "fail"


class RollingCard(RateCard):
    """This card shows the pass rate of the latest verdicts, and how it has moved."""

    def note(self) -> Line:
        return [(f"last {count(len(_state(self).passes.recent), 'verdict')}", "muted")]

    def body(self, width: int, height: int) -> list[Line]:
        state = _state(self)
        rate = state.passes.mean
        if rate is None:
            return wrapped("No verdict yet.", width, "muted")
        ends = interval_ends(state.passes.interval(state.alpha))
        if width < 56:
            figure: Line = [(f"{percent(rate)}  ", "bold accent"), ends]
            return [figure, *self._chart(width, height - 1, axis=False)]
        left = self.large_digits(percent(rate))
        left.append([ends])
        left.append([(f"{percent(state.passes.total / state.passes.count)} in all", "muted")])
        chart = self._chart(width - _FIGURE_WIDTH, height, axis=True)
        return beside(left, chart, _FIGURE_WIDTH)

    def _chart(self, width: int, height: int, axis: bool) -> list[Line]:
        state = _state(self)
        history = [
            Moment(runs, passes / verdicts, one_task(passes, verdicts - passes, 0, state.alpha))
            for runs, passes, verdicts in state.history
        ]
        history.append(Moment(state.runs, state.passes.mean, state.passes.interval(state.alpha)))
        goal = StopRule(attempts=1, min_rate=state.watch.min_rate)
        tinted = self.look.tinted
        return history_chart(history, goal, width, height, tinted, axis=axis, rolling=True)


class _Reading(NamedTuple):
    """A reading is a row of the health card."""

    label: str
    value: str
    colour: str
    share: float | None = None  # This says how full the meter is, if it has one.


class HealthCard(Card):
    def heading(self) -> Line:
        objective = _state(self).watch.min_rate
        if objective is None:
            return [("Health", "bold")]
        return [(f"Objective {100 * objective:g}%", "bold")]

    def body(self, width: int, height: int) -> list[Line]:
        state = _state(self)
        readings = [*_budget_readings(state), _drift_reading(state), *_consistency_readings(state)]
        if outage := _outage_readings(state):
            # The other readings leave out what is wrong, so none of them may look well.
            readings = outage + [_not_green(reading) for reading in readings]
        lines = []
        for label, value, colour, share in readings:
            lines.append(spread([(label, "muted")], [(value, f"bold {colour}")], width))
            if share is not None and height > 6:
                lines.append(meter(share, width, colour))
        return lines


def _outage_readings(state: MonitorState) -> list[_Reading]:
    outages = state.outages
    readings = []
    if outages.free_of_errors.ringing:
        readings.append(_Reading(f"errors {percent(outages.error_rate)}", "ALARM", "fail"))
    elif outages.error_rate > MOST_ERRORS:
        readings.append(_Reading("errors", percent(outages.error_rate), "flaky"))
    if outages.evaluated.ringing:
        readings.append(_Reading("few verdicts", "ALARM", "fail"))
    if outages.nothing_passes:
        readings.append(_Reading("nothing passes", "ALARM", "fail"))
    return readings


def _not_green(reading: _Reading) -> _Reading:
    if reading.colour == "pass":
        return reading._replace(colour="muted")
    return reading


def _budget_readings(state: MonitorState) -> list[_Reading]:
    budget = state.budget_left
    burn = state.burn_rate
    if budget is None or burn is None:
        return []
    budget_colour = "pass" if budget > 0 else "fail"
    burn_colour = "pass" if burn <= 1 else "fail"
    return [
        _Reading("error budget left", f"{budget:.0%}", budget_colour, share=budget),
        _Reading("burn rate", f"{burn:.1f}×", burn_colour),
    ]


def _drift_reading(state: MonitorState) -> _Reading:
    detector = state.passes.detector
    if detector is None:
        return _Reading("drift", "learning", "muted")
    label = f"drift below {percent(detector.level)}"
    # Evidence grows by multiplication, so its way to the threshold is measured in logarithms.
    share = math.log(max(detector.evidence, 1)) / math.log(detector.threshold)
    if state.passes.ringing:
        return _Reading(label, "ALARM", "fail", share)
    if share > 0.75:
        return _Reading(label, "rising", "flaky", share)
    return _Reading(label, "none", "pass", share)


def _consistency_readings(state: MonitorState) -> list[_Reading]:
    likeness = state.consistency.mean
    if likeness is None:
        return []
    colour = "fail" if state.consistency.ringing else "accent"
    return [_Reading("consistency", f"{likeness:.2f}", colour, share=likeness)]


class KindList(Chooser[tuple[str, RunKind]]):
    """This list has a row for each kind of run, with its latest outcomes and its rate."""

    def __init__(self, source: str) -> None:
        super().__init__()
        self._source = source
        self._longest_name = 0

    def depends_on(self) -> object:
        return self.board.snapshot

    def heading(self) -> Line:
        return [(count(len(_state(self).kinds), "kind"), "bold"), (" · the worst first", "muted")]

    def items(self) -> Sequence[tuple[str, RunKind]]:
        kinds = worst_kinds(_state(self))
        self._longest_name = max((len(name) for name, _ in kinds), default=0)
        return kinds

    def identity(self, item: tuple[str, RunKind]) -> Hashable:
        name, _ = item
        return name

    def when_empty(self, width: int) -> list[Line]:
        if not self._source:
            return wrapped("Waiting for the first run.", width, "muted")
        lines = wrapped("Waiting for the first run on", width, "muted")
        lines += wrapped(one_line(self._source), width, "bold accent")
        if self._source.startswith("http://"):
            advice = "Set your service's OTEL_EXPORTER_OTLP_ENDPOINT to this address."
            lines += [[], *wrapped(advice, width, "muted")]
        return lines

    def draw_item(self, item: tuple[str, RunKind], width: int) -> list[Line]:
        name, kind = item
        state = _state(self)
        glyphs = self.look.glyphs
        rate = kind.passes.mean
        interval = kind.passes.interval(state.alpha)
        objective = state.watch.min_rate or 0
        colour = "fail" if interval.high < objective else "accent"
        name_width = min(self._longest_name, width // 4)
        bar_width = 12 if width >= 70 else 0
        cells = max(width - name_width - bar_width - 17, 1)  # The figures and gaps take 17.
        codes = kind.codes[-cells:].rjust(cells, bytes([PENDING]))
        line: Line = [(clip_name(name, name_width) + " ", "")]
        line += [(glyphs[NAMES[code]], cell_style(code)) for code in codes]
        if is_rare(kind):  # It is not ranked, and a rate would seem out of order.
            return [[*line, (" too few to rank", "muted")]]
        line.append((f"{percent(rate):>7} ", f"bold {colour}"))
        if bar_width:
            line += interval_bar(rate, interval, bar_width, colour)
        line.append((f"{short_span(interval):>7}%", "muted"))
        return [line]

    def open(self, item: tuple[str, RunKind]) -> None:
        """Open the kind's latest failure, if one is still kept."""
        name, _ = item
        for failure in reversed(_state(self).failures):
            if failure.result.task == name:
                self.post_message(OpenRun(failure))
                return


class ModesCard(Card):
    def heading(self) -> Line:
        return [("Failure modes", "bold")]

    def body(self, width: int, height: int) -> list[Line]:
        state = _state(self)
        lines: list[Line] = []
        for mode, rate, _ in mode_rates(state):
            style = "bold fail" if state.free_of[mode].ringing else ""
            lines.append([(clip(mode, width - 7), ""), (f"{percent(rate):>7}", style)])
        if not lines:
            return wrapped("No failure has named one.", width, "muted")
        return lines


class NewsList(Chooser[Alarm | Failure]):
    """This list shows the latest alarms and then the latest failures, each newest first."""

    lines_an_item = 2

    def depends_on(self) -> object:
        return self.board.snapshot

    def heading(self) -> Line:
        return [("Alarms and failures", "bold")]

    def items(self) -> Sequence[Alarm | Failure]:
        state = _state(self)
        alarms = list(state.alarms)[-_ALARMS_LISTED:]
        return [*reversed(alarms), *reversed(state.failures)]

    def when_empty(self, width: int) -> list[Line]:
        return wrapped(f"None so far. {promise(_state(self))}", width, "muted")

    def draw_item(self, item: Alarm | Failure, width: int) -> list[Line]:
        if isinstance(item, Alarm):
            text = one_line(f"Run {item.run:,}: {item.text}", 2 * width - 8)
            return padded(wrapped(text, width, "bold fail")[:2], 2)
        result = item.result
        title: Line = [(f"{self.look.glyphs['fail']} ", "fail"), (one_line(result.task, width), "")]
        why = ": ".join(part for part in (result.mode, result.reason) if part)
        return [
            spread(title, [(f" {result.attempt:,}", "faint")], width),
            [(f"  {one_line(why, width)}", "muted")],
        ]

    def open(self, item: Alarm | Failure) -> None:
        if isinstance(item, Failure):
            self.post_message(OpenRun(item))
