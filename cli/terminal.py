"""Whether there is a terminal for a screen, and keeping an in-process agent's output off it."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from passgrid.core.base.errors import PassgridError

_STDOUT = 1
_STDERR = 2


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


@contextmanager
def private_streams(keep_stray_output: bool) -> Iterator[None]:
    """Give Python's streams descriptors of their own, and point descriptors 1 and 2 elsewhere.

    A Python agent's subprocesses and C libraries write straight to those two, which would corrupt
    a JSON report or the screen. Such stray output goes to standard error, or is discarded.
    """
    with ExitStack() as undo:
        _move_stream("stdout", _STDOUT, undo)
        _move_stream("stderr", _STDERR, undo)
        if not keep_stray_output:
            with open(os.devnull, "w") as nowhere:
                os.dup2(nowhere.fileno(), _STDERR)
        os.dup2(_STDERR, _STDOUT)
        yield


def _move_stream(name: str, descriptor: int, undo: ExitStack) -> None:
    """Have the stream of this name in `sys` write to a copy of its descriptor."""
    shared = getattr(sys, name)
    shared.flush()
    copy = os.dup(descriptor)
    undo.callback(os.close, copy)
    undo.callback(os.dup2, copy, descriptor)
    private = os.fdopen(copy, "w", encoding=shared.encoding, errors="replace", closefd=False)
    for attribute in (name, f"__{name}__"):
        undo.callback(setattr, sys, attribute, getattr(sys, attribute))
        setattr(sys, attribute, private)
