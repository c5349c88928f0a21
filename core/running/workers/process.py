"""Start one trial process, send it trials, and report its death."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import math
import os
import select
import signal
import socket
import subprocess
import sys
import threading
import time
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import anyio
import msgspec

from passgrid.core.analysis.recording.writer import encode
from passgrid.core.base.errors import PassgridError
from passgrid.core.base.units import duration
from passgrid.core.running import verdicts
from passgrid.core.running.context import messages
from passgrid.core.running.context.log import OnDiff, TrialLog
from passgrid.core.running.context.messages import (
    Cause,
    Emit,
    TrialRequest,
    TrialResult,
    TrialUpdate,
    Verdict,
    no_verdict,
)
from passgrid.core.running.context.output import OutputBuffer, describe_exit
from passgrid.core.running.sandbox import guardian
from passgrid.core.running.sandbox.processes import watch_exit
from passgrid.core.running.workers import protocol

# Given a program's words, this returns the words and environment that start it in its place.
StartOf = Callable[[list[str]], tuple[list[str], dict[str, str]]]

_MOST_SECONDS_TO_LOAD = 600
_TICK_SECONDS = 0.25
_BLOCKED_GRACE_SECONDS = 3.0  # These count from the timeout, or from a cancellation.
_SECONDS_TO_CANCEL = 9.0  # This is enough for a tear-down, and for killing its commands.
_SECONDS_TO_LEAVE = 15.0  # This is enough for the user's exit handlers.
_SECONDS_TO_LEAVE_AFTER_CUT_OFF = 6.0
_SUSPENSION_SECONDS = 2.0
_SUSPENDED = no_verdict(Cause.HARNESS, "passgrid was suspended while its deadline ran")
# The decoders are made here, since msgspec can crash when threads first meet a type at once.
_decode_greeting = msgspec.json.Decoder(protocol.Greeting).decode
_decode_message = msgspec.json.Decoder(protocol.FromProcess).decode


@dataclass(eq=False)
class _RemoteTrial:
    log: TrialLog
    # None follows the last update.
    updates: asyncio.Queue[TrialUpdate | None] = field(default_factory=asyncio.Queue)
    is_over: bool = False
    is_grading: bool = False
    has_concluded: bool = False
    is_cancelled: bool = False
    was_suspended: bool = False
    has_abandoned_code: bool = False
    reflection: TrialRequest | None = None
    on_diff: OnDiff | None = None  # This is set while the process takes a diff.


class TrialProcess(asyncio.Protocol):
    """A trial process starts at once. Call `load` and `connect`, and then `run` trials in it."""

    def __init__(
        self, load: protocol.Load, start_of: StartOf, on_output: Callable[[bytes], None]
    ) -> None:
        """`on_output` gets what the process prints outside any trial, on a thread of its own."""
        self.is_alive = True
        self.has_abandoned_code = False  # Something that was cut off may still be running in it.
        self.serves_once = False  # It cannot give a second trial the modules as they were.
        self._load = load
        self._socket, theirs = socket.socketpair()
        with theirs:
            # -P keeps the user's files, such as a text.py, out of passgrid's own imports.
            program = [sys.executable, "-P", "-u", "-m", f"{__package__}.worker"]
            argv, env = start_of([*program, str(theirs.fileno())])
            self._process = subprocess.Popen(
                argv,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        self.group = self._process.pid
        # It runs at most once: when called, or else when this object or the program goes.
        self._kill_group = weakref.finalize(self, _kill_group, self._process, os.getpid())
        self._output = OutputBuffer()
        self._output_thread = threading.Thread(
            target=_pump, args=(self._process, self._output, on_output), daemon=True
        )
        self._output_thread.start()
        self._lines = protocol.LineBuffer()
        self._trials: dict[int, _RemoteTrial] = {}
        self._outlived: dict[int, Emit] = {}  # These trials' code may still be spending.
        self._numbers = itertools.count()
        self._transport: asyncio.Transport | None = None
        self._exited: anyio.Event | None = None
        self._heartbeat = protocol.Heartbeat(0.0, None)
        self._silent_ticks = 0
        self._ticked_at = 0.0
        self._blocked_too_long = False

    # Starting.

    def load(self) -> protocol.Loaded:
        """Wait while the process imports the user's code. Raise `PassgridError` if that fails."""
        try:
            with contextlib.suppress(OSError):
                self._socket.sendall(encode(self._load))
            greeting = _decode_greeting(self._first_line())
            if isinstance(greeting, protocol.Refused):
                raise PassgridError(
                    greeting.cause, greeting.remedy, file=greeting.file, line=greeting.line
                )
        except BaseException:
            self.kill()
            self._socket.close()
            raise
        self.serves_once = greeting.serves_once
        return greeting

    def _first_line(self) -> bytes:
        give_up_at = time.monotonic() + _MOST_SECONDS_TO_LOAD
        poller = select.poll()
        poller.register(self._socket, select.POLLIN)
        remedy = "Move that work out of the import, or run the agent as a command."
        while time.monotonic() < give_up_at:
            has_exited = self._process.poll() is not None
            data = b""
            if poller.poll(100):
                with contextlib.suppress(OSError):
                    data = self._socket.recv(2**18)
                has_exited = not data
            lines = self._lines.feed(data)
            if lines:
                return lines[0]  # Any others are heartbeats.
            if has_exited:
                cause = f"importing your code ended its process ({self._how_it_ended()})"
                raise PassgridError(cause, remedy)
        cause = f"importing your code had not ended after {duration(_MOST_SECONDS_TO_LOAD)}"
        raise PassgridError(cause, remedy)

    async def connect(self) -> None:
        loop = asyncio.get_running_loop()
        self._exited = anyio.Event()
        self._transport, _ = await loop.create_unix_connection(lambda: self, sock=self._socket)
        watch_exit(self._process, self._on_exit)
        self._ticked_at = time.monotonic()
        loop.call_later(_TICK_SECONDS, self._tick)

    # Trials.

    async def run(self, request: TrialRequest, emit: Emit, log: TrialLog) -> TrialRequest | None:
        """Run one try, and return the reflection that is to follow it, if one is.

        If the process is lost meanwhile, the try ends in an error.
        """
        number = next(self._numbers)
        trial = _RemoteTrial(log, has_concluded=request.action is messages.TrialAction.REFLECT)
        self._trials[number] = trial
        loop = asyncio.get_running_loop()
        log.ask_for_detail = partial(self._look_from_any_thread, loop, number)
        log.take_diff = lambda on_diff: loop.call_soon_threadsafe(
            self._ask_for_diff, number, on_diff
        )
        log.timeout = log.timeout or self._load.settings.timeout
        log.on_new_timeout = lambda: self._send(protocol.ChangeTimeout(number, log.timeout or 0))
        self._send(protocol.Start(number, msgspec.structs.replace(request, timeout=log.timeout)))
        try:
            await self._relay(trial, emit)
        finally:
            try:
                if not trial.is_over:
                    await self._cancel(number, emit)
            finally:
                del self._trials[number]
                if trial.has_abandoned_code:
                    self._outlived[number] = emit
        return trial.reflection

    async def _relay(self, trial: _RemoteTrial, emit: Emit) -> None:
        while (update := await trial.updates.get()) is not None:
            if trial.was_suspended and _is_timeout(update):
                # The trial ran on, but whatever it was waiting for may have been suspended too.
                assert isinstance(update, messages.Concluded)
                result = msgspec.structs.replace(update.result, verdict=_SUSPENDED)
                update = messages.Concluded(result)
            emit(update)
        trial.is_over = True

    async def _cancel(self, number: int, emit: Emit) -> None:
        trial = self._trials[number]
        trial.is_cancelled = True
        self.has_abandoned_code = True
        self._send(protocol.Cancel(number))
        with anyio.move_on_after(_SECONDS_TO_CANCEL, shield=True):
            await self._relay(trial, emit)
        if not trial.is_over:
            self.kill()

    def _look_from_any_thread(self, loop: asyncio.AbstractEventLoop, number: int) -> None:
        loop.call_soon_threadsafe(self._send, protocol.Look(number))

    def _ask_for_diff(self, number: int, on_diff: OnDiff) -> None:
        if trial := self._trials.get(number):
            trial.on_diff = on_diff
            self._send(protocol.TakeDiff(number))

    def _send(self, message: protocol.ToProcess) -> None:
        if self._transport and not self._transport.is_closing():
            self._transport.write(encode(message))

    def data_received(self, data: bytes) -> None:
        self._silent_ticks = 0
        for line in self._lines.feed(data):
            message = _decode_message(line)
            if isinstance(message, protocol.Heartbeat):
                self._heartbeat = message
            elif message.number in self._trials:
                self._receive(self._trials[message.number], message)
            elif isinstance(message, protocol.Update) and message.number in self._outlived:
                self._outlived[message.number](message.update)

    def _receive(self, trial: _RemoteTrial, message: protocol.FromProcess) -> None:
        match message:
            case protocol.News(_, activity, usage, detail):
                trial.log.take_news(activity, usage, detail)
            case protocol.DiffSoFar(_, diff) if on_diff := trial.on_diff:
                trial.on_diff = None
                on_diff(diff)
            case protocol.Update(_, messages.GradingBegan()):
                trial.is_grading = True
            case protocol.Update(_, update):
                self._pass_on(trial, update)
            case protocol.Done(_, has_abandoned_code, reflection):
                if has_abandoned_code:
                    self.has_abandoned_code = trial.has_abandoned_code = True
                trial.reflection = reflection
                trial.has_concluded = True
                trial.updates.put_nowait(None)

    def _pass_on(self, trial: _RemoteTrial, update: TrialUpdate) -> None:
        if isinstance(update, messages.Concluded | messages.GradingRetried | messages.Probed):
            trial.log.forget_usage()  # The result counts it.
        if isinstance(update, messages.Concluded):
            if trial.has_concluded:
                return
            trial.has_concluded = True
        trial.updates.put_nowait(update)

    # Ending.

    def kill(self) -> None:
        """Kill the process and its group. Its own guardian ends their commands."""
        self.is_alive = False
        self._kill_group()

    async def close(self, at_once: bool = False) -> None:
        """Let the process exit by itself, or with `at_once` kill it, and wait until it has gone."""
        self.is_alive = False
        if self._exited and self._transport:
            if at_once:
                self.kill()
            elif not self._transport.is_closing():
                self._transport.write_eof()
            seconds = _SECONDS_TO_LEAVE
            if self.has_abandoned_code:
                seconds = _SECONDS_TO_LEAVE_AFTER_CUT_OFF
            with anyio.move_on_after(seconds, shield=True):
                await self._exited.wait()
        else:
            self._socket.close()
        self.kill()

    def connection_lost(self, exc: Exception | None) -> None:
        if self.is_alive:
            # It is probably exiting. If it only closed its socket, it is of no more use.
            self.is_alive = False
            asyncio.get_running_loop().call_later(_BLOCKED_GRACE_SECONDS, self.kill)

    def _tick(self) -> None:
        """Kill the process if the user's code has had it blocked for longer than it may run."""
        if not self.is_alive:
            return
        now = time.monotonic()
        if now - self._ticked_at > _SUSPENSION_SECONDS:
            for trial in self._trials.values():
                trial.was_suspended = True
        self._ticked_at = now
        # Silence is counted in ticks, which do not come while this process is suspended itself.
        self._silent_ticks += 1
        blocked_seconds = self._heartbeat.blocked_seconds + self._silent_ticks * _TICK_SECONDS
        if blocked_seconds > self._seconds_it_may_block() + _BLOCKED_GRACE_SECONDS:
            self._blocked_too_long = True
            self.kill()
        else:
            asyncio.get_running_loop().call_later(_TICK_SECONDS, self._tick)

    def _seconds_it_may_block(self) -> float:
        settings = self._load.settings
        trials = self._trials.values()
        if any(trial.is_cancelled for trial in trials):
            return 0
        timeout = next((trial.log.timeout for trial in trials), settings.timeout)
        if any(trial.is_grading for trial in trials):
            return max(settings.grading_seconds(timeout), timeout or 0)
        return timeout or math.inf

    def _on_exit(self) -> None:
        assert self._exited and self._transport
        self.kill()
        self._read_last_words()
        self._transport.abort()
        for number, trial in self._trials.items():
            if not (trial.has_concluded or trial.is_cancelled):
                self._report_loss(number, trial)
            trial.updates.put_nowait(None)
        self._exited.set()

    def _read_last_words(self) -> None:
        """Read what is left on the socket, since a verdict sent just before the end counts."""
        with contextlib.suppress(OSError):
            while data := self._socket.recv(2**18):
                self.data_received(data)

    def _report_loss(self, number: int, trial: _RemoteTrial) -> None:
        if self._load.settings.teardown:
            notice = "A tear-down did not run, because its trial's process had ended."
            trial.updates.put_nowait(messages.Noticed(notice))
        verdict = self._verdict_on_lost(number, trial)
        result = TrialResult(verdict, trial.log.remote_detail, usage=trial.log.usage)
        trial.log.forget_usage()
        trial.updates.put_nowait(messages.Concluded(result))

    def _verdict_on_lost(self, number: int, trial: _RemoteTrial) -> Verdict:
        was_alone = len(self._trials) == 1 and not self.has_abandoned_code
        if not self._blocked_too_long:
            ending = self._how_it_ended()
            code = self._process.returncode
            return verdicts.of_lost_process(code, ending, was_alone, trial.is_grading)
        timeout = trial.log.timeout
        is_to_blame = was_alone or number == self._heartbeat.blocker
        if is_to_blame and trial.is_grading:
            return verdicts.of_grading_timeout()
        if not (timeout and is_to_blame):
            return no_verdict(Cause.PROCESS, "its process was blocked, and had to be killed")
        return verdicts.of_timeout(timeout)

    def _how_it_ended(self) -> str:
        """Return the exit status and, in a second paragraph, the process's last output."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(1)
        self.kill()
        code = self._process.wait()
        self._output_thread.join(0.2)
        output = self._output.ending().strip()
        ending = describe_exit(code, "")
        return f"{ending}\n\n{output}" if output else ending


def _is_timeout(update: TrialUpdate) -> bool:
    return isinstance(update, messages.Concluded) and update.result.verdict.mode == "timeout"


def _kill_group(process: subprocess.Popen[bytes], parent: int) -> None:
    if os.getpid() == parent:  # A fork of the parent must leave the parent's children alone.
        guardian.send(signal.SIGKILL, [process.pid], ())


def _pump(
    process: subprocess.Popen[bytes], kept: OutputBuffer, on_output: Callable[[bytes], None]
) -> None:
    assert process.stdout
    with process.stdout as pipe:
        while data := os.read(pipe.fileno(), 2**16):
            kept.write(data)
            on_output(data)
