"""Run a campaign's trials on a Dask cluster, as one task each, and keep watch on the workers."""

from __future__ import annotations

import asyncio
import contextlib
import logging
import os
import socket
import subprocess
import sys
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable
from importlib.util import find_spec
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import anyio
import distributed
import msgspec

from passgrid.core.base.errors import PassgridError, describe
from passgrid.core.base.stages import stage
from passgrid.core.base.text import listing, one_line
from passgrid.core.base.version import VERSION
from passgrid.core.input.settings.campaign import check_fits_dask
from passgrid.core.input.settings.schema import Settings
from passgrid.core.records.events import Event, Outcome, Worker, WorkersChanged
from passgrid.core.running.agents.base import agent_class
from passgrid.core.running.context.log import TrialLog
from passgrid.core.running.context.messages import (
    Concluded,
    Emit,
    TrialRequest,
    TrialUpdate,
    Verdict,
)
from passgrid.core.running.context.results import ResultMaker, without_secrets
from passgrid.core.running.context.user_code import is_cancellation
from passgrid.core.running.workers import dask_worker
from passgrid.core.running.workers.dask_worker import Assignment

CONNECT_SECONDS = 10
_LOOK_SECONDS = 0.5
_PATIENCE_SECONDS = 3.0
_dask: Any = distributed  # Its own annotations are too few to check calls against.


class _InFlight(NamedTuple):
    log: TrialLog
    waiting: anyio.CancelScope  # Cancelling it ends the wait for the result.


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
        self._why_unreachable = ""  # This is set once the scheduler is out of reach.
        self._workers: list[Worker] | None = None
        self._in_flight: dict[str, _InFlight] = {}  # The keys are those of the Dask tasks.
        self._worker_of: dict[str, str] = {}  # Each task was on this worker at the last look.

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        _quieten_dask()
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
        """Return the trial's updates, or None if its worker or the scheduler was lost."""
        key = f"passgrid-{os.urandom(12).hex()}"
        assignment = Assignment(self._campaign, self._settings, self._field_keys, request)
        future = self._client.submit(
            dask_worker.run_assignment,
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
            return dask_worker.WORKER_DIED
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
        [sys.executable, "-P", "-m", "passgrid.core.running.workers.dask_local", str(jobs)],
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


def check_cluster(settings: Settings) -> int | None:
    """Refuse what would go wrong on a cluster. Return its threads, if it is running already."""
    if not find_spec("distributed"):
        raise PassgridError("--dask needs Dask", "Install it: pip install 'passgrid[dask]'.")
    check_fits_dask(settings)
    for agent in settings.agents().values():
        if agent.freeze_tools or not agent_class(agent, settings).runs_on_cluster:
            raise PassgridError(
                "--dask runs only commands and Python functions, without frozen tools",
                "An agent on the network needs no cluster: raise -j instead.",
            )
    if settings.dask == "local" or settings.dry_run:
        return None
    return _check_workers(settings)


def _quieten_dask() -> None:
    """Turn off Dask's logging. What matters is reported as a trial's error or a notice."""
    logging.getLogger("distributed").setLevel(logging.CRITICAL + 1)


def _wait_for_listener(address: str) -> None:
    """Wait for the port to open, since a Dask client that never connected hangs at exit."""
    parts = urlsplit(address if "://" in address else f"tcp://{address}")
    if not (parts.hostname and parts.port):
        raise ValueError("it is not like tcp://HOST:8786")
    deadline = time.monotonic() + CONNECT_SECONDS
    while True:
        try:
            socket.create_connection((parts.hostname, parts.port), CONNECT_SECONDS).close()
            return
        except ConnectionRefusedError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.2)


@stage("Waiting for the Dask cluster")
def _check_workers(settings: Settings) -> int:
    """See that each worker can run trials, and return their threads in all."""
    from distributed import Client

    def inspect(paths: list[str]) -> tuple[str, list[str]]:
        """Inspect a worker. A nested function travels whole, even to one that lacks passgrid."""
        import os
        from importlib import import_module

        try:
            # An editable install's metadata may be older than its code.
            version = import_module("passgrid.core.base.version").VERSION
        except ImportError:
            version = ""
        return version, [path for path in paths if not os.path.isdir(path)]

    folders = [folder for folder in (settings.folder, settings.template) if folder]
    _quieten_dask()
    try:
        _wait_for_listener(settings.dask or "")
        with Client(settings.dask, timeout=CONNECT_SECONDS, set_as_default=False) as client:  # type: ignore[no-untyped-call]
            client.wait_for_workers(1, CONNECT_SECONDS)
            findings = client.run(inspect, folders)
            threads: int = sum(client.nthreads().values())
    except Exception as error:
        raise PassgridError(
            f"no Dask scheduler with a worker answers at {settings.dask} "
            f"({one_line(str(error), 120)})",
            "Start `dask scheduler` and `dask worker ADDRESS`, or use --dask local.",
        ) from None
    for worker, (version, missing) in findings.items():
        if version != VERSION:
            has = f"has passgrid {version}" if version else "lacks passgrid"
            raise PassgridError(f"the worker {worker} {has}", f"Install passgrid {VERSION} there.")
        if missing:
            raise PassgridError(
                f"the worker {worker} lacks {listing(missing)}",
                "Workers need the campaign's folder at the same path.",
            )
    return threads
