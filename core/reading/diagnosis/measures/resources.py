"""Measure the time, tokens and cost of a trial, and of a pass with the failures paid for too."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from passgrid.core.base.units import duration, money
from passgrid.core.reading.diagnosis.measures.base import Measure, Subject, share
from passgrid.core.vocabulary.state import FAIL, PASS


class _SpentResource(NamedTuple):
    column: str  # This names a column of the state's slots.
    key: str  # This is the resource's name in the JSON.
    title: str
    show: Callable[[float], str]
    suffix: str = ""  # The suffix follows the figure in a sentence, if `show` gives no unit.


_RESOURCES = (
    _SpentResource(column="duration", key="seconds", title="Time", show=duration),
    _SpentResource(
        column="tokens", key="tokens", title="Tokens", show="{:,.0f}".format, suffix=" tokens"
    ),
    _SpentResource(column="cost", key="cost", title="Cost", show=money),
)


def resources(subject: Subject) -> Measure:
    measure = Measure("resources", "Resources", "No trial has a time, tokens or a cost.")
    status = subject.state.status[subject.condition]
    slots = subject.state.slots[subject.condition]
    has_verdict = (status == PASS) | (status == FAIL)
    data = {}
    table = [["", "A trial", "Middle 80%", "A pass"]]
    amounts_for_a_pass = []
    for resource in _RESOURCES:
        is_known = has_verdict & ~np.isnan(slots[resource.column])
        if not is_known.any():
            continue
        values = slots[resource.column][is_known].astype(float)
        mean = float(values.mean())
        p10, median, p90 = np.percentile(values, (10, 50, 90)).tolist()
        passes = int((status[is_known] == PASS).sum())
        per_pass = share(float(values.sum()), passes)
        data[resource.key] = {
            "mean": mean,
            "p10": p10,
            "median": median,
            "p90": p90,
            "per_pass": per_pass,
        }
        per_pass_text = "–"
        if per_pass:
            per_pass_text = resource.show(per_pass)
            amounts_for_a_pass.append(per_pass_text + resource.suffix)
        middle = f"{resource.show(p10)} to {resource.show(p90)}"
        table.append([resource.title, resource.show(mean), middle, per_pass_text])
    if not data:
        return measure

    measure.data = data
    measure.table = table
    if amounts_for_a_pass:
        measure.summary = f"A pass takes {', '.join(amounts_for_a_pass)}, failures included."
    else:
        measure.summary = "No pass yet."
    return measure
