"""Keep deadlines that count only a trial's own time.

Trials that share a process are all held up when one of them blocks the event loop, and when the
process is suspended. A thread watches for both, and that time is kept off the others' clocks.
"""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakKeyDictionary

import anyio

from passgrid.core.input.settings.schema import Settings
from passgrid.core.running.context.log import TrialLog

_LOOK_SECONDS = 0.05
_LONGEST_PAUSE_SECONDS = 86_400.0
_LONG_GAP_SECONDS = 0.5  # So long between two looks, the watching thread was held up too.
# These say when a server counts as silent.
_LEAST_SECONDS = 1.0
_SLOWER_FACTOR = 5
_SECONDS_WITHOUT_A_TIMEOUT = 30.0

# This names the trial whose code is running. Threads and tasks that it starts inherit this.
current_log: contextvars.ContextVar[TrialLog | None] = contextvars.ContextVar("log", default=None)
# Another thread cannot read a task's context, so each task of a trial is also noted here.
log_of_task: WeakKeyDictionary[asyncio.Task[Any], TrialLog] = WeakKeyDictionary()


def new_task(loop: asyncio.AbstractEventLoop, coroutine: Any, **options: Any) -> asyncio.Task[Any]:
    """Create a task, as the loop's task factory, and note which trial starts it."""
    task = asyncio.Task(coroutine, loop=loop, **options)
    log = current_log.get()
    if log is not None:
        log_of_task[task] = log
    return task


class StallWatch:
    def __init__(self, is_isolated: bool = False) -> None:
        self._is_isolated = is_isolated  # Then a trial has no neighbour to hold it up.
        self.blocker: TrialLog | None = None  # This trial is known to be blocking the loop now.
        self.blocked_seconds = 0.0  # One task has blocked the loop for this long without a break.
        self._held_up_seconds = 0.0
        self._lock = threading.Lock()
        self._looked_at = time.perf_counter()
        self._cpu_then = 0.0
        self._loop: asyncio.AbstractEventLoop | None = None
        self._loop_has_answered = True
        self._blocking_task: asyncio.Task[Any] | None = None

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """Watch the running loop."""
        loop = asyncio.get_running_loop()
        self._loop = loop
        self._looked_at = time.perf_counter()
        self._loop_has_answered = True
        over = threading.Event()
        thread = threading.Thread(target=self._watch, args=(loop, over), daemon=True)
        thread.start()
        try:
            yield
        finally:
            over.set()
            thread.join()
            self._loop = None

    def held_up_seconds(self) -> float:
        """Return for how long trials have been held up, in all."""
        # After a suspension, a deadline may come due before the thread has had its turn.
        if self._loop and time.perf_counter() - self._looked_at > _LONG_GAP_SECONDS:
            self._look()
        return self._held_up_seconds

    def _watch(self, loop: asyncio.AbstractEventLoop, over: threading.Event) -> None:
        while not over.wait(_LOOK_SECONDS):
            self._look()
            if self._loop_has_answered:
                self._loop_has_answered = False
                loop.call_soon_threadsafe(self._answer)

    def _answer(self) -> None:
        self._loop_has_answered = True

    def _look(self) -> None:
        with self._lock:
            now = time.perf_counter()
            gap = now - self._looked_at
            cpu = time.process_time()
            was_suspended = gap > _LONG_GAP_SECONDS and cpu - self._cpu_then < gap / 10
            if was_suspended:
                self._held_up_seconds += gap
            elif gap > _LONG_GAP_SECONDS or not self._loop_has_answered:
                self._blame_running_task(gap)
            else:
                self._blocking_task = None
                self.blocker = None
                self.blocked_seconds = 0.0
            self._looked_at = now
            self._cpu_then = cpu

    def _blame_running_task(self, seconds: float) -> None:
        task = asyncio.current_task(self._loop)
        if task is not self._blocking_task:
            self._blocking_task = task
            self.blocked_seconds = 0.0
        self.blocked_seconds += seconds
        self.blocker = log_of_task.get(task) if task else None
        if self._is_isolated:
            return
        self._held_up_seconds += seconds
        if self.blocker:
            self.blocker.blocking_seconds += seconds


class Deadline:
    """A deadline limits one stage of a trial. When it passes, its `with` block is left silently."""

    def __init__(
        self, limit: Callable[[], float | None], log: TrialLog, stalls: StallWatch
    ) -> None:
        """`limit` gives the seconds allowed, if there is a limit. It may change meanwhile."""
        self._limit = limit
        self._extra_seconds = 0.0
        self._log = log
        self._stalls = stalls
        self._scope = anyio.CancelScope()
        self._began = self._own_clock()
        self._timer: asyncio.TimerHandle | None = None
        log.call_cpu_seconds = 0.0
        log.on_new_timeout = self._check
        self._check()

    def __enter__(self) -> Deadline:
        self._scope.__enter__()
        return self

    def __exit__(self, *exception: Any) -> bool:
        self._log.on_new_timeout = None
        if self._timer:
            self._timer.cancel()
        return self._scope.__exit__(*exception)

    @property
    def seconds_left(self) -> float:
        # A thread that holds the GIL stalls the process unseen, but its CPU time gives it away.
        used = max(self._own_clock() - self._began, self._log.call_cpu_seconds)
        return (self._limit() or math.inf) + self._extra_seconds - used

    def end_now(self) -> None:
        self._scope.cancel()

    def extend(self, seconds: float) -> None:
        self._extra_seconds += seconds

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        began = self._own_clock()
        self.extend(_LONGEST_PAUSE_SECONDS)
        try:
            yield
        finally:
            self.extend(self._own_clock() - began - _LONGEST_PAUSE_SECONDS)
            self._check()

    def _own_clock(self) -> float:
        """Read a clock that stands still while others hold the trial up."""
        return time.monotonic() - self._stalls.held_up_seconds() + self._log.blocking_seconds

    def _check(self) -> None:
        if self._timer:
            self._timer.cancel()
        seconds_left = self.seconds_left
        if seconds_left <= 0:
            self._scope.cancel()
        elif seconds_left < math.inf:
            self._timer = asyncio.get_running_loop().call_later(seconds_left, self._check)


class TrialClock:
    """A trial's clock holds the deadline of its current stage: set-up, agent or grading."""

    def __init__(self, log: TrialLog, settings: Settings, stalls: StallWatch) -> None:
        self._log = log
        self._settings = settings
        self._stalls = stalls
        self._deadline: Deadline | None = None

    def time_limit(self, for_grading: bool = False) -> Deadline:
        """Begin a stage. When its deadline passes, the `with` block is left silently."""

        def limit() -> float | None:
            if for_grading:
                return self._settings.grading_seconds(self._log.timeout)
            return self._log.timeout

        self._deadline = Deadline(limit, self._log, self._stalls)
        return self._deadline

    @property
    def is_overdue(self) -> bool:
        """Return whether the latest stage has used up its time."""
        return self._deadline is not None and self._deadline.seconds_left < 0

    async def sleep_for_free(self, seconds: float) -> None:
        """Sleep without using up the timeout. Waiting for a provider is not the agent's time."""
        if self._deadline:
            self._deadline.extend(seconds)
        await anyio.sleep(seconds)

    def paused(self) -> contextlib.AbstractContextManager[None]:
        """Stop the clock for work that is not the agent's, and has a time limit of its own."""
        return self._deadline.paused() if self._deadline else contextlib.nullcontext()


class Silence:
    """Silence is the time that a trial has waited for its provider or MCP server, unanswered.

    It tells a server that has gone silent from an agent that was cut off in mid-request.
    """

    def __init__(self) -> None:
        self._server = ""
        self._since: float | None = None
        self._open_requests = 0
        self._slowest_reply: float | None = None

    @contextmanager
    def waiting_for(self, server: str) -> Iterator[None]:
        """Put this around a request."""
        self._server = server
        self._open_requests += 1
        self._since = self._since or time.monotonic()
        was_given_up = False
        try:
            yield
        except BaseException as error:
            was_given_up = not isinstance(error, Exception)  # A cancellation is no `Exception`.
            raise
        finally:
            self._open_requests -= 1
            # A client that tires of waiting and asks again has heard nothing meanwhile.
            if not was_given_up or self._seconds < _LEAST_SECONDS / 4:
                self.heard()

    def heard(self) -> None:
        """Call this for each piece of a reply."""
        self._slowest_reply = max(self._slowest_reply or 0.0, self._seconds)
        self._since = time.monotonic() if self._open_requests else None

    def silent_server(self, timeout: float | None) -> str:
        """Return the server that is silent now, or "".

        An agent that loops is nearly always in some request. So the wait must have taken half of
        the trial's time, or be far longer than any that ended.
        """
        enough = timeout / 2 if timeout else _SECONDS_WITHOUT_A_TIMEOUT
        if self._slowest_reply is not None:
            enough = min(enough, max(_SLOWER_FACTOR * self._slowest_reply, _LEAST_SECONDS))
        return self._server if self._seconds >= enough else ""

    @property
    def _seconds(self) -> float:
        return 0.0 if self._since is None else time.monotonic() - self._since
