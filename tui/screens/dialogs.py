"""Screens over another: a question, the help, and the notice that the terminal is too small."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import ClassVar, NamedTuple

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import ModalScreen

from passgrid.tui.keys import Action
from passgrid.tui.lines import Line, wrapped
from passgrid.tui.widgets.canvas import Canvas
from passgrid.tui.widgets.pager import Pager, Paragraph, section
from passgrid.tui.widgets.scroller import Chooser

SMALLEST = (56, 18)
FIGURES = {
    "Pass rate": "How often a trial passes. Every task weighs the same.",
    "Interval": "The true rate lies in here, however often you look and whenever you stop.",
    "All of k": "The chance that a task passes k times out of k, also called pass^k.",
    "Any of k": "The chance that it passes at least once in k tries, also called pass@k.",
    "Similar tasks": "The rate to expect on new tasks like these. Only more tasks narrow it.",
    "Row's bar": "One task's rate as a dot, inside its own interval, from 0% to 100%.",
    "Flaky": "A task that has both passed and failed. No failure so far is not proof of none.",
    "Flip": "A task's verdict changing from one attempt to the next.",
    "Suspect": "The first step at which a failure left what passing trials do. It is no proof.",
    "No verdict": "Something else broke. It is retried; if it stays, it widens the interval.",
    "Figures wait": "Trials count in starting order, so slow failures cannot flatter the rate.",
    "Target": "The dotted rules: it stops once the interval fits between them.",
    "Gate": "Passes when the whole interval is above it, and fails when all of it is below.",
    "To go": "A forecast from the spread, pace and prices so far. It steers no figure.",
}


class Dialog(ModalScreen[None], inherit_bindings=False):
    DEFAULT_CSS = "Dialog { align: center middle; }"


class Option(NamedTuple):
    key: str
    text: str
    chosen: Callable[[], object]


class _Options(Chooser[Option]):
    def __init__(self, title: str, options: Sequence[Option]) -> None:
        super().__init__()
        self._title, self._options = title, options

    def heading(self) -> Line:
        return [(self._title, "bold")]

    def note(self) -> Line:
        return [("esc", "bold accent"), (" cancel", "muted")]

    def columns(self, width: int) -> Line:
        return []

    def items(self) -> Sequence[Option]:
        return self._options

    def draw_item(self, item: Option, width: int) -> list[Line]:
        return [[(f" {item.key}  ", "bold accent"), (item.text, "")]]

    def open(self, item: Option) -> None:
        self.app.pop_screen()
        item.chosen()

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
        self._list.styles.width = max(len(title) + 20, *(len(each.text) + 11 for each in options))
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
        self._actions, self._figures = actions, figures

    def compose(self) -> ComposeResult:
        # Moving about is what users know already, so those keys come last.
        ranked = sorted(self._actions, key=lambda action: action.is_movement)
        keys = _table(
            "Keys", [(_keys_text(action.keys), action.does) for action in ranked], "bold accent"
        )
        figures = _table("Figures", list(self._figures.items()), "bold") if self._figures else []
        pager = Pager()
        pager.title, pager.remark = (
            [("Help", "bold")],
            [("esc", "bold accent"), (" close", "muted")],
        )
        wide = self.app.size.width >= 130 and figures
        if figures and not wide:
            pager.remark[:0] = [("the keys are below · ", "muted")]
        pager.load([[keys[1:], figures[1:]]] if wide else [[(figures + keys)[1:]]])
        yield pager


def _keys_text(keys: list[str]) -> str:
    return " ".join(keys) if len(keys) < 5 else f"{keys[0]}–{keys[-1]}"


def _table(title: str, rows: list[tuple[str, str]], style: str) -> list[Paragraph]:
    width = max(len(name) for name, _ in rows)
    return section(title) + [
        Paragraph(text, "", [(f"  {name:<{width}}  ", style)]) for name, text in rows
    ]


class _SizeNeeded(Canvas):
    def draw(self, width: int, height: int) -> list[Line]:
        text = f"passgrid needs {SMALLEST[0]}×{SMALLEST[1]}; this is {width}×{height}."
        return wrapped(text, width, "flaky") + wrapped(
            "The campaign is not affected.", width, "muted"
        )


class TooSmall(Dialog):
    DEFAULT_CSS = "TooSmall _SizeNeeded { width: 100%; height: 100%; }"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("q", "app.leave", show=False)]

    def compose(self) -> ComposeResult:
        yield _SizeNeeded()
