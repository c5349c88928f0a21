"""Under `--isolate`, each trial starts from the user's modules as they were after their import.

The trial process imports them once, and then runs each trial in a fork of itself. Where a fork
would be no true copy, the process serves one trial, and the next imports afresh.
"""

from __future__ import annotations

import atexit
import contextlib
import gc
import io
import mmap
import os
import random
import signal
import sys
import threading
from collections.abc import Callable, Collection
from typing import IO, Any, NoReturn

from passgrid.core.input import prices
from passgrid.core.running.sandbox.processes import Supervisor

SECONDS_FOR_EXIT_HANDLERS = 10


def open_files() -> list[IO[Any]]:
    """Return the writable files that were opened since the collector was last frozen."""
    kinds = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)
    return [each for each in gc.get_objects() if type(each) in kinds]


def flush(files: Collection[IO[Any]]) -> None:
    for file in files:
        with contextlib.suppress(Exception):
            file.flush()


def can_fork(ended_threads: Collection[int | None]) -> bool:
    """Return whether a fork would be a true copy. The system may still list `ended_threads`.

    Call this on the main thread, after the import.
    """
    if sys.platform != "linux":  # macOS's own libraries do not survive a fork.
        return False
    # Each fork would draw the same numbers, and so the trials would repeat one another.
    has_generator = any(type(each) is random.Random for each in gc.get_objects())
    if has_generator or "numpy.random" in sys.modules or "torch" in sys.modules:
        return False
    # A fork has no other threads. Some libraries end theirs before one, so make one to see.
    if (probe := os.fork()) == 0:
        os._exit(0)
    os.waitpid(probe, 0)
    # OpenTelemetry starts its own again in a fork.
    restarted = [each.native_id for each in threading.enumerate() if each.name.startswith("Otel")]
    threads = set(map(int, os.listdir("/proc/self/task")))
    return threads <= {threading.get_native_id(), *ended_threads, *restarted}


class Forks:
    """Forks run one after another, and each serves one trial."""

    def __init__(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor
        self._files = open_files()
        self._has_served = mmap.mmap(-1, 1)  # The forks share these.
        self._needs_prices = mmap.mmap(-1, 1)
        flush(self._files)  # Or every fork would write what is buffered again.
        gc.freeze()

    def run(self, serve: Callable[[], None]) -> None:
        """Call `serve` in a fork. If that dies before `has_served`, so does this process."""
        self._has_served[0] = False
        child = self._supervisor.fork()
        if child == 0:
            self._be_the_fork(serve)
        _, status = os.waitpid(child, 0)
        if not self._has_served[0]:
            _end_as(os.waitstatus_to_exitcode(status))
        if self._needs_prices[0] and not prices.list_is_loaded():
            prices.load_list()  # Otherwise every fork would load it again.
            gc.freeze()

    def has_served(self) -> None:
        """Call this in the fork, once the trial is reported."""
        self._has_served[0] = True
        self._needs_prices[0] = prices.list_is_loaded()

    def _be_the_fork(self, serve: Callable[[], None]) -> NoReturn:
        # As with multiprocessing, only the exit handlers that the trial adds run at its end.
        atexit._clear()
        try:
            serve()
            flush([*self._files, *open_files()])
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(SECONDS_FOR_EXIT_HANDLERS)
            atexit._run_exitfuncs()
            flush([*self._files, *open_files()])
        finally:
            os._exit(0)


def _end_as(code: int) -> NoReturn:
    """End as the fork did, since the parent reads from that how the trial died."""
    if code < 0:
        with contextlib.suppress(OSError):  # SIGKILL has no handler to take away.
            signal.signal(-code, signal.SIG_DFL)
        os.kill(os.getpid(), -code)
    os._exit(code)
