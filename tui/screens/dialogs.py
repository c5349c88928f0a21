"""Screens over another: a question, the help, and the notice that the terminal is too small."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import ClassVar, NamedTuple

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.geometry import Size
from textual.screen import ModalScreen

from passgrid.tui.keys import Action
from passgrid.tui.lines import Line, wrapped
from passgrid.tui.paragraphs import as_column, labelled, section
from passgrid.tui.widgets.canvas import Canvas
from passgrid.tui.widgets.pager import Pager
from passgrid.tui.widgets.scroller import Chooser

SMALLEST = Size(56, 18)


class Dialog(ModalScreen[None], inherit_bindings=False):
    DEFAULT_CSS = "Dialog { align: center middle; }"


class Option(NamedTuple):
    key: str
    text: str
    act: Callable[[], object]


class _Options(Chooser[Option]):
    def __init__(self, title: str, options: Sequence[Option]) -> None:
        super().__init__()
        self._title = title
        self._options = options

    def heading(self) -> Line:
        return [(self._title, "bold")]

    def note(self) -> Line:
        return [("esc", "bold accent"), (" cancel", "muted")]

    def columns(self, width: int) -> Line:
        return []  # A blank line above the options.

    def items(self) -> Sequence[Option]:
        return self._options

    def draw_item(self, item: Option, width: int) -> list[Line]:
        return [[(f" {item.key}  ", "bold accent"), (item.text, "")]]

    def open(self, item: Option) -> None:
        self.app.pop_screen()
        item.act()

    def on_key(self, event: events.Key) -> None:
        for option in self._options:
            if event.character == option.key:
                event.stop()
                self.open(option)


class Question(Dialog):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss", show=False)]

    def __init__(self, title: str, options: Sequence[Option]) -> None:
        super().__init__()
        self._list = _Options(title, options)
        longest_option = max(len(option.text) for option in options)
        self._list.styles.width = max(len(title) + 20, longest_option + 11)
        self._list.styles.height = len(options) + 4

    def compose(self) -> ComposeResult:
        yield self._list


class Help(Dialog):
    DEFAULT_CSS = "Help Pager { width: 96%; max-width: 150; height: 92%; }"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape,q,question_mark", "dismiss", show=False)
    ]

    def __init__(self, actions: list[Action], figures: dict[str, str]) -> None:
        super().__init__()
        self._actions = actions
        self._figures = figures

    def compose(self) -> ComposeResult:
        # Users know how to move about already, so those keys come last.
        actions = sorted(self._actions, key=lambda action: action.is_movement)
        key_rows = [(_keys_text(action.keys), action.does) for action in actions]
        keys = section("Keys") + labelled(key_rows, "bold accent")
        figures = section("Figures") + labelled(list(self._figures.items()), "bold")
        pager = Pager()
        pager.title = [("Help", "bold")]
        pager.remark = [("esc", "bold accent"), (" close", "muted")]
        if not self._figures:
            pager.load([[as_column(keys)]])
        elif self.app.size.width >= 130:
            pager.load([[as_column(keys), as_column(figures)]])
        else:
            pager.remark.insert(0, ("the keys are below · ", "muted"))
            pager.load([[as_column(figures + keys)]])
        yield pager


def _keys_text(keys: list[str]) -> str:
    """List the keys. A long run, such as the digits, is shown by its ends."""
    if len(keys) < 5:
        return " ".join(keys)
    return f"{keys[0]}–{keys[-1]}"


class _SizeNeeded(Canvas):
    def draw(self, width: int, height: int) -> list[Line]:
        text = f"passgrid needs {SMALLEST.width}×{SMALLEST.height}; this is {width}×{height}."
        lines = wrapped(text, width, "flaky")
        lines += wrapped("The campaign is not affected.", width, "muted")
        return lines


class TooSmall(Dialog):
    DEFAULT_CSS = "TooSmall _SizeNeeded { width: 100%; height: 100%; }"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("q", "app.leave", show=False)]

    def compose(self) -> ComposeResult:
        yield _SizeNeeded()
