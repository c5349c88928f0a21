"""The widgets draw from the board: the feed, and a snapshot of its figures."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from passgrid.core.analysis.diagnosis.trials import Trials
from passgrid.core.analysis.recording import library
from passgrid.core.analysis.recording.feeds import Feed, Replay
from passgrid.core.analysis.stats.decisions import (
    baseline_side,
)
from passgrid.core.analysis.stats.figures import suite_rate
from passgrid.core.base.text import command_line, short_id, trial_label
from passgrid.core.records.events import Header, Slot
from passgrid.core.records.state import ERROR, FAIL, PASS, State
from passgrid.core.running.engine.controls import Controls
from passgrid.tui.lines import Line
from passgrid.tui.names import ShortNames, condition_letter
from passgrid.tui.snapshot import Snapshot

if TYPE_CHECKING:
    from passgrid.core.analysis.diagnosis.diagnoser import Diagnoser

BASELINE = -1  # The baseline takes this number where it stands among the conditions.
_FLASH_SECONDS = 1.5
_DROP_SECONDS = 2.5  # A condition stays lit this long once it is dropped.
_MODE_SECONDS = 0.008  # One frame may spend this long on finding failure modes.
# Snapshots are at least this far apart, and a larger grid adds to the wait at the rates below.
_SNAPSHOT_SECONDS = 0.3
_SLOTS_A_SECOND = 1.5e6
_CONDITIONS_A_SECOND = 500


class Board:
    """An app's widgets share one board, which the app refreshes each frame."""

    snapshot: Snapshot
    names: list[str]  # These are the tasks' ids, made safe to print.
    short_tasks: ShortNames
    short_conditions: ShortNames
    baseline: NDArray[np.int8] | None  # It has a row for each task, which is blank for a new one.
    baseline_rate: float | None
    trials: Trials

    def __init__(self, feed: Feed, controls: Controls | None, is_guest: bool = False) -> None:
        self.feed = feed
        self.controls = controls
        self.is_guest = is_guest  # A guest did not start the campaign, so leaving stops nothing.
        self.replay = feed if isinstance(feed, Replay) else None
        self.condition = feed.condition  # This condition is shown.
        self.marks_changes = True  # A task's change is starred if it is beyond chance.
        self.has_picked_a_condition = feed.condition != 0
        # This counts how often `modes` has run out of time. While this rises, widgets must ask
        # again.
        self.modes_put_off = 0
        self.opened: set[Slot] = set()  # The user has looked at these failures.
        self._mode_seconds_left = _MODE_SECONDS
        self._header: Header | None = None
        self._diagnoser: Diagnoser | None = None
        self._snapshot_version: object = None
        self._snapshot_due = 0.0
        self.refresh(force=True)

    @property
    def state(self) -> State:
        return self.feed.state

    @property
    def has_sides(self) -> bool:
        """Return whether there are several conditions, or a baseline, to set side by side."""
        return len(self.state.conditions) > 1 or self.baseline is not None

    def is_beyond_chance(self, condition: int, task: int) -> bool:
        return self.marks_changes and self.snapshot.is_beyond_chance(condition, task)

    @property
    def diagnoser(self) -> Diagnoser:
        if self._diagnoser is None:
            # The import is late, to keep the diagnosis out of the screen's start-up.
            from passgrid.core.analysis.diagnosis.diagnoser import Diagnoser

            self._diagnoser = Diagnoser(self.trials)
        return self._diagnoser

    @property
    def version(self) -> object:
        """Return a value that changes whenever the state or the shown condition does."""
        return (id(self.state), self.state.version, self.condition)

    @property
    def frame(self) -> int:
        """Return a counter for spinners and ages, which stops when the campaign's clock does."""
        return int(8 * self.feed.now / self._speed)

    @property
    def _speed(self) -> float:
        return self.replay.speed if self.replay else 1.0

    def refresh(self, force: bool = False) -> None:
        """Advance the feed, and retake a stale snapshot if that is due or `force` is set."""
        self.feed.advance()
        if self.state.header is not self._header:  # Another tool's results may gain tasks.
            self._read_header()
            force = True
        if not self.has_picked_a_condition and self.state.active_conditions[0] != self.condition:
            self.condition = self.state.active_conditions[0]  # The view leaves a dropped condition.
            force = True
        self.trials.state = self.state
        self._mode_seconds_left = _MODE_SECONDS
        is_due = force or self.feed.over or time.monotonic() >= self._snapshot_due
        if is_due and self._snapshot_is_stale():
            self._take_snapshot()

    def show_condition(self, condition: int) -> None:
        self.has_picked_a_condition = True
        if condition != self.condition:
            self.condition = condition
            self.refresh(force=True)

    def _read_header(self) -> None:
        state = self.state
        self._header = state.header
        self.names = [short_id(task.id, 120) or "(blank)" for task in state.tasks]
        self.short_tasks = ShortNames(self.names)
        self.short_conditions = ShortNames([short_id(name, 120) for name in state.conditions])
        self._read_baseline()
        self.trials = Trials(state, self.feed.recording.detail_at)
        self.condition = min(self.condition, len(state.conditions) - 1)
        self._diagnoser = None
        self._snapshot_version = None

    def _read_baseline(self) -> None:
        state = self.state
        self.baseline = self.baseline_rate = None
        if not state.header.baseline:
            return
        side = baseline_side(state)
        self.baseline = np.zeros((len(state.tasks), side.status.shape[1]), np.int8)
        for task_id, row in zip(side.ids, side.status, strict=True):
            if (task := state.find_task(task_id)) is not None:
                self.baseline[task] = row
        self.baseline_rate = suite_rate(self.baseline[: state.tasks_in_rate])

    def _snapshot_is_stale(self) -> bool:
        if self.version != self._snapshot_version:
            return True
        return abs(self.feed.now - self.snapshot.now) >= 1  # The forecast depends on the time.

    def _take_snapshot(self) -> None:
        self.snapshot = Snapshot(self.feed.trackers, self.condition, self.feed.now, self.baseline)
        self._snapshot_version = self.version
        wait = _SNAPSHOT_SECONDS + self.state.status.size / _SLOTS_A_SECOND
        wait += len(self.state.conditions) / _CONDITIONS_A_SECOND
        self._snapshot_due = time.monotonic() + wait

    def modes(self, slot: Slot) -> tuple[str, ...]:
        """Return a trial's failure modes, or only its recorded one if the frame is out of time."""
        if self.state.status_of(slot) != FAIL or self.trials.knows_modes(slot):
            return self.trials.modes(slot)
        if self._mode_seconds_left <= 0:
            self.modes_put_off += 1
            return (self.state.note(slot).mode,)
        began = time.perf_counter()
        modes = self.trials.modes(slot)
        self._mode_seconds_left -= time.perf_counter() - began
        return modes

    def flashes(self) -> dict[int, dict[int, bool]]:
        """Return the flips to light up, by task and attempt, with True early in the flash."""
        if self.feed.over:
            return {}
        flashes: dict[int, dict[int, bool]] = {}
        for flip in self.snapshot.recent_flips:
            age = (self.feed.now - flip.at) / self._speed
            if age > _FLASH_SECONDS:
                break
            flashes.setdefault(flip.task, {})[flip.attempt] = age < _FLASH_SECONDS / 2
        return flashes

    def just_dropped(self) -> set[int]:
        """Return the conditions to light up, since they were dropped a moment ago."""
        since = self.feed.now - _DROP_SECONDS * self._speed
        dropped = {} if self.feed.over else self.state.dropped
        return {condition for condition, event in dropped.items() if event.t > since}

    def label(self, slot: Slot) -> str:
        condition = self.state.conditions[slot.condition] if len(self.state.conditions) > 1 else ""
        return trial_label(self.names[slot.task], slot.attempt + 1, condition, limit=200)

    def short_label(self, slot: Slot, width: int) -> str:
        """Return a trial's name in about `width` cells. A condition may shrink to its letter."""
        ending = f" #{slot.attempt + 1}"
        if len(self.state.conditions) > 1:
            name = self.short_conditions.names[slot.condition]
            has_room = self.short_tasks.longest + len(f"{ending} in {name}") <= width
            ending += f" in {name if has_room else condition_letter(slot.condition)}"
        return self.short_tasks.at(slot.task, max(width - len(ending), 8)).rstrip() + ending

    def scope(self) -> Line:
        """Return the shown condition's name for a pane's heading, if there are several."""
        if len(self.state.conditions) == 1:
            return []
        line = [(f" {self.short_conditions.at(self.condition, 20).rstrip()}", "accent")]
        if self.condition in self.state.dropped:
            line.append((" (dropped)", "flaky"))
        return line

    def unopened(self) -> NDArray[np.bool_]:
        """Return which slots hold a failure that has been neither opened nor reviewed."""
        unopened: NDArray[np.bool_] = self.state.status == FAIL
        for slot in (*self.opened, *self.state.reviews):
            if slot.attempt < unopened.shape[2] and slot.task < unopened.shape[1]:
                unopened[slot] = False
        return unopened

    def counterpart(self, slot: Slot) -> Slot | None:
        """Return the task's finished trial that is most worth reading beside this one."""
        status = self.state.status[:, slot.task]
        own = self.state.status_of(slot)
        finished = np.argwhere((status >= PASS) & (status <= ERROR)).tolist()
        others = {Slot(condition, slot.task, attempt) for condition, attempt in finished} - {slot}

        def distance(other: Slot) -> tuple[bool, bool, int, Slot]:
            has_other_verdict = self.state.status_of(other) == (FAIL if own == PASS else PASS)
            in_other_condition = other.condition != slot.condition
            return (
                not has_other_verdict,
                in_other_condition,
                abs(other.attempt - slot.attempt),
                other,
            )

        return min(others, key=distance, default=None)

    def rerun_command(self, slot: Slot) -> str | None:
        """Return a shell command that reruns this trial, or None if there is no agent to run."""
        recording, own_slot = self.feed.source_of(slot)
        if recording.own_path is None or not recording.state.origin.has_own_trials:
            return None
        source = library.short_name(recording.own_path, anywhere=True)
        return command_line("passgrid", "rerun", source, *recording.state.options(own_slot))
