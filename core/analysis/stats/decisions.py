"""Make a campaign's own comparisons, judge their gates, and decide when it may stop."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from passgrid.core.analysis.stats.comparison import (
    Comparison,
    Side,
    excludes_zero,
    rounds_to_catch_one,
)
from passgrid.core.analysis.stats.figures import figures_by_condition
from passgrid.core.analysis.stats.gates import CUT_SHORT, FiguresOf, Gate, judge
from passgrid.core.analysis.stats.intervals import Interval
from passgrid.core.base.text import count, listing
from passgrid.core.base.units import signed_points
from passgrid.core.records.events import StopReason, StopRule
from passgrid.core.records.state import ERROR, FAIL, PASS, State, is_counted

_BASELINE_CODES = {"P": PASS, "F": FAIL}  # Any other letter is an error.


class ReferenceComparison(NamedTuple):
    """This names the sides of a comparison: `name` is B, and `against` is A."""

    name: str
    against: str
    condition: int  # This is the index of B's condition.
    comparison: Comparison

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
    first = Side.of(state)
    results = []
    if baseline:
        comparison = Comparison.of(_baseline_side(baseline), first, alpha)
        comparison = replace(comparison, invalid=state.header.baseline_doubt)
        results.append(ReferenceComparison("this run", "the baseline", 0, comparison))
    for condition in range(1, len(names)):
        comparison = Comparison.of(first, Side.of(state, condition), alpha)
        results.append(ReferenceComparison(names[condition], names[0], condition, comparison))
    return results


def _baseline_side(baseline: dict[str, str]) -> Side:
    rows = [[_BASELINE_CODES.get(letter, ERROR) for letter in row] for row in baseline.values()]
    return Side(list(baseline), np.array(rows, np.int8))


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
    gates = judge(rule, state, figures_of)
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
    how_many = count(len(new), "new task")
    return [f"{how_many} never passed, with nothing to be compared with: {listing(new)}."]


def _with_each_task(gate: Gate, versus: ReferenceComparison) -> Gate:
    """Fail the gate if a task broke. A run that was cut short passes only on evidence."""
    comparison = versus.comparison
    broken, suspicious = comparison.tripwire
    if broken:
        reason = f"{count(len(broken), 'task')} broke: {comparison.describe_tasks(broken)}"
        ids = tuple(comparison.ids[row] for row in broken)
        return gate._replace(verdict="fail", reason=f"{reason}; {versus.statement}", tasks=ids)
    if gate.verdict != "pass":
        return gate._replace(tasks=tuple(comparison.without_verdicts))
    is_shown = gate.gate == "require_within" or comparison.verdict == "better"
    if comparison.is_cut_short and (suspicious or not is_shown):
        return gate._replace(verdict="undecided", reason=f"{gate.reason}, but {CUT_SHORT}")
    reason = gate.reason
    needed = rounds_to_catch_one(len(comparison.ids), comparison.alpha)
    if comparison.rounds < needed:
        rounds = count(comparison.rounds, "round")
        reason += f"; one broken task cannot be caught in {rounds}, as that takes {needed}"
    if suspicious:
        reason += f"; look at {comparison.describe_tasks(suspicious)}"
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
    if not rule.compares:
        return _reason_from_rates(rule, state, figures_of)
    own_rule = rule.without_comparisons()
    if rule.asks_about_the_rate and not _reason_from_rates(own_rule, state, figures_of):
        return None
    reasons = []
    for versus in comparisons(state):
        comparison = versus.comparison
        if comparison.rounds < rule.earliest_stop or comparison.doubt:
            return None
        reason = _reason_from(rule, comparison.interval)
        if rule.fail_if_worse or rule.require_within is not None:
            has_failed = any(gate.verdict == "fail" for gate in comparison_gates(rule, versus))
            if comparison.tripwire.broken:
                reason = StopReason.GATE
            elif comparison.tripwire.suspicious and not has_failed:
                reason = None  # To stop now would pass a task that is about to be caught.
        if reason is None:
            return None
        reasons.append(reason)
    if not reasons:
        return None
    if StopReason.GATE in reasons:
        return StopReason.GATE
    return StopReason.PRECISION


def _reason_from_rates(rule: StopRule, state: State, figures_of: FiguresOf) -> StopReason | None:
    """Return the reason to stop that the rates give, if any.

    The precision is the first condition's. A gate is decided once one condition fails, or all pass.
    """
    if not rule.stops_on_gate:
        return figures_of(0).stop_reason(rule)
    are_all_decided = True
    for figures in map(figures_of, range(len(state.conditions))):
        if figures.stop_reason(rule) is None:
            are_all_decided = False
        elif figures.clears(figures.interval, rule.min_rate or 0) is False:
            return StopReason.GATE
    return StopReason.GATE if are_all_decided else None


def reason_it_is_complete(state: State) -> StopReason | None:
    """Return why the campaign needs no more trials, or None if its rule asks for more."""
    if state.rule.may_stop_early and (reason := stop_reason(state, figures_by_condition(state))):
        return reason
    has_run_all = len(state.plans) >= state.rule.attempts and is_counted(state.status).all()
    return StopReason.ATTEMPTS if has_run_all else None


def rounds_to_settle(state: State) -> int:
    """Return a forecast of the round at which the comparisons will allow a stop."""
    rule = state.rule

    def settles(difference: Interval) -> bool:
        return _reason_from(rule, difference) is not None

    needed = rule.earliest_stop
    for versus in comparisons(state):
        comparison = versus.comparison
        more = 0 if settles(comparison.interval) else comparison.rounds_to(settles)
        if more is None:
            return rule.attempts
        needed = max(needed, comparison.rounds + more)
    return min(needed, rule.attempts)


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
