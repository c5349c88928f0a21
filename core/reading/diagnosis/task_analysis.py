"""Read one task's trials under one condition, and compare them with each other."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from passgrid.core.base.text import common_prefix_length, one_line
from passgrid.core.reading.diagnosis.evidence import Evidence
from passgrid.core.reading.diagnosis.features import TrialFeatures, features_of
from passgrid.core.reading.diagnosis.finder import DeviationFinder
from passgrid.core.reading.diagnosis.trace import Trace
from passgrid.core.reading.diagnosis.trials import Trials
from passgrid.core.vocabulary.events import ProbeKind, Slot
from passgrid.core.vocabulary.state import FAIL, PASS

_MOST_REFERENCES = 30
_MOST_PEERS = 4
_ANSWER_CHARACTERS = 4_000


class Divergence(NamedTuple):
    """Marks where a task's answers first differ."""

    character: int
    preceding_text: str


@dataclass
class TaskAnalysis:
    # Only trials with a verdict are here.
    trials: list[TrialFeatures] = field(default_factory=list)
    reference_count: int = 0  # The failures were compared with this many passes.
    evidence: Evidence = field(default_factory=Evidence)
    divergence: Divergence | None = None

    @property
    def passes(self) -> int:
        return sum(features.passed for features in self.trials)

    @cached_property
    def passes_answer_alike(self) -> bool:
        """Return whether several passes all gave one answer. Ask only after `analyse_task`."""
        answers = [features.answer_hash for features in self.trials if features.passed]
        return len(answers) > 1 and len(set(answers)) == 1


def analyse_task(
    analysis: TaskAnalysis, trials: Trials, condition: int, task: int
) -> Iterator[None]:
    """Read a task's trials into `analysis`. Yield after each, so that the caller can pause."""
    verdicts = {
        Slot(condition, task, attempt): status == PASS
        for attempt, status in enumerate(trials.state.status[condition, task].tolist())
        if status in (PASS, FAIL)
    }
    references: dict[Slot, Trace] = {}
    for slot in _reference_slots(trials, condition, task):
        references[slot] = Trace(trials.detail(slot))
        yield

    finder = DeviationFinder(references, trials.state.tasks[task].input, analysis.evidence)
    analysis.reference_count = finder.reference_count
    failures = [slot for slot, passed in verdicts.items() if not passed]
    if finder.wants_peers:
        for slot in failures[:_MOST_PEERS]:
            finder.add_peer(slot, Trace(trials.detail(slot)))
    yield

    # In sorted order, the first and the last answer share only what all answers share.
    outer_answers: list[str] = []
    for slot, passed in verdicts.items():
        if slot in references:
            detail = None  # Only a failing trial needs its detail.
            trace = references[slot]
        else:
            detail = trials.detail(slot)
            trace = Trace(detail)
        features = features_of(slot, passed, trace, trials.rules)
        analysis.trials.append(features)
        if trace.answer is not None:
            outer_answers.append(trace.answer.strip()[:_ANSWER_CHARACTERS])
            outer_answers = [min(outer_answers), max(outer_answers)]
        if not passed:
            features.retry_differs = _retry_differs(trials, slot, trace)
            features.modes = trials.modes(slot, already_read=(detail, trace))
            features.failed_checks = tuple(trace.failed_checks)
            finder.examine_failure(features, trace)
        else:
            finder.examine_pass(features)
        yield
    if outer_answers:
        analysis.divergence = _divergence(*outer_answers)


def _reference_slots(trials: Trials, condition: int, task: int) -> list[Slot]:
    """Return the task's passes under this condition, or if it has under two, those under all."""
    passed = trials.state.status[:, task] == PASS
    if passed[condition].sum() > 1:
        attempts = np.flatnonzero(passed[condition])[:_MOST_REFERENCES].tolist()
        return [Slot(condition, task, attempt) for attempt in attempts]
    cells = np.argwhere(passed)[:_MOST_REFERENCES].tolist()
    return [Slot(other_condition, task, attempt) for other_condition, attempt in cells]


def _retry_differs(trials: Trials, slot: Slot, trace: Trace) -> bool | None:
    """Return whether the trial's latest reflection acted differently, or None if it had none."""
    for probe in reversed(trials.state.probes.get(slot, ())):
        if probe.kind == ProbeKind.REFLECTION:
            retry = Trace(trials.read(probe.detail))
            return _behaviour(retry) != _behaviour(trace)
    return None


def _behaviour(trace: Trace) -> object:
    """Return the trial's calls in any order, or if it made none, its answer."""
    if trace.calls:
        return Counter(call.key for call in trace.calls)
    return (trace.answer or "").strip()


def _divergence(first: str, last: str) -> Divergence | None:
    if first == last:
        return None
    character = common_prefix_length(first, last)
    common_start = first[:character]
    return Divergence(character, preceding_text=one_line(common_start[-30:]))
