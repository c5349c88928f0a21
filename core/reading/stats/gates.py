"""Whether a campaign is good enough: pass, fail or undecided."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from passgrid.core.base.text import count, listing
from passgrid.core.base.units import percent
from passgrid.core.reading.stats.figures import Figures
from passgrid.core.reading.stats.intervals import Interval
from passgrid.core.reading.stats.tasks import TaskCounts
from passgrid.core.vocabulary.events import StopRule
from passgrid.core.vocabulary.state import State

_VERDICTS = {True: "pass", False: "fail", None: "undecided"}
_WORDS = {"pass": "passed", "fail": "FAILED", "undecided": "undecided"}


class Gate(NamedTuple):
    gate: str
    threshold: float
    verdict: str
    reason: str
    tasks: tuple[str, ...] = ()  # The ones that miss a per-task gate.

    @property
    def sentence(self) -> str:
        return f"Gate {_WORDS[self.verdict]}: {self.reason}."


def judge(rule: StopRule, state: State, figures: Figures) -> list[Gate]:
    gates = []
    if rule.min_rate is not None:
        gates.append(
            _on_interval("min_rate", "the pass rate", figures.interval, rule.min_rate, figures)
        )
    if rule.min_task_rate is not None:
        gates.append(_on_each_task(rule.min_task_rate, state, figures))
    if rule.min_pass_all is not None:
        k, threshold = rule.min_pass_all
        if k > figures.rounds:
            why = f"not enough trials for all of {k}, with {count(figures.rounds, 'round')}"
            gates.append(Gate("min_pass_all", threshold, "undecided", why))
        else:
            interval = figures.all_of(k).interval
            gates.append(_on_interval("min_pass_all", f"all of {k}", interval, threshold, figures))
    return gates


def _on_interval(
    name: str, what: str, interval: Interval, threshold: float, figures: Figures
) -> Gate:
    cleared, wanted = figures.clears(interval, threshold), f"{100 * threshold:g}%"
    low, high = percent(interval.low), percent(interval.high)
    if cleared:
        why = f"{what} is at least {low}, which reaches {wanted}"
    elif cleared is False:
        why = f"{what} is at most {high}, below {wanted}"
    elif interval.low >= threshold:
        why = f"{what} would reach {wanted}, but {_doubt(figures)}"
    else:
        why = f"{what} lies from {low} to {high}, around {wanted}"
    return Gate(name, threshold, _VERDICTS[cleared], why)


def _doubt(figures: Figures) -> str:
    if figures.too_many_errors:
        return "over a tenth of the trials are errors"
    return "its interval cannot be trusted" if figures.trials else "no trial counts yet"


def _on_each_task(threshold: float, state: State, figures: Figures) -> Gate:
    counts, wanted = TaskCounts.of(state.status[0]), f"{100 * threshold:g}%"
    attempts = counts.passes + counts.fails + counts.errors + counts.skips
    missing = np.flatnonzero(counts.passes < threshold * attempts - 1e-9)
    method = "a plain count, errors included"
    ids = tuple(state.tasks[index].id for index in missing)
    if ids:
        named = listing(f"{state.tasks[i].id} {counts.passes[i]}/{attempts[i]}" for i in missing)
        why = f"{count(len(ids), 'task')} passed under {wanted} of the time ({method}): {named}"
        return Gate("min_task_rate", threshold, "fail", why, ids)
    if not attempts.all() or figures.too_many_errors:
        doubt = _doubt(figures) if attempts.all() else "some tasks have not run"
        return Gate(
            "min_task_rate", threshold, "undecided", f"no task is under {wanted}, but {doubt}"
        )
    why = f"every task passed at least {wanted} of the time ({method})"
    return Gate("min_task_rate", threshold, "pass", why)
