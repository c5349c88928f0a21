"""A summary of each recording in the library, cached between runs.

The statistics are imported only for a recording that the cache lacks. They take longer to load
than the whole of a `list` that needs none.
"""

from __future__ import annotations

import contextlib
import os
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import msgspec
import platformdirs
from msgspec.structs import replace

from passgrid.core.analysis.recording import library
from passgrid.core.analysis.recording.writer import has_writer
from passgrid.core.base.errors import PassgridError
from passgrid.core.base.units import percent
from passgrid.core.base.version import VERSION
from passgrid.core.records.events import Header, StopReason

if TYPE_CHECKING:
    from passgrid.core.analysis.recording.reader import Recording
    from passgrid.core.analysis.reports.findings import Findings


_CACHE_VERSION = f"{VERSION}.6"
_LARGEST_K = 10


class Listed(msgspec.Struct, frozen=True):
    """One recording. The fields are the keys of `passgrid list --format json`."""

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
    ends: tuple[float, float] | None = None  # In place of one rate, if errors are many.
    pass_all: dict[int, float | None] = {}  # For each k up to _LARGEST_K.
    suite: str | None = None  # The same for recordings with the same name and task ids.
    # These three are for a live campaign.
    progress: float | None = None
    paused: bool = False
    stalled: int = 0

    @property
    def headline(self) -> str:
        if self.ends:
            return f"{100 * self.ends[0]:.0f}–{percent(self.ends[1], 0)}"
        return percent(self.rate)

    @property
    def standing(self) -> str:
        """Its status for people, with a live campaign's progress."""
        if self.progress is None:
            return self.status
        text = f"{'paused' if self.paused else self.status} {self.progress:.0%}"
        if self.stalled:
            text += f", {self.stalled:,} stalled"
        return text


def catalogue() -> Iterator[Listed]:
    """The user's live recordings, their others, and the bundled ones. Each the newest first."""
    cache_file = platformdirs.user_cache_path("passgrid") / "catalogue.json"
    old_cache = _read_cache(cache_file)
    new_cache = {}
    shipped = list(library.bundled().values())
    live_first = sorted(library.own(), key=lambda path: not has_writer(path))
    for path in live_first + shipped:
        with contextlib.suppress(FileNotFoundError):
            stat = path.stat()
            key = f"{_CACHE_VERSION} {path.resolve()} {stat.st_size} {stat.st_mtime_ns}"
            entry = old_cache.get(key)
            if entry is None:
                entry = _describe(path, bundled=path in shipped)
            if entry.status != "running":  # Its writer can die without changing the file.
                new_cache[key] = entry
            yield entry
    if new_cache != old_cache:
        _write_cache(cache_file, new_cache)


def _read_cache(file: Path) -> dict[str, Listed]:
    try:
        return msgspec.json.decode(file.read_bytes(), type=dict[str, Listed])
    except (OSError, ValueError):
        return {}


def _write_cache(file: Path, entries: dict[str, Listed]) -> None:
    with contextlib.suppress(OSError):
        file.parent.mkdir(parents=True, exist_ok=True)
        draft = file.with_suffix(f".{os.getpid()}")
        draft.touch(mode=0o600)  # It names recordings, which only their owner may read.
        draft.write_bytes(msgspec.json.encode(entries))
        draft.replace(file)


def _describe(path: Path, bundled: bool) -> Listed:
    from passgrid.core.analysis.sources.opening import findings_of, open_source

    entry = Listed(
        id=library.short_name(path),
        path=str(path.resolve()),
        name=library.stem(path),
        status="unreadable",
        bundled=bundled,
    )
    try:
        with open_source(path) as recording:
            if recording.state.origin.is_monitor:
                return _with_monitor(entry, recording)
            return _with_campaign(entry, findings_of(recording))
    except PassgridError:
        return entry


def _with_monitor(entry: Listed, recording: Recording) -> Listed:
    from passgrid.core.analysis.stats.monitor_state import as_monitor

    has_writer = recording.catch_up()
    status = "running" if has_writer else "monitored"
    state = as_monitor(recording.state)
    interval = state.passes.interval(state.alpha)
    return replace(
        entry,
        name=state.header.name,
        status=status,
        created=state.header.created,
        trials=state.runs,
        rate=state.passes.mean,
        low=interval.low,
        high=interval.high,
    )


def _with_campaign(entry: Listed, findings: Findings) -> Listed:
    from passgrid.core.analysis.stats.forecast import share_done

    header = findings.state.header
    figures = findings.first.figures
    counts = findings.first.counts
    sizes = range(1, min(figures.rounds, _LARGEST_K) + 1)
    if findings.running:
        entry = replace(
            entry,
            progress=share_done(findings.first.tracker),
            paused=findings.state.pace.paused,
            stalled=len(findings.state.stalled),
        )
    return replace(
        entry,
        name=header.name,
        status=_status(findings),
        simulated=header.simulated,
        created=header.created,
        tasks=len(header.tasks),
        rounds=figures.rounds,
        trials=counts.finished,
        flaky=int(counts.flaky.sum()),
        rate=figures.rate,
        low=figures.interval.low,
        high=figures.interval.high,
        ends=figures.ends if figures.has_no_single_rate else None,
        pass_all={k: figures.all_of(k).value for k in sizes},
        suite=_suite_digest(header),
    )


def _status(findings: Findings) -> str:
    stop = findings.state.stop
    if stop is None and findings.running:
        return "running"
    if stop is None:
        return "done" if findings.state.is_complete else "unfinished"
    if stop.interrupted:
        return "interrupted"
    if stop.reason is StopReason.USER:
        return "stopped"
    if not stop.reason.is_complete:
        return "halted"
    if findings.first.figures.rate is None:
        return "no verdicts"
    return "done"


def _suite_digest(header: Header) -> str:
    task_ids = sorted(task.id for task in header.tasks)
    return f"{zlib.crc32(msgspec.json.encode([header.name, task_ids])):08x}"


# A suite's figures across its recordings.

_LARGEST_TREND_K = 5
_MOST_BARS = 24
_MOST_VALUES = 4
_LEVELS = "▁▂▃▄▅▆▇█"


class TrendRow(NamedTuple):
    label: str
    bars: str  # One for each recording, from 0% to 100%.
    latest: str  # The last few values.


class Trend(NamedTuple):
    name: str
    k: int  # The same for every recording, or their figures could not be compared.
    rates: list[float | None]  # The oldest first.
    all_of_k: list[float | None]

    def rows(self) -> list[TrendRow]:
        rows = [_row("pass rate", self.rates)]
        if self.k > 1:
            rows.append(_row(f"all of {self.k}", self.all_of_k))
        return rows


def _row(label: str, rates: list[float | None]) -> TrendRow:
    bars = "".join(_bar(rate) for rate in rates[-_MOST_BARS:])
    latest = " → ".join(percent(rate) for rate in rates[-_MOST_VALUES:])
    return TrendRow(label, bars, latest)


def _bar(rate: float | None) -> str:
    if rate is None:
        return " "
    return _LEVELS[min(int(rate * len(_LEVELS)), len(_LEVELS) - 1)]


def trends(entries: Sequence[Listed]) -> dict[str, Trend]:
    """A trend for each suite that the user has recorded more than once. Give the newest first."""
    by_suite: defaultdict[str, list[Listed]] = defaultdict(list)
    for entry in reversed(entries):
        if entry.suite and entry.rounds and entry.rate is not None and not entry.bundled:
            by_suite[entry.suite].append(entry)
    return {suite: _trend(members) for suite, members in by_suite.items() if len(members) > 1}


def _trend(oldest_first: list[Listed]) -> Trend:
    k = _shared_k(oldest_first)
    return Trend(
        name=oldest_first[-1].name,
        k=k,
        rates=[entry.rate for entry in oldest_first],
        all_of_k=[entry.pass_all.get(k) for entry in oldest_first],
    )


def _shared_k(entries: list[Listed]) -> int:
    # One campaign cut short in its second round must not take pass^k away from the rest.
    rounds = [entry.rounds for entry in entries if entry.rounds and entry.rounds > 1]
    if not rounds:
        return 1
    return min(_LARGEST_TREND_K, *rounds)
