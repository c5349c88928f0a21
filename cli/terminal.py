"""This module finds out whether there is a terminal for a screen, and how wide it is."""

from __future__ import annotations

import os
import shutil
import sys

from passgrid.core.base.errors import PassgridError


class ScreenFailed(Exception):
    """The screen ended without being asked to. The message is a sentence that says how."""

    @classmethod
    def because(cls, fault: str) -> ScreenFailed:
        return cls(f"The screen failed ({fault}).")


def choose_display(wanted: str) -> str:
    """Turn `auto` into the display that suits the terminal, and refuse one that cannot work."""
    if wanted == "tui" and not _has_terminal():
        raise PassgridError("--display tui needs a terminal", "Use --display plain.")
    if wanted != "auto":
        return wanted
    if _has_terminal() and os.environ.get("TERM") != "dumb" and sys.stdout.isatty():
        return "tui"
    return "plain"


def _has_terminal() -> bool:
    try:
        if not (sys.stdin.isatty() and sys.stderr.isatty()):
            return False
        # A background job may not read its terminal, so it gets no screen.
        return os.tcgetpgrp(sys.stdin.fileno()) == os.getpgrp()
    except OSError:
        return True  # A terminal that does not control this process has no foreground.
    except (AttributeError, ValueError):
        return False  # A stream is missing or closed.


def text_width() -> int:
    """Return the terminal's width, kept to what reads well."""
    return min(max(shutil.get_terminal_size(fallback=(100, 24)).columns, 60), 120)
