"""Append events to a recording."""

from __future__ import annotations

import contextlib
import fcntl
import os
import threading
import time
from collections.abc import Callable
from pathlib import Path

import msgspec

from passgrid.core.base.errors import PassgridError, os_cause
from passgrid.core.base.regexes import lazy_regex
from passgrid.core.records.events import FORMAT, Event, Header
from passgrid.core.records.values import to_json_data

_SYNC_SECONDS = 0.5
_COPIED_AT_ONCE = 2**20
_PRIVATE = 0o600  # It holds prompts, answers, and any secret that masking missed.
_ELSEWHERE = "Choose another place with --record."
_STATED_FORMAT = lazy_regex(rb'\W*"type": ?"campaign", ?"format": ?(\d)\b')
_encoder = msgspec.json.Encoder()


class RecordingFailed(Exception):
    """The disk refused a write. What was written before it is intact."""


def encode(event: msgspec.Struct) -> bytes:
    """Return an event as one line of a recording."""
    try:
        return _encoder.encode(event) + b"\n"
    except UnicodeEncodeError:  # It holds a lone surrogate, which `to_json_data` replaces.
        return _encoder.encode(to_json_data(msgspec.to_builtins(event))) + b"\n"


def has_writer(path: Path) -> bool:
    """Return whether a living process is appending to the recording."""
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except OSError:
        pass  # The file is gone, or its file system has no locks.
    return False


def create_file(path: Path) -> int:
    """Open a new, private file for a recording, and return its descriptor."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        return os.open(path, os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_EXCL, _PRIVATE)
    except OSError as error:
        if os.path.lexists(path):
            raise PassgridError(
                "it exists, and passgrid never overwrites",
                f"Remove it, carry it on with `passgrid resume`, or {_ELSEWHERE.lower()}",
                file=path,
            ) from None
        cause = f"it cannot be created ({os_cause(error)})"
        raise PassgridError(cause, _ELSEWHERE, file=path) from None


class Writer:
    """A recording has one writer. The system releases its lock when the process dies."""

    def __init__(self, path: Path, descriptor: int) -> None:
        self.path = path
        self._descriptor = descriptor
        self._lock()
        # If the file is deleted, this keeps it open, since the screen and others still follow it.
        self._first_descriptor: int | None = None
        self.on_rewritten: Callable[[], None] = lambda: None
        self._writing = threading.Lock()
        self._size = os.fstat(descriptor).st_size
        self._synced_size = self._size
        self._closed = threading.Event()
        self._syncer = threading.Thread(target=self._keep_synced, daemon=True)
        self._syncer.start()

    @classmethod
    def create(cls, path: Path, header: Header) -> Writer:
        """Start a new recording. An existing file is refused."""
        writer = cls(path, create_file(path))
        try:
            writer.append(header)
        except RecordingFailed as error:
            writer.close()
            path.unlink()
            raise PassgridError(f"it cannot be written ({error})", _ELSEWHERE, file=path) from None
        _sync_folder(path.parent)
        return writer

    @classmethod
    def in_library(cls, header: Header, path: str | Path | None) -> Writer:
        """Start a recording in the library, or else at `path` with a link from the library."""
        from passgrid.core.analysis.recording import library  # Workers load this file without it.

        if not path:
            return cls.create(library.place_for(header.id, header.name), header)
        writer = cls.create(Path(path), header)
        library.remember(writer.path, header.id, header.name)
        return writer

    @classmethod
    def reopen(cls, path: Path) -> Writer:
        """Open an existing recording and take its lock. Call `continue_at` before appending."""
        try:
            return cls(path, os.open(path, os.O_RDWR | os.O_APPEND))
        except OSError as error:
            raise PassgridError(
                f"it cannot be written ({os_cause(error)})",
                "Copy it to a place that can, and resume the copy.",
                file=path,
            ) from None

    def continue_at(self, end: int) -> None:
        """Cut off a torn last line. `end` is where the last whole event ends."""
        self._raise_format()
        os.ftruncate(self._descriptor, end)
        self._size = end
        if os.pread(self._descriptor, 1, end - 1) != b"\n":
            self._write(b"\n")

    def append(self, *events: Event) -> int:
        """Hand the events to the system in one write, and return the offset of the first."""
        data = b"".join(map(encode, events))
        with self._writing:
            offset = self._size
            self._write(data)
            if self._first_descriptor is not None:
                with contextlib.suppress(OSError):
                    os.write(self._first_descriptor, data)
            self._rewrite_if_deleted()
        return offset

    def close(self) -> None:
        if not self._closed.is_set():
            self._closed.set()
            self._syncer.join()
            os.close(self._descriptor)
            if self._first_descriptor is not None:
                os.close(self._first_descriptor)

    def _rewrite_if_deleted(self) -> None:
        """Restore a deleted recording, as after an agent's `git clean`, from the open file."""
        if os.fstat(self._descriptor).st_nlink:
            return
        path = self.path
        if os.path.lexists(path):  # Another file has taken its place, and is not ours to replace.
            path = path.with_stem(f"{path.stem}-{os.urandom(2).hex()}")
        try:
            descriptor = create_file(path)
        except PassgridError:
            return  # The next look tries again.
        try:
            with open(descriptor, "ab", closefd=False) as copy:
                for offset in range(0, self._size, _COPIED_AT_ONCE):
                    copy.write(os.pread(self._descriptor, _COPIED_AT_ONCE, offset))
        except OSError:
            os.close(descriptor)
            path.unlink(missing_ok=True)
            return
        if self._first_descriptor is None:
            self._first_descriptor = self._descriptor
        else:
            os.close(self._descriptor)
        self.path, self._descriptor, self._synced_size = path, descriptor, 0
        with contextlib.suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        self.on_rewritten()

    def _raise_format(self) -> None:
        """Raise the stated format, since an older passgrid would skip events and mislead."""
        # The descriptor can only append, so open the file again. One digit's change cannot tear.
        with self.path.open("r+b") as file:
            stated = _STATED_FORMAT.match(file.read(100))
            if stated and int(stated[1]) < FORMAT:
                file.seek(stated.start(1))
                file.write(str(FORMAT).encode())

    def _write(self, data: bytes) -> None:
        """Write all of the data, or take back the part that was written."""
        try:
            written = os.write(self._descriptor, data)
            while written < len(data):
                written += os.write(self._descriptor, data[written:])
        except OSError as error:
            with contextlib.suppress(OSError):
                os.ftruncate(self._descriptor, self._size)
            raise RecordingFailed(os_cause(error)) from error
        self._size += written

    def _lock(self) -> None:
        # A reader asking `has_writer` holds the lock for an instant, so one refusal proves nothing.
        for _ in range(20):
            try:
                fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                time.sleep(0.02)
                continue
            except OSError:
                pass  # Some network file systems have no locks.
            return
        os.close(self._descriptor)
        raise PassgridError(
            "another passgrid is writing it",
            "Follow it with `passgrid watch`, where `p` ends a pause, or wait for it to end.",
            file=self.path,
        )

    def _keep_synced(self) -> None:
        closed = False
        while not closed:
            closed = self._closed.wait(_SYNC_SECONDS)
            with self._writing:
                self._rewrite_if_deleted()
            size = self._size  # Read once, since another thread is appending.
            if size != self._synced_size:
                with contextlib.suppress(OSError):
                    os.fsync(self._descriptor)
                    self._synced_size = size


def _sync_folder(folder: Path) -> None:
    """Make a new file's name survive a power cut."""
    with contextlib.suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
