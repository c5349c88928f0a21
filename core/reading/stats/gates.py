"""Whether a campaign is good enough: pass, fail or undecided."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from passgrid.core.base.text import count, listing
from passgrid.core.base.units import percent
from passgrid.core.reading.stats.figures import TOO_MANY_ERRORS, Figures
from passgrid.core.reading.stats.intervals import Interval
from passgrid.core.reading.stats.tasks import TaskCounts
from passgrid.core.vocabulary.events import StopRule
from passgrid.core.vocabulary.state import State

_WORDS = {"pass": "passed", "fail": "FAILED", "undecided": "undecided"}


class Gate(NamedTuple):
    """A judged gate. Its fields are keys of the JSON report."""

    gate: str  # The setting that asked for it.
    threshold: float
    verdict: str  # "pass", "fail" or "undecided".
    reason: str
    tasks: tuple[str, ...] = ()  # The ones that miss a per-task gate.

    @property
    def sentence(self) -> str:
        return f"Gate {_WORDS[self.verdict]}: {self.reason}."


def judge(rule: StopRule, state: State, figures: Figures) -> list[Gate]:
    """Judge the rule's gates on the first condition's own rates."""
    gates = []
    if rule.min_rate is not None:
        gates.append(
            _on_interval("min_rate", "the pass rate", figures.interval, rule.min_rate, figures)
        )
    if rule.min_task_rate is not None:
        gates.append(_on_each_task(rule.min_task_rate, state, figures))
    if rule.min_pass_all is not None:
        k, threshold = rule.min_pass_all
        gates.append(_on_all_of(k, threshold, figures))
    return gates


def _on_all_of(k: int, threshold: float, figures: Figures) -> Gate:
    if k > figures.rounds:
        reason = f"not enough trials for all of {k}, with {count(figures.rounds, 'round')}"
        return Gate("min_pass_all", threshold, "undecided", reason)
    interval = figures.all_of(k).interval
    return _on_interval("min_pass_all", f"all of {k}", interval, threshold, figures)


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


def _on_each_task(threshold: float, state: State, figures: Figures) -> Gate:
    name = "min_task_rate"
    wanted = f"{100 * threshold:g}%"
    how_often = f"{wanted} of the time (a plain count, errors included)"
    counts = TaskCounts.of(state.status[0])
    attempts = counts.attempts
    below = np.flatnonzero(counts.passes < threshold * attempts - 1e-9)
    if below.size:
        ids = tuple(state.tasks[task].id for task in below)
        scores = [
            f"{state.tasks[task].id} {counts.passes[task]}/{attempts[task]}" for task in below
        ]
        reason = f"{count(len(ids), 'task')} passed under {how_often}: {listing(scores)}"
        return Gate(name, threshold, "fail", reason, ids)
    if not attempts.all():
        doubt = "some tasks have not run"
    elif figures.too_many_errors:
        doubt = TOO_MANY_ERRORS
    else:
        return Gate(name, threshold, "pass", f"every task passed at least {how_often}")
    return Gate(name, threshold, "undecided", f"no task is under {wanted}, but {doubt}")
