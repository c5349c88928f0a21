"""A campaign's own comparisons, and the stop rule that takes them into account."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from passgrid.core.base.units import signed_points
from passgrid.core.reading.stats.comparison import Comparison, Side
from passgrid.core.reading.stats.figures import Figures
from passgrid.core.reading.stats.gates import Gate, judge
from passgrid.core.reading.stats.intervals import Interval
from passgrid.core.vocabulary.events import StopReason, StopRule
from passgrid.core.vocabulary.state import ERROR, FAIL, PASS, State


class Versus(NamedTuple):
    name: str
    against: str
    condition: int
    comparison: Comparison

    @property
    def summary(self) -> str:
        value, (low, high) = self.comparison.value, self.comparison.interval
        span = f"{signed_points(low)} to {signed_points(high)}"
        return f"{signed_points(value)} points ({span}), {self.comparison.verdict}"


def comparisons(state: State) -> list[Versus]:
    """The first condition against the baseline, and each other against the first.

    They share the allowance for error, so that all of them hold together.
    """
    names, baseline = state.conditions, state.header.baseline
    if not (number := len(names) - 1 + bool(baseline)):
        return []
    alpha, first = (1 - state.header.confidence) / number, Side.of(state)
    found = [
        Versus(names[n], names[0], n, Comparison.of(first, Side.of(state, n), alpha))
        for n in range(1, len(names))
    ]
    if baseline:
        codes = [
            [{"P": PASS, "F": FAIL}.get(letter, ERROR) for letter in row]
            for row in baseline.values()
        ]
        before = Side(list(baseline), np.array(codes, np.int8))
        found.insert(0, Versus("this run", "the baseline", 0, Comparison.of(before, first, alpha)))
    return found


def comparison_gates(rule: StopRule, versus: Versus) -> list[Gate]:
    (low, high), doubt = versus.comparison.interval, versus.comparison.doubt
    fact, gates = f"{versus.name} against {versus.against}: {versus.summary}", []
    if rule.fail_if_worse:
        verdict = "fail" if high < 0 else "undecided" if doubt else "pass"
        why = {
            "fail": "it is shown to be worse",
            "undecided": doubt,
            "pass": "it is not shown to be worse",
        }
        gates.append(Gate("fail_if_worse", 0.0, verdict, f"{fact}; {why[verdict]}"))
    if (margin := rule.require_within) is not None:
        verdict = (
            "fail" if high < -margin else "pass" if low >= -margin and not doubt else "undecided"
        )
        shown = {"fail": "shown not to be", "pass": "shown to be", "undecided": "not shown to be"}[
            verdict
        ]
        because = f", since {doubt}" if doubt and verdict == "undecided" else ""
        gates.append(
            Gate(
                "require_within",
                margin,
                verdict,
                f"{fact}; it is {shown} within {100 * margin:g} points{because}",
            )
        )
    return gates


def all_gates(rule: StopRule, state: State, figures: Figures, versus: list[Versus]) -> list[Gate]:
    return judge(rule, state, figures) + [
        gate for each in versus for gate in comparison_gates(rule, each)
    ]


def _settles(rule: StopRule, interval: Interval) -> StopReason | None:
    if rule.difference_precision and interval.half_width <= rule.difference_precision:
        return StopReason.PRECISION
    if rule.fail_if_worse and interval.high < 0:
        return StopReason.GATE
    if rule.require_within is not None:
        return None if interval.low < -rule.require_within <= interval.high else StopReason.GATE
    decided = interval.low > 0 or interval.high < 0
    return StopReason.GATE if decided and (rule.until_decided or rule.fail_if_worse) else None


def stop_reason(state: State, figures: Figures) -> StopReason | None:
    """Every question that was asked must have its answer."""
    rule = state.rule
    if not rule.compares:
        return figures.stop_reason(rule)
    own = rule.without_comparisons()
    asks_about_the_rate = own != StopRule(own.attempts, min_attempts=own.min_attempts)
    if asks_about_the_rate and not figures.stop_reason(own):
        return None
    reasons = {
        None
        if each.comparison.rounds < rule.earliest_stop or each.comparison.doubt
        else _settles(rule, each.comparison.interval)
        for each in comparisons(state)
    }
    return None if None in reasons else min(filter(None, reasons), default=None)


def rounds_to_settle(state: State) -> int:
    """A forecast of the round at which the comparisons will allow a stop."""
    rule, needed = state.rule, state.rule.earliest_stop
    for *_, comparison in comparisons(state):
        more = (
            0
            if _settles(rule, comparison.interval)
            else comparison.rounds_to(lambda then: bool(_settles(rule, then)))
        )
        needed = max(needed, rule.attempts if more is None else comparison.rounds + more)
    return min(needed, rule.attempts)
