"""Count, over a campaign's tasks, what shows which deviations are harmless variety."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from passgrid.core.reading.diagnosis.call_sets import CallSet, FreeArguments
from passgrid.core.reading.diagnosis.deviations import Deviation, DeviationKind
from passgrid.core.reading.diagnosis.differences import differing_fields, field_names
from passgrid.core.reading.diagnosis.trace import Trace

_RESULTS_SAMPLED = 8
_FEWEST_PASSES_SAMPLED = 4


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
    """Counts the deviations of some trials."""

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
