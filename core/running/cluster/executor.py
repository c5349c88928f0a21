"""The coordinator's side: a Dask task for each trial, and a watch on the workers."""

from __future__ import annotations

import asyncio
import contextlib
import os
import subprocess
import sys
from collections import Counter
from collections.abc import AsyncIterator, Callable
from typing import Any

import anyio
import distributed
import msgspec

from passgrid.core.base.errors import describe
from passgrid.core.running.cluster import on_worker
from passgrid.core.running.cluster.checks import CONNECT_SECONDS, quieten_dask
from passgrid.core.running.execution.local import LocalExecutor
from passgrid.core.running.execution.messages import TrialRequest, TrialUpdate
from passgrid.core.running.trial.log import Reporter, TrialLog, Verdict
from passgrid.core.vocabulary.events import Event, Outcome, ProbeKind, Worker, WorkersChanged

_LOOK_SECONDS = 0.5
_PATIENCE_SECONDS = 3.0
_dask: Any = distributed  # Its own annotations are too few to check calls against.


class ClusterExecutor:
    def __init__(self, local: LocalExecutor, jobs: int, emit: Callable[[Event], None]) -> None:
        self.regrades = local.regrades
        self._local, self._jobs, self._emit = local, jobs, emit
        self._campaign = os.urandom(8).hex()
        self._client: Any = None
        self._lost = ""  # Why the scheduler is out of reach.
        self._workers: list[Worker] | None = None
        self._homes: dict[str, str] = {}  # Each trial's worker, at the last look.
        self._in_flight: dict[str, tuple[TrialLog, anyio.CancelScope]] = {}

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        quieten_dask()
        self._lost = ""
        async with contextlib.AsyncExitStack() as stack:
            try:
                address = self._local.settings.dask
                if address == "local":
                    address = await stack.enter_async_context(_local_cluster(self._jobs))
                self._client = await _dask.Client(
                    address, asynchronous=True, timeout=CONNECT_SECONDS, set_as_default=False
                )
                stack.push_async_callback(self._close)
            except OSError as error:
                self._lost = describe(error)
            async with anyio.create_task_group() as group:
                group.start_soon(self._watch_workers)
                yield
                group.cancel_scope.cancel()

    async def execute(self, log: TrialLog, report: Reporter) -> None:
        for each in await self._run_remotely(log):
            if each.verdict is None:
                if each.text:
                    report.notice(each.text)
            elif each.kind == "regrading":
                _fill(log, each)
                report.regrading(each.verdict)
            elif each.kind != "verdict":
                second = TrialLog(log.task, log.attempt, log.condition, log.seed)
                report.probed(ProbeKind(each.kind), each.verdict, _fill(second, each))
            elif not log.graded:  # A runner that dies in the tear-down has given its verdict.
                _fill(log, each).graded = True
                report.verdict(each.verdict)

    async def _run_remotely(self, log: TrialLog) -> list[TrialUpdate]:
        if self._lost:
            return self._out_of_reach()
        owner, key = self._local.owner, f"passgrid-{os.urandom(12).hex()}"
        names = log.task, log.attempt, log.condition, log.seed, log.retry, log.answer
        order = msgspec.json.encode(
            TrialRequest(self._campaign, owner.settings, owner.field_keys, *names)
        )
        future = self._client.submit(
            on_worker.run_trial, key, order, key=key, pure=False, retries=0
        )
        try:
            with anyio.CancelScope() as scope:
                self._in_flight[key] = log, scope
                return msgspec.json.decode(await future, type=list[TrialUpdate])
        except _dask.KilledWorker:
            pass
        except (OSError, asyncio.CancelledError, _dask.client.FutureCancelledError) as error:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            self._lost = self._lost or describe(error)
        finally:
            del self._in_flight[key]
            finished = future.status == "finished"
            future.release()
            with anyio.move_on_after(2, shield=True), contextlib.suppress(Exception):
                # Until there is a result Dask may start it again, so the claim must stay.
                if finished:
                    await _dask.Event(key, client=self._client).clear()
        return (
            self._out_of_reach() if self._lost else [TrialUpdate("verdict", on_worker.WORKER_DIED)]
        )

    def _out_of_reach(self) -> list[TrialUpdate]:
        halt = f"The Dask scheduler is out of reach ({self._lost}). Resume when it is back."
        return [
            TrialUpdate("verdict", Verdict(Outcome.UNFINISHED, "worker", self._lost, halt=halt))
        ]

    async def _watch_workers(self) -> None:
        self._workers, self._homes = None, {}
        while not self._lost:
            # A scheduler that is slow to answer is still there. The client knows when it is not.
            with anyio.move_on_after(_PATIENCE_SECONDS), contextlib.suppress(Exception):
                await self._look()
            if self._client.status != "running":
                self._lost = "the connection was lost"
            await anyio.sleep(_LOOK_SECONDS)
        for key in list(self._in_flight):
            self._give_up(key)

    async def _look(self) -> None:
        threads, given = await self._client.nthreads(), await self._client.processing()
        homes = {key: at for at, keys in given.items() for key in keys if key in self._in_flight}
        # With no other worker to start it again, Dask would wait for one for ever.
        for key in [
            key for key, at in self._homes.items() if at not in threads and key not in homes
        ]:
            if await _dask.Event(key, client=self._client).is_set():
                self._give_up(key)
        self._homes, busy = homes, Counter(homes.values())
        for key in homes.keys() & self._in_flight.keys():
            self._in_flight[key][0].whereabouts = f"on {homes[key]}"
        workers = [Worker(at, n, min(busy[at], n)) for at, n in sorted(threads.items())]
        if workers != self._workers:
            self._workers = workers
            self._emit(WorkersChanged(workers))

    def _give_up(self, key: str) -> None:
        if key in self._in_flight:
            self._in_flight[key][1].cancel()

    async def _close(self) -> None:
        with anyio.move_on_after(5, shield=True), contextlib.suppress(Exception):
            await self._client.close()


def _fill(log: TrialLog, told: TrialUpdate) -> TrialLog:
    log.duration, log.usage, log.grading, log.retry = (
        told.duration,
        told.usage,
        told.grading,
        max(told.retry, log.retry),
    )
    if detail := told.detail:
        log.answer, log.steps = detail.answer, detail.steps or log.steps
        log.exit_code = log.exit_code if detail.exit_code is None else detail.exit_code
        for capture, text in ((log.stdout, detail.stdout), (log.stderr, detail.stderr)):
            capture.write(b"" if capture.size else text.encode())
    return log


@contextlib.asynccontextmanager
async def _local_cluster(jobs: int) -> AsyncIterator[str]:
    command = [sys.executable, "-P", "-m", "passgrid.core.running.cluster.local", str(jobs)]
    pipe, nowhere = subprocess.PIPE, subprocess.DEVNULL
    process = subprocess.Popen(
        command, stdin=pipe, stdout=pipe, stderr=nowhere, start_new_session=True
    )
    assert process.stdin and process.stdout
    try:
        if not (address := await anyio.to_thread.run_sync(process.stdout.readline)):
            raise OSError("the local cluster did not start")
        yield address.decode().strip()
    finally:
        process.stdin.close()
        process.stdout.close()
        with anyio.CancelScope(shield=True):
            await anyio.to_thread.run_sync(process.wait)
