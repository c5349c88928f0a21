"""Count, over a campaign's tasks, what shows which deviations are harmless variety."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import NamedTuple

from passgrid.core.analysis.diagnosis.deviations import Deviation, DeviationKind
from passgrid.core.analysis.diagnosis.tool_names import (
    named_as_reading,
    named_as_writing,
    runs_code,
)
from passgrid.core.analysis.diagnosis.trace import (
    CallKey,
    Trace,
    TracedCall,
    differing_fields,
    field_names,
)
from passgrid.core.records.steps import canonical

_RESULTS_SAMPLED = 8
_FEWEST_PASSES_SAMPLED = 4
# The key of a repeated call also has its number, which keeps it distinct in a set.
NumberedKey = CallKey | tuple[str, bytes, int]
# A tool's free arguments are those that passing trials fill in as they like, such as a note.
FreeArguments = dict[str, set[str]]
_ANYTHING = object()  # A call that names nothing may look at anything.


def passes_to_leave_out(passes: int) -> int:
    """Return how many of a task's passes are examined like failures. More would only cost time."""
    return max(_FEWEST_PASSES_SAMPLED, passes // 2) if passes > 1 else 0


class Signature(NamedTuple):
    """Deviations are counted together if they share a signature."""

    kind: DeviationKind
    corroborated: bool
    tool: str
    field: str


@dataclass
class Tally:
    """A tally counts the deviations of some trials."""

    trials: int = 0
    deviations: Counter[Signature] = field(default_factory=Counter)

    def add_trial(self, deviations: Iterable[Deviation]) -> None:
        self.trials += 1
        for deviation in deviations:
            for difference in deviation.differences:
                signature = Signature(
                    deviation.kind, deviation.corroborated, deviation.tool, difference.field
                )
                self.deviations[signature] += 1

    def merge(self, other: Tally) -> None:
        self.trials += other.trials
        self.deviations.update(other.deviations)


@dataclass
class Evidence:
    passing: Tally = field(default_factory=Tally)
    failing: Tally = field(default_factory=Tally)
    # These count by tool the calls of one pass that were sought in another, and those not found.
    calls_sought: Counter[str] = field(default_factory=Counter)
    calls_absent: Counter[str] = field(default_factory=Counter)
    # This counts by tool the tasks whose passing trials were compared on it.
    tasks_compared: Counter[str] = field(default_factory=Counter)
    # This counts by tool and argument the tasks in which that argument was free.
    tasks_with_free_argument: Counter[tuple[str, str]] = field(default_factory=Counter)
    # These count by a result's field how often two passing trials had it, and differed in it.
    fields_compared: Counter[str] = field(default_factory=Counter)
    fields_varied: Counter[str] = field(default_factory=Counter)
    # This says of each tool whether its steps declare that it changes state.
    declared_writes: dict[str, bool] = field(default_factory=dict)

    def add_passing_trials(self, trials: list[CallSet], free_arguments: FreeArguments) -> None:
        """Compare one task's passing trials with each other."""
        self.add_declarations(trials[0].trace)
        if len(trials) < 2:
            return
        self.tasks_compared.update({call.tool for call in trials[0].trace.calls})
        for tool, names in free_arguments.items():
            self.tasks_with_free_argument.update((tool, name) for name in names)
        self._compare_results(trials[0], trials[1])

        for index, trial in enumerate(trials[: passes_to_leave_out(len(trials))]):
            neighbour = trials[index - 1]
            self.calls_sought.update([call.tool for call in trial.calls.values()])
            self.calls_absent.update([trial.calls[key].tool for key in trial.keys - neighbour.keys])

    def add_declarations(self, trace: Trace) -> None:
        for call in trace.calls:
            if call.step.writes is not None:
                self.declared_writes[call.tool] = call.step.writes

    def merge(self, other: Evidence) -> None:
        self.passing.merge(other.passing)
        self.failing.merge(other.failing)
        self.calls_sought.update(other.calls_sought)
        self.calls_absent.update(other.calls_absent)
        self.tasks_compared.update(other.tasks_compared)
        self.tasks_with_free_argument.update(other.tasks_with_free_argument)
        self.fields_compared.update(other.fields_compared)
        self.fields_varied.update(other.fields_varied)
        self.declared_writes.update(other.declared_writes)

    def _compare_results(self, first: CallSet, second: CallSet) -> None:
        shared = [key for key in first.calls if key in second.calls]
        for key in shared[:_RESULTS_SAMPLED]:
            result = first.calls[key].result
            other_result = second.calls[key].result
            fields = field_names(result)
            if result != other_result:
                differences = differing_fields(result, [other_result])
                varied = {difference.field for difference in differences}
                self.fields_varied.update(varied)
                fields |= varied
            self.fields_compared.update(fields)


class CallSet:
    """A trial's successful calls are kept as a set, so that their order does not matter."""

    def __init__(self, trace: Trace, free_arguments: FreeArguments) -> None:
        self.trace = trace
        self._free_arguments = free_arguments
        self.calls: dict[NumberedKey, TracedCall] = {}  # The calls are in the trial's order.
        results = []
        repeats: dict[CallKey, int] = {}
        for call in trace.calls:
            if call.failed:
                continue
            key = self.key_of(call) if call.tool in free_arguments else call.key
            results.append((key, call.result))
            if key in self.calls:
                repeats[key] = repeats.get(key, 0) + 1
                self.calls[(*key, repeats[key])] = call
            else:
                self.calls[key] = call
        self.keys = frozenset(self.calls)
        self.results = frozenset(results)

    @cached_property
    def changes_before(self) -> dict[NumberedKey, frozenset[int]]:
        """Return for each call a digest of other tools' earlier changes to the things it names.

        A digest is a sum of hashes, so it ignores their order, and one pass gives them all.
        """
        changes_to: Counter[object] = Counter()
        changes_by_tool: Counter[tuple[object, str]] = Counter()
        digests = {}
        all_but_lookups = 0
        for key, call in self.calls.items():
            named = {value for value in call.arguments.values() if isinstance(value, str | int)}
            sums = [
                changes_to[thing] - changes_by_tool[thing, call.tool]
                for thing in named or [_ANYTHING]
            ]
            if runs_code(call.tool):
                sums = [all_but_lookups]  # An equal command may run a file that the agent wrote.
            digests[key] = frozenset(sums) - {0}
            if not named_as_reading(call.tool):
                all_but_lookups += hash(key)
            if named_as_writing(call.tool):
                for thing in (*named, _ANYTHING):
                    changes_to[thing] += hash(key)
                    changes_by_tool[thing, call.tool] += hash(key)
        return digests

    def key_of(self, call: TracedCall) -> CallKey:
        """Return the call's key, leaving out its tool's free arguments."""
        free = self._free_arguments.get(call.tool)
        if not free:
            return call.key
        fixed = {name: value for name, value in call.arguments.items() if name not in free}
        return call.tool, canonical(fixed)


def unnumbered(key: NumberedKey) -> CallKey:
    return key[0], key[1]


def find_free_arguments(passing: Sequence[Trace]) -> FreeArguments:
    keys = [frozenset([call.key for call in trace.calls if not call.failed]) for trace in passing]
    keys_not_in_all = frozenset.union(*keys) - frozenset.intersection(*keys)
    varying_tools = {tool for tool, _ in keys_not_in_all}
    if not varying_tools:
        return {}

    calls_by_tool: defaultdict[str, list[list[TracedCall]]] = defaultdict(list)
    for trace in passing:
        calls_in_trial = defaultdict(list)
        for call in trace.calls:
            if call.tool in varying_tools and not call.failed:
                calls_in_trial[call.tool].append(call)
        for tool, calls in calls_in_trial.items():
            calls_by_tool[tool].append(calls)

    free_arguments = {}
    for tool, calls_by_trial in calls_by_tool.items():
        if names := _free_arguments_of(tool, calls_by_trial, len(passing)):
            free_arguments[tool] = names
    return free_arguments


def _free_arguments_of(
    tool: str, calls_by_trial: list[list[TracedCall]], trial_count: int
) -> set[str]:
    """Return one tool's free arguments. `calls_by_trial` covers only the trials that called it."""
    if len(calls_by_trial) < 2:
        return set()
    names = {name for calls in calls_by_trial for call in calls for name in call.arguments}
    call_counts = {len(calls) for calls in calls_by_trial}
    used_equally_often = len(calls_by_trial) == trial_count and len(call_counts) == 1
    # Without any argument, all calls of the tool look alike. That is wrong for a lookup.
    all_may_be_free = used_equally_often and not named_as_reading(tool)
    if len(names) < 2 and not all_may_be_free:
        return set()

    steady = set()  # Every trial gives these arguments the same values.
    never_repeated = set()  # No two calls give these arguments the same value.
    for name in names:
        values_by_trial = [_sorted_values(calls, name) for calls in calls_by_trial]
        if all(values == values_by_trial[0] for values in values_by_trial):
            steady.add(name)
        all_values = list(chain.from_iterable(values_by_trial))
        if len(set(all_values)) == len(all_values):
            never_repeated.add(name)

    if used_equally_often and steady:
        return names - steady
    if never_repeated == names and not all_may_be_free:
        return set()
    return never_repeated


def _sorted_values(calls: list[TracedCall], argument: str) -> list[bytes]:
    return sorted([canonical(call.arguments.get(argument)) for call in calls])
