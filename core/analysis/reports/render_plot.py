"""Draw the plots of pass rate, against cost and over campaigns, as SVG, for an HTML page."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from html import escape

from passgrid.core.analysis.reports.document import Plot, Point, TrendPlot
from passgrid.core.base.text import short_id
from passgrid.core.base.units import money, percent

_WIDTH = 640
_HEIGHT = 240
_MARGIN = 30  # The cheapest and the dearest point lie this far inside the frame.
_LINE_HEIGHT = 13
_LETTER_WIDTH = 6.2
_LONGEST_LABEL = 44
_TICK_SPACING = 60
_LOGARITHMIC_FROM = 5  # Costs that differ by this factor get a logarithmic axis.
_CAPTION = (
    "Pass rate, with its interval, against the cost of a trial{scale}. The line joins those that "
    "nothing beats on both. A hollow point was dropped."
)


def as_svg(plot: Plot) -> str:
    """Return a figure, or nothing if no two costs differ."""
    points = plot.points
    costs = sorted({point.cost for point in points})
    if len(costs) < 2:
        return ""
    is_logarithmic = costs[0] > 0 and costs[-1] >= _LOGARITHMIC_FROM * costs[0]
    scale: Callable[[float], float] = math.log if is_logarithmic else float
    parts, y_of = _rate_axis(min(point.low for point in points))

    def x_of(cost: float) -> float:
        share = (scale(cost) - scale(costs[0])) / (scale(costs[-1]) - scale(costs[0]))
        return round(_MARGIN + share * (_WIDTH - 2 * _MARGIN), 1)

    parts += _ticks([(x_of(cost), money(cost)) for cost in costs])
    front = sorted((x_of(each.cost), y_of(each.rate)) for each in points if each.is_efficient)
    parts.append(f'<polyline points="{" ".join(f"{x},{y}" for x, y in front)}"/>')
    for point in points:
        x = x_of(point.cost)
        css_class = ("efficient" if point.is_efficient else "") + (" out" if point.is_out else "")
        parts.append(
            f'<g class="{css_class.strip()}">'
            f"<title>{_escaped(point.name)}: {percent(point.rate)}</title>"
            f'<path d="M{x} {y_of(point.low)}V{y_of(point.high)}"/>'
            f'<circle cx="{x}" cy="{y_of(point.rate)}" r="5"/></g>'
        )
    parts += _labels([(x_of(point.cost), y_of(point.rate), point) for point in points])
    caption = _CAPTION.format(scale=", on a logarithmic axis" if is_logarithmic else "")
    return _figure(parts, "Pass rate against cost", caption)


def trend_svg(plot: TrendPlot) -> str:
    """Return a figure, or nothing if fewer than two campaigns have a rate."""
    moments = plot.moments
    series = {"": [each.all_of_k for each in moments], "efficient": [each.rate for each in moments]}
    if sum(value is not None for value, _ in series["efficient"]) < 2:
        return ""
    lows = [low for each in series.values() for value, (low, _) in each if value is not None]
    parts, y_of = _rate_axis(min(lows))
    step = (_WIDTH - 2 * _MARGIN) / (len(moments) - 1)

    for shift, (css_class, figures) in zip((3, 0), series.items(), strict=True):
        line = []
        for index, (value, (low, high)) in enumerate(figures):
            if value is not None:
                x = round(_MARGIN + index * step + shift, 1)
                line.append(f"{x},{y_of(value)}")
                parts.append(
                    f'<g class="{css_class}"><title>{_escaped(moments[index].name)}: '
                    f'{percent(value)}</title><path d="M{x} {y_of(low)}V{y_of(high)}"/>'
                    f'<circle cx="{x}" cy="{y_of(value)}" r="{min(4, step / 2):.1f}"/></g>'
                )
        if css_class:
            parts.append(f'<polyline points="{" ".join(line)}"/>')
    names = [
        (_MARGIN + index * step, each.name.partition(" ")[0]) for index, each in enumerate(moments)
    ]
    parts += _ticks([(round(x, 1), short_id(name, 10)) for x, name in names])
    caption = "Each campaign's pass rate on the shared tasks, with its interval."
    if plot.k > 1:
        caption += f" The grey points are the chance of passing all of {plot.k}."
    return _figure(parts, "Pass rate by campaign", caption)


def _figure(parts: list[str], title: str, caption: str) -> str:
    box = f"-44 -20 {_WIDTH + 54} {_HEIGHT + 46}"
    svg = [f'<svg viewBox="{box}" role="img" aria-label="{title}">', *parts, "</svg>"]
    return "\n".join(
        ['<figure class="plot">', *svg, f"<figcaption>{caption}</figcaption>", "</figure>"]
    )


def _rate_axis(lowest: float) -> tuple[list[str], Callable[[float], float]]:
    """Return a grid line for each tenth down to `lowest`, and a function that gives a rate's y."""
    floor = min(math.floor(10 * lowest), 9)  # It is in tenths.

    def y_of(rate: float) -> float:
        return round((1 - rate) / (1 - floor / 10) * _HEIGHT, 1)

    return [_grid_line(tenths / 10, y_of(tenths / 10)) for tenths in range(floor, 11)], y_of


def _grid_line(rate: float, y: float) -> str:
    line = f'<line x1="0" x2="{_WIDTH}" y1="{y}" y2="{y}"/>'
    return f'{line}<text x="-8" y="{y + 4:.1f}" text-anchor="end">{percent(rate, 0)}</text>'


def _ticks(places: Sequence[tuple[float, str]]) -> list[str]:
    """Write each point's text under it, from left to right, where there is room."""
    ticks = []
    free_from = 0.0
    for x, text in places:
        if x >= free_from:
            ticks.append(
                f'<text x="{x}" y="{_HEIGHT + 20}" text-anchor="middle">{escape(text)}</text>'
            )
            free_from = x + _TICK_SPACING
    return ticks


def _escaped(name: str) -> str:
    return escape(short_id(name, _LONGEST_LABEL))


def _labels(places: Sequence[tuple[float, float, Point]]) -> list[str]:
    """Name each point on its inner side. A name with no free place is left to the tooltip."""
    labels = []
    taken: list[tuple[float, float, float]] = []  # Each label has a left, a right and a baseline.
    for x, y, point in places:
        width = _LETTER_WIDTH * min(len(point.name), _LONGEST_LABEL)
        is_leftward = x > _WIDTH / 2
        left = x - 8 - width if is_leftward else x + 8
        # The front rises to the right, so these first choices keep a name off its line.
        for baseline in (y - 8, y + 15) if is_leftward else (y + 15, y - 8):
            if not any(
                start < left + width and left < end and abs(baseline - other) < _LINE_HEIGHT
                for start, end, other in taken
            ):
                taken.append((left, left + width, baseline))
                place = f'x="{x - 8:.1f}" text-anchor="end"' if is_leftward else f'x="{left:.1f}"'
                labels.append(
                    f'<text class="name" {place} y="{baseline:.1f}">{_escaped(point.name)}</text>'
                )
                break
    return labels
