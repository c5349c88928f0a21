"""Find every deviation of one task's trials. Ranking then decides which of them to believe."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from passgrid.core.reading.diagnosis import symptoms
from passgrid.core.reading.diagnosis.artifacts import Artifacts, contrast, files_named_in
from passgrid.core.reading.diagnosis.call_sets import CallSet, FreeArguments, find_free_arguments
from passgrid.core.reading.diagnosis.deviations import NO_STEP, Deviation, DeviationKind
from passgrid.core.reading.diagnosis.differences import Difference
from passgrid.core.reading.diagnosis.evidence import Evidence, Tally, passes_to_leave_out
from passgrid.core.reading.diagnosis.features import TrialFeatures
from passgrid.core.reading.diagnosis.reference import Reference, error_deviation
from passgrid.core.reading.diagnosis.tool_names import named_as_writing
from passgrid.core.reading.diagnosis.trace import Trace
from passgrid.core.vocabulary.events import Slot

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


class DeviationFinder:
    """Finds the deviations of a task's trials, and counts them in the evidence."""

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
