"""The coordinator's side: a Dask task for each trial, and a watch on the workers."""

from __future__ import annotations

import asyncio
import contextlib
import os
import subprocess
import sys
from collections import Counter
from collections.abc import AsyncIterator, Callable
from typing import Any, NamedTuple

import anyio
import distributed
import msgspec

from passgrid.core.base.errors import describe
from passgrid.core.input.settings.schema import Settings
from passgrid.core.running.cluster import on_worker
from passgrid.core.running.cluster.checks import CONNECT_SECONDS, quieten_dask
from passgrid.core.running.cluster.on_worker import Assignment
from passgrid.core.running.trial.calling import is_cancellation
from passgrid.core.running.trial.log import TrialLog
from passgrid.core.running.trial.messages import (
    Concluded,
    Emit,
    TrialRequest,
    TrialUpdate,
)
from passgrid.core.running.trial.results import ResultMaker, without_secrets
from passgrid.core.running.trial.verdict import Verdict
from passgrid.core.vocabulary.events import Event, Outcome, Worker, WorkersChanged

_LOOK_SECONDS = 0.5
_PATIENCE_SECONDS = 3.0
_dask: Any = distributed  # Its own annotations are too few to check calls against.


class _InFlight(NamedTuple):
    log: TrialLog
    waiting: anyio.CancelScope  # Cancelled to stop waiting for its result.


class ClusterExecutor:
    def __init__(
        self,
        settings: Settings,
        field_keys: set[str],
        regrades: bool,
        jobs: int,
        record: Callable[[Event], None],
    ) -> None:
        self.regrades = regrades
        self._settings = settings
        self._field_keys = field_keys
        self._results = ResultMaker.of(settings)
        self._jobs = jobs
        self._record = record
        self._campaign = os.urandom(8).hex()
        self._client: Any = None
        self._why_unreachable = ""  # Set once the scheduler is out of reach.
        self._workers: list[Worker] | None = None
        self._in_flight: dict[str, _InFlight] = {}  # By the key of the Dask task.
        self._worker_of: dict[str, str] = {}  # For each key, its worker at the last look.

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        quieten_dask()
        self._why_unreachable = ""
        async with contextlib.AsyncExitStack() as stack:
            try:
                address = self._settings.dask
                if address == "local":
                    address = await stack.enter_async_context(_local_cluster(self._jobs))
                self._client = await _dask.Client(
                    address, asynchronous=True, timeout=CONNECT_SECONDS, set_as_default=False
                )
                stack.push_async_callback(self._close)
            except OSError as error:
                self._why_unreachable = describe(error)
            async with anyio.create_task_group() as group:
                group.start_soon(self._watch_workers)
                yield
                group.cancel_scope.cancel()

    async def execute(self, request: TrialRequest, emit: Emit, log: TrialLog) -> None:
        updates = None
        if not self._why_unreachable:
            updates = await self._run_remotely(request, log)
        if updates is None:
            # The detail keeps a stored answer, if that was all that the request was to grade.
            emit(Concluded(self._results.take(log, self._verdict_on_a_lost_trial())))
            return
        for update in updates:
            emit(without_secrets(update, self._results.secrets))

    async def _run_remotely(self, request: TrialRequest, log: TrialLog) -> list[TrialUpdate] | None:
        """The trial's updates, or None if its worker or the scheduler was lost."""
        key = f"passgrid-{os.urandom(12).hex()}"
        assignment = Assignment(self._campaign, self._settings, self._field_keys, request)
        future = self._client.submit(
            on_worker.run_assignment,
            key,
            msgspec.json.encode(assignment),
            key=key,
            pure=False,
            retries=0,
        )
        try:
            with anyio.CancelScope() as waiting:
                self._in_flight[key] = _InFlight(log, waiting)
                return msgspec.json.decode(await future, type=list[TrialUpdate])
        except _dask.KilledWorker:
            pass
        except (OSError, asyncio.CancelledError, _dask.client.FutureCancelledError) as error:
            if is_cancellation(error):
                raise
            self._why_unreachable = self._why_unreachable or describe(error)
        finally:
            del self._in_flight[key]
            await self._release(future, key)
        return None

    async def _release(self, future: Any, key: str) -> None:
        finished = future.status == "finished"
        future.release()
        # Until there is a result Dask may start the task again, so the worker's claim must stay.
        if finished:
            with anyio.move_on_after(2, shield=True), contextlib.suppress(Exception):
                await _dask.Event(key, client=self._client).clear()

    def _verdict_on_a_lost_trial(self) -> Verdict:
        why = self._why_unreachable
        if not why:
            return on_worker.WORKER_DIED
        halt = f"The Dask scheduler is out of reach ({why}). Resume when it is back."
        return Verdict(Outcome.UNFINISHED, "worker", why, halt=halt)

    async def _watch_workers(self) -> None:
        self._workers = None
        self._worker_of = {}
        while not self._why_unreachable:
            # A scheduler that is slow to answer is still there. The client knows when it is not.
            with anyio.move_on_after(_PATIENCE_SECONDS), contextlib.suppress(Exception):
                await self._look_at_workers()
            if self._client.status != "running":
                self._why_unreachable = "the connection was lost"
            await anyio.sleep(_LOOK_SECONDS)
        for key in list(self._in_flight):
            self._give_up(key)

    async def _look_at_workers(self) -> None:
        threads_of = await self._client.nthreads()
        keys_of = await self._client.processing()
        worker_of = {}
        for address, keys in keys_of.items():
            for key in keys:
                if key in self._in_flight:
                    worker_of[key] = address
                    self._in_flight[key].log.remote_activity = f"on {address}"

        # With no other worker to start it again, Dask would wait for one for ever.
        for key, address in self._worker_of.items():
            lost_its_worker = address not in threads_of and key not in worker_of
            if lost_its_worker and await _dask.Event(key, client=self._client).is_set():
                self._give_up(key)
        self._worker_of = worker_of

        busy = Counter(worker_of.values())
        workers = [
            Worker(address, threads, running=min(busy[address], threads))
            for address, threads in sorted(threads_of.items())
        ]
        if workers != self._workers:
            self._workers = workers
            self._record(WorkersChanged(workers))

    def _give_up(self, key: str) -> None:
        if key in self._in_flight:
            self._in_flight[key].waiting.cancel()

    async def _close(self) -> None:
        with anyio.move_on_after(5, shield=True), contextlib.suppress(Exception):
            await self._client.close()


@contextlib.asynccontextmanager
async def _local_cluster(jobs: int) -> AsyncIterator[str]:
    """Start a cluster on this machine, and yield its scheduler's address."""
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", "passgrid.core.running.cluster.local", str(jobs)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    assert process.stdin and process.stdout
    try:
        address = await anyio.to_thread.run_sync(process.stdout.readline)
        if not address:
            raise OSError("the local cluster did not start")
        yield address.decode().strip()
    finally:
        process.stdin.close()
        process.stdout.close()
        with anyio.CancelScope(shield=True):
            await anyio.to_thread.run_sync(process.wait)
