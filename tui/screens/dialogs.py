"""These screens lie over another: questions, the help, and the notice of a small terminal."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import ClassVar, NamedTuple

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container
from textual.geometry import Size
from textual.screen import ModalScreen
from textual.widgets import Input

from passgrid.core.base.errors import PassgridError
from passgrid.core.base.text import one_line
from passgrid.tui.keys import Action
from passgrid.tui.lines import Line, wrapped
from passgrid.tui.paragraphs import PagerDocument, as_column, labelled, section
from passgrid.tui.widgets.canvas import Canvas, Panel
from passgrid.tui.widgets.pager import Pager
from passgrid.tui.widgets.scroller import Chooser

SMALLEST = Size(56, 18)
_ENTRY_WIDTH = 72


class Dialog(ModalScreen[None], inherit_bindings=False):
    DEFAULT_CSS = "Dialog { align: center middle; }"


class DialogOption(NamedTuple):
    key: str
    text: str
    act: Callable[[], object]


class _Options(Chooser[DialogOption]):
    def __init__(self, title: str, options: Sequence[DialogOption], titles: str) -> None:
        super().__init__()
        self._title = title
        self._titles = titles
        self._options = options

    def heading(self) -> Line:
        return [(self._title, "bold")]

    def note(self) -> Line:
        return [("esc", "bold accent"), (" cancel", "muted")]

    def columns(self, width: int) -> Line:
        return [(f"    {self._titles}", "muted")]

    def items(self) -> Sequence[DialogOption]:
        return self._options

    def draw_item(self, item: DialogOption, width: int) -> list[Line]:
        return [[(f" {item.key}  ", "bold accent"), (item.text, "")]]

    def open(self, item: DialogOption) -> None:
        self.app.pop_screen()
        item.act()

    def on_key(self, event: events.Key) -> None:
        for option in self._options:
            if event.character == option.key:
                event.stop()
                self.open(option)


class Question(Dialog):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss", show=False)]

    def __init__(self, title: str, options: Sequence[DialogOption], titles: str = "") -> None:
        """Set up the question. `titles` heads options whose texts are the rows of a table."""
        super().__init__()
        self._list = _Options(title, options, titles)
        longest_option = max(len(titles), *(len(option.text) for option in options))
        self._list.styles.width = max(len(title) + 20, longest_option + 9)
        self._list.styles.max_width = "100%"
        self._list.styles.height = len(options) + 4

    def compose(self) -> ComposeResult:
        yield self._list


class _Caption(Panel):
    def __init__(self, title: str, remark: str) -> None:
        super().__init__()
        self._title = title
        self._remark = remark
        self.problem = ""

    def heading(self) -> Line:
        return [(self._title, "bold")]

    def note(self) -> Line:
        return [("esc", "bold accent"), (" cancel", "muted")]

    def body(self, width: int, height: int) -> list[Line]:
        below = wrapped(self.problem or self._remark, width, "fail" if self.problem else "muted")
        return [[], *below]  # The field covers the first line.


class InputDialog(Dialog):
    """This dialog asks for text. If `act` raises `PassgridError`, it stays open and says why."""

    DEFAULT_CSS = """
    InputDialog Container { max-width: 100%; }
    InputDialog _Caption { width: 100%; height: 100%; }
    InputDialog Input, InputDialog Input:focus {
        position: absolute; offset: 2 1; width: 100%; margin-right: 4;
        background: $surface; background-tint: 0%;
    }
    """
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss", show=False)]

    def __init__(
        self, title: str, hint: str, act: Callable[[str], object], text: str = "", remark: str = ""
    ) -> None:
        super().__init__()
        self._caption = _Caption(title, remark)
        self._input = Input(text, placeholder=hint, compact=True)
        self._input.cursor_blink = False
        self._act = act
        self._remark = remark

    def compose(self) -> ComposeResult:
        box = Container(self._caption, self._input)
        remark_rows = wrapped(self._remark, min(self.app.size.width, _ENTRY_WIDTH) - 4)
        box.styles.width = _ENTRY_WIDTH
        box.styles.height = 3 + max(len(remark_rows), 2)
        yield box

    def on_input_submitted(self, event: Input.Submitted) -> None:
        try:
            if event.value.strip():
                self._act(event.value.strip())
        except PassgridError as error:
            self._caption.problem = one_line(str(error))
            self._caption.repaint()
        else:
            self.dismiss()


class HelpScreen(Dialog):
    DEFAULT_CSS = "HelpScreen Pager { width: 96%; max-width: 150; height: 92%; }"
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
            pager.load(PagerDocument.plain(as_column(keys)))
        elif self.app.size.width >= 130:
            pager.load(PagerDocument.plain(as_column(keys), as_column(figures)))
        else:
            pager.remark.insert(0, ("the figures are below · ", "muted"))
            pager.load(PagerDocument.plain(as_column(keys + figures)))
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
