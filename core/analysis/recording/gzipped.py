"""Unpack a gzipped recording to a temporary file, in which seeking is fast."""

from __future__ import annotations

import tempfile
import zlib
from pathlib import Path
from typing import IO

from passgrid.core.base.errors import PassgridError

_MOST_BYTES = 16 * 2**30
# An archive that expands more than real recordings do gets lower limits.
_USUAL_EXPANSION = 100
_MOST_BYTES_IF_UNUSUAL = 512 * 2**20
_MOST_LINE_BYTES_IF_UNUSUAL = 32 * 2**20


def unpack(packed: IO[bytes], path: Path) -> tuple[IO[bytes], int | None]:
    """Return what can be unpacked, and the line at which the archive breaks off, if it does."""
    import gzip

    unpacked = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the recording)
    lines = 0
    line_bytes = 0
    broken_line = None
    try:
        with gzip.GzipFile(fileobj=packed) as source:
            while chunk := source.read1(2**16):
                unpacked.write(chunk)
                line_ends = chunk.count(b"\n")
                lines += line_ends
                line_bytes = 0 if line_ends else line_bytes + len(chunk)
                if excess := _excess(packed.tell(), unpacked.tell(), line_bytes):
                    unpacked.close()
                    raise PassgridError(
                        excess, "If you trust it, unpack it with gunzip.", file=path
                    )
    except (EOFError, zlib.error, gzip.BadGzipFile):
        broken_line = lines + 1
    unpacked.seek(0)
    return unpacked, broken_line


def _excess(packed_bytes: int, unpacked_bytes: int, line_bytes: int) -> str | None:
    """Return which limit the part that has been unpacked is past, if any."""
    if unpacked_bytes > _MOST_BYTES:
        return f"it unpacks to over {_MOST_BYTES >> 30} GB"
    if unpacked_bytes <= _USUAL_EXPANSION * packed_bytes:
        return None
    expands = f"it expands over {_USUAL_EXPANSION} times"
    if unpacked_bytes > _MOST_BYTES_IF_UNUSUAL:
        return f"{expands}, to over {_MOST_BYTES_IF_UNUSUAL >> 20} MB"
    if line_bytes > _MOST_LINE_BYTES_IF_UNUSUAL:
        return f"{expands}, and has a line of over {_MOST_LINE_BYTES_IF_UNUSUAL >> 20} MB"
    return None
