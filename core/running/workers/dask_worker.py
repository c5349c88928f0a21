"""Run a trial on a Dask worker, by handing it to a pool as `--isolate` does."""

from __future__ import annotations

import asyncio
import contextlib
import queue
import threading
from typing import Any

import anyio
import msgspec
from distributed import Event, Status, get_client, get_worker

from passgrid.core.base.errors import PassgridError
from passgrid.core.input.settings.schema import Settings
from passgrid.core.running.context.log import TrialLog
from passgrid.core.running.context.messages import (
    Cause,
    Concluded,
    TrialRequest,
    TrialResult,
    TrialUpdate,
    no_verdict,
)
from passgrid.core.running.sandbox.preparation import Preparation
from passgrid.core.running.workers.pool import ProcessPool

WORKER_DIED = no_verdict(
    Cause.WORKER, "its worker died, and it is not run again unasked", retryable=False
)
_LOOK_SECONDS = 0.1
_IDLE_SECONDS = 30.0  # After this long without a trial, a campaign's processes leave the worker.


class Assignment(msgspec.Struct, frozen=True):
    """An assignment holds a request, and all that a worker needs to build its harness."""

    campaign: str
    settings: Settings
    field_keys: set[str]
    request: TrialRequest


class _Job:
    def __init__(self, request: TrialRequest) -> None:
        self.request = request
        self.updates: list[TrialUpdate] = []
        self.unwanted = threading.Event()
        self.done = threading.Event()


class _Host:
    """A host keeps one campaign's pool on this worker, with its own thread and event loop."""

    def __init__(self, assignment: Assignment) -> None:
        self.jobs: queue.SimpleQueue[_Job] = queue.SimpleQueue()
        self._campaign = assignment.campaign
        self._busy = 0
        settings = msgspec.structs.replace(assignment.settings, isolate=True)
        self._preparation = Preparation.on_this_machine(settings)
        self._pool = ProcessPool(self._preparation.settings, assignment.field_keys)
        threading.Thread(target=anyio.run, args=(self._serve,), daemon=True).start()

    async def _serve(self) -> None:
        async with self._pool.running(), anyio.create_task_group() as group:
            while job := await anyio.to_thread.run_sync(self._next_job):
                self._busy += 1
                group.start_soon(self._run, job)
        self._preparation.close()

    def _next_job(self) -> _Job | None:
        """Return the next job, or None once the campaign has long been quiet or Python exits."""
        idle_seconds = 0.0
        while True:
            with contextlib.suppress(queue.Empty):
                return self.jobs.get(timeout=_LOOK_SECONDS)
            idle_seconds = 0.0 if self._busy else idle_seconds + _LOOK_SECONDS
            if idle_seconds > _IDLE_SECONDS or not threading.main_thread().is_alive():
                with _lock:
                    if self.jobs.empty():
                        del _hosts[self._campaign]
                        return None

    async def _run(self, job: _Job) -> None:
        async def cancel_if_unwanted() -> None:
            while not job.unwanted.is_set():
                await asyncio.sleep(_LOOK_SECONDS)
            group.cancel_scope.cancel()

        try:
            async with anyio.create_task_group() as group:
                group.start_soon(cancel_if_unwanted)
                await self._pool.execute(job.request, job.updates.append, TrialLog.of(job.request))
                group.cancel_scope.cancel()
        finally:
            self._busy -= 1
            job.done.set()


# The decoder is made here, since msgspec can crash when threads first meet a type at once.
_decode_assignment = msgspec.json.Decoder(Assignment).decode
_hosts: dict[str, _Host] = {}  # The keys are campaigns.
_lock = threading.Lock()  # It guards `_hosts`, and the worker's client, as Dask does not.


def run_assignment(key: str, encoded: bytes) -> bytes:
    """Run one trial, and return its updates as JSON."""
    # Dask starts a task again when its worker dies. This claim keeps the trial from running twice.
    with _lock:
        claim: Any = Event(key, client=get_client())  # type: ignore[no-untyped-call]
    if claim.is_set():
        return msgspec.json.encode([Concluded(TrialResult(WORKER_DIED))])
    claim.set()

    assignment = _decode_assignment(encoded)
    job = _Job(assignment.request)
    with _lock:
        if assignment.campaign not in _hosts:
            try:
                _hosts[assignment.campaign] = _Host(assignment)
            except PassgridError as error:
                halt = no_verdict(Cause.SET_UP, error.cause, retryable=False, halt=str(error))
                return msgspec.json.encode([Concluded(TrialResult(halt))])
        _hosts[assignment.campaign].jobs.put(job)
    while not job.done.wait(_LOOK_SECONDS):
        if not _is_wanted(key):
            job.unwanted.set()
    if not any(isinstance(update, Concluded) for update in job.updates):
        job.updates.append(Concluded(TrialResult(WORKER_DIED)))
    return msgspec.json.encode(job.updates)


def _is_wanted(key: str) -> bool:
    """Return whether the task is still wanted. Dask marks a cancelled one, but does not stop it."""
    worker = get_worker()
    if worker.status in (Status.closing, Status.closed):  # It may have lost the scheduler.
        return False
    task = worker.state.tasks.get(key)
    return task is not None and task.state != "cancelled"
