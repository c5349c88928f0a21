"""Show a trial that is to be labelled, with nothing that gives its verdict away."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from passgrid.core.analysis.recording.reader import Recording
from passgrid.core.analysis.reports.document import Document, Outside
from passgrid.core.analysis.reports.json_form import SCHEMA
from passgrid.core.analysis.reports.trial import calls_in_words, steps_in_words, text_sections
from passgrid.core.input.tasks import field_of
from passgrid.core.records import steps
from passgrid.core.records.events import Slot, TrialDetail
from passgrid.core.records.expected_calls import FORBIDDEN_FIELD
from passgrid.core.records.values import as_text

NOTHING_RECORDED = "The trial recorded no answer, step or diff."


@dataclass(frozen=True)
class BlindTrial:
    """A blind trial holds only what was asked, and what the agent did."""

    label: str
    asked: dict[str, str | None]  # The keys are titles, such as "Input".
    detail: TrialDetail
    simulated: bool

    @classmethod
    def of(cls, recording: Recording, slot: Slot) -> BlindTrial:
        state = recording.state
        task = state.tasks[slot.task]
        asked = {
            "Input": task.input,
            "Expected": task.expected,
            "Expected calls": calls_in_words(task, None) or None,
            "Forbidden calls": as_text(field_of(task, FORBIDDEN_FIELD)) or None,
            "Rubric": as_text(field_of(task, "rubric") or state.settings.get("rubric")) or None,
        }
        # Only these fields are copied. The output may hold what a grader printed, the cost shows
        # whether a judge was reached, and only a failure keeps its folder.
        detail = TrialDetail(*state.names(slot))
        if whole := recording.detail(slot):
            answer = whole.answer or None  # It is "", and not None, only if a grader was reached.
            detail = TrialDetail(*state.names(slot), answer, steps=whole.steps, diff=whole.diff)
        return cls(state.label(slot, limit=200), asked, detail, state.header.simulated)

    @property
    def is_empty(self) -> bool:
        return not (self.detail.answer or self.detail.steps) and self.detail.diff is None


def as_dict(trial: BlindTrial | None) -> dict[str, Any]:
    """Return the trial under the keys that `show` uses. With none left, `task` is null."""
    if trial is None:
        return {"schema": SCHEMA, "task": None}
    detail = trial.detail
    return {
        "schema": SCHEMA,
        "task": detail.task,
        "attempt": detail.attempt,
        "condition": detail.condition,
        **{title.lower().replace(" ", "_"): text for title, text in trial.asked.items()},
        "answer": detail.answer,
        "steps": [steps.record_of(step) for step in detail.steps],
        "diff": detail.diff,
        "simulated": trial.simulated,
    }


def document(trial: BlindTrial | None) -> Document:
    if trial is None:
        return Document("Every trial has a label.", "", [])
    detail = trial.detail
    done = {
        "Steps": steps_in_words(detail),
        "Answer": NOTHING_RECORDED if trial.is_empty else detail.answer,
        "Diff": "(no change)" if detail.diff == "" else detail.diff,
    }
    facts = "simulated" if trial.simulated else ""
    return Document(Outside(trial.label, 300), facts, text_sections(trial.asked | done))
