"""What a trial takes, and what a pass takes once the failures are paid for too."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from passgrid.core.base.units import duration, money
from passgrid.core.reading.diagnosis.measures.base import Measure, Subject, share
from passgrid.core.vocabulary.state import FAIL, PASS

_KINDS: dict[str, tuple[str, str, Callable[[float], str]]] = {
    "duration": ("seconds", "Time", duration),
    "tokens": ("tokens", "Tokens", "{:,.0f}".format),
    "cost": ("cost", "Cost", money),
}


def resources(subject: Subject) -> Measure:
    measure = Measure("resources", "Resources", "No trial has a time, tokens or a cost.")
    status, slots = subject.state.status[subject.condition], subject.state.slots[subject.condition]
    data, rows, for_a_pass = {}, [], []
    for name, (key, label, show) in _KINDS.items():
        known = ((status == PASS) | (status == FAIL)) & ~np.isnan(slots[name])
        if not known.any():
            continue
        values = slots[name][known].astype(float)
        low, middle, high = np.percentile(values, (10, 50, 90)).tolist()
        each = share(float(values.sum()), int((status[known] == PASS).sum()))
        data[key] = {"mean": float(values.mean()), "p10": low, "median": middle, "p90": high}
        data[key] |= {"per_pass": each}
        rows.append(
            [
                label,
                show(values.mean()),
                f"{show(low)} to {show(high)}",
                show(each) if each else "–",
            ]
        )
        for_a_pass += [show(each) + " tokens" * (key == "tokens")] if each else []
    if rows:
        measure.data, measure.table = data, [["", "A trial", "Middle 80%", "A pass"], *rows]
        measure.summary = (
            f"A pass takes {', '.join(for_a_pass)}, failures included."
            if for_a_pass
            else "No pass yet."
        )
    return measure
