"""Turning what a user names as a SOURCE into one open recording."""

from __future__ import annotations

import os
import typing
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from passgrid.core.base.errors import PassgridError, suggest
from passgrid.core.base.text import listing
from passgrid.core.input.settings.schema import ImportOptions
from passgrid.core.reading.recording import library
from passgrid.core.reading.recording.reader import Recording, is_recording
from passgrid.core.reading.reports.findings import Findings
from passgrid.core.vocabulary.events import Event, TrialEvent

if typing.TYPE_CHECKING:
    from passgrid.core.reading.importers.base import Batch
    from passgrid.core.reading.importers.discovery import Importer


_DEFAULT_OPTIONS = ImportOptions()


class Source(NamedTuple):
    path: Path
    condition: str = ""

    @classmethod
    def named(cls, word: str | os.PathLike[str]) -> Source:
        name, condition = os.fspath(word), ""
        if "#" in name and not os.path.lexists(name):
            name, _, condition = name.rpartition("#")
        return cls(library.resolve(name), condition)

    def check_condition(self, known: list[str]) -> None:
        if self.condition and self.condition not in known:
            raise PassgridError(
                f"it has no condition '{self.condition}'",
                f"{suggest(self.condition, known)}It has {listing(known)}.",
                file=self.path,
            )


def open_source(
    *words: str | os.PathLike[str], import_options: ImportOptions = _DEFAULT_OPTIONS
) -> Recording:
    """Nothing is folded yet. Several sources are successive attempts of one campaign."""
    if not words:
        raise PassgridError("no source is given", "Name a recording, or `latest`.")
    sources = [Source.named(word) for word in words]
    if len({(source.path.resolve(), source.condition) for source in sources}) < len(sources):
        raise PassgridError(
            "a source is given twice, so its trials would count twice", "Give it once."
        )
    if len(sources) == 1 and is_recording(sources[0].path):
        return _open_own(sources[0])
    from passgrid.core.reading.importers.discovery import Importer

    with closing(Importer(import_options)) as importer:
        recording, _ = import_sources(importer, sources, growing=False)
    return recording


def findings_of(recording: Recording) -> Findings:
    recording.check_is_a_campaign()
    running = (recording.catch_up() or recording.growing) and recording.state.stop is None
    return Findings(
        recording.state, recording.source_path, recording.warnings(), running, recording.detail_at
    )


def import_sources(
    importer: Importer, sources: list[Source], growing: bool
) -> tuple[Recording, bool | None]:
    """The recording, and whether the other tool has finished, where its format says."""
    from passgrid.core.reading.importers.assembly import arrange, imported_events

    batches: list[Batch] = []
    problems: list[str] = []
    for source in sources:
        found, unread = importer.read(source.path)
        source.check_condition(
            list(dict.fromkeys(case.condition for b in found for case in b.cases))
        )
        if source.condition:
            found = [batch.only(source.condition) for batch in found]
        batches, problems = batches + found, problems + unread
    ends = {batch.finished for batch in batches}
    finished = False if False in ends else None if None in ends else True
    growing = growing and not finished
    grid = arrange(batches)
    if growing:
        grid.notices = []  # Half-written files are waited for, not warned about.
    elif finished is False:
        grid.notices.append("The run that wrote these results had not finished.")
    recording = Recording.of(imported_events(grid, batches, importer.whole, growing))
    recording.problems, recording.growing = [] if growing else problems, growing
    recording.source_path = sources[0].path if len(sources) == 1 else None
    return recording, finished


def unfold(recording: Recording) -> Recording | None:
    """A `--results` recording with a task for each case. None for any other, or before any case."""
    if not recording.state.origin.wraps_suite:
        return None
    from passgrid.core.reading.importers.executions import Unfolding

    alive = recording.catch_up()
    if (stream := Unfolding(recording.state, recording.detail).whole()) is None:
        return None
    view = Recording.of(stream)
    view.source_path, view.problems, view.growing = recording.path, recording.warnings(), alive
    return view


def _open_own(source: Source) -> Recording:
    recording = Recording(source.path)
    if recording.state.origin.wraps_suite:
        with recording:
            recording = unfold(recording) or Recording(source.path)
    if not source.condition:
        return recording
    with recording:
        source.check_condition(recording.state.conditions)
        narrowed = Recording.of(_one_condition(recording, source.condition))
        narrowed.problems = recording.warnings()
        return narrowed


def _one_condition(recording: Recording, condition: str) -> Iterator[Event]:
    yield replace(recording.state.header, conditions=[condition], baseline={})
    for entry in recording.entries():
        if not isinstance(entry.event, TrialEvent) or entry.event.condition == condition:
            yield from filter(None, [recording.detail_at(entry.detail), entry.event])
