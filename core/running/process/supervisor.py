"""Spawning commands in process groups of their own, and leaving none behind.

This drives the pipes with the event loop directly. anyio's `Process.wait` also waits for every
grandchild that holds a pipe, and before Python 3.12 it takes a thread for each child.
"""

from __future__ import annotations

import asyncio
import contextlib
import functools
import os
import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping, Sequence

import anyio

from passgrid.core.running.process import guardian
from passgrid.core.running.process.output_buffer import OutputBuffer

# Time for a helper, such as `tee`, to pass on the last output of a command that has exited.
_LINGER_SECONDS = 0.25


@functools.lru_cache(maxsize=256)
def _on_path(program: bytes, path: bytes | None) -> bytes | None:
    """Looked up once, where every spawn would try each folder in turn."""
    fixed = path and b"/" not in program and all(map(os.path.isabs, path.split(b":")))
    return shutil.which(program, path=os.fsdecode(path)) if path and fixed else None


class Child:
    """One command, with its output draining into captures."""

    def __init__(
        self,
        argv: Sequence[bytes],
        folder: str,
        env: Mapping[bytes, bytes],
        stdin: bytes,
        outputs: tuple[OutputBuffer, OutputBuffer],
    ) -> None:
        self._loop = asyncio.get_running_loop()
        self._exited, self._drained = anyio.Event(), anyio.Event()
        self._reading: dict[int, OutputBuffer] = {}
        self._writing: int | None = None
        self._unsent = memoryview(stdin)
        pipes: list[tuple[int, int]] = []
        try:
            pipes.extend(os.pipe() for _ in range(3))
            (their_in, our_in), (our_out, their_out), (our_err, their_err) = pipes
            self._process = subprocess.Popen(
                argv,
                executable=_on_path(argv[0], env.get(b"PATH")),
                cwd=folder,
                env=env,
                stdin=their_in,
                stdout=their_out,
                stderr=their_err,
                start_new_session=True,
            )
        except BaseException:
            for descriptor in (end for pipe in pipes for end in pipe):
                os.close(descriptor)
            raise
        self.group = self._process.pid
        for descriptor in (their_in, their_out, their_err):
            os.close(descriptor)
        for descriptor, capture in zip((our_out, our_err), outputs, strict=True):
            os.set_blocking(descriptor, False)
            self._reading[descriptor] = capture
            self._loop.add_reader(descriptor, self._read, descriptor)
        self._feed(our_in)
        self._watch_exit()

    @property
    def exited(self) -> bool:
        return self._exited.is_set()

    async def wait(self) -> int:
        """The exit status, negative for a signal."""
        await self._exited.wait()
        return self._process.returncode

    async def drain(self) -> None:
        if self._reading:
            with anyio.move_on_after(_LINGER_SECONDS):
                await self._drained.wait()

    def close_pipes(self) -> None:
        self._close_stdin()
        for descriptor in list(self._reading):
            self._read(descriptor)
            if descriptor in self._reading:
                self._stop_reading(descriptor)

    def _read(self, descriptor: int) -> None:
        try:
            data = os.read(descriptor, 2**16)
        except BlockingIOError:
            return
        if data:
            self._reading[descriptor].write(data)
        else:
            self._stop_reading(descriptor)

    def _stop_reading(self, descriptor: int) -> None:
        self._loop.remove_reader(descriptor)
        os.close(descriptor)
        del self._reading[descriptor]
        if not self._reading:
            self._drained.set()

    def _feed(self, descriptor: int) -> None:
        os.set_blocking(descriptor, False)
        self._writing = descriptor
        self._write(descriptor)
        if self._writing is not None:
            self._loop.add_writer(descriptor, self._write, descriptor)

    def _write(self, descriptor: int) -> None:
        try:
            self._unsent = self._unsent[os.write(descriptor, self._unsent) :]
        except BlockingIOError:
            return
        except BrokenPipeError:
            self._unsent = self._unsent[:0]
        if not self._unsent:
            self._close_stdin()

    def _close_stdin(self) -> None:
        if self._writing is not None:
            self._loop.remove_writer(self._writing)
            os.close(self._writing)
            self._writing = None

    def _watch_exit(self) -> None:
        open_pidfd: Callable[[int], int] | None = getattr(os, "pidfd_open", None)
        if open_pidfd:
            with contextlib.suppress(OSError):
                descriptor = open_pidfd(self.group)
                self._loop.add_reader(descriptor, self._reap, descriptor)
                return
        threading.Thread(target=self._wait_in_thread, daemon=True).start()

    def _reap(self, descriptor: int) -> None:
        self._loop.remove_reader(descriptor)
        os.close(descriptor)
        self._process.wait()
        self._exited.set()

    def _wait_in_thread(self) -> None:
        self._process.wait()
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(self._exited.set)


class Supervisor:
    """Owns a campaign's child processes and the guardian that outlives it."""

    def __init__(self, scratch: str) -> None:
        self.mark = f"{os.urandom(8).hex()}."
        self._scratch = scratch
        self._guardian: subprocess.Popen[bytes] | None = None
        self._pipe = -1
        self._starting = threading.Lock()  # Trials ask for their folders from threads.

    def guard(self) -> None:
        with self._starting:
            if self._guardian is not None:
                return
            reading, self._pipe = os.pipe()
            self._guardian = subprocess.Popen(
                [sys.executable, "-I", "-S", guardian.__file__, self.mark, self._scratch],
                cwd="/",
                stdin=reading,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
            os.close(reading)

    def spawn(
        self,
        argv: Sequence[bytes],
        folder: str,
        env: Mapping[bytes, bytes],
        stdin: bytes,
        outputs: tuple[OutputBuffer, OutputBuffer],
    ) -> Child:
        self.guard()
        child = Child(argv, folder, env, stdin, outputs)
        self._tell(b"+%d\n" % child.group)
        return child

    async def end(self, child: Child, mark: str) -> None:
        """End a child's group: TERM, then KILL. One cut short loses its marked processes too."""
        groups, sought = [child.group], None if child.exited else mark
        if guardian.send(signal.SIGTERM, groups, ()) or sought:
            with anyio.CancelScope(shield=True):
                await self._wait_out(child, sought)
        child.close_pipes()
        self._tell(b"-%d\n" % child.group)

    def close(self) -> None:
        """Have the guardian end whatever is left, and wait for it."""
        if self._guardian is not None:
            self._tell(b"done\n")
            os.close(self._pipe)
            self._guardian.wait()
            self._guardian = None

    async def _wait_out(self, child: Child, mark: str | None) -> None:
        groups = [child.group]
        deadline = anyio.current_time() + guardian.GRACE_SECONDS
        asked: set[int] = set()
        pause = 0.005
        while anyio.current_time() < deadline + guardian.GRACE_SECONDS:
            await anyio.sleep(pause)
            pause = min(2 * pause, 0.2)
            if anyio.current_time() >= deadline:
                guardian.send(signal.SIGKILL, groups, asked)
            if child.exited:
                left = set(await anyio.to_thread.run_sync(guardian.survivors, groups, mark))
                if not left:
                    return
                guardian.send(signal.SIGTERM, (), left - asked if mark else ())
                asked = left

    def _tell(self, line: bytes) -> None:
        with contextlib.suppress(OSError):
            os.write(self._pipe, line)
