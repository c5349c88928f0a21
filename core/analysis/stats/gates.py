"""Judge whether a campaign is good enough: pass, fail or undecided.

Rule 5: green covers everything that was run. A gate passes only if it holds for every condition,
and one that needs the whole campaign never passes on a part. `decisions.py` has the gates on
comparisons, which likewise pass only if no task broke or lost its verdicts.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from passgrid.core.analysis.stats.betting import evidence_needed, open_horizon
from passgrid.core.analysis.stats.figures import TOO_MANY_ERRORS, Figures
from passgrid.core.analysis.stats.intervals import FIRST_ROUND_SHARE, Interval, first_round_lower
from passgrid.core.analysis.stats.methods import Bounds
from passgrid.core.analysis.stats.tasks import TaskCounts
from passgrid.core.base.text import count, listing, one_line
from passgrid.core.base.units import percent
from passgrid.core.records.events import StopRule
from passgrid.core.records.state import FAIL, PASS, RoundPlan, State

CUT_SHORT = "the campaign has not run to its end"
_WORDS = {"pass": "passed", "fail": "FAILED", "undecided": "undecided"}
_WORST_FIRST = ("fail", "undecided", "pass")
FiguresOf = Callable[[int], Figures]  # It takes the index of a condition.
# The gate on pass^k cuts each task's attempts into blocks of k.
_FEWEST_USEFUL_BLOCKS = 4
_SMALLEST_GAP = 0.002
_MARGIN = 1.25  # The first blocks are bet on blindly, and so win less.


class Gate(NamedTuple):
    """A gate holds its verdict. Its fields are keys of the JSON report."""

    gate: str  # This names the setting that asked for the gate.
    threshold: float
    verdict: str  # This is "pass", "fail" or "undecided".
    reason: str
    tasks: tuple[str, ...] = ()  # These tasks miss a per-task gate.

    @property
    def sentence(self) -> str:
        return f"Gate {_WORDS[self.verdict]}: {self.reason}."


def judge(
    rule: StopRule, state: State, figures_of: FiguresOf, conditions: Sequence[int] | None = None
) -> list[Gate]:
    """Judge the rule's gates on the campaign's own rates. Each is as bad as its worst condition."""
    if not rule.has_gates_on_rates:
        return []
    state = state.without_quarantined()
    conditions = conditions or range(len(state.conditions))
    by_condition = [_judge_condition(rule, state, each, figures_of(each)) for each in conditions]
    if len(state.conditions) == 1:
        return by_condition[0]
    names = [state.conditions[each] for each in conditions]
    return [_of_all(gates, names) for gates in zip(*by_condition, strict=True)]


def _of_all(gates: Sequence[Gate], conditions: list[str]) -> Gate:
    verdict = min((gate.verdict for gate in gates), key=_WORST_FIRST.index)
    named = zip(conditions, gates, strict=True)
    worst = [(name, gate) for name, gate in named if gate.verdict == verdict]
    reason = "; ".join(f"in {one_line(name, 40)}, {gate.reason}" for name, gate in worst[:2])
    if len(worst) > 2:
        reason += f"; and likewise in {listing((name for name, _ in worst[2:]), 4)}"
    tasks = tuple(dict.fromkeys(task for _, gate in worst for task in gate.tasks))
    return gates[0]._replace(verdict=verdict, reason=reason, tasks=tasks)


def _judge_condition(rule: StopRule, state: State, condition: int, figures: Figures) -> list[Gate]:
    gates = []
    if rule.min_rate is not None:
        gates.append(
            _on_interval("min_rate", "the pass rate", figures.interval, rule.min_rate, figures)
        )
    if rule.min_task_rate is not None:
        gates.append(_on_each_task(rule.min_task_rate, state, condition, figures))
    if rule.min_pass_all is not None:
        k, threshold = rule.min_pass_all
        if k > figures.rounds:
            reason = f"not enough trials for all of {k}, with {count(figures.rounds, 'round')}"
            reason += f"; it needs -n {_FEWEST_USEFUL_BLOCKS * k} or more"
            gates.append(Gate("min_pass_all", threshold, "undecided", reason))
        else:
            gates.append(_on_all_of(k, threshold, state, condition, figures))
    return gates


def _on_all_of(k: int, threshold: float, state: State, condition: int, figures: Figures) -> Gate:
    blocks = _bound_blocks(state, condition, k, figures.rounds, figures.alpha)
    value = figures.all_of(k).value
    subject = f"by the gate's own bounds, all of {k}"
    gate = _on_interval("min_pass_all", subject, blocks.interval.holding(value), threshold, figures)
    if gate.verdict == "pass" and not state.is_complete:
        return gate._replace(verdict="undecided", reason=f"{gate.reason}, but {CUT_SHORT}")
    if gate.verdict != "undecided" or value is None or blocks.interval.low >= threshold:
        return gate
    gap = abs(value - threshold)
    needed = _blocks_needed(len(state.tasks), gap, figures.alpha, blocks.variance)
    if needed is None:
        return gate._replace(reason=f"{gate.reason}; it is too near for any -n to decide")
    attempts = k * max(needed, blocks.per_task + 1)
    return gate._replace(reason=f"{gate.reason}; about -n {attempts} should decide it")


def all_of_warning(tasks: int, rule: StopRule, alpha: float) -> str | None:
    """Return what to tell a user whose -n leaves the gate on pass^k little chance."""
    if rule.min_pass_all is None:
        return None
    k, threshold = rule.min_pass_all
    if_flawless = _blocks_needed(tasks, 1 - threshold, alpha, variance=0) or 0
    attempts = k * max(if_flawless, _FEWEST_USEFUL_BLOCKS)
    if rule.attempts >= attempts:
        return None
    return (
        f"--min-pass-all judges blocks of {k} attempts, and is likely to stay undecided with "
        f"-n {rule.attempts}. Give -n {attempts} or more."
    )


def _on_interval(
    name: str, subject: str, interval: Interval, threshold: float, figures: Figures
) -> Gate:
    wanted = f"{100 * threshold:g}%"
    low = percent(interval.low)
    high = percent(interval.high)
    cleared = figures.clears(interval, threshold)
    if cleared is True:
        return Gate(name, threshold, "pass", f"{subject} is at least {low}, which reaches {wanted}")
    if cleared is False:
        return Gate(name, threshold, "fail", f"{subject} is at most {high}, below {wanted}")
    if interval.low >= threshold:
        reason = f"{subject} would reach {wanted}, but {_doubt(figures)}"
    else:
        reason = f"{subject} lies from {low} to {high}, around {wanted}"
    return Gate(name, threshold, "undecided", reason)


def _doubt(figures: Figures) -> str:
    if figures.too_many_errors:
        return TOO_MANY_ERRORS
    if figures.trials:
        return "its interval cannot be trusted"
    return "no trial counts yet"


def _on_each_task(threshold: float, state: State, condition: int, figures: Figures) -> Gate:
    is_final = state.is_complete
    name = "min_task_rate"
    wanted = f"{100 * threshold:g}%"
    how_often = f"{wanted} of the time (a plain count, errors included)"
    counts = TaskCounts.of(state.status[condition])
    attempts = counts.attempts
    # Until the end, a task fails only if passing all that it has left would not save it.
    to_come = 0 if is_final else np.maximum(state.rule.attempts - attempts, 0)
    below = np.flatnonzero(counts.passes + to_come < threshold * (attempts + to_come) - 1e-9)
    if below.size:
        ids = tuple(state.tasks[task].id for task in below)
        scores = [
            f"{state.tasks[task].id} {counts.passes[task]}/{attempts[task]}" for task in below
        ]
        reason = f"{count(len(ids), 'task')} passed under {how_often}: {listing(scores)}"
        return Gate(name, threshold, "fail", reason, ids)
    if not is_final:
        return Gate(name, threshold, "undecided", f"it counts all attempts, and {CUT_SHORT}")
    if not attempts.all():
        doubt = "some tasks have not run"
    elif figures.too_many_errors:
        doubt = TOO_MANY_ERRORS
    else:
        return Gate(name, threshold, "pass", f"every task passed at least {how_often}")
    return Gate(name, threshold, "undecided", f"no task is under {wanted}, but {doubt}")


class Blocks(NamedTuple):
    interval: Interval
    per_task: int
    variance: float  # A block varies this much around its task's guessed rate.


def _bound_blocks(state: State, condition: int, k: int, rounds: int, alpha: float) -> Blocks:
    """Return proven bounds on pass^k from the first `rounds`, which must be k or more.

    A block of k attempts passes if all of them do, which has the chance p^k. So the pass rate of
    blocks is pass^k, and the usual bet applies. Only one verdict can be wrong for a given truth, so
    each bound gets all of alpha.
    """
    tasks = len(state.tasks)
    shape = tasks, rounds // k, k
    status = state.status[condition, :, : rounds // k * k].reshape(shape)
    stalled = state.slots["stalled"][condition, :, : rounds // k * k].reshape(shape)
    passed = np.asarray((status == PASS).all(axis=2))
    failed = np.asarray((status == FAIL).any(axis=2))
    bounds = Bounds.start("proven", state.rule, tasks, 2 * alpha)
    for block in range(rounds // k):
        order, _, horizon = state.plans[block * k]
        horizon = max(horizon // k, 1)
        if state.header.rule.may_stop_early:
            horizon = open_horizon(block, horizon)
        plan = RoundPlan(order, 0.0, horizon)
        had_a_stall = np.asarray(stalled[:, block].any(axis=1))
        bounds = bounds.after(passed[:, block], failed[:, block], plan, had_a_stall)
    allowance = FIRST_ROUND_SHARE * 2 * alpha
    low = first_round_lower(passed[:, 0], tasks, allowance, start=tasks - 1)[0]
    high = 1 - first_round_lower(failed[:, 0], tasks, allowance, start=tasks - 1)[0]
    interval = bounds.interval.within(Interval(float(low), float(high)))
    return Blocks(interval, rounds // k, bounds.on_passes.guess().variance)


def _blocks_needed(tasks: int, gap: float, alpha: float, variance: float) -> int | None:
    """Estimate the blocks that decide a gate `gap` from the truth, or None if it is too near."""
    if gap < _SMALLEST_GAP:
        return None
    evidence = evidence_needed(2 * alpha)
    # The second term remains for an agent that never flips, since no bet is above 1.
    return math.ceil(_MARGIN * evidence / tasks * (2 * variance / gap**2 + 1 / gap))
