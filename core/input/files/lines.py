"""The lines of a file that grows, is rotated or is truncated, or of standard input."""

from __future__ import annotations

import enum
import os
import select
import stat
import zlib
from collections.abc import Sequence
from pathlib import Path

from passgrid.core.base.errors import PassgridError, os_cause
from passgrid.core.input.files.decoding import Decoder, with_unix_newlines
from passgrid.core.input.files.problems import Warn

MOST_LINE_LENGTH = 16 * 2**20
_CHUNK_BYTES = 2**17
_HEAD_BYTES = 4096


class Mark(enum.Enum):
    """Stands in place of a line."""

    NEW_FILE = enum.auto()  # Another file begins, perhaps with its own header.
    TOO_LONG = enum.auto()


class _Splitter:
    """Cuts the chunks of one file into lines."""

    def __init__(self, decoder: Decoder) -> None:
        self._decoder = decoder
        self._unfinished_line = ""
        self._is_too_long = False
        self._ended_in_return = False

    def feed(self, chunk: bytes) -> list[str | Mark]:
        text = self._decoder.decode(chunk)
        if not text:
            return []
        ends_in_return = text.endswith("\r")
        if self._ended_in_return:
            text = text.removeprefix("\n")  # The chunk before ended in the middle of \r\n.
        self._ended_in_return = ends_in_return
        parts = (self._unfinished_line + with_unix_newlines(text)).split("\n")
        # A writer that keeps its place in a truncated file leaves zeros before its next line.
        self._unfinished_line = parts.pop().lstrip("\0")
        lines: list[str | Mark] = [_trimmed(part) for part in parts]
        if self._is_too_long and lines:
            lines[0] = Mark.TOO_LONG
            self._is_too_long = False
        if len(self._unfinished_line) > MOST_LINE_LENGTH:
            self._unfinished_line = ""
            self._is_too_long = True
        return lines

    def end(self) -> list[str | Mark]:
        """Return the last line, if it has no line end."""
        line = _trimmed(self._unfinished_line + self._decoder.decode(b"", final=True))
        self._unfinished_line = ""
        if self._is_too_long:
            self._is_too_long = False
            return [Mark.TOO_LONG]
        if not line:
            return []
        return [line]


def _trimmed(line: str) -> str:
    """Remove byte-order marks, zeros and the Ctrl+Z of DOS from the ends of a line."""
    return line.lstrip("\ufeff\0").rstrip("\x1a\0")


class Lines:
    def __init__(self, path: Path | None, follow: bool, warn: Warn) -> None:
        """With no path, it reads standard input. With `follow`, a file's end is not the end."""
        self._path = path
        self._follow = follow
        self._warn = warn
        self.ended = False
        try:
            descriptor = os.dup(0) if path is None else os.open(path, os.O_RDONLY)
            mode = os.fstat(descriptor).st_mode
        except OSError as error:
            raise PassgridError(os_cause(error), "Check the path.", file=path) from None
        if stat.S_ISDIR(mode):
            os.close(descriptor)
            raise PassgridError("it is a folder", "Name a file of outcomes.", file=path)
        self._is_stream = path is None or not stat.S_ISREG(mode)
        self._start_file(descriptor)

    def _start_file(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._splitter = _Splitter(Decoder(self._path or "Standard input", self._warn))
        # These describe what was read, to notice when the file no longer holds it.
        self._head = b""
        self._offset = 0
        self._checksum = 0

    def read(self) -> Sequence[str | Mark] | None:
        """Return the next few whole lines, or None if nothing has come."""
        if self._is_stream:
            readable, _, _ = select.select([self._descriptor], [], [], 0)
            if not readable:
                return None
        else:
            lines = self._recover_from_truncation()
            if lines is not None:
                return lines
        chunk = os.read(self._descriptor, _CHUNK_BYTES)
        if chunk:
            self._head += chunk[: _HEAD_BYTES - len(self._head)]
            self._offset += len(chunk)
            self._checksum = zlib.crc32(chunk, self._checksum)
            return self._splitter.feed(chunk)
        if self._is_stream or not self._follow:
            self.ended = True
            return self._splitter.end()
        return self._follow_rotation()

    def close(self) -> None:
        os.close(self._descriptor)

    def _restart(self, descriptor: int) -> list[str | Mark]:
        last_line = self._splitter.end()
        os.lseek(descriptor, 0, os.SEEK_SET)
        self._start_file(descriptor)
        return [*last_line, Mark.NEW_FILE]

    def _recover_from_truncation(self) -> list[str | Mark] | None:
        """Return None if the file still holds what was read."""
        size = os.fstat(self._descriptor).st_size
        same_start = os.pread(self._descriptor, len(self._head), 0) == self._head
        if same_start and size >= self._offset:
            return None
        if same_start and size > _HEAD_BYTES:
            self._warn("The file lost its end; reading on from there.")
            self._offset = os.lseek(self._descriptor, size, os.SEEK_SET)
            return self._splitter.end()
        self._warn("The file was truncated; reading it from the start.")
        return self._restart(self._descriptor)

    def _follow_rotation(self) -> list[str | Mark] | None:
        """Move to the file that now has the path. Return None if there is none to move to."""
        assert self._path
        try:
            new = os.stat(self._path)
            old = os.fstat(self._descriptor)
            # The old file is left only once the new one has content, as its writer may lag.
            if os.path.samestat(new, old) or new.st_size == 0 or old.st_size > self._offset:
                return None
            descriptor = os.open(self._path, os.O_RDONLY)
        except OSError:
            return None
        os.close(self._descriptor)
        # A program that saves by replacing the file repeats what was read.
        was_replaced = old.st_nlink == 0
        if was_replaced and _read_checksum(descriptor, self._offset) == self._checksum:
            self._descriptor = descriptor
            return []
        self._warn("The file was rotated; reading the new one.")
        return self._restart(descriptor)


def _read_checksum(descriptor: int, size: int) -> int | None:
    """Read `size` bytes and return their checksum, or None if there are fewer."""
    checksum = 0
    while size > 0:
        chunk = os.read(descriptor, min(size, _CHUNK_BYTES))
        if not chunk:
            return None
        checksum = zlib.crc32(chunk, checksum)
        size -= len(chunk)
    return checksum
