"""Start a campaign's commands and hooks, and leave none of them behind."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import ClassVar

import anyio

from passgrid.core.base.units import duration
from passgrid.core.running.context.output import OutputBuffer, describe_exit
from passgrid.core.running.sandbox import guardian
from passgrid.core.running.sandbox.guardian import GRACE_SECONDS, MARK_VARIABLE

_RANDOM_PREFIX = os.urandom(8).hex()
# A helper such as `tee` has this long to pass on the last output of a command that has exited.
_LINGER_SECONDS = 0.25
# A brief command's output fits in its pipes, and is read at its end. That is cheaper than watching.
_UNWATCHED_SECONDS = 0.02
_stands_in_for: int | None = None  # In a fork that runs a trial, this is its parent's id.


def _process_mark() -> str:
    """Return the start of the mark of every campaign that this process runs."""
    return f"{_RANDOM_PREFIX}-{_stands_in_for or os.getpid()}."


def new_scratch_root() -> Path:
    """Return a name for a folder that a guardian will remove."""
    return Path(tempfile.gettempdir(), f"passgrid-{os.urandom(6).hex()}")


class Supervisor:
    """A supervisor owns a campaign's child processes. Its guardian ends them if passgrid dies."""

    def __init__(self, scratch: str = "") -> None:
        self.mark = f"{_process_mark()}{os.urandom(4).hex()}."
        self._scratch = scratch
        self._guardian_pipe: int | None = None

    @contextlib.contextmanager
    def guarded(self, ends_own_children: bool = False) -> Iterator[None]:
        """Keep one guardian for as long as trials run. Leaving waits for it to clean up.

        If this process dies, the guardian ends all that carries the process's mark. At an orderly
        end it takes only the campaign's commands, unless `ends_own_children` is set.
        """
        if self._guardian_pipe is not None:  # A fork uses its parent's guardian.
            yield
            return
        reading_end, writing_end = os.pipe()
        try:
            process = self._start_guardian(reading_end)
        except BaseException:
            os.close(writing_end)
            raise
        finally:
            os.close(reading_end)
        self._guardian_pipe = writing_end
        _guarded.add(self)
        try:
            yield
        finally:
            mark = _process_mark() if ends_own_children else self.mark
            self._tell_guardian(f"done {mark}")
            self._close_guardian_pipe()
            process.wait()

    def fork(self) -> int:
        """Fork as `os.fork` does, but let the child keep this process's guardian and mark."""
        global _stands_in_for
        assert self._guardian_pipe is not None
        pipe = os.dup(self._guardian_pipe)
        parent = os.getpid()
        child = os.fork()
        if child == 0:
            _stands_in_for = parent
            self._guardian_pipe = pipe
            _guarded.add(self)
        else:
            os.close(pipe)
        return child

    def spawn(
        self,
        argv: Sequence[bytes],
        folder: str,
        env: Mapping[bytes, bytes],
        stdin: bytes,
        outputs: tuple[OutputBuffer, OutputBuffer],
    ) -> Child:
        assert self._guardian_pipe is not None, "no command may start without a guardian"
        child = Child(argv, folder, env, stdin, outputs)
        self.add_group(child.group)
        return child

    def add_group(self, group: int) -> None:
        """Have the guardian end this process group too."""
        self._tell_guardian(f"+{group}")

    def remove_group(self, group: int) -> None:
        self._tell_guardian(f"-{group}")

    def add_clean_up(self, key: str, argv: Sequence[str]) -> None:
        """Have the guardian run a command last, to end something such as a container."""
        self._tell_guardian(f"run {key} {json.dumps(argv)}")

    def remove_clean_up(self, key: str) -> None:
        self._tell_guardian(f"run {key} ")

    async def end(self, child: Child, mark: str) -> None:
        """End a child's process group, with TERM and then KILL.

        If the child itself is still running, the processes that carry `mark` are ended too.
        """
        cut_short = not child.exited
        group_remains = guardian.send(signal.SIGTERM, [child.group], ())
        if group_remains or cut_short:
            with anyio.CancelScope(shield=True):
                await _wait_until_gone(child, mark if cut_short else None)
        child.close_pipes()
        self.remove_group(child.group)

    def _start_guardian(self, pipe: int) -> subprocess.Popen[bytes]:
        # With a mark of its own, another guardian would end it before it had done its work.
        env = {name: value for name, value in os.environ.items() if name != MARK_VARIABLE}
        return subprocess.Popen(
            [sys.executable, "-I", "-S", guardian.__file__, _process_mark(), self._scratch],
            cwd="/",
            env=env,
            stdin=pipe,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def _close_guardian_pipe(self) -> None:
        _guarded.discard(self)
        if self._guardian_pipe is not None:
            os.close(self._guardian_pipe)
            self._guardian_pipe = None

    def _tell_guardian(self, line: str) -> None:
        if self._guardian_pipe is not None:
            with contextlib.suppress(OSError):
                os.write(self._guardian_pipe, f"{line}\n".encode())


_guarded: set[Supervisor] = set()


def _let_go_of_guardians() -> None:
    """Close the guardians' pipes in a fork, or they would not see passgrid die."""
    global _stands_in_for
    _stands_in_for = None
    for supervisor in list(_guarded):
        supervisor._close_guardian_pipe()


os.register_at_fork(after_in_child=_let_go_of_guardians)


class OwnChildrenMarked:
    """While one of these is entered, children of Python code in this process inherit its mark."""

    _lock: ClassVar[threading.Lock] = threading.Lock()
    _entered: ClassVar[int] = 0  # Campaigns can overlap, and they share the one environment.
    _outer_mark: ClassVar[str | None] = None

    def __enter__(self) -> None:
        cls = OwnChildrenMarked
        with cls._lock:
            if cls._entered == 0:
                cls._outer_mark = os.environ.get(MARK_VARIABLE)
            cls._entered += 1
            os.environ[MARK_VARIABLE] = _process_mark()

    def __exit__(self, *_: object) -> None:
        cls = OwnChildrenMarked
        with cls._lock:
            cls._entered -= 1
            if cls._entered > 0:
                return
            if cls._outer_mark is None:
                os.environ.pop(MARK_VARIABLE, None)
            else:
                os.environ[MARK_VARIABLE] = cls._outer_mark


async def _wait_until_gone(child: Child, mark: str | None) -> None:
    groups = [child.group]
    kill_at = anyio.current_time() + GRACE_SECONDS
    give_up_at = kill_at + GRACE_SECONDS
    asked_to_end: set[int] = set()
    pause = 0.005
    while anyio.current_time() < give_up_at:
        await anyio.sleep(pause)
        pause = min(2 * pause, 0.2)
        if anyio.current_time() >= kill_at:
            guardian.send(signal.SIGKILL, groups, asked_to_end)
        if not child.exited:
            continue
        alive = set(await anyio.to_thread.run_sync(guardian.survivors, groups, mark))
        if not alive:
            return
        if mark:
            guardian.send(signal.SIGTERM, (), alive - asked_to_end)
        asked_to_end = alive


@functools.lru_cache(maxsize=256)
def _on_path(program: bytes, path: bytes | None) -> bytes | None:
    """Find a program once. Otherwise every spawn would try each folder of PATH in turn."""
    if not path or b"/" in program:
        return None
    if not all(map(os.path.isabs, path.split(b":"))):
        return None  # Then the answer depends on the folder that the command runs in.
    return shutil.which(program, path=os.fsdecode(path))


class Child:
    """A child runs one command in a process group of its own, and drains its output into buffers.

    It drives the pipes with the event loop directly. anyio's `Process.wait` also waits for every
    grandchild that holds a pipe, and before Python 3.12 it takes a thread for each child.
    """

    def __init__(
        self,
        argv: Sequence[bytes],
        folder: str,
        env: Mapping[bytes, bytes],
        stdin: bytes,
        outputs: tuple[OutputBuffer, OutputBuffer],
    ) -> None:
        self._loop = asyncio.get_running_loop()
        self._exited = asyncio.Event()
        self._drained = asyncio.Event()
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
        self._is_watching = False
        self._timer = self._loop.call_later(_UNWATCHED_SECONDS, self._watch_output)
        os.set_blocking(our_in, False)
        self._write(our_in)
        if self._unsent:
            self._writing = our_in
            self._loop.add_writer(our_in, self._write, our_in)
        else:
            os.close(our_in)
        watch_exit(self._process, self._exited.set)

    @property
    def exited(self) -> bool:
        return self._exited.is_set()

    async def wait(self) -> int:
        """Return the exit status, which is negative for a signal."""
        await self._exited.wait()
        return self._process.returncode

    async def drain(self) -> None:
        """Read what the command has left in its pipes, and give its helpers a moment to end."""
        for descriptor in list(self._reading):
            if self._read(descriptor):
                self._read(descriptor)  # This usually finds the end.
        if self._reading:
            self._watch_output()
            with anyio.move_on_after(_LINGER_SECONDS):
                await self._drained.wait()

    def close_pipes(self) -> None:
        self._timer.cancel()
        self._close_stdin()
        for descriptor in list(self._reading):
            self._read(descriptor)
            if descriptor in self._reading:
                self._stop_reading(descriptor)

    def _watch_output(self) -> None:
        if not self._is_watching:
            self._is_watching = True
            for descriptor in self._reading:
                self._loop.add_reader(descriptor, self._read, descriptor)

    def _read(self, descriptor: int) -> bool:
        """Read a piece of output, and return whether there was one."""
        try:
            data = os.read(descriptor, 2**16)
        except BlockingIOError:
            return False
        if data:
            self._reading[descriptor].write(data)
        else:
            self._stop_reading(descriptor)
        return bool(data)

    def _stop_reading(self, descriptor: int) -> None:
        if self._is_watching:
            self._loop.remove_reader(descriptor)
        os.close(descriptor)
        del self._reading[descriptor]
        if not self._reading:
            self._drained.set()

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


def run_hook(
    command: str, news: str, variables: Mapping[str, str], seconds: float, folder: str | None = None
) -> str:
    """Run the user's command for an alarm or a campaign's end, and return any problem.

    `news` may quote an agent's own text, so it goes to standard input and never into the command.
    """
    try:
        # Unlike a trial's command, it may leave a job behind, which a closed pipe would kill.
        with tempfile.TemporaryFile() as output:
            process = subprocess.Popen(
                command,
                shell=True,
                cwd=folder,
                env={**os.environ, **variables},
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
            try:
                process.communicate(f"{news}\n".encode(), seconds)
            except subprocess.TimeoutExpired:
                with contextlib.suppress(OSError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
                return f"as it had not ended after {duration(seconds)}"
            if process.returncode == 0:
                return ""
            size = output.seek(0, os.SEEK_END)
            output.seek(max(size - 2000, 0))
            return describe_exit(process.returncode, output.read().decode(errors="replace"))
    except (OSError, ValueError) as error:
        return str(error)
