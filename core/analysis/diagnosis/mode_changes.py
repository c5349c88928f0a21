"""Find the failure modes that rose or fell between two campaigns."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from passgrid.core.analysis.diagnosis.trials import Trials
from passgrid.core.analysis.stats.comparison import Comparison, Side
from passgrid.core.records.events import Slot
from passgrid.core.records.state import FAIL, PASS

_VERDICTS = {"better": "rose", "worse": "fell"}


class ModeChange(NamedTuple):
    mode: str
    paired: Comparison  # A trial that shows the mode counts as a pass here, so "better" is a rise.

    @property
    def verdict(self) -> str:
        return _VERDICTS.get(self.paired.verdict, "undecided")


def mode_changes(a: Trials, b: Trials, ids_of_a: list[str], alpha: float) -> list[ModeChange]:
    """Return how each mode's rate changed from `a` to `b`, the largest rise first.

    `ids_of_a` are the ids that its tasks have in `b`. `alpha` is divided among the modes, so
    that all the verdicts hold together.
    """
    slots_in_a = _slots_by_mode(a)
    slots_in_b = _slots_by_mode(b)
    modes = list(slots_in_a | slots_in_b)
    changes = []
    for mode in modes:
        side_a = _as_side(a, slots_in_a[mode]).renamed(ids_of_a)
        side_b = _as_side(b, slots_in_b[mode])
        changes.append(ModeChange(mode, Comparison.of(side_a, side_b, alpha / len(modes))))
    return sorted(changes, key=lambda change: -(change.paired.value or 0))


def _slots_by_mode(trials: Trials) -> defaultdict[str, list[Slot]]:
    slots = defaultdict(list)
    for slot in trials.slots(FAIL, 0):
        for mode in trials.modes(slot):
            slots[mode].append(slot)
    return slots


def _as_side(trials: Trials, slots_with_mode: list[Slot]) -> Side:
    """Return the campaign's grid, in which only the trials that show the mode are passes."""
    status = trials.state.status[0].astype(np.int8)
    status[status == PASS] = FAIL
    for slot in slots_with_mode:
        status[slot.task, slot.attempt] = PASS
    counted = Side.of(trials.state)
    tasks, rounds = counted.status.shape
    return Side(counted.ids, status[:tasks, :rounds], quarantined=counted.quarantined)
