"""A diagnosis summed up: the few findings that cost the most passes, and what lies behind."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from passgrid.core.base.text import count, one_line
from passgrid.core.reading.diagnosis import mast, measures
from passgrid.core.reading.diagnosis.blame import blame
from passgrid.core.reading.diagnosis.measures.base import Finding, Measure, Pointer, Subject
from passgrid.core.reading.diagnosis.measures.validity import hopeless
from passgrid.core.reading.diagnosis.modes import group_of
from passgrid.core.reading.diagnosis.suspects import Suspect
from passgrid.core.reading.stats.flips import find_flips
from passgrid.core.reading.stats.intervals import Interval, one_task
from passgrid.core.reading.stats.rounds import check_rounds
from passgrid.core.vocabulary.events import Slot
from passgrid.core.vocabulary.state import ERROR

_MOST_FINDINGS = 5
_MOST_OF_ONE_MEASURE = 3
_IN_MEASURES = ("bound", "handoff")  # Suspects that have findings of their own.
_PLACES = {
    "changed": "left the passing trials at {tool}, argument {field}",
    "swapped": "called {tool} in place of another tool",
    "extra": "made a call of {tool} that the passing trials did not",
    "repeated": "called {tool} more often than the passing trials",
    "skipped": "skipped {tool}",
    "refused": "met an error from {tool} on a call that otherwise works",
    "result": "got another result from {tool} for the same call",
    "knock-on": "got another result from {tool} after changes of their own",
    "error": "met an error from {tool} and never got past it",
    "unrecovered": "met an error from {tool} and never got past it",
    "reordered": "called {tool} too early",
    "loop": "went round in circles at {tool}",
}


class ModeRate(NamedTuple):
    mode: str
    group: str
    trials: int
    out_of: int
    interval: Interval

    @property
    def rate(self) -> float:
        return self.trials / self.out_of


class Blamed(NamedTuple):
    slot: Slot  # The later of the two attempts.
    failing: Slot
    party: str
    why: str


@dataclass
class Explanation(Subject):
    @cached_property
    def suspects(self) -> dict[Slot, list[Suspect]]:
        return {facts.slot: self.diagnosis.suspects(facts) for facts in self.failing}

    @cached_property
    def measures(self) -> list[Measure]:
        return [measure(self) for measure in measures.ALL]

    @cached_property
    def places(self) -> dict[str, Finding]:
        """Failures by the words for their first suspect, the commonest first."""
        groups: defaultdict[str, list[tuple[Slot, Suspect]]] = defaultdict(list)
        for slot, suspects in self.suspects.items():
            # A difference from other failures is too weak a sign to add up.
            kinds = _PLACES if self.tasks[slot.task].references else ("unrecovered", "loop")
            if suspects and (first := suspects[0]).kind in kinds:
                words = _PLACES[first.kind].format(
                    tool=_quoted(first.tool), field=_quoted(first.field)
                )
                groups[words.removesuffix(", argument ``")].append((slot, first))
        found = {}
        for words, cases in sorted(groups.items(), key=lambda group: -len(group[1])):
            tasks = Counter(slot.task for slot, _ in cases)
            # One from each task comes first, so that a few examples show the spread.
            firsts = {slot.task: slot for slot, _ in reversed(cases)}
            cases.sort(key=lambda case: (firsts[case[0].task] != case[0], -tasks[case[0].task]))
            text = f"{count(len(cases), 'failure')} in {count(len(tasks), 'task')} {words}."
            evidence = f"{self.label(cases[0][0])}: {cases[0][1].why}."
            where = [Pointer(slot, suspect.step) for slot, suspect in cases]
            found[words] = Finding(text, evidence, where, len(cases))
        return found

    @cached_property
    def findings(self) -> list[Finding]:
        every = [*self.places.values(), *self._unplaced()]
        every += [f for each in self.measures for f in each.findings[:_MOST_OF_ONE_MEASURE]]
        every.sort(key=lambda finding: -finding.failures)
        costly = [each for each in every if each.failures > 0 and not each.urgent]
        return [each for each in every if each.urgent] + costly[:_MOST_FINDINGS]

    @cached_property
    def modes(self) -> list[ModeRate]:
        """A trial counts under each of its modes. Errors are out of every finished trial."""
        found = Counter(mode for facts in self.failing for mode in facts.modes)
        rates = [self._rate(m, group_of(m), n, len(self.trials)) for m, n in found.most_common()]
        errors = np.argwhere(self.state.status[self.condition] == ERROR).tolist()
        kinds = Counter(self.state.note(Slot(self.condition, *place)).mode for place in errors)
        return rates + [
            self._rate(f"{kind} error".strip(), "measurement", n, len(self.trials) + len(errors))
            for kind, n in kinds.most_common()
        ]

    @cached_property
    def mast_modes(self) -> list[ModeRate]:
        """By the judge, out of the failures that it read; else by rule, out of every failure."""
        if (judged := self.checks.judged) is not None:
            found, out_of = Counter(m for modes in judged.values() for m in modes), len(judged)
        else:
            by_rule = {each.mode: each.trials for each in self.modes}
            found = Counter({name: by_rule.get(m.by_rule, 0) for name, m in mast.MODES.items()})
            out_of = len(self.failing)
        return [self._rate(m, mast.MODES[m].group, n, out_of) for m, n in found.most_common() if n]

    @cached_property
    def flips(self) -> list[Blamed]:
        status = self.state.status[self.condition]
        odd = check_rounds(status[:, : self.state.prefix(self.condition).rounds]).odd_rounds
        facts = {each.slot: each for each in self.trials}
        unsure = {each.slot for each, differs in self.regraded if differs}
        found = []
        for task, *attempts in np.column_stack(find_flips(status)).tolist():
            pair = [Slot(self.condition, task, attempt) for attempt in attempts]
            if not all(slot in facts for slot in pair):
                continue  # It came in after its task was studied.
            failing, passing = sorted(map(facts.__getitem__, pair), key=lambda each: each.passed)
            note, suspects = self.state.note(failing.slot), self.suspects.get(failing.slot, [])
            verdict = blame(failing, passing, note, suspects, not unsure.isdisjoint(pair), odd)
            found.append(Blamed(pair[0], failing.slot, *verdict))
        return found

    def label(self, slot: Slot, step: int | None = None) -> str:
        name = f"{one_line(self.name(slot.task), 40)} #{slot.attempt + 1}"
        if slot.condition != self.condition:
            name += f" under {one_line(self.state.conditions[slot.condition], 30)}"
        return name + (f" step {step}" if step else "")

    def _rate(self, mode: str, group: str, trials: int, out_of: int) -> ModeRate:
        return ModeRate(
            mode, group, trials, out_of, one_task(trials, out_of - trials, 0, self.alpha)
        )

    def _unplaced(self) -> list[Finding]:
        """Failures with no step to point at, by their mode."""
        placed = {pointer.slot for finding in self.places.values() for pointer in finding.trials}
        placed |= {
            s for s, found in self.suspects.items() if found and found[0].kind in _IN_MEASURES
        }
        placed |= {facts.slot for task in hopeless(self) for facts in self.tasks[task].trials}
        groups: defaultdict[str, list[Slot]] = defaultdict(list)
        for facts in self.failing:
            if facts.slot not in placed and facts.modes:
                groups[facts.modes[0]].append(facts.slot)
        found = []
        for mode, slots in groups.items():
            reasons = Counter(self.state.note(slot).reason for slot in slots)
            reason, times = reasons.most_common(1)[0]
            tasks = count(len({slot.task for slot in slots}), "task")
            text = f"{count(len(slots), 'failure')} in {tasks}: {mode}"
            text += ", with no step that stands out." if self.has_calls else "."
            evidence = f"{times:,} × {reason}" if reason else ""
            found.append(Finding(text, evidence, [Pointer(slot) for slot in slots], len(slots)))
        return found


def _quoted(name: str) -> str:
    return f"`{one_line(name, 50)}`"
