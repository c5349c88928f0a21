"""Read a recording, whole or while it grows. Nothing that it names is ever run or imported."""

from __future__ import annotations

import codecs
import os
import shutil
import tempfile
import typing
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import IO

import msgspec

from passgrid.core.analysis.recording.gzipped import unpack
from passgrid.core.analysis.recording.migration import migrate
from passgrid.core.analysis.recording.writer import create_file, encode, has_writer
from passgrid.core.analysis.stats.monitor_state import MonitorState
from passgrid.core.base.errors import PassgridError, os_cause
from passgrid.core.base.text import count, listing
from passgrid.core.records import events
from passgrid.core.records.events import FORMAT, Event, Header, Slot, TrialDetail
from passgrid.core.records.origin import Origin
from passgrid.core.records.state import NO_DETAIL, InconsistentEvent, State

_GZIP_MAGIC = b"\x1f\x8b"
_DETAIL_PREFIX = b'{"type":"detail"'
_MOST_LINE_BYTES = 64 * 2**20  # The header and details hold users' texts, and may be longer.
_MOST_BAD_LINES = 100_000
_UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
_decode_event = msgspec.json.Decoder(events.AnyEvent).decode
_KNOWN_TYPES = {kind.__struct_config__.tag for kind in typing.get_args(events.AnyEvent)}


class _Outline(msgspec.Struct):
    """An outline is the little that can be read from a line of any format."""

    type: str
    format: int = FORMAT


class Position(msgspec.Struct, frozen=True, gc=False):
    offset: int
    line: int  # This many lines lie before the offset.


class Entry(msgspec.Struct, frozen=True, gc=False):
    """An entry is an event with its place in the file."""

    event: Event
    detail: int  # This is the offset of the detail line that goes with a result.
    end: Position


class Recording:
    """A recording is open for reading. `state` holds the events folded so far."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.compressed = False
        self.source_path: Path | None = path  # This is the file that the user named.
        self.named_condition = ""  # This followed the # in that name.
        # This shows that recording of passgrid's own, whole or in part. An import has none.
        self.own_path: Path | None = path
        self.growing = False  # It is derived from something that is still being written.
        self.problems: list[
            str
        ] = []  # These warnings are about the source that it is derived from.
        self.damaged: dict[int, str] = {}  # This maps a line's number to what is wrong with it.
        self._file = self._open()
        try:
            self._written_header = self._read_header()
            header = migrate(self._written_header, self._written_header)
            is_monitor = Origin.of(header, header.settings).is_monitor
            self.state = MonitorState(header) if is_monitor else State(header)
        except PassgridError:
            self._file.close()
            raise
        self.position = self._beginning = Position(self._file.tell(), 1)

    @classmethod
    def of(cls, stream: Iterable[Event]) -> Recording:
        """Write events to a temporary recording, which keeps their transcripts out of memory."""
        with tempfile.NamedTemporaryFile(suffix=".jsonl") as file:
            file.writelines(map(encode, stream))
            file.flush()
            recording = cls(Path(file.name))
            # The file is about to be unlinked, so `extend` needs a descriptor that can write.
            recording._file.close()
            recording._file = os.fdopen(os.dup(file.fileno()), "r+b")
        recording.source_path = recording.own_path = None
        return recording

    def extend(self, stream: Iterable[Event]) -> None:
        """Add to a recording that `of` made, and fold it."""
        self._file.seek(0, os.SEEK_END)
        self._file.writelines(map(encode, stream))
        self.catch_up()

    def stands_for(self, original: Recording) -> None:
        """Mark this as a view of a recording of passgrid's own, which its reviews go to."""
        self.own_path = original.own_path
        self.compressed = original.compressed
        self.problems = original.warnings()

    def save_as(self, path: Path) -> None:
        """Write a plain copy. An existing file is refused."""
        descriptor = create_file(path)
        try:
            with open(descriptor, "wb") as copy:
                self._file.seek(0)
                shutil.copyfileobj(self._file, copy)
        except OSError as error:
            path.unlink()
            cause = f"it cannot be written ({os_cause(error)})"
            raise PassgridError(cause, "Choose another place.", file=path) from None

    def end_of_whole_events(self) -> int:
        """Return the offset after which there is only what a crash has torn."""
        end = 0
        for entry in self.entries():
            end = entry.end.offset
        return max(end, self.position.offset)

    def __enter__(self) -> Recording:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._file.close()

    def check_is_a_campaign(self) -> None:
        if self.state.origin.is_monitor:
            raise PassgridError(
                "it is a monitor's recording, whose runs are not reruns of fixed tasks",
                "Use `passgrid report` without gates, `replay` or `watch` on it.",
                file=self.path,
            )

    def entries(self, from_the_start: bool = False) -> Iterator[Entry]:
        """Yield the events after `position`. A half-written line is left for later."""
        first = self._beginning if from_the_start else self.position
        offset = first.offset
        line_number = first.line
        detail = NO_DETAIL
        last_event_line = line_number
        self._file.seek(offset)
        for line in iter(partial(self._file.readline, _MOST_LINE_BYTES), b""):
            start = offset
            offset += len(line)
            is_whole = line.endswith(b"\n")
            if len(line) == _MOST_LINE_BYTES and not is_whole:
                is_whole = self._skip_rest_of_line()
                offset = self._file.tell()
            if is_whole:
                line_number += 1
            if line.startswith(_DETAIL_PREFIX):  # These are large, so decode them on demand.
                detail = start
            else:
                try:
                    event = _decode_event(line)
                except _UNREADABLE:
                    if is_whole:
                        self._note_damage(line, line_number)
                        self._check_bad_lines(line_number - last_event_line, line_number)
                        self.position = Position(offset, line_number)
                    detail = NO_DETAIL
                else:
                    last_event_line = line_number
                    if isinstance(event, TrialDetail):  # It has other spacing or key order.
                        detail = start
                    else:
                        if isinstance(event, events.Resumed):
                            event = migrate(event, self._written_header)
                        yield Entry(event, detail, Position(offset, line_number))
                        detail = NO_DETAIL
            if not is_whole:
                return

    def fold(self, entry: Entry) -> None:
        """Apply an entry to the state, and move `position` past it."""
        try:
            self.state.apply(entry.event, entry.detail)
        except InconsistentEvent as problem:
            self.damaged[entry.end.line] = str(problem)
        self.position = entry.end

    def catch_up(self) -> bool:
        """Fold everything written so far, and return whether the writer is still there."""
        # Ask first, since a writer that is gone now has nothing more to add during the read.
        alive = has_writer(self.path)
        for entry in self.entries():
            self.fold(entry)
        if self.state.running and not alive and not self.growing:
            self.state.abandon()
        return alive

    def detail(self, slot: Slot) -> TrialDetail | None:
        """Return a finished trial's answer, output and steps."""
        if slot.attempt >= len(self.state.plans):
            return None
        return self.detail_at(int(self.state.slots["detail"][slot]))

    def detail_at(self, offset: int) -> TrialDetail | None:
        if offset == NO_DETAIL:
            return None
        resume_at = self._file.tell()
        self._file.seek(offset)
        try:
            event = _decode_event(self._file.readline())
        except _UNREADABLE:
            return None
        finally:
            self._file.seek(resume_at)
        return event if isinstance(event, TrialDetail) else None

    def warnings(self) -> list[str]:
        if not self.damaged:
            return self.problems
        numbers = sorted(self.damaged)
        how_many = count(len(numbers), "damaged line")
        where = listing(f"line {number}" for number in numbers)
        first_cause = self.damaged[numbers[0]]
        return [*self.problems, f"The recording has {how_many}, left out: {where} ({first_cause})."]

    def _skip_rest_of_line(self) -> bool:
        """Skip to the end of the line, and return whether it has one."""
        while piece := self._file.readline(2**20):
            if piece.endswith(b"\n"):
                return True
        return False

    def _check_bad_lines(self, in_a_row: int, line_number: int) -> None:
        if max(in_a_row, len(self.damaged)) > _MOST_BAD_LINES:
            cause = f"over {_MOST_BAD_LINES:,} of its lines are not events"
            remedy = "Remove what does not belong, or restore the file from a copy."
            raise PassgridError(cause, remedy, file=self.path, line=line_number)

    def _note_damage(self, line: bytes, number: int) -> None:
        """Note why a line is unreadable, unless it is blank or an event of a later passgrid."""
        if len(line) == _MOST_LINE_BYTES:
            self.damaged[number] = f"it is over {_MOST_LINE_BYTES >> 20} MB"
            return
        if not line.strip():
            return
        try:
            kind = msgspec.json.decode(line, type=_Outline).type
        except _UNREADABLE:
            self.damaged[number] = "it is not an event"
        else:
            if kind == "campaign":
                self.damaged[number] = "a second campaign starts there"
            elif kind in _KNOWN_TYPES:
                self.damaged[number] = f"it is not a valid '{kind}' event"

    def _open(self) -> IO[bytes]:
        try:
            file = self.path.open("rb")
            self.compressed = file.peek(2).startswith(_GZIP_MAGIC)
            if not self.compressed:
                return file
            with file:
                unpacked, broken_line = unpack(file, self.path)
        except OSError as error:
            raise PassgridError(os_cause(error), "Check the path.", file=self.path) from None
        if broken_line:
            self.damaged[broken_line] = "the archive breaks off there"
        return unpacked

    def _read_header(self) -> Header:
        opening = self._file.read(4096)
        self._file.seek(0)
        line = b""
        if b'"campaign"' in opening:  # The first line of any other file could be huge.
            line = self._file.readline().removeprefix(codecs.BOM_UTF8)
        try:
            outline = msgspec.json.decode(line, type=_Outline)
            if outline.format > FORMAT:
                raise PassgridError(
                    f"it has format {outline.format}, and this passgrid reads up to {FORMAT}",
                    "Upgrade passgrid.",
                    file=self.path,
                )
            return msgspec.json.decode(line, type=Header)
        except _UNREADABLE:
            if line.startswith(b'{"type":"campaign"'):
                raise PassgridError(
                    "the line that describes the campaign is damaged",
                    "Restore the file from a copy.",
                    file=self.path,
                    line=1,
                ) from None
            raise PassgridError(
                "it is not a passgrid recording",
                "`passgrid list` shows the ones you have.",
                file=self.path,
            ) from None
