"""One task's trials under one condition, read and compared with each other."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from passgrid.core.base.text import one_line
from passgrid.core.reading.diagnosis import signs
from passgrid.core.reading.diagnosis.call_sets import CallSet, FreeArguments, find_free_arguments
from passgrid.core.reading.diagnosis.deviations import Deviation, DeviationKind
from passgrid.core.reading.diagnosis.differences import Difference, common_prefix_length
from passgrid.core.reading.diagnosis.evidence import Evidence
from passgrid.core.reading.diagnosis.facts import Facts, facts_of
from passgrid.core.reading.diagnosis.reference import Reference, error_deviation
from passgrid.core.reading.diagnosis.tool_names import named_as_writing
from passgrid.core.reading.diagnosis.trace import Trace
from passgrid.core.reading.diagnosis.trials import Trials
from passgrid.core.vocabulary.events import ProbeKind, Slot
from passgrid.core.vocabulary.state import FAIL, PASS

_MOST_REFERENCES = 30
_MOST_PEERS = 4
_MOST_UNRECOVERED_ERRORS = 2
_ANSWER_CHARACTERS = 4_000
_ADDED_CALLS = (DeviationKind.EXTRA_CALL, DeviationKind.REPEATED_CALL)


class Divergence(NamedTuple):
    """Where a task's answers first differ."""

    character: int
    preceding_text: str


@dataclass
class Study:
    trials: list[Facts] = field(default_factory=list)  # Those with a verdict.
    reference_count: int = 0  # The passing trials that the failing ones were compared with.
    evidence: Evidence = field(default_factory=Evidence)
    divergence: Divergence | None = None

    @property
    def passes(self) -> int:
        return sum(facts.passed for facts in self.trials)


def fill_study(study: Study, trials: Trials, condition: int, task: int) -> Iterator[None]:
    """Read a task's trials into `study`. It yields after each, so that its caller can pause."""
    verdicts = {
        Slot(condition, task, attempt): status == PASS
        for attempt, status in enumerate(trials.state.status[condition, task].tolist())
        if status in (PASS, FAIL)
    }
    references: dict[Slot, Trace] = {}
    for slot in _reference_slots(trials, condition, task):
        references[slot] = Trace(trials.detail(slot))
        yield

    finder = _DeviationFinder(_usable_references(list(references.values())), study.evidence)
    study.reference_count = len(finder.passing)
    failures = [slot for slot, passed in verdicts.items() if not passed]
    # With one pass or none, the task's other failures help to show what is usual.
    if study.reference_count <= 1 and len(failures) > 1:
        for slot in failures[:_MOST_PEERS]:
            finder.add_peer(slot, Trace(trials.detail(slot)))
    yield

    # In sorted order, the first and the last answer share only what all answers share.
    outer_answers: list[str] = []
    for slot, passed in verdicts.items():
        if slot in references:
            detail = None  # Only a failing trial needs it.
            trace = references[slot]
        else:
            detail = trials.detail(slot)
            trace = Trace(detail)
        facts = facts_of(slot, passed, trace, trials.rules)
        study.trials.append(facts)
        if trace.answer is not None:
            outer_answers.append(trace.answer.strip()[:_ANSWER_CHARACTERS])
            outer_answers = [min(outer_answers), max(outer_answers)]
        if not passed:
            facts.retry_differs = _retry_differs(trials, slot, trace)
            facts.modes = trials.modes(slot, already_read=(detail, trace))
            if trace.steps:
                finder.add_deviations(facts, trace)
        yield
    if outer_answers:
        study.divergence = _divergence(*outer_answers)


def _reference_slots(trials: Trials, condition: int, task: int) -> list[Slot]:
    """The task's passes under this condition, or if it has none, those under the others."""
    passed = trials.state.status[:, task] == PASS
    if passed[condition].any():
        attempts = np.flatnonzero(passed[condition])[:_MOST_REFERENCES].tolist()
        return [Slot(condition, task, attempt) for attempt in attempts]
    cells = np.argwhere(passed)[:_MOST_REFERENCES].tolist()
    return [Slot(other_condition, task, attempt) for other_condition, attempt in cells]


def _usable_references(passing: list[Trace]) -> list[Trace]:
    """The passes that have steps. Those with an injected fault are used only as a last resort."""
    with_steps = [trace for trace in passing if trace.steps]
    undisturbed = [
        trace for trace in with_steps if not any(call.step.fault for call in trace.calls)
    ]
    return undisturbed or with_steps


class _DeviationFinder:
    """Finds the deviations of one task's failing trials, and counts them in the evidence."""

    def __init__(self, passing: list[Trace], evidence: Evidence) -> None:
        self.passing: list[CallSet] = []
        self._evidence = evidence
        self._free_arguments: FreeArguments = {}
        self._reference: Reference | None = None
        self._peers: dict[Slot, CallSet] = {}
        if passing:
            self._free_arguments = find_free_arguments(passing)
            self.passing = [CallSet(trace, self._free_arguments) for trace in passing]
            self._reference = Reference(self.passing, self._free_arguments)
            evidence.add_passing_trials(self.passing, self._free_arguments)

    def add_peer(self, slot: Slot, trace: Trace) -> None:
        """Add a failing trial that the task's other failures are compared with."""
        self._peers[slot] = CallSet(trace, self._free_arguments)

    def add_deviations(self, facts: Facts, trace: Trace) -> None:
        deviations = self._compare(facts.slot, CallSet(trace, self._free_arguments))
        deviations += _broken_rules(facts, trace)
        if loop := signs.loop_start(trace):
            # Passing trials may poll too, so beside them a loop counts only if its tool stands out.
            stands_out = any(deviation.tool == loop.tool for deviation in deviations)
            if stands_out or not self.passing:
                deviations.append(Deviation(DeviationKind.LOOP, loop.position, loop.tool))
        if not self.passing:
            deviations += _guesses_without_a_pass(trace)
        if trace.last_position is not None:
            deviations.append(Deviation(DeviationKind.LAST_STEP, trace.last_position))

        facts.deviations = deviations
        for deviation in deviations:
            facts.message_indices[deviation.position] = trace.steps[deviation.position].message
        self._evidence.add_declarations(trace)

    def _compare(self, slot: Slot, own: CallSet) -> list[Deviation]:
        """Compare a failure with the passing trials, or if there are none, with its peers."""
        peers = [peer for peer_slot, peer in self._peers.items() if peer_slot != slot and peer.keys]
        reference = self._reference
        if reference is None:
            if not peers:
                return []
            return Reference(peers, self._free_arguments).deviations(own)
        if peers:
            made_by_peers = {key for peer in peers for key in peer.keys}
            reference = Reference(self.passing, self._free_arguments, made_by_peers)

        deviations = reference.deviations(own)
        self._evidence.failing.add_trial(deviations)
        if all(_is_added_lookup(deviation) for deviation in deviations):
            # Nothing much stands out, so look for weaker signs.
            deviations += reference.out_of_order(own)
            position = reference.first_new_message(own.trace)
            if position is not None:
                deviations.append(Deviation(DeviationKind.NEW_MESSAGE, position))
        return deviations


def _is_added_lookup(deviation: Deviation) -> bool:
    return deviation.kind in _ADDED_CALLS and not named_as_writing(deviation.tool)


def _broken_rules(facts: Facts, trace: Trace) -> Iterator[Deviation]:
    for position, what in facts.breaches:
        tool = trace.steps[position].name
        yield Deviation(DeviationKind.BROKEN_BOUND, position, tool, (Difference(own=what),))
    for position, agent, problem in facts.handoffs:
        if problem:
            difference = Difference(own=problem)
            yield Deviation(DeviationKind.BROKEN_HANDOFF, position, agent, (difference,))


def _guesses_without_a_pass(trace: Trace) -> Iterator[Deviation]:
    """The trial's first unrecovered errors, and its last change of state."""
    for call in trace.unrecovered_errors[:_MOST_UNRECOVERED_ERRORS]:
        yield error_deviation(DeviationKind.UNRECOVERED_ERROR, call)
    for call in reversed(trace.calls):
        if not call.failed and named_as_writing(call.tool):
            yield Deviation(DeviationKind.LAST_CHANGE, call.position, call.tool)
            break


def _retry_differs(trials: Trials, slot: Slot, trace: Trace) -> bool | None:
    """Whether the trial's latest reflection acted differently. None if it had none."""
    for probe in reversed(trials.state.probes.get(slot, ())):
        if probe.kind == ProbeKind.REFLECTION:
            retry = Trace(trials.read(probe.detail))
            return _behaviour(retry) != _behaviour(trace)
    return None


def _behaviour(trace: Trace) -> object:
    """The trial's calls in any order, or if it made none, its answer."""
    if trace.calls:
        return Counter(call.key for call in trace.calls)
    return (trace.answer or "").strip()


def _divergence(first: str, last: str) -> Divergence | None:
    if first == last:
        return None
    character = common_prefix_length(first, last)
    common_start = first[:character]
    return Divergence(character, preceding_text=one_line(common_start[-30:]))
