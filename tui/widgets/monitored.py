"""The parts of a monitor's screen."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from typing import cast

from textual.message import Message

from passgrid.core.base.text import count, one_line
from passgrid.core.base.units import clock, money, percent
from passgrid.core.reading.reports.monitored import mode_rates, promise, worst_kinds
from passgrid.core.reading.stats.figures import Moment
from passgrid.core.reading.stats.intervals import one_task
from passgrid.core.reading.stats.monitor_state import Alarm, Failure, Kind, MonitorState
from passgrid.core.vocabulary.events import Outcome, StopRule
from passgrid.core.vocabulary.state import NAMES
from passgrid.tui.charts import history_chart
from passgrid.tui.grid.layout import CELL_STYLES
from passgrid.tui.lines import (
    Line,
    beside,
    clip,
    clip_name,
    interval_bar,
    meter,
    short_span,
    spread,
    wrapped,
)
from passgrid.tui.widgets.bars import Header
from passgrid.tui.widgets.canvas import Canvas
from passgrid.tui.widgets.cards import Card, RateCard
from passgrid.tui.widgets.scroller import Chooser

_FIGURE_WIDTH = 20


class OpenRun(Message):
    def __init__(self, failure: Failure) -> None:
        super().__init__()
        self.failure = failure


def _state(widget: Canvas) -> MonitorState:
    return cast(MonitorState, widget.board.state)


class MonitorHeader(Header):
    def facts(self) -> list[tuple[int, Line]]:
        state = _state(self)
        facts: list[tuple[int, Line]] = [(6, [(count(state.runs, "run"), "")])]
        if errors := state.outcomes[Outcome.ERROR]:
            facts.append((5, [(count(errors, "error"), "error")]))
        if unjudged := state.outcomes[Outcome.SKIPPED]:
            facts.append((3, [(f"{unjudged:,} not judged", "muted")]))
        facts.append((4, [(clock(self.board.feed.now), "")]))
        return facts + [(2, [(money(state.cost), "")])] * (state.cost is not None)

    def status(self) -> tuple[str, str]:
        state = _state(self)
        if any(
            gauge.ringing for gauge in (state.passes, state.consistency, *state.free_of.values())
        ):
            return "REPLAY: ALARM" if self.board.replay else "ALARM", "fail"
        return super().status()


class RollingCard(RateCard):
    def note(self) -> Line:
        return [(f"last {count(len(_state(self).passes.recent), 'verdict')}", "muted")]

    def body(self, width: int, height: int) -> list[Line]:
        state = _state(self)
        if (rate := state.passes.mean) is None:
            return wrapped("No verdict yet.", width, "muted")
        low, high = interval = state.passes.interval(state.alpha)
        history = [
            Moment(runs, hits / size, one_task(hits, size - hits, 0, state.alpha))
            for runs, hits, size in state.history
        ]
        history.append(Moment(state.runs, rate, interval))
        rule, narrow = StopRule(1, min_rate=state.watch.min_rate), width < 56
        span: Line = [(f"{100 * low:.1f} to {100 * high:.1f}", "")]
        room = (width, height - 1) if narrow else (width - _FIGURE_WIDTH, height)
        chart = history_chart(history, rule, *room, self.look.tinted, not narrow, rolling=True)
        if narrow:
            return [[(f"{percent(rate)}  ", "bold accent"), *span], *chart]
        overall: Line = [(f"{percent(state.passes.total / state.passes.count)} in all", "muted")]
        return beside([*self.large(percent(rate)), span, overall], chart, _FIGURE_WIDTH)


class HealthCard(Card):
    def heading(self) -> Line:
        objective = _state(self).watch.min_rate
        return [("Health" if objective is None else f"Objective {100 * objective:g}%", "bold")]

    def body(self, width: int, height: int) -> list[Line]:
        state, lines = _state(self), list[Line]()

        def row(label: str, value: str, colour: str, share: float | None = None) -> None:
            lines.append(spread([(label, "muted")], [(value, f"bold {colour}")], width))
            lines.extend([meter(share, width, colour)] if share is not None and height > 6 else [])

        if (left := state.budget_left) is not None and (burn := state.burn_rate) is not None:
            row("error budget left", f"{left:.0%}", "pass" if left > 0 else "fail", left)
            row("burn rate", f"{burn:.1f}×", "pass" if burn <= 1 else "fail")
        if detector := state.passes.detector:
            share = math.log(max(detector.evidence, 1)) / math.log(detector.threshold)
            ringing = state.passes.ringing
            word, colour = (
                ("ALARM", "fail")
                if ringing
                else ("rising", "flaky")
                if share > 0.75
                else ("none", "pass")
            )
            row(f"drift below {percent(detector.level)}", word, colour, share)
        else:
            row("drift", "learning", "muted")
        if (alike := state.consistency.mean) is not None:
            row(
                "consistency",
                f"{alike:.2f}",
                "fail" if state.consistency.ringing else "accent",
                alike,
            )
        return lines


class KindList(Chooser[tuple[str, Kind]]):
    def depends_on(self) -> object:
        return self.board.snapshot

    def heading(self) -> Line:
        return [(count(len(_state(self).kinds), "kind"), "bold"), (" · the worst first", "muted")]

    def items(self) -> Sequence[tuple[str, Kind]]:
        kinds = worst_kinds(_state(self))
        self._longest = max((len(name) for name, _ in kinds), default=0)
        return kinds

    def identity(self, item: tuple[str, Kind]) -> Hashable:
        return item[0]

    def when_empty(self, width: int) -> list[Line]:
        return wrapped("Waiting for the first run.", width, "muted")

    def draw_item(self, item: tuple[str, Kind], width: int) -> list[Line]:
        name, kind = item
        rate, interval = kind.passes.mean, kind.passes.interval(_state(self).alpha)
        left, bar = min(self._longest, width // 4), 12 if width >= 70 else 0
        cells = max(width - left - bar - 17, 1)
        codes = kind.codes[-cells:].rjust(cells, b"\0")
        colour = "fail" if interval.high < (_state(self).watch.min_rate or 0) else "accent"
        line: Line = [(clip_name(name, left) + " ", "")]
        line += [(self.look.glyphs[NAMES[code]], CELL_STYLES.get(code, "muted")) for code in codes]
        line += [
            (f"{percent(rate):>7} ", f"bold {colour}"),
            *(interval_bar(rate, interval, bar, colour) if bar else ()),
        ]
        return [[*line, (f"{short_span(interval):>7}%" * (rate is not None), "muted")]]

    def open(self, item: tuple[str, Kind]) -> None:
        latest = [each for each in _state(self).failures if each.result.task == item[0]][-1:]
        if latest:
            self.post_message(OpenRun(latest[0]))


class ModesCard(Card):
    def heading(self) -> Line:
        return [("Failure modes", "bold")]

    def body(self, width: int, height: int) -> list[Line]:
        state = _state(self)
        return [
            [
                (clip(mode, width - 7), ""),
                (f"{percent(rate):>7}", "bold fail" if state.free_of[mode].ringing else "flaky"),
            ]
            for mode, rate, _ in mode_rates(state)
        ] or wrapped("No failure has named one.", width, "muted")


class NewsList(Chooser[Alarm | Failure]):
    lines_an_item = 2

    def depends_on(self) -> object:
        return self.board.snapshot

    def heading(self) -> Line:
        return [("Alarms and failures", "bold")]

    def items(self) -> Sequence[Alarm | Failure]:
        state = _state(self)
        return [*list(state.alarms)[:-4:-1], *reversed(state.failures)]

    def when_empty(self, width: int) -> list[Line]:
        return wrapped(f"None so far. {promise(_state(self))}", width, "muted")

    def draw_item(self, item: Alarm | Failure, width: int) -> list[Line]:
        if isinstance(item, Alarm):
            text = one_line(f"Run {item.run:,}: {item.text}", 2 * width - 8)
            return [*wrapped(text, width, "bold fail"), []][:2]
        result = item.result
        title: Line = [(f"{self.look.glyphs['fail']} ", "fail"), (one_line(result.task, width), "")]
        why = one_line(": ".join(filter(None, [result.mode, result.reason])), width)
        return [spread(title, [(f" {result.attempt:,}", "faint")], width), [(f"  {why}", "muted")]]

    def open(self, item: Alarm | Failure) -> None:
        if isinstance(item, Failure):
            self.post_message(OpenRun(item))
