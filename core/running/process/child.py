"""One command, in a process group of its own.

This drives the pipes with the event loop directly. anyio's `Process.wait` also waits for every
grandchild that holds a pipe, and before Python 3.12 it takes a thread for each child.
"""

from __future__ import annotations

import asyncio
import contextlib
import functools
import os
import shutil
import subprocess
import threading
from collections.abc import Callable, Mapping, Sequence

import anyio

from passgrid.core.running.process.output_buffer import OutputBuffer

# Time for a helper, such as `tee`, to pass on the last output of a command that has exited.
_LINGER_SECONDS = 0.25


@functools.lru_cache(maxsize=256)
def _on_path(program: bytes, path: bytes | None) -> bytes | None:
    """Find a program once. Otherwise every spawn would try each folder of PATH in turn."""
    if not path or b"/" in program:
        return None
    if not all(map(os.path.isabs, path.split(b":"))):
        return None  # Then the answer depends on the folder that the command runs in.
    return shutil.which(program, path=os.fsdecode(path))


class Child:
    """One command, whose output drains into buffers."""

    def __init__(
        self,
        argv: Sequence[bytes],
        folder: str,
        env: Mapping[bytes, bytes],
        stdin: bytes,
        outputs: tuple[OutputBuffer, OutputBuffer],
    ) -> None:
        self._loop = asyncio.get_running_loop()
        self._exited = anyio.Event()
        self._drained = anyio.Event()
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
            for reading_end, writing_end in pipes:
                os.close(reading_end)
                os.close(writing_end)
            raise
        self.group = self._process.pid
        for descriptor in (their_in, their_out, their_err):
            os.close(descriptor)
        for descriptor, buffer in zip((our_out, our_err), outputs, strict=True):
            os.set_blocking(descriptor, False)
            self._reading[descriptor] = buffer
            self._loop.add_reader(descriptor, self._read, descriptor)
        self._feed(our_in)
        watch_exit(self._process, self._exited.set)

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
            sent = os.write(descriptor, self._unsent)
        except BlockingIOError:
            return
        except BrokenPipeError:
            sent = len(self._unsent)  # The command does not want the rest.
        self._unsent = self._unsent[sent:]
        if not self._unsent:
            self._close_stdin()

    def _close_stdin(self) -> None:
        if self._writing is not None:
            self._loop.remove_writer(self._writing)
            os.close(self._writing)
            self._writing = None


def watch_exit(process: subprocess.Popen[bytes], on_exit: Callable[[], None]) -> None:
    """Have the running loop call `on_exit` once the process has ended."""
    loop = asyncio.get_running_loop()

    def reap(descriptor: int) -> None:
        loop.remove_reader(descriptor)
        os.close(descriptor)
        process.wait()
        on_exit()

    def wait_in_thread() -> None:
        process.wait()
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(on_exit)

    open_pidfd: Callable[[int], int] | None = getattr(os, "pidfd_open", None)
    if open_pidfd:
        with contextlib.suppress(OSError):
            descriptor = open_pidfd(process.pid)
            loop.add_reader(descriptor, reap, descriptor)
            return
    threading.Thread(target=wait_in_thread, daemon=True).start()
