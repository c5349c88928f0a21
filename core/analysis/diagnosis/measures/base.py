"""Define what every measure is given, and what it gives back."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean
from typing import Any, NamedTuple

from passgrid.core.analysis.diagnosis.diagnoser import Diagnosis
from passgrid.core.analysis.diagnosis.features import TrialFeatures
from passgrid.core.analysis.diagnosis.task_analysis import TaskAnalysis
from passgrid.core.base.units import percent
from passgrid.core.records.events import Outcome, ProbeKind, Slot
from passgrid.core.records.state import State

NEEDS_STEPS = "No tool calls are recorded. Use --capture, $PASSGRID_STEPS or trial.tool()."
# Many measures are read together, so a finding needs a gap of this many standard errors.
CLEAR_Z_SCORE = 3.0
VERDICTS = (Outcome.PASS, Outcome.FAIL)


class Pointer(NamedTuple):
    """A pointer names a trial, and perhaps one of its steps."""

    slot: Slot
    step: int | None = None  # Steps count from 1.


class Finding(NamedTuple):
    text: str
    evidence: str = ""
    trials: Sequence[Pointer] = ()
    failures: int = 0  # Findings are ranked by this number of passes that they cost.
    urgent: bool = False  # An urgent finding bears on trust or safety, so it is always shown.


@dataclass
class Measure:
    key: str  # This is the measure's name in the JSON.
    title: str
    summary: str  # If `data` is None, this says what is missing and how to supply it.
    data: dict[str, Any] | None = None
    table: list[list[str]] = field(default_factory=list)  # The first row holds the titles.
    findings: list[Finding] = field(default_factory=list)


@dataclass
class ProbeResults:
    """These results come from `explain --regrade`, `--probe-empty` and `--judge-model`."""

    regraded: dict[Slot, Outcome] = field(default_factory=dict)
    empty: dict[int, Outcome] | None = None  # This has each task's outcome for an empty answer.
    judged: dict[Slot, list[str]] | None = None  # The judge gave each failure these MAST modes.
    judge: str = ""  # This names the judge's model.
    notes: list[str] = field(default_factory=list)


class Regrade(NamedTuple):
    features: TrialFeatures
    differs: bool  # This says whether the second verdict differs from the first.


@dataclass
class Subject:
    """The subject of a measure is one condition of a diagnosed campaign."""

    diagnosis: Diagnosis
    condition: int = 0
    probes: ProbeResults = field(default_factory=ProbeResults)

    @property
    def state(self) -> State:
        return self.diagnosis.state

    @property
    def alpha(self) -> float:
        return 1 - self.state.header.confidence

    @cached_property
    def analyses(self) -> dict[int, TaskAnalysis]:
        """Return the analysis of each task that has a verdict, by the task's index."""
        return self.diagnosis.analyses_under(self.condition)

    @cached_property
    def trials(self) -> list[TrialFeatures]:
        return [features for analysis in self.analyses.values() for features in analysis.trials]

    @cached_property
    def failing(self) -> list[TrialFeatures]:
        return [features for features in self.trials if not features.passed]

    @cached_property
    def has_calls(self) -> bool:
        return any(features.tools for features in self.trials)

    @cached_property
    def trials_with_steps(self) -> int:
        return sum(features.step_count > 0 for features in self.trials)

    @cached_property
    def regrades(self) -> list[Regrade]:
        """Return the trials that got a second verdict, in the run or from `explain`."""
        outcomes = self.probe_outcomes(ProbeKind.REGRADE) | self.probes.regraded
        regrades = []
        for features in self.trials:
            outcome = outcomes.get(features.slot)
            if outcome in VERDICTS:
                passed_now = outcome is Outcome.PASS
                regrades.append(Regrade(features, differs=passed_now != features.passed))
        return regrades

    def probe_outcomes(self, kind: ProbeKind) -> dict[Slot, Outcome]:
        """Return the outcome of each trial's latest probe of this kind."""
        outcomes = {}
        for slot, probes in self.state.probes.items():
            for probe in probes:
                if probe.kind == kind and slot.condition == self.condition:
                    outcomes[slot] = probe.outcome
        return outcomes

    def task_id(self, task: int) -> str:
        return self.state.tasks[task].id


class Proportion(NamedTuple):
    hits: int
    total: int

    @property
    def rate(self) -> float:
        return self.hits / self.total

    def z_score_above(self, other: Proportion) -> float:
        """Return how many standard errors this lies above `other`, or 0 if either is empty."""
        if not self.total or not other.total:
            return 0.0
        pooled = (self.hits + other.hits) / (self.total + other.total)
        error = math.sqrt(pooled * (1 - pooled) * (1 / self.total + 1 / other.total))
        if not error:
            return 0.0
        return (self.rate - other.rate) / error


def share(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def mean_or_none(values: Sequence[float]) -> float | None:
    return fmean(values) if values else None


def count_passes(trials: Iterable[TrialFeatures]) -> int:
    return sum(features.passed for features in trials)


def count_failures(trials: Iterable[TrialFeatures]) -> int:
    return sum(not features.passed for features in trials)


def pass_rate(trials: Collection[TrialFeatures]) -> float | None:
    return share(count_passes(trials), len(trials))


def out_of(part: int, whole: int) -> str:
    """Return a share in words, such as "3 of 12 (25%)"."""
    return f"{part:,} of {whole:,} ({percent(share(part, whole), 0)})"


def pointers(trials: Iterable[TrialFeatures]) -> list[Pointer]:
    return [Pointer(features.slot) for features in trials]
