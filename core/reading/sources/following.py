"""Following a source that is not a plain recording, by deriving one again whenever it changes."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from pathlib import Path

from passgrid.core.base.errors import PassgridError
from passgrid.core.input.settings.schema import ImportOptions
from passgrid.core.reading.recording.feeds import Feed, Follow
from passgrid.core.reading.recording.reader import Recording, is_recording
from passgrid.core.reading.sources.opening import Source, import_sources
from passgrid.core.vocabulary.events import Slot, TrialDetail

_LOOK_SECONDS = 0.5


def follow_recording(
    recording: Recording, peek: Callable[[Slot], TrialDetail | None] = lambda slot: None
) -> Follow:
    return Executions(recording) if recording.state.origin.wraps_suite else Follow(recording, peek)


def follow(
    word: str, import_options: ImportOptions, idle: float, waiting: Callable[[PassgridError], None]
) -> Feed:
    """`waiting` is told once if there is nothing to show yet."""
    source = Source.named(word)
    if is_recording(source.path):
        if source.condition:
            raise PassgridError(
                "a recording is watched with all of its conditions",
                f"Leave out #{source.condition}; on the screen, c shows the next condition.",
                file=source.path,
            )
        return follow_recording(Recording(source.path))
    return OtherTool(source, import_options, idle, waiting)


class Executions(Follow):
    """A `--results` campaign. Until the first execution ends, it shows the executions."""

    def __init__(self, recording: Recording) -> None:
        from passgrid.core.reading.importers.executions import Unfolding

        self._outer = Follow(recording)
        self._unfolding = Unfolding(recording.state, recording.detail)
        self._unfolded_at: object = None
        super().__init__(recording)

    def advance(self) -> None:
        outer = self._outer
        outer.advance()
        self.has_writer, self.now, state = outer.has_writer, outer.now, outer.state
        moment = (state.settled, state.revision, *state.running, state.pace, state.stop, state.rule)
        if moment == self._unfolded_at:
            return
        self._unfolded_at = moment
        if news := self._unfolding.news():
            self.recording.extend(news)
        elif whole := self._unfolding.whole():
            view = Recording.of(whole)
            view.source_path, view.growing = outer.recording.path, outer.has_writer
            self.show(view, close=self.recording is not outer.recording)
        if self.recording is not outer.recording:
            self.recording.problems = outer.recording.warnings()


class OtherTool(Feed):
    def __init__(
        self,
        source: Source,
        import_options: ImportOptions,
        idle: float,
        waiting: Callable[[PassgridError], None],
    ) -> None:
        """With no mark of its end, a source is over once nothing has changed for `idle` seconds."""
        from passgrid.core.input.files.json_stream import Broken
        from passgrid.core.reading.importers.discovery import Importer, NothingYet

        self._source, self._idle, self._importer = source, idle, Importer(import_options)
        self._due, self._over, told = 0.0, False, False
        self._seen: object = None
        while True:
            try:
                recording = self._read()
                break
            except (NothingYet, Broken) as problem:
                if self._over:
                    raise
                if not told:
                    waiting(problem)
                self._seen, told = None, True
                time.sleep(_LOOK_SECONDS)
        assert recording
        super().__init__(recording)
        self.show(recording, close=False)

    @property
    def over(self) -> bool:
        return self._over

    def advance(self) -> None:
        if self._over or (began := time.monotonic()) < self._due:
            return
        try:
            if recording := self._read():
                self.show(recording, close=True)
        except PassgridError as problem:
            self.recording.problems = [str(problem)] if self._over else []
        self._due = time.monotonic() + max(_LOOK_SECONDS, 4 * (time.monotonic() - began))

    def _read(self) -> Recording | None:
        stamps = _stamps(self._source.path)
        self._over = time.time() - max(written for _, written, _ in stamps) > self._idle
        if stamps == self._seen and not self._over:
            return None
        self._seen = stamps
        recording, finished = import_sources(self._importer, [self._source], growing=not self._over)
        # More files may yet come into a folder, unless it is a Harbor job or holds Inspect logs.
        ends_itself = self._source.path.is_file() or recording.state.origin.tool in (
            "Harbor",
            "Inspect",
        )
        self._over = self._over or bool(finished and ends_itself)
        return recording


def _stamps(path: Path) -> list[tuple[str, float, int]]:
    stamps = []
    for name in (
        str(path),
        *(os.path.join(top, file) for top, _, files in os.walk(path) for file in files),
    ):
        try:
            status = os.stat(name)
        except OSError:
            continue
        stamps.append((name, status.st_mtime, status.st_size))
    return stamps or [("", time.time(), 0)]
