"""Keep what was worked out from recordings between runs. Losing any of it only costs time."""

from __future__ import annotations

import contextlib
import os
import zlib
from pathlib import Path
from typing import TypeVar

import msgspec
import platformdirs

from passgrid.core.base.version import VERSION

_Entry = TypeVar("_Entry")
_LAYOUT = 11  # Raise this when an entry's meaning changes between two versions.


def key_of(path: Path) -> str:
    """Return a key that changes whenever the file does."""
    stat = path.stat()
    times = stat.st_mtime_ns, stat.st_ctime_ns  # A copy can keep the first, but not the second.
    return ascii((VERSION, _LAYOUT, str(path.resolve()), stat.st_size, times))


def load(name: str, kind: type[_Entry]) -> dict[str, _Entry]:
    """Return the entries that were stored under a name, or none if they are lost or damaged."""
    with contextlib.suppress(OSError, ValueError):
        stored = _file(name).read_bytes()
        body = memoryview(stored)[4:]
        if stored[:4] == _checksum(body):
            return msgspec.msgpack.decode(body, type=dict[str, kind])  # type: ignore[valid-type]
    return {}


def store(name: str, entries: dict[str, _Entry]) -> None:
    file = _file(name)
    with contextlib.suppress(OSError, UnicodeError):
        body = msgspec.msgpack.encode(entries)
        file.parent.mkdir(parents=True, exist_ok=True)
        draft = file.with_suffix(f".{os.getpid()}")
        draft.touch(mode=0o600)  # It tells of recordings, which only their owner may read.
        draft.write_bytes(_checksum(body) + body)
        draft.replace(file)


def _file(name: str) -> Path:
    return platformdirs.user_cache_path("passgrid") / f"{name}.cache"


def _checksum(body: bytes | memoryview) -> bytes:
    return zlib.crc32(body).to_bytes(4)
