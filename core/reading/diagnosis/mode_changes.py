"""Which failure modes rose between two campaigns."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from passgrid.core.reading.diagnosis.trials import Trials
from passgrid.core.reading.stats.comparison import Comparison, Side
from passgrid.core.vocabulary.state import FAIL, PASS


class ModeChange(NamedTuple):
    mode: str
    paired: Comparison  # In which showing the mode counts as passing.

    @property
    def verdict(self) -> str:
        return {"better": "rose", "worse": "fell"}.get(self.paired.verdict, "undecided")


def mode_changes(a: Trials, b: Trials, alpha: float) -> list[ModeChange]:
    """The largest rise first. The modes share the allowance for error."""
    where = [_slots_by_mode(trials) for trials in (a, b)]
    modes = list(where[0] | where[1])
    changes = [
        ModeChange(
            mode,
            Comparison.of(_side(a, where[0][mode]), _side(b, where[1][mode]), alpha / len(modes)),
        )
        for mode in modes
    ]
    return sorted(changes, key=lambda change: -(change.paired.value or 0))


def _slots_by_mode(trials: Trials) -> defaultdict[str, list[tuple[int, int]]]:
    found = defaultdict(list)
    for slot in trials.slots(FAIL, 0):
        for mode in trials.modes(slot):
            found[mode].append((slot.task, slot.attempt))
    return found


def _side(trials: Trials, showing: list[tuple[int, int]]) -> Side:
    ids, counted = Side.of(trials.state)
    status = np.where(trials.state.status[0] == PASS, FAIL, trials.state.status[0]).astype(np.int8)
    for place in showing:
        status[place] = PASS
    return Side(ids, status[:, : counted.shape[1]])
