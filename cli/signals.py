"""Making sure that Ctrl+C, SIGTERM and a hang-up are heard."""

from __future__ import annotations

import contextlib
import os
import signal
import threading
from collections.abc import Callable, Iterator
from types import FrameType

from passgrid.cli.output import silence_terminal

# Python writes the number of each signal to this pipe, before any handler runs.
_log_reader: int | None = None
_logged: set[int] = set()


def start_log() -> None:
    """Log every signal from now on, since the KeyboardInterrupt of a Ctrl+C can get lost.

    Python drops one that is raised in a finaliser, as happens all through imports. An extension
    module may turn it into an ImportError, and an agent's module may catch it.
    """
    global _log_reader
    _log_reader, writer = os.pipe()
    os.set_blocking(_log_reader, False)
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)


def ctrl_c_was_pressed() -> bool:
    if _log_reader is not None:
        with contextlib.suppress(BlockingIOError):
            _logged.update(os.read(_log_reader, 2**16))
    return signal.SIGINT in _logged


def raise_missed_ctrl_c() -> None:
    """Call this before starting work that the user may already have tried to prevent."""
    if ctrl_c_was_pressed():
        raise KeyboardInterrupt


@contextlib.contextmanager
def relayed_to(answer: Callable[[int], None]) -> Iterator[None]:
    """Call `answer` with the number of each SIGINT, SIGTERM and SIGHUP, in a thread of its own.

    A handler runs between any two steps of the main thread, so it must not wait for a lock: the
    main thread may hold it. These handlers only fill a queue that is made for the purpose.
    """
    from queue import SimpleQueue

    received: SimpleQueue[int | None] = SimpleQueue()

    def interrupt(number: int, frame: FrameType | None) -> None:
        received.put(number)

    def hang_up(number: int, frame: FrameType | None) -> None:
        silence_terminal()
        received.put(number)

    def relay() -> None:
        while number := received.get():
            answer(number)

    raise_missed_ctrl_c()
    thread = threading.Thread(target=relay, name="passgrid-signals", daemon=True)
    thread.start()
    signal.signal(signal.SIGINT, interrupt)
    signal.signal(signal.SIGTERM, interrupt)
    signal.signal(signal.SIGHUP, hang_up)
    try:
        yield
    finally:
        # SIGHUP keeps its handler, so that a report still reaches a file after a hang-up.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        received.put(None)
        thread.join()
