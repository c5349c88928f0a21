"""Every widget is a canvas, which draws lines and repaints only those that changed."""

from __future__ import annotations

from typing import NamedTuple, cast

from rich.segment import Segment
from textual import events
from textual.geometry import Region, Size
from textual.strip import Strip
from textual.widget import Widget

from passgrid.core.base.text import printable
from passgrid.core.base.units import points
from passgrid.tui.board import Board
from passgrid.tui.host import CampaignHost, Host
from passgrid.tui.lines import Line, fit, padded, width_of
from passgrid.tui.theme import Theme


class Canvas(Widget):
    """A subclass gives `draw`, and `depends_on` if what it shows changes by itself."""

    ALLOW_SELECT = False

    def __init__(self) -> None:
        super().__init__()
        self._lines: list[Line] = []
        self._drawn_for: object = None
        self._drawn_in: Theme | None = None

    @property
    def host(self) -> Host:
        return cast(Host, self.app)

    @property
    def look(self) -> Theme:
        return self.host.look

    @property
    def board(self) -> Board:
        """Only the apps that show a campaign or a monitor have one."""
        return cast(CampaignHost, self.app).board

    def draw(self, width: int, height: int) -> list[Line]:
        raise NotImplementedError

    def depends_on(self) -> object:
        """Return a value that changes when the widget must be drawn again.

        It need not cover the user's keys and clicks, whose handlers call `repaint`.
        """
        return None

    def points(self, half_width: float) -> str:
        """Return a half-width such as `±2.5`, in characters that the theme allows."""
        text = points(half_width)
        if self.look.ascii:
            return text.replace("±", "+-")
        return text

    def tick(self) -> None:
        """Repaint if anything has changed. The app calls this each frame."""
        if self.depends_on() != self._drawn_for or self.look is not self._drawn_in:
            self.repaint()

    def repaint(self) -> None:
        width, height = self.size
        if not width or not height:
            return
        before = self._lines
        if self.look is not self._drawn_in:
            before = []  # The same lines now have other colours.
        self._drawn_for = self.depends_on()
        self._drawn_in = self.look
        self._lines = padded(self.draw(width, height)[:height], height)
        changed = [
            Region(0, y, width, 1)
            for y, line in enumerate(self._lines)
            if y >= len(before) or line != before[y]
        ]
        if changed:
            self.refresh(*changed)

    def render_line(self, y: int) -> Strip:
        style = self.look.style
        line = self._lines[y] if y < len(self._lines) else []
        # Callers clean what they show. This makes sure that one that forgot can do no harm.
        segments = [
            Segment(printable(text).replace("\n", " "), style(key)) for text, key in _merged(line)
        ]
        return Strip(segments).adjust_cell_length(self.size.width, style(""))

    def on_resize(self, event: events.Resize) -> None:
        self._lines = []
        self.repaint()


def _merged(line: Line) -> Line:
    """Join neighbouring spans that have the same style, since each segment is costly."""
    merged: Line = []
    run_text = ""
    run_key = ""
    for text, key in line:
        if key == run_key:
            run_text += text
        elif text:
            if run_text:
                merged.append((run_text, run_key))
            run_text = text
            run_key = key
    if run_text:
        merged.append((run_text, run_key))
    return merged


class Extent(NamedTuple):
    """This is the part of a panel's contents that is in view, in lines or in items."""

    first: int
    shown: int
    total: int


class Panel(Canvas):
    """A panel is a canvas in a frame, which carries a heading, a note and the scroll position."""

    padding = 1

    @property
    def inner_size(self) -> Size:
        width, height = self.size
        return Size(max(width - 2 - 2 * self.padding, 1), max(height - 2, 1))

    def body(self, width: int, height: int) -> list[Line]:
        raise NotImplementedError

    def heading(self) -> Line:
        """Return what stands at the left of the top edge."""
        return []

    def note(self) -> Line:
        """Return what stands at the right of the top edge, if there is room."""
        return []

    def scrolled(self) -> Extent:
        return Extent(first=0, shown=1, total=1)

    def draw(self, width: int, height: int) -> list[Line]:
        inner_width, inner_height = self.inner_size
        # The body comes first, because the heading and the scroll position may depend on it.
        body = padded(self.body(inner_width, inner_height)[:inner_height], inner_height)
        edge_style, thumb_style = ("accent/60", "accent") if self.has_focus else ("border", "muted")
        gap = " " * self.padding
        left_edge = ("│" + gap, edge_style)
        right_edge = (gap + "│", edge_style)
        thumb = (gap + "┃", thumb_style)
        thumb_rows = self._thumb_rows(inner_height)
        lines = [self._top_edge(width, edge_style)]
        for y, line in enumerate(body):
            right = thumb if y in thumb_rows else right_edge
            lines.append([left_edge, *fit(line, inner_width), right])
        lines.append([(f"╰{'─' * (width - 2)}╯", edge_style)])
        return lines

    def _thumb_rows(self, height: int) -> range:
        """Return the rows of the right edge that show the scroll position."""
        first, shown, total = self.scrolled()
        if total <= shown:
            return range(0)
        size = max(height * shown // total, 1)
        start = round((height - size) * first / (total - shown))
        return range(start, start + size)

    def _top_edge(self, width: int, edge_style: str) -> Line:
        room = width - 4
        heading = _spaced(self.heading())
        note = _spaced(self.note())
        if self.has_focus and not self.look.tinted and len(heading) > 1:
            # The frame's colour alone may not show which pane has the focus.
            heading[1] = (heading[1][0], "bold reverse")
        if width_of(heading) + width_of(note) > room:
            note = []
        if width_of(heading) > room:
            heading = fit(heading, max(room, 0))
        rule = "─" * (room - width_of(heading) - width_of(note))
        return [("╭─", edge_style), *heading, (rule, edge_style), *note, ("─╮", edge_style)]

    def watch_has_focus(self, has_focus: bool) -> None:
        self.repaint()


def _spaced(line: Line) -> Line:
    return [(" ", ""), *line, (" ", "")] if line else []
