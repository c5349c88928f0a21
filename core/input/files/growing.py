"""Read the rows of a growing file of JSON Lines or CSV, as they come."""

from __future__ import annotations

import codecs
import enum
import os
import select
import stat
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from passgrid.core.base.errors import PassgridError, os_cause
from passgrid.core.base.text import printable
from passgrid.core.input.files.decoding import stream_decoder, with_unix_newlines
from passgrid.core.input.files.delimited import (
    MOST_SEARCHED_LINES,
    HeaderSearch,
    RowReader,
    TableHeader,
)
from passgrid.core.input.files.rows import BadRow, Row, Warn
from passgrid.core.records.steps import json_or_text

# An open quote may begin a cell of several lines. Past either limit it is taken for a stray one.
_MOST_LINES_A_ROW = 200
_QUOTE_PATIENCE_SECONDS = 2.0

MOST_LINE_LENGTH = 16 * 2**20
_CHUNK_BYTES = 2**17
_HEAD_BYTES = 4096
# A writer that keeps its place in a truncated file leaves zeros before its next line, and one that
# opens the file again may repeat the byte-order mark.
_PADDING = "\0\ufeff"


class NoHeader(Exception):
    """No line near the top of the file names the columns that the caller needs."""

    def __init__(self, widest_line: list[str]) -> None:
        super().__init__(widest_line)
        self.widest_line = widest_line


class GrowingRows:
    def __init__(
        self,
        path: Path | None,
        follow: bool,
        count_known: Callable[[Sequence[str]], int],
        warn: Warn,
    ) -> None:
        """Open the file. `count_known` counts a line's names of columns, to find the header."""
        self._lines = _Lines(path, follow, warn)
        self._count_known = count_known
        self._last_header: TableHeader | None = None
        self._last_line_at = time.monotonic()
        self._start_file()

    @property
    def ended(self) -> bool:
        return self._lines.ended

    def read(self) -> list[Row | BadRow] | None:
        """Return the next few rows, or None if nothing has come."""
        lines = self._lines.read()
        if lines is None:
            if time.monotonic() - self._last_line_at > _QUOTE_PATIENCE_SECONDS:
                return list(self._flush()) or None
            return None
        self._last_line_at = time.monotonic()
        rows: list[Row | BadRow] = []
        for line in lines:
            rows += self._take(line)
        if self.ended:
            self.check_header_was_found()
        return rows

    def close(self) -> list[Row | BadRow]:
        """Return the rows that were still held behind an open quote."""
        self._lines.close()
        return list(self._flush())

    def check_header_was_found(self) -> None:
        if self._search.rejected and self._table is None and not self._is_json:
            raise NoHeader(max(self._search.rejected, key=len))

    def _start_file(self) -> None:
        self._line_number = 0
        self._is_json = False
        self._table: RowReader | None = None
        self._search = HeaderSearch(self._count_known, self._last_header)

    def _take(self, line: str | _LineMarker) -> Iterator[Row | BadRow]:
        if line is _LineMarker.NEW_FILE:
            yield from self._flush()
            self._start_file()
            return
        self._line_number += 1
        if line is _LineMarker.TOO_LONG:
            yield BadRow(self._line_number, f"it is over {MOST_LINE_LENGTH >> 20} MB")
            line = ""  # The table must still count the line.
        if self._table is not None:
            yield from self._table.read([line], final=False)
        elif self._is_json or line.lstrip().startswith("{"):
            self._is_json = True
            if row := self._json_row(line):
                yield row
        else:
            yield from self._seek_header(line)

    def _flush(self) -> Iterator[Row | BadRow]:
        """Stop waiting for a quote to close."""
        if self._table is not None:
            yield from self._table.read([], final=True)

    def _json_row(self, line: str) -> Row | BadRow | None:
        # The lines may be the items of a list, or stand in a code fence.
        text = line.strip().removesuffix(",")
        if text in ("", "]", "```"):
            return None
        value = json_or_text(text)
        if isinstance(value, dict):
            return Row(self._line_number, value)
        return BadRow(self._line_number, "it is not a JSON object")

    def _seek_header(self, line: str) -> Iterator[Row | BadRow]:
        header = self._search.try_line(self._line_number, line)
        if header is None:
            if len(self._search.rejected) > MOST_SEARCHED_LINES:
                self.check_header_was_found()
            return
        self._last_header = header
        self._table = RowReader(header, _MOST_LINES_A_ROW)
        if header.line < self._line_number:
            yield from self._table.read([line], final=False)


# The code below reads the lines of a file that grows, is rotated or is truncated.


class _LineMarker(enum.Enum):
    """A marker stands in place of a line."""

    NEW_FILE = enum.auto()  # Another file begins, perhaps with its own header.
    TOO_LONG = enum.auto()


class _Splitter:
    """A splitter cuts the text of one file into lines, as it arrives."""

    def __init__(self) -> None:
        self._unfinished_line = ""
        self._is_too_long = False
        self._ended_in_return = False

    def feed(self, text: str) -> list[str | _LineMarker]:
        if not text:
            return []
        ends_in_return = text.endswith("\r")
        if self._ended_in_return:
            text = text.removeprefix("\n")  # The chunk before ended in the middle of \r\n.
        self._ended_in_return = ends_in_return
        parts = (self._unfinished_line + with_unix_newlines(text)).split("\n")
        self._unfinished_line = parts.pop().lstrip(_PADDING)
        lines: list[str | _LineMarker] = [part.lstrip(_PADDING) for part in parts]
        if self._is_too_long and lines:
            lines[0] = _LineMarker.TOO_LONG
            self._is_too_long = False
        if len(self._unfinished_line) > MOST_LINE_LENGTH:
            self._unfinished_line = ""
            self._is_too_long = True
        return lines

    def end(self) -> list[str | _LineMarker]:
        """Return the last line, if it has no line end."""
        line = self._unfinished_line.rstrip("\x1a")  # The `copy` of Windows appends Ctrl+Z.
        self._unfinished_line = ""
        if self._is_too_long:
            self._is_too_long = False
            return [_LineMarker.TOO_LONG]
        return [line] if line else []


class _Lines:
    """This reader gives the whole lines of a file or of standard input, and never blocks."""

    def __init__(self, path: Path | None, follow: bool, warn: Warn) -> None:
        """Open the file, or standard input if there is no path. With `follow`, wait at its end."""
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
        self._descriptor = descriptor
        self._decoder: codecs.IncrementalDecoder | None = None
        self._has_warned_of_bytes = False
        self._splitter = _Splitter()
        # The head and the offset describe what was read, to notice when the file loses it.
        self._head = b""
        self._offset = 0

    def read(self) -> Sequence[str | _LineMarker] | None:
        """Return the next few whole lines, or None if nothing has come."""
        if self._is_stream:
            readable, _, _ = select.select([self._descriptor], [], [], 0)
            if not readable:
                return None
        elif self._was_truncated():
            self._warn("The file was truncated; reading it from the start.")
            return self._restart()
        chunk = os.read(self._descriptor, _CHUNK_BYTES)
        if chunk:
            self._head += chunk[: _HEAD_BYTES - len(self._head)]
            self._offset += len(chunk)
            return self._splitter.feed(self._decode(chunk))
        if self._is_stream or not self._follow:
            self.ended = True
            return self._splitter.end()
        return self._follow_rotation()

    def close(self) -> None:
        os.close(self._descriptor)

    def _decode(self, chunk: bytes) -> str:
        name = str(self._path or "Standard input")
        if self._decoder is None:
            # A bad byte is replaced, because one line must not end the read of a log.
            self._decoder = stream_decoder(chunk, name, self._warn, errors="replace")
        text = self._decoder.decode(chunk)
        if "\ufffd" in text and not self._has_warned_of_bytes:
            self._has_warned_of_bytes = True
            self._warn(f"{printable(name)} has unreadable characters (\ufffd). Write it as UTF-8.")
        return text

    def _was_truncated(self) -> bool:
        is_shorter = os.fstat(self._descriptor).st_size < self._offset
        return is_shorter or os.pread(self._descriptor, len(self._head), 0) != self._head

    def _restart(self) -> list[str | _LineMarker]:
        """Go to the start of the open file, and return the end of what was read before."""
        last_line = self._splitter.end()
        self._splitter = _Splitter()
        self._head = b""
        self._offset = os.lseek(self._descriptor, 0, os.SEEK_SET)
        return [*last_line, _LineMarker.NEW_FILE]

    def _follow_rotation(self) -> list[str | _LineMarker] | None:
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
        self._descriptor = descriptor
        self._decoder = None  # A truncated file keeps its encoding, but this is another file.
        self._warn("The file was rotated; reading the new one.")
        return self._restart()
