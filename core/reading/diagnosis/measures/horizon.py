"""How the pass rate falls as tasks get longer."""

from __future__ import annotations

import math
from statistics import median
from typing import NamedTuple

import numpy as np

from passgrid.core.base.text import count
from passgrid.core.base.units import percent
from passgrid.core.input.tasks import field_of
from passgrid.core.reading.diagnosis.measures.base import CLEAR, Finding, Measure, Subject, pointers
from passgrid.core.reading.stats.intervals import Floats, first_true
from passgrid.core.reading.stats.repeats import Repeats
from passgrid.core.vocabulary.steps import amount

_LENGTH_FIELDS = ("minutes", "steps", "length", "human_minutes", "seconds", "hours")
_FEWEST_TASKS, _FEWEST_FOR_A_FIT = 4, 8


class Fit(NamedTuple):
    intercept: float
    slope: float  # Of the log odds, for each doubling of the length.
    error: float  # Of the slope.

    def crossing(self, rate: float) -> float:
        return float(2 ** min((math.log(rate / (1 - rate)) - self.intercept) / self.slope, 60))


def horizon(subject: Subject) -> Measure:
    missing = "Too few tasks have a known length. Give them a field such as minutes or steps."
    measure = Measure("horizon", "Horizon", missing)
    unit, by_task = _lengths(subject)
    if len(by_task) < _FEWEST_TASKS or len(set(by_task.values())) < 2:
        measure.summary = (
            "Every task has the same length." if len(by_task) >= _FEWEST_TASKS else missing
        )
        return measure
    lengths = np.array(list(by_task.values()))
    trials = np.array([len(subject.tasks[task].trials) for task in by_task], float)
    passes = np.array([sum(f.passed for f in subject.tasks[t].trials) for t in by_task], float)
    fit = _logistic_fit(np.log2(lengths), passes, trials)
    # A few tasks of much the same length may differ for any reason.
    spread_out = len(lengths) >= _FEWEST_FOR_A_FIT and lengths.max() >= 2 * lengths.min()
    falls = spread_out and fit.slope < -CLEAR * fit.error
    ends = [fit.crossing(rate) if falls else None for rate in (0.8, 0.5)]
    each_step = (
        _step_success(lengths, passes, trials) if falls and unit in ("steps", "calls") else None
    )
    measure.data = {"unit": unit, "length_at_80": ends[0], "length_at_50": ends[1]}
    measure.data |= {
        "step_success": each_step,
        "by_length": _bands(subject, lengths, passes, trials),
    }
    k = measure.data["by_length"][0]["k"]
    measure.table = [[unit.capitalize(), "Tasks", "Pass rate", f"All of {k}"]] + [
        [
            " to ".join(f"{end:g}" for end in sorted({b["from"], b["to"]})),
            f"{b['tasks']:,}",
            percent(b["pass_rate"]),
            percent(b["pass_all"]),
        ]
        for b in measure.data["by_length"]
    ]
    measure.summary = f"The pass rate does not clearly fall with a task's {unit}."
    if falls:
        crossings = [
            f"{rate} at {length:.3g} {unit}"
            + " (extrapolated)" * (not lengths.min() <= length <= lengths.max())
            for rate, length in zip(("80%", "50%"), filter(None, ends), strict=False)
        ]
        measure.summary = f"A fit crosses {' and '.join(crossings)}."
        measure.summary += f" Each step succeeds {percent(each_step)} of the time." * bool(
            each_step
        )
        long = (
            lengths > np.median(lengths)
            if np.median(lengths) < lengths.max()
            else lengths == lengths.max()
        )
        short_rate, long_rate = (passes[half].sum() / trials[half].sum() for half in (~long, long))
        text = (
            f"Longer tasks fail more: {percent(long_rate, 0)} pass from {lengths[long].min():g} "
            f"{unit} up, against {percent(short_rate, 0)} below."
        )
        longest = sorted(by_task, key=lambda task: -by_task[task])[: int(long.sum())]
        failing = pointers(
            f for task in longest for f in subject.tasks[task].trials if not f.passed
        )
        lost = round((short_rate - long_rate) * trials[long].sum())
        measure.findings = [Finding(text, measure.summary, failing, lost)]
    if unit == "calls" and (left_out := len(subject.tasks) - len(by_task)):
        measure.summary += (
            f" Left out, with no passing trial to measure: {count(left_out, 'task')}."
        )
    return measure


def _lengths(subject: Subject) -> tuple[str, dict[int, float]]:
    for name in _LENGTH_FIELDS:
        given = {task: amount(field_of(subject.state.tasks[task], name)) for task in subject.tasks}
        if 2 * len(known := {task: n for task, n in given.items() if n}) > len(given):
            return "units" if name == "length" else name.replace("_", " "), known
    calls = {
        task: [len(facts.tools) for facts in found.trials if facts.passed and facts.tools]
        for task, found in subject.tasks.items()
    }
    return "calls", {task: float(median(each)) for task, each in calls.items() if each}


def _logistic_fit(x: Floats, passes: Floats, trials: Floats) -> Fit:
    """The slope's error allows for tasks that differ in more than length."""
    design, weights = np.column_stack([np.ones_like(x), x - x.mean()]), np.zeros(2)
    ridge = 0.01  # Keeps the fit finite when length parts passes from failures cleanly.
    for _ in range(40):
        rates = 1 / (1 + np.exp(-(design @ weights).clip(-30, 30)))
        spread = np.linalg.inv(
            (design.T * (trials * rates * (1 - rates))) @ design + ridge * np.eye(2)
        )
        misses = passes - trials * rates
        weights += (spread @ (design.T @ misses - ridge * weights)).clip(-1, 1)
    robust = spread @ ((design.T * misses**2) @ design) @ spread * len(x) / (len(x) - 2)
    error = math.sqrt(max(robust[1, 1], min(spread[1, 1], 1.0)))
    return Fit(float(weights[0] - weights[1] * x.mean()), float(weights[1]), error)


def _step_success(lengths: Floats, passes: Floats, trials: Floats) -> float:
    """The likeliest r in rate = r^length."""

    def too_high(r: float) -> bool:
        rates = np.minimum(r**lengths, 1 - 1e-12)
        return bool(lengths @ (passes - (trials - passes) * rates / (1 - rates)) < 0)

    return first_true(too_high, 0.0, 1.0)


def _bands(
    subject: Subject, lengths: Floats, passes: Floats, trials: Floats
) -> list[dict[str, float | None]]:
    """One for each doubling of the length."""
    bands, k = np.floor(np.log2(lengths)), int(min(np.median(trials), 5))
    found = []
    for inside in (bands == band for band in np.unique(bands)):
        hits, tried = passes[inside].astype(np.int64), trials[inside].astype(np.int64)
        enough = tried >= k
        repeats = Repeats(hits[enough], (tried - hits)[enough], 0 * hits[enough], subject.alpha)
        found.append(
            {
                "from": float(lengths[inside].min()),
                "to": float(lengths[inside].max()),
                "tasks": int(inside.sum()),
                "pass_rate": float((hits / tried).mean()),
                "k": k,
                "pass_all": repeats.all_of(k).value if enough.any() else None,
            }
        )
    return found
