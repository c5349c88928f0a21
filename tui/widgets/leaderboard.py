"""The leaderboard ranks the conditions, with what each costs and which have been beaten."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from textual import events

from passgrid.core.analysis.stats.intervals import Interval
from passgrid.core.analysis.stats.race import Standing
from passgrid.core.base.units import clamp, duration, how_sure, money, percent, short_span
from passgrid.tui.lines import Line, Span, fit, interval_bar, on, spread
from passgrid.tui.names import condition_letter
from passgrid.tui.widgets.canvas import Extent
from passgrid.tui.widgets.cards import VERDICT_COLOURS, comparison_line
from passgrid.tui.widgets.scroller import CURSOR_BACKGROUND, Scroller

EFFICIENT_SIGN = "★"
_NARROWEST_BAR = 8
_NARROWEST_NAME = 14
_WIDEST_NAME = 44
_WIDE = 100  # From this width on, a condition's place in the race is given in full.


class _Column(NamedTuple):
    """When room is short, the column of the lowest rank is dropped first."""

    title: str
    cells: list[Span]  # There is one for each row in view.
    rank: int
    align: Callable[[str, int], str] = str.rjust

    @property
    def width(self) -> int:
        return max(len(self.title), *(len(text) for text, _ in self.cells)) + 1


def is_out(standing: Standing) -> bool:
    """Return whether a condition has been beaten or dropped."""
    return standing.defeat is not None or standing.dropped is not None


class LeaderboardPanel(Scroller):
    """The cursor is on the shown condition, so moving it changes what the other panes show."""

    padding = 0

    def __init__(self) -> None:
        super().__init__()
        self._extent = Extent(first=0, shown=1, total=1)

    def depends_on(self) -> object:
        return self.board.snapshot, self.board.just_dropped()

    def lines_wanted(self, most_rows: int) -> int:
        """Return the height for the rows, their titles, any comparison and the frame."""
        state = self.board.state
        return min(len(state.conditions), most_rows) + 3 + (not state.rule.race)

    def heading(self) -> Line:
        board = self.board
        leaderboard = board.snapshot.leaderboard
        line: Line = [("Race" if board.state.rule.race else "Leaderboard", "bold")]
        if best := leaderboard.best:
            name = board.short_conditions.at(best.condition, 28).rstrip()
            return [*line, (f"  {name} is best", "bold pass")]
        level = f"{len(leaderboard.level):,} of {len(leaderboard.standings):,}"
        line.append((f"  {level} unbeaten", "muted"))
        if dropped := sum(standing.dropped is not None for standing in leaderboard.level):
            line.append((f", {dropped:,} dropped", "muted"))
        return line

    def note(self) -> Line:
        if any(standing.is_efficient for standing in self._standings):
            return [(EFFICIENT_SIGN, "accent"), (" none is better and cheaper", "muted")]
        return []

    def scrolled(self) -> Extent:
        return self._extent

    def body(self, width: int, height: int) -> list[Line]:
        below = self._comparison(width - 2)
        standings = self._standings
        shown = max(height - 1 - len(below), 1)
        # Until the user picks a condition, the leaders stay in view.
        place = self._place if self.board.has_picked_a_condition else 0
        self.keep_in_view(place, shown, len(standings))
        self._extent = Extent(self.top, shown, len(standings))
        return self._table(standings[self.top : self.top + shown], width) + below

    def move(self, lines: int) -> None:
        place = clamp(self._place + lines, 0, len(self._standings) - 1)
        self.board.show_condition(self._standings[place].condition)

    def on_click(self, event: events.Click) -> None:
        row = event.y - 2  # The frame and the titles take a line each.
        if 0 <= row < min(self._extent.shown, len(self._standings)):
            self.action_move(self.top + row - self._place)

    @property
    def _standings(self) -> list[Standing]:
        return self.board.snapshot.leaderboard.standings

    @property
    def _place(self) -> int:
        return [standing.condition for standing in self._standings].index(self.board.condition)

    def _comparison(self, width: int) -> list[Line]:
        """Compare the shown condition with the first. A race has no such reference."""
        board = self.board
        if board.state.rule.race:
            return []
        condition = board.condition or 1
        sides = condition_letter(0), condition_letter(condition)
        return [[(" ", ""), *comparison_line(board.snapshot.versus[condition], *sides, width)]]

    def _table(self, rows: list[Standing], width: int) -> list[Line]:
        board = self.board
        conditions = len(self._standings)
        digits, letters = len(str(conditions)), len(condition_letter(conditions - 1))
        rate, *columns = self._columns(rows, width)
        pad = " " if width >= _WIDE else ""
        lead_width = digits + letters + 2 * len(pad) + 3
        room = width - lead_width - rate.width - _NARROWEST_BAR - 2
        name_width = clamp(board.short_conditions.longest, len("condition"), _WIDEST_NAME)
        least_name = min(name_width, max(_NARROWEST_NAME, width // 6))
        while columns and sum(column.width for column in columns) > room - least_name:
            columns.remove(min(columns, key=lambda column: column.rank))
        room -= sum(column.width for column in columns)
        # A long name and the bar share what is left.
        name_width = min(name_width, room, max(least_name, (room + least_name) // 2))
        bar_width = _NARROWEST_BAR + room - name_width
        scale = _scale(rows)

        low, high = (percent(end, 0) for end in scale)
        axis = spread([(low, "faint")], [(high, "faint")], bar_width)
        titles: Line = [(" " * lead_width + "condition".ljust(name_width), "muted")]
        titles += [(rate.title.rjust(rate.width), "muted"), (" ", ""), *axis]
        titles += [(" " + each.align(each.title, each.width - 1), "muted") for each in columns]
        running_style = "bold reverse accent" if pad else "bold accent"
        lines = [titles]
        for row, standing in enumerate(rows):
            letter = condition_letter(standing.condition)
            letter_style = "muted" if is_out(standing) else running_style
            is_shown = standing.condition == board.condition
            text, style = rate.cells[row]
            line: Line = [
                ("▌" if is_shown else " ", "accent"),
                (f"{self.top + row + 1:>{digits}} ", "muted"),
                (pad + letter.ljust(letters) + pad, letter_style),
                (" " + board.short_conditions.at(standing.condition, name_width), style),
                (text.rjust(rate.width) + " ", style),
                *self._bar(standing, scale, bar_width),
            ]
            for column in columns:
                text, style = column.cells[row]
                line.append((" " + column.align(text, column.width - 1), style))
            if standing.condition in board.just_dropped():
                line = on(fit(line, width), "fail/30")
            elif is_shown and self.has_focus:
                line = on(fit(line, width), CURSOR_BACKGROUND)
            lines.append(line)
        return lines

    def _bar(self, standing: Standing, scale: Interval, width: int) -> Line:
        def placed(rate: float) -> float:
            return max((rate - scale.low) / (scale.high - scale.low), 0)

        figures = standing.figures
        colour = "muted" if is_out(standing) else "accent"
        if standing is self.board.snapshot.leaderboard.best:
            colour = "pass"
        rate = None if figures.rate is None else placed(figures.rate)
        return interval_bar(rate, Interval(*map(placed, figures.interval)), width, colour)

    def _columns(self, rows: list[Standing], width: int) -> list[_Column]:
        """Return the rate's column, and then each other one for which something is known."""
        gap = " " if width >= _WIDE else ""

        def column(title: str, rank: int, text_of: Callable[[Standing], str]) -> _Column:
            cells = [(gap + text_of(row), "muted" if is_out(row) else "") for row in rows]
            return _Column(gap + title, cells, rank)

        rates = [(row.figures.headline, "muted" if is_out(row) else "bold") for row in rows]
        spans = [(short_span(row.figures.interval), "muted") for row in rows]
        sure = f" {how_sure(self.board.state.header.confidence)}"
        columns = [_Column("  rate", rates, 9), _Column(sure if gap else "range", spans, 6)]
        k = self.board.snapshot.leaderboard.k
        columns.append(
            column(f"pass^{k if k > 1 else 'k'}", 4, lambda row: _pass_all(row, k, bool(gap)))
        )
        if any(each.spending.cost is not None for each in self._standings):
            columns.append(column("cost/pass " if gap else "$/pass ", 7, _cost_of_a_pass))
        if any(each.spending.median_seconds is not None for each in self._standings):
            columns.append(
                column(
                    "median" if gap else "med", 5, lambda row: _time(row.spending.median_seconds)
                )
            )
            columns.append(column("p90", 3, lambda row: _time(row.spending.p90_seconds)))
        if not self.board.state.rule.race:
            differences = [self._difference(row) for row in rows]
            columns.append(_Column("against A, in whole rounds", differences, 1))
        fates = [self._fate(row, in_full=bool(gap)) for row in rows]
        fates = [(gap + text, style) for text, style in fates]
        if self.board.state.rule.race or any(map(is_out, self._standings)):
            # The title only holds the room, so that the table does not shift at the first defeat.
            columns.append(_Column(" " * (22 if gap else 4), fates, 8, str.ljust))
        return columns

    def _difference(self, standing: Standing) -> Span:
        if not standing.condition:
            return "", ""
        versus = self.board.snapshot.versus[standing.condition]
        if versus.comparison.value is None:
            return "–", "muted"
        return versus.difference.replace(" points", ""), VERDICT_COLOURS[versus.comparison.verdict]

    def _fate(self, standing: Standing, in_full: bool) -> Span:
        """Say whether a condition is the best, was beaten or was dropped by hand."""
        defeat, dropped = standing.defeat, standing.dropped
        if standing is self.board.snapshot.leaderboard.best:
            return "best", "bold pass"
        if dropped and (dropped.by_hand or not defeat):
            when = f"after round {dropped.after}" if dropped.after else "in round 1"
            return f"dropped {when}" if in_full else "out", "flaky"
        if defeat:
            text = f"lost to {condition_letter(defeat.by)} in round {defeat.after}"
            return text if in_full else "lost", "fail"
        return "", ""


def _scale(standings: list[Standing]) -> Interval:
    """Return the rates, in whole tens, that hold every interval."""
    intervals = [each.figures.interval for each in standings if each.figures.rate is not None]
    low = math.floor(10 * min((each.low for each in intervals), default=0))
    high = math.ceil(10 * max((each.high for each in intervals), default=1))
    low = clamp(low, 0, 9)
    return Interval(low / 10, max(high, low + 1) / 10)


def _pass_all(standing: Standing, k: int, has_room: bool) -> str:
    """Return pass^k. A condition that stopped short of k rounds gives its own k, if that fits."""
    rounds = standing.figures.rounds
    if has_room and 1 < rounds < k:
        return f"k={rounds}: {percent(standing.figures.all_of(rounds).value, 0)}"
    return percent(standing.pass_all.value if standing.pass_all else None, 0)


def _cost_of_a_pass(standing: Standing) -> str:
    cost = standing.spending.cost_per_pass
    sign = EFFICIENT_SIGN if standing.is_efficient else " "
    return ("–" if cost is None else money(cost)) + sign


def _time(seconds: float | None) -> str:
    return "–" if seconds is None else duration(seconds)
