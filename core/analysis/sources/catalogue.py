"""Summarise each recording in the library, and cache the summaries between runs.

The statistics are imported only for a recording that the cache lacks. They take longer to load
than the whole of a `list` that needs none.
"""

from __future__ import annotations

import contextlib
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import asdict, replace

from passgrid.core.analysis.recording import cache, library
from passgrid.core.analysis.recording.writer import has_writer
from passgrid.core.base.errors import PassgridError
from passgrid.core.base.text import one_line
from passgrid.core.base.units import percent
from passgrid.core.records.events import Header, StopReason
from passgrid.core.records.revision import Revision

if TYPE_CHECKING:
    from passgrid.core.analysis.recording.reader import Recording
    from passgrid.core.analysis.reports.findings import Findings


_LARGEST_K = 10


class Listed(msgspec.Struct, frozen=True):
    """This sums up one recording. Its fields are the keys of `passgrid list --format json`."""

    id: str  # The other commands take this as a SOURCE.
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
    ends: tuple[float, float] | None = None  # These replace the rate if errors are many.
    pass_all: dict[int, float | None] = {}  # It has each k up to _LARGEST_K.
    suite: str | None = None  # Recordings with the same name and task ids share this.
    commit: str | None = None
    dirty: bool = False
    label: str | None = None
    leader: str | None = None  # In a race, the figures are those of this condition.
    best: str | None = None  # This condition has won the race.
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
    def revision(self) -> Revision:
        return Revision(self.commit, self.dirty, self.label)

    @property
    def started(self) -> str:
        if self.bundled:
            return "bundled"
        to_the_minute = (self.created or "")[:16]
        return one_line(to_the_minute.replace("T", " "))

    @property
    def standing(self) -> str:
        """Return the status for people, with a live campaign's progress."""
        if self.leader and self.status == "done":
            return "race won" if self.best else "race level"
        if self.progress is None:
            return self.status
        text = f"{'paused' if self.paused else self.status} {self.progress:.0%}"
        if self.stalled:
            text += f", {self.stalled:,} stalled"
        return text


def catalogue() -> Iterator[Listed]:
    """Yield the user's live recordings, their others, and the bundled ones, newest first."""
    old_cache = cache.load("catalogue", Listed)
    new_cache = {}
    shipped = list(library.bundled().values())
    live_first = sorted(library.own(), key=lambda path: not has_writer(path))
    for path in live_first + shipped:
        with contextlib.suppress(FileNotFoundError):
            key = cache.key_of(path)
            entry = old_cache.get(key)
            if entry is None:
                entry = _describe(path, bundled=path in shipped)
            if entry.status != "running":  # Its writer can die without changing the file.
                new_cache[key] = entry
            yield entry
    if new_cache != old_cache:
        cache.store("catalogue", new_cache)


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
    figures = findings.featured.figures
    counts = findings.featured.counts
    sizes = range(1, min(figures.rounds, _LARGEST_K) + 1)
    if findings.is_race:
        best = findings.leaderboard.best
        entry = replace(entry, leader=findings.featured.name, best=best.name if best else None)
    if findings.running:
        entry = replace(
            entry,
            progress=share_done(findings.featured.tracker),
            paused=findings.state.pace.paused,
            stalled=len(findings.state.stalled),
        )
    return replace(
        entry,
        name=header.name,
        status=status_of(findings),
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
        suite=None if findings.is_race else _suite_digest(header),  # A race has no one agent.
        **asdict(Revision() if entry.bundled else Revision.of(header)),
    )


def status_of(findings: Findings) -> str:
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
    if findings.featured.figures.rate is None:
        return "no verdicts"
    return "done"


def _suite_digest(header: Header) -> str:
    task_ids = sorted(task.id for task in header.tasks)
    return f"{zlib.crc32(msgspec.json.encode([header.name, task_ids])):08x}"
