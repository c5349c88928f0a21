"""Signs that further trials would only waste money."""

from __future__ import annotations

from typing import NamedTuple

from passgrid.core.running.trial.log import Verdict
from passgrid.core.vocabulary.events import Outcome, Slot

ERROR_STREAK = 20
OPENING_TRIALS = 10


class Halt(NamedTuple):
    message: str
    # Fails that say nothing about the agent after all, and become errors.
    void: tuple[Slot, ...] = ()
    crash: str = ""  # What those fails have in common.


class Halts:
    def __init__(self, has_verdicts: bool) -> None:
        self._streak = 0
        # The first trials by dispatch. Crashes finish first, so finishing order would mislead.
        self._opening: list[Slot] = []
        self._crashes: dict[Slot, str] | None = None if has_verdicts else {}

    def dispatched(self, slot: Slot) -> None:
        if len(self._opening) < OPENING_TRIALS:
            self._opening.append(slot)

    def finished(self, slot: Slot, verdict: Verdict) -> Halt | None:
        self._streak = self._streak + 1 if verdict.outcome is Outcome.ERROR else 0
        if self._streak >= ERROR_STREAK:
            last = verdict.reason.partition("\n")[0]
            return Halt(f"{ERROR_STREAK} trials in a row ended in an error. The last: {last}")
        return self._broken_set_up(slot, verdict)

    def _broken_set_up(self, slot: Slot, verdict: Verdict) -> Halt | None:
        if (crashes := self._crashes) is None:
            return None
        if verdict.outcome is Outcome.PASS or (slot in self._opening and not verdict.crash):
            self._crashes = None
            return None
        crashes[slot] = verdict.crash
        if len(self._opening) < OPENING_TRIALS or not all(s in crashes for s in self._opening):
            return None
        self._crashes = None
        lines = {crashes[early] for early in self._opening}
        if len(lines) > 1 or len({early.task for early in self._opening}) == 1:
            return None
        line = lines.pop()
        return Halt(
            f"The first {OPENING_TRIALS} trials all crashed the same way, so the set-up looks "
            f"broken: {line}. If the agent really fails like that, use --keep-going.",
            tuple(crashed for crashed, ending in crashes.items() if ending == line),
            line,
        )
