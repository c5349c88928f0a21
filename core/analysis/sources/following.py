"""Follow a source as it is written. One that is no plain recording is converted each time."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from passgrid.core.analysis.recording.feeds import Feed, Follow, PeekAtTrial
from passgrid.core.analysis.recording.reader import Recording
from passgrid.core.analysis.sources.naming import Source
from passgrid.core.analysis.sources.opening import import_sources
from passgrid.core.base.errors import PassgridError
from passgrid.core.input.files.recordings import is_recording
from passgrid.core.input.settings.schema import ImportOptions

_LOOK_SECONDS = 0.5
# After a slow read the pause is this many times as long, so that reading never hogs a core.
_PAUSE_FACTOR = 4
# A folder of these tools says when it is complete. More files may come into any other.
_TOOLS_THAT_MARK_THE_END = ("Harbor", "Inspect")


def follow_recording(recording: Recording, peek: PeekAtTrial | None = None) -> Follow:
    if recording.state.origin.wraps_suite:
        return SuiteFeed(recording)
    return Follow(recording, peek)


def follow(
    source: Source,
    import_options: ImportOptions,
    idle: float,
    waiting: Callable[[PassgridError], None],
    peek: PeekAtTrial | None = None,
) -> Feed:
    """Follow any SOURCE. If it has nothing to show yet, call `waiting` once and wait for it."""
    if not is_recording(source.path):
        return ImportFeed(source, import_options, idle, waiting)
    feed = follow_recording(Recording(source.path), peek)
    if source.condition:
        source.check_condition(feed.state.conditions)
        feed.condition = feed.state.conditions.index(source.condition)
    return feed


class SuiteFeed(Follow):
    """The feed shows a `--results` campaign with a task for each case.

    Until the first execution has reported its cases, it shows the executions themselves.
    """

    def __init__(self, recording: Recording) -> None:
        from passgrid.core.analysis.importers.suite_runs import SuiteExpander

        self._executions = Follow(recording)
        self._expander = SuiteExpander(recording.state, recording.detail)
        self._last_progress: object = None
        super().__init__(recording)

    def advance(self) -> None:
        executions = self._executions
        executions.advance()
        self.has_writer = executions.has_writer
        self.now = executions.now
        state = executions.state
        running = list(state.running)
        progress: tuple[object, ...] = (state.settled, state.revision, running, state.stalled)
        progress += (state.pace, state.stop, state.rule, len(state.notices))
        if progress == self._last_progress:
            return
        self._last_progress = progress
        if new_events := self._expander.news():
            self.recording.extend(new_events)
        elif all_events := self._expander.whole():
            unfolded = Recording.of(all_events)
            unfolded.source_path = executions.recording.path
            unfolded.growing = executions.has_writer
            unfolded.stands_for(executions.recording)
            self.show(unfolded, close=self._is_unfolded)
        if self._is_unfolded:
            self.recording.problems = executions.recording.warnings()

    @property
    def _is_unfolded(self) -> bool:
        return self.recording is not self._executions.recording


class ImportFeed(Feed):
    """The feed imports another tool's results again whenever their files change.

    A source that does not mark its end is over once nothing has changed for `idle` seconds.
    """

    def __init__(
        self,
        source: Source,
        import_options: ImportOptions,
        idle: float,
        waiting: Callable[[PassgridError], None],
    ) -> None:
        from passgrid.core.analysis.importers.discovery import Importer

        self._source = source
        self._idle = idle
        self._importer = Importer(import_options)
        self._next_look_at = 0.0
        self._over = False
        self._stamps: list[_Stamp] | None = None  # The files had these at the last read.
        recording = self._wait_for_results(waiting)
        super().__init__(recording)
        self.show(recording, close=False)

    @property
    def over(self) -> bool:
        return self._over

    def advance(self) -> None:
        began = time.monotonic()
        if self._over or began < self._next_look_at:
            return
        try:
            stamps = self._look()
            if stamps != self._stamps or self._over:
                self.show(self._read(stamps), close=True)
        except PassgridError as problem:
            # Until the end, a file that cannot be read may only be half written.
            self.recording.problems = [str(problem)] if self._over else []
        ended = time.monotonic()
        self._next_look_at = ended + max(_LOOK_SECONDS, _PAUSE_FACTOR * (ended - began))

    def _wait_for_results(self, waiting: Callable[[PassgridError], None]) -> Recording:
        from passgrid.core.analysis.importers.discovery import NothingYet
        from passgrid.core.input.files.rows import Broken

        is_first_try = True
        while True:
            try:
                return self._read(self._look())
            except (NothingYet, Broken) as problem:
                if self._over:
                    raise
                if is_first_try:
                    waiting(problem)
            is_first_try = False
            time.sleep(_LOOK_SECONDS)

    def _look(self) -> list[_Stamp]:
        """Return the files' stamps, and note whether they have been idle for too long."""
        stamps = _stamps_under(self._source.path)
        now = time.time()
        last_change = max((stamp.modified for stamp in stamps), default=now)
        self._over = now - last_change > self._idle
        return stamps

    def _read(self, stamps: list[_Stamp]) -> Recording:
        self._stamps = stamps
        recording, finished = import_sources(self._importer, [self._source], growing=not self._over)
        marks_its_end = (
            self._source.path.is_file() or recording.state.origin.tool in _TOOLS_THAT_MARK_THE_END
        )
        if finished and marks_its_end:
            self._over = True
        return recording


class _Stamp(NamedTuple):
    path: str
    modified: float
    size: int


def _stamps_under(path: Path) -> list[_Stamp]:
    """Return a stamp for the path itself and for every file below it."""
    paths = [str(path)]
    for folder, _, files in os.walk(path):
        paths += [os.path.join(folder, file) for file in files]
    stamps = []
    for file in paths:
        try:
            status = os.stat(file)
        except OSError:
            continue
        stamps.append(_Stamp(file, status.st_mtime, status.st_size))
    return stamps
