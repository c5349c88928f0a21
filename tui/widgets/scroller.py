"""The user moves through these panels with the keys and the mouse."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import ClassVar, Generic, TypeVar

from textual import events
from textual.binding import BindingType

from passgrid.core.base.units import clamp
from passgrid.tui.keys import key
from passgrid.tui.lines import Line, fit, on
from passgrid.tui.widgets.canvas import Extent, Panel

Item = TypeVar("Item")
FAR = 10**9  # A move this far always reaches the end.
CURSOR_BACKGROUND = "accent/16"
_WHEEL_LINES = 3


class Scroller(Panel, can_focus=True):
    BINDINGS: ClassVar[list[BindingType]] = [
        key("up,k", "move(-1)", "Up"),
        key("down,j", "move(1)", "Down"),
        key("pageup", "page(-1)", "Up a page"),
        key("pagedown", "page(1)", "Down a page"),
        key("home", f"move({-FAR})", "To the top"),
        key("end,G", f"move({FAR})", "To the bottom"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.top = 0  # This is the first line or item in view.

    def move(self, lines: int) -> None:
        raise NotImplementedError

    def action_move(self, lines: int) -> None:
        self.move(lines)
        self.repaint()

    def action_page(self, direction: int) -> None:
        page = max(self.scrolled().shown - 1, 1)
        self.action_move(direction * page)

    def keep_in_view(self, line: int | None, shown: int, total: int) -> None:
        """Scroll as little as it takes to have `line` in view, and never beyond the ends."""
        if line is not None:
            self.top = min(max(self.top, line - shown + 1), line)
        self.top = clamp(self.top, 0, total - shown)

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        self.action_move(_WHEEL_LINES)

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        self.action_move(-_WHEEL_LINES)


class Chooser(Scroller, Generic[Item]):
    """A chooser is a list. Once moved, its cursor stays on its item while the list changes."""

    BINDINGS: ClassVar[list[BindingType]] = [key("enter", "open", "Open it", "open")]
    lines_an_item = 1
    padding = 0

    def __init__(self) -> None:
        super().__init__()
        self._items: Sequence[Item] = ()
        self._index = 0
        self._moved = False

    def items(self) -> Sequence[Item]:
        """Return the items as they are now. Each repaint calls this before `draw_item`."""
        raise NotImplementedError

    def draw_item(self, item: Item, width: int) -> list[Line]:
        raise NotImplementedError

    def open(self, item: Item) -> None:
        raise NotImplementedError

    def identity(self, item: Item) -> Hashable:
        """Return what the cursor knows an item by, in a later list."""
        return item

    def columns(self, width: int) -> Line | None:
        """Return a line of column titles, if the list has one."""
        return None

    def when_empty(self, width: int) -> list[Line]:
        return []

    @property
    def chosen(self) -> Item | None:
        return self._items[self._index] if self._items else None

    def choose(self, index: int) -> None:
        self._index = clamp(index, 0, len(self._items) - 1)
        self._moved = True

    def move(self, lines: int) -> None:
        self.choose(self._index + lines)

    def action_open(self) -> None:
        if self.chosen is not None:
            self.open(self.chosen)

    def scrolled(self) -> Extent:
        room = self.inner_size.height - self._title_lines()
        shown = max(room // self.lines_an_item, 1)
        return Extent(self.top, shown, len(self._items))

    def body(self, width: int, height: int) -> list[Line]:
        self._replace_items(self.items())
        _, shown, total = self.scrolled()
        self.keep_in_view(self._index, shown, total)
        item_width = width - 2  # The cursor's mark is on the left, and a space on the right.
        if not total:
            return [[(" ", ""), *line] for line in self.when_empty(item_width)]
        lines: list[Line] = []
        titles = self.columns(item_width)
        if titles is not None:
            lines.append([(" ", ""), *titles])
        for index in range(self.top, min(self.top + shown, total)):
            has_cursor = self.has_focus and index == self._index
            mark = "▌" if has_cursor else " "
            for item_line in self.draw_item(self._items[index], item_width):
                line = fit([(mark, "accent"), *fit(item_line, item_width)], width)
                if has_cursor:
                    line = on(line, CURSOR_BACKGROUND)
                lines.append(line)
        return lines

    def on_click(self, event: events.Click) -> None:
        row = event.y - 1 - self._title_lines()  # The frame takes the first line.
        index = self.top + row // self.lines_an_item
        if row >= 0 and index < len(self._items):
            self.choose(index)
            self.repaint()
            if event.chain > 1:
                self.action_open()

    def on_blur(self) -> None:
        """Go back to the top when another pane takes the focus, but not when a screen opens."""
        if self.screen.is_current and self.screen.focused not in (self, None):
            self._index = 0
            self._moved = False

    def _title_lines(self) -> int:
        return 0 if self.columns(self.inner_size.width) is None else 1

    def _replace_items(self, items: Sequence[Item]) -> None:
        """Take a new list, in which the chosen item keeps the cursor and its place on screen."""
        chosen = self.chosen
        self._items = items
        index = clamp(self._index, 0, len(items) - 1)
        if chosen is not None and self._moved:
            wanted = self.identity(chosen)
            for position, item in enumerate(items):
                if self.identity(item) == wanted:
                    index = position
                    break
            self.top += index - self._index
        self._index = index
