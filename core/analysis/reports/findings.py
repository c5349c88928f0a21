"""Work out everything that a campaign's report says, once for all of its formats."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from passgrid.core.analysis.diagnosis.bounds import Rules
from passgrid.core.analysis.diagnosis.trials import Reader, Trials, bounds_gate
from passgrid.core.analysis.recording import library
from passgrid.core.analysis.reports.baseline import BaselineFindings
from passgrid.core.analysis.reports.caveats import caveats
from passgrid.core.analysis.reports.condition_findings import ConditionFindings
from passgrid.core.analysis.reports.document import Item
from passgrid.core.analysis.stats.decisions import (
    ReferenceComparison,
    all_gates,
    comparison_warnings,
    comparisons,
    has_passed_early,
)
from passgrid.core.analysis.stats.figures import figures_by_condition
from passgrid.core.analysis.stats.forecast import price_of_a_trial
from passgrid.core.analysis.stats.gates import Gate
from passgrid.core.analysis.stats.race import Leaderboard
from passgrid.core.base.text import command_line, count
from passgrid.core.base.units import money, points
from passgrid.core.records.events import Slot, StopReason, StopRule
from passgrid.core.records.state import (
    ERROR,
    FAIL,
    State,
    TrialRecord,
    has_result,
    is_verdict,
)


class Saving(NamedTuple):
    """A saving is what an early stop did not spend."""

    trials: int
    cost: float | None  # It assumes the mean price so far.


class NextStep(NamedTuple):
    label: str
    command: str


@dataclass(frozen=True)
class Findings:
    state: State
    recording: Path | None = None
    problems: Sequence[str] = ()  # These warnings came from reading the source.
    running: bool = False
    read: Reader = lambda offset: None  # This reads a trial's detail from the source.
    gate_rule: StopRule | None = None  # These gates replace the recorded ones.
    asked_rules: Mapping[str, Any] | None = None  # These override recorded bounds and modes.
    by: str | None = None  # The rate is also given by this field of the tasks.
    named_condition: str = ""  # This is the name in SOURCE#name, if one was given.
    since_the_previous: Sequence[Item] = ()  # A run that has just ended says what has changed.

    @cached_property
    def trials(self) -> Trials:
        rules = Rules.of({**self.state.settings, **(self.asked_rules or {})})
        return Trials(self.state, self.read, rules)

    @cached_property
    def bounds_gates(self) -> list[Gate]:
        """Return the `--within-bounds` gate, if any. It reads steps, so the source must be open."""
        self.trials.rules.check()
        if not self.trials.rules.within_bounds:
            return []
        return [bounds_gate(self.trials)]

    @cached_property
    def gates(self) -> list[Gate]:
        figures_of = figures_by_condition(self.state, self.first.tracker)
        gates = all_gates(self.state, figures_of, self.comparisons, self.gate_rule)
        return gates + self.bounds_gates

    @cached_property
    def comparisons(self) -> list[ReferenceComparison]:
        return comparisons(self.state)

    @property
    def is_race(self) -> bool:
        return self.state.rule.race and len(self.state.conditions) > 1

    @property
    def shown_comparisons(self) -> list[ReferenceComparison]:
        """Return the comparisons for people. In a race the first condition is no reference."""
        return [] if self.is_race else self.comparisons

    @cached_property
    def baseline(self) -> BaselineFindings | None:
        if not self.state.header.baseline:
            return None
        return BaselineFindings(self.comparisons[0].comparison, self.first)

    @property
    def saved(self) -> Saving | None:
        state = self.state
        if state.stop is None or not state.stop.reason.is_complete or not state.settled:
            return None
        # A race saves its losers' trials even if it runs to its last round.
        conditions = range(len(state.conditions)) if state.stop.reason.is_early else state.dropped
        finished = np.count_nonzero(has_result(state.status), axis=(1, 2))
        spared = {
            each: max(state.rule.attempts * len(state.tasks) - int(finished[each]), 0)
            for each in conditions
        }
        if not (trials := sum(spared.values())):
            return None
        if state.cost is None:
            return Saving(trials, None)
        return Saving(
            trials, sum(price_of_a_trial(state, [each]) * spared[each] for each in spared)
        )

    @cached_property
    def conditions(self) -> list[ConditionFindings]:
        indices = range(len(self.state.conditions))
        return [ConditionFindings(self.state, index, self.by) for index in indices]

    @cached_property
    def leaderboard(self) -> Leaderboard:
        return Leaderboard.of(self.state, lambda condition: self.conditions[condition].figures)

    @cached_property
    def reviewed(self) -> dict[Slot, TrialRecord]:
        """Return the trials that have a note or a reviewer's verdict, in the grid's order."""
        trials = {slot: self.state.trial(slot) for slot in sorted(self.state.reviews)}
        return {slot: trial for slot, trial in trials.items() if trial.notes or trial.label}

    @property
    def first(self) -> ConditionFindings:
        return self.conditions[0]

    @property
    def featured(self) -> ConditionFindings:
        """Return the condition that the title and the details are about: a race's leader."""
        return self.conditions[self.leaderboard.standings[0].condition if self.is_race else 0]

    @property
    def unpriced(self) -> int:
        """Return how many verdicts have no known cost, or 0 if no cost is known at all."""
        if self.state.cost is None:
            return 0
        judged = is_verdict(self.state.status)
        return int(np.count_nonzero(judged & np.isnan(self.state.slots["cost"])))

    def command(self, verb: str, *options: str) -> str:
        """Return a passgrid command line that acts on this recording."""
        assert self.recording is not None
        source = library.short_name(self.recording)
        condition = self.named_condition
        if self.featured.index and not self.running:  # The lead may change while it runs.
            condition = self.featured.name
        if condition and verb != "resume":  # All conditions are resumed together.
            source += f"#{condition}"
        return command_line("passgrid", verb, source, *options)

    def next_steps(self) -> list[NextStep]:
        """Return the commands that are worth running now."""
        if self.recording is None:
            return []
        if self.running:
            return [NextStep("Watch", self.command("watch"))]
        steps = []
        if resume := self._resume_command(self.recording):
            steps.append(NextStep("Resume", resume))
        if (self.state.status == FAIL).any():
            steps.append(NextStep("Explain", self.command("explain")))
        if self.featured.counts.fails.any():
            return [*steps, NextStep("Open", self._open_the_worst_task())]
        return [*steps, NextStep("Replay", self.command("replay"))]

    def _open_the_worst_task(self) -> str:
        """Return a command that opens the first failure of the task that fell most, or is worst."""
        condition = self.featured
        task = condition.counts.worst_first(condition.counts.fails > 0)[0]
        if self.baseline and self.baseline.fallen:
            task = self.state.find_task(self.baseline.fallen[0].id) or 0
        attempt = int(np.argmax(condition.status[task] == FAIL)) + 1
        task_id = self.state.tasks[task].id
        # After a space, an id that starts with a dash would look like an option.
        named = [f"--task={task_id}"] if task_id.startswith("-") else ["--task", task_id]
        return self.command("replay", *named, "--attempt", str(attempt))

    def _resume_command(self, recording: Path) -> str | None:
        """Return the command that resumes the campaign, if that is possible and would help."""
        state = self.state
        if not state.origin.can_resume or recording.suffix == ".gz":
            return None
        # Resuming as it is cannot help an agent that has nothing to be graded by.
        if state.stop and "nothing to grade" in state.stop.message:
            return None
        retryable = state.status == ERROR
        if not state.origin.has_own_trials:
            # Only a whole execution can run again, not one of its cases.
            retryable = np.asarray(retryable.all(axis=1))
        if retryable.any():
            return self.command("resume", "--retry-errors")
        if state.stop is None or not state.stop.reason.is_complete:
            return self.command("resume")
        return None

    def why_it_stopped(self) -> str:
        state = self.state
        stop = state.stop
        if stop is None:
            if state.origin.is_import:
                return f"Imported from {state.origin.tool}."
            if self.running:
                return "Paused." if state.pace.paused else "Still running."
            return "Unfinished: it ended without a stop."
        if stop.message and not stop.reason.is_halt:
            return stop.message
        if stop.reason.is_early:
            return self._why_it_stopped_early(stop.reason)
        if stop.reason == StopReason.ATTEMPTS:
            sentence = f"Stopped after {count(state.rule.attempts, 'attempt')} of each task."
            if saving := self._saving_in_words():
                sentence += f" Dropping {count(len(state.dropped), 'condition')} saved {saving}."
                sentence += f" Only the rest have a pass^{state.rule.attempts}."
            return sentence
        if stop.reason == StopReason.USER:
            return "Interrupted." if stop.interrupted else "Stopped on request."
        if stop.reason == StopReason.BUDGET:
            return f"Stopped. {stop.message}"
        return f"Halted. {stop.message}"

    def _why_it_stopped_early(self, reason: StopReason) -> str:
        rule = self.state.rule
        bias = ""
        if reason == StopReason.PRECISION:
            asked = points(rule.difference_precision or rule.precision or 0)
            sentence = f"Stopped at the precision asked, {asked} points"
        elif reason == StopReason.RACE:
            sentence = "Stopped once one condition was left"
        elif has_passed_early(self.state):
            sentence = "Stopped since more rounds would hardly change the gate"
            bias = " The rate leans slightly high, since lucky runs stop first."
        elif any(versus.comparison.each_task.broken for versus in self.comparisons):
            sentence = "Stopped once a task was shown to have broken"
        elif rule.compares:
            sentence = "Stopped once the comparison was decided"
        else:
            sentence = "Stopped once the gate was decided"
        if saving := self._saving_in_words():
            sentence += f", which saved {saving}"
        return f"{sentence}.{bias}{self._what_the_stop_lacks()}"

    def _saving_in_words(self) -> str:
        if not (saved := self.saved):
            return ""
        trials = count(saved.trials, "trial")
        return f"{trials} and about {money(saved.cost)}" if saved.cost else trials

    def _what_the_stop_lacks(self) -> str:
        """Name the figures that an early stop has left unknown, in a sentence after a space."""
        state = self.state
        condition = self.conditions[state.active_conditions[0]]
        rounds = condition.figures.rounds
        if not rounds:
            ran = np.count_nonzero(condition.counts.attempts)
            return (
                f" Only {ran:,} of {len(condition.state.tasks):,} tasks ran, once each, so there "
                "are no rates by task, no pass^k and no flips."
            )
        if rounds == 1:
            return " With one whole round, there is no pass^k and there are no flips."
        if rounds < state.rule.attempts:
            return f" pass^k is known only up to k = {rounds}."
        return ""

    @cached_property
    def warnings(self) -> list[str]:
        notices = [notice.text for notice in self.state.notices if notice.lasting]
        notices = list(dict.fromkeys(notices))  # A resumed campaign may meet a problem again.
        new_tasks = [text for versus in self.comparisons for text in comparison_warnings(versus)]
        doubts = caveats(self.featured, self.conditions)
        return [*self.problems, *notices, *doubts, *self._as_graded(), *new_tasks]

    def _as_graded(self) -> list[str]:
        """Return what the comparisons and the gates would say if no verdict were overruled."""
        if not self.state.overruled:
            return []
        graded = self.as_graded
        sentences = [f"As graded, {versus.statement}." for versus in graded.shown_comparisons]
        return sentences + turned_by_overruling(self.gates, graded.gates)

    @cached_property
    def as_graded(self) -> Findings:
        return replace(self, state=self.state.as_graded())


def turned_by_overruling(gates: list[Gate], as_graded: list[Gate]) -> list[str]:
    return [
        f"Overruled verdicts change a gate. As graded: {graded.sentence}"
        for gate, graded in zip(gates, as_graded, strict=True)
        if gate.verdict != graded.verdict
    ]
