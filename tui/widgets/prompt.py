"""The line that `/` opens, in place of the footer."""

from __future__ import annotations

from collections.abc import Callable
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.widget import Widget
from textual.widgets import Input, Label


class Prompt(Horizontal):
    """It calls `changed` with the text after each edit, and with "" when it is cancelled."""

    DEFAULT_CSS = """
    Prompt { dock: bottom; height: 1; display: none; background: $surface; }
    Prompt Label { padding: 0 0 0 1; color: $primary; text-style: bold; }
    Prompt Input, Prompt Input:focus { width: 1fr; background: $surface; background-tint: 0%; }
    """
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "cancel", show=False)]

    def __init__(self, hint: str, changed: Callable[[str], None]) -> None:
        super().__init__()
        self._input = Input(placeholder=hint, compact=True, select_on_focus=False, disabled=True)
        self._input.cursor_blink = False
        self._changed = changed
        self._focused_before: Widget | None = None

    def compose(self) -> ComposeResult:
        yield Label("/")
        yield self._input

    def open(self, text: str) -> None:
        self._focused_before = self.screen.focused
        self._show(True)
        self._input.value = text
        self._input.cursor_position = len(text)
        self.screen.set_focus(self._input)

    def on_input_changed(self, event: Input.Changed) -> None:
        if self.display:
            self._changed(event.value)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self._changed(event.value)
        self._close()

    def on_input_blurred(self) -> None:
        if self.screen.focused not in (self._input, None):
            self._show(False)

    def action_cancel(self) -> None:
        self._changed("")
        self._close()

    def _close(self) -> None:
        self.screen.set_focus(self._focused_before)
        self._show(False)

    def _show(self, shown: bool) -> None:
        self.display = shown
        self._input.disabled = not shown  # Or Tab would reach it while it is hidden.
        self.screen.query_one("Footer").display = not shown
