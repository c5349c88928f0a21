"""The function that Dask runs on a worker."""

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
from passgrid.core.input.settings.schema import Settings
from passgrid.core.reading.recording.writer import encode
from passgrid.core.running.execution.assignments import Assignment, AssignmentDone, ProcessReply
from passgrid.core.running.trial.messages import Concluded, TrialResult, TrialUpdate
from passgrid.core.running.trial.verdict import Verdict, failed, no_verdict

WORKER_DIED = no_verdict(
    "worker", "its worker died, and it is not run again unasked", retryable=False
)
_LOOK_SECONDS = 0.1
_REUSE_SECONDS = 20.0  # Well before an idle trial process leaves by itself.
_SPARE_SECONDS = 20.0
# Made here, since msgspec can crash when several threads first meet a type at once.
_decode_assignment = msgspec.json.Decoder(Assignment).decode
_decode_reply = msgspec.json.Decoder(ProcessReply).decode
_this_thread = threading.local()  # Its `idle_process` waits for the thread's next trial.
_connecting = threading.Lock()  # Dask does not guard the making of a worker's client.


class _TrialProcess:
    def __init__(self, campaign: str) -> None:
        self.used_at = time.monotonic()
        self._campaign = campaign
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "passgrid.core.running.execution.trial_process"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        assert self._process.stdin and self._process.stdout
        self._assignments = self._process.stdin
        self._replies = self._process.stdout
        self._unfinished_line = b""

    def can_serve(self, campaign: str) -> bool:
        fresh = time.monotonic() - self.used_at < _REUSE_SECONDS
        return campaign == self._campaign and fresh and self._process.poll() is None

    def send(self, assignment: Assignment) -> None:
        self._assignments.write(encode(assignment))
        self._assignments.flush()

    def receive(self) -> list[ProcessReply]:
        """The replies that come within a moment. Raises `EOFError` once the process has gone."""
        if not wait([self._replies.fileno()], _LOOK_SECONDS):
            return []
        data = os.read(self._replies.fileno(), 2**20)
        if not data:
            raise EOFError
        *lines, self._unfinished_line = (self._unfinished_line + data).split(b"\n")
        return [_decode_reply(line) for line in lines]

    def end(self, patience: float) -> int:
        """Ask it to leave, kill it after `patience` seconds, and return its exit status."""
        with contextlib.suppress(OSError):
            self._assignments.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(patience)
        self._process.kill()
        self._replies.close()
        return self._process.wait()


def run_assignment(key: str, encoded: bytes) -> bytes:
    """Run one trial, and return its updates as JSON."""
    # Dask starts a task again when its worker dies. This claim keeps the trial from running twice.
    with _connecting:
        claim: Any = Event(key, client=get_client())  # type: ignore[no-untyped-call]
    if claim.is_set():
        return msgspec.json.encode([Concluded(TrialResult(WORKER_DIED))])
    claim.set()

    assignment = _decode_assignment(encoded)
    updates: list[TrialUpdate] = []
    process = _process_for(assignment.campaign)
    ending = _attend(process, key, assignment, updates)
    # A process that is lost during the tear-down has given its verdict already.
    if ending and not any(isinstance(update, Concluded) for update in updates):
        updates.append(Concluded(TrialResult(ending)))
    return msgspec.json.encode(updates)


def _process_for(campaign: str) -> _TrialProcess:
    idle: _TrialProcess | None = getattr(_this_thread, "idle_process", None)
    _this_thread.idle_process = None
    if idle and idle.can_serve(campaign):
        return idle
    if idle:
        idle.end(0)
    return _TrialProcess(campaign)


def _attend(
    process: _TrialProcess, key: str, assignment: Assignment, updates: list[TrialUpdate]
) -> Verdict | None:
    """Collect the trial's updates. Return a verdict if the process did not get to the end."""
    deadline = time.monotonic() + _longest_trial(assignment.settings)
    try:
        process.send(assignment)
        while True:
            for reply in process.receive():
                if isinstance(reply, AssignmentDone):
                    _put_away(process, reply)
                    return None
                updates.append(reply)
            if not _is_wanted(key):
                process.end(10)
                return WORKER_DIED
            if time.monotonic() > deadline:
                process.end(0)
                timeout = assignment.settings.timeout or 0
                return failed("timeout", f"no answer after {duration(timeout)}")
    except (EOFError, OSError):
        status = process.end(1)
        reason = f"the process that ran it ended with status {status}"
        return no_verdict("worker", reason, retryable=False)


def _put_away(process: _TrialProcess, done: AssignmentDone) -> None:
    if done.process_is_leaving:
        process.end(10)
    else:
        process.used_at = time.monotonic()
        _this_thread.idle_process = process


def _longest_trial(settings: Settings) -> float:
    """The process holds each stage to the timeout. This bounds an agent that keeps it from that."""
    if not settings.timeout:
        return math.inf
    stages = 3 + settings.retries  # The agent, the grading with its retries, and a regrading.
    if settings.setup:
        stages += 1
    if settings.teardown:
        stages += 1
    if settings.reflect:
        stages *= 2
    return stages * settings.timeout + _SPARE_SECONDS


def _is_wanted(key: str) -> bool:
    """Dask stops no running task. It only marks one that is cancelled, or whose client has gone."""
    worker = get_worker()
    if worker.status in (Status.closing, Status.closed):  # As when it loses the scheduler.
        return False
    task = worker.state.tasks.get(key)
    return task is not None and task.state != "cancelled"
