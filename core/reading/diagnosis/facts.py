"""The little that the measures need of each trial, so that its steps can be let go."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from itertools import repeat

from passgrid.core.reading.diagnosis import signs
from passgrid.core.reading.diagnosis.bounds import Breach, Rules
from passgrid.core.reading.diagnosis.deviations import Deviation
from passgrid.core.reading.diagnosis.trace import Trace
from passgrid.core.vocabulary.events import Slot, StepKind

Offer = frozenset[tuple[str, str]]  # Each tool's name and the digest of its schema.


@dataclass(slots=True)
class Facts:
    slot: Slot
    passed: bool
    steps: int
    tools: tuple[str, ...]
    outputs: tuple[int | None, int]  # Hashes of the answer, and of the calls with their results.
    errors: int = 0
    followed: int = 0  # Errors after which it made another call,
    changed: int = 0  # and those where that was not the same one again.
    admitted: bool | None = None  # Of a failing trial that said or did anything.
    offer: Offer | None = None
    faults: int = 0
    troubled: bool = False  # Its provider was.
    # Calls and bad calls, by the bit length of the context's size.
    calls_by_context: Counter[int] | None = None
    bad_by_context: Counter[int] | None = None
    collapse: tuple[int, int | None] | None = None  # The step's index and its context.
    breaches: list[Breach] = field(default_factory=list)
    handoffs: list[tuple[int, str, str]] = field(default_factory=list)
    retry_differs: bool | None = None
    # Only of a failing trial.
    modes: tuple[str, ...] = ()
    deviations: list[Deviation] = field(default_factory=list)
    places: dict[int, int | None] = field(default_factory=dict)


def facts_of(slot: Slot, passed: bool, trace: Trace, rules: Rules) -> Facts:
    calls, steps = trace.calls, trace.steps
    answer = None if trace.answer is None else hash(trace.answer.strip())
    tools = tuple([call.tool for call in calls])
    facts = Facts(slot, passed, len(steps), tools, (answer, hash(tuple(trace.doings))))
    if not passed and (trace.last_words or calls):
        facts.admitted = signs.admits_failure(trace)
    if not steps:
        return facts
    facts.errors = len(trace.errors)
    for call, following in zip(calls, calls[1:] if trace.errors else (), strict=False):
        facts.followed += call.failed
        facts.changed += call.failed and following.key != call.key
    marked = [step for step in steps if step.tools or step.fault or step.kind == StepKind.PROVIDER]
    facts.faults = sum(bool(step.fault) for step in marked)
    facts.troubled = any(step.kind == StepKind.PROVIDER for step in marked)
    if offers := {(tuple(step.tools), tuple(step.schemas)) for step in marked if step.tools}:
        facts.offer = frozenset(
            pair
            for names, digests in offers
            for pair in zip(names, digests or repeat(""), strict=False)
        )
    if sizes := signs.context_sizes(trace):
        facts.calls_by_context, facts.bad_by_context = (
            Counter([sizes[call.at].bit_length() for call in which if sizes[call.at]])
            for which in (calls[signs.RECENT_CALLS :], signs.bad_calls(trace))
        )
    if (at := signs.collapse(trace)) is not None:
        facts.collapse = at, (sizes[at] or None) if sizes else None
    facts.breaches, facts.handoffs = rules.breaches(trace), rules.handoffs(trace)
    return facts
