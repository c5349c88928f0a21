"""Caps on cost, tokens and time that count the trials still in flight."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from passgrid.core.base.units import duration, money
from passgrid.core.vocabulary.events import Slot
from passgrid.core.vocabulary.state import FAIL, PASS, State


class _Resource(NamedTuple):
    name: str  # The state has its total and each slot's share under this, and the rule `max_` too.
    show: Callable[[float], str]
    how_to_measure: str


_RESOURCES = (
    _Resource("cost", money, "Have the agent report it, or give [prices]."),
    _Resource("tokens", "{:,.0f} tokens".format, "Have the agent report it."),
)
_UNKNOWN = -1.0


class Budget:
    def __init__(self, state: State) -> None:
        self._state = state
        # A trial in flight is assumed to use as much as the dearest so far.
        self._dearest = {
            resource.name: float(np.nanmax(state.slots[resource.name], initial=_UNKNOWN))
            for resource in _RESOURCES
        }

    def finished(self, slot: Slot) -> str | None:
        """Take note of a trial. Return a message if it shows that a cap cannot be enforced."""
        for name, _, how_to_measure in _RESOURCES:
            if self._cap(name) is None:
                continue
            used = float(self._state.slots[name][slot])
            if not np.isnan(used):
                self._dearest[name] = max(self._dearest[name], used)
            elif self._ran_to_its_end(slot):
                problem = f"--max-{name} cannot be enforced: a trial's {name} went unreported."
                return f"{problem} {how_to_measure}"
        return None

    def in_the_way(self, in_flight: int) -> str | None:
        """Why another trial may not start now. With none in flight, that ends the campaign."""
        for name, show, _ in _RESOURCES:
            cap = self._cap(name)
            if cap is None:
                continue
            by_the_user = getattr(self._state.user_usage, name) or 0
            used = (getattr(self._state, name) or 0) + by_the_user
            dearest = self._dearest[name]
            # Until one trial's price is known, they run one at a time.
            price_awaited = dearest == _UNKNOWN and in_flight > 0
            a_trial = max(dearest, 0) + by_the_user / max(self._state.settled, 1)
            at_most = used + (in_flight + 1) * self._looks_at_each_trial() * a_trial
            if price_awaited or at_most > cap * (1 + 1e-6):
                return (
                    f"Another trial could pass the budget of {show(cap)}; {show(used)} used. "
                    f"Resume with a larger --max-{name}."
                )
        return None

    def out_of_time(self, now: float) -> str | None:
        limit = self._state.rule.max_time
        if limit is None or now < limit:
            return None
        return f"The budget of {duration(limit)} is used up. Resume with a larger --max-time."

    def _cap(self, name: str) -> float | None:
        cap: float | None = getattr(self._state.rule, f"max_{name}")
        return cap

    def _ran_to_its_end(self, slot: Slot) -> bool:
        """Whether the trial had the chance to report what it used."""
        status = self._state.status_of(slot)
        if status == FAIL:
            note = self._state.note(slot)
            return not (note.was_ended_for_it or note.agent_broke_off)
        return status == PASS

    def _looks_at_each_trial(self) -> int:
        """A reflection or a second grading may each cost as much as the trial did."""
        second_looks = [key for key in ("reflect", "regrade") if self._state.settings.get(key)]
        return 1 + len(second_looks)
