"""Turn what a user names as a SOURCE into one open recording."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from passgrid.core.analysis.recording.reader import Recording
from passgrid.core.analysis.reports.findings import Findings
from passgrid.core.analysis.sources.naming import Source
from passgrid.core.base.errors import PassgridError
from passgrid.core.base.regexes import lazy_regex
from passgrid.core.base.text import command_line, listing
from passgrid.core.input.files.recordings import is_recording
from passgrid.core.input.settings.schema import ImportOptions
from passgrid.core.records.events import ConditionDropped, Event, Resumed, Stopped, TrialEvent

# The importers load slowly and most sources need none, so functions import them on use.
if TYPE_CHECKING:
    from passgrid.core.analysis.importers.base import Batch
    from passgrid.core.analysis.importers.discovery import Importer


_DEFAULT_OPTIONS = ImportOptions()
# This matches what tells reruns' files apart, as in run-2, 3 or 2026-01-15, but not the 4 of gpt-4.
_RUN_NUMBER = lazy_regex(
    r"(^|runs?|attempt|trial|try|round|repeat|results?|report|junit|seed|epoch)[-_ .]?\d+"
    r"|\d{4}[-\dT_:.]{4,}",
    re.IGNORECASE,
)


class Imported(NamedTuple):
    recording: Recording
    finished: bool | None  # It is None if the other tool's format does not say.


def open_source(
    *words: str | os.PathLike[str], import_options: ImportOptions = _DEFAULT_OPTIONS
) -> Recording:
    """Open sources as one recording, not yet folded. Those of one agent are its attempts."""
    if not words:
        raise PassgridError("no source is given", "Name a recording, or `latest`.")
    sources = [Source.named(word) for word in words]
    distinct = {(source.path.resolve(), source.condition) for source in sources}
    if len(distinct) < len(sources):
        raise PassgridError(
            "a source is given twice, so its trials would count twice", "Give it once."
        )
    if len(sources) == 1 and is_recording(sources[0].path):
        return open_own(sources[0])
    from passgrid.core.analysis.importers.discovery import Importer

    with closing(Importer(import_options)) as importer:
        return import_sources(importer, sources, growing=False).recording


def findings_of(recording: Recording) -> Findings:
    """Fold the whole recording, and return what a report says about it."""
    recording.check_is_a_campaign()
    has_writer = recording.catch_up()
    running = (has_writer or recording.growing) and recording.state.stop is None
    return Findings(
        state=recording.state,
        recording=recording.source_path,
        problems=recording.warnings(),
        running=running,
        read=recording.detail_at,
        named_condition=recording.named_condition,
    )


def import_sources(importer: Importer, sources: list[Source], growing: bool) -> Imported:
    """Turn other tools' results into a recording. `growing` says that more may still come."""
    from passgrid.core.analysis.importers.assembly import arrange, imported_events

    batches: list[Batch] = []
    problems: list[str] = []
    for source in sources:
        source_batches, source_problems = importer.read(source.path)
        batches += _of_wanted_condition(source, source_batches)
        problems += source_problems
    finished = _all_finished(batches)
    if finished:
        growing = False
    grid = arrange(batches)
    if len(grid.conditions) > 1:
        grid.notices.append(
            f"Kept apart as conditions: {listing(grid.conditions, 6)}. The figures are for the "
            "first. SOURCE#name picks one, and --condition-column none pools them."
        )
    elif doubt := _doubt_about_pooling(sources, batches):
        grid.notices.append(doubt)
    if growing:
        # Half-written files are waited for, not warned about.
        grid.notices = []
        problems = []
    elif finished is False:
        grid.notices.append("The run that wrote these results had not finished.")
    recording = Recording.of(imported_events(grid, batches, importer.whole, growing))
    recording.problems = problems
    recording.growing = growing
    if len(sources) == 1:
        recording.source_path = sources[0].path
        recording.named_condition = sources[0].condition
    return Imported(recording, finished)


def _doubt_about_pooling(sources: list[Source], batches: list[Batch]) -> str:
    """Return a warning, if sources that share tasks may be runs of different agents."""
    names = {_RUN_NUMBER.sub("", source.path.stem) for source in sources}
    is_asked_for = batches[0].import_options.condition_column is not None
    if len(names) < 2 or is_asked_for or all(batch.agent for batch in batches):
        return ""
    tasks = [{case.task for case in batch.cases} for batch in batches]
    if sum(map(len, tasks)) == len(set().union(*tasks)):
        return ""
    files = [str(source.path) for source in sources]
    return (
        f"Counted as attempts of one agent: {listing(Path(file).name for file in files)}. "
        f"If they ran different agents, use {command_line('passgrid', 'compare', *files[:2])}"
    )


def _of_wanted_condition(source: Source, batches: list[Batch]) -> list[Batch]:
    if not source.condition:
        return batches
    from passgrid.core.analysis.importers.joining import narrowed

    conditions, batches = narrowed(batches, source.condition)
    source.check_condition(conditions)
    return batches


def _all_finished(batches: list[Batch]) -> bool | None:
    """Return whether the runs behind all the batches have ended, or None if unknown."""
    if any(batch.finished is False for batch in batches):
        return False
    if any(batch.finished is None for batch in batches):
        return None
    return True


def unfold(recording: Recording) -> Recording | None:
    """Turn a `--results` recording into one with a task for each case.

    Return None for any other recording, and for one that has no case yet.
    """
    if not recording.state.origin.wraps_suite:
        return None
    from passgrid.core.analysis.importers.suite_runs import SuiteExpander

    has_writer = recording.catch_up()
    events = SuiteExpander(recording.state, recording.detail).whole()
    if events is None:
        return None
    unfolded = Recording.of(events)
    unfolded.source_path = recording.path
    unfolded.stands_for(recording)
    unfolded.growing = has_writer
    return unfolded


def open_own(source: Source) -> Recording:
    recording = Recording(source.path)
    if recording.state.origin.wraps_suite:
        with recording:
            unfolded = unfold(recording)
        # The expander has read to the end, so with no cases the file is opened afresh.
        recording = unfolded or Recording(source.path)
    if not source.condition:
        return recording
    with recording:
        source.check_condition(recording.state.conditions)
        narrowed = Recording.of(_one_condition(recording, source.condition))
        narrowed.stands_for(recording)
        narrowed.source_path = source.path
        narrowed.named_condition = source.condition
        return narrowed


def _one_condition(recording: Recording, condition: str) -> Iterator[Event]:
    yield replace(recording.state.header, conditions=[condition], baseline={})
    why_it_ended = ""
    for entry in recording.entries():
        event = entry.event
        if isinstance(event, TrialEvent | ConditionDropped) and event.condition != condition:
            continue
        if isinstance(event, ConditionDropped):  # Without its rivals, the drop is its stop.
            why_it_ended = f"It was dropped {event.when}, so its rate leans low."
            continue
        if isinstance(event, Resumed) and condition in event.conditions:
            why_it_ended = ""
        if isinstance(event, Stopped) and why_it_ended:
            event = replace(event, message=why_it_ended)
        detail = recording.detail_at(entry.detail)
        if detail is not None:
            yield detail
        yield event
