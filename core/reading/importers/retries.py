"""Recognising a history in which only failures were run again, though its files do not say so.

Such attempts are no fair sample, since a task's luck decides how many it gets. First attempts are.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from passgrid.core.base.units import percent
from passgrid.core.reading.importers.base import EMPTY_CELL
from passgrid.core.reading.stats.fisher import fisher_exact
from passgrid.core.vocabulary.events import Case, Outcome

# The pattern must be this unlikely among fair attempts, whose number owes nothing to outcomes.
_CHANCE_IF_PURE = 0.05
_CHANCE_WITH_EXCEPTIONS = 0.001


class Retries(NamedTuple):
    are_certain: bool
    first_rate: float

    @property
    def doubt(self) -> str:
        return (
            "Tasks that failed at first have more attempts than the others. If those are retries, "
            f"the rate is biased: first attempts alone give {percent(self.first_rate)}."
        )


def find_retries(rows: Iterable[Sequence[Case]]) -> Retries | None:
    """Look at each task's attempts, in order. Return None if they look like fair repeats."""
    histories = [_outcomes(row) for row in rows]
    passed = [history for history in histories if history[:1] == [Outcome.PASS]]
    failed = [history for history in histories if history[:1] == [Outcome.FAIL]]
    passes_rerun = sum(len(history) > 1 for history in passed)
    fails_rerun = sum(len(history) > 1 for history in failed)
    if not fails_rerun or len({len(history) for history in passed + failed}) == 1:
        return None
    first_rate = len(passed) / (len(passed) + len(failed))
    # This is the chance that tasks picked blindly for a rerun hold so many that failed.
    chance = fisher_exact(
        fails_rerun, len(failed) - fails_rerun, passes_rerun, len(passed) - passes_rerun
    )
    if passes_rerun:
        return Retries(False, first_rate) if chance <= _CHANCE_WITH_EXCEPTIONS else None
    if min(chance, _chance_of_ending_at_a_pass(failed)) <= _CHANCE_IF_PURE:
        return Retries(True, first_rate)
    if passed and fails_rerun == len(failed):
        return Retries(False, first_rate)
    return None


def _outcomes(row: Sequence[Case]) -> list[Outcome]:
    """Return the outcomes of the attempts that were made. A wide table leaves the others empty."""
    return [
        case.outcome
        for case in row
        if case.outcome is not Outcome.SKIPPED and case.reason != EMPTY_CELL
    ]


def _chance_of_ending_at_a_pass(histories: list[list[Outcome]]) -> float:
    """Return the chance that each task's only pass comes last, or 1 if some pass does not."""
    chance = 1.0
    for history in histories:
        if Outcome.PASS in history[:-1]:
            return 1.0
        if history[-1] is Outcome.PASS:
            chance /= len(history)
    return chance
