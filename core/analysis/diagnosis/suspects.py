"""Choose a failing trial's suspects, which are the deviations that passes do not show.

Of the strong ones, the earliest is the first suspect, since later ones may follow from it.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from passgrid.core.analysis.diagnosis.deviations import Deviation, DeviationKind, why_suspect
from passgrid.core.analysis.diagnosis.evidence import Evidence
from passgrid.core.analysis.diagnosis.features import TrialFeatures, find_submit_call
from passgrid.core.analysis.diagnosis.task_analysis import TaskAnalysis
from passgrid.core.analysis.diagnosis.trace import Difference
from passgrid.core.analysis.diagnosis.weights import Sign, Weigher, admitted_signs, sign_of
from passgrid.core.base.text import one_line
from passgrid.core.records.events import Bisection, Slot

_MOST_SUSPECTS = 3
_STRONG_SHARE = 0.75  # A deviation is strong if it has this share of the trial's highest weight.
_LEAST_WEIGHT = 0.12
_EDITS = (DeviationKind.OTHER_EDIT, DeviationKind.REMOVED_LINE)


class Suspect(NamedTuple):
    """A suspect is a step that may have caused a failure. The fields are keys of the JSON."""

    step: int  # Steps count from 1, as on the screen. It is 0 if the trial has no steps.
    message: int | None  # This is the step's index in an imported list of messages.
    kind: DeviationKind
    tool: str
    field: str
    fault: str
    why: str
    agent: str = ""  # This sub-agent took the step, where steps name theirs.


class _Candidate(NamedTuple):
    deviation: Deviation
    difference: Difference  # This is the deviation's difference that weighs most.
    weight: float

    @property
    def sign(self) -> Sign:
        return sign_of(self.deviation, self.weight)

    @property
    def is_about_wording(self) -> bool:
        """Return whether only the wording differs, as it may between any two trials."""
        if self.deviation.kind is DeviationKind.CHANGED_ARGUMENT:
            return " " in self.difference.own and " " in self.difference.theirs
        return self.deviation.kind is DeviationKind.NEW_MESSAGE


class Ranker:
    def __init__(self, analyses: Sequence[TaskAnalysis]) -> None:
        evidence = Evidence()
        for analysis in analyses:
            evidence.merge(analysis.evidence)
        self._weigher = Weigher(evidence)
        passes = [
            features for analysis in analyses for features in analysis.trials if features.passed
        ]
        self._submit_call = find_submit_call(
            [(features.last_call, features.tools) for features in passes if features.last_call]
        )
        self._candidates: dict[Slot, list[_Candidate]] = {}
        signs_of_passes: list[set[Sign]] = []
        signs_of_failures: list[set[Sign]] = []
        for analysis in analyses:
            for features, candidates in self._candidates_in(analysis):
                signs = {candidate.sign for candidate in candidates}
                if features.passed:
                    signs_of_passes.append(signs)
                    continue
                self._candidates[features.slot] = candidates
                if features.reference_count:
                    signs_of_failures.append(signs)
        self._admitted = admitted_signs(signs_of_passes, signs_of_failures)
        self.is_calibrated = bool(signs_of_passes)  # Calibration takes a task with two passes.

    def rank(self, features: TrialFeatures) -> list[Suspect]:
        """Return a failure's suspects, the likeliest first, with at most one for each step."""
        believed = [each for each in self._candidates[features.slot] if each.sign in self._admitted]
        if not self.is_calibrated:
            believed = [each for each in believed if not each.is_about_wording]
        suspects: dict[int, Suspect] = {}
        for deviation, difference, _ in _likeliest_first(believed):
            if deviation.position in suspects:
                continue
            agent = features.agents.get(deviation.position, "")
            why = why_suspect(deviation, difference, features.reference_count)
            suspects[deviation.position] = Suspect(
                step=deviation.position + 1,
                message=features.message_indices.get(deviation.position),
                kind=deviation.kind,
                tool=deviation.tool,
                field=difference.field,
                fault=deviation.fault,
                why=f"in {agent}, {why}" if agent else why,
                agent=agent,
            )
            if len(suspects) == _MOST_SUSPECTS:
                break
        return list(suspects.values())

    def _candidates_in(
        self, analysis: TaskAnalysis
    ) -> list[tuple[TrialFeatures, list[_Candidate]]]:
        """Return the candidates of each failure, and of each pass that was left out."""
        unsubmitted = {
            features.slot for features in analysis.trials if self._never_submitted(features)
        }
        passes_among_them = sum(
            features.passed for features in analysis.trials if features.slot in unsubmitted
        )
        found = []
        for features in analysis.trials:
            if features.deviations is None:
                continue
            deviations = list(features.deviations)
            if features.slot in unsubmitted:
                others_submitted = (
                    features.reference_count > 0 and passes_among_them == features.passed
                )
                deviations.append(self._unsubmitted(features, others_submitted))
            candidates = [self._candidate(deviation, features) for deviation in deviations]
            found.append((features, [each for each in candidates if each.weight >= _LEAST_WEIGHT]))
        return found

    def _never_submitted(self, features: TrialFeatures) -> bool:
        if self._submit_call is None or features.last_call is None:
            return False
        return not self._submit_call.is_made_by(features.last_call, features.tools)

    def _unsubmitted(self, features: TrialFeatures, others_submitted: bool) -> Deviation:
        assert self._submit_call and features.last_call
        submit_call = Difference(theirs=one_line(self._submit_call.words, 60))
        return Deviation(
            DeviationKind.UNSUBMITTED,
            features.last_call.position,
            self._submit_call.tool,
            (submit_call,),
            corroborated=others_submitted,
        )

    def _candidate(self, deviation: Deviation, features: TrialFeatures) -> _Candidate:
        candidates = []
        for difference in deviation.differences:
            weight = self._weigher.weight(
                deviation, difference.field, features.reference_count, features.passed
            )
            candidates.append(_Candidate(deviation, difference, weight))
        return max(candidates, key=lambda candidate: candidate.weight)


def with_tested_step(suspects: list[Suspect], bisection: Bisection | None) -> list[Suspect]:
    """Put a step that an experiment found before any that is only suspected."""
    if bisection and bisection.control_passed:
        return []  # The same replies can pass.
    if bisection is None or bisection.step is None:
        return suspects
    kind = DeviationKind.TESTED
    tested = Suspect(bisection.step, None, kind, "", "", "", bisection.conclusion.rstrip("."))
    return [tested, *[other for other in suspects if other.step != tested.step]][:_MOST_SUSPECTS]


def _likeliest_first(candidates: list[_Candidate]) -> list[_Candidate]:
    """Return the strong candidates from the earliest, and then the weak ones from the heaviest."""
    if not candidates:
        return []
    threshold = _STRONG_SHARE * max(candidate.weight for candidate in candidates)
    strong = [candidate for candidate in candidates if candidate.weight >= threshold]
    weak = [candidate for candidate in candidates if candidate.weight < threshold]
    if any(candidate.deviation.kind in _EDITS for candidate in strong):
        # Beside a wrong edit, one more command is no news.
        weak += [each for each in strong if each.deviation.kind is DeviationKind.EXTRA_CALL]
        strong = [each for each in strong if each.deviation.kind is not DeviationKind.EXTRA_CALL]
    return sorted(strong, key=_earliest) + sorted(weak, key=_heaviest)


def _earliest(candidate: _Candidate) -> tuple[int, bool, float]:
    # A skipped call borrows the position of another step, so that step's own deviation goes first.
    is_skipped = candidate.deviation.kind is DeviationKind.SKIPPED_CALL
    return candidate.deviation.position, is_skipped, -candidate.weight


def _heaviest(candidate: _Candidate) -> tuple[float, int]:
    return -candidate.weight, candidate.deviation.position
