"""This module remembers that Ctrl+C was pressed, even if its KeyboardInterrupt got lost.

Python drops one that is raised in a finaliser, and finalisers run all through imports. An agent's
module may also catch it.
"""

from __future__ import annotations

import contextlib
import os
import signal

_reader: int | None = None
_signals_seen: set[int] = set()


def start() -> None:
    """Have Python write the number of each signal to a pipe, whatever its handler then does."""
    global _reader
    _reader, writer = os.pipe()
    os.set_blocking(_reader, False)
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)


def was_pressed() -> bool:
    if _reader is not None:
        with contextlib.suppress(BlockingIOError):
            _signals_seen.update(os.read(_reader, 2**16))
    return signal.SIGINT in _signals_seen


def raise_if_pressed() -> None:
    """Raise a lost interrupt, before work starts that the user may have tried to prevent."""
    if was_pressed():
        raise KeyboardInterrupt
