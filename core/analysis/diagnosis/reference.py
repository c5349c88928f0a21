"""Find how one trial differs from other trials of its task, whatever the order of its calls."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import cached_property

from msgspec.structs import replace

from passgrid.core.analysis.diagnosis.deviations import Deviation, DeviationKind
from passgrid.core.analysis.diagnosis.evidence import (
    CallSet,
    FreeArguments,
    NumberedKey,
    unnumbered,
)
from passgrid.core.analysis.diagnosis.tool_names import named_as_reading, runs_code
from passgrid.core.analysis.diagnosis.trace import (
    CallKey,
    Difference,
    Trace,
    TracedCall,
    differing_arguments,
    differing_fields,
    differing_names,
)
from passgrid.core.base.text import masked, one_line
from passgrid.core.records.steps import summary

_Calls = dict[NumberedKey, TracedCall]
# More calls than this say nothing new, and pairing them up takes quadratic time.
_MOST_CALLS_COMPARED = 60
_MOST_CALLS_CHECKED_FOR_ORDER = 240
_MOST_RESULTS_COMPARED = 4
_MANY_CALLS = 5


class Reference:
    """The reference is what the passing trials of a task did."""

    def __init__(self, trials: Sequence[CallSet], free_arguments: FreeArguments) -> None:
        self._trials = trials
        self._free_arguments = free_arguments
        keys = [trial.keys for trial in trials]
        self._made_by_any = frozenset.union(*keys)
        self._made_by_all = frozenset.intersection(*keys)
        self._results = frozenset.union(*[trial.results for trial in trials])

    def deviations(self, own: CallSet) -> list[Deviation]:
        """Return how the calls and results of `own` differ from the reference."""
        new = _earliest(own.calls, own.keys - self._made_by_any)
        missing = _earliest(self._trials[0].calls, self._made_by_all - own.keys)
        _drop_freely_used_tools(new, missing)
        # Each of the first three removes the calls that it explains from `new` and `missing`.
        deviations = self._changed_calls(new, missing)
        deviations += self._added_calls(new, missing)
        deviations += self._failed_calls(own, missing)
        deviations += self._skipped_calls(own, missing)
        deviations += self._other_results(own)
        return deviations

    def out_of_order(self, own: CallSet) -> list[Deviation]:
        """Return the calls that came before a call which precedes them in every reference trial."""
        shared = [key for key in own.calls if key in self._made_by_all]
        del shared[_MOST_CALLS_CHECKED_FOR_ORDER:]
        deviations = []
        for index, key in enumerate(shared):
            call = own.calls[key]
            only_reads = named_as_reading(call.tool)
            for later_key in shared[index + 1 :]:
                later_call = own.calls[later_key]
                if only_reads and named_as_reading(later_call.tool):
                    continue  # The order of two lookups does not matter.
                if self._always_precedes(later_key, key):
                    kind = DeviationKind.REORDERED_CALL
                    difference = Difference(theirs=self._brief(later_call))
                    deviations.append(Deviation(kind, call.position, call.tool, (difference,)))
                    break
        return deviations

    def first_new_message(self, own: Trace) -> int | None:
        """Return the position of the first message that no reference trial sent.

        Return None unless the reference trials mostly send the same messages.
        """
        messages = [set(trial.trace.messages.values()) for trial in self._trials]
        sent_by_all = set.intersection(*messages)
        if 2 * len(sent_by_all) < min(map(len, messages)):
            return None
        sent_by_any = set.union(*messages)
        new = [position for position, text in own.messages.items() if text not in sent_by_any]
        if not new:
            return None
        if len(self._trials) == 1 and len(new) == len(own.messages):
            return None  # Two trials that share no message may simply word things freely.
        return new[0]

    def _changed_calls(self, new: _Calls, missing: _Calls) -> list[Deviation]:
        """Pair new calls with missing calls of the same tool, the most alike first."""
        pairs = [
            (new_key, missing_key)
            for missing_key, missing_call in missing.items()
            for new_key, new_call in new.items()
            if new_call.tool == missing_call.tool
        ]
        pairs.sort(key=lambda pair: _distance(new[pair[0]], missing[pair[1]]))
        deviations = []
        for new_key, missing_key in pairs:
            if new_key in new and missing_key in missing:
                call = new.pop(new_key)
                deviations.append(self._changed(call, missing.pop(missing_key)))
        return deviations

    def _added_calls(self, new: _Calls, missing: _Calls) -> list[Deviation]:
        """Class each new call as a repeat, a call of the wrong tool, or an extra call."""
        deviations = []
        for key, call in new.items():
            if unnumbered(key) in self._made_by_any:
                deviations.append(Deviation(DeviationKind.REPEATED_CALL, call.position, call.tool))
                continue
            intended_key = _with_same_arguments(key, missing)
            if intended_key is None or not call.arguments:
                deviations.append(Deviation(DeviationKind.EXTRA_CALL, call.position, call.tool))
                continue
            intended = missing.pop(intended_key)
            deviations.append(
                Deviation(
                    DeviationKind.SWAPPED_TOOL,
                    call.position,
                    call.tool,
                    differences=(Difference(theirs=intended.tool),),
                    corroborated=len(self._trials) > 1,
                )
            )
        return deviations

    def _failed_calls(self, own: CallSet, missing: _Calls) -> list[Deviation]:
        """Return the errors that account for a missing call, or that the trial never got past."""
        deviations = []
        for call in own.trace.errors[:_MOST_CALLS_COMPARED]:
            key = own.key_of(call)
            same_tool = [other for other in missing if missing[other].tool == call.tool]
            if key in missing:
                del missing[key]
                deviations.append(error_deviation(DeviationKind.REFUSED_CALL, call))
            elif same_tool and self._failed_for_its_arguments(call, own):
                nearest = min(same_tool, key=lambda other: _distance(call, missing[other]))
                deviations.append(self._changed(call, missing.pop(nearest)))
            elif call in own.trace.unrecovered_errors and key not in self._failed_in_any:
                deviations.append(error_deviation(DeviationKind.NEW_ERROR, call))
        return deviations

    def _failed_for_its_arguments(self, error: TracedCall, own: CallSet) -> bool:
        """Return whether the error comes from unusual arguments that the agent did not correct."""
        if error.step.fault or own.key_of(error) in self._made_by_any:
            return False
        next_calls = [call for call in own.trace.calls if call.position > error.position][:2]
        corrected = any(call.tool == error.tool and not call.failed for call in next_calls)
        return not corrected

    def _skipped_calls(self, own: CallSet, missing: _Calls) -> list[Deviation]:
        return [
            Deviation(
                DeviationKind.SKIPPED_CALL,
                self._position_of_gap(key, own),
                call.tool,
                differences=(Difference(theirs=self._brief(call)),),
                corroborated=len(self._trials) > 1,
            )
            for key, call in missing.items()
        ]

    def _other_results(self, own: CallSet) -> list[Deviation]:
        """Return the calls that reference trials also made, but with another result."""
        unusual = {
            (key, result) for key, result in own.results - self._results if key in self._made_by_any
        }
        if not unusual:
            return []
        deviations = []
        for numbered_key, call in own.calls.items():
            key = unnumbered(numbered_key)
            if (key, call.result) not in unusual:
                continue
            trials = [trial for trial in self._trials if key in trial.keys]
            if runs_code(call.tool) and len(trials) == 1 < len(self._trials):
                continue  # One run of a command cannot show that its output is steady.
            results = [trial.calls[key].result for trial in trials[:_MOST_RESULTS_COMPARED]]
            differences = tuple(differing_fields(call.result, results))
            if not differences:
                continue
            # A lookup rightly answers differently once the trial has changed what it looks at.
            changes = own.changes_before[numbered_key]
            same_state = any(trial.changes_before[key] == changes for trial in trials)
            fault = call.step.fault
            kind = DeviationKind.OTHER_RESULT if same_state or fault else DeviationKind.KNOCK_ON
            if not differences[0].field:  # The first result's text is the one that is quoted.
                usual = masked(results[0])
                trials = [each for each in trials if masked(each.calls[key].result) == usual]
            deviation = Deviation(kind, call.position, call.tool, differences, fault)
            deviations.append(deviation._replace(witnesses=len(trials)))
        return deviations

    def _changed(self, call: TracedCall, usual: TracedCall) -> Deviation:
        """Return the deviation of making `call` in place of `usual`."""
        free = self._free_arguments.get(call.tool, ())
        differences = tuple(
            difference
            for difference in differing_arguments(call.arguments, usual.arguments)
            if difference.field not in free
        )
        if not differences:
            return Deviation(DeviationKind.REPEATED_CALL, call.position, call.tool)
        return Deviation(
            DeviationKind.CHANGED_ARGUMENT,
            call.position,
            call.tool,
            differences=differences,
            corroborated=len(self._trials) > 1,
        )

    def _position_of_gap(self, skipped: NumberedKey, own: CallSet) -> int:
        """Return the step at which a skipped call is first missed.

        That is the first call that reference trials make only after it, or else the trial's end.
        """
        gap_start = -1
        for key, call in own.calls.items():
            if key not in self._made_by_all:
                continue
            if self._always_precedes(skipped, key):
                gap_end = call.position
                break
            gap_start = call.position
        else:
            gap_end = _closing_position(own.trace)
        # An error inside the gap is the first sign of what is missing.
        for error in own.trace.errors:
            if gap_start < error.position < gap_end:
                return error.position
        return gap_end

    def _brief(self, call: TracedCall) -> str:
        """Return a reference trial's call, without the arguments that each fills in its own way."""
        step = call.step
        if free := self._free_arguments.get(call.tool):
            shared = {name: value for name, value in call.arguments.items() if name not in free}
            step = replace(step, arguments=shared)
        return summary(step, 90).removesuffix("()")

    def _always_precedes(self, first: NumberedKey, second: NumberedKey) -> bool:
        return all(
            trial.calls[first].position < trial.calls[second].position for trial in self._trials
        )

    @cached_property
    def _failed_in_any(self) -> set[CallKey]:
        return {trial.key_of(call) for trial in self._trials for call in trial.trace.errors}


def error_deviation(kind: DeviationKind, call: TracedCall) -> Deviation:
    """Return a deviation that quotes a failed call's error."""
    difference = Difference(own=one_line(call.result, 80))
    return Deviation(kind, call.position, call.tool, (difference,), call.step.fault)


def _drop_freely_used_tools(new: _Calls, missing: _Calls) -> None:
    """Drop the tools that two trials use quite differently, as a shell. No one call stands out."""
    missing_by_tool = Counter(call.tool for call in missing.values())
    free = {
        tool
        for tool, calls in Counter(call.tool for call in new.values()).items()
        if calls >= _MANY_CALLS and (runs_code(tool) or missing_by_tool[tool] >= _MANY_CALLS)
    }
    for calls in (new, missing):
        for key in [key for key, call in calls.items() if call.tool in free]:
            del calls[key]


def _earliest(calls: _Calls, keys: frozenset[NumberedKey]) -> _Calls:
    """Return the calls with these keys, in order, up to the number that is compared."""
    in_order = sorted(keys, key=lambda key: calls[key].position)
    return {key: calls[key] for key in in_order[:_MOST_CALLS_COMPARED]}


def _with_same_arguments(key: NumberedKey, calls: _Calls) -> NumberedKey | None:
    """Return the first of `calls` that has the same arguments as `key`, whatever its tool."""
    return next((other for other in calls if other[1] == key[1]), None)


def _distance(call: TracedCall, other: TracedCall) -> tuple[int, int]:
    """Return how unlike two calls are: first in their arguments, then in their positions."""
    differing = differing_names(call.arguments, other.arguments)
    return len(differing), abs(call.position - other.position)


def _closing_position(trace: Trace) -> int:
    """Return the first message after the last call, or else the agent's last step."""
    if trace.calls:
        for position in trace.messages:
            if position > trace.calls[-1].position:
                return position
    return trace.last_position or 0
