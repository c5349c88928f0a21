"""This module hands text or the terminal to other programs, such as the user's pager."""

from __future__ import annotations

import contextlib
import os
import shutil
import subprocess
import sys
import termios
from collections.abc import Iterator
from typing import Any

from textual.app import App, SuspendNotSupported

_TERMINAL = 2  # The screen is drawn on standard error, since standard output may be a file.


def page(app: App[Any], text: str) -> str:
    """Show `text` in `$PAGER`, as git would. Return what went wrong, or ""."""
    command = os.environ.get("PAGER") or "less"
    try:
        with app.suspend(), _without_signal_keys():
            done = subprocess.run(
                command,
                shell=True,
                input=f"{text}\n".encode(),
                stdout=_TERMINAL,
                stderr=_TERMINAL,
                check=False,
            )
    except SuspendNotSupported:
        return "This terminal cannot be handed to a pager."
    if done.returncode:
        return f"The pager `{command}` ended with {done.returncode}. Set PAGER to another."
    return ""


def hand_over(app: App[Any], command: list[str]) -> str:
    """Let another of passgrid's screens have the terminal. Return what went wrong, or ""."""
    try:
        with app.suspend(), _without_signal_keys():
            done = subprocess.run(command, stdout=_TERMINAL, stderr=_TERMINAL, check=False)
            if done.returncode in (1, 2):  # It has said why, and this screen would cover that.
                os.write(_TERMINAL, b"Press Enter to go back. ")
                os.read(0, 1024)
    except SuspendNotSupported:
        return "This terminal cannot be handed to another screen."
    return ""


@contextlib.contextmanager
def _without_signal_keys() -> Iterator[None]:
    """Turn signal keys off, since Ctrl+C in the pager would stop the campaign's process too."""
    modes = termios.tcgetattr(_TERMINAL)
    changed = modes.copy()
    changed[3] &= ~termios.ISIG  # The fourth item holds the local flags.
    termios.tcsetattr(_TERMINAL, termios.TCSANOW, changed)
    try:
        yield
    finally:
        termios.tcsetattr(_TERMINAL, termios.TCSANOW, modes)


def copy(app: App[Any], text: str) -> None:
    """Set the clipboard by the escape code, and by a program, since some terminals ignore that."""
    app.copy_to_clipboard(text)
    command = _copy_command()
    if command is None or app.is_headless:
        return
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        subprocess.run(
            command,
            input=text.encode(),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            timeout=1,
            check=False,
        )


def _copy_command() -> list[str] | None:
    if sys.platform == "darwin" and shutil.which("pbcopy"):
        return ["pbcopy"]
    if "WAYLAND_DISPLAY" in os.environ and shutil.which("wl-copy"):
        return ["wl-copy"]
    if "DISPLAY" in os.environ and shutil.which("xclip"):
        return ["xclip", "-selection", "clipboard"]
    return None
