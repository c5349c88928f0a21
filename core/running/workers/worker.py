"""A trial process runs this program, which imports the user's code once and serves trials.

It leaves when its connection closes, which covers both a stop and the death of its parent.
"""

from __future__ import annotations

import asyncio
import atexit
import contextlib
import faulthandler
import gc
import itertools
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from functools import partial
from typing import Any

import anyio
import msgspec
from anyio.abc import TaskGroup

from passgrid.core.analysis.recording.writer import encode
from passgrid.core.base.errors import PassgridError, describe, os_cause
from passgrid.core.running.context import user_code
from passgrid.core.running.context.event_loops import MainThread, Turnstile, run_on_spare_loop
from passgrid.core.running.context.log import TrialLog
from passgrid.core.running.context.messages import (
    Cause,
    Concluded,
    GradingBegan,
    TrialUpdate,
    no_verdict,
)
from passgrid.core.running.context.results import without_secrets
from passgrid.core.running.execution.executor import LocalExecutor
from passgrid.core.running.execution.harness import Harness, step_capture_for
from passgrid.core.running.execution.profile import Profile, profile_of
from passgrid.core.running.workers import forking, protocol

HEARTBEAT_SECONDS = 0.25
_SECONDS_FOR_THREADS = 2.0  # Threads that the user's code left running get this long to end.


class _Parent:
    def __init__(self, connection: socket.socket) -> None:
        self.inbox: asyncio.Queue[protocol.ToProcess] = asyncio.Queue()
        self._connection = connection
        self._lines = protocol.LineBuffer()
        self._decode = msgspec.json.Decoder(protocol.ToProcess).decode
        self._sending = threading.Lock()

    def send(self, message: msgspec.Struct) -> None:
        """Send and block, so that the message is out before the user's code can end the process."""
        line = encode(message)
        with self._sending, contextlib.suppress(OSError):
            self._connection.sendall(line)

    @property
    def has_left(self) -> bool:
        try:
            return not self._connection.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT)
        except BlockingIOError:
            return False
        except OSError:
            return True

    def listen(self, on_close: Callable[[], None]) -> None:
        loop = asyncio.get_running_loop()
        self.inbox = asyncio.Queue()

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

    def stop_listening(self) -> None:
        asyncio.get_running_loop().remove_reader(self._connection)

    def fall_silent(self) -> None:
        """Stop sending for good, so that no thread is in mid-line when this fork ends."""
        self._sending.acquire()

    def disown(self) -> None:
        """Close the connection in a user's fork, which must not speak for us or outlive us."""
        self._sending = threading.Lock()
        self._connection.close()


@dataclass
class _Trial:
    log: TrialLog
    scope: anyio.CancelScope
    reported_activity: str = ""
    is_grading: bool = False


class _Trials:
    def __init__(
        self, parent: _Parent, harness: Harness, after_a_trial: Callable[[], None] | None = None
    ) -> None:
        """With `after_a_trial`, this serves one trial only."""
        self._parent = parent
        self._after_a_trial = after_a_trial
        self._harness = harness
        self._executor = LocalExecutor(harness, owns_process=True)
        self._running: dict[int, _Trial] = {}
        self._turnstile = Turnstile()

    async def serve(self) -> None:
        async with self._executor.running(), anyio.create_task_group() as group:
            over = threading.Event()
            heart = threading.Thread(target=self._send_heartbeats, args=(over,), daemon=True)
            heart.start()
            group.start_soon(self._send_news)
            try:
                while True:
                    self._handle(await self._parent.inbox.get(), group)
            finally:
                # A thread that lived on would keep the user's module from closing its files.
                over.set()
                heart.join()

    def _handle(self, message: protocol.ToProcess, group: TaskGroup) -> None:
        match message:
            case protocol.Start(number, request):
                log = TrialLog.of(request)
                log.on_usage = partial(self._report_usage, number, log)
                self._running[number] = _Trial(log, anyio.CancelScope())
                group.start_soon(self._run, message)
            case protocol.Cancel(number) if number in self._running:
                self._running[number].scope.cancel()
            case protocol.Look(number) if number in self._running:
                self._report_on(number, with_detail=True)
            case protocol.TakeDiff(number) if number in self._running:
                self._running[number].log.ask_for_diff(partial(self._report_diff, number))
            case protocol.ChangeTimeout(number, seconds) if number in self._running:
                self._running[number].log.change_timeout(seconds)

    async def _run(self, start: protocol.Start) -> None:
        trial = self._running[start.number]
        emit = partial(self._emit, start.number)
        reflection = None
        try:
            with trial.scope:
                await self._turnstile.wait()
                reflection = await self._executor.run_try(start.request, emit, trial.log)
        except Exception as fault:
            # A bug in passgrid costs this try, not the other trials here.
            verdict = no_verdict(Cause.HARNESS, f"passgrid: {describe(fault)}")
            emit(Concluded(self._harness.results.take(trial.log, verdict)))
        if trial.scope.cancel_called:
            self._report_on(start.number, with_detail=True)
        del self._running[start.number]
        # After a timeout the parent kills this process, so it has no successor.
        is_cut_off = trial.log.has_abandoned_code or trial.scope.cancel_called
        if self._after_a_trial and not is_cut_off:
            self._parent.stop_listening()  # The next message is for the next fork.
            self._parent.send(protocol.Done(start.number, False, reflection))
            self._after_a_trial()
        else:
            self._parent.send(protocol.Done(start.number, trial.log.has_abandoned_code, reflection))

    def _emit(self, number: int, update: TrialUpdate) -> None:
        if isinstance(update, GradingBegan) and self._harness.grader_is_users:
            # The answer has been paid for, and must outlive a grader that ends this process.
            self._running[number].is_grading = True
            self._report_on(number, with_detail=True)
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
        results = self._harness.results
        trial.reported_activity = trial.log.latest()
        detail = None
        if with_detail:
            detail = results.detail(trial.log, lacks_only_grading=trial.is_grading)
        activity = results.secrets.mask(trial.reported_activity)
        self._parent.send(protocol.News(number, activity, results.priced_usage(trial.log), detail))

    def _report_diff(self, number: int, diff: str) -> None:
        self._parent.send(protocol.DiffSoFar(number, diff))

    def _report_usage(self, number: int, log: TrialLog) -> None:
        """Report usage at once, from any thread, so that it counts even if this process dies."""
        results = self._harness.results
        activity = results.secrets.mask(log.latest())
        self._parent.send(protocol.News(number, activity, results.priced_usage(log)))

    def _send_heartbeats(self, over: threading.Event) -> None:
        stalls = self._harness.stalls
        while not over.wait(HEARTBEAT_SECONDS):
            blocker = None
            for number, trial in self._running.copy().items():
                if trial.log is stalls.blocker:
                    blocker = number
            self._parent.send(protocol.Heartbeat(stalls.blocked_seconds, blocker))


class _Program:
    """The main thread runs the user's code, and meanwhile another runs passgrid's event loop."""

    def __init__(self, parent: _Parent) -> None:
        self._parent = parent
        self._main_thread = MainThread()
        self._harness: Harness | None = None
        self._profile: Profile | None = None
        self._ended_threads: list[int | None] = []

    def run(self) -> None:
        self._beside_the_main_thread(self._load)
        harness = self._harness
        if harness is None:
            _leave_soon()
            return
        is_isolated = harness.settings.isolate
        serves_once = bool(harness.settings.sandbox_spec.base)
        forks = is_isolated and not serves_once and forking.can_fork(self._ended_threads)
        secrets = harness.secrets.names_and_values()
        self._parent.send(protocol.Loaded(self._profile, secrets, is_isolated and not forks))
        if forks:
            self._serve_in_forks(harness)
        else:
            os.register_at_fork(after_in_child=self._parent.disown)
            self._beside_the_main_thread(_Trials(self._parent, harness).serve)
        _leave_soon()

    async def _load(self) -> None:
        load = await self._parent.inbox.get()
        assert isinstance(load, protocol.Load)
        settings = load.settings
        sys.path += [folder for folder in load.import_path if folder not in sys.path]
        async with contextlib.AsyncExitStack() as stack:
            try:
                os.chdir(settings.folder)
                capture = step_capture_for(settings)
                if capture and settings.isolate and load.conditions:
                    # A client that is made at import time needs its address before that.
                    capture.keep_one_address(load.conditions[0])
                    await stack.enter_async_context(capture.serving())
                harness = await self._main_thread.run(
                    partial(Harness.build, settings, load.field_keys, {}, load.conditions, capture)
                )
                if load.workload:
                    self._profile = profile_of(harness, load.workload)
            except PassgridError as error:
                file = None if error.file is None else str(error.file)
                self._parent.send(protocol.Refused(error.cause, error.remedy, file, error.line))
            except OSError as error:
                cause = os_cause(error)
                self._parent.send(protocol.Refused(cause, "Check the path.", error.filename))
            else:
                self._harness = harness
                user_code.main_thread = self._main_thread if settings.isolate else None

    def _serve_in_forks(self, harness: Harness) -> None:
        harness.shared.network.prepare_for_forks()
        supervisor = harness.shared.supervisor
        with supervisor.guarded(ends_own_children=True):
            forks = forking.Forks(supervisor)
            for number in itertools.count():
                forks.run(partial(self._serve_one_trial, harness, forks, number))
                if self._parent.has_left:
                    return

    def _serve_one_trial(self, harness: Harness, forks: forking.Forks, number: int) -> None:
        os.register_at_fork(after_in_child=self._parent.disown)
        harness.shared.continue_in_a_fork(number)

        def end() -> None:
            """Skip the loop's slow and orderly end, since what it holds goes with the fork."""
            forks.has_served()
            self._main_thread.stop()

        self._start_loop(_Trials(self._parent, harness, after_a_trial=end).serve)
        self._main_thread.serve()
        forks.has_served()  # The fork is also done if the parent has left.
        self._parent.fall_silent()

    def _beside_the_main_thread(self, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        thread = self._start_loop(work)
        self._main_thread.serve()
        thread.join()
        self._ended_threads.append(thread.native_id)

    def _start_loop(self, work: Callable[[], Coroutine[Any, Any, None]]) -> threading.Thread:
        """Run `work` until it ends or the parent leaves, and then release the main thread."""

        async def until_the_parent_leaves() -> None:
            with anyio.CancelScope() as scope:
                self._parent.listen(on_close=scope.cancel)
                await work()
            self._parent.stop_listening()

        def run_loop() -> None:
            try:
                run_on_spare_loop(until_the_parent_leaves)
            except BaseException as error:
                sys.excepthook(type(error), error, error.__traceback__)
            self._main_thread.stop()
            if self._main_thread.busy:  # It will never come to its end by itself.
                _leave_soon()

        thread = threading.Thread(target=run_loop, daemon=True)
        thread.start()
        return thread


def _leave_soon() -> None:
    """Let Python exit as usual, unless something that the user's code left holds it up."""
    exit_handlers_began = threading.Event()
    atexit.register(exit_handlers_began.set)  # The last to be registered is the first to run.

    def kill_if_held_up() -> None:
        if exit_handlers_began.wait(_SECONDS_FOR_THREADS):
            seconds = forking.SECONDS_FOR_EXIT_HANDLERS
            time.sleep(seconds)
            note = f"Your code's exit handlers were cut off after {seconds} s.\n"
            with contextlib.suppress(OSError):
                os.write(2, note.encode())
        _flush_open_files()
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=kill_if_held_up, daemon=True).start()


def _flush_open_files() -> None:
    """Flush the user's files, so that one stuck thread does not lose what other trials wrote."""
    forking.flush(forking.open_files())


def _main(descriptor: str) -> None:
    gc.freeze()  # Collections need not look through passgrid's own modules.
    atexit.register(_flush_open_files)  # It runs after the user's own handlers.
    faulthandler.enable()  # A segfault then says where it happened.
    connection = socket.socket(fileno=int(descriptor))
    connection.set_inheritable(False)
    del sys.argv[1:]
    _Program(_Parent(connection)).run()


if __name__ == "__main__":
    _main(*sys.argv[1:])
