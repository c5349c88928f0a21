"""Signs that further trials would only waste money."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from passgrid.core.running.trial.verdict import Verdict, no_verdict
from passgrid.core.vocabulary.events import Outcome, Slot
from passgrid.core.vocabulary.state import FAIL, PASS, State

ERROR_STREAK = 20
OPENING_TRIALS = 10


class Halt(NamedTuple):
    message: str
    # Fails that say nothing about the agent after all, and become errors.
    void: tuple[Slot, ...] = ()


def has_verdicts(state: State) -> bool:
    return bool(np.isin(state.status, (PASS, FAIL)).any())


def broken_set_up(crash: str) -> Verdict:
    return no_verdict("set-up", f"broken set-up: {crash}", retryable=False)


class Halts:
    def __init__(self, has_verdicts: bool) -> None:
        self.set_up_crash = ""  # The crash that shows a broken set-up, once that is clear.
        self._error_streak = 0
        self._may_be_broken = not has_verdicts
        # The first trials by dispatch. Crashes finish first, so finishing order would mislead.
        self._opening: list[Slot] = []
        self._crashes: dict[Slot, str] = {}

    def dispatched(self, slot: Slot) -> None:
        if len(self._opening) < OPENING_TRIALS:
            self._opening.append(slot)

    def finished(self, slot: Slot, verdict: Verdict) -> Halt | None:
        if verdict.outcome is Outcome.ERROR:
            self._error_streak += 1
        else:
            self._error_streak = 0
        if self._error_streak >= ERROR_STREAK:
            last = verdict.reason.partition("\n")[0]
            return Halt(f"{ERROR_STREAK} trials in a row ended in an error. The last: {last}")
        if self._may_be_broken:
            return self._check_set_up(slot, verdict)
        return None

    def _check_set_up(self, slot: Slot, verdict: Verdict) -> Halt | None:
        """The set-up is broken if the opening trials all crash alike, on more than one task."""
        if verdict.outcome is Outcome.PASS or (slot in self._opening and not verdict.crash):
            self._may_be_broken = False
            return None
        self._crashes[slot] = verdict.crash
        opening_crashes = [self._crashes[each] for each in self._opening if each in self._crashes]
        if len(opening_crashes) < OPENING_TRIALS:
            return None
        self._may_be_broken = False
        tasks = {each.task for each in self._opening}
        if len(set(opening_crashes)) > 1 or len(tasks) == 1:
            return None
        self.set_up_crash = opening_crashes[0]
        return Halt(
            f"The first {OPENING_TRIALS} trials all crashed the same way, so the set-up looks "
            f"broken: {self.set_up_crash}. If the agent really fails like that, use --keep-going.",
            void=tuple(each for each, crash in self._crashes.items() if crash == self.set_up_crash),
        )
