"""The plot sets each condition's pass rate against its cost, and joins the Pareto front."""

from __future__ import annotations

import math
from itertools import pairwise
from typing import NamedTuple

from passgrid.core.analysis.stats.race import Standing
from passgrid.core.base.units import clamp, money
from passgrid.tui.lines import Line, Span, cell_len, wrapped
from passgrid.tui.names import condition_letter
from passgrid.tui.widgets.cards import Card
from passgrid.tui.widgets.leaderboard import EFFICIENT_SIGN, is_out

_LABEL_WIDTH = 6
_MOST_LETTERS = 26  # Among more conditions, only the front and the shown one get their letters.
_WIDTH_FOR_NAMES = 70
_LONGEST_NAME = 24
_BLANK: Span = (" ", "")
_FRONT = "accent/45"


class _Point(NamedTuple):
    x: int
    y: int  # It counts from the top.
    standing: Standing


class _Sheet:
    """A sheet is a field of cells, in which a label never covers an earlier one."""

    def __init__(self, width: int, height: int) -> None:
        self.width = width
        self.rows = [[_BLANK] * width for _ in range(height)]
        self._taken: set[tuple[int, int]] = set()

    def draw(self, x: int, y: int, cell: Span) -> None:
        self.rows[y][x] = cell

    def label(self, starts: list[int], y: int, spans: Line) -> int | None:
        """Write at the first of `starts` that has room, and return it."""
        cells = [(character, style) for text, style in spans for character in text]
        for start in starts:
            places = [(start + offset, y) for offset in range(len(cells))]
            if 0 <= start <= self.width - len(cells) and self._taken.isdisjoint(places):
                self.rows[y][start : start + len(cells)] = cells
                self._taken.update(places)
                return start
        return None


class CostPlot(Card):
    def heading(self) -> Line:
        return [("Rate against cost", "bold"), (" a trial", "muted")]

    def note(self) -> Line:
        standings = self.board.snapshot.leaderboard.standings
        unknown = sum(standing.spending.cost is None for standing in standings)
        if 0 < unknown < len(standings):
            return [(f"{unknown:,} unpriced", "flaky")]
        return []

    def body(self, width: int, height: int) -> list[Line]:
        known = [
            (standing.spending.cost_per_trial, standing.figures.rate, standing)
            for standing in self.board.snapshot.leaderboard.standings
            if standing.spending.cost_per_trial is not None and standing.figures.rate is not None
        ]
        if not known:
            return wrapped("No condition has both a rate and a known cost.", width, "muted")
        sheet = _Sheet(max(width - _LABEL_WIDTH, 8), max(height - 1, 2))
        last_row = len(sheet.rows) - 1
        costs = [cost for cost, _, _ in known]
        rates = [rate for _, rate, _ in known]
        # The axis has whole fives of points.
        bottom = min(math.floor(20 * min(rates)), 19) / 20
        top = max(math.ceil(20 * max(rates)) / 20, bottom + 0.05)
        cheapest, dearest = min(costs), max(costs)
        # Prices differ by factors, so the axis is logarithmic unless something is free.
        is_log = cheapest > 0
        points = [
            _Point(
                _column(cost, cheapest, dearest, is_log, sheet.width),
                clamp(round((top - rate) / (top - bottom) * last_row), 0, last_row),
                standing,
            )
            for cost, rate, standing in known
        ]
        _draw_front(sheet, points)
        self._draw_points(sheet, points)
        labels = _rate_labels(bottom, top, last_row)
        lines: list[Line] = [
            [(f"{labels.get(y, ''):>4} ", "muted"), ("│", "border"), *row]
            for y, row in enumerate(sheet.rows)
        ]
        return [*lines, _cost_axis(cheapest, dearest, is_log, sheet.width)]

    def _draw_points(self, sheet: _Sheet, points: list[_Point]) -> None:
        shown = self.board.condition
        points.sort(
            key=lambda each: (each.standing.condition != shown, not each.standing.is_efficient)
        )
        lettered = []
        for x, y, standing in points:
            is_wanted = standing.is_efficient or standing.condition == shown
            if len(points) > _MOST_LETTERS and not is_wanted:
                sheet.label([x], y, [("·", "muted")])
                continue
            letter = condition_letter(standing.condition)
            sign = EFFICIENT_SIGN if standing.is_efficient else ""
            style = "bold reverse muted" if is_out(standing) else "bold reverse accent"
            # A point that would cover another moves aside a little.
            starts = [x + step for step in (0, 1, -1, 2, -2, 3, -3, 4, -4)]
            start = sheet.label(starts, y, [(letter, style), (sign, "accent")])
            if start is not None:
                lettered.append((start, start + len(letter + sign), y, standing))
        if sheet.width < _WIDTH_FOR_NAMES:
            return
        for start, end, y, standing in lettered:
            name = self.board.short_conditions.at(standing.condition, _LONGEST_NAME).rstrip()
            if cell_len(name) == len(name):  # The sheet has one character in each cell.
                style = "" if standing.is_efficient else "muted"
                sheet.label([end, start - len(name) - 2], y, [(f" {name} ", style)])


def _column(cost: float, cheapest: float, dearest: float, is_log: bool, width: int) -> int:
    if math.isclose(cheapest, dearest, rel_tol=1e-4):
        share = 0.5
    elif is_log:
        share = math.log(cost / cheapest) / math.log(dearest / cheapest)
    else:
        share = (cost - cheapest) / (dearest - cheapest)
    return 1 + round(share * (width - 4))


def _rate_labels(bottom: float, top: float, last_row: int) -> dict[int, str]:
    """Return the ends of the axis by their rows, and the round rates that fit between them."""
    low, high = round(100 * bottom), round(100 * top)
    step = next((each for each in (5, 10, 20) if each * last_row >= 2 * (high - low)), 100)
    rates = [*(rate for rate in range(low, high) if rate % step == 0), low, high]
    return {round((high - rate) / (high - low) * last_row): f"{rate}%" for rate in rates}


def _draw_front(sheet: _Sheet, points: list[_Point]) -> None:
    """Draw the best rate that each cost buys, as steps."""
    front = [(point.x, point.y) for point in points if point.standing.is_efficient]
    front.sort(key=lambda place: (place[0], -place[1]))
    for (x, y), (next_x, next_y) in pairwise(front):
        for between in range(x, next_x):
            sheet.draw(between, y, ("─", _FRONT))
        for between in range(next_y, y):
            sheet.draw(next_x, between, ("│", _FRONT))
        sheet.draw(next_x, y, ("╯" if next_y < y else "─", _FRONT))


def _cost_axis(cheapest: float, dearest: float, is_log: bool, width: int) -> Line:
    """Draw the costs at both ends, and the round ones that fit between them."""
    axis = _Sheet(width, 1)
    axis.label([0], 0, [(f"{money(cheapest)} ", "muted")])
    if money(dearest) != money(cheapest):
        axis.label([width - len(money(dearest)) - 1], 0, [(f" {money(dearest)}", "muted")])
    for cost in (digit * 10.0**power for digit in (1, 5, 2) for power in range(-4, 3)):
        if cheapest < cost < dearest:
            text = f" {money(cost)} "
            start = _column(cost, cheapest, dearest, is_log, width) - len(text) // 2
            axis.label([start], 0, [(text, "muted")])
    return [(" " * _LABEL_WIDTH, ""), *axis.rows[0]]
