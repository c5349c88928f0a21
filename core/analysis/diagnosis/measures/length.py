"""Measure what happens as tasks and contexts get longer."""

from __future__ import annotations

import math
from collections import Counter
from statistics import median
from typing import Any, NamedTuple

import numpy as np

from passgrid.core.analysis.diagnosis.features import TrialFeatures
from passgrid.core.analysis.diagnosis.measures.base import (
    CLEAR_Z_SCORE,
    NEEDS_STEPS,
    Finding,
    Measure,
    Pointer,
    Proportion,
    Subject,
    out_of,
    pointers,
)
from passgrid.core.analysis.stats.intervals import Counts, Floats, first_true
from passgrid.core.analysis.stats.repeats import Repeats
from passgrid.core.base.text import count
from passgrid.core.base.units import percent
from passgrid.core.input.tasks import field_of
from passgrid.core.records.steps import amount

_LENGTH_FIELDS = ("minutes", "steps", "length", "human_minutes", "seconds", "hours")
_FEWEST_TASKS = 4
_FEWEST_TASKS_FOR_A_FIT = 8
_LARGEST_K = 5  # This is the largest k in the table's "all of k".
_FIT_ITERATIONS = 40
_RIDGE = 0.01  # The penalty keeps the fit finite when length alone separates passes from failures.
# The limit is strict, as a trial's calls are not independent and every band is tried as the turn.
_CLEAR_Z_SCORE_FOR_CALLS = 2 * CLEAR_Z_SCORE


class _Sample(NamedTuple):
    """The sample has the tasks of known length. The list and the arrays are parallel."""

    unit: str
    tasks: list[int]
    lengths: Floats
    passes: Floats
    trials: Floats


class _Fit(NamedTuple):
    intercept: float
    slope: float  # The log odds of a pass change by this for each doubling of the length.
    slope_error: float

    def length_at(self, rate: float) -> float:
        """Return the length at which the fitted pass rate is `rate`."""
        log_odds = math.log(rate / (1 - rate))
        doublings = (log_odds - self.intercept) / self.slope
        return float(2 ** min(doublings, 60))


def horizon(subject: Subject) -> Measure:
    """Measure the pass rate by task length, and where a clear fall crosses 80% and 50%."""
    missing = "Too few tasks have a known length. Give them a field such as minutes or steps."
    measure = Measure("horizon", "Horizon", missing)
    sample = _sample(subject)
    if len(sample.tasks) < _FEWEST_TASKS:
        return measure
    if sample.lengths.min() == sample.lengths.max():
        measure.summary = "Every task has the same length."
        return measure

    bands = _bands(sample, subject.alpha)
    measure.table = _table(bands, sample.unit)
    measure.data = {
        "unit": sample.unit,
        "length_at_80": None,
        "length_at_50": None,
        "step_success": None,
        "by_length": bands,
    }
    fit = _logistic_fit(sample)
    if _clearly_falls(sample, fit):
        measure.data["length_at_80"] = fit.length_at(0.8)
        measure.data["length_at_50"] = fit.length_at(0.5)
        crossings = [_crossing_in_words(sample, fit, rate) for rate in (0.8, 0.5)]
        measure.summary = f"A fit crosses {' and '.join(crossings)}."
        if sample.unit in ("steps", "calls"):
            step_success = _step_success(sample)
            measure.data["step_success"] = step_success
            if step_success:
                measure.summary += f" Each step succeeds {percent(step_success)} of the time."
        measure.findings.append(_finding(subject, sample, evidence=measure.summary))
    else:
        measure.summary = f"The pass rate does not clearly fall with a task's {sample.unit}."

    left_out = len(subject.analyses) - len(sample.tasks)
    if left_out and sample.unit == "calls":
        tasks = count(left_out, "task")
        measure.summary += f" Left out, with no passing trial to measure: {tasks}."
    return measure


def _sample(subject: Subject) -> _Sample:
    unit, lengths = _lengths(subject)
    analyses = [subject.analyses[task] for task in lengths]
    return _Sample(
        unit=unit,
        tasks=list(lengths),
        lengths=np.array(list(lengths.values())),
        passes=np.array([analysis.passes for analysis in analyses], float),
        trials=np.array([len(analysis.trials) for analysis in analyses], float),
    )


def _lengths(subject: Subject) -> tuple[str, dict[int, float]]:
    """Return the unit and each task's length, from a field that most have or from calls."""
    for name in _LENGTH_FIELDS:
        lengths = {}
        for task in subject.analyses:
            if length := amount(field_of(subject.state.tasks[task], name)):
                lengths[task] = length
        if 2 * len(lengths) > len(subject.analyses):
            unit = "units" if name == "length" else name.replace("_", " ")
            return unit, lengths

    lengths = {}
    for task, analysis in subject.analyses.items():
        call_counts = [
            len(features.tools)
            for features in analysis.trials
            if features.passed and features.tools
        ]
        if call_counts:
            lengths[task] = float(median(call_counts))
    return "calls", lengths


def _logistic_fit(sample: _Sample) -> _Fit:
    """Fit the log odds of a pass to log2 of the length, by Newton's method."""
    x = np.log2(sample.lengths)
    design = np.column_stack([np.ones_like(x), x - x.mean()])
    weights = np.zeros(2)
    for _ in range(_FIT_ITERATIONS):
        log_odds = (design @ weights).clip(-30, 30)
        rates = 1 / (1 + np.exp(-log_odds))
        variances = sample.trials * rates * (1 - rates)
        covariance = np.linalg.inv((design.T * variances) @ design + _RIDGE * np.eye(2))
        residuals = sample.passes - sample.trials * rates
        gradient = design.T @ residuals - _RIDGE * weights
        weights += (covariance @ gradient).clip(-1, 1)

    # The sandwich estimate allows for tasks that differ in more than their length.
    scatter = (design.T * residuals**2) @ design
    sandwich = covariance @ scatter @ covariance * len(x) / (len(x) - 2)
    slope_variance = max(sandwich[1, 1], min(covariance[1, 1], 1.0))
    level, slope = weights
    return _Fit(
        intercept=float(level - slope * x.mean()),
        slope=float(slope),
        slope_error=math.sqrt(slope_variance),
    )


def _clearly_falls(sample: _Sample, fit: _Fit) -> bool:
    # A few tasks, or tasks of much the same length, may differ for any reason.
    if len(sample.tasks) < _FEWEST_TASKS_FOR_A_FIT:
        return False
    if sample.lengths.max() < 2 * sample.lengths.min():
        return False
    return fit.slope < -CLEAR_Z_SCORE * fit.slope_error


def _crossing_in_words(sample: _Sample, fit: _Fit, rate: float) -> str:
    length = fit.length_at(rate)
    words = f"{rate:.0%} at {length:.3g} {sample.unit}"
    if not sample.lengths.min() <= length <= sample.lengths.max():
        words += " (extrapolated)"
    return words


def _step_success(sample: _Sample) -> float:
    """Return the maximum-likelihood r in: pass rate = r ** length."""
    failures = sample.trials - sample.passes

    def is_too_high(r: float) -> bool:
        rates = np.minimum(r**sample.lengths, 1 - 1e-12)
        likelihood_slope = sample.lengths @ (sample.passes - failures * rates / (1 - rates))
        return bool(likelihood_slope < 0)

    return first_true(is_too_high, 0.0, 1.0)


def _finding(subject: Subject, sample: _Sample, evidence: str) -> Finding:
    """Compare the longer half of the tasks with the shorter half."""
    lengths = sample.lengths
    is_long = lengths > np.median(lengths)
    if not is_long.any():
        is_long = lengths == lengths.max()
    long_trials = sample.trials[is_long].sum()
    long_rate = sample.passes[is_long].sum() / long_trials
    short_rate = sample.passes[~is_long].sum() / sample.trials[~is_long].sum()
    text = (
        f"Longer tasks fail more: {percent(long_rate, 0)} pass from {lengths[is_long].min():g} "
        f"{sample.unit} up, against {percent(short_rate, 0)} below."
    )
    failing: list[TrialFeatures] = []
    for index in sorted(np.flatnonzero(is_long), key=lambda index: -lengths[index]):
        analysis = subject.analyses[sample.tasks[index]]
        failing += [features for features in analysis.trials if not features.passed]
    passes_lost = round((short_rate - long_rate) * long_trials)
    return Finding(text, evidence, pointers(failing), failures=passes_lost)


def _bands(sample: _Sample, alpha: float) -> list[dict[str, Any]]:
    """Return the JSON's figures for each doubling of the length."""
    k = int(min(np.median(sample.trials), _LARGEST_K))
    band_of_task = np.floor(np.log2(sample.lengths))
    bands = []
    for band in np.unique(band_of_task):
        in_band = band_of_task == band
        passes = sample.passes[in_band].astype(np.int64)
        trials = sample.trials[in_band].astype(np.int64)
        bands.append(
            {
                "from": float(sample.lengths[in_band].min()),
                "to": float(sample.lengths[in_band].max()),
                "tasks": int(in_band.sum()),
                "pass_rate": float((passes / trials).mean()),
                "k": k,
                "pass_all": _pass_all(passes, trials, k, alpha),
            }
        )
    return bands


def _pass_all(passes: Counts, trials: Counts, k: int, alpha: float) -> float | None:
    """Return the chance of k passes in k, over the tasks that have that many trials."""
    has_enough = trials >= k
    if not has_enough.any():
        return None
    passes = passes[has_enough]
    failures = trials[has_enough] - passes
    errors = np.zeros_like(passes)
    return Repeats(passes, failures, errors, alpha).all_of(k).value


def _table(bands: list[dict[str, Any]], unit: str) -> list[list[str]]:
    table = [[unit.capitalize(), "Tasks", "Pass rate", f"All of {bands[0]['k']}"]]
    for band in bands:
        lengths = f"{band['from']:g}"
        if band["to"] != band["from"]:
            lengths += f" to {band['to']:g}"
        table.append(
            [lengths, f"{band['tasks']:,}", percent(band["pass_rate"]), percent(band["pass_all"])]
        )
    return table


class _Split(NamedTuple):
    """A split gives the share of bad calls from one band of context size up, and below it."""

    band: int
    late: Proportion
    early: Proportion

    @property
    def z_score(self) -> float:
        return self.late.z_score_above(self.early)

    @property
    def is_clear_rise(self) -> bool:
        doubles = self.late.hits * self.early.total >= 2 * self.early.hits * self.late.total
        return doubles and self.z_score >= _CLEAR_Z_SCORE_FOR_CALLS


def context_rot(subject: Subject) -> Measure:
    """Measure whether invalid and repeated calls become more common as the context grows."""
    measure = Measure("context_rot", "Context rot", NEEDS_STEPS)
    if subject.has_calls:
        measure.summary = "No step has input_tokens. --capture and --model record them."
    calls: Counter[int] = Counter()
    bad_calls: Counter[int] = Counter()
    for features in subject.trials:
        if features.calls_by_band:
            calls.update(features.calls_by_band)
            bad_calls.update(features.bad_calls_by_band)
    if not calls:
        return measure

    bands = sorted(calls)
    measure.data = {"by_context": [], "rises_from": None}
    measure.table = [["Context tokens", "Calls", "Invalid or repeated"]]
    for band in bands:
        start = _first_size_in(band)
        rate = bad_calls[band] / calls[band]
        measure.data["by_context"].append({"from": start, "calls": calls[band], "bad": rate})
        measure.table.append([f"{start:,} to {2 * start - 1:,}", f"{calls[band]:,}", percent(rate)])

    splits = [_split_at(band, calls, bad_calls) for band in bands]
    turn = max(splits, key=lambda split: split.z_score)
    if not turn.is_clear_rise:
        measure.summary = "Invalid and repeated calls do not clearly grow with the context."
        return measure

    size = _first_size_in(turn.band)
    measure.data["rises_from"] = size
    measure.summary = (
        f"From {size:,} tokens of context, {percent(turn.late.rate, 0)} of calls are invalid "
        f"or repeated, against {percent(turn.early.rate, 0)} before."
    )
    affected = [
        features
        for features in subject.failing
        if features.bad_calls_by_band and max(features.bad_calls_by_band) >= turn.band
    ]
    evidence = f"{count(len(affected), 'failing trial')} made such a call."
    measure.findings.append(
        Finding(measure.summary, evidence, pointers(affected), failures=len(affected))
    )
    return measure


def _first_size_in(band: int) -> int:
    return int(2 ** (band - 1))


def _split_at(first_late_band: int, calls: Counter[int], bad_calls: Counter[int]) -> _Split:
    late_bands = [band for band in calls if band >= first_late_band]
    late = Proportion(
        hits=sum(bad_calls[band] for band in late_bands),
        total=sum(calls[band] for band in late_bands),
    )
    early = Proportion(hits=bad_calls.total() - late.hits, total=calls.total() - late.total)
    return _Split(first_late_band, late, early)


def collapse(subject: Subject) -> Measure:
    """Measure the trials that end in repetition or degenerate text, and where that begins."""
    measure = Measure("collapse", "Collapse", NEEDS_STEPS)
    if not subject.trials_with_steps:
        return measure
    collapsed = [(features, features.collapse) for features in subject.trials if features.collapse]
    measure.data = {"trials": len(collapsed), "step": None, "tokens": None}
    if not collapsed:
        measure.summary = "No trial ends in repetition or degenerate text."
        return measure

    steps = []
    context_sizes = []
    failing = []
    measure.table = [["Trial", "From step", "Context tokens"]]
    for features, (position, tokens) in collapsed:
        step = position + 1
        steps.append(step)
        if tokens:
            context_sizes.append(tokens)
        if not features.passed:
            failing.append(Pointer(features.slot, step))
        trial = subject.state.label(features.slot)
        size = f"{tokens:,}" if tokens else "unknown"
        measure.table.append([trial, str(step), size])

    measure.data["step"] = median(steps)
    onset = f"It usually begins at step {median(steps):.0f}"
    if context_sizes:
        measure.data["tokens"] = median(context_sizes)
        onset += f", at {median(context_sizes):,.0f} tokens"
    onset += "."
    how_many = out_of(len(collapsed), subject.trials_with_steps)
    text = f"{how_many} trials end in repetition or degenerate text."
    measure.summary = f"{text} {onset}"
    if failing:
        measure.findings.append(Finding(text, onset, failing, failures=len(failing)))
    return measure
