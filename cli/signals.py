"""Hearing Ctrl+C, SIGTERM and a hang-up while a campaign or a monitor runs."""

from __future__ import annotations

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from queue import SimpleQueue
from types import FrameType

from passgrid.cli import ctrl_c_log
from passgrid.cli.output import silence_terminal


@contextlib.contextmanager
def relayed_to(answer: Callable[[int], None]) -> Iterator[None]:
    """Call `answer` with the number of each SIGINT, SIGTERM and SIGHUP, in a thread of its own.

    A handler runs between any two steps of the main thread, so it must not wait for a lock: the
    main thread may hold it. These handlers only fill a queue that is made for the purpose.
    """
    received: SimpleQueue[int | None] = SimpleQueue()

    def interrupt(number: int, frame: FrameType | None) -> None:
        received.put(number)

    def hang_up(number: int, frame: FrameType | None) -> None:
        silence_terminal()
        received.put(number)

    def relay() -> None:
        while number := received.get():
            answer(number)

    ctrl_c_log.raise_if_pressed()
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
