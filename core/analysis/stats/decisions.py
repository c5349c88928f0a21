"""Make a campaign's own comparisons, judge their gates, and decide when it may stop."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from passgrid.core.analysis.stats.comparison import (
    Comparison,
    Side,
    excludes_zero,
)
from passgrid.core.analysis.stats.figures import figures_by_condition
from passgrid.core.analysis.stats.gates import CUT_SHORT, FiguresOf, Gate, judge
from passgrid.core.analysis.stats.intervals import Interval
from passgrid.core.analysis.stats.race import Race
from passgrid.core.analysis.stats.rounds import FEWEST_ROUNDS
from passgrid.core.analysis.stats.task_changes import SUSPECT_FACTOR
from passgrid.core.base.text import count, listing
from passgrid.core.base.units import signed_points
from passgrid.core.records.events import StopReason, StopRule
from passgrid.core.records.state import ERROR, FAIL, PASS, State


class ReferenceComparison(NamedTuple):
    """In a comparison with a reference, `name` is B, and `against` is A."""

    name: str
    against: str
    condition: int  # This is the index of B's condition.
    comparison: Comparison
    may_pass_early: bool = False  # More rounds would hardly change `--fail-if-worse`.

    @property
    def difference(self) -> str:
        low, high = self.comparison.interval
        span = f"{signed_points(low)} to {signed_points(high)}"
        return f"{signed_points(self.comparison.value)} points ({span})"

    @property
    def summary(self) -> str:
        return f"{self.difference}, {self.comparison.verdict}"

    @property
    def statement(self) -> str:
        return f"{self.name} against {self.against}: {self.summary}"


def comparisons(state: State) -> list[ReferenceComparison]:
    """Compare the first condition with the baseline, and each other one with the first.

    They share the allowance for error, so that all of them hold together.
    """
    names = state.conditions
    baseline = state.header.baseline
    number = len(names) - 1 + bool(baseline)
    if number == 0:
        return []
    alpha = (1 - state.header.confidence) / number
    first = Side.of(state, with_reruns=True)
    results = []
    if baseline:
        comparison = Comparison.of(baseline_side(state), first, alpha)
        comparison = replace(comparison, invalid=state.header.baseline_doubt)
        is_clear = _may_pass_early(state.rule, comparison)
        results.append(ReferenceComparison("this run", "the baseline", 0, comparison, is_clear))
    for condition in range(1, len(names)):
        comparison = Comparison.of(first, Side.of(state, condition), alpha)
        results.append(ReferenceComparison(names[condition], names[0], condition, comparison))
    return results


def baseline_side(state: State) -> Side:
    """Return the baseline's outcomes, which the campaign's header holds."""
    baseline = state.header.baseline
    letters = np.frombuffer("".join(baseline.values()).encode("ascii", "replace"), np.uint8)
    status = np.select([letters == ord("P"), letters == ord("F")], [PASS, FAIL], ERROR)
    return Side(list(baseline), status.astype(np.int8).reshape(len(baseline), -1))


def _passes_early(rule: StopRule) -> bool:
    """Return whether the rule's only question about the baseline is `--fail-if-worse`."""
    asks_more = rule.require_within is not None or rule.until_decided or rule.difference_precision
    return rule.fail_if_worse and bool(rule.suspect_attempts) and not asks_more


def _may_pass_early(rule: StopRule, comparison: Comparison) -> bool:
    return (
        _passes_early(rule)
        and comparison.rounds >= rule.asked_rounds
        and comparison.is_clear_at(comparison.rounds, rule.attempts)
        and comparison.verdict == "undecided"
        and not (comparison.doubt or comparison.each_task.suspects or comparison.each_task.broken)
    )


def has_passed_early(state: State) -> bool:
    """Return whether the campaign stopped because more rounds would hardly change its gate."""
    has_stopped = state.stop is not None and state.stop.reason is StopReason.GATE
    return has_stopped and any(versus.may_pass_early for versus in comparisons(state))


def all_gates(
    state: State,
    figures_of: FiguresOf,
    versus: list[ReferenceComparison],
    asked: StopRule | None = None,
) -> list[Gate]:
    """Return the gates on the campaign's own rates, then those on each comparison.

    They are the campaign's own, unless others are `asked` for.
    """
    rule = asked or state.rule
    conditions = None
    if state.rule.race and rule.has_gates_on_rates:  # Nobody ships the losers of a race.
        beaten = Race(state).defeats
        active = state.active_conditions
        conditions = [each for each in active if each not in beaten] or active
    gates = judge(rule, state, figures_of, conditions)
    for pair in versus:
        gates += comparison_gates(rule, pair)
    return gates


def comparison_gates(rule: StopRule, versus: ReferenceComparison) -> list[Gate]:
    gates = []
    if rule.fail_if_worse:
        gates.append(_not_worse_gate(versus))
    if rule.require_within is not None:
        gates.append(_within_gate(versus, rule.require_within))
    return [_with_each_task(gate, versus) for gate in gates]


def comparison_warnings(versus: ReferenceComparison) -> list[str]:
    new = versus.comparison.new_and_failing
    if not new:
        return []
    how_many = count(len(new), "task")
    return [f"{how_many} never passed, with nothing to be compared with: {listing(new)}."]


def _with_each_task(gate: Gate, versus: ReferenceComparison) -> Gate:
    """Fail the gate if a task broke. A run that was cut short passes only on evidence."""
    comparison = versus.comparison
    tasks = comparison.each_task
    if tasks.broken:
        names = comparison.describe_tasks(tasks.broken)
        reason = f"{count(len(tasks.broken), 'task')} broke: {names}; {versus.statement}"
        ids = tuple(comparison.ids[row] for row in tasks.broken)
        return gate._replace(verdict="fail", reason=reason, tasks=ids)
    if gate.verdict != "pass":
        return gate._replace(tasks=tuple(comparison.without_verdicts))
    is_shown = gate.gate == "require_within" or comparison.verdict == "better"
    if tasks.is_rerunning or (comparison.is_cut_short and (tasks.worth_a_look or not is_shown)):
        return gate._replace(verdict="undecided", reason=f"{gate.reason}, but {CUT_SHORT}")
    reason = gate.reason
    if not tasks.can_catch_one:
        needed = tasks.rounds_to_catch_one()
        reason += "; one broken task cannot be caught"
        if tasks.can_rerun:
            attempts = SUSPECT_FACTOR * needed
            reason += f", as that takes a baseline of {needed} rounds and -n {attempts} or more"
        else:
            reason += f" in {count(comparison.rounds, 'round')}, as that takes {needed}"
    if tasks.worth_a_look:
        reason += f"; look at {comparison.describe_tasks(tasks.worth_a_look)}"
    return gate._replace(reason=reason)


def _not_worse_gate(versus: ReferenceComparison) -> Gate:
    comparison = versus.comparison
    if comparison.interval.high < 0:
        verdict = "fail"
        reason = "it is shown to be worse"
    elif comparison.doubt:
        verdict = "undecided"
        reason = comparison.doubt
    else:
        verdict = "pass"
        reason = "it is not shown to be worse"
        if versus.may_pass_early:
            reason += ", and more rounds would hardly change this"
    return Gate("fail_if_worse", 0.0, verdict, f"{versus.statement}; {reason}")


def _within_gate(versus: ReferenceComparison, margin: float) -> Gate:
    comparison = versus.comparison
    within = f"within {100 * margin:g} points"
    if comparison.interval.high < -margin:
        verdict = "fail"
        reason = f"it is shown not to be {within}"
    elif comparison.doubt:
        verdict = "undecided"
        reason = f"it is not shown to be {within}, since {comparison.doubt}"
    elif comparison.interval.low >= -margin:
        verdict = "pass"
        reason = f"it is shown to be {within}"
    else:
        verdict = "undecided"
        reason = f"it is not shown to be {within}"
    return Gate("require_within", margin, verdict, f"{versus.statement}; {reason}")


def stop_reason(state: State, figures_of: FiguresOf) -> StopReason | None:
    """Return the reason to stop early, or None while any question that the rule asks is open."""
    rule = state.rule
    if not (rule.compares or rule.race):
        return _reason_from_rates(rule, state, figures_of)
    reasons = []
    if rule.race:
        last, *others = state.active_conditions
        is_over = not others and rule.allows_a_drop_after(state.prefix(last).rounds)
        reasons.append(StopReason.RACE if is_over else None)
    else:
        pairs = [versus for versus in comparisons(state) if versus.condition not in state.dropped]
        reasons += [_reason_from_comparison(rule, versus, figures_of) for versus in pairs]
    if not reasons or not all(reasons):
        return None
    own_rule = rule.without_comparisons()
    if rule.asks_about_the_rate and not _reason_from_rates(own_rule, state, figures_of):
        return None
    return StopReason.GATE if StopReason.GATE in reasons else reasons[0]


def _reason_from_comparison(
    rule: StopRule, versus: ReferenceComparison, figures_of: FiguresOf
) -> StopReason | None:
    comparison = versus.comparison
    tasks = comparison.each_task
    if versus.may_pass_early:
        return StopReason.GATE
    # The other suspects' reruns are finished first, so that every broken task is named.
    has_a_broken_task = rule.has_gates_on_difference and tasks.broken and not tasks.is_rerunning
    if has_a_broken_task and comparison.rounds >= rule.asked_rounds:
        return StopReason.GATE
    if comparison.rounds < rule.earliest_stop(len(comparison.ids)) or comparison.doubt:
        return None
    if comparison.rounds < FEWEST_ROUNDS and not figures_of(versus.condition).trustworthy:
        return None
    has_failed = any(gate.verdict == "fail" for gate in comparison_gates(rule, versus))
    if rule.has_gates_on_difference and tasks.suspects and (tasks.broken or not has_failed):
        return None  # To stop now could pass a task that is about to be caught.
    return _reason_from(rule, comparison.interval)


def _reason_from_rates(rule: StopRule, state: State, figures_of: FiguresOf) -> StopReason | None:
    """Return the reason to stop that the rates give, if any.

    The precision is that of the first condition that still runs.
    A gate is decided once one condition fails, or all pass.
    """
    conditions = state.active_conditions
    if not rule.stops_on_gate:
        return figures_of(conditions[0]).stop_reason(rule)
    are_all_decided = True
    for figures in map(figures_of, conditions):
        if figures.stop_reason(rule) is None:
            are_all_decided = False
        elif figures.clears(figures.interval, rule.min_rate or 0) is False:
            return StopReason.GATE
    return StopReason.GATE if are_all_decided else None


def reason_it_is_complete(state: State) -> StopReason | None:
    """Return why the campaign needs no more trials, or None if its rule asks for more."""
    if state.rule.may_stop_early and (reason := stop_reason(state, figures_by_condition(state))):
        return reason
    rounds = [state.prefix(each).rounds for each in state.active_conditions]
    is_rerunning = any(versus.comparison.each_task.is_rerunning for versus in comparisons(state))
    has_run_all = min(rounds) >= state.rule.attempts and not is_rerunning
    return StopReason.ATTEMPTS if has_run_all else None


def rounds_to_settle(state: State) -> int | None:
    """Forecast the round at which the race or the comparisons allow a stop, if one is in sight."""
    rule = state.rule
    if rule.race:
        needed = Race(state).rounds_needed()
        return needed and max(needed, rule.asked_rounds)
    rounds = [
        _rounds_to_settle_one(rule, versus.comparison)
        for versus in comparisons(state)
        if versus.condition not in state.dropped
    ]
    return None if None in rounds else max(filter(None, rounds), default=None)


def _rounds_to_settle_one(rule: StopRule, comparison: Comparison) -> int | None:
    def settles(difference: Interval) -> bool:
        return _reason_from(rule, difference) is not None

    soonest = max(comparison.rounds, rule.asked_rounds)
    if rule.has_gates_on_difference and comparison.each_task.broken:
        return soonest
    if _passes_early(rule):
        for rounds in range(soonest, rule.attempts):
            if comparison.is_clear_at(rounds, rule.attempts):
                return rounds
    more = 0 if settles(comparison.interval) else comparison.rounds_to(settles)
    if rule.fail_if_worse and (more is None or comparison.rounds + more > rule.attempts):
        return rule.attempts  # The gate has its verdict then, however wide the interval is.
    if more is None:
        return None
    return max(comparison.rounds + more, rule.earliest_stop(len(comparison.ids)))


def _reason_from(rule: StopRule, difference: Interval) -> StopReason | None:
    """Return the reason to stop that one comparison's interval gives, if any."""
    if rule.difference_precision and difference.half_width <= rule.difference_precision:
        return StopReason.PRECISION
    if rule.fail_if_worse and difference.high < 0:
        return StopReason.GATE
    if rule.require_within is not None:
        if difference.low < -rule.require_within <= difference.high:
            return None
        return StopReason.GATE
    if excludes_zero(difference) and (rule.until_decided or rule.fail_if_worse):
        return StopReason.GATE
    return None
