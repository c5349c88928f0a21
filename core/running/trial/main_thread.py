"""A trial process keeps its main thread for the user's code, and its event loop on another.

So imports, and with `--isolate` every call, run as in a script of the user's own: signal handlers
and objects that are tied to a thread work, and nothing that they do can block passgrid's loop.
"""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import inspect
import os
import queue
import signal
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from passgrid.core.running.trial.event_loops import new_loop

_FREEZE_SIGNAL = signal.SIGURG  # One that programs rarely use, and that is harmless by default.


class Ending(NamedTuple):
    """How a call ended. Its error may be SystemExit or the like, which a task must not raise."""

    returned: Any = None
    error: BaseException | None = None

    def unwrap(self) -> Any:
        if self.error is not None:
            raise self.error
        return self.returned


def ending_of(function: Callable[[], Any]) -> Ending:
    process = os.getpid()
    try:
        return Ending(function())
    except BaseException as error:
        if os.getpid() != process:  # The function forked, and this is its child on the way out.
            os._exit(_exit_status_of(error))
        return Ending(error=error)


def _exit_status_of(error: BaseException) -> int:
    if isinstance(error, SystemExit) and isinstance(error.code, int | None):
        return error.code or 0
    return 1


class _Job(NamedTuple):
    function: Callable[[], Any]
    context: contextvars.Context
    ending: asyncio.Future[Ending]


class MainThread:
    def __init__(self) -> None:
        self.busy = False  # It stays so after a call has been cut off.
        self._is_cut_off = False
        self._jobs: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self._loop = new_loop()  # For the user's async functions.
        self._thread = threading.get_ident()
        signal.signal(_FREEZE_SIGNAL, self._freeze_if_cut_off)

    async def run(self, function: Callable[[], Any]) -> Any:
        """Call it on the main thread. Cancelling this stops that thread for good."""
        self.busy = True
        future = asyncio.get_running_loop().create_future()
        self._jobs.put(_Job(function, contextvars.copy_context(), future))
        try:
            ending = await future
        except asyncio.CancelledError:
            # The process lives on for the diff and the tear-down, which the call must not disturb.
            self._is_cut_off = True
            signal.pthread_kill(self._thread, _FREEZE_SIGNAL)
            raise
        self.busy = False
        return ending.unwrap()

    def serve(self) -> None:
        """Run the calls, until `stop`. This is for the main thread itself."""
        asyncio.set_event_loop(self._loop)
        while job := self._jobs.get():
            ending = job.context.run(ending_of, partial(self._call, job.function))
            with contextlib.suppress(RuntimeError):  # The other loop has closed.
                job.ending.get_loop().call_soon_threadsafe(_settle, job.ending, ending)

    def stop(self) -> None:
        self._jobs.put(None)

    def _call(self, function: Callable[[], Any]) -> Any:
        returned = function()
        if inspect.isawaitable(returned):
            return self._loop.run_until_complete(returned)
        return returned

    def _freeze_if_cut_off(self, *_: object) -> None:
        while self._is_cut_off:
            time.sleep(3600)


def _settle(future: asyncio.Future[Ending], ending: Ending) -> None:
    if not future.cancelled():
        future.set_result(ending)
