"""passgrid's own recordings as cases, to join them with others or to unfold `--results`."""

from __future__ import annotations

from msgspec.structs import replace

from passgrid.core.reading.importers.base import Batch
from passgrid.core.reading.recording.reader import Recording
from passgrid.core.vocabulary.events import Case, Slot, TrialFinished
from passgrid.core.vocabulary.state import CODES, PASS


def read(batch: Batch) -> None:
    with Recording(batch.path) as recording:
        recording.check_is_a_campaign()
        results = _final_results(recording)
        header = recording.state.header
        batch.tool = "passgrid"
        batch.name = header.name
        batch.agent = header.agent
        batch.identity = header.id
        batch.finished = recording.state.stop is not None
        batch.warnings += recording.warnings()
        for slot, result in results.items():
            for case in _cases(recording, slot, result):
                batch.add(replace(case, attempt=result.attempt, condition=result.condition))


def _final_results(recording: Recording) -> dict[Slot, TrialFinished]:
    """Fold the whole recording, and return the result that stands in each finished slot."""
    latest: dict[Slot, TrialFinished] = {}
    for entry in recording.entries():
        recording.fold(entry)
        if isinstance(entry.event, TrialFinished):
            slot = recording.state.find_slot(entry.event)
            if slot is not None:
                latest[slot] = entry.event
    final = {}
    for slot, result in latest.items():
        status = recording.state.status_of(slot)
        if status >= PASS and status == CODES[result.outcome]:
            final[slot] = result
    return final


def _cases(recording: Recording, slot: Slot, result: TrialFinished) -> list[Case]:
    """Return the trial as one case, or the cases in it if it ran a whole suite."""
    detail = recording.detail(slot)
    if recording.state.origin.wraps_suite:
        return detail.cases if detail else []
    task = recording.state.tasks[slot.task]
    case = Case(
        task.id,
        result.outcome,
        duration=result.duration,
        usage=result.usage,
        score=result.score,
        mode=result.mode,
        reason=result.reason,
        input=task.input,
        expected=task.expected,
        fields=task.fields,
    )
    if detail:
        output = detail.stdout + detail.stderr
        case = replace(case, answer=detail.answer, steps=detail.steps, output=output)
    return [case]
