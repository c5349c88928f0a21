"""Event loops that are fit to run users' async code."""

from __future__ import annotations

import asyncio
import math
import os
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import anyio

from passgrid.core.running.trial import own_time

_MOST_THREADS = 1_000_000  # They start on demand, and the engine bounds the demand.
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
    loop.set_task_factory(own_time.new_task)
    return loop


def run_on_spare_loop(main: Callable[[], Coroutine[Any, Any, None]]) -> None:
    """Like `asyncio.run`, but it waits for no thread, and keeps the loop for later."""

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
