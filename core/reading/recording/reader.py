"""Reading a recording, whole or while it grows. Nothing that it names is ever run or imported."""

from __future__ import annotations

import codecs
import os
import re
import tempfile
import typing
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import TracebackType
from typing import IO

import msgspec

from passgrid.core.base.errors import PassgridError, os_cause
from passgrid.core.base.text import count, listing
from passgrid.core.reading.recording.writer import encode, has_writer
from passgrid.core.reading.stats.monitor_state import MonitorState
from passgrid.core.vocabulary import events
from passgrid.core.vocabulary.events import FORMAT, Event, Header, Slot, TrialDetail
from passgrid.core.vocabulary.origin import Origin
from passgrid.core.vocabulary.state import NO_DETAIL, InconsistentEvent, State

_DETAIL_PREFIX = b'{"type":"detail"'
_MOST_UNPACKED_BYTES = 16 * 2**30
_UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
_decode_event = msgspec.json.Decoder(events.AnyEvent).decode
_KNOWN_TYPES = {kind.__struct_config__.tag for kind in typing.get_args(events.AnyEvent)}


class _Outline(msgspec.Struct):
    type: str
    format: int = FORMAT


class Position(msgspec.Struct, frozen=True, gc=False):
    offset: int
    line: int  # How many lines lie before the offset.


class Entry(msgspec.Struct, frozen=True, gc=False):
    event: Event
    detail: int  # The offset of the detail line that goes with a result.
    end: Position


def is_recording(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            opening = file.read(64)
    except OSError:
        return False
    return opening[:2] == b"\x1f\x8b" or bool(re.match(rb'\W*"type": ?"campaign"', opening))


class Recording:
    """An open recording. `state` holds the events that have been folded so far."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.compressed = False
        self.source_path: Path | None = path  # What the user named, where this was derived from it.
        self.growing = False  # Derived from something that is still being written.
        self.problems: list[str] = []
        self.damaged: dict[int, str] = {}  # What is wrong, by line.
        self._file = self._open()
        try:
            header = self._read_header()
            is_monitor = Origin.of(header, header.settings).is_monitor
            self.state = MonitorState(header) if is_monitor else State(header)
        except PassgridError:
            self._file.close()
            raise
        self.position = Position(self._file.tell(), 1)

    @classmethod
    def of(cls, stream: Iterable[Event]) -> Recording:
        """Events as a recording that goes when it is closed. Transcripts stay out of memory."""
        with tempfile.NamedTemporaryFile(suffix=".jsonl") as file:
            file.writelines(map(encode, stream))
            file.flush()
            recording = cls(Path(file.name))
            # Its name is about to go, so only this descriptor can still write to it.
            recording._file.close()
            recording._file = os.fdopen(os.dup(file.fileno()), "r+b")
        recording.source_path = None
        return recording

    def extend(self, stream: Iterable[Event]) -> None:
        """Add to a recording that `of` made, and fold it."""
        self._file.seek(0, os.SEEK_END)
        self._file.writelines(map(encode, stream))
        self.catch_up()

    def __enter__(self) -> Recording:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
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

    def entries(self) -> Iterator[Entry]:
        """The events after `position`. A line that is still being written is left for later."""
        offset, number = self.position.offset, self.position.line
        detail = NO_DETAIL
        self._file.seek(offset)
        for line in self._file:
            start, offset, number = offset, offset + len(line), number + 1
            whole = line.endswith(b"\n")
            if line.startswith(_DETAIL_PREFIX):
                detail = start
            else:
                try:
                    event = _decode_event(line)
                except _UNREADABLE:
                    if whole:
                        self._skip(line, number)
                        self.position = Position(offset, number)
                    detail = NO_DETAIL
                else:
                    if isinstance(event, TrialDetail):
                        detail = start
                        continue
                    yield Entry(event, detail, Position(offset, number - (not whole)))
                    detail = NO_DETAIL
            if not whole:
                return

    def fold(self, entry: Entry) -> None:
        try:
            self.state.apply(entry.event, entry.detail)
        except InconsistentEvent as problem:
            self.damaged[entry.end.line] = str(problem)
        self.position = entry.end

    def catch_up(self) -> bool:
        """Fold everything written so far, and return whether the writer is still there."""
        # Asked first: a writer that is gone now has nothing more to add while we read.
        alive = has_writer(self.path)
        for entry in self.entries():
            self.fold(entry)
        if not (alive or self.growing) and self.state.running:
            self.state.abandon()
        return alive

    def detail(self, slot: Slot) -> TrialDetail | None:
        """A finished trial's answer, output and steps."""
        if slot.attempt >= len(self.state.plans):
            return None
        return self.detail_at(int(self.state.slots["detail"][slot]))

    def detail_at(self, offset: int) -> TrialDetail | None:
        if offset == NO_DETAIL:
            return None
        resume_at = self._file.tell()
        self._file.seek(offset)
        try:
            found = _decode_event(self._file.readline())
        except _UNREADABLE:
            return None
        finally:
            self._file.seek(resume_at)
        return found if isinstance(found, TrialDetail) else None

    def warnings(self) -> list[str]:
        if not self.damaged:
            return self.problems
        first = min(self.damaged)
        where = listing(f"line {number}" for number in sorted(self.damaged))
        return [
            *self.problems,
            f"The recording has {count(len(self.damaged), 'damaged line')}, left out: {where} "
            f"({self.damaged[first]}).",
        ]

    def _skip(self, line: bytes, number: int) -> None:
        """Blank lines and the events of a later passgrid are not damage."""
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
            self.compressed = file.peek(2)[:2] == b"\x1f\x8b"
            if not self.compressed:
                return file
            with file:
                return self._unpack(file)
        except OSError as error:
            raise PassgridError(os_cause(error), "Check the path.", file=self.path) from None

    def _unpack(self, packed: IO[bytes]) -> IO[bytes]:
        """A plain copy can be seeked in. Of a damaged archive it holds the readable part."""
        import gzip

        unpacked = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the recording)
        lines = 0
        try:
            with gzip.GzipFile(fileobj=packed) as source:
                while chunk := source.read1(2**16):
                    lines += chunk.count(b"\n")
                    unpacked.write(chunk)
                    if unpacked.tell() > _MOST_UNPACKED_BYTES:
                        cause = f"it unpacks to over {_MOST_UNPACKED_BYTES >> 30} GB"
                        raise PassgridError(cause, "Unpack it with gunzip.", file=self.path)
        except (EOFError, zlib.error, gzip.BadGzipFile):
            self.damaged[lines + 1] = "the archive breaks off there"
        unpacked.seek(0)
        return unpacked

    def _read_header(self) -> Header:
        opening = self._file.read(4096)
        self._file.seek(0)
        line = (
            self._file.readline().removeprefix(codecs.BOM_UTF8) if b'"campaign"' in opening else b""
        )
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
