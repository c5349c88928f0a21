"""This module draws two charts: the interval narrowing, and pass^k and pass@k by k.

Rows count from 0 at the bottom. A level is a height in rows, so 2.5 is halfway up row 2.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from passgrid.core.analysis.stats.figures import Figures, Moment
from passgrid.core.records.events import StopRule
from passgrid.tui.lines import Line, Span, fit, spread

EIGHTHS = " ▁▂▃▄▅▆▇█"
_DOTS = ".·˙"  # These sit low, in the middle and high in their cell.
_BAND = "accent/28"
_FULL_BAND: Span = (" ", f" on {_BAND}")
_PLAIN_BAND: Span = ("░", "faint")  # This is for themes whose colours cannot be mixed.
_LABEL_WIDTH = 5
_COLUMNS_A_TICK = 10
_BLANK: Span = (" ", "")


class Series(NamedTuple):
    """A series has a style for its figures, and a colour and a glyph for its bars."""

    text: str
    fill: str
    glyph: str  # This tells the series apart where colours cannot be mixed.

    def swatch(self, tinted: bool) -> Span:
        """Return one full cell of a bar, which also serves in a legend."""
        return (" ", f" on {self.fill}") if tinted else (self.glyph, self.text)


# A series never takes a verdict's colour, since a green 46% would read as good news.
ALL_OF_K = Series("accent", "accent/85", "█")
ANY_OF_K = Series("text", "muted/40", "░")


class Scale(NamedTuple):
    """The vertical axis spreads the rates from `bottom` to `top` over `rows`."""

    bottom: float
    top: float
    rows: int

    def level(self, rate: float) -> float:
        return (rate - self.bottom) / (self.top - self.bottom) * self.rows

    def row_of(self, rate: float) -> int:
        """Return the row that shows `rate`, or -1 if it is off the chart."""
        if not self.bottom <= rate <= self.top:
            return -1
        return min(math.floor(self.level(rate)), self.rows - 1)

    def labels(self) -> dict[int, Span]:
        """Return round rates, evenly spaced, by their rows. A low chart has only its ends."""
        rates = [self.bottom, self.top]
        if self.rows >= 7:
            bottom, top = round(100 * self.bottom), round(100 * self.top)
            step = _round_step(2 * (top - bottom) / self.rows)
            rates = [each / 100 for each in range(0, 101, step) if bottom <= each <= top]
        return {self.row_of(rate): (f"{rate:.0%}", "muted") for rate in rates}


def _round_step(least: float) -> int:
    """Return the smallest of 1, 2, 5, 10, 20, 50 and so on that is at least `least`."""
    magnitude = 10 ** math.floor(math.log10(max(least, 1)))
    return next(int(step * magnitude) for step in (1, 2, 5, 10) if step * magnitude >= least)


def _count_axis(total: int, unit: str, columns: int) -> Line:
    """Draw round counts at their columns, and the total at the right end."""
    end = f"{total:,} {unit}"
    text = ""
    for tick in range(0, total, _round_step(_COLUMNS_A_TICK * total / columns)):
        label = f"{tick:,}"
        start = max(round(tick / total * columns) - 1 - len(label) // 2, 0)
        if start + len(label) + 2 <= columns - len(end):
            text = text.ljust(start) + label
    return spread([(text, "muted")], [(end, "muted")], columns)


def history_chart(
    history: list[Moment],
    rule: StopRule,
    width: int,
    height: int,
    tinted: bool,
    *,
    axis: bool = False,
    rolling: bool = False,
) -> list[Line]:
    """Draw the interval as a band over the counted trials, with lines for the target and the gate.

    `axis` puts the number of trials on the last line. `rolling` is for a monitor's rate.
    """
    rows = height - 1 if axis else height
    columns = width - _LABEL_WIDTH
    if rows < 2 or columns < 8:
        return []
    scale = _scale(history, rule, rows, rolling)
    guides = _guides(history[-1], rule, scale)
    labels = scale.labels()
    if rule.min_rate is not None:
        word = "goal" if rolling else "gate"
        labels[scale.row_of(rule.min_rate)] = (word, "text")
    band = _band(history, scale, columns)
    plot = []
    for row in reversed(range(rows)):
        is_top = row == rows - 1
        plot.append(
            [
                band_cell(low - row, rate - row, high - row, guides.get(row), tinted, is_top)
                for low, rate, high in band
            ]
        )
    if rule.precision:
        _write_label(plot, _is_target, "target width", "target")
    _write_label(plot, _is_inside_band, "interval")
    lines = []
    for row, cells in zip(reversed(range(rows)), plot, strict=True):
        label, label_style = labels.get(row, ("", ""))
        lines.append([(f"{label:>4} ", label_style), *cells])
    if axis:
        unit = "runs" if rolling else "trials"
        lines.append([(" " * _LABEL_WIDTH, ""), *_count_axis(history[-1].trials, unit, columns)])
    return lines


def _write_label(plot: list[Line], is_part: Callable[[Span], bool], *wordings: str) -> None:
    """Write the first wording that fits over a part of the plot, so that it hides nothing else."""
    for wording in wordings:
        text = f" {wording} "
        for cells in plot:
            start = bytes(map(is_part, cells)).find(bytes([True]) * len(text))
            if start < 0:
                continue
            for column, letter in enumerate(text, start):
                _, on, background = cells[column][1].partition(" on ")
                cells[column] = (letter, f"text{on}{background}")
            return


def _is_target(cell: Span) -> bool:
    glyph, _ = cell
    return glyph in _DOTS


def _is_inside_band(cell: Span) -> bool:
    return cell in (_FULL_BAND, _PLAIN_BAND)


def _scale(history: list[Moment], rule: StopRule, rows: int, rolling: bool) -> Scale:
    """Choose the rates to show: a few half-widths around the latest interval, in round numbers."""
    low, high = history[-1].interval
    margin = max(1.2 * (high - low), 0.03)
    in_view = [low - margin, high + margin]
    if rule.min_rate is not None:
        in_view += [rule.min_rate - 0.02, rule.min_rate + 0.02]
    if rolling:
        # A rolling rate wanders, so show all of its path but the noisy start.
        for moment in history[len(history) // 20 :]:
            if moment.rate is not None:
                in_view += [moment.rate - 0.02, moment.rate + 0.02]
    steps = 20 if margin < 0.15 else 10  # Round to 5% or to 10%.
    bottom = math.floor(min(in_view) * steps) / steps
    top = math.ceil(max(in_view) * steps) / steps
    return Scale(max(bottom, 0), min(top, 1), rows)


def _guides(latest: Moment, rule: StopRule, scale: Scale) -> dict[int, Span]:
    """Return the cell to repeat along each guide row: two for the target, one for the gate."""
    guides: dict[int, Span] = {}
    if rule.precision and latest.rate is not None:
        middle = sum(latest.interval) / 2
        for edge in (middle - rule.precision, middle + rule.precision):
            height_in_row = scale.level(edge) % 1
            guides[scale.row_of(edge)] = (_DOTS[int(height_in_row * 3)], "text")
    if rule.min_rate is not None:
        guides[scale.row_of(rule.min_rate)] = ("╌", "text")
    return guides


def _band(history: list[Moment], scale: Scale, columns: int) -> list[tuple[float, float, float]]:
    """Return each column's levels of the interval's low end, the rate and the high end."""
    trials, lows, rates, highs = [], [], [], []
    for moment in history:
        if moment.rate is not None:
            trials.append(moment.trials)
            lows.append(scale.level(moment.interval.low))
            rates.append(scale.level(moment.rate))
            highs.append(scale.level(moment.interval.high))
    total = history[-1].trials
    trials_at_column = np.linspace(total / columns, total, columns)
    tracks = [
        np.interp(trials_at_column, trials, levels).tolist() for levels in (lows, rates, highs)
    ]
    return list(zip(*tracks, strict=True))


def band_cell(
    low: float, rate: float, high: float, guide: Span | None, tinted: bool, is_top: bool
) -> Span:
    """Draw one cell. The levels are measured from its bottom, so it spans 0 to 1."""
    # Block elements place the band's edges to an eighth of a cell.
    band_bottom = round(8 * max(low, 0))
    band_top = round(8 * min(high, 1))
    covered = band_top - band_bottom
    background = f" on {_BAND}" if covered >= 4 else ""
    if 0 <= rate < 1 or (is_top and rate == 1):
        return _rate_glyph(rate, tinted), f"bold accent{background}"
    if not tinted:
        if guide:
            return guide
        return _PLAIN_BAND if covered >= 4 else _BLANK
    # A cell has one glyph, so a guide gives way where the band's edge runs through the middle.
    if guide and (covered <= 2 or covered >= 6):
        glyph, style = guide
        return glyph, style + background
    if covered <= 0:
        return _BLANK
    if band_bottom > 0:
        # Blocks grow only upwards, so paint the part below the band in the background's colour.
        return EIGHTHS[band_bottom], f"background on {_BAND}"
    if band_top < 8:
        return EIGHTHS[band_top], _BAND
    return _FULL_BAND


def _rate_glyph(level: float, tinted: bool) -> str:
    if tinted and level < 0.25:
        return "▁"
    if tinted and level > 0.75:
        return "▔"
    return "━"


def repeats_chart(figures: Figures, width: int, height: int, tinted: bool) -> list[Line]:
    """Draw a stacked bar for each k, with all of k at the bottom and any of k on top."""
    rows = height - 1
    columns = width - _LABEL_WIDTH
    rounds = figures.rounds
    if rows < 2 or columns < 8 or not rounds or figures.rate is None:
        return []
    evenly_spaced = np.linspace(1, rounds, min(rounds, columns // 2)).tolist()
    ks = sorted({round(k) for k in evenly_spaced})
    pitch = min(columns // len(ks), 9)  # This is the width of a bar and the gap after it.
    all_levels = [(figures.all_of(k).value or 0) * rows for k in ks]
    any_levels = [(figures.any_of(k).value or 0) * rows for k in ks]
    labels = {rows - 1: "100%", 0: "0%"}
    if rows >= 7 and rows % 2 == 1:
        labels[rows // 2] = "50%"
    lines = []
    for row in reversed(range(rows)):
        line: Line = [(f"{labels.get(row, ''):>4} ", "muted")]
        for all_level, any_level in zip(all_levels, any_levels, strict=True):
            glyph, style = _bar_cell(all_level - row, any_level - row, tinted)
            line += [(glyph * (pitch - 1), style), _BLANK]
        lines.append(line)
    # Label as many bars as leaves a space after the widest number.
    stride = min(len(str(rounds)) // pitch + 1, len(ks))
    ticks = "".join(f"{k:^{pitch - 1}}".ljust(pitch * stride) for k in ks[::stride])
    lines.append(fit([("   k ", "muted"), (ticks.rstrip(), "muted")], width))
    return lines


def _bar_cell(all_level: float, any_level: float, tinted: bool) -> Span:
    """Draw one cell. The levels are measured from its bottom, so it spans 0 to 1."""
    all_eighths = round(8 * min(max(all_level, 0), 1))
    any_eighths = round(8 * min(max(any_level, 0), 1))
    if not tinted:
        if all_eighths >= 4:
            return ALL_OF_K.swatch(tinted)
        if any_eighths >= 4:
            return ANY_OF_K.swatch(tinted)
        return _BLANK
    if all_eighths == 8:
        return ALL_OF_K.swatch(tinted)
    if all_eighths and any_eighths == 8:
        return EIGHTHS[all_eighths], f"{ALL_OF_K.fill} on {ANY_OF_K.fill}"
    if all_eighths:
        return EIGHTHS[all_eighths], ALL_OF_K.fill
    if any_eighths == 8:
        return ANY_OF_K.swatch(tinted)
    return EIGHTHS[any_eighths], ANY_OF_K.fill
