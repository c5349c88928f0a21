"""Turning what a user names as a SOURCE into one open recording."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from passgrid.core import events
from passgrid.core.errors import PassgridError, suggest
from passgrid.core.events import Event, StopRule
from passgrid.core.recording import library
from passgrid.core.recording.reader import Recording
from passgrid.core.recording.writer import encode
from passgrid.core.reports.findings import Findings
from passgrid.core.state import NO_DETAIL
from passgrid.core.text import listing


class _Part(NamedTuple):
    recording: Recording
    conditions: list[str]


def open_source(*sources: str | os.PathLike[str]) -> Recording:
    """Nothing is folded yet. Several sources are successive attempts of one campaign."""
    if not sources:
        raise PassgridError("no source is given", "Name a recording, or `latest`.")
    with ExitStack() as opened:
        parts = [_open_part(os.fspath(source), opened) for source in sources]
        if len(parts) == 1 and parts[0].conditions == parts[0].recording.state.conditions:
            opened.pop_all()
            return parts[0].recording
        for part in parts:
            part.recording.catch_up()
        joined = in_temporary_recording(_joined(parts))
        joined.problems += [text for part in parts for text in part.recording.warnings()]
        return joined


def findings_of(recording: Recording) -> Findings:
    running = recording.catch_up() and recording.state.stop is None
    path = None if recording.temporary else recording.path
    return Findings(recording.state, path, recording.warnings(), running)


def in_temporary_recording(stream: Iterable[Event]) -> Recording:
    """Events as a recording that goes when it is closed. Transcripts stay out of memory."""
    with tempfile.NamedTemporaryFile(suffix=".jsonl") as file:
        file.writelines(map(encode, stream))
        file.flush()
        recording = Recording(Path(file.name))
    recording.temporary = True
    return recording


def _open_part(source: str, opened: ExitStack) -> _Part:
    name, condition = source, ""
    if "#" in source and not os.path.lexists(source):
        name, _, condition = source.rpartition("#")
    recording = opened.enter_context(Recording(library.resolve(name)))
    known = recording.state.conditions
    if condition and condition not in known:
        raise PassgridError(
            f"it has no condition '{condition}'",
            f"{suggest(condition, known)}It has {listing(known)}.",
            file=name,
        )
    return _Part(recording, [condition] if condition else known)


def _joined(parts: Sequence[_Part]) -> Iterator[Event]:
    first = parts[0].recording.state
    if len({part.recording.state.header.id + str(part.conditions) for part in parts}) < len(parts):
        raise PassgridError(
            "a recording is given twice, so its trials would count twice", "Give it once."
        )
    ids = [task.id for task in first.tasks]
    for part in parts[1:]:
        if odd := set(ids) ^ {task.id for task in part.recording.state.tasks}:
            raise PassgridError(
                f"its tasks differ from the first source's: {listing(sorted(odd))}",
                "Only campaigns on the same tasks can be joined.",
                file=part.recording.path,
            )
        if len(part.conditions) != len(parts[0].conditions):
            raise PassgridError(
                "its conditions differ from the first source's",
                "Choose one from each with SOURCE#name.",
                file=part.recording.path,
            )
    # A part that was stopped mid-round gives its whole rounds only, so that the next can follow.
    rounds = [_whole_rounds(part) for part in parts[:-1]] + [len(parts[-1].recording.state.plans)]
    rule = first.header.rule if len(parts) == 1 else StopRule(max(sum(rounds), 1))
    yield replace(first.header, tasks=first.tasks, conditions=parts[0].conditions, rule=rule)
    before, clock = 0, 0.0
    for part, kept in zip(parts, rounds, strict=True):
        names = dict(zip(part.conditions, parts[0].conditions, strict=True))
        index = {task_id: number for number, task_id in enumerate(ids)}
        renumbered = [index[task.id] for task in part.recording.state.tasks]
        last_clock = part.recording.state.clock
        if kept < len(part.recording.state.plans):
            name = part.recording.state.header.name
            yield events.Notice(f"An unfinished round of {name} is left out.", t=clock)
        part.recording.rewind()
        for event, detail, _ in part.recording.entries():
            event = replace(event, t=event.t + clock)
            if isinstance(event, events.RoundPlanned | events.TrialEvent):
                if event.attempt > kept:
                    continue
                event = replace(event, attempt=event.attempt + before)
            if isinstance(event, events.RoundPlanned):
                event = replace(event, order=[renumbered[task % len(ids)] for task in event.order])
            elif isinstance(event, events.TrialEvent):
                if event.condition not in names:
                    continue
                event = replace(event, condition=names[event.condition])
                if detail != NO_DETAIL and (bulk := part.recording.detail_at(detail)):
                    yield replace(bulk, attempt=event.attempt, condition=event.condition)
            elif len(parts) > 1 and isinstance(event, events.RuleChanged | events.Stopped):
                continue
            yield event
        before, clock = before + kept, clock + last_clock
    if len(parts) > 1 and (stop := parts[-1].recording.state.stop):
        yield replace(stop, t=clock, reason=stop.reason.replace("precision", "attempts"))


def _whole_rounds(part: _Part) -> int:
    state = part.recording.state
    return min(state.prefix(state.conditions.index(name)).rounds for name in part.conditions)
