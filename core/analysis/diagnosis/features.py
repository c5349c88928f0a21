"""Summarise each trial. The measures read only the summary, so steps need not stay in memory."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise, repeat
from typing import NamedTuple

from passgrid.core.analysis.diagnosis import symptoms
from passgrid.core.analysis.diagnosis.bounds import Breach, Handoff, Rules
from passgrid.core.analysis.diagnosis.deviations import Deviation
from passgrid.core.analysis.diagnosis.tool_names import runs_code
from passgrid.core.analysis.diagnosis.trace import Trace, TracedCall
from passgrid.core.records.events import Slot, Step, StepKind
from passgrid.core.records.values import as_text

# Each tool that a model is offered has a name and a digest of its schema.
OfferedTools = frozenset[tuple[str, str]]
_PROVIDER = StepKind.PROVIDER  # It is looked up once, since every step needs it.
# A call counts as submitting if this share of the passes, and at least this many, end on it.
_LEAST_SHARE = 0.8
_FEWEST_PASSES = 3
_MOST_ARGUMENT_CHARACTERS = 200


class Collapse(NamedTuple):
    position: int
    context_tokens: int | None


@dataclass(slots=True)
class TrialFeatures:
    slot: Slot
    passed: bool
    step_count: int
    tools: tuple[str, ...]  # This lists the tool of each call, in order.
    answer_hash: int | None
    calls_hash: int  # The hash covers the calls and their results.
    diff_hash: int
    errors: int = 0
    calls_after_error: int = 0
    new_calls_after_error: int = 0  # These calls did not just repeat the failed one.
    offer: OfferedTools | None = None
    faults: int = 0  # This counts the injected faults.
    had_provider_error: bool = False
    # These two count by band of context size. Band n holds the sizes from 2^(n-1) to 2^n - 1.
    calls_by_band: Counter[int] | None = None
    bad_calls_by_band: Counter[int] | None = None
    collapse: Collapse | None = None
    breaches: list[Breach] = field(default_factory=list)
    handoffs: list[Handoff] = field(default_factory=list)

    last_call: LastCall | None = None
    # Only a failure, or a pass that was left out and examined like one, has deviations.
    deviations: list[Deviation] | None = None
    reference_count: int = 0  # The trial was compared with this many passes.

    # The rest are set only for a failing trial.
    failed_checks: tuple[str, ...] = ()
    admitted_failure: bool | None = None  # It is None if the agent neither said nor did anything.
    # This says whether its reflection, if any, acted differently.
    retry_differs: bool | None = None
    modes: tuple[str, ...] = ()
    # This maps each deviation's position to the index of its message in an imported list.
    message_indices: dict[int, int | None] = field(default_factory=dict)
    agents: dict[int, str] = field(default_factory=dict)  # This maps it to the step's agent.


def features_of(slot: Slot, passed: bool, trace: Trace, rules: Rules) -> TrialFeatures:
    """Return the features that one trial shows by itself. `analyse_task` adds the others."""
    answer_hash = None if trace.answer is None else hash(trace.answer.strip())
    features = TrialFeatures(
        slot=slot,
        passed=passed,
        step_count=len(trace.steps),
        tools=tuple([call.tool for call in trace.calls]),
        answer_hash=answer_hash,
        calls_hash=hash(tuple(trace.calls_with_results)),
        diff_hash=hash(trace.diff),
        last_call=None if trace.why_incomplete else LastCall.of(trace),
    )
    if not passed and (trace.last_words or trace.calls):
        features.admitted_failure = symptoms.admits_failure(trace)
    if trace.steps:
        _add_errors(features, trace)
        _add_surroundings(features, trace.steps)
        _add_context(features, trace)
        features.breaches = rules.breaches(trace)
        features.handoffs = rules.handoffs(trace)
    return features


def _add_errors(features: TrialFeatures, trace: Trace) -> None:
    if not trace.errors:
        return
    features.errors = len(trace.errors)
    for call, next_call in pairwise(trace.calls):
        if call.failed:
            features.calls_after_error += 1
            if next_call.key != call.key:
                features.new_calls_after_error += 1


def _add_surroundings(features: TrialFeatures, steps: Sequence[Step]) -> None:
    """Add the injected faults, the provider's errors and the tools on offer."""
    tool_lists = set()
    for step in steps:
        if step.fault:
            features.faults += 1
        if step.kind == _PROVIDER:
            features.had_provider_error = True
        if step.tools:
            tool_lists.add((tuple(step.tools), tuple(step.schemas)))
    if tool_lists:
        offer: set[tuple[str, str]] = set()
        for names, digests in tool_lists:
            offer.update(zip(names, digests or repeat(""), strict=False))
        features.offer = frozenset(offer)


def _add_context(features: TrialFeatures, trace: Trace) -> None:
    """Add how the calls fared as the context grew, and where the trial collapsed."""
    sizes = symptoms.context_sizes(trace)
    if sizes:
        features.calls_by_band = _count_by_band(trace.calls[symptoms.RECENT_CALLS :], sizes)
        features.bad_calls_by_band = _count_by_band(symptoms.bad_calls(trace), sizes)
    position = symptoms.collapse_start(trace)
    if position is not None:
        tokens = sizes[position] if sizes else 0
        features.collapse = Collapse(position, tokens or None)


def _count_by_band(calls: Iterable[TracedCall], context_sizes: list[int]) -> Counter[int]:
    sizes = [context_sizes[call.position] for call in calls]
    return Counter([size.bit_length() for size in sizes if size])


class LastCall(NamedTuple):
    tool: str
    arguments: str  # These are the arguments' values, as text.
    position: int  # This is the position of the trial's last step.
    programs: tuple[str, ...] = ()  # These are the first words of the commands that the trial ran.

    @classmethod
    def of(cls, trace: Trace) -> LastCall | None:
        if trace.last_position is None:
            return None
        if not trace.calls:
            return cls("", "", trace.last_position)
        call = trace.calls[-1]
        commands = [_arguments_of(each) for each in trace.calls if runs_code(each.tool)]
        programs = tuple([sys.intern(command.partition(" ")[0]) for command in commands])
        return cls(call.tool, _arguments_of(call), trace.last_position, programs)


def _arguments_of(call: TracedCall) -> str:
    arguments = " ".join([as_text(value) for value in call.arguments.values()])
    return arguments.strip()[:_MOST_ARGUMENT_CHARACTERS]


class SubmitCall(NamedTuple):
    """The submitting call is known by its tool alone, its arguments, or its program."""

    tool: str
    arguments: str = ""
    program: str = ""

    @property
    def words(self) -> str:
        return self.arguments or self.program or self.tool

    def is_made_by(self, last: LastCall, tools: Sequence[str]) -> bool:
        """Return whether a trial made this call. `tools` has the tool of each of its calls."""
        if self.program:
            return self.program in last.programs or self.program in last.arguments.split()
        if not self.arguments:
            return self.tool in tools
        return last.tool == self.tool and self.arguments in last.arguments


def find_submit_call(passes: Sequence[tuple[LastCall, Sequence[str]]]) -> SubmitCall | None:
    """Return the call with which the agent usually hands in its work, if it has one.

    `passes` has each pass's last call and the tools that it called.
    """
    by_tool: Counter[SubmitCall] = Counter()
    by_arguments: Counter[SubmitCall] = Counter()
    by_program: Counter[SubmitCall] = Counter()
    for last, tools in passes:
        if len(tools) < 2:
            continue  # A trial's only call is its work, and not its way of ending.
        by_tool[SubmitCall(last.tool)] += tools.count(last.tool) == 1
        by_arguments[SubmitCall(last.tool, last.arguments)] += 1
        if runs_code(last.tool):
            program = last.programs[-1]
            by_program[SubmitCall(last.tool, program=program)] += last.programs.count(program) == 1
    for counts in (by_tool, by_arguments, by_program):
        for submit_call, trials in counts.most_common(1):
            if trials >= max(_FEWEST_PASSES, _LEAST_SHARE * len(passes)):
                return submit_call
    return None
