"""Report one whole trial, as a document and as JSON."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import msgspec

from passgrid.core.analysis.recording.reader import Recording
from passgrid.core.analysis.reports.document import (
    Block,
    Document,
    Outside,
    Section,
    Span,
    Verbatim,
)
from passgrid.core.analysis.reports.json_form import SCHEMA
from passgrid.core.analysis.reports.phrases import note_list
from passgrid.core.base.errors import PassgridError, check_known
from passgrid.core.base.text import count, listing, one_line, printable
from passgrid.core.base.units import duration, money
from passgrid.core.input.tasks import field_of
from passgrid.core.records import expected_calls, steps
from passgrid.core.records.events import Slot, Step, StepKind, Task, TrialDetail
from passgrid.core.records.state import (
    MISSING,
    NAMES,
    PENDING,
    STALLED,
    UNFINISHED,
    State,
    TrialRecord,
)


@dataclass(frozen=True)
class TrialReport:
    label: str
    task: Task
    trial: TrialRecord
    detail: TrialDetail
    simulated: bool
    warnings: list[str]
    tested: str | None  # This is what `bisect` concluded.

    @classmethod
    def of(
        cls, recording: Recording, task_id: str, attempt: int, condition: str | None
    ) -> TrialReport:
        """Fold the recording, and find the trial. Without a `condition`, the first is meant."""
        recording.check_is_a_campaign()
        recording.catch_up()
        state = recording.state
        slot = slot_named(recording, task_id, attempt, condition)
        if slot in state.running:
            cause = f"attempt {attempt} of the task '{one_line(task_id)}' is still running"
            remedy = "Ask again when it has ended, or follow it with `passgrid watch`."
            raise PassgridError(cause, remedy, file=recording.source_path)
        warnings = list(recording.warnings())
        detail = recording.detail(slot)
        if detail is None and state.slots["detail"][slot] >= 0:
            warnings.append("The line with this trial's answer and steps is damaged.")
        trial = state.trial(slot)._replace(reason=fullest_reason(state, slot, detail))
        if state.status_of(slot) == STALLED:  # It no longer runs, so it was cut off.
            trial = trial._replace(outcome=NAMES[UNFINISHED])
        bisection = state.review(slot).bisection
        return cls(
            label=state.label(slot, limit=200),
            task=state.tasks[slot.task],
            trial=trial,
            detail=detail or TrialDetail(*state.names(slot)),
            simulated=state.header.simulated,
            warnings=warnings,
            tested=bisection.conclusion if bisection else None,
        )


def slot_named(recording: Recording, task_id: str, attempt: int, condition: str | None) -> Slot:
    """Return the slot of a trial that has started. Without a `condition`, the first is meant."""
    state = recording.state
    path = recording.source_path
    task_ids = [task.id for task in state.tasks]
    condition = condition or state.conditions[0]
    check_known("task", task_id, task_ids, path)
    check_known("condition", condition, state.conditions, path)
    slot = Slot(state.conditions.index(condition), task_ids.index(task_id), attempt - 1)
    if state.status_of(slot) in (PENDING, MISSING):
        cause = f"attempt {attempt} of the task '{one_line(task_id)}' has not run"
        raise PassgridError(cause, _attempts_to_choose(state, slot), file=path)
    return slot


def fullest_reason(state: State, slot: Slot, detail: TrialDetail | None) -> str:
    """Return the grader's reason in full, also where a reviewer has overruled it."""
    if detail is not None and detail.reason:
        return detail.reason
    review = state.review(slot)
    if review.graded is None:
        return state.note(slot).reason
    return state.note_at(review.graded_note).reason


def calls_in_words(task: Task, detail: TrialDetail | None) -> str:
    """Return a line for each expected call, and below it what the trial did instead."""
    try:
        expected = expected_calls.parse(field_of(task, expected_calls.FIELD))
    except msgspec.ValidationError:
        return ""
    lines = []
    for match in expected_calls.match(expected, detail.steps if detail else []):
        lines.append(f"{match.expected.tool}({steps.arguments_text(match.expected.arguments)})")
        if detail and not match.is_met:
            lines.append(f"  ✗ {match.problem}")
    return "\n".join(lines)


def _attempts_to_choose(state: State, slot: Slot) -> str:
    statuses = state.status[slot.condition, slot.task].tolist()
    ended = [
        str(attempt)
        for attempt, status in enumerate(statuses, 1)
        if status not in (PENDING, MISSING)
        and slot._replace(attempt=attempt - 1) not in state.running
    ]
    if not ended:
        return "No attempt of it has ended; choose another task, or wait for the campaign."
    return f"Choose one that has: {listing(ended)}."


def as_dict(report: TrialReport) -> dict[str, Any]:
    trial = report.trial
    detail = report.detail
    return {
        "schema": SCHEMA,
        "task": report.task.id,
        "attempt": trial.attempt,
        "condition": trial.condition,
        "outcome": trial.outcome,
        "mode": trial.mode,
        "reason": trial.reason,
        "input": report.task.input,
        "expected": report.task.expected,
        "answer": detail.answer,
        "steps": [steps.record_of(step) for step in detail.steps],
        "diff": detail.diff,
        "notes": list(trial.notes),
        "graded": trial.graded,
        "label": trial.label,
        "failed_checks": detail.failed_checks,
        "tested": report.tested,
        "stdout": detail.stdout,
        "stderr": detail.stderr,
        "exit_code": detail.exit_code,
        "kept": detail.kept or None,
        "trace_id": detail.trace_id or None,
        "seed": trial.seed,
        "score": trial.score,
        "seconds": trial.seconds,
        "cost": trial.cost,
        "tokens": trial.tokens,
        "simulated": report.simulated,
        "warnings": report.warnings,
    }


def document(report: TrialReport) -> Document:
    trial = report.trial
    title: list[Span] = [Outside(report.label, 300), f": {trial.outcome}"]
    if trial.mode:
        title += [" (", Outside(trial.mode), ")"]
    blocks = text_sections(_sections(report))
    return Document(title, _facts(report), [*blocks, note_list(report.warnings)])


def text_sections(texts: Mapping[str, str | None]) -> list[Block]:
    """Return a section for each title and its outside text, unless that is empty."""
    return [
        Section(title, [Verbatim(text.rstrip("\n"), "diff" if title == "Diff" else "text")])
        for title, text in texts.items()
        if text and text.strip()
    ]


def _facts(report: TrialReport) -> str:
    trial = report.trial
    facts = []
    if trial.graded:
        facts.append(f"overruled (as graded: {trial.graded})")
    elif trial.label:
        facts.append("confirmed by a reviewer")
    if report.simulated:
        facts.append("simulated")
    if trial.score is not None:
        facts.append(f"score {trial.score:g}")
    if trial.seconds is not None:
        facts.append(duration(trial.seconds))
    if trial.cost is not None:
        facts.append(money(trial.cost))
    if trial.tokens is not None:
        facts.append(count(trial.tokens, "token"))
    if report.detail.exit_code is not None:
        facts.append(f"exit code {report.detail.exit_code}")
    if trial.seed is not None:
        facts.append(f"seed {trial.seed}")
    return ", ".join(facts)


def _sections(report: TrialReport) -> dict[str, str | None]:
    detail = report.detail
    return {
        "Reason": report.trial.reason,
        "Notes": "\n".join(report.trial.notes),
        "Tested": report.tested,
        "Input": report.task.input,
        "Expected": report.task.expected,
        "Expected calls": calls_in_words(report.task, detail),
        "Steps": steps_in_words(detail),
        "Answer": detail.answer,
        "Output": detail.stdout,
        "Standard error": detail.stderr,
        "Diff": "(no change)" if detail.diff == "" else detail.diff,
        "Kept folder": detail.kept,
        "Trace id": detail.trace_id,
    }


def steps_in_words(detail: TrialDetail) -> str:
    return "\n".join(_step_text(number, step) for number, step in enumerate(detail.steps, 1))


def _step_text(number: int, step: Step) -> str:
    heading = one_line(step.name) or one_line(step.kind)
    if step.kind is StepKind.HANDOFF:
        heading = f"handoff to {heading}"
    if step.kind is StepKind.TOOL or step.arguments is not None:
        heading += f"({steps.arguments_text(step.arguments)})"
    if step.agent:
        heading += f" by {one_line(step.agent)}"
    parts = [heading]
    if step.fault:
        parts.append(f"injected fault: {step.fault}")
    if step.text:
        parts.append(step.text.rstrip("\n"))
    if step.error:
        parts.append(f"error: {step.error}")
    body = printable("\n".join(parts)).replace("\n", "\n     ")
    return f"{number:>3}  {body}"
