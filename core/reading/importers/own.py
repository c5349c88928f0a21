"""passgrid's own recordings as cases, to join them with others or to unfold `--results`."""

from __future__ import annotations

from functools import partial

from msgspec.structs import replace

from passgrid.core.reading.importers.base import Batch
from passgrid.core.reading.recording.reader import Recording
from passgrid.core.vocabulary.events import Case, Slot, TrialFinished
from passgrid.core.vocabulary.state import CODES, PASS


def read(batch: Batch) -> None:
    with Recording(batch.path) as recording:
        recording.check_is_a_campaign()
        results: dict[Slot, TrialFinished] = {}
        for entry in recording.entries():
            recording.fold(entry)
            if isinstance(entry.event, TrialFinished) and (
                slot := recording.state.find_slot(entry.event)
            ):
                results[slot] = entry.event
        state = recording.state
        batch.tool, batch.name, batch.agent = "passgrid", state.header.name, state.header.agent
        batch.identity, batch.finished = state.header.id, state.stop is not None
        batch.warnings += recording.warnings()
        settled = {
            slot: event
            for slot, event in results.items()
            if state.status_of(slot) == CODES[event.outcome] >= PASS
        }
        for slot, event in settled.items():
            place = partial(replace, attempt=event.attempt, condition=event.condition)
            detail = recording.detail(slot)
            if state.origin.wraps_suite:
                for case in detail.cases if detail else ():
                    batch.add(place(case))
                continue
            task = state.tasks[slot.task]
            case = Case(
                task.id,
                event.outcome,
                duration=event.duration,
                usage=event.usage,
                score=event.score,
                mode=event.mode,
                reason=event.reason,
                input=task.input,
                expected=task.expected,
                fields=task.fields,
            )
            if detail:
                case = replace(
                    case,
                    answer=detail.answer,
                    steps=detail.steps,
                    output=detail.stdout + detail.stderr,
                )
            batch.add(place(case))
