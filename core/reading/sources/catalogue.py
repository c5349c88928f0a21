"""One line's worth of facts about each recording in the library."""

from __future__ import annotations

import contextlib
import os
import zlib
from collections.abc import Iterator
from pathlib import Path

import msgspec
import platformdirs

from passgrid.core.base.errors import PassgridError
from passgrid.core.base.version import VERSION
from passgrid.core.reading.recording import library
from passgrid.core.reading.sources.opening import findings_of, open_source
from passgrid.core.reading.stats.monitor_state import as_monitor

_CACHE_VERSION = f"{VERSION}.2"
_ENDINGS = {"attempts": "done", "precision": "done", "gate": "done", "user": "stopped"}


class Listed(msgspec.Struct, frozen=True):
    id: str  # What the other commands take as a SOURCE.
    path: str
    name: str
    status: str
    bundled: bool = False
    simulated: bool = False
    created: str | None = None
    tasks: int | None = None
    rounds: int | None = None
    trials: int | None = None
    flaky: int | None = None
    rate: float | None = None
    low: float | None = None
    high: float | None = None
    pass_all: dict[int, float | None] = {}  # For each k up to 10.
    suite: str | None = None  # The same for recordings with the same name and task ids.


def catalogue() -> Iterator[Listed]:
    """The user's recordings, newest first, then the bundled ones."""
    cache_file = platformdirs.user_cache_path("passgrid") / "catalogue.json"
    try:
        known = msgspec.json.decode(cache_file.read_bytes(), type=dict[str, Listed])
    except (OSError, ValueError):
        known = {}
    settled = {}
    shipped = list(library.bundled().values())
    for path in [*library.own(), *shipped]:
        with contextlib.suppress(FileNotFoundError):
            status = path.stat()
            key = f"{_CACHE_VERSION} {path.resolve()} {status.st_size} {status.st_mtime_ns}"
            entry = known.get(key) or _describe(path, path in shipped)
            if entry.status != "running":
                settled[key] = entry
            yield entry
    if settled != known:
        with contextlib.suppress(OSError):
            cache_file.parent.mkdir(parents=True, exist_ok=True)
            draft = cache_file.with_suffix(f".{os.getpid()}")
            draft.write_bytes(msgspec.json.encode(settled))
            draft.replace(cache_file)


def _describe(path: Path, bundled: bool) -> Listed:
    short, real = library.short_name(path), str(path.resolve())
    try:
        with open_source(path) as recording:
            if recording.state.origin.is_monitor:
                state = as_monitor(recording.state)
                status = "running" if recording.catch_up() else "monitored"
                return Listed(
                    *(short, real, state.header.name, status, bundled, False, state.header.created),
                    *(None, None, state.runs, None, state.passes.mean),
                    *state.passes.interval(state.alpha),
                )
            findings = findings_of(recording)
    except PassgridError:
        return Listed(short, real, library.stem(path), "unreadable", bundled)
    header, stop, first = findings.state.header, findings.state.stop, findings.first
    if stop is None:
        status = "running" if findings.running else "unfinished"
    else:
        status = "interrupted" if stop.interrupted else _ENDINGS.get(stop.reason, "halted")
    if status == "done" and first.figures.rate is None:
        status = "no verdicts"
    return Listed(
        *(short, real, header.name, status, bundled, header.simulated, header.created),
        *(len(header.tasks), first.figures.rounds, first.counts.finished),
        int(first.counts.flaky.sum()),
        first.figures.rate,
        *first.figures.interval,
        {k: first.figures.all_of(k).value for k in range(1, min(first.figures.rounds, 10) + 1)},
        f"{zlib.crc32(msgspec.json.encode([header.name, sorted(t.id for t in header.tasks)])):08x}",
    )
