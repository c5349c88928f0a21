"""One task's trials under one condition, read and compared with each other."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from passgrid.core.base.text import one_line
from passgrid.core.reading.diagnosis import signs
from passgrid.core.reading.diagnosis.deviations import (
    Deeds,
    Deviation,
    Masks,
    Reference,
    varying_arguments,
)
from passgrid.core.reading.diagnosis.differences import differing_fields, field_names, parting_point
from passgrid.core.reading.diagnosis.facts import Facts, facts_of
from passgrid.core.reading.diagnosis.suspects import Evidence
from passgrid.core.reading.diagnosis.tool_names import named_as_writing
from passgrid.core.reading.diagnosis.trace import Trace
from passgrid.core.reading.diagnosis.trials import Trials
from passgrid.core.vocabulary.events import ProbeKind, Slot
from passgrid.core.vocabulary.state import FAIL, PASS

_MOST_REFERENCES = 30
_MOST_PEERS = 4
_RESULTS_SAMPLED = 8
_ANSWER_CHARACTERS = 4_000


@dataclass
class Study:
    trials: list[Facts] = field(default_factory=list)
    references: int = 0  # The passing trials that the failing ones were compared with.
    evidence: Evidence = field(default_factory=Evidence)
    parting: tuple[int, str] | None = None  # Where its answers first differ, and what precedes it.


def study(trials: Trials, condition: int, task: int, found: Study) -> Iterator[None]:
    """Fill `found` in, pausing after each trial."""
    row = trials.state.status[condition, task]
    judged = np.flatnonzero((row == PASS) | (row == FAIL)).tolist()
    passes = [bool(row[attempt] == PASS) for attempt in judged]
    read: dict[Slot, Trace] = {}
    for slot in _references(trials, condition, task):
        read[slot] = Trace(trials.detail(slot))
        yield
    passing, masks = _learn([trace for trace in read.values() if trace.steps], found)
    reference = Reference(passing, masks) if passing else None
    # With one pass or none, the task's other failures help to show what is usual.
    failures = [Slot(condition, task, attempt) for attempt in np.flatnonzero(row == FAIL).tolist()]
    peers = {
        slot: Deeds(Trace(trials.detail(slot)), masks)
        for slot in (failures[:_MOST_PEERS] if len(passing) <= 1 < len(failures) else ())
    }
    yield
    ends: list[str] = []
    for attempt, passed in zip(judged, passes, strict=True):
        slot = Slot(condition, task, attempt)
        detail = None if slot in read else trials.detail(slot)
        trace = read.get(slot) or Trace(detail)
        found.trials.append(facts := facts_of(slot, passed, trace, trials.rules))
        if trace.answer is not None:
            ends.append(trace.answer.strip()[:_ANSWER_CHARACTERS])
            ends = [min(ends), max(ends)]
        for probe in trials.state.probes.get(slot, ()):
            if probe.kind == ProbeKind.REFLECTION:
                facts.retry_differs = _acts(Trace(trials.read(probe.detail))) != _acts(trace)
        if not passed:
            facts.modes = trials.modes(slot, (detail, trace))
        if not passed and trace.steps:
            own = Deeds(trace, masks)
            others = [deeds for peer, deeds in peers.items() if peer != slot and deeds.made]
            if passing and others:
                reference = Reference(passing, masks, {key for each in others for key in each.made})
            if reference:
                facts.deviations = _against(reference, own, found.evidence)
            elif others:
                facts.deviations = Reference(others, masks).deviations(own)
            facts.deviations += _by_itself(trace, facts, has_reference=reference is not None)
            facts.places = {each.at: trace.steps[each.at].message for each in facts.deviations}
            _note_declarations(trace, found.evidence)
        yield
    if len(set(ends)) > 1:
        at = parting_point(*ends)
        found.parting = at, one_line(ends[0][:at][-30:])


def _references(trials: Trials, condition: int, task: int) -> list[Slot]:
    """Its own passes, or where there are none, those of the other conditions."""
    passed = trials.state.status[:, task] == PASS
    if passed[condition].any():
        passed = passed & (np.arange(len(passed)) == condition)[:, None]
    return [Slot(c, task, a) for c, a in np.argwhere(passed)[:_MOST_REFERENCES].tolist()]


def _learn(passing: list[Trace], found: Study) -> tuple[list[Deeds], Masks]:
    """Passing trials compared with each other show what variety does no harm."""
    if not passing:
        return [], {}
    # What a fault did to a trial that passed anyway is no norm.
    passing = [t for t in passing if not any(call.step.fault for call in t.calls)] or passing
    found.references, evidence = len(passing), found.evidence
    masks = varying_arguments(passing)
    deeds = [Deeds(trace, masks) for trace in passing]
    _note_declarations(passing[0], evidence)
    if len(deeds) > 1:
        evidence.compared.update({call.tool for call in passing[0].calls})
        evidence.varied.update((tool, name) for tool, names in masks.items() for name in names)
        _note_unsteady_results(deeds[0], deeds[1], evidence)
        for index, own in enumerate(deeds[: max(4, len(deeds) // 2)]):
            others = Reference(deeds[:index] + deeds[index + 1 :], masks)
            evidence.note(True, others.deviations(own))
            evidence.sought.update([key[0] for key in own.made])
            evidence.absent.update([key[0] for key in own.made - deeds[index - 1].made])
    return deeds, masks


def _note_unsteady_results(one: Deeds, other: Deeds, evidence: Evidence) -> None:
    shared = [key for key in one.calls if key in other.calls][:_RESULTS_SAMPLED]
    for mine, theirs in ((one.calls[key].result, other.calls[key].result) for key in shared):
        varied = {name for name, _ in differing_fields(mine, [theirs])} if mine != theirs else set()
        evidence.fields_varied.update(varied)
        evidence.fields_compared.update(varied | field_names(mine))


def _against(reference: Reference, own: Deeds, evidence: Evidence) -> list[Deviation]:
    found = reference.deviations(own)
    evidence.note(False, found)
    if all(
        each.kind in ("extra", "repeated") and not named_as_writing(each.tool) for each in found
    ):
        found += reference.out_of_order(own)
        if (at := reference.first_new_words(own.trace)) is not None:
            found.append(Deviation("said", at, ""))
    return found


def _by_itself(trace: Trace, facts: Facts, has_reference: bool) -> Iterator[Deviation]:
    for at, what in facts.breaches:
        yield Deviation("bound", at, trace.steps[at].name, values=((what, ""),))
    for at, to, problem in facts.handoffs:
        if problem:
            yield Deviation("handoff", at, to, values=((problem, ""),))
    call = signs.loop_start(trace)
    # Passing trials may poll as well.
    if call and (not has_reference or any(each.tool == call.tool for each in facts.deviations)):
        yield Deviation("loop", call.at, call.tool)
    if not has_reference:
        for call in trace.unrecovered[:2]:
            said = ((one_line(call.result, 80), ""),)
            yield Deviation("unrecovered", call.at, call.tool, values=said, fault=call.step.fault)
        for call in [c for c in trace.calls if not c.failed and named_as_writing(c.tool)][-1:]:
            yield Deviation("change", call.at, call.tool)
    if trace.end is not None:
        yield Deviation("end", trace.end, "")


def _note_declarations(trace: Trace, evidence: Evidence) -> None:
    evidence.declared.update(
        {call.tool: call.step.writes for call in trace.calls if call.step.writes is not None}
    )


def _acts(trace: Trace) -> object:
    """What it did, or with no calls, what it answered."""
    return Counter(call.key for call in trace.calls) or (trace.answer or "").strip()
