"""What passgrid's apps share: themes, the frame timer, help, the palette and a safe exit."""

from __future__ import annotations

import gc
import signal
import sys
import time
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, ClassVar, TextIO

from rich.segment import Segment
from textual import events
from textual.app import App, SystemCommand
from textual.binding import BindingType
from textual.color import Color
from textual.filter import LineFilter
from textual.markup import escape
from textual.screen import Screen

from passgrid.core.base.errors import describe
from passgrid.core.base.text import one_line
from passgrid.tui import keys
from passgrid.tui.keys import key
from passgrid.tui.screens.dialogs import SMALLEST, Help, TooSmall
from passgrid.tui.theme import Theme, Themes
from passgrid.tui.widgets.canvas import Canvas

FRAMES_A_SECOND = 30
_MESSAGE_SECONDS = 4
_ASCII = str.maketrans(
    {
        **dict.fromkeys("╭╮╰╯┌┐└┘", "+"),
        **dict.fromkeys("─–−▔╌", "-"),
        **dict.fromkeys("▁▂", "_"),
        **dict(zip("│┃━˙·…±×→←↑↓▶‖▌●░█▃▄▅▆▇▊▎", "|#='.~~x><^v>=>o:#::!!!||", strict=True)),
        "◂": "<",
        "🔎": "> ",
    }
)


class _AsciiOnly(LineFilter):
    def apply(self, segments: list[Segment], background: Color) -> list[Segment]:
        return [
            Segment(text.translate(_ASCII), style, control) for text, style, control in segments
        ]


class _Terminal:
    """Textual's writer thread dies on a failed write and then blocks the app. This never fails."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self.lost = False

    def write(self, text: str) -> None:
        try:
            self._stream.write(text)
        except OSError:
            self.lost = True

    def flush(self) -> None:
        try:
            self._stream.flush()
        except OSError:
            self.lost = True

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


class BaseApp(App[Any], inherit_bindings=False):
    TITLE = "passgrid"
    COMMAND_PALETTE_BINDING = "ctrl+p"
    BINDINGS: ClassVar[list[BindingType]] = [
        key("t", "next_theme", "Switch to the next theme"),
        key("colon,ctrl+p", "command_palette", "List every action"),
        key("question_mark", "help", "Explain the keys and the figures", "help"),
        key("q", "leave", "Quit", "quit"),
        key("ctrl+c", "interrupt", "Interrupt", priority=True),
    ]
    figures_explained: ClassVar[dict[str, str]] = {}

    def __init__(self) -> None:
        self.looks = Themes()
        self.look = self.looks.chosen()
        self.problems = self.looks.problems
        self._ascii_only = _AsciiOnly()
        super().__init__(ansi_color=not self.look.tinted)
        self.animation_level = "none"
        self._message, self._message_until = "", 0.0
        self._terminal: _Terminal | None = None
        self._terminated = False
        for look in self.looks.all.values():
            self.register_theme(look.for_textual())
        self.theme = self.look.for_textual().name

    @property
    def message(self) -> str:
        return self._message if time.monotonic() < self._message_until else ""

    @property
    def mode(self) -> object:
        """Differs whenever the set of keys that work does."""
        return None

    def say(self, text: str) -> None:
        self._message, self._message_until = (
            one_line(text, 500),
            time.monotonic() + _MESSAGE_SECONDS,
        )

    def run_guarded(self) -> str | None:
        """Run until the user leaves. What went wrong, if anything did, is returned, not raised."""
        stream = sys.__stderr__
        assert stream is not None
        sys.__stderr__ = self._terminal = _Terminal(stream)  # type: ignore[misc, assignment]
        unhandled = signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
        if unhandled:
            signal.signal(signal.SIGTERM, lambda *_: setattr(self, "_terminated", True))
        gc.freeze()  # What is loaded by now stays, so full collections need not stall on it.
        try:
            self.run()
        except Exception as fault:
            return describe(fault)
        finally:
            sys.__stderr__ = stream  # type: ignore[misc]
            if unhandled:
                signal.signal(signal.SIGTERM, signal.SIG_DFL)
        if self._exception or self.return_code == 1:
            return describe(self._exception) if self._exception else "it lost its terminal"
        return None

    def _print_error_renderables(self) -> None:
        """Textual would print a traceback with every local variable, keys included."""
        self._exit_renderables.clear()

    def get_line_filters(self) -> Sequence[LineFilter]:
        filters = super().get_line_filters()
        return [*filters, self._ascii_only] if self.look.ascii else filters

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        for action in keys.available(screen):
            if action.action != "command_palette" and not action.is_movement:
                run = partial(self.run_action, action.action, action.node)
                yield SystemCommand(
                    escape(f"{action.does}  ({' '.join(action.keys[:2])})"), "", run
                )
        for look in self.looks.all.values():
            yield SystemCommand(
                escape(f"Theme: {one_line(look.name)}"), "", partial(self.use, look)
            )

    def on_mount(self) -> None:
        self.set_interval(1 / FRAMES_A_SECOND, self.tick)

    def on_key(self, event: events.Key) -> None:
        self.call_next(self.tick)

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Key) and not event.is_forwarded:
            self._message = ""
        await super().on_event(event)

    def tick(self) -> None:
        if self._terminated or (self._terminal and self._terminal.lost):
            return self.exit()
        if not self.is_running or not self.screen_stack:
            return
        too_small = self.size.width < SMALLEST[0] or self.size.height < SMALLEST[1]
        if too_small and not any(isinstance(screen, TooSmall) for screen in self.screen_stack):
            self.push_screen(TooSmall())
        elif not too_small and isinstance(self.screen, TooSmall):
            self.pop_screen()
        for screen in reversed(self.screen_stack):
            if screen.is_mounted and screen.is_attached:
                if update := getattr(screen, "update", None):
                    update()
                for canvas in screen.walk_children(Canvas):
                    canvas.tick()
            if not screen.is_modal:
                break

    def use(self, look: Theme) -> None:
        self.look = look
        self.ansi_color = not look.tinted
        self.theme = look.for_textual().name
        self.looks.remember(look)
        self.say(f"Theme: {look.name}")

    def action_next_theme(self) -> None:
        looks = list(self.looks.all.values())
        self.use(looks[(looks.index(self.look) + 1) % len(looks)])

    def action_help(self) -> None:
        self.push_screen(Help(keys.available(self.screen), self.figures_explained))

    def action_leave(self) -> None:
        self.exit()

    def action_interrupt(self) -> None:
        self.exit()
