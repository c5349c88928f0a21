"""What every measure is given, and what it gives back."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from passgrid.core.base.units import percent
from passgrid.core.reading.diagnosis.diagnoser import Diagnosis
from passgrid.core.reading.diagnosis.facts import Facts
from passgrid.core.reading.diagnosis.study import Study
from passgrid.core.vocabulary.events import Outcome, ProbeKind, Slot
from passgrid.core.vocabulary.state import State

NEEDS_STEPS = "No tool calls are recorded. Use --capture, $PASSGRID_STEPS or trial.tool()."
# Many measures are looked at together, so one must be this many standard errors out to speak up.
CLEAR = 3.0


class Pointer(NamedTuple):
    slot: Slot
    step: int | None = None  # From 1.


class Finding(NamedTuple):
    text: str
    evidence: str = ""
    trials: Sequence[Pointer] = ()
    failures: int = 0  # The passes that it costs, by which findings are ranked.
    urgent: bool = False  # Shown whatever it costs, since it bears on trust or safety.


@dataclass
class Measure:
    key: str
    title: str
    summary: str  # Without data: what is missing, and how to supply it.
    data: dict[str, Any] | None = None
    table: list[list[str]] = field(default_factory=list)  # With its titles first.
    findings: list[Finding] = field(default_factory=list)


@dataclass
class Checks:
    """What was found by running the grader or a judge again, when that was asked for."""

    regraded: dict[Slot, Outcome] = field(default_factory=dict)
    empty: dict[int, Outcome] | None = None  # By task.
    judged: dict[Slot, list[str]] | None = None  # MAST's modes.
    judge: str = ""
    notes: list[str] = field(default_factory=list)


@dataclass
class Subject:
    """One condition of a diagnosed campaign."""

    diagnosis: Diagnosis
    condition: int = 0
    checks: Checks = field(default_factory=Checks)

    @property
    def state(self) -> State:
        return self.diagnosis.state

    @property
    def alpha(self) -> float:
        return 1 - self.state.header.confidence

    @cached_property
    def tasks(self) -> dict[int, Study]:
        return self.diagnosis.of(self.condition)

    @cached_property
    def trials(self) -> list[Facts]:
        return [facts for found in self.tasks.values() for facts in found.trials]

    @cached_property
    def failing(self) -> list[Facts]:
        return [facts for facts in self.trials if not facts.passed]

    @cached_property
    def has_calls(self) -> bool:
        return any(facts.tools for facts in self.trials)

    def probed(self, kind: ProbeKind) -> dict[Slot, Outcome]:
        return {
            slot: probe.outcome
            for slot, probes in self.state.probes.items()
            for probe in probes
            if probe.kind == kind and slot.condition == self.condition
        }

    @cached_property
    def regraded(self) -> list[tuple[Facts, bool]]:
        """Each trial that got a second verdict, and whether that one differs."""
        again = self.probed(ProbeKind.REGRADE) | self.checks.regraded
        return [
            (facts, (again[facts.slot] is Outcome.PASS) != facts.passed)
            for facts in (self.trials if again else ())
            if again.get(facts.slot) in (Outcome.PASS, Outcome.FAIL)
        ]

    def name(self, task: int) -> str:
        return self.state.tasks[task].id


def share(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def pass_rate(trials: Sequence[Facts]) -> float | None:
    return share(sum(facts.passed for facts in trials), len(trials))


def out_of(part: int, whole: int) -> str:
    return f"{part:,} of {whole:,} ({percent(share(part, whole), 0)})"


def pointers(trials: Iterable[Facts]) -> list[Pointer]:
    return [Pointer(facts.slot) for facts in trials]


def gap_in_errors(hits: int, trials: int, other_hits: int, other_trials: int) -> float:
    """How many standard errors the first share lies above the second."""
    if not (trials and other_trials):
        return 0.0
    both = (hits + other_hits) / (trials + other_trials)
    error = math.sqrt(both * (1 - both) * (1 / trials + 1 / other_trials))
    return (hits / trials - other_hits / other_trials) / error if error else 0.0
