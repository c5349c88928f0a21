"""The functions that Dask runs on a worker."""

from __future__ import annotations

import contextlib
import math
import os
import subprocess
import sys
import threading
import time
from multiprocessing.connection import wait
from typing import Any

import msgspec
from distributed import Event, Status, get_client, get_worker

from passgrid.core.base.units import duration
from passgrid.core.reading.recording.writer import encode
from passgrid.core.running.execution.messages import TrialRequest, TrialUpdate
from passgrid.core.running.trial.log import failed, no_verdict

WORKER_DIED = no_verdict(
    "worker", "its worker died, and it is not run again unasked", retryable=False
)
_LOOK_SECONDS = 0.1
_REUSE_SECONDS = 20.0  # Well before an idle runner leaves by itself.
_SPARE_SECONDS = 20.0
# Made here, since msgspec can crash when several threads first meet a type at once.
_read_order, _read_told = (
    msgspec.json.Decoder(TrialRequest).decode,
    msgspec.json.Decoder(TrialUpdate).decode,
)
_idle = threading.local()
_connecting = threading.Lock()  # Dask does not guard the making of a worker's client.


class _Runner:
    def __init__(self, campaign: str) -> None:
        self.campaign, self.used_at = campaign, time.monotonic()
        command = [sys.executable, "-P", "-m", "passgrid.core.running.execution.trial_process"]
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(command, stdin=pipe, stdout=pipe, start_new_session=True)
        assert self._process.stdin and self._process.stdout
        self._orders, self._replies = self._process.stdin, self._process.stdout
        self._heard = b""

    def fits(self, campaign: str) -> bool:
        fresh = time.monotonic() - self.used_at < _REUSE_SECONDS
        return campaign == self.campaign and fresh and self._process.poll() is None

    def send(self, order: bytes) -> None:
        self._orders.write(order)
        self._orders.flush()

    def hear(self) -> list[TrialUpdate]:
        """Raises `EOFError` once it has gone."""
        if not wait([self._replies.fileno()], _LOOK_SECONDS):
            return []
        if not (data := os.read(self._replies.fileno(), 2**20)):
            raise EOFError
        *lines, self._heard = (self._heard + data).split(b"\n")
        return [_read_told(line) for line in lines]

    def end(self, patience: float) -> int:
        with contextlib.suppress(OSError):
            self._orders.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(patience)
        self._process.kill()
        self._replies.close()
        return self._process.wait()


def run_trial(key: str, packed: bytes) -> bytes:
    """Dask starts a task again when its worker dies. The claim keeps the trial from following."""
    with _connecting:
        claim: Any = Event(key, client=get_client())  # type: ignore[no-untyped-call]
    if claim.is_set():
        return msgspec.json.encode([TrialUpdate("verdict", WORKER_DIED)])
    claim.set()
    order = _read_order(packed)
    runner: _Runner | None = vars(_idle).pop("runner", None)
    if runner and not runner.fits(order.campaign):
        runner.end(0)
        runner = None
    return msgspec.json.encode(_attend(runner or _Runner(order.campaign), key, order))


def _attend(runner: _Runner, key: str, order: TrialRequest) -> list[TrialUpdate]:
    settings, told = order.settings, list[TrialUpdate]()
    # The runner holds each stage to the timeout. This is for an agent that keeps it from that.
    stages = 1 + sum(map(bool, (settings.setup, settings.teardown))) + settings.retries + 2
    allowed = (settings.timeout or math.inf) * stages * (1 + settings.reflect) + _SPARE_SECONDS
    deadline = time.monotonic() + allowed
    try:
        runner.send(encode(order))
        while not (told and told[-1].kind == "end"):
            told += runner.hear()
            if not _is_wanted(key):
                runner.end(10)
                return [*told, TrialUpdate("verdict", WORKER_DIED)]
            if time.monotonic() > deadline:
                runner.end(0)
                why = f"no answer after {duration(settings.timeout or 0)}"
                return [*told, TrialUpdate("verdict", failed("timeout", why))]
    except (EOFError, OSError):
        why = f"the process that ran it ended with status {runner.end(1)}"
        return [*told, TrialUpdate("verdict", no_verdict("worker", why, retryable=False))]
    if told[-1].spent:
        runner.end(10)
    else:
        runner.used_at, _idle.runner = time.monotonic(), runner
    return told


def _is_wanted(key: str) -> bool:
    """Dask stops no running task. It marks one that is cancelled, or whose client has gone."""
    worker = get_worker()
    if worker.status in (Status.closing, Status.closed):  # As when it loses the scheduler.
        return False
    task = worker.state.tasks.get(key)
    return task is not None and task.state != "cancelled"
