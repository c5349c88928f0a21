"""Build the phrases and blocks that several reports share."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from passgrid.core.analysis.reports.document import Item, Items, Outside, Span
from passgrid.core.analysis.stats.gates import Gate
from passgrid.core.analysis.stats.intervals import Interval
from passgrid.core.base.text import and_more
from passgrid.core.base.units import percent
from passgrid.core.records.events import Header


def span(interval: Interval) -> str:
    return f"{percent(interval.low)} to {percent(interval.high)}"


def simulated_label(header: Header) -> str:
    """Return the words that follow a simulated campaign's name. A real campaign has none."""
    return " (simulated agent and costs)" if header.simulated else ""


def id_list(ids: Sequence[str], most: int) -> list[Span]:
    """Return the first ids with commas between them, and then a count of the rest."""
    text: list[Span] = []
    for name in ids[:most]:
        if text:
            text.append(", ")
        text.append(Outside(name, 60, is_id=True))
    if rest := and_more(len(ids) - most):
        text.append(f" {rest}")
    return text


def note_list(warnings: Iterable[str]) -> Items:
    return Items([Item(text, "Note", tone="warning") for text in warnings], is_long=True)


def gate_list(gates: Iterable[Gate]) -> Items:
    items = []
    for gate in gates:
        label, _, reason = gate.sentence.partition(": ")
        items.append(Item(reason, label, tone=gate.verdict))
    return Items(items)
