"""The program of a trial process. It imports the user's code once, and runs the trials it is sent.

It leaves when its connection closes, which covers both a stop and the death of its parent.
"""

from __future__ import annotations

import asyncio
import contextlib
import faulthandler
import gc
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import anyio
import msgspec
from anyio.abc import TaskGroup

from passgrid.core.base.errors import PassgridError, describe, os_cause
from passgrid.core.reading.recording.writer import encode
from passgrid.core.running.execution.harness import Harness, step_capture_for
from passgrid.core.running.execution.local import LocalExecutor
from passgrid.core.running.trial import calling
from passgrid.core.running.trial.detail import detail_of
from passgrid.core.running.trial.event_loops import run_on_spare_loop
from passgrid.core.running.trial.log import TrialLog
from passgrid.core.running.trial.main_thread import MainThread
from passgrid.core.running.trial.messages import Concluded, TrialUpdate
from passgrid.core.running.trial.results import without_secrets
from passgrid.core.running.trial.verdict import no_verdict
from passgrid.core.running.workers import protocol

HEARTBEAT_SECONDS = 0.25
_SECONDS_TO_EXIT = 2.0  # For the user's own exit handlers.


class _Parent:
    """The connection to the parent."""

    def __init__(self, connection: socket.socket) -> None:
        self.inbox: asyncio.Queue[protocol.ToProcess] = asyncio.Queue()
        self._connection = connection
        self._lines = protocol.LineBuffer()
        self._decode = msgspec.json.Decoder(protocol.ToProcess).decode
        self._sending = threading.Lock()

    def send(self, message: msgspec.Struct) -> None:
        """It blocks, so that the message is out before the user's code can end the process."""
        line = encode(message)
        with self._sending, contextlib.suppress(OSError):
            self._connection.sendall(line)

    def listen(self, on_close: Callable[[], None]) -> None:
        loop = asyncio.get_running_loop()

        def read() -> None:
            try:
                data = self._connection.recv(2**18)
            except OSError:
                data = b""
            if not data:
                loop.remove_reader(self._connection)
                on_close()
            for line in self._lines.feed(data):
                self.inbox.put_nowait(self._decode(line))

        loop.add_reader(self._connection, read)

    def disown(self) -> None:
        """In a fork of this process, which must neither speak for it nor keep it seeming alive."""
        self._sending = threading.Lock()
        self._connection.close()


@dataclass
class _Trial:
    log: TrialLog
    scope: anyio.CancelScope
    reported_activity: str = ""


class _Trials:
    def __init__(self, parent: _Parent, harness: Harness) -> None:
        self._parent = parent
        self._harness = harness
        self._executor = LocalExecutor(harness, owns_process=True)
        self._running: dict[int, _Trial] = {}
        self._turn = anyio.Lock()

    async def serve(self, greeting: protocol.Loaded) -> None:
        async with self._executor.running(), anyio.create_task_group() as group:
            self._parent.send(greeting)
            threading.Thread(target=self._send_heartbeats, daemon=True).start()
            group.start_soon(self._send_news)
            while True:
                self._handle(await self._parent.inbox.get(), group)

    def _handle(self, message: protocol.ToProcess, group: TaskGroup) -> None:
        match message:
            case protocol.Start(number, request):
                self._running[number] = _Trial(TrialLog.of(request), anyio.CancelScope())
                group.start_soon(self._run, message)
            case protocol.Cancel(number) if number in self._running:
                self._running[number].scope.cancel()
            case protocol.Look(number) if number in self._running:
                self._report_on(number, with_detail=True)

    async def _run(self, start: protocol.Start) -> None:
        trial = self._running[start.number]
        emit = partial(self._emit, start.number)
        try:
            with trial.scope:
                async with self._turn:
                    pass  # As in the engine, only one trial starts in each pass of the loop.
                await self._executor.execute(start.request, emit, trial.log)
        except Exception as fault:
            # A bug in passgrid costs this try, not the other trials here.
            verdict = no_verdict("harness", f"passgrid: {describe(fault)}")
            emit(Concluded(self._harness.results.take(trial.log, verdict)))
        if trial.scope.cancel_called:
            self._report_on(start.number, with_detail=True)
        del self._running[start.number]
        self._parent.send(protocol.Done(start.number))

    def _emit(self, number: int, update: TrialUpdate) -> None:
        self._parent.send(protocol.Update(number, without_secrets(update, self._harness.secrets)))

    async def _send_news(self) -> None:
        while True:
            await anyio.sleep(HEARTBEAT_SECONDS)
            for number, trial in self._running.items():
                if trial.log.poll:
                    trial.log.poll()
                if trial.log.latest() != trial.reported_activity:
                    self._report_on(number, with_detail=False)

    def _report_on(self, number: int, with_detail: bool) -> None:
        trial = self._running[number]
        secrets = self._harness.secrets
        trial.reported_activity = trial.log.latest()
        news = protocol.News(
            number,
            activity=secrets.mask(trial.reported_activity),
            usage=self._harness.results.priced_usage(trial.log),
            detail=detail_of(trial.log, secrets) if with_detail else None,
        )
        self._parent.send(news)

    def _send_heartbeats(self) -> None:
        stalls = self._harness.stalls
        while True:
            time.sleep(HEARTBEAT_SECONDS)
            blocker = None
            for number, trial in self._running.copy().items():
                if trial.log is stalls.blocker:
                    blocker = number
            self._parent.send(protocol.Heartbeat(stalls.blocked_seconds, blocker))


async def _load_and_serve(parent: _Parent, main_thread: MainThread) -> None:
    load = await parent.inbox.get()
    assert isinstance(load, protocol.Load)
    settings = load.settings
    sys.path += [folder for folder in load.import_path if folder not in sys.path]
    async with contextlib.AsyncExitStack() as stack:
        refusal = None
        try:
            os.chdir(settings.folder)
            capture = step_capture_for(settings)
            if capture and settings.isolate and load.conditions:
                # A client that is made at import time needs its address before that.
                await stack.enter_async_context(capture.serving_at_one_address(load.conditions[0]))
            harness = await main_thread.run(
                partial(Harness.build, settings, load.field_keys, {}, load.conditions, capture)
            )
            profile = None
            if load.workload:
                profile = LocalExecutor(harness).check(load.workload)
        except PassgridError as error:
            file = None if error.file is None else str(error.file)
            refusal = protocol.Refused(error.cause, error.remedy, file, error.line)
        except OSError as error:
            refusal = protocol.Refused(os_cause(error), "Check the path.", error.filename)
        if refusal:
            parent.send(refusal)
            return
        if settings.isolate:
            calling.main_thread = main_thread
        await _Trials(parent, harness).serve(protocol.Loaded(profile))


def _run_loop(parent: _Parent, main_thread: MainThread) -> None:
    async def until_the_parent_leaves() -> None:
        with anyio.CancelScope() as scope:
            parent.listen(on_close=scope.cancel)
            await _load_and_serve(parent, main_thread)

    try:
        run_on_spare_loop(until_the_parent_leaves)
    except BaseException as error:
        sys.excepthook(type(error), error, error.__traceback__)
    # Python now exits as usual, unless a thread or a child that the user's code left holds it up.
    main_thread.stop()
    time.sleep(_SECONDS_TO_EXIT)
    os.killpg(0, signal.SIGKILL)


def _main(descriptor: str) -> None:
    gc.freeze()  # Collections need not look through passgrid's own modules.
    faulthandler.enable()  # A segfault then says where it happened.
    connection = socket.socket(fileno=int(descriptor))
    connection.set_inheritable(False)
    del sys.argv[1:]
    parent = _Parent(connection)
    os.register_at_fork(after_in_child=parent.disown)
    main_thread = MainThread()
    threading.Thread(target=_run_loop, args=(parent, main_thread), daemon=True).start()
    main_thread.serve()


if __name__ == "__main__":
    _main(*sys.argv[1:])
