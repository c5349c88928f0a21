"""Hold trials back at the caps on cost, tokens and time, and under a provider's rate limit."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from passgrid.core.base.units import duration, money
from passgrid.core.records.events import Slot
from passgrid.core.records.state import FAIL, PASS, RUNNING, STALLED, UNFINISHED, State, slots_where
from passgrid.core.running.context.messages import Cause

# Trials in flight are refused together, and that is one signal, not many.
_ONE_SIGNAL_SECONDS = 2.0
_CALM_SECONDS = 2.0


class _Resource(NamedTuple):
    name: str  # It names an attribute of the state, a column of its slots, and the cap `max_NAME`.
    show: Callable[[float], str]
    how_to_measure: str


_RESOURCES = (
    _Resource("cost", money, "Have the agent report it, or give [prices]."),
    _Resource("tokens", "{:,.0f} tokens".format, "Have the agent report it."),
)


class _Account:
    """An account tracks what the trials have reported of one resource."""

    def __init__(self) -> None:
        self.dearest: float | None = None
        self._cut_off: dict[Slot, float] = {}  # Each trial had reported this much.
        self._reported_by_cut_off = 0.0

    def add(self, slot: Slot, used: float | None, was_cut_off: bool) -> None:
        if used is not None:
            self.dearest = max(self.dearest or 0.0, used)
        self._reported_by_cut_off -= self._cut_off.pop(slot, 0.0)
        if was_cut_off:
            self._cut_off[slot] = used or 0.0
            self._reported_by_cut_off += used or 0.0

    @property
    def unreported(self) -> float:
        return len(self._cut_off) * (self.dearest or 0.0) - self._reported_by_cut_off


class Budget:
    """A budget assumes that a trial whose spending is unknown costs as much as the dearest.

    That covers the trials in flight, and those that were cut off before they could report all.
    """

    def __init__(self, state: State) -> None:
        self._state = state
        self._accounts = {resource.name: _Account() for resource in _RESOURCES}
        if any(self._cap(resource.name) is not None for resource in _RESOURCES):
            for slot in slots_where(state.status > RUNNING):
                self.finished(slot)

    def finished(self, slot: Slot) -> str | None:
        """Take note of a trial. Return a message if it shows that a cap cannot be enforced."""
        for name, _, how_to_measure in _RESOURCES:
            if self._cap(name) is None:
                continue
            used = float(self._state.slots[name][slot])
            is_known = not np.isnan(used)
            was_cut_off = self._was_cut_off(slot, is_known)
            self._accounts[name].add(slot, used if is_known else None, was_cut_off)
            if not (is_known or was_cut_off) and self._state.status_of(slot) in (PASS, FAIL):
                problem = f"--max-{name} cannot be enforced: a trial's {name} went unreported."
                return f"{problem} {how_to_measure}"
        return None

    def stop_reason(self, in_flight: int) -> str | None:
        """Return why no trial may start now. With none in flight, that ends the campaign."""
        for name, show, _ in _RESOURCES:
            cap = self._cap(name)
            if cap is None:
                continue
            account = self._accounts[name]
            by_the_user = getattr(self._state.user_usage, name) or 0
            used = (getattr(self._state, name) or 0) + by_the_user
            # Until one trial's price is known, they run one at a time.
            price_awaited = account.dearest is None and in_flight > 0
            a_trial = (account.dearest or 0) + by_the_user / max(self._state.settled, 1)
            to_come = (in_flight + 1) * self._runs_per_trial() * a_trial
            if price_awaited or used + account.unreported + to_come > cap * (1 + 1e-6):
                spent = f"{show(used)} used"
                if account.unreported > cap * 1e-6:
                    spent += f", and up to {show(account.unreported)} by trials that were cut off"
                return (
                    f"Another trial could pass the budget of {show(cap)}; {spent}. "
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

    def _was_cut_off(self, slot: Slot, has_reported: bool) -> bool:
        """Return whether the trial may have spent more than it had the chance to report."""
        status = self._state.status_of(slot)
        note = self._state.note(slot)
        if status == FAIL:
            return note.was_ended_for_it or (note.agent_broke_off and not has_reported)
        return status == UNFINISHED or status >= STALLED or note.mode == Cause.PROCESS

    def _runs_per_trial(self) -> int:
        """Count the trial, its reflection and its second grading, which may each cost as much."""
        return 1 + sum(bool(self._state.settings.get(key)) for key in ("reflect", "regrade"))


class Throttle:
    """A throttle halves the concurrency when a provider refuses, and wins it back in steps."""

    def __init__(self, wanted: int) -> None:
        self.wanted = wanted
        self.jobs = wanted
        self._lowered_at = -math.inf
        self._calm_since = -math.inf

    def refused(self, now: float, running: int) -> None:
        self._calm_since = now
        last_cut_has_taken_effect = running <= self.jobs
        if now - self._lowered_at >= _ONE_SIGNAL_SECONDS and last_cut_has_taken_effect:
            self.jobs = max(running // 2, 1)
            self._lowered_at = now

    def recover(self, now: float) -> None:
        if self.jobs < self.wanted and now - self._calm_since >= _CALM_SECONDS:
            step = max(self.jobs // 4, 1)
            self.jobs = min(self.jobs + step, self.wanted)
            self._calm_since = now
