"""The two charts: the interval narrowing, and pass^k and pass@k by k."""

from __future__ import annotations

import bisect
import math

import numpy as np

from passgrid.core.reading.stats.figures import Figures, Moment
from passgrid.core.vocabulary.events import StopRule
from passgrid.tui.lines import Line, Span, fit, spread

_EIGHTHS = " ▁▂▃▄▅▆▇█"
_BAND = "accent/28"
_AXIS = 5


def _window(history: list[Moment], rule: StopRule, whole: bool) -> tuple[float, float]:
    """The rates to show: a few half-widths around the latest interval, in round numbers."""
    low, high = history[-1].interval
    margin = max(1.2 * (high - low), 0.03)
    ends = [low - margin, high + margin]
    if rule.min_rate is not None:
        ends += [rule.min_rate - 0.02, rule.min_rate + 0.02]
    if whole:
        ends += [
            moment.rate + side
            for moment in history[len(history) // 20 :]
            if moment.rate is not None
            for side in (-0.02, 0.02)
        ]
    step = 20 if margin < 0.15 else 10
    return max(math.floor(min(ends) * step) / step, 0), min(math.ceil(max(ends) * step) / step, 1)


def history_chart(
    history: list[Moment],
    rule: StopRule,
    width: int,
    height: int,
    tinted: bool,
    axis: bool = False,
    rolling: bool = False,
) -> list[Line]:
    """The interval as a band over the counted trials, with the target and the gate as rules."""
    rows, columns = height - axis, width - _AXIS - 1
    if rows < 2 or columns < 8:
        return []
    bottom, top = _window(history, rule, whole=rolling)
    latest = history[-1]

    def level(rate: float) -> float:
        return (rate - bottom) / (top - bottom) * rows

    def row_of(rate: float) -> int:
        return min(math.floor(level(rate)), rows - 1) if bottom <= rate <= top else -1

    rules: dict[int, Span] = {}
    if rule.precision and latest.rate is not None:
        middle = sum(latest.interval) / 2
        for edge in (middle - rule.precision, middle + rule.precision):
            rules[row_of(edge)] = (".·˙"[int(level(edge) % 1 * 3)], "text")
    labels = {rows - 1: (f"{top:.0%}", "muted"), 0: (f"{bottom:.0%}", "muted")}
    if rows >= 7:
        for row in range(2, rows - 2):
            if (rows - 1 - row) % 3 == 0:
                labels[row] = (f"{bottom + (row + 0.5) / rows * (top - bottom):.0%}", "muted")
    if rule.min_rate is not None:
        rules[row_of(rule.min_rate)] = ("╌", "flaky")
        labels[row_of(rule.min_rate)] = ("goal" if rolling else "gate", "flaky")
    known = [moment for moment in history if moment.rate is not None]
    at = np.linspace(latest.trials / columns, latest.trials, columns)
    trials = [moment.trials for moment in known]
    tracks = [
        np.interp(at, trials, [level(value) for value in values]).tolist()
        for values in zip(
            *((m.interval.low, m.rate or 0, m.interval.high) for m in known), strict=True
        )
    ]
    lines = []
    for row in reversed(range(rows)):
        text, style = labels.get(row, ("", ""))
        cells = [
            _band_cell(low - row, rate - row, high - row, rules.get(row), tinted, row == rows - 1)
            for low, rate, high in zip(*tracks, strict=True)
        ]
        lines.append(
            [(f"{text:>4} ", style), *cells, ("◂", rules[row][1]) if row in rules else ("", "")]
        )
    if axis:
        ends = spread(
            [("0", "muted")],
            [(f"{latest.trials:,} {'runs' if rolling else 'trials'}", "muted")],
            columns,
        )
        lines.append([(" " * _AXIS, ""), *ends])
    return lines


def _band_cell(
    low: float, rate: float, high: float, rule: Span | None, tinted: bool, topmost: bool
) -> Span:
    """One cell, which spans 0 to 1. Block elements give the band's edges eighths of a cell."""
    below, above = round(8 * max(low, 0)), round(8 * min(high, 1))
    covered = above - below
    behind = f" on {_BAND}" if covered >= 4 else ""
    if 0 <= rate < 1 or (topmost and rate == 1):
        mark = "━" if not tinted or 0.25 <= rate <= 0.75 else "▁" if rate < 0.25 else "▔"
        return mark, f"bold accent{behind}"
    if not tinted:
        return rule or (("░", "faint") if covered >= 4 else (" ", ""))
    if rule and (covered <= 2 or covered >= 6):
        return rule[0], rule[1] + behind
    if covered <= 0:
        return " ", ""
    if below == 0:
        return (" ", f" on {_BAND}") if above == 8 else (_EIGHTHS[above], _BAND)
    return _EIGHTHS[below], f"background on {_BAND}"


def repeats_chart(figures: Figures, width: int, height: int, tinted: bool) -> list[Line]:
    """A stacked column for each k: all of k at the bottom, and on top of it up to any of k."""
    rows, columns, rounds = height - 1, width - _AXIS, figures.rounds
    if rows < 2 or columns < 8 or not rounds or figures.rate is None:
        return []
    sizes = sorted({round(k) for k in np.linspace(1, rounds, min(rounds, columns // 2)).tolist()})
    each = min(columns // len(sizes), 9)
    levels = [
        [(r.value or 0) * rows for r in (figures.all_of(k), figures.any_of(k))] for k in sizes
    ]
    labels = {rows - 1: "100%", 0: "0%", **({rows // 2: "50%"} if rows >= 7 and rows % 2 else {})}
    lines = []
    for row in reversed(range(rows)):
        line: Line = [(f"{labels.get(row, ''):>4} ", "muted")]
        for every, some in levels:
            glyph, style = _column_cell(every - row, some - row, tinted)
            line += [(glyph * (each - 1), style), (" ", "")]
        lines.append(line)
    stride = bisect.bisect_right(range(len(sizes)), len(str(rounds)), key=lambda n: n * each)
    ticks = "".join(f"{k:^{each - 1}}".ljust(each * stride) for k in sizes[:: max(stride, 1)])
    return [*lines, fit([("   k ", "muted"), (ticks.rstrip(), "muted")], width)]


def _column_cell(every: float, some: float, tinted: bool) -> Span:
    lower, upper = (round(8 * min(max(level, 0), 1)) for level in (every, some))
    if not tinted:
        return ("█", "pass") if lower >= 4 else ("░", "flaky") if upper >= 4 else (" ", "")
    if lower == 8 or (not lower and upper == 8):
        return " ", " on pass/70" if lower else " on flaky/45"
    if lower:
        return _EIGHTHS[lower], "pass/70 on flaky/45" if upper == 8 else "pass/70"
    return _EIGHTHS[upper], "flaky/45"
