"""A suite's figures across its recordings."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from passgrid.core.base.units import percent
from passgrid.core.reading.importers.base import moment
from passgrid.core.reading.sources.catalogue import Listed

_MOST_K = 5
_MOST_DRAWN = 24
_LEVELS = "▁▂▃▄▅▆▇█"


class Trend(NamedTuple):
    name: str
    k: int  # The same for every recording, or their figures could not be compared.
    rates: list[float | None]  # The oldest first.
    all_of_k: list[float | None]

    def rows(self) -> list[tuple[str, str, str]]:
        """Each series with its label, as bars from 0% to 100%, and its last few values."""
        series = [("pass rate", self.rates), (f"all of {self.k}", self.all_of_k)][
            : 1 + (self.k > 1)
        ]
        return [
            (
                label,
                "".join(
                    " " if v is None else _LEVELS[min(int(v * 8), 7)] for v in values[-_MOST_DRAWN:]
                ),
                " → ".join(map(percent, values[-4:])),
            )
            for label, values in series
        ]


def trends(entries: Iterable[Listed]) -> dict[str, Trend]:
    """By suite, for those that the user has recorded more than once. `entries` are newest first."""
    suites: defaultdict[str, list[Listed]] = defaultdict(list)
    for entry in entries:
        if entry.suite and entry.rounds and entry.rate is not None and not entry.bundled:
            suites[entry.suite].insert(0, entry)
    found = {}
    for suite, each in suites.items():
        each.sort(key=lambda entry: moment(entry.created) or 0)
        # One campaign cut short in its second round must not take pass^k away from the rest.
        k = min([_MOST_K, *(n for entry in each if (n := entry.rounds or 0) > 1)])
        k = k if any(k in entry.pass_all for entry in each) else 1
        if len(each) > 1:
            found[suite] = Trend(
                each[-1].name, k, [e.rate for e in each], [e.pass_all.get(k) for e in each]
            )
    return found
