"""Provide the event loops and the main thread on which users' code runs."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import inspect
import math
import os
import queue
import signal
import threading
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import anyio

from passgrid.core.running.context import clock

_MOST_THREADS = 1_000_000  # They start on demand, and the engine bounds the demand.
_FREEZE_SIGNAL = signal.SIGURG  # Programs rarely use it, and it is harmless by default.
_SECONDS_FOR_LEFTOVER_TASKS = 1.0
# An async client keeps connections that work only on the loop that opened them. So a loop is
# never closed, and a program's next campaign gets the loop of its last.
_spare_loops: list[asyncio.AbstractEventLoop] = []
# These refused to end. Their loops are not used again, and collecting them would wake them.
_stuck_tasks: list[asyncio.Task[Any]] = []
os.register_at_fork(after_in_child=_spare_loops.clear)


def new_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    # With asyncio's own small pool, trials would queue for threads while their deadlines ran.
    loop.set_default_executor(ThreadPoolExecutor(_MOST_THREADS))
    loop.set_task_factory(clock.new_task)
    return loop


def run_on_spare_loop(main: Callable[[], Coroutine[Any, Any, None]]) -> None:
    """Run `main` as `asyncio.run` does, but wait for no thread, and keep the loop for later."""

    async def run_and_tidy() -> None:
        anyio.to_thread.current_default_thread_limiter().total_tokens = math.inf
        try:
            await main()
        finally:
            await _cancel_other_tasks()

    try:
        loop = _spare_loops.pop()
    except IndexError:
        loop = new_loop()
    asyncio.set_event_loop(loop)
    try:
        loop.run_until_complete(run_and_tidy())
    finally:
        asyncio.set_event_loop(None)
    stuck = asyncio.all_tasks(loop)
    if stuck:
        _stuck_tasks.extend(stuck)
    else:
        _spare_loops.append(loop)


async def _cancel_other_tasks() -> None:
    others = asyncio.all_tasks() - {asyncio.current_task()}
    for task in others:
        task.cancel()
    if others:
        await asyncio.wait(others, timeout=_SECONDS_FOR_LEFTOVER_TASKS)


class Turnstile:
    """A turnstile lets only one try start in each pass of the event loop.

    A thousand starts in one pass would count as the first one's time, and could time it out.
    An agent that never waits would also keep commands from being heard.
    """

    def __init__(self) -> None:
        self._last_has_passed = asyncio.Event()
        self._last_has_passed.set()

    async def wait(self) -> None:
        ahead = self._last_has_passed
        own = self._last_has_passed = asyncio.Event()
        try:
            await (asyncio.sleep(0) if ahead.is_set() else ahead.wait())
        finally:
            own.set()


class CallOutcome(NamedTuple):
    """An outcome carries a call's error as a value, since a task must not raise SystemExit."""

    returned: Any = None
    error: BaseException | None = None

    def unwrap(self) -> Any:
        if self.error is not None:
            raise self.error
        return self.returned


def ending_of(function: Callable[[], Any]) -> CallOutcome:
    process = os.getpid()
    try:
        return CallOutcome(function())
    except BaseException as error:
        if os.getpid() != process:  # The function forked, and this is its child on the way out.
            os._exit(_exit_status_of(error))
        return CallOutcome(error=error)


def _exit_status_of(error: BaseException) -> int:
    if isinstance(error, SystemExit) and isinstance(error.code, int | None):
        return error.code or 0
    return 1


class _Job(NamedTuple):
    function: Callable[[], Any]
    context: contextvars.Context
    ending: asyncio.Future[CallOutcome]


class MainThread:
    """A trial process keeps its main thread for the user's code, and its event loop on another.

    So imports, and with `--isolate` every call, run as in the user's own script. Signal handlers
    and objects that are tied to a thread work, and nothing that they do can block passgrid's loop.
    """

    def __init__(self) -> None:
        self.busy = False  # It stays so after a call has been cut off.
        self._is_cut_off = False
        self._jobs: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self._loop = new_loop()  # The user's async functions run on this.
        self._thread = threading.get_ident()
        signal.signal(_FREEZE_SIGNAL, self._freeze_if_cut_off)

    async def run(self, function: Callable[[], Any]) -> Any:
        """Call the function on the main thread. Cancelling this stops that thread for good."""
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


def _settle(future: asyncio.Future[CallOutcome], ending: CallOutcome) -> None:
    if not future.cancelled():
        future.set_result(ending)
