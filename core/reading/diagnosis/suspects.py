"""Ranking a failing trial's deviations by what the whole campaign says of their kind.

A deviation that passing trials also show against each other is harmless variety. Of those that
are left, the earliest is the first suspect, since later ones may follow from it.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from passgrid.core.reading.diagnosis.deviations import Deviation
from passgrid.core.reading.diagnosis.tool_names import named_as_writing

MOST_SUSPECTS = 3
# For each kind: before any data, the chance that it is harmless in a tool that changes state and
# in one that does not; and the most that it can then weigh in each.
_PRIORS = {
    "changed": ((0.05, 0.35), (1.0, 0.9)),
    "swapped": ((0.05, 0.35), (1.0, 0.9)),
    "extra": ((0.1, 0.9), (1.0, 0.3)),
    "repeated": ((0.15, 0.9), (1.0, 0.3)),
    "skipped": ((0.1, 0.5), (1.0, 0.9)),
    "refused": ((0.05, 0.2), (1.0, 1.0)),
    "result": ((0.1, 0.1), (1.0, 1.0)),
    "knock-on": ((0.5, 0.5), (0.5, 0.5)),
    "error": ((0.4, 0.7), (0.55, 0.4)),
}
# These come from the failing trial alone, or are looked for only when little else is found.
_FIXED = {"bound": 0.9, "handoff": 0.9, "loop": 0.85, "reordered": 0.45, "said": 0.25}
_FIXED |= {"unrecovered": 0.6, "change": 0.3, "end": 0.2}
_PRIOR_CASES = 2
_NEARLY_AS_STRONG = 0.75
_TOO_WEAK = 0.12
ABOUT_THE_ENVIRONMENT = ("result", "refused")


class Suspect(NamedTuple):
    step: int  # From 1, as the screen numbers them.
    message: int | None
    kind: str
    tool: str
    field: str
    fault: str
    why: str


@dataclass
class Evidence:
    """Counts that add up over tasks."""

    trials: Counter[bool] = field(default_factory=Counter)  # Compared, by whether they passed.
    # By whether the trial passed, then the deviation's kind and firmness, tool and field.
    deviations: Counter[tuple[bool, tuple[str, bool], str, str]] = field(default_factory=Counter)
    # For each tool: calls of one passing trial sought in another, and how many were not there.
    sought: Counter[str] = field(default_factory=Counter)
    absent: Counter[str] = field(default_factory=Counter)
    # For each tool: tasks whose passing trials were compared on it. For an argument: it varied.
    compared: Counter[str] = field(default_factory=Counter)
    varied: Counter[tuple[str, str]] = field(default_factory=Counter)
    # The same for the fields of results, whichever tool's they are.
    fields_compared: Counter[str] = field(default_factory=Counter)
    fields_varied: Counter[str] = field(default_factory=Counter)
    declared: dict[str, bool] = field(default_factory=dict)

    def note(self, passed: bool, deviations: Iterable[Deviation]) -> None:
        self.trials[passed] += 1
        self.deviations.update(
            [
                (passed, (each.kind, each.firm), each.tool, name)
                for each in deviations
                for name in each.fields
            ]
        )

    def add(self, other: Evidence) -> None:
        for name, counts in vars(other).items():
            getattr(self, name).update(counts)


class Ranker:
    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        self._pooled: Counter[tuple[bool, tuple[str, bool], bool, str]] = Counter()
        for (passed, kind, tool, name), times in evidence.deviations.items():
            self._pooled[passed, kind, self.writes(tool), name] += times
        self._weights: dict[tuple[tuple[str, bool], str, str, int], float] = {}

    def writes(self, tool: str) -> bool:
        """By its declaration, else its name, else by whether passing trials use it freely."""
        if (declared := self._evidence.declared.get(tool)) is not None:
            return declared
        # A name such as `record_viewer` misleads, and plenty of variety overrules it.
        most = {True: 0.3, False: 0.0, None: 0.06}[named_as_writing(tool)]
        return self._variety(tool, 0.04) < most

    def rank(
        self, deviations: Sequence[Deviation], passing: int, places: dict[int, int | None]
    ) -> list[Suspect]:
        """`passing` trials were compared with; with none, the task's other failures were.

        `places` has each step's message.
        """
        weighed = [
            (
                *max((self._weight(each, name, passing), -n) for n, name in enumerate(each.fields)),
                each,
            )
            for each in deviations
        ]
        strong = _NEARLY_AS_STRONG * max((weight for weight, *_ in weighed), default=0)
        # A missing step has no place of its own, so a step that is there goes before it.
        weighed.sort(
            key=lambda one: (
                (0, one[2].at, one[2].kind == "skipped", -one[0])
                if one[0] >= strong
                else (1, -one[0], False, one[2].at)
            )
        )
        suspects: dict[int, Suspect] = {}
        for weight, negated, each in weighed:
            filler = each.kind == "end" and suspects
            if weight >= _TOO_WEAK and not filler and each.at not in suspects:
                why, name = _why(each, -negated, passing), each.fields[-negated]
                facts = (each.kind, each.tool, name, each.fault, why)
                suspects[each.at] = Suspect(each.at + 1, places.get(each.at), *facts)
            if len(suspects) == MOST_SUSPECTS:
                break
        return list(suspects.values())

    def _variety(self, tool: str, prior: float) -> float:
        """The chance that one passing trial lacks a call of this tool that another made."""
        evidence = self._evidence
        return (evidence.absent[tool] + _PRIOR_CASES * prior) / (
            evidence.sought[tool] + _PRIOR_CASES
        )

    def _weight(self, deviation: Deviation, name: str, passing: int) -> float:
        kind, tool = deviation.kind, deviation.tool
        if deviation.fault and kind != "error":
            return 1.0
        if kind in _FIXED:
            return _FIXED[kind] * (kind != "change" or self.writes(tool))
        if (key := (sort := (kind, deviation.firm), tool, name, passing)) not in self._weights:
            evidence, writes = self._evidence, self.writes(tool)
            harmless, most = (pair[not writes] for pair in _PRIORS[kind])
            harmless = self._harmless(
                harmless, *(self._pooled[p, sort, writes, name] for p in (True, False))
            )
            own = (evidence.deviations[passed, sort, tool, name] for passed in (True, False))
            weight = most * (1 - self._harmless(harmless, *own))
            if kind in ("changed", "swapped", "skipped", "extra", "repeated"):
                # A few passing trials may all have made, or left out, a free call by chance.
                variety = self._variety(tool, 0.01 if writes else 0.3)
                weight *= 1 - variety ** max(passing / 2, 0.75, max(passing, 2) * deviation.firm)
                weight *= 1 - evidence.varied[tool, name] / (evidence.compared[tool] + 1)
            elif name:
                weight *= 1 - evidence.fields_varied[name] / (evidence.fields_compared[name] + 0.1)
            self._weights[key] = weight
        return self._weights[key]

    def _harmless(self, prior: float, in_passing: int, in_failing: int) -> float:
        """The share of its cases in failing trials that its rate in passing ones accounts for."""
        passing, failing = self._evidence.trials[True], self._evidence.trials[False]
        if not (passing and failing):
            return prior
        fewer = min(passing, failing)
        expected, seen = in_passing * fewer / passing, in_failing * fewer / failing
        return min((expected + _PRIOR_CASES * prior) / (seen + _PRIOR_CASES), 1.0)


def _why(deviation: Deviation, index: int, passing: int) -> str:
    tool, name, (own, theirs) = deviation.tool, deviation.fields[index], deviation.values[index]
    others, none = f"all {passing} passing trials", "no passing trial made"
    if passing == 1:
        others, none = "the passing trial", "the passing trial did not make"
    elif passing == 2:
        others = "both passing trials"
    elif not passing:
        others, none = "its other failing trials", "no other trial of the task made"
    any_one = "any passing trial" if passing else others
    part = f"{name} " if name else ""
    why = {
        "changed": f"{tool} got {part}{own}, where {others} gave {theirs}",
        "swapped": f"it called {tool}, where {others} gave the same arguments to {theirs}",
        "extra": f"a call of {tool} that {none}",
        "repeated": f"{tool} again, more often than in {any_one}",
        "skipped": f"by here {others} had called {theirs}",
        "refused": f"{tool} failed on a call that worked in {others}: {own}",
        "result": f"{tool} returned {part}{own}, where {others} got {theirs}",
        "knock-on": f"after this trial's own changes, {tool} returned {part}{own}, not {theirs}",
        "error": f"{tool} failed, and never worked afterwards: {own}",
        "unrecovered": f"{tool} failed, and never worked afterwards: {own}",
        "reordered": f"{tool} came before {theirs}, and after it in {others}",
        "loop": f"from here it repeats {tool}, with the same result",
        "bound": f"it {own}",
        "handoff": f"the handoff to {tool} is broken: {own}",
        "said": f"its first message unlike those of {others}",
        "change": f"with no passing trial to go by, its last call that changes state: {tool}",
        "end": "its last step; nothing earlier stands out",
    }[deviation.kind]
    return f"{why} (injected: {deviation.fault})" if deviation.fault else why
