"""The lines of a file that grows, is rotated or is truncated, or of standard input."""

from __future__ import annotations

import codecs
import os
import select
import stat
import zlib
from collections.abc import Callable
from pathlib import Path

from passgrid.core.base.errors import PassgridError, os_cause
from passgrid.core.input.files.decoding import encoding_of

MOST_LINE_BYTES = 16 * 2**20
_CHUNK_BYTES = 2**17
_HEAD_BYTES = 4096
# In place of a line: another file begins, with its own header; or a line was too long to keep.
NEW_FILE, TOO_LONG = "\0new", "\0long"


class _Splitter:
    def __init__(self) -> None:
        self._transcode: Callable[[bytes], str] | None = None
        self._begun = self._overflowing = self._after_return = False
        self._rest = b""

    def feed(self, data: bytes) -> list[str]:
        if not self._begun:
            self._begun = True
            if (encoding := encoding_of(data) or "utf-8") != "utf-8":
                self._transcode = codecs.getincrementaldecoder(encoding)("replace").decode
        if self._transcode:
            data = self._transcode(data).encode()
        if self._after_return:
            data = data.removeprefix(b"\n")
        self._after_return = data.endswith(b"\r")
        *whole, self._rest = (self._rest + data + b".").splitlines()
        self._rest, lines = self._rest[:-1], [_text(line) for line in whole]
        if self._overflowing and lines:
            lines[0], self._overflowing = TOO_LONG, False
        if len(self._rest) > MOST_LINE_BYTES:
            self._rest, self._overflowing = b"", True
        return lines

    def end(self) -> list[str]:
        last = TOO_LONG if self._overflowing else _text(self._rest)
        self._rest, self._overflowing = b"", False
        return [last] if last else []


def _text(line: bytes) -> str:
    try:
        text = line.decode()
    except UnicodeDecodeError:
        text = line.decode("cp1252", "replace")
    # A writer that keeps its place in a truncated file leaves zeros before its next line.
    return text.lstrip("\ufeff\0").rstrip("\x1a\0")


class Lines:
    def __init__(self, path: Path | None, follow: bool, tell: Callable[[str], None]) -> None:
        """With no path it reads standard input."""
        self._path, self._follow, self._tell = path, follow, tell
        self.ended = False
        self._offset = self._checksum = 0
        try:
            self._start(os.dup(0) if path is None else os.open(path, os.O_RDONLY))
            if stat.S_ISDIR(mode := os.fstat(self._file).st_mode):
                raise PassgridError("it is a folder", "Name a file of outcomes.", file=path)
        except OSError as error:
            raise PassgridError(os_cause(error), "Check the path.", file=path) from None
        self._is_stream = path is None or not stat.S_ISREG(mode)

    def read(self) -> list[str] | None:
        """The next few whole lines. None when nothing has come."""
        if self._is_stream and not select.select([self._file], [], [], 0)[0]:
            return None
        if not self._is_stream and (lines := self._after_truncation()) is not None:
            return lines
        if data := os.read(self._file, _CHUNK_BYTES):
            self._head += data[: _HEAD_BYTES - len(self._head)]
            self._offset, self._checksum = (
                self._offset + len(data),
                zlib.crc32(data, self._checksum),
            )
            return self._splitter.feed(data)
        if self._is_stream or not self._follow:
            self.ended = True
            return self._splitter.end()
        return self._after_rotation()

    def close(self) -> None:
        os.close(self._file)

    def _start(self, file: int) -> None:
        self._file, self._splitter = file, _Splitter()
        self._head, self._offset, self._checksum = b"", 0, 0

    def _after_truncation(self) -> list[str] | None:
        size = os.fstat(self._file).st_size
        same_start = os.pread(self._file, len(self._head), 0) == self._head
        if same_start and size >= self._offset:
            return None
        last = self._splitter.end()
        if same_start and size > _HEAD_BYTES:
            self._tell("The file lost its end; reading on from there.")
            self._offset = os.lseek(self._file, size, os.SEEK_SET)
            return last
        self._tell("The file was truncated; reading it from the start.")
        os.lseek(self._file, 0, os.SEEK_SET)
        self._start(self._file)
        return [*last, NEW_FILE]

    def _after_rotation(self) -> list[str] | None:
        """The old file is left only once the new one has content, as its writer may lag."""
        assert self._path
        try:
            now, old = os.stat(self._path), os.fstat(self._file)
            if os.path.samestat(now, old) or not now.st_size or old.st_size > self._offset:
                return None
            file = os.open(self._path, os.O_RDONLY)
        except OSError:
            return None
        os.close(self._file)
        # A program that saves by replacing the file repeats what was read.
        if not old.st_nlink and _checksum(file, self._offset) == self._checksum:
            self._file = file
            return []
        self._tell("The file was rotated; reading the new one.")
        os.lseek(file, 0, os.SEEK_SET)
        last = self._splitter.end()
        self._start(file)
        return [*last, NEW_FILE]


def _checksum(file: int, size: int) -> int | None:
    checksum = 0
    while size and (data := os.read(file, min(size, _CHUNK_BYTES))):
        checksum, size = zlib.crc32(data, checksum), size - len(data)
    return None if size else checksum
