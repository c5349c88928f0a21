"""Ranking a failing trial's deviations, by what the whole campaign shows about each kind.

A deviation that passing trials also show against each other is harmless variety. Of those that
are left, the earliest is the first suspect, since later ones may follow from it.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from passgrid.core.reading.diagnosis.deviations import Deviation, DeviationKind
from passgrid.core.reading.diagnosis.differences import Difference
from passgrid.core.reading.diagnosis.evidence import Evidence, Signature, Tally
from passgrid.core.reading.diagnosis.tool_names import named_as_writing
from passgrid.core.reading.diagnosis.wording import why_suspect

MOST_SUSPECTS = 3
_PRIOR_CASES = 2  # A prior counts as much as this many observed cases.
_STRONG_SHARE = 0.75  # A deviation is strong if it has this share of the trial's highest weight.
_LEAST_WEIGHT = 0.12


class _Prior(NamedTuple):
    harmless: float  # The chance that such a deviation is harmless, before any evidence.
    most_weight: float


_PRIORS_IF_TOOL_WRITES = {
    DeviationKind.CHANGED_ARGUMENT: _Prior(harmless=0.05, most_weight=1.0),
    DeviationKind.SWAPPED_TOOL: _Prior(harmless=0.05, most_weight=1.0),
    DeviationKind.EXTRA_CALL: _Prior(harmless=0.1, most_weight=1.0),
    DeviationKind.REPEATED_CALL: _Prior(harmless=0.15, most_weight=1.0),
    DeviationKind.SKIPPED_CALL: _Prior(harmless=0.1, most_weight=1.0),
    DeviationKind.REFUSED_CALL: _Prior(harmless=0.05, most_weight=1.0),
    DeviationKind.OTHER_RESULT: _Prior(harmless=0.1, most_weight=1.0),
    DeviationKind.KNOCK_ON: _Prior(harmless=0.5, most_weight=0.5),
    DeviationKind.NEW_ERROR: _Prior(harmless=0.4, most_weight=0.55),
}
_PRIORS_IF_TOOL_READS = {
    DeviationKind.CHANGED_ARGUMENT: _Prior(harmless=0.35, most_weight=0.9),
    DeviationKind.SWAPPED_TOOL: _Prior(harmless=0.35, most_weight=0.9),
    DeviationKind.EXTRA_CALL: _Prior(harmless=0.9, most_weight=0.3),
    DeviationKind.REPEATED_CALL: _Prior(harmless=0.9, most_weight=0.3),
    DeviationKind.SKIPPED_CALL: _Prior(harmless=0.5, most_weight=0.9),
    DeviationKind.REFUSED_CALL: _Prior(harmless=0.2, most_weight=1.0),
    DeviationKind.OTHER_RESULT: _Prior(harmless=0.1, most_weight=1.0),
    DeviationKind.KNOCK_ON: _Prior(harmless=0.5, most_weight=0.5),
    DeviationKind.NEW_ERROR: _Prior(harmless=0.7, most_weight=0.4),
}
# These kinds are never looked for in passing trials, so there is no evidence to weigh them by.
_FIXED_WEIGHTS = {
    DeviationKind.BROKEN_BOUND: 0.9,
    DeviationKind.BROKEN_HANDOFF: 0.9,
    DeviationKind.LOOP: 0.85,
    DeviationKind.UNRECOVERED_ERROR: 0.6,
    DeviationKind.REORDERED_CALL: 0.45,
    DeviationKind.LAST_CHANGE: 0.3,
    DeviationKind.NEW_MESSAGE: 0.25,
    DeviationKind.LAST_STEP: 0.2,
}
# These are about which calls the agent made. The other weighed kinds are about what came back.
_CHOICES_OF_CALL = (
    DeviationKind.CHANGED_ARGUMENT,
    DeviationKind.SWAPPED_TOOL,
    DeviationKind.SKIPPED_CALL,
    DeviationKind.EXTRA_CALL,
    DeviationKind.REPEATED_CALL,
)


class Suspect(NamedTuple):
    """Its fields are keys of the JSON."""

    step: int  # From 1, as the screen numbers them.
    message: int | None  # The step's index in an imported list of messages.
    kind: DeviationKind
    tool: str
    field: str
    fault: str
    why: str


class _Candidate(NamedTuple):
    deviation: Deviation
    difference: Difference  # The one of its differences that weighs most.
    weight: float


class _Group(NamedTuple):
    """A signature that covers every tool that writes, or every tool that does not."""

    kind: DeviationKind
    corroborated: bool
    writes: bool
    field: str


class Ranker:
    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        self._passing_by_group = self._count_by_group(evidence.passing)
        self._failing_by_group = self._count_by_group(evidence.failing)
        self._weights: dict[tuple[Signature, int], float] = {}

    def rank(
        self,
        deviations: Sequence[Deviation],
        reference_count: int,
        message_indices: Mapping[int, int | None],
    ) -> list[Suspect]:
        """One trial's suspects, the likeliest first, with at most one for each step.

        The trial was compared with `reference_count` passing trials. If that is 0, it was compared
        with its task's other failures.
        """
        candidates = [self._candidate(deviation, reference_count) for deviation in deviations]
        suspects: dict[int, Suspect] = {}
        for deviation, difference, weight in _likeliest_first(candidates):
            if weight < _LEAST_WEIGHT or deviation.position in suspects:
                continue
            if suspects and deviation.kind is DeviationKind.LAST_STEP:
                continue  # It is named only when nothing else is.
            suspects[deviation.position] = Suspect(
                step=deviation.position + 1,
                message=message_indices.get(deviation.position),
                kind=deviation.kind,
                tool=deviation.tool,
                field=difference.field,
                fault=deviation.fault,
                why=why_suspect(deviation, difference, reference_count),
            )
            if len(suspects) == MOST_SUSPECTS:
                break
        return list(suspects.values())

    def _candidate(self, deviation: Deviation, reference_count: int) -> _Candidate:
        candidates = []
        for difference in deviation.differences:
            weight = self._weight(deviation, difference.field, reference_count)
            candidates.append(_Candidate(deviation, difference, weight))
        return max(candidates, key=lambda candidate: candidate.weight)

    def _weight(self, deviation: Deviation, field: str, reference_count: int) -> float:
        """How strongly a deviation in this field suggests the cause of a failure, from 0 to 1."""
        kind = deviation.kind
        if deviation.fault and kind is not DeviationKind.NEW_ERROR:
            return 1.0
        if kind in _FIXED_WEIGHTS:
            if kind is DeviationKind.LAST_CHANGE and not self._writes(deviation.tool):
                return 0.0
            return _FIXED_WEIGHTS[kind]
        signature = Signature(kind, deviation.corroborated, deviation.tool, field)
        key = signature, reference_count
        if key not in self._weights:
            self._weights[key] = self._weight_by_evidence(signature, reference_count)
        return self._weights[key]

    def _weight_by_evidence(self, signature: Signature, reference_count: int) -> float:
        evidence = self._evidence
        kind, _, tool, field = signature
        group = self._group_of(signature)
        priors = _PRIORS_IF_TOOL_WRITES if group.writes else _PRIORS_IF_TOOL_READS
        prior = priors[kind]

        # One tool may have few cases, so the estimate for its group serves as its prior.
        harmless_in_group = self._harmless_share(
            prior.harmless, self._passing_by_group[group], self._failing_by_group[group]
        )
        harmless = self._harmless_share(
            harmless_in_group,
            evidence.passing.deviations[signature],
            evidence.failing.deviations[signature],
        )
        weight = prior.most_weight * (1 - harmless)

        if kind in _CHOICES_OF_CALL:
            weight *= 1 - self._chance_of_coincidence(signature, reference_count)
            tasks_where_free = evidence.tasks_with_free_argument[tool, field]
            weight *= 1 - tasks_where_free / (evidence.tasks_compared[tool] + 1)
        elif field:
            weight *= 1 - evidence.fields_varied[field] / (evidence.fields_compared[field] + 0.1)
        return weight

    def _harmless_share(self, prior: float, in_passing: int, in_failing: int) -> float:
        """The share of a deviation's cases in failing trials that its rate in passes explains."""
        passing = self._evidence.passing.trials
        failing = self._evidence.failing.trials
        if not passing or not failing:
            return prior
        # Both counts are scaled to the smaller sample.
        sample_size = min(passing, failing)
        expected = in_passing * sample_size / passing
        observed = in_failing * sample_size / failing
        return min(_smoothed_share(expected, observed, prior), 1.0)

    def _chance_of_coincidence(self, signature: Signature, reference_count: int) -> float:
        """The chance that the reference trials all made, or all left out, an optional call."""
        prior = 0.01 if self._writes(signature.tool) else 0.3
        variety = self._variety(signature.tool, prior)
        if signature.corroborated:
            return variety ** max(reference_count, 2)
        return float(variety ** max(reference_count / 2, 0.75))

    def _variety(self, tool: str, prior: float) -> float:
        """The chance that one passing trial lacks a call of this tool that another made."""
        evidence = self._evidence
        return _smoothed_share(evidence.calls_absent[tool], evidence.calls_sought[tool], prior)

    def _writes(self, tool: str) -> bool:
        """Whether a tool changes state: as declared, or else by its name and how it is used."""
        if tool in self._evidence.declared_writes:
            return self._evidence.declared_writes[tool]
        by_name = named_as_writing(tool)
        if by_name is False:
            return False
        # Passing trials agree on their changes. Much variety overrules a name like `record_viewer`.
        most_variety = 0.3 if by_name else 0.06
        return self._variety(tool, prior=0.04) < most_variety

    def _group_of(self, signature: Signature) -> _Group:
        writes = self._writes(signature.tool)
        return _Group(signature.kind, signature.corroborated, writes, signature.field)

    def _count_by_group(self, tally: Tally) -> Counter[_Group]:
        counts: Counter[_Group] = Counter()
        for signature, cases in tally.deviations.items():
            counts[self._group_of(signature)] += cases
        return counts


def _smoothed_share(part: float, whole: float, prior: float) -> float:
    """`part / whole`, drawn toward the prior while there are few cases."""
    return (part + _PRIOR_CASES * prior) / (whole + _PRIOR_CASES)


def _likeliest_first(candidates: list[_Candidate]) -> list[_Candidate]:
    """The strong candidates from the earliest, and then the weak ones from the heaviest."""
    if not candidates:
        return []
    threshold = _STRONG_SHARE * max(candidate.weight for candidate in candidates)
    strong = [candidate for candidate in candidates if candidate.weight >= threshold]
    weak = [candidate for candidate in candidates if candidate.weight < threshold]
    return sorted(strong, key=_earliest) + sorted(weak, key=_heaviest)


def _earliest(candidate: _Candidate) -> tuple[int, bool, float]:
    # A skipped call borrows the position of another step, so that step's own deviation goes first.
    is_skipped = candidate.deviation.kind is DeviationKind.SKIPPED_CALL
    return candidate.deviation.position, is_skipped, -candidate.weight


def _heaviest(candidate: _Candidate) -> tuple[float, int]:
    return -candidate.weight, candidate.deviation.position
