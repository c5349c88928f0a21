"""Decode outside files, which happens only here. chardet chooses the encoding."""

from __future__ import annotations

import codecs
import contextlib
import functools
import io
from collections.abc import Iterator
from pathlib import Path

from passgrid.core.base.errors import PassgridError, os_cause
from passgrid.core.base.text import printable
from passgrid.core.input.files.rows import Broken, Warn

MOST_BYTES = 512 * 2**20
_PIECE_BYTES = 2**20
_MOST_EXPANSION = 100
_GZIP = b"\x1f\x8b"
_SAVE_AS_UTF8 = "Save it as UTF-8."

# Given every encoding to choose from, chardet misreads short Western files.
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "cp1252"]
_ENCODINGS += ["utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"]
# Nothing in a file proves one of these encodings, so the user is told that it was chosen.
_UNSURE_ENCODINGS = {"cp1252": "Windows-1252", "utf-16-le": "UTF-16", "utf-16-be": "UTF-16"}
_MULTIBYTE_UTF8 = bytes(range(0x80, 0xF5))


@functools.cache
def log_warning(text: str) -> None:
    """Log a warning once. Unless the program has set logging up, it goes to standard error."""
    import logging

    logging.getLogger("passgrid").warning("Note: %s", text)


def ignore_warning(text: str) -> None:
    """Drop a warning, during a first look at a file whose reader will give it again."""


def _encoding_of(data: bytes, name: Path | str, warn: Warn) -> str:
    """Return the name of the codec that chardet chooses, or refuse the data as binary."""
    import chardet

    result = chardet.detect(
        data,
        include_encodings=_ENCODINGS,
        max_bytes=len(data) or 1,  # The only accent may be at the very end.
        compat_names=False,
    )
    encoding = result["encoding"]
    # UTF-8 includes ASCII, and the rest of a stream may have an accent. Terminal colour codes make
    # chardet call ASCII binary, of no format that it knows.
    is_unknown = result["mime_type"] == "application/octet-stream" and b"\0" not in data
    if (is_unknown or encoding in ("ascii", "cp1252")) and data.isascii():
        return "utf-8"
    if encoding is None:
        raise Broken(
            f"it looks like binary data ({result['mime_type']}), not text",
            "Save it as CSV, JSON or YAML, in UTF-8.",
        )
    if label := _UNSURE_ENCODINGS.get(encoding):
        warn(f"{printable(str(name))} is not UTF-8, so it was read as {label}. {_SAVE_AS_UTF8}")
    return encoding


def read_text(path: Path, warn: Warn = log_warning) -> str:
    """Return a file's text, with `\\n` line ends and no byte-order marks."""
    return decode_text(read_bytes(path), path, warn)


def decode_text(data: bytes, path: Path, warn: Warn) -> str:
    """Return the text in all the bytes of a file, as `read_text` does."""
    try:
        text = data.decode(_encoding_of(data, path, warn))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise Broken("its encoding is unclear", _SAVE_AS_UTF8, file=path, line=line) from None
    except Broken as error:
        raise error.at(path) from None
    # Files joined with cat have a byte-order mark at each seam, and `copy` ends them with Ctrl+Z.
    text = with_unix_newlines(text).lstrip("\ufeff").replace("\n\ufeff", "\n").rstrip("\x1a")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise Broken("it holds a NUL byte, so it is not text", _SAVE_AS_UTF8, file=path, line=line)
    return text


def stream_decoder(
    start: bytes, name: Path | str, warn: Warn, errors: str = "strict"
) -> codecs.IncrementalDecoder:
    """Return the decoder for a file of which only the start has been read."""
    # The start may end inside a UTF-8 character, whose first half would look like Windows-1252.
    encoding = _encoding_of(start.rstrip(_MULTIBYTE_UTF8), name, warn)
    return codecs.getincrementaldecoder(encoding)(errors)


@contextlib.contextmanager
def unpacked(path: Path) -> Iterator[io.BufferedIOBase]:
    """Open a file, which may be gzipped."""
    with path.open("rb") as file:
        if not file.peek(2).startswith(_GZIP):
            yield file
            return
        import gzip
        import zlib

        try:
            yield gzip.GzipFile(fileobj=file)
        except (gzip.BadGzipFile, EOFError, zlib.error):
            raise Broken(
                "it is gzipped, and damaged or cut short", "Copy it again.", file=path
            ) from None


def format_suffix(path: Path) -> str:
    """Return the extension that names a file's format, such as `.csv` for `runs.CSV.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_bytes(path: Path) -> bytes:
    too_large = PassgridError(f"it is over {MOST_BYTES >> 20} MB", "Split it.", file=path)
    try:
        with unpacked(path) as file:
            if path.stat().st_size > MOST_BYTES:
                raise too_large
            data = file.read(MOST_BYTES + 1)  # A pipe has no size to check beforehand.
    except OSError as error:
        raise PassgridError(os_cause(error), "Check the path.", file=path) from None
    if len(data) > MOST_BYTES:
        raise too_large
    return data


def stream_text(path: Path, warn: Warn) -> Iterator[str]:
    """Yield a file's text in pieces, for a file that may not fit in memory."""
    with unpacked(path) as file:
        most = max(MOST_BYTES, _MOST_EXPANSION * path.stat().st_size)
        piece = file.read(_PIECE_BYTES)
        decoder = stream_decoder(piece, path, warn)
        while piece:
            if (most := most - len(piece)) < 0:
                raise PassgridError("it unpacks to too much", "Unpack it yourself.", file=path)
            try:
                yield decoder.decode(piece)
            except UnicodeDecodeError:
                raise Broken("its encoding is unclear", _SAVE_AS_UTF8, file=path) from None
            piece = file.read(_PIECE_BYTES)


def with_unix_newlines(text: str) -> str:
    # Python's csv module ends lines with \r\r\n on Windows, unless the file is opened with care.
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
