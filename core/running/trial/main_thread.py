"""A trial process keeps its main thread for the user's code, and its event loop on another.

So imports, and with `--isolate` every call, run as in a script of the user's own: signal handlers
and objects that are tied to a thread work, and nothing that they do can block passgrid's loop.
"""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import inspect
import queue
from collections.abc import Callable
from typing import Any, NamedTuple

from passgrid.core.running.trial.event_loops import new_loop


class Ending(NamedTuple):
    """How a call ended. Its error may be SystemExit or the like, which a task must not raise."""

    returned: Any = None
    error: BaseException | None = None

    def unwrap(self) -> Any:
        if self.error is not None:
            raise self.error
        return self.returned


class _Job(NamedTuple):
    function: Callable[[], Any]
    context: contextvars.Context
    ending: asyncio.Future[Ending]


class MainThread:
    def __init__(self) -> None:
        self.busy = False  # It stays so while a call that passed its deadline runs on.
        self._jobs: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self._loop = new_loop()  # For the user's async functions.

    async def run(self, function: Callable[[], Any]) -> Any:
        """Call it on the main thread. Cancelling this only stops waiting for it."""
        self.busy = True
        ending = asyncio.get_running_loop().create_future()
        self._jobs.put(_Job(function, contextvars.copy_context(), ending))
        return (await ending).unwrap()

    def serve(self) -> None:
        """Run the calls, until `stop`. This is for the main thread itself."""
        asyncio.set_event_loop(self._loop)
        while job := self._jobs.get():
            ending = job.context.run(self._call, job.function)
            self.busy = False
            with contextlib.suppress(RuntimeError):  # The other loop has closed.
                job.ending.get_loop().call_soon_threadsafe(_settle, job.ending, ending)

    def stop(self) -> None:
        self._jobs.put(None)

    def _call(self, function: Callable[[], Any]) -> Ending:
        try:
            returned = function()
            if inspect.isawaitable(returned):
                returned = self._loop.run_until_complete(returned)
        except BaseException as error:
            return Ending(error=error)
        return Ending(returned)


def _settle(future: asyncio.Future[Ending], ending: Ending) -> None:
    if not future.cancelled():
        future.set_result(ending)
