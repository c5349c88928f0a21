"""Measure what happens as the context grows."""

from __future__ import annotations

from collections import Counter
from statistics import median
from typing import NamedTuple

from passgrid.core.base.text import count
from passgrid.core.base.units import percent
from passgrid.core.reading.diagnosis.measures.base import (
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

# The limit is strict, as a trial's calls are not independent and every band is tried as the turn.
_CLEAR_Z_SCORE_FOR_CALLS = 2 * CLEAR_Z_SCORE


class _Split(NamedTuple):
    """Holds the share of bad calls from one band of context size up, and below that band."""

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
