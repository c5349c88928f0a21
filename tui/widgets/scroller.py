"""Panels that are moved through with the keys and the mouse."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import ClassVar, Generic, TypeVar

from textual import events
from textual.binding import BindingType

from passgrid.tui.keys import key
from passgrid.tui.lines import Line, fit, on
from passgrid.tui.widgets.canvas import Panel

Item = TypeVar("Item")
FAR = 10**9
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

    def __init__(self, *, id: str | None = None) -> None:
        super().__init__(id=id)
        self.top = 0

    def move(self, lines: int) -> None:
        raise NotImplementedError

    def action_move(self, lines: int) -> None:
        self.move(lines)
        self.repaint()

    def action_page(self, direction: int) -> None:
        self.action_move(direction * max(self.scrolled()[1] - 1, 1))

    def show(self, line: int | None, shown: int, total: int) -> None:
        """Scroll as little as it takes to have `line` in view."""
        if line is not None:
            self.top = min(max(self.top, line - shown + 1), line)
        self.top = max(min(self.top, total - shown), 0)

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        self.action_move(_WHEEL_LINES)

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        self.action_move(-_WHEEL_LINES)


class Chooser(Scroller, Generic[Item]):
    """A list with a cursor that stays on its item while the list changes."""

    BINDINGS: ClassVar[list[BindingType]] = [key("enter", "open", "Open it", "open")]
    lines_an_item = 1
    padding = 0

    def __init__(self, *, id: str | None = None) -> None:
        super().__init__(id=id)
        self._items: Sequence[Item] = ()
        self._index = 0
        self._moved = False

    def items(self) -> Sequence[Item]:
        raise NotImplementedError

    def draw_item(self, item: Item, width: int) -> list[Line]:
        raise NotImplementedError

    def open(self, item: Item) -> None:
        raise NotImplementedError

    def identity(self, item: Item) -> Hashable:
        return item

    def columns(self, width: int) -> Line | None:
        return None

    def when_empty(self, width: int) -> list[Line]:
        return []

    @property
    def chosen(self) -> Item | None:
        return self._items[self._index] if self._items else None

    def choose(self, index: int) -> None:
        self._index, self._moved = max(min(index, len(self._items) - 1), 0), True

    def move(self, lines: int) -> None:
        self.choose(self._index + lines)

    def action_open(self) -> None:
        if (item := self.chosen) is not None:
            self.open(item)

    def scrolled(self) -> tuple[int, int, int]:
        width, height = self.inner_size
        room = (height - (self.columns(width) is not None)) // self.lines_an_item
        return self.top, max(room, 1), len(self._items)

    def body(self, width: int, height: int) -> list[Line]:
        self._follow(self.items())
        _, shown, total = self.scrolled()
        self.show(self._index, shown, total)
        if not total:
            return [[(" ", ""), *line] for line in self.when_empty(width - 2)]
        columns = self.columns(width - 2)
        lines: list[Line] = [] if columns is None else [[(" ", ""), *columns]]
        for index in range(self.top, min(self.top + shown, total)):
            here = self.has_focus and index == self._index
            for line in self.draw_item(self._items[index], width - 2):
                marked = fit([("▌" if here else " ", "accent"), *fit(line, width - 2)], width)
                lines.append(on(marked, "accent/16") if here else marked)
        return lines

    def on_click(self, event: events.Click) -> None:
        row = event.y - 1 - (self.columns(self.inner_size[0]) is not None)
        index = self.top + row // self.lines_an_item
        if row >= 0 and index < len(self._items):
            self.choose(index)
            self.repaint()
            if event.chain > 1:
                self.action_open()

    def on_blur(self) -> None:
        if self.screen.is_current and self.screen.focused not in (self, None):
            self._index, self._moved = 0, False

    def _follow(self, items: Sequence[Item]) -> None:
        before, self._items = self.chosen, items
        index = min(self._index, max(len(items) - 1, 0))
        if before is not None and self._moved:
            wanted = self.identity(before)
            index = next(
                (i for i, item in enumerate(items) if self.identity(item) == wanted), index
            )
            self.top += index - self._index
        self._index = index
