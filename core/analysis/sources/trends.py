"""Follow a suite's figures across its recordings."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from passgrid.core.analysis.sources.catalogue import Listed
from passgrid.core.base.units import percent

_LARGEST_TREND_K = 5
_MOST_BARS = 24
_MOST_VALUES = 4
_LEVELS = "▁▂▃▄▅▆▇█"


class TrendRow(NamedTuple):
    label: str
    bars: str  # Each recording has a bar, from 0% to 100%.
    latest: str  # This shows the last few values.


class Trend(NamedTuple):
    name: str
    k: int  # Every recording uses the same k, or their figures could not be compared.
    rates: list[float | None]  # The oldest comes first.
    all_of_k: list[float | None]

    def rows(self) -> list[TrendRow]:
        rows = [_row("pass rate", self.rates)]
        if self.k > 1:
            rows.append(_row(f"all of {self.k}", self.all_of_k))
        return rows


def _row(label: str, rates: list[float | None]) -> TrendRow:
    bars = "".join(_bar(rate) for rate in rates[-_MOST_BARS:])
    latest = " → ".join(percent(rate) for rate in rates[-_MOST_VALUES:])
    return TrendRow(label, bars, latest)


def _bar(rate: float | None) -> str:
    if rate is None:
        return " "
    return _LEVELS[min(int(rate * len(_LEVELS)), len(_LEVELS) - 1)]


def trends(entries: Sequence[Listed]) -> dict[str, Trend]:
    """Return a trend for each suite recorded more than once. `entries` have the newest first."""
    by_suite: defaultdict[str, list[Listed]] = defaultdict(list)
    for entry in reversed(entries):
        if entry.suite and entry.rounds and entry.rate is not None and not entry.bundled:
            by_suite[entry.suite].append(entry)
    return {suite: _trend(members) for suite, members in by_suite.items() if len(members) > 1}


def _trend(oldest_first: list[Listed]) -> Trend:
    # One campaign cut short in its second round must not take pass^k away from the rest.
    rounds = [entry.rounds for entry in oldest_first if entry.rounds and entry.rounds > 1]
    k = min(_LARGEST_TREND_K, *rounds) if rounds else 1
    return Trend(
        name=oldest_first[-1].name,
        k=k,
        rates=[entry.rate for entry in oldest_first],
        all_of_k=[entry.pass_all.get(k) for entry in oldest_first],
    )
