"""Read passgrid's own recordings as cases, to join them with others or unfold `--results`."""

from __future__ import annotations

import json
from contextlib import ExitStack
from pathlib import Path

from msgspec.structs import replace

from passgrid.core.analysis.importers.base import Batch, moment
from passgrid.core.analysis.importers.conditions import describe
from passgrid.core.analysis.importers.suite_runs import SuiteExpander
from passgrid.core.analysis.recording.reader import Recording
from passgrid.core.base.errors import PassgridError
from passgrid.core.input.chat.messages import as_object
from passgrid.core.input.files.rows import Broken
from passgrid.core.input.identity import Identity, knows_its_tasks
from passgrid.core.records.events import (
    DEFAULT_CONDITION,
    Case,
    Header,
    Outcome,
    Slot,
    TrialFinished,
)
from passgrid.core.records.state import CODES, STALLED, State, is_counted, slots_where


def read(batch: Batch) -> None:
    with _open(batch.path) as recording:
        results = _final_results(recording)
        header = recording.state.header
        batch.tool = "passgrid"
        batch.name = header.name
        batch.agent = header.agent
        # A regraded copy holds the very trials of its original, and takes its place.
        batch.identity = header.regraded_from or header.id
        batch.written = moment(header.created) or 0.0
        if recording.state.origin.has_seed:
            batch.copies_in = f"seed {header.seed}"
        if knows_its_tasks(recording.state):
            batch.tasks = recording.state.tasks
        batch.finished = recording.state.stop is not None or recording.state.is_complete
        batch.was_cut_short = not recording.state.is_complete
        batch.warnings += recording.warnings()
        conditions = {name: _condition(recording.state, name) for name in header.conditions}
        quarantined = _quarantined(recording)
        for slot, result in results.items():
            condition = conditions[result.condition]
            for case in _cases(recording, slot, result):
                case = replace(case, quarantined=case.task in quarantined)
                batch.add(replace(case, attempt=result.attempt, condition=condition))


def _quarantined(recording: Recording) -> set[str]:
    """Return the ids of a folded recording's quarantined tasks, or those of its suite's cases."""
    state = recording.state
    if state.origin.wraps_suite and state.header.settings.get("quarantine"):
        header = next(SuiteExpander(state, recording.detail).whole() or iter(()), None)
        return set(header.quarantined) if isinstance(header, Header) else set()
    return set(state.quarantined_ids)


def _open(path: Path) -> Recording:
    """Raise `Broken` if it is no campaign, as any other gzipped file in a folder is not."""
    with ExitStack() as on_failure:
        try:
            recording = on_failure.enter_context(Recording(path))
            recording.check_is_a_campaign()
        except PassgridError as error:
            raise Broken(error.cause, error.remedy, file=path) from None
        on_failure.pop_all()
    return recording


def _condition(state: State, name: str) -> str:
    identity = Identity.of(state, name)
    is_varied = bool(as_object(state.settings.get("conditions")).get(name))
    # `describe` takes a `timeout` for a request's. A trial's decides what a fail is.
    settings = {
        key.replace("timeout", "deadline"): json.loads(value)
        for key, value in identity.settings.items()
    }
    return describe(
        "" if state.conditions == [DEFAULT_CONDITION] else name,
        agent=None if is_varied else state.header.agent,
        commit=identity.commit,
        settings=settings,
        code=identity.code_digest,
    )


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
        status = recording.state.review(slot).graded or recording.state.status_of(slot)
        if is_counted(status) and status == CODES[result.outcome]:
            final[slot] = result
    # Left out, a trial that may have been a slow failure would flatter the rate.
    for slot in slots_where(recording.state.status >= STALLED):
        names = recording.state.names(slot)
        final[slot] = TrialFinished(*names, Outcome.ERROR, reason="it stalled")
    # Only a suspect task gets reruns, so they are no fair sample.
    return {slot: result for slot, result in final.items() if not recording.state.is_rerun(slot)}


def _cases(recording: Recording, slot: Slot, result: TrialFinished) -> list[Case]:
    """Return the trial as one case, or the cases in it if it ran a whole suite."""
    detail = recording.detail(slot)
    if recording.state.origin.wraps_suite:
        cases = detail.cases if detail else []
        return [_with_reviews(case, recording.state, result) for case in cases]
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
        notes=list(recording.state.review(slot).notes),
        ruling=recording.state.review(slot).label,
    )
    if detail:
        output = detail.stdout + detail.stderr
        case = replace(case, answer=detail.answer, steps=detail.steps, output=output)
        case = replace(case, failed_checks=detail.failed_checks)
    return [case]


def _with_reviews(case: Case, state: State, execution: TrialFinished) -> Case:
    names = case.task, execution.attempt, execution.condition
    for review in state.reviews_of_cases:
        if (review.task, review.attempt, review.condition) == names:
            notes = [*case.notes, review.text] if review.text else case.notes
            case = replace(case, notes=notes, ruling=review.verdict or case.ruling)
    return case
