"""All of passgrid's apps share themes, the frame timer, help, the palette and a safe exit."""

from __future__ import annotations

import asyncio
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
from textual.widgets import Input

from passgrid.core.base.errors import describe
from passgrid.core.base.text import one_line
from passgrid.tui import keys
from passgrid.tui.keys import key
from passgrid.tui.screens.base import CampaignScreen
from passgrid.tui.screens.dialogs import SMALLEST, HelpScreen, TooSmall
from passgrid.tui.theme import Theme, Themes
from passgrid.tui.widgets.canvas import Canvas

FRAMES_A_SECOND = 30
_MESSAGE_SECONDS = 4
_FOCUS_SECONDS = 0.5  # A dialog gets this long to take the focus.
# Each ASCII text stands in for these characters.
_STAND_INS = {
    "+": "╭╮╰╯┌┐└┘▸",
    "-": "─–−▔╌",
    "_": "▁▂",
    "|": "│▊▎╷",
    "#": "┃█",
    "=": "━‖",
    "'": "˙",
    ".": "·",
    "~": "…±",
    "x": "×✗",
    ">": "→▶▌›",
    "<": "←‹",
    "*": "★",
    "@": "↻",
    "^": "↑",
    "v": "↓▾",
    "o": "●°",
    ":": "░▃▄",
    "!": "▅▆▇",
    "> ": "🔎",  # The palette's icon is two cells wide.
}
_ASCII = {
    ord(character): stand_in
    for stand_in, characters in _STAND_INS.items()
    for character in characters
}


class _AsciiOnly(LineFilter):
    def apply(self, segments: list[Segment], background: Color) -> list[Segment]:
        return [
            Segment(text.translate(_ASCII), style, control) for text, style, control in segments
        ]


class _GuardedStream:
    """This stream notes a failed write and does not raise.

    Textual's writer thread would die of the error, and then block the app.
    """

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
    """The base app offers widgets what `Host` describes, and ticks them on a timer."""

    TITLE = "passgrid"
    COMMAND_PALETTE_BINDING = "ctrl+p"
    BINDINGS: ClassVar[list[BindingType]] = [
        key("t", "next_theme", "Switch to the next theme"),
        key("colon,ctrl+p", "command_palette", "List every action"),
        key("question_mark", "help", "Explain the keys and the figures", "help"),
        key("q", "leave", "Quit", "quit"),
        key("ctrl+c", "interrupt", "Interrupt", priority=True),
    ]
    figures_explained: ClassVar[dict[str, str]] = {}  # The help lists these.

    def __init__(self) -> None:
        self.themes = Themes()
        self.look = self.themes.chosen()
        self.problems = self.themes.problems
        self._ascii_only = _AsciiOnly()
        super().__init__(ansi_color=not self.look.tinted)
        self.animation_level = "none"
        self._message = ""
        self._message_until = 0.0
        self._terminal: _GuardedStream | None = None
        self._terminated = False
        for look in self.themes.all.values():
            self.register_theme(look.for_textual())
        self.theme = self.look.for_textual().name

    @property
    def message(self) -> str:
        if time.monotonic() >= self._message_until:
            return ""
        return self._message

    @property
    def mode(self) -> object:
        return None

    def say(self, text: str) -> None:
        self._message = one_line(text, 500)
        self._message_until = time.monotonic() + _MESSAGE_SECONDS

    def run_guarded(self) -> str | None:
        """Run until the user leaves. Return what went wrong, if anything did, and never raise."""
        stream = sys.__stderr__  # Textual draws on this.
        assert stream is not None
        self._terminal = _GuardedStream(stream)
        sys.__stderr__ = self._terminal  # type: ignore[misc, assignment]
        # Left to its default, SIGTERM would end the process without restoring the terminal.
        takes_sigterm = signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
        if takes_sigterm:
            signal.signal(signal.SIGTERM, self._note_sigterm)
        gc.freeze()  # What is loaded by now stays, so full collections need not stall on it.
        try:
            self.run()
        except Exception as fault:
            return describe(fault)
        finally:
            sys.__stderr__ = stream  # type: ignore[misc]
            if takes_sigterm:
                signal.signal(signal.SIGTERM, signal.SIG_DFL)
        if self._exception:
            return describe(self._exception)
        if self.return_code == 1:
            return "it lost its terminal"
        return None

    def _note_sigterm(self, number: int, frame: object) -> None:
        self._terminated = True

    def _print_error_renderables(self) -> None:
        """Print nothing. Textual's traceback shows every local variable, API keys included."""
        self._exit_renderables.clear()

    def get_line_filters(self) -> Sequence[LineFilter]:
        filters = super().get_line_filters()
        if self.look.ascii:
            return [*filters, self._ascii_only]
        return filters

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        """Yield what the palette lists. Textual parses the titles as markup."""
        for action in keys.available(screen):
            if action.action == "command_palette" or action.is_movement:
                continue
            title = f"{action.does}  ({' '.join(action.keys[:2])})"
            run = partial(self.run_action, action.action, action.node)
            yield SystemCommand(escape(title), "", run)
        for look in self.themes.all.values():
            title = f"Theme: {one_line(look.name)}"
            yield SystemCommand(escape(title), "", partial(self._use_theme, look))

    def on_mount(self) -> None:
        self.set_interval(1 / FRAMES_A_SECOND, self.tick)

    def on_key(self, event: events.Key) -> None:
        self.call_next(self.tick)  # Show the key's effect without waiting for the timer.

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Key) and not event.is_forwarded:
            self._message = ""  # Any key brings the footer back.
            if await self._act_at_once(event.key):
                return
        await super().on_event(event)

    async def _act_at_once(self, key: str) -> bool:
        """Run a key's action before the next key is read. Return whether it has one.

        Textual would hand out a whole burst of keys first. Then the text that is typed or pasted
        after the key that opens a field would be taken for commands, such as `s` and `k`.
        """
        if self.screen.is_modal or isinstance(self.focused, Input):
            return False
        active = self.screen.active_bindings.get(key)
        if active is None or not active.enabled:
            return False
        await self.run_action(active.binding.action, active.node)
        deadline = time.monotonic() + _FOCUS_SECONDS
        while self.screen.is_modal and self.focused is None and time.monotonic() < deadline:
            await asyncio.sleep(0.002)
        self.call_next(self.tick)
        return True

    def tick(self) -> None:
        """Draw a frame."""
        if self._terminated or (self._terminal and self._terminal.lost):
            self.exit()
            return
        if not self.is_running or not self.screen_stack:
            return
        self._check_terminal_size()
        for screen in reversed(self.screen_stack):
            if screen.is_mounted and screen.is_attached:
                if isinstance(screen, CampaignScreen):
                    screen.update()
                for canvas in screen.walk_children(Canvas):
                    canvas.tick()
            if not screen.is_modal:  # It hides the screens below it.
                break

    def _check_terminal_size(self) -> None:
        too_small = self.size.width < SMALLEST.width or self.size.height < SMALLEST.height
        if too_small and not any(isinstance(screen, TooSmall) for screen in self.screen_stack):
            self.push_screen(TooSmall())
        elif not too_small and isinstance(self.screen, TooSmall):
            self.pop_screen()

    def _use_theme(self, look: Theme) -> None:
        self.look = look
        self.ansi_color = not look.tinted
        self.theme = look.for_textual().name
        self.themes.remember(look)
        self.say(f"Theme: {look.name}")

    def action_next_theme(self) -> None:
        looks = list(self.themes.all.values())
        following = (looks.index(self.look) + 1) % len(looks)
        self._use_theme(looks[following])

    def figures(self) -> dict[str, str]:
        return self.figures_explained

    def action_help(self) -> None:
        self.push_screen(HelpScreen(keys.available(self.screen), self.figures()))

    def action_leave(self) -> None:
        self.exit()

    def action_interrupt(self) -> None:
        self.exit()
