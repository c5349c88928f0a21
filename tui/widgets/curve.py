"""The chart of a bisection shows the pass rate by the number of replies played back."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from passgrid.core.records.events import Branches
from passgrid.core.running.bisect import Progress
from passgrid.tui.charts import EIGHTHS
from passgrid.tui.lines import Line, Span, fit
from passgrid.tui.widgets.canvas import Panel

_MARGIN = 9
_WIDEST_COLUMN = 8
_ROWS_BELOW_THE_BARS = 4
_SPINS_A_SECOND = 6


class _Column(NamedTuple):
    """A column stands for one k, or several where there is no room for each."""

    first_k: int
    branches: int
    passes: int
    is_running: bool
    chance: float  # This is the chance that the column's reply doomed the trial.


class Curve(Panel):
    def __init__(self, progress: Callable[[], Progress], known: list[Branches]) -> None:
        """Set up the chart. `known` holds the campaign's own trials of this task."""
        super().__init__()
        self._progress = progress
        self._known = known

    def depends_on(self) -> object:
        progress = self._progress()
        return progress, self._spin() if progress.running else 0

    def heading(self) -> Line:
        return [("Pass rate", "bold"), (" by the replies played back", "muted")]

    def body(self, width: int, height: int) -> list[Line]:
        columns = self._columns(width - _MARGIN)
        size = min((width - _MARGIN) // len(columns), _WIDEST_COLUMN)
        bar = max(size - 1, 1)
        rows = max(height - _ROWS_BELOW_THE_BARS, 1)

        def line(label: str, cell: Callable[[_Column], Span]) -> Line:
            spans = [(label.rjust(_MARGIN - 1) + " ", "muted")]
            for column in columns:
                text, style = cell(column)
                spans += fit([(text, style)], size) if len(text) <= size else [("+" * size, style)]
            return spans

        lines = []
        for row in reversed(range(rows)):
            label = {rows - 1: "100%", 0: "0%"}.get(row, "")
            lines.append(line(label, partial(self._bar, row=row, rows=rows, width=bar)))
        lines.append(_axis(columns, size))
        lines.append(line("passed", lambda column: _number(column, column.passes, "pass")))
        lines.append(
            line("failed", lambda column: _number(column, column.branches - column.passes, "fail"))
        )
        lines.append(line("the step", lambda column: _chance(column, bar)))
        return lines

    def _columns(self, room: int) -> list[_Column]:
        progress = self._progress()
        points = [*self._known, *progress.curve]
        chances = [0.0, *progress.chances[1:]]
        together = math.ceil(len(chances) / max(room, 1))
        columns = []
        for first in range(0, len(chances), together):
            ks = range(first, first + together)
            own = [point for point in points if point.k in ks]
            columns.append(
                _Column(
                    first,
                    branches=sum(point.branches for point in own),
                    passes=sum(point.passes for point in own),
                    is_running=any(k in ks for k in progress.running),
                    chance=sum(chances[first : first + together]),
                )
            )
        return columns

    def _bar(self, column: _Column, row: int, rows: int, width: int) -> Span:
        if column.is_running and row == rows - 1:
            frames = self.look.glyphs["running"]
            return frames[self._spin() % len(frames)], "running"
        if not column.branches:
            return ("·" if row == 0 else ""), "faint"
        if not column.passes:
            return (EIGHTHS[1] * width if row == 0 else ""), "accent"
        eighths = round(8 * (rows * column.passes / column.branches - row))
        return EIGHTHS[min(max(eighths, 0), 8)] * width, "accent"

    def _spin(self) -> int:
        return int(time.monotonic() * _SPINS_A_SECOND)


def _axis(columns: list[_Column], size: int) -> Line:
    every = math.ceil((len(str(columns[-1].first_k)) + 1) / size)
    labels = [str(column.first_k).ljust(every * size) for column in columns[::every]]
    return [("replies".rjust(_MARGIN - 1) + " ", "muted"), ("".join(labels).rstrip(), "")]


def _number(column: _Column, trials: int, style: str) -> Span:
    return (str(trials) if trials else ""), style


def _chance(column: _Column, width: int) -> Span:
    eighths = math.ceil(8 * column.chance) if column.chance > 0.02 else 0
    return EIGHTHS[min(eighths, 8)] * width, "text"
