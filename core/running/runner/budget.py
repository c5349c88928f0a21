"""Caps on cost, tokens and time that count the trials still in flight."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from passgrid.core.base.units import duration, money
from passgrid.core.vocabulary.events import Slot
from passgrid.core.vocabulary.state import FAIL, PASS, State


class _Cap(NamedTuple):
    name: str  # Of the rule's field, less `max_`; and of the state's total and a slot's.
    show: Callable[[float], str]


_CAPS = (_Cap("cost", money), _Cap("tokens", "{:,.0f} tokens".format))


class Budget:
    def __init__(self, state: State) -> None:
        self._state = state
        # A trial in flight is assumed to cost as much as the dearest so far.
        self._dearest = {
            cap.name: float(np.nanmax(state.slots[cap.name], initial=-1)) for cap in _CAPS
        }

    def finished(self, slot: Slot) -> str | None:
        """Take note of a trial, and say so if it shows that a cap cannot be enforced."""
        state = self._state
        for name, _ in _CAPS:
            if getattr(state.rule, f"max_{name}") is None:
                continue
            if not np.isnan(spent := state.slots[name][slot]):
                self._dearest[name] = max(self._dearest[name], float(spent))
            elif state.status_of(slot) == PASS or (
                state.status_of(slot) == FAIL and state.note(slot).mode not in ("crash", "timeout")
            ):
                remedy = "Have the agent report it" + (
                    ", or give [prices]" if name == "cost" else ""
                )
                return (
                    f"--max-{name} cannot be enforced: a trial's {name} went unreported. {remedy}."
                )
        return None

    def in_the_way(self, in_flight: int) -> str | None:
        """Why another trial may not start now. With none in flight, that ends the campaign."""
        state = self._state
        for name, show in _CAPS:
            if (cap := getattr(state.rule, f"max_{name}")) is None:
                continue
            spent, dearest = getattr(state, name) or 0, self._dearest[name]
            # Until one trial's price is known, they run one at a time.
            price_awaited = dearest < 0 and in_flight
            # A second look at a trial may cost as much again.
            looks = 1 + sum(bool(state.settings.get(key)) for key in ("reflect", "regrade"))
            at_most = spent + (in_flight + 1) * looks * max(dearest, 0)
            if price_awaited or at_most > cap * (1 + 1e-6):
                return (
                    f"Another trial could pass the budget of {show(cap)}; {show(spent)} used. "
                    f"Resume with a larger --max-{name}."
                )
        return None

    def out_of_time(self, now: float) -> str | None:
        limit = self._state.rule.max_time
        if limit is None or now < limit:
            return None
        return f"The budget of {duration(limit)} is used up. Resume with a larger --max-time."
