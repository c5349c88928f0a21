"""Read one task's trials under one condition, and compare them with each other."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from passgrid.core.analysis.diagnosis import symptoms
from passgrid.core.analysis.diagnosis.artifacts import Artifacts, contrast, files_named_in
from passgrid.core.analysis.diagnosis.deviations import NO_STEP, Deviation, DeviationKind
from passgrid.core.analysis.diagnosis.evidence import (
    CallSet,
    Evidence,
    FreeArguments,
    Tally,
    find_free_arguments,
    passes_to_leave_out,
)
from passgrid.core.analysis.diagnosis.features import TrialFeatures, features_of
from passgrid.core.analysis.diagnosis.reference import Reference, error_deviation
from passgrid.core.analysis.diagnosis.tool_names import named_as_writing
from passgrid.core.analysis.diagnosis.trace import Difference, Trace
from passgrid.core.analysis.diagnosis.trials import Trials
from passgrid.core.base.text import common_prefix_length, one_line
from passgrid.core.records.events import ProbeKind, Slot
from passgrid.core.records.state import FAIL, PASS

_MOST_REFERENCES = 30
_MOST_PEERS = 4
_ANSWER_CHARACTERS = 4_000
# Any two trials differ somewhere. Only what several passes share shows what a pass needs.
_FEWEST_PASSES = 2
_MOST_UNRECOVERED_ERRORS = 2
_ADDED_CALLS = (DeviationKind.EXTRA_CALL, DeviationKind.REPEATED_CALL)
# These say that the trial did not do something, which only complete steps can show.
_NOT_DONE = (
    DeviationKind.SKIPPED_CALL,
    DeviationKind.SWAPPED_TOOL,
    DeviationKind.REORDERED_CALL,
    DeviationKind.UNUSED_FILE,
    DeviationKind.SHORT,
)


class Divergence(NamedTuple):
    """A divergence is where a task's answers first differ."""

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

    finder = _DeviationFinder(references, trials.state.tasks[task].input, analysis.evidence)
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


class _DeviationFinder:
    """The finder lists and counts a task's deviations. Ranking then decides which to believe."""

    def __init__(self, passes: Mapping[Slot, Trace], task_input: str, evidence: Evidence) -> None:
        passes = _usable(passes)
        if len(passes) < _FEWEST_PASSES:
            passes = {}
        self.reference_count = len(passes)
        self._evidence = evidence
        self._named_files = files_named_in(task_input)
        self._artifacts = {
            slot: Artifacts(trace, self._named_files) for slot, trace in passes.items()
        }
        self._left_out = list(passes)[: passes_to_leave_out(len(passes))]
        self._artifacts_of_peers: dict[Slot, Artifacts] = {}
        self._free_arguments: FreeArguments = {}
        self._passing: dict[Slot, CallSet] = {}
        self._reference: Reference | None = None
        if any(trace.steps for trace in passes.values()):
            self._free_arguments = find_free_arguments(list(passes.values()))
            for slot, trace in passes.items():
                self._passing[slot] = CallSet(trace, self._free_arguments)
            self._reference = Reference(list(self._passing.values()), self._free_arguments)
            evidence.add_passing_trials(list(self._passing.values()), self._free_arguments)

    @property
    def wants_peers(self) -> bool:
        """Return whether there are diffs, so that other failures can show shared edits."""
        return any(artifacts.trace.diff for artifacts in self._artifacts.values())

    def add_peer(self, slot: Slot, trace: Trace) -> None:
        """Add a failing trial that the task's other trials are compared with."""
        self._artifacts_of_peers[slot] = Artifacts(trace, self._named_files)

    def examine_pass(self, features: TrialFeatures) -> None:
        """Examine a pass like a failure, if it is one of the passes to leave out."""
        slot = features.slot
        if slot not in self._left_out:
            return
        features.reference_count = self.reference_count - 1
        features.deviations = self._contrast(slot, self._artifacts[slot])
        if self._passing:
            others = [calls for other, calls in self._passing.items() if other != slot]
            reference = Reference(others, self._free_arguments)
            features.deviations += _compare(self._passing[slot], reference, self._evidence.passing)

    def examine_failure(self, features: TrialFeatures, trace: Trace) -> None:
        features.reference_count = self.reference_count
        deviations = self._contrast(features.slot, Artifacts(trace, self._named_files))
        if trace.steps:
            deviations += self._deviating_steps(CallSet(trace, self._free_arguments))
            deviations += _broken_rules(features, trace)
            self._evidence.add_declarations(trace)
        if trace.why_incomplete:
            deviations = [each for each in deviations if each.kind not in _NOT_DONE]
        features.deviations = deviations
        for position in [trace.last_position, *[each.position for each in deviations]]:
            if position is not None and position != NO_STEP:
                features.message_indices[position] = trace.steps[position].message
                features.agents[position] = trace.steps[position].agent

    def _contrast(self, slot: Slot, own: Artifacts) -> list[Deviation]:
        passes = [artifacts for other, artifacts in self._artifacts.items() if other != slot]
        failures = [
            artifacts for other, artifacts in self._artifacts_of_peers.items() if other != slot
        ]
        return list(contrast(own, passes, failures))

    def _deviating_steps(self, own: CallSet) -> list[Deviation]:
        """Compare a failure with the passes. How it differs from other failures says nothing."""
        if self._reference is None:
            return list(_signs_that_need_no_pass(own.trace))
        return _compare(own, self._reference, self._evidence.failing)


def _usable(passes: Mapping[Slot, Trace]) -> Mapping[Slot, Trace]:
    """Return the passes with something to compare. An injected fault makes one a last resort."""
    passes = {slot: trace for slot, trace in passes.items() if not trace.why_incomplete}
    with_steps = {slot: trace for slot, trace in passes.items() if trace.steps}
    undisturbed = {
        slot: trace
        for slot, trace in with_steps.items()
        if not any(call.step.fault for call in trace.calls)
    }
    with_diffs = {slot: trace for slot, trace in passes.items() if trace.diff is not None}
    if len(undisturbed) >= _FEWEST_PASSES:
        return undisturbed
    return with_steps or with_diffs


def _compare(own: CallSet, passes: Reference, tally: Tally) -> list[Deviation]:
    deviations = passes.deviations(own)
    tally.add_trial(deviations)
    if all(_is_added_lookup(deviation) for deviation in deviations):
        # Nothing much stands out, so look for weaker signs.
        deviations += passes.out_of_order(own)
        position = passes.first_new_message(own.trace)
        if position is not None:
            deviations.append(Deviation(DeviationKind.NEW_MESSAGE, position))
    # Passing trials may poll too, so a loop counts only if its tool stands out.
    loop = symptoms.loop_start(own.trace) if deviations else None
    if loop and any(deviation.tool == loop.tool for deviation in deviations):
        deviations.append(Deviation(DeviationKind.LOOP, loop.position, loop.tool))
    return deviations


def _is_added_lookup(deviation: Deviation) -> bool:
    return deviation.kind in _ADDED_CALLS and not named_as_writing(deviation.tool)


def _broken_rules(features: TrialFeatures, trace: Trace) -> Iterator[Deviation]:
    for position, what in features.breaches:
        tool = trace.steps[position].name
        yield Deviation(DeviationKind.BROKEN_BOUND, position, tool, (Difference(own=what),))
    for position, agent, problem in features.handoffs:
        if problem:
            difference = Difference(own=problem)
            yield Deviation(DeviationKind.BROKEN_HANDOFF, position, agent, (difference,))


def _signs_that_need_no_pass(trace: Trace) -> Iterator[Deviation]:
    if loop := symptoms.loop_start(trace):
        yield Deviation(DeviationKind.LOOP, loop.position, loop.tool)
    for call in trace.unrecovered_errors[:_MOST_UNRECOVERED_ERRORS]:
        yield error_deviation(DeviationKind.UNRECOVERED_ERROR, call)
