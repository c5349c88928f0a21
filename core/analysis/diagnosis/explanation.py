"""Sum up a diagnosis as the findings that cost the most passes, the modes and the flips."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from passgrid.core.analysis.diagnosis.blame import Party, blame
from passgrid.core.analysis.diagnosis.deviations import DeviationKind, what_failures_did
from passgrid.core.analysis.diagnosis.mast import MODES
from passgrid.core.analysis.diagnosis.measures.base import Finding, Measure, Pointer, Subject
from passgrid.core.analysis.diagnosis.measures.catalogue import MEASURES
from passgrid.core.analysis.diagnosis.measures.validity import hopeless_tasks
from passgrid.core.analysis.diagnosis.modes import group_of
from passgrid.core.analysis.diagnosis.suspects import Suspect
from passgrid.core.analysis.stats.intervals import Interval, one_task
from passgrid.core.analysis.stats.rounds import check_rounds
from passgrid.core.analysis.stats.tasks import flips_of
from passgrid.core.base.text import count, listing, one_line, trial_label
from passgrid.core.records.events import Slot
from passgrid.core.records.state import ERROR

_MOST_FINDINGS = 5
_MOST_OF_ONE_MEASURE = 3
_NO_STEP_STANDS_OUT = ", with no step that stands out"
_KINDS_WITH_OWN_MEASURE = (DeviationKind.BROKEN_BOUND, DeviationKind.BROKEN_HANDOFF)


class ModeRate(NamedTuple):
    mode: str
    group: str
    trials: int
    out_of: int
    interval: Interval

    @property
    def rate(self) -> float:
        return self.trials / self.out_of


class BlamedFlip(NamedTuple):
    slot: Slot  # This is the later of the two attempts.
    failing: Slot
    party: Party
    why: str


@dataclass
class Explanation(Subject):
    @cached_property
    def causes(self) -> dict[Slot, list[Suspect]]:
        return {features.slot: self.diagnosis.causes(features) for features in self.failing}

    @cached_property
    def suspects(self) -> dict[Slot, list[Suspect]]:
        """Return the causes that are at a step."""
        return {
            slot: [cause for cause in causes if cause.step] for slot, causes in self.causes.items()
        }

    @cached_property
    def unexplained(self) -> list[Slot]:
        """Return the failures in which no step stands out from the passes of their task."""
        slots = [
            features.slot
            for features in self.failing
            if features.step_count and features.reference_count
        ]
        return [slot for slot in slots if not (self.causes[slot] or self._control_passed(slot))]

    def _control_passed(self, slot: Slot) -> bool:
        bisection = self.state.review(slot).bisection
        return bisection is not None and bisection.control_passed

    @cached_property
    def measures(self) -> list[Measure]:
        return [measure(self) for measure in MEASURES]

    @cached_property
    def findings(self) -> list[Finding]:
        """Return every urgent finding, and then the few that cost the most passes."""
        findings = list(self.findings_by_suspect.values())
        findings += self._findings_by_check
        findings += self._findings_by_control
        findings += self._findings_by_mode()
        for measure in self.measures:
            findings += measure.findings[:_MOST_OF_ONE_MEASURE]
        findings.sort(key=lambda finding: -finding.failures)
        urgent = [finding for finding in findings if finding.urgent]
        costly = [finding for finding in findings if finding.failures > 0 and not finding.urgent]
        # What can be acted on goes before what only counts the failures that are left.
        costly.sort(key=lambda finding: _NO_STEP_STANDS_OUT in finding.text)
        return urgent + costly[:_MOST_FINDINGS]

    @cached_property
    def findings_by_suspect(self) -> dict[str, Finding]:
        """Return the failures grouped by what their first suspect did, the largest group first."""
        groups: defaultdict[str, list[Slot]] = defaultdict(list)
        for slot, suspects in self.causes.items():
            if not suspects:
                continue
            first = suspects[0]
            if what := what_failures_did(first.kind, first.tool, first.field):
                groups[what].append(slot)
        largest_first = sorted(groups, key=lambda what: -len(groups[what]))
        return {what: self._suspect_finding(what, groups[what]) for what in largest_first}

    @cached_property
    def modes(self) -> list[ModeRate]:
        """Return the rate of each failure mode, and then of each kind of error.

        A trial counts under each of its modes. Failure modes are shares of the trials with a
        verdict, and errors are shares of all finished trials.
        """
        trials_counted = [
            features for features in self.trials if self._is_in_a_round_of_all(features.slot)
        ]
        failures = Counter(mode for features in trials_counted for mode in features.modes)
        rates = [
            self._rate(mode, group_of(mode), trials, out_of=len(trials_counted))
            for mode, trials in failures.most_common()
        ]
        error_slots = self.diagnosis.trials.slots(ERROR, self.condition)
        error_slots = filter(self._is_in_a_round_of_all, error_slots)
        errors = Counter(self.state.note(slot).mode for slot in error_slots)
        finished = len(trials_counted) + errors.total()
        for kind, trials in errors.most_common():
            mode = f"{kind} error".strip()
            rates.append(self._rate(mode, "measurement", trials, out_of=finished))
        return rates

    @cached_property
    def mast_modes(self) -> list[ModeRate]:
        """Return MAST's modes as shares of the judged failures, or without a judge, of all."""
        judged = self.probes.judged
        if judged is not None:
            counts = Counter(mode for modes in judged.values() for mode in modes)
            failures = len(judged)
        else:
            by_rule = {rate.mode: rate.trials for rate in self.modes}
            counts = Counter()
            for name, mode in MODES.items():
                if mode.by_rule in by_rule:
                    counts[name] = by_rule[mode.by_rule]
            failures = sum(self._is_in_a_round_of_all(features.slot) for features in self.failing)
        return [
            self._rate(name, MODES[name].group, trials, out_of=failures)
            for name, trials in counts.most_common()
        ]

    @cached_property
    def flips(self) -> list[BlamedFlip]:
        status = self.state.status_in_rate[self.condition]
        counted_rounds = self.state.prefix(self.condition).rounds
        odd_rounds = check_rounds(status[:, :counted_rounds]).odd_rounds
        features_by_slot = {features.slot: features for features in self.trials}
        overturned = {regrade.features.slot for regrade in self.regrades if regrade.differs}
        flips = []
        found = flips_of(self.state, self.condition)
        for task, attempt, previous_attempt in np.column_stack(found).tolist():
            later = features_by_slot.get(Slot(self.condition, task, attempt))
            earlier = features_by_slot.get(Slot(self.condition, task, previous_attempt))
            if later is None or earlier is None:
                continue  # The trial came in after its task was analysed.
            failing, passing = sorted([later, earlier], key=lambda features: features.passed)
            party, why = blame(
                failing,
                passing,
                note=self.state.note(failing.slot),
                suspects=self.causes.get(failing.slot, []),
                passes_answer_alike=self.analyses[task].passes_answer_alike,
                regrade_differs=later.slot in overturned or earlier.slot in overturned,
                odd_rounds=odd_rounds,
            )
            flips.append(BlamedFlip(later.slot, failing.slot, party, why))
        return flips

    def label(self, slot: Slot, step: int | None = None) -> str:
        """Return a trial's name in a sentence, such as "refund-3 #2 step 5"."""
        task, attempt, condition = self.state.names(slot)
        label = trial_label(task, attempt, "" if slot.condition == self.condition else condition)
        if step:
            label += f" step {step}"
        return label

    def _is_in_a_round_of_all(self, slot: Slot) -> bool:
        """Return False for reruns and the attempts of `resume --only`, which would skew rates."""
        if self.state.is_rerun(slot):
            return False
        return not self.state.extended or slot.attempt < self.state.prefix(self.condition).rounds

    def _rate(self, mode: str, group: str, trials: int, out_of: int) -> ModeRate:
        interval = one_task(trials, out_of - trials, 0, self.alpha)
        return ModeRate(mode, group, trials, out_of, interval)

    def _suspect_finding(self, what: str, slots: list[Slot]) -> Finding:
        examples = _one_of_each_task_first(slots)
        checks, *other_checks = {self._checks_by_slot[slot] for slot in slots}
        if checks and not other_checks:
            what += f", and failed {_checks_in_words(checks)}"
        return Finding(
            text=f"{_failures_in_tasks(slots)} {what}.",
            evidence=f"{self.label(examples[0])}: {self.causes[examples[0]][0].why}.",
            trials=[Pointer(slot, self.causes[slot][0].step or None) for slot in examples],
            failures=len(slots),
        )

    @cached_property
    def _findings_by_control(self) -> list[Finding]:
        slots = [features.slot for features in self.failing if self._control_passed(features.slot)]
        if not slots:
            return []
        text = f"{_failures_in_tasks(slots)} passed when `bisect` played back the same replies."
        pointers = [Pointer(slot) for slot in slots]
        return [Finding(text, "Look at the environment or the grader.", pointers, len(slots))]

    @cached_property
    def _checks_by_slot(self) -> dict[Slot, tuple[str, ...]]:
        return {features.slot: features.failed_checks for features in self.failing}

    @cached_property
    def _findings_by_check(self) -> list[Finding]:
        """Return the failures grouped by the checks that they failed."""
        groups: defaultdict[tuple[str, ...], list[Slot]] = defaultdict(list)
        for features in self.failing:
            if features.failed_checks:
                groups[features.failed_checks].append(features.slot)
        by_suspect = [
            {each.slot for each in found.trials} for found in self.findings_by_suspect.values()
        ]
        findings = []
        for checks, slots in groups.items():
            if set(slots) in by_suspect:
                continue  # That finding names the checks.
            text = f"{_failures_in_tasks(slots)} failed {_checks_in_words(checks)}."
            trials = [Pointer(slot) for slot in _one_of_each_task_first(slots)]
            findings.append(Finding(text, "", trials, failures=len(slots)))
        return findings

    def _findings_by_mode(self) -> list[Finding]:
        """Return the failures that no other finding accounts for, grouped by their first mode."""
        accounted_for = self._slots_accounted_for()
        groups: defaultdict[str, list[Slot]] = defaultdict(list)
        for features in self.failing:
            if features.modes and features.slot not in accounted_for:
                groups[features.modes[0]].append(features.slot)
        return [self._mode_finding(mode, slots) for mode, slots in groups.items()]

    def _slots_accounted_for(self) -> set[Slot]:
        slots: set[Slot] = set()
        for finding in [
            *self.findings_by_suspect.values(),
            *self._findings_by_check,
            *self._findings_by_control,
        ]:
            slots.update(pointer.slot for pointer in finding.trials)
        for slot, suspects in self.suspects.items():
            if suspects and suspects[0].kind in _KINDS_WITH_OWN_MEASURE:
                slots.add(slot)
        for task in hopeless_tasks(self):
            slots.update(features.slot for features in self.analyses[task].trials)
        return slots

    def _mode_finding(self, mode: str, slots: list[Slot]) -> Finding:
        text = f"{_failures_in_tasks(slots)}: {mode}"
        if self.has_calls:
            text += _NO_STEP_STANDS_OUT
        reasons = Counter(self.state.note(slot).reason for slot in slots)
        reason, times = reasons.most_common(1)[0]
        evidence = f"{times:,} × {reason}" if reason else ""
        trials = [Pointer(slot) for slot in slots]
        return Finding(f"{text}.", evidence, trials, failures=len(slots))


def _checks_in_words(checks: tuple[str, ...]) -> str:
    names = listing([f"`{one_line(name, 80)}`" for name in checks], 3)
    return f"the check {names}" if len(checks) == 1 else f"the checks {names}"


def _failures_in_tasks(slots: list[Slot]) -> str:
    tasks = {slot.task for slot in slots}
    return f"{count(len(slots), 'failure')} in {count(len(tasks), 'task')}"


def _one_of_each_task_first(slots: list[Slot]) -> list[Slot]:
    """Order failures so that the first few show the spread. Tasks with more of them lead."""
    failures_by_task = Counter(slot.task for slot in slots)
    firsts: dict[int, Slot] = {}
    rest = []
    for slot in sorted(slots, key=lambda slot: -failures_by_task[slot.task]):
        if slot.task in firsts:
            rest.append(slot)
        else:
            firsts[slot.task] = slot
    return [*firsts.values(), *rest]
