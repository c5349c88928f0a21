"""What happens as the context grows."""

from __future__ import annotations

from collections import Counter
from statistics import median

from passgrid.core.base.text import count
from passgrid.core.base.units import percent
from passgrid.core.reading.diagnosis.measures.base import (
    CLEAR,
    NEEDS_STEPS,
    Finding,
    Measure,
    Pointer,
    Subject,
    gap_in_errors,
    out_of,
    pointers,
)

# Steps of one trial are not independent, and every size is tried as the turning point.
_CLEAR_IN_STEPS = 2 * CLEAR


def context_rot(subject: Subject) -> Measure:
    missing = "No step has input_tokens. --capture and --model record them."
    measure = Measure("context_rot", "Context rot", missing if subject.has_calls else NEEDS_STEPS)
    calls, bad = Counter[int](), Counter[int]()
    for facts in subject.trials:
        calls.update(facts.calls_by_context or ())
        bad.update(facts.bad_by_context or ())
    if not (bands := sorted(calls)):
        return measure
    rows = [(2 ** (band - 1), calls[band], bad[band] / calls[band]) for band in bands]
    measure.table = [["Context tokens", "Calls", "Invalid or repeated"]]
    measure.table += [
        [f"{at:,} to {2 * at - 1:,}", f"{n:,}", percent(rate)] for at, n, rate in rows
    ]
    by_context = [{"from": at, "calls": n, "bad": rate} for at, n, rate in rows]
    measure.data = {"by_context": by_context, "rises_from": None}
    measure.summary = "Invalid and repeated calls do not clearly grow with the context."

    def split(turn: int) -> tuple[int, int, int, int]:
        late_bad, late = (
            sum(n for band, n in each.items() if band >= turn) for each in (bad, calls)
        )
        return late_bad, late, bad.total() - late_bad, calls.total() - late

    turn = max(bands, key=lambda band: gap_in_errors(*split(band)))
    late_bad, late, early_bad, early = split(turn)
    if gap_in_errors(*split(turn)) >= _CLEAR_IN_STEPS and late_bad * early >= 2 * early_bad * late:
        measure.data["rises_from"] = size = 2 ** (turn - 1)
        measure.summary = (
            f"From {size:,} tokens of context, {percent(late_bad / late, 0)} of calls are invalid "
            f"or repeated, against {percent(early_bad / early, 0)} before."
        )
        struck = [f for f in subject.failing if max(f.bad_by_context or [0]) >= turn]
        evidence = f"{count(len(struck), 'failing trial')} made such a call."
        measure.findings = [Finding(measure.summary, evidence, pointers(struck), len(struck))]
    return measure


def collapse(subject: Subject) -> Measure:
    measure = Measure("collapse", "Collapse", NEEDS_STEPS)
    if not (stepped := sum(bool(facts.steps) for facts in subject.trials)):
        return measure
    fallen = [(facts, *facts.collapse) for facts in subject.trials if facts.collapse]
    measure.data = {"trials": len(fallen), "step": None, "tokens": None}
    measure.summary = "No trial ends in repetition or degenerate text."
    if not fallen:
        return measure
    sizes = [tokens for *_, tokens in fallen if tokens]
    step, tokens = median(at + 1 for _, at, _ in fallen), median(sizes) if sizes else None
    measure.data |= {"step": step, "tokens": tokens}
    where = f"It usually begins at step {step:.0f}" + (
        f", at {tokens:,.0f} tokens." if tokens else "."
    )
    text = f"{out_of(len(fallen), stepped)} trials end in repetition or degenerate text."
    measure.summary = f"{text} {where}"
    measure.table = [["Trial", "From step", "Context tokens"]] + [
        [
            f"{subject.name(f.slot.task)} #{f.slot.attempt + 1}",
            str(at + 1),
            f"{size:,}" if size else "unknown",
        ]
        for f, at, size in fallen
    ]
    if failing := [Pointer(facts.slot, at + 1) for facts, at, _ in fallen if not facts.passed]:
        measure.findings = [Finding(text, where, failing, len(failing))]
    return measure
