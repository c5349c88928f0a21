"""Weigh deviations by what the whole campaign shows, and decide which to believe.

A deviation that passing trials also show against each other is harmless variety.
"""

from __future__ import annotations

import enum
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from passgrid.core.analysis.diagnosis.deviations import Deviation, DeviationKind
from passgrid.core.analysis.diagnosis.evidence import Evidence, Signature, Tally
from passgrid.core.analysis.diagnosis.tool_names import named_as_writing
from passgrid.core.analysis.stats.intervals import fisher_exact

_PRIOR_CASES = 2  # A prior counts as much as this many observed cases.
# These kinds are not counted tool by tool, so there is no evidence to weigh them by.
_FIXED_WEIGHTS = {
    DeviationKind.BROKEN_BOUND: 0.9,
    DeviationKind.BROKEN_HANDOFF: 0.9,
    DeviationKind.LOOP: 0.85,
    DeviationKind.UNRECOVERED_ERROR: 0.6,
    DeviationKind.REORDERED_CALL: 0.45,
    DeviationKind.NEW_MESSAGE: 0.25,
    DeviationKind.OTHER_EDIT: 1.0,
    DeviationKind.REMOVED_LINE: 1.0,
    DeviationKind.MISSING_FILE: 0.65,
    DeviationKind.OTHER_FILE: 0.6,
    DeviationKind.UNCHANGED_FILE: 0.65,
    DeviationKind.UNUSED_FILE: 0.6,
    DeviationKind.UNSUBMITTED: 0.55,
    DeviationKind.LONG: 0.15,
    DeviationKind.SHORT: 0.15,
}
# These are about which calls the agent made. The other weighed kinds are about what came back.
_CHOICES_OF_CALL = (
    DeviationKind.CHANGED_ARGUMENT,
    DeviationKind.SWAPPED_TOOL,
    DeviationKind.SKIPPED_CALL,
    DeviationKind.EXTRA_CALL,
    DeviationKind.REPEATED_CALL,
)
# These limits decide which signs of trouble are believed. `admitted_signs` explains how.
_MOST_FALSE_ALARMS = 0.08  # This is a share of the passes that were left out.
# Few passes may show few alarms by luck. So the share must also hold with one more that shows one.
_MOST_WITH_ONE_MORE = 0.1
_LEAST_ENRICHMENT = 3  # Then at most a third of the failures that show a sign do so by chance.
_MOST_CHANCE = 0.05  # This bounds the chance of a false enrichment in any sign that is tested.
_STRONG_WEIGHT = 0.8
_FAIR_WEIGHT = 0.45


class _Prior(NamedTuple):
    harmless: float  # This is the chance that such a deviation is harmless, before any evidence.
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


class _Group(NamedTuple):
    """A group widens a signature to every tool that writes, or to every tool that does not."""

    kind: DeviationKind
    corroborated: bool
    writes: bool
    field: str


class Weigher:
    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        self._passing_by_group = self._count_by_group(evidence.passing)
        self._failing_by_group = self._count_by_group(evidence.failing)
        self._weights: dict[tuple[Signature, int, bool], float] = {}

    def weight(self, deviation: Deviation, field: str, reference_count: int, passed: bool) -> float:
        """Return how strongly a deviation in this field suggests a failure's cause, from 0 to 1.

        A deviation of a trial that `passed` gets the weight that it would have in a failure.
        """
        kind = deviation.kind
        if deviation.fault and kind is not DeviationKind.NEW_ERROR:
            return 1.0
        if kind in _FIXED_WEIGHTS:
            return _FIXED_WEIGHTS[kind]
        signature = Signature(kind, deviation.corroborated, deviation.tool, field)
        key = signature, reference_count, passed
        if key not in self._weights:
            self._weights[key] = self._weight_by_evidence(*key)
        return self._weights[key]

    def _weight_by_evidence(
        self, signature: Signature, reference_count: int, passed: bool
    ) -> float:
        evidence = self._evidence
        kind, _, tool, field = signature
        group = self._group_of(signature)
        priors = _PRIORS_IF_TOOL_WRITES if group.writes else _PRIORS_IF_TOOL_READS
        prior = priors[kind]

        # One tool may have few cases, so the estimate for its group serves as its prior.
        harmless_in_group = self._harmless_share(
            prior.harmless, self._passing_by_group[group], self._failing_by_group[group], passed
        )
        harmless = self._harmless_share(
            harmless_in_group,
            evidence.passing.deviations[signature],
            evidence.failing.deviations[signature],
            passed,
        )
        weight = prior.most_weight * (1 - harmless)

        if kind in _CHOICES_OF_CALL:
            weight *= 1 - self._chance_of_coincidence(signature, reference_count)
            tasks_where_free = evidence.tasks_with_free_argument[tool, field]
            weight *= 1 - tasks_where_free / (evidence.tasks_compared[tool] + 1)
        elif field:
            weight *= 1 - evidence.fields_varied[field] / (evidence.fields_compared[field] + 0.1)
        return weight

    def _harmless_share(
        self, prior: float, in_passing: int, in_failing: int, passed: bool
    ) -> float:
        """Return the share of a deviation's cases in failures that its rate in passes explains."""
        passing = self._evidence.passing.trials
        failing = self._evidence.failing.trials
        if passed:  # Move the trial to the other side.
            passing, in_passing = passing - 1, max(in_passing - 1, 0)
            failing, in_failing = failing + 1, in_failing + 1
        if passing <= 0 or not failing:
            return prior
        # Both counts are scaled to the smaller sample.
        sample_size = min(passing, failing)
        expected = in_passing * sample_size / passing
        observed = in_failing * sample_size / failing
        return min(_smoothed_share(expected, observed, prior), 1.0)

    def _chance_of_coincidence(self, signature: Signature, reference_count: int) -> float:
        """Return the chance that the references all made, or all left out, an optional call."""
        prior = 0.01 if self._writes(signature.tool) else 0.3
        variety = self._variety(signature.tool, prior)
        if signature.corroborated:
            return variety ** max(reference_count, 2)
        return float(variety ** max(reference_count / 2, 0.75))

    def _variety(self, tool: str, prior: float) -> float:
        """Return the chance that one passing trial lacks a call of this tool that another made."""
        evidence = self._evidence
        return _smoothed_share(evidence.calls_absent[tool], evidence.calls_sought[tool], prior)

    def _writes(self, tool: str) -> bool:
        """Return whether a tool changes state, as declared or else by its name and its use."""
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
    """Return `part / whole`, drawn toward the prior while there are few cases."""
    return (part + _PRIOR_CASES * prior) / (whole + _PRIOR_CASES)


class Sign(enum.Enum):
    """The signs of trouble are listed from the most telling to the least."""

    BEYOND_DOUBT = enum.auto()  # A rule was broken, or a fault was injected.
    MISSING_FILE = enum.auto()
    CORROBORATED_EDIT = enum.auto()  # Other failures made it too, or a named test failed on it.
    ONLY_ONE_UNSUBMITTED = enum.auto()  # Every pass of its task submitted.
    STRONG_STEP = enum.auto()
    OTHER_FILE = enum.auto()
    CLEARLY_OTHER_LENGTH = enum.auto()
    EDIT = enum.auto()
    FAIR_STEP = enum.auto()
    UNSUBMITTED = enum.auto()
    OTHER_LENGTH = enum.auto()
    WEAK_STEP = enum.auto()


# Any agent's passes show these now and then, so it takes this many to show that they are rare.
_FEWEST_PASSES = {Sign.OTHER_LENGTH: 12, Sign.UNSUBMITTED: 50}
# These gather all that is left over, so they have to be rarer than the others.
_VAGUE = (Sign.FAIR_STEP, Sign.WEAK_STEP)
# Each kind has one sign without corroboration, and one with it.
_SIGNS_BY_KIND = {
    DeviationKind.BROKEN_BOUND: (Sign.BEYOND_DOUBT, Sign.BEYOND_DOUBT),
    DeviationKind.BROKEN_HANDOFF: (Sign.BEYOND_DOUBT, Sign.BEYOND_DOUBT),
    DeviationKind.UNUSED_FILE: (Sign.MISSING_FILE, Sign.MISSING_FILE),
    DeviationKind.UNCHANGED_FILE: (Sign.MISSING_FILE, Sign.MISSING_FILE),
    DeviationKind.MISSING_FILE: (Sign.MISSING_FILE, Sign.MISSING_FILE),
    DeviationKind.REMOVED_LINE: (Sign.EDIT, Sign.CORROBORATED_EDIT),
    DeviationKind.OTHER_FILE: (Sign.OTHER_FILE, Sign.OTHER_FILE),
    DeviationKind.OTHER_EDIT: (Sign.EDIT, Sign.CORROBORATED_EDIT),
    DeviationKind.UNSUBMITTED: (Sign.UNSUBMITTED, Sign.ONLY_ONE_UNSUBMITTED),
    DeviationKind.LONG: (Sign.OTHER_LENGTH, Sign.CLEARLY_OTHER_LENGTH),
    DeviationKind.SHORT: (Sign.OTHER_LENGTH, Sign.CLEARLY_OTHER_LENGTH),
}
_CORROBORATED = dict(_SIGNS_BY_KIND.values())


def sign_of(deviation: Deviation, weight: float) -> Sign:
    if deviation.fault:
        return Sign.BEYOND_DOUBT
    if deviation.kind in _SIGNS_BY_KIND:
        return _SIGNS_BY_KIND[deviation.kind][deviation.corroborated]
    if weight >= _STRONG_WEIGHT:
        return Sign.STRONG_STEP
    return Sign.FAIR_STEP if weight >= _FAIR_WEIGHT else Sign.WEAK_STEP


def admitted_signs(passes: Sequence[set[Sign]], failures: Sequence[set[Sign]]) -> set[Sign]:
    """Return the signs to believe, given those of each left-out pass and of each failure.

    Each pass is left out in turn and examined like a failure. Whatever is found in it is a false
    alarm. Signs are then admitted from the most telling to the least, for as long as all of them
    together raise few false alarms. A sign is also admitted if failures show it far more often.
    """
    admitted = {Sign.BEYOND_DOUBT}
    false_alarms: set[int] = set()
    common_signs = []
    for sign in list(Sign)[1:]:
        showing_it = {index for index, signs in enumerate(passes) if sign in signs}
        if _is_rare(sign, len(false_alarms | showing_it), len(passes)):
            admitted.add(sign)
            false_alarms |= showing_it
        elif any(sign in signs for signs in failures):
            common_signs.append(sign)
    for sign in common_signs:
        if _is_enriched(sign, passes, failures, _MOST_CHANCE / len(common_signs)):
            admitted.add(sign)
    return admitted


def _is_rare(sign: Sign, false_alarms: int, passes: int) -> bool:
    if passes < _FEWEST_PASSES.get(sign, 0):
        return False
    if not false_alarms:
        return True
    strictness = 2 if sign in _VAGUE else 1
    if strictness * false_alarms > _MOST_FALSE_ALARMS * passes:
        return False
    return strictness * (false_alarms + 1) <= _MOST_WITH_ONE_MORE * (passes + 1)


def _is_enriched(
    sign: Sign, passes: Sequence[set[Sign]], failures: Sequence[set[Sign]], most_chance: float
) -> bool:
    alike = {sign, _CORROBORATED.get(sign)}
    in_passes = sum(not alike.isdisjoint(signs) for signs in passes)
    in_failures = sum(not alike.isdisjoint(signs) for signs in failures)
    if in_failures * len(passes) < _LEAST_ENRICHMENT * in_passes * len(failures):
        return False
    others = len(failures) - in_failures
    return fisher_exact(in_failures, others, in_passes, len(passes) - in_passes) <= most_chance
