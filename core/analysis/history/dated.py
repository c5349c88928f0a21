"""Turn other tools' results into campaigns, each with the date and the commit that it states."""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from msgspec.structs import replace

from passgrid.core.analysis.history.summary import Place, Summary
from passgrid.core.analysis.importers.assembly import arrange, imported_events
from passgrid.core.analysis.importers.base import Batch, moment
from passgrid.core.analysis.importers.discovery import Importer
from passgrid.core.analysis.importers.joining import narrowed
from passgrid.core.analysis.recording.reader import Recording
from passgrid.core.analysis.sources.naming import Source
from passgrid.core.analysis.sources.opening import findings_of
from passgrid.core.base.regexes import lazy_regex
from passgrid.core.records.events import Case
from passgrid.core.records.revision import Revision

LONGEST_PAUSE_SECONDS = 6 * 3600  # A longer pause between results begins another campaign.
_DATE = lazy_regex(r"(?<!\d)(20\d\d)[-_.]?(0\d|1[0-2])[-_.]?([0-3]\d)(?!\d)")
_MOST_NAMES_WITH_A_DATE = 3  # A date may name the file, its folder or the folder above that.


def summaries_of(importer: Importer, batch: Batch, condition: str) -> list[Summary]:
    """Return a summary of each campaign in a file."""
    parts = _parts(batch, condition)
    return [
        summary_of(importer, [part], [Place(str(batch.path), index, condition)], len(parts) > 1)
        for index, part in enumerate(parts)
    ]


def batches_at(importer: Importer, places: Sequence[Place]) -> list[Batch]:
    return [
        part
        for path, index, condition in places
        for batch in importer.read(Path(path))[0]
        for part in _parts(batch, condition)[index or 0 :][:1]
    ]


def recording_of(importer: Importer, batches: list[Batch]) -> Recording:
    return Recording.of(imported_events(arrange(batches), batches, importer.whole, growing=False))


def summary_of(
    importer: Importer, batches: list[Batch], places: list[Place], shares_its_file: bool = False
) -> Summary:
    first = batches[0]
    with recording_of(importer, batches) as recording:
        summary = Summary.of(findings_of(recording), places)
    started = _start_of(first)
    name = first.path.stem
    if shares_its_file:
        name = first.commit[:12] or f"{datetime.fromtimestamp(started or 0, UTC):%Y-%m-%d}"
    return replace(
        summary,
        id=name,
        trials_of=first.identity,
        revision=Revision(first.commit or None, label=first.agent or None),
        tool_suite=first.suite if all(each.suite == first.suite for each in batches) else "",
        started=started,
        warnings=[*first.warnings, *summary.warnings],
    )


def _parts(batch: Batch, condition: str) -> list[Batch]:
    """Split a table by its commits, and wherever its times have a long pause."""
    if condition:
        names, batches = narrowed([batch], condition)
        Source(batch.path, condition).check_condition(names)
        (batch,) = batches
    if batch.tool != "a table":
        return [batch]
    by_commit: defaultdict[str, list[Case]] = defaultdict(list)
    for case in batch.cases:
        by_commit[str(case.fields.get("commit", ""))].append(case)
    return [
        dataclasses.replace(
            batch, cases=cases, commit=commit, warnings=[] if index else batch.warnings
        )
        for index, (commit, at_commit) in enumerate(by_commit.items())
        for cases in _split_at_pauses(at_commit)
    ]


def _split_at_pauses(cases: list[Case]) -> list[list[Case]]:
    if not all(case.started for case in cases):
        return [cases]
    runs: list[list[Case]] = []
    for case in sorted(cases, key=lambda case: case.started or 0):
        if not runs or (case.started or 0) - (runs[-1][-1].started or 0) > LONGEST_PAUSE_SECONDS:
            runs.append([])
        runs[-1].append(case)
    return runs


def _start_of(batch: Batch) -> float | None:
    """Return the time that the results state, or else a date in their path.

    A file's own time is never used, since a checkout or a download sets it.
    """
    stated = batch.started or min((case.started for case in batch.cases if case.started), default=0)
    if 0 < stated < datetime.max.replace(tzinfo=UTC).timestamp() - 86_400:
        return stated
    for name in batch.path.parts[::-1][:_MOST_NAMES_WITH_A_DATE]:
        if date := _DATE.search(name):
            return moment("-".join(date.groups()))
    return None
