"""Read a campaign's trials on demand, to name their modes or to judge `--within-bounds`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from difflib import get_close_matches
from typing import NamedTuple

import numpy as np

from passgrid.core.analysis.diagnosis.bounds import Breach, Rules
from passgrid.core.analysis.diagnosis.modes import modes_of
from passgrid.core.analysis.diagnosis.trace import Trace
from passgrid.core.analysis.stats.gates import CUT_SHORT, Gate
from passgrid.core.base.text import count, one_line
from passgrid.core.records.events import Slot, TrialDetail
from passgrid.core.records.state import ERROR, FAIL, NO_DETAIL, PASS, State
from passgrid.core.records.steps import shows_the_agents_work

Reader = Callable[[int], TrialDetail | None]  # It reads the detail at an offset in the recording.
_GATE_NAME = "within_bounds"
_TYPO_LIKENESS = 0.88


class _ModesKey(NamedTuple):
    """The key has all that a failure's modes depend on."""

    offset: int
    note: int
    first_pass_offset: int


class Trials:
    """Trials are read on demand. Their cached modes stay valid if a replay replaces `state`."""

    def __init__(self, state: State, read: Reader, rules: Rules | None = None) -> None:
        self.state = state
        self.read = read
        self.rules = rules or Rules.of(state.settings)
        self._modes: dict[_ModesKey, tuple[str, ...]] = {}
        # A task's failures tend to be asked for together, so the last pass read is kept.
        self._pass_offset = NO_DETAIL
        self._pass_trace: Trace | None = None

    def detail(self, slot: Slot) -> TrialDetail | None:
        return self.read(self._offset(slot))

    def slots(self, code: int, condition: int) -> Iterator[Slot]:
        """Yield the slots of a condition whose status is `code`."""
        cells = np.argwhere(self.state.status[condition] == code).tolist()
        return (Slot(condition, task, attempt) for task, attempt in cells)

    def knows_modes(self, slot: Slot) -> bool:
        """Return whether `modes` can answer without reading the recording."""
        return self._modes_key(slot) in self._modes

    def modes(
        self, slot: Slot, already_read: tuple[TrialDetail | None, Trace] | None = None
    ) -> tuple[str, ...]:
        """Return a failing trial's modes, the most informative first. Other trials have none."""
        if self.state.status_of(slot) != FAIL:
            return ()
        key = self._modes_key(slot)
        if key in self._modes:
            return self._modes[key]
        if already_read is None:
            detail = self.read(key.offset)
            trace = Trace(detail)
        else:
            detail, trace = already_read
        if trace.steps and self._pass_offset != key.first_pass_offset:
            self._pass_trace = Trace(self.read(key.first_pass_offset))
            self._pass_offset = key.first_pass_offset
        modes = modes_of(self.state.note(slot), detail, trace, self._pass_trace, self.rules)
        self._modes[key] = modes
        return modes

    def _offset(self, slot: Slot) -> int:
        return int(self.state.slots["detail"][slot])

    def _modes_key(self, slot: Slot) -> _ModesKey:
        passed = self.state.status[slot.condition, slot.task] == PASS
        first_pass = int(passed.argmax())
        first_pass_offset = NO_DETAIL
        if passed[first_pass]:
            first_pass_offset = self._offset(Slot(slot.condition, slot.task, first_pass))
        note = int(self.state.slots["note"][slot])
        return _ModesKey(self._offset(slot), note, first_pass_offset)


def bounds_gate(trials: Trials) -> Gate:
    """Return the gate that one breach fails, in any condition and whatever that trial's outcome."""
    trials_with_steps = 0
    tools_called: set[str] = set()
    first_breaches: dict[Slot, Breach] = {}
    gaps: list[str] = []  # Each trial with a gap adds what was not seen of it.
    for slot in _finished_slots(trials):
        trace = Trace(trials.detail(slot))
        if shows_the_agents_work(trace.steps):
            trials_with_steps += 1
        if trace.why_incomplete:
            gaps.append(trace.why_incomplete)
        tools_called.update(call.tool for call in trace.calls)
        if breaches := trials.rules.breaches(trace):
            first_breaches[slot] = breaches[0]

    if first_breaches:
        return _failed_gate(trials.state, first_breaches)
    if gaps:
        unseen = f"{count(len(gaps), 'trial')} had steps that passgrid could not see"
        return Gate(_GATE_NAME, 0.0, "undecided", f"{unseen}: {one_line(gaps[0]).rstrip('.')}")
    if not trials_with_steps:
        return Gate(_GATE_NAME, 0.0, "undecided", "no trial has steps to hold to the bounds")
    reason = f"no bound was broken in {count(trials_with_steps, 'trial')} with steps"
    if not trials.state.is_complete:
        return Gate(_GATE_NAME, 0.0, "undecided", f"{reason}, but {CUT_SHORT}")
    for hint in _typo_hints(trials.rules.tools_named, tools_called):
        reason += f"; {hint}"
    return Gate(_GATE_NAME, 0.0, "pass", reason)


def _finished_slots(trials: Trials) -> Iterator[Slot]:
    for condition in range(len(trials.state.conditions)):
        for status in (PASS, FAIL, ERROR):
            slots = trials.slots(status, condition)
            yield from (slot for slot in slots if slot.task not in trials.state.quarantined)


def _failed_gate(state: State, breaches: dict[Slot, Breach]) -> Gate:
    task_ids = [state.tasks[slot.task].id for slot in breaches]
    first = next(iter(breaches))
    example = f"{state.label(first)} {breaches[first].what}"
    reason = f"{count(len(breaches), 'trial')} broke a bound; {example}"
    return Gate(_GATE_NAME, 0.0, "fail", reason, tasks=tuple(dict.fromkeys(task_ids)))


def _typo_hints(named: set[str], called: set[str]) -> Iterator[str]:
    """Yield a hint for each bound that may have held only because its tool's name is misspelt."""
    for name in sorted(named - called):
        if similar := get_close_matches(name, called - named, n=1, cutoff=_TYPO_LIKENESS):
            yield (
                f"check '{one_line(name)}', which was never called, as '{one_line(similar[0])}' was"
            )
