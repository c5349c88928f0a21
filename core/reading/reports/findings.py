"""Everything a report says, worked out once for all of its forms."""

from __future__ import annotations

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from passgrid.core.base.text import count, listing, one_line
from passgrid.core.base.units import duration, money, points
from passgrid.core.reading.diagnosis.bounds import Rules
from passgrid.core.reading.diagnosis.gate import bounds_gate
from passgrid.core.reading.diagnosis.trials import Reader, Trials
from passgrid.core.reading.recording import library
from passgrid.core.reading.stats.decisions import Versus, all_gates, comparisons
from passgrid.core.reading.stats.figures import Tracker
from passgrid.core.reading.stats.flips import find_flips
from passgrid.core.reading.stats.forecast import forecast
from passgrid.core.reading.stats.gates import Gate
from passgrid.core.reading.stats.tasks import CountedReason, TaskCounts, commonest_notes
from passgrid.core.vocabulary.events import StopReason, StopRule
from passgrid.core.vocabulary.state import ERROR, FAIL, MISSING, PASS, UNFINISHED, State

_SLOW_FACTOR = 10
_SLOW_SECONDS = 5
_CACHE_SECONDS = 0.2


class ConditionFindings:
    def __init__(self, state: State, condition: int) -> None:
        self.state, self.name = state, state.conditions[condition]
        self.status, self.slots = state.status[condition], state.slots[condition]
        self.tracker = Tracker(state, condition)
        self.figures = self.tracker.figures()
        self.counts = TaskCounts.of(self.status)
        self.flips = find_flips(self.status)
        self.retried = int(self.slots["retried"].sum())
        self.unfinished = int(np.count_nonzero(self.status == UNFINISHED))
        self.errors = int(self.counts.errors.sum())

    def reasons(
        self, code: int, most: int, task: int | slice | np.ndarray = slice(None)
    ) -> list[CountedReason]:
        return commonest_notes(
            self.state, self.slots["note"][task][self.status[task] == code], most
        )


@dataclass(frozen=True)
class Findings:
    state: State
    recording: Path | None = None
    problems: Sequence[str] = ()  # Met while reading the source.
    running: bool = False
    read: Reader = lambda offset: None
    gate_rule: StopRule | None = None  # Gates to apply in place of the recorded ones.
    asked_rules: Mapping[str, Any] | None = None  # Bounds and modes, over the recorded ones.

    @cached_property
    def trials(self) -> Trials:
        rules = Rules.of({**self.state.settings, **(self.asked_rules or {})})
        return Trials(self.state, self.read, rules)

    @cached_property
    def bounds_gates(self) -> list[Gate]:
        """This reads every trial's steps, so the source must still be open."""
        self.trials.rules.check()
        return [bounds_gate(self.trials)] if self.trials.rules.within_bounds else []

    @cached_property
    def gates(self) -> list[Gate]:
        return (
            all_gates(
                self.gate_rule or self.state.rule, self.state, self.first.figures, self.comparisons
            )
            + self.bounds_gates
        )

    @cached_property
    def comparisons(self) -> list[Versus]:
        return comparisons(self.state)

    @property
    def saved(self) -> tuple[int, float | None] | None:
        """The trials, and the dollars at the mean price, that an early stop did not spend."""
        state = self.state
        trials = state.rule.attempts * len(state.tasks) * len(state.conditions) - state.settled
        if not (state.stop and state.stop.reason.is_early and trials > 0 and state.settled):
            return None
        return trials, None if state.cost is None else state.cost / (
            state.settled - self.unpriced or 1
        ) * trials

    @cached_property
    def conditions(self) -> list[ConditionFindings]:
        return [ConditionFindings(self.state, index) for index in range(len(self.state.conditions))]

    @property
    def first(self) -> ConditionFindings:
        return self.conditions[0]

    @property
    def unpriced(self) -> int:
        """Trials with a verdict whose cost is unknown, where that of others is known."""
        if self.state.cost is None:
            return 0
        judged = np.isin(self.state.status, (PASS, FAIL))
        return int(np.count_nonzero(judged & np.isnan(self.state.slots["cost"])))

    def command(self, verb: str, *options: str) -> str:
        assert self.recording is not None
        return shlex.join(["passgrid", verb, library.short_name(self.recording), *options])

    def next_steps(self) -> list[tuple[str, str]]:
        """Commands worth running now, each with a label."""
        state, stop = self.state, self.state.stop
        if self.recording is None:
            return []
        if self.running:
            return [("Watch", self.command("watch"))]
        steps = []
        if state.origin.can_resume and self.recording.suffix != ".gz":
            errors = state.status == ERROR
            # Only a whole execution can run again, not one of its cases.
            has_errors = bool((errors if state.origin.has_own_trials else errors.all(axis=1)).any())
            unfinished = stop is None or not stop.reason.is_complete
            # Resuming as it is cannot help an agent that has nothing to be graded by.
            if (unfinished or has_errors) and not (stop and "nothing to grade" in stop.message):
                steps.append(("Resume", self.command("resume", *["--retry-errors"] * has_errors)))
        steps += [("Explain", self.command("explain"))] * bool((state.status == FAIL).any())
        return [*steps, ("Replay", self.command("replay"))]

    def why_it_stopped(self) -> str:
        state, stop, rule = self.state, self.state.stop, self.state.rule
        if stop is None:
            if state.origin.is_import:
                return f"Imported from {state.origin.tool}."
            return "Still running." if self.running else "Unfinished: it ended without a stop."
        if stop.reason.is_early:
            asked = points(rule.difference_precision or rule.precision or 0)
            decided = "comparison" if rule.compares else "gate"
            why = (
                f"at the precision asked, {asked} points"
                if stop.reason == StopReason.PRECISION
                else f"once the {decided} was decided"
            )
            if self.saved is None:
                return f"Stopped {why}."
            trials, dollars = self.saved
            worth = f" and about {money(dollars)}" if dollars else ""
            return f"Stopped {why}, which saved {count(trials, 'trial')}{worth}."
        if stop.reason == StopReason.ATTEMPTS:
            return f"Stopped after {count(rule.attempts, 'attempt')} of each task."
        if stop.reason == StopReason.USER:
            return "Interrupted." if stop.interrupted else "Stopped on request."
        return f"{'Stopped' if stop.reason is StopReason.BUDGET else 'Halted'}. {stop.message}"

    @cached_property
    def warnings(self) -> list[str]:
        state, first = self.state, self.first
        figures, header = first.figures, state.header
        found = [*self.problems, *(notice.text for notice in state.notices if notice.lasting)]
        if header.suite_size:
            found.append(f"This is a subset: {len(state.tasks):,} of {header.suite_size:,} tasks.")
        if figures.drifted:
            found.append(
                "Early and late rounds disagree by more than chance allows: the agent or its "
                "surroundings changed during the campaign, so no one rate describes it."
            )
        if figures.round_check.fired:
            odd = listing(str(attempt + 1) for attempt in figures.round_check.odd_rounds)
            sign = (
                f"Round {odd} is unlike the others"
                if odd
                else "Rounds differ more than chance allows"
            )
            found.append(
                f"{sign}, as when an outage is scored as failures. Trials are not independent, so "
                "the interval is too narrow: it stops nothing and passes no gate."
            )
        if missing := int(np.count_nonzero(first.status == MISSING)):
            found.append(
                f"Missing: {count(missing, 'result')}, which widen the interval as errors do."
            )
        if first.counts.finished and figures.rate is None and first.errors:
            found.append("No counted trial reached a verdict, so the rate is unknown.")
        if (waiting := first.counts.finished - figures.trials) > 0 and not state.origin.is_import:
            found.append(
                f"{count(waiting, 'finished trial')} will count once earlier ones have finished."
            )
        if figures.rounds == 1 and len(state.plans) == 1:
            found.append("One run of each task cannot show flakiness.")
        found += filter(
            None, [self._short_of_precision(), self._one_crash(), self._slowest(), self._cached()]
        )
        return found

    def _short_of_precision(self) -> str | None:
        stop, precision = self.state.stop, self.state.rule.precision
        if not (stop and stop.reason == StopReason.ATTEMPTS and precision):
            return None
        if self.first.figures.interval.half_width <= precision or self.first.figures.drifted:
            return None
        expected = forecast(self.first.tracker)
        missed = f"The precision asked, {points(precision)} points, was not reached"
        if expected.blocked_by_errors:
            return f"{missed}, because errors widen the interval."
        return (
            f"{missed}; it needs about {expected.needed:,} attempts."
            if expected.needed
            else f"{missed}."
        )

    def _one_crash(self) -> str | None:
        first = self.first
        fails = int(first.counts.fails.sum())
        if first.counts.passes.any() or fails < 2:
            return None
        notes = np.unique(first.slots["note"][first.status == FAIL])
        note = self.state.note_at(int(notes[0]))
        if len(notes) > 1 or note.mode != "crash":
            return None
        return f"Every trial crashed the same way, so check the set-up: {note.reason}"

    def _cached(self) -> str | None:
        """Repeats that never flip, and take a small part of the first try's time."""
        first, times = self.first, self.first.slots["duration"]
        if first.flips.task.size or min(times.shape) < 3 or np.isnan(times[:, :3]).any():
            return None
        opening, later = float(np.median(times[:, 0])), float(np.nanmedian(times[:, 1:]))
        if opening < _CACHE_SECONDS or opening < _SLOW_FACTOR * later:
            return None
        return (
            f"First attempts took {duration(opening)}, repeats took {duration(later)}, and no task "
            "flipped: a cache may be answering, and then the repeats say nothing."
        )

    def _slowest(self) -> str | None:
        times = self.first.slots["duration"]
        known = times[~np.isnan(times)]
        if (
            known.size < 5
            or not self.state.origin.has_own_trials
            or "timeout" in self.state.settings
        ):
            return None
        usual = float(np.median(known))
        slow = int(np.count_nonzero(known > max(_SLOW_FACTOR * usual, _SLOW_SECONDS)))
        if not slow:
            return None
        task, attempt = np.unravel_index(np.nanargmax(times), times.shape)
        return (
            f"{count(slow, 'trial')} took over {_SLOW_FACTOR} times the usual {duration(usual)}; "
            f"the slowest, {one_line(self.state.tasks[task].id, 40)} #{attempt + 1}, took "
            f"{duration(float(known.max()))}. --timeout sets a deadline."
        )
