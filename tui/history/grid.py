"""Draw the suite's figures and the grid in one panel, so that a campaign is one column of both."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import ClassVar

from textual import events
from textual.binding import BindingType

from passgrid.core.analysis.history.report import score_of
from passgrid.core.analysis.history.summary import Summary
from passgrid.core.analysis.history.trend import Estimate
from passgrid.core.base.text import count, one_line
from passgrid.core.base.units import clamp, duration, money, percent, short_span
from passgrid.tui.charts import EIGHTHS, Scale, band_cell
from passgrid.tui.history.view import Heading, View
from passgrid.tui.keys import key
from passgrid.tui.lines import Line, Span, clip, fit, on, spread
from passgrid.tui.widgets.canvas import Extent
from passgrid.tui.widgets.scroller import CURSOR_BACKGROUND, FAR, Scroller

COLOURS = {"broke": "fail", "fixed": "pass", "flaky": "flaky", "never": "fail", "steady": "pass"}
_NARROWEST, _WIDEST = 5, 14  # A column's width includes the gap on its left.
_SCORE_WIDTH = 16
_WIDE = 110  # From this width on, a row ends with its score.
_LEAST_SPAN = 0.1  # A chart covers at least this much, so that noise does not fill it.


class HistoryGrid(Scroller):
    BINDINGS: ClassVar[list[BindingType]] = [
        key("left,h", "sideways(-1)", "To the campaign before"),
        key("right,l", "sideways(1)", "To the campaign after"),
        key("circumflex_accent,0", f"sideways({-FAR})", "To the first campaign"),
        key("dollar_sign", f"sideways({FAR})", "To the latest campaign"),
    ]

    def __init__(self, view: View) -> None:
        super().__init__()
        self._view = view
        self._columns = range(0)  # These campaigns are in sight.
        self._left = FAR
        self._name_width = self._column_width = self._head_lines = 1

    def depends_on(self) -> object:
        return self._view.history, self._view.query, self._view.marked

    def heading(self) -> Line:
        trend = self._view.history.trend
        line: Line = [("History", "bold")]
        if self._view.query:
            line.append((f" /{one_line(self._view.query, 30)}", "accent"))
        return [*line, (f"  the figures are of {count(trend.tasks, 'shared task')}", "muted")]

    def note(self) -> Line:
        earlier, later = self._columns.start, len(self._view.history.campaigns) - self._columns.stop
        parts = [f"‹ {earlier:,} earlier"] * bool(earlier) + [f"{later:,} later ›"] * bool(later)
        return [("  ".join(parts), "accent")] if parts else []

    def scrolled(self) -> Extent:
        shown = max(self.inner_size.height - self._head_lines, 1)
        return Extent(self.top, shown, len(self._view.entries))

    def move(self, lines: int) -> None:
        self._view.move(lines)

    def action_sideways(self, columns: int) -> None:
        view = self._view
        view.column = clamp(view.column + columns, 0, len(view.history.campaigns) - 1)
        self.repaint()

    async def on_click(self, event: events.Click) -> None:
        view = self._view
        index = (event.x - 1 - self.padding - self._name_width) // self._column_width
        if 0 <= index < len(self._columns):
            view.column = self._columns[index]
        if (line := event.y - 1 - self._head_lines) >= 0:
            view.move(self.top + line - view.cursor)
        self.repaint()
        if event.chain > 1:
            await self.run_action("screen.open")

    def body(self, width: int, height: int) -> list[Line]:
        view = self._view
        self._lay_out(width)
        lines = [*self._figures(height), *self._titles()]
        self._head_lines = len(lines)
        _, shown, total = self.scrolled()
        self.keep_in_view(view.cursor - 1, shown, total)  # A first task keeps its heading in view.
        self.keep_in_view(view.cursor, shown, total)
        for index, entry in enumerate(view.entries[self.top : self.top + shown], self.top):
            if isinstance(entry, Heading):
                style = f"bold {COLOURS.get(entry.status, 'muted')}"
                lines.append([(one_line(entry.title), style), (f"  {entry.tasks:,}", "muted")])
            else:
                lines.append(self._task_line(entry, width, index == view.cursor))
        return lines if view.entries else [*lines, [("No task matches.", "muted")]]

    def _lay_out(self, width: int) -> None:
        view = self._view
        campaigns = len(view.history.campaigns)
        self._name_width = clamp(view.names.longest + 3, 14, width // 4)
        room = width - self._name_width - (_SCORE_WIDTH if width >= _WIDE else 0)
        self._column_width = clamp(room // campaigns, _NARROWEST, _WIDEST)
        shown = clamp(room // self._column_width, 1, campaigns)
        self._left = clamp(self._left, view.column - shown + 1, view.column)
        self._left = clamp(self._left, 0, campaigns - shown)
        self._columns = range(self._left, self._left + shown)

    def _line(self, label: Line, cell_of: Callable[[int], Span], row: int | None = None) -> Line:
        """Put a cell in each column. The gap before it marks a new grader, or the task's change."""
        history = self._view.history
        changes = (
            {each.column: each.status for each in history.judged[row].changes}
            if row is not None
            else {}
        )
        line = fit(label, self._name_width)
        for column in self._columns:
            gap: Span = ("│", "flaky") if column in history.new_graders else (" ", "")
            if column in changes:
                gap = ("▶", f"bold {COLOURS[changes[column]]}")
            text, style = cell_of(column)
            line += [
                gap,
                (clip(text.center(self._column_width - 1), self._column_width - 1), style),
            ]
        return line

    def _figures(self, height: int) -> list[Line]:
        trend = self._view.history.trend
        rates = [point.rate for point in trend.points]
        lines = self._chart(rates, clamp((height - 4) // 4, 0, 8))
        lines.append(self._estimates("pass rate", rates, "bold"))
        if trend.k > 1:
            repeats = [point.all_of_k for point in trend.points]
            lines += self._chart(repeats, clamp((height - 18) // 5, 0, 5))
            lines.append(self._estimates(f"all of {trend.k}", repeats, ""))
        lines += self._amounts("cost a trial", [point.cost for point in trend.points], money)
        lines += self._amounts("time a trial", [each.seconds for each in trend.points], duration)
        return lines

    def _chart(self, estimates: Sequence[Estimate], rows: int) -> list[Line]:
        """Draw each rate inside its interval, on a scale that spans only what they cover."""
        known = [each.interval for each in estimates if each.value is not None]
        if rows < 2 or not known:
            return []
        top = max(math.ceil(20 * max(each.high for each in known)) / 20, _LEAST_SPAN)
        bottom = min(math.floor(20 * min(each.low for each in known)) / 20, top - _LEAST_SPAN)
        scale = Scale(bottom, top, rows)
        labels = scale.labels()
        lines = []
        for row in reversed(range(rows)):

            def cell_of(column: int, row: int = row) -> Span:
                value, (low, high) = estimates[column]
                if value is None:
                    return "", ""
                low, rate, high = (scale.level(each) - row for each in (low, value, high))
                glyph, style = band_cell(low, rate, high, None, self.look.tinted, row == rows - 1)
                return glyph * (self._column_width - 1), style

            label = spread([], [labels.get(row, ("", ""))], self._name_width)
            lines.append(self._line(label, cell_of))
        return lines

    def _estimates(self, label: str, estimates: Sequence[Estimate], style: str) -> Line:
        texts = [f"{percent(value, 0)} {short_span(interval)}" for value, interval in estimates]
        has_room = max(map(len, texts)) + 1 < self._column_width

        def cell_of(column: int) -> Span:
            if estimates[column].value is None:
                return "·", "faint"
            return texts[column] if has_room else texts[column].split()[0], style

        return self._line([(label, "muted")], cell_of)

    def _amounts(
        self, label: str, amounts: Sequence[float | None], written: Callable[[float], str]
    ) -> list[Line]:
        """Draw each amount as a bar from zero, with its figure where there is room."""
        most = max((amount or 0 for amount in amounts), default=0)
        if not most:
            return []
        texts = ["" if amount is None else written(amount) for amount in amounts]
        longest = max(map(len, texts))
        if longest >= self._column_width:
            label = f"{label.split()[0]}, to {written(most)}"

        def cell_of(column: int) -> Span:
            if (amount := amounts[column]) is None:
                return "·", "faint"
            bar = EIGHTHS[max(round(7 * amount / most), 1)]
            if longest >= self._column_width:
                return bar * (self._column_width - 1), "accent/45"
            if longest + 2 >= self._column_width:
                return texts[column], "muted"
            return f"{bar} {texts[column]:<{longest}}", "muted"

        return [self._line([(label, "muted")], cell_of)]

    def _titles(self) -> list[Line]:
        """Head each column with its commit. Labels take turns on two lines, for twice the room."""
        view = self._view
        campaigns = view.history.campaigns
        marked = view.marked_column

        def title_of(column: int) -> Span:
            campaign = campaigns[column]
            text = _short_title(campaign, self._column_width - 1)
            style = {"running": "running", "done": ""}.get(campaign.standing, "muted")
            if column in (view.column, marked):
                style = "bold reverse accent" if column == view.column else "bold reverse flaky"
            return text, style

        lines = []
        if any(campaigns[column].revision.label for column in self._columns):
            for parity in (0, 1):
                columns = self._columns[parity::2]
                line: Line = [(" " * (self._name_width + parity * self._column_width), "")]
                for column in columns:
                    label = one_line(campaigns[column].revision.label or "")
                    style = "bold accent" if column == view.column else "muted"
                    line += [
                        ("╷" if label else " ", "faint"),
                        (clip(label, 2 * self._column_width - 2) + " ", style),
                    ]
                lines.append(line)
        return [*lines, self._line([], title_of)]

    def _task_line(self, row: int, width: int, has_cursor: bool) -> Line:
        view = self._view
        history = view.history

        def cell_of(column: int) -> Span:
            passes, verdicts = history.passes.item(row, column), history.verdicts.item(row, column)
            text, style = self.look.glyphs["pending"], "faint"
            if verdicts:
                text, style = percent(passes / verdicts, 0), _shade(passes / verdicts)
            elif history.errors[row, column]:
                text, style = self.look.glyphs["error"], "bold error on error/24"
            if has_cursor and column == view.column:
                style = "bold reverse accent"
            return text, style

        mark: Span = ("▌", "accent") if has_cursor else (" ", "")
        sign: Span = ("Q", "muted") if row in history.quarantined else (" ", "")
        name = view.names.at(row, self._name_width - 3), "muted" if row in history.retired else ""
        label = [mark, name, (" ", ""), sign]
        line = self._line(on(label, CURSOR_BACKGROUND) if has_cursor else label, cell_of, row)
        if width >= _WIDE:
            line.append((f"  {score_of(history, row)}", "muted"))
        return line


def _short_title(campaign: Summary, room: int) -> str:
    """Keep the start of a commit or an id, and the end of a file's name, which may be a date."""
    if campaign.is_running:
        return "live"
    if campaign.revision.dirty:
        return f"{campaign.title[:-1][: room - 1]}+"
    is_a_file = campaign.places[0].part is not None and not campaign.revision.commit
    return campaign.title[-room:] if is_a_file else campaign.title[:room]


def _shade(rate: float) -> str:
    """Return a cell's style. The lower the rate, the more it stands out."""
    if rate == 1:
        return "pass/70 on pass/11"
    if rate >= 0.5:
        return f"flaky on flaky/{round(14 + 20 * (1 - rate))}"
    return f"bold fail on fail/{round(36 - 36 * rate)}"
