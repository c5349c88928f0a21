"""The base of every widget: it draws lines, and only the ones that changed are repainted."""

from __future__ import annotations

from typing import TYPE_CHECKING, cast

from rich.segment import Segment
from textual import events
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from passgrid.core.base.text import printable
from passgrid.core.base.units import points
from passgrid.tui.lines import Line, fit, width_of
from passgrid.tui.theme import Theme

if TYPE_CHECKING:
    from passgrid.tui.app import CampaignApp
    from passgrid.tui.base_app import BaseApp
    from passgrid.tui.board import Board


class Canvas(Widget):
    ALLOW_SELECT = False

    def __init__(self, *, id: str | None = None) -> None:
        super().__init__(id=id)
        self._lines: list[Line] = []
        self._drawn_for: object = None
        self._drawn_in: Theme | None = None

    @property
    def look(self) -> Theme:
        return cast("BaseApp", self.app).look

    @property
    def board(self) -> Board:
        return cast("CampaignApp", self.app).board

    def draw(self, width: int, height: int) -> list[Line]:
        raise NotImplementedError

    def depends_on(self) -> object:
        """A value that differs whenever `draw` would, short of the user acting."""
        return None

    def points(self, half_width: float) -> str:
        return points(half_width).replace("±", "+-" if self.look.ascii else "±")

    def tick(self) -> None:
        if (self.depends_on(), self.look) != (self._drawn_for, self._drawn_in):
            self.repaint()

    def repaint(self) -> None:
        width, height = self.size
        if not width or not height:
            return
        before = self._lines if self.look is self._drawn_in else []
        self._drawn_for, self._drawn_in = self.depends_on(), self.look
        lines = self.draw(width, height)[:height]
        self._lines = lines + [[]] * (height - len(lines))
        changed = [y for y, line in enumerate(self._lines) if y >= len(before) or line != before[y]]
        if changed:
            self.refresh(*(Region(0, y, width, 1) for y in changed))

    def render_line(self, y: int) -> Strip:
        style, width = self.look.style, self.size.width
        runs: list[list[str]] = []
        for text, key in self._lines[y] if y < len(self._lines) else ():
            if runs and runs[-1][1] == key:
                runs[-1][0] += text
            elif text:
                runs.append([text, key])
        # Callers clean what they show. This makes sure that one that forgot can do no harm.
        segments = [Segment(printable(text).replace("\n", " "), style(key)) for text, key in runs]
        return Strip(segments).adjust_cell_length(width, style(""))

    def on_resize(self, event: events.Resize) -> None:
        self._lines = []
        self.repaint()


class Panel(Canvas):
    """A canvas in a frame, which carries a title, a note and the scroll position."""

    padding = 1

    @property
    def inner_size(self) -> tuple[int, int]:
        return max(self.size.width - 2 - 2 * self.padding, 1), max(self.size.height - 2, 1)

    def body(self, width: int, height: int) -> list[Line]:
        raise NotImplementedError

    def heading(self) -> Line:
        return []

    def note(self) -> Line:
        return []

    def scrolled(self) -> tuple[int, int, int]:
        """The first line shown, how many are shown, and how many there are."""
        return 0, 1, 1

    def draw(self, width: int, height: int) -> list[Line]:
        inner_width, inner_height = self.inner_size
        body = self.body(inner_width, inner_height)[:inner_height]
        body += [[]] * (inner_height - len(body))
        edge, gap = "accent/60" if self.has_focus else "border", " " * self.padding
        first, shown, total = self.scrolled()
        thumb = range(0)
        if total > shown:
            size = max(inner_height * shown // total, 1)
            start = round((inner_height - size) * first / (total - shown))
            thumb = range(start, start + size)
        sides = [
            [
                ("│" + gap, edge),
                *fit(line, inner_width),
                (gap + "┃", "accent" if self.has_focus else "muted")
                if y in thumb
                else (gap + "│", edge),
            ]
            for y, line in enumerate(body)
        ]
        return [self._top(width, edge), *sides, [(f"╰{'─' * (width - 2)}╯", edge)]]

    def _top(self, width: int, edge: str) -> Line:
        title, note = (
            [(" ", ""), *part, (" ", "")] if part else [] for part in (self.heading(), self.note())
        )
        if width_of(title) + width_of(note) > width - 4:
            note = []
        title = fit(title, min(width_of(title), max(width - 4, 0)))
        rest = "─" * (width - 4 - width_of(title) - width_of(note))
        return [("╭─", edge), *title, (rest, edge), *note, ("─╮", edge)]

    def watch_has_focus(self, has_focus: bool) -> None:
        self.repaint()
