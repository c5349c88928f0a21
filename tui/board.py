"""The widgets draw from the board: the feed, and a snapshot of its figures."""

from __future__ import annotations

import time
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray
from rich.cells import cell_len

from passgrid.core.analysis.diagnosis.trials import Trials
from passgrid.core.analysis.recording import library
from passgrid.core.analysis.recording.feeds import Feed, Replay
from passgrid.core.analysis.stats.decisions import ReferenceComparison, all_gates, comparisons
from passgrid.core.analysis.stats.figures import Figures, Moment, Tracker
from passgrid.core.analysis.stats.forecast import Forecast, Remaining, forecast, remaining
from passgrid.core.analysis.stats.gates import Gate
from passgrid.core.analysis.stats.intervals import Floats
from passgrid.core.analysis.stats.tasks import TaskCounts, find_flips
from passgrid.core.base.text import command_line, short_id, trial_label
from passgrid.core.records.events import DEFAULT_CONDITION, Header, Slot
from passgrid.core.records.state import ERROR, FAIL, PASS, State
from passgrid.core.running.engine.controls import Controls
from passgrid.tui.lines import Line

if TYPE_CHECKING:
    from passgrid.core.analysis.diagnosis.diagnoser import Diagnoser

_FLASH_SECONDS = 1.5
_MOST_FLASHES = 300
_MODE_SECONDS = 0.008  # One frame may spend this long on finding failure modes.
# Snapshots are at least this far apart, and a larger grid adds to the wait at the rate below.
_SNAPSHOT_SECONDS = 0.3
_SLOTS_A_SECOND = 1.5e6


class Flip(NamedTuple):
    task: int
    attempt: int
    previous: int  # This attempt had the other verdict.
    at: float  # Both attempts had finished at this time.


class Snapshot:
    """A snapshot holds the figures that take a pass over the whole grid."""

    def __init__(self, trackers: list[Tracker], condition: int, now: float) -> None:
        self.now = now
        self.tracker = tracker = trackers[condition]
        self._trackers = trackers
        self._state = tracker.state
        self.figures = tracker.figures()
        status = self._state.status[tracker.condition]
        self.counts = TaskCounts.of(status)
        self.counts_by_condition = [
            self.counts if condition == tracker.condition else TaskCounts.of(each)
            for condition, each in enumerate(self._state.status)
        ]
        self.errors = sum(int(counts.errors.sum()) for counts in self.counts_by_condition)
        self.finished = self._state.settled
        self.flips = find_flips(status)
        finished_at = self._state.slots["finished_at"][tracker.condition]
        self.flip_times = np.maximum(
            finished_at[self.flips.task, self.flips.attempt],
            finished_at[self.flips.task, self.flips.previous],
        )

    def newest_flips(self, most: int) -> list[Flip]:
        times = self.flip_times
        newest = np.arange(len(times))
        if most < len(times):
            newest = np.argpartition(-times, most)[:most]
        newest = newest[np.lexsort((newest, -times[newest]))]  # Ties in time go by task.
        tasks = self.flips.task[newest].tolist()
        attempts = self.flips.attempt[newest].tolist()
        previous = self.flips.previous[newest].tolist()
        return list(map(Flip, tasks, attempts, previous, times[newest].tolist()))

    @cached_property
    def recent_flips(self) -> list[Flip]:
        return self.newest_flips(_MOST_FLASHES)

    @cached_property
    def changes(self) -> Floats:
        """Return each task's rate in the shown (or second) condition less that in the first."""
        counts = self.counts_by_condition
        compared = counts[min(self.tracker.condition or 1, len(counts) - 1)]
        return np.nan_to_num(compared.rates - counts[0].rates)

    @cached_property
    def reviewed(self) -> dict[tuple[int, int], dict[int, bool]]:
        """Map (condition, task) to its reviewed attempts, with True for an overruled one."""
        reviewed: dict[tuple[int, int], dict[int, bool]] = {}
        for (condition, task, attempt), review in self._state.reviews.items():
            if review.notes or review.graded:
                reviewed.setdefault((condition, task), {})[attempt] = review.graded is not None
        return reviewed

    @cached_property
    def as_graded(self) -> Figures | None:
        """Return the figures without reviewers' verdicts, if this condition has any."""
        condition = self.tracker.condition
        if not any(slot.condition == condition for slot in self._state.overruled):
            return None
        return Tracker(self._state.as_graded(), condition).figures()

    @cached_property
    def history(self) -> list[Moment]:
        return self.tracker.history()

    @cached_property
    def forecast(self) -> Forecast:
        return forecast(self._trackers[0])

    @cached_property
    def remaining(self) -> Remaining:
        return remaining(self._state, self.forecast.extent, self.now, self.forecast.within_reach)

    @cached_property
    def waiting_for(self) -> Slot | None:
        return self.tracker.waiting_for()

    @cached_property
    def gates(self) -> list[Gate]:
        return all_gates(
            self._state, lambda index: self._trackers[index].figures(), self.comparisons
        )

    @cached_property
    def comparisons(self) -> list[ReferenceComparison]:
        return comparisons(self._state)


class Board:
    """An app's widgets share one board, which the app refreshes each frame."""

    snapshot: Snapshot
    names: list[str]  # These are the tasks' ids, made safe to print.
    longest_name: int
    trials: Trials

    def __init__(self, feed: Feed, controls: Controls | None, is_guest: bool = False) -> None:
        self.feed = feed
        self.controls = controls
        self.is_guest = is_guest  # A guest did not start the campaign, so leaving stops nothing.
        self.replay = feed if isinstance(feed, Replay) else None
        self.condition = feed.condition  # This condition is shown.
        # This counts how often `modes` ran has run out of time. While this rises, widgets must ask
        # again.
        self.modes_put_off = 0
        self.opened: set[Slot] = set()  # The user has looked at these failures.
        self._mode_seconds_left = _MODE_SECONDS
        self._beyond_chance: dict[int, tuple[object, set[str]]] = {}
        self._header: Header | None = None
        self._diagnoser: Diagnoser | None = None
        self._snapshot_version: object = None
        self._snapshot_due = 0.0
        self.refresh(force=True)

    @property
    def state(self) -> State:
        return self.feed.state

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
        self.trials.state = self.state
        self._mode_seconds_left = _MODE_SECONDS
        is_due = force or self.feed.over or time.monotonic() >= self._snapshot_due
        if is_due and self._snapshot_is_stale():
            self._take_snapshot()

    def show_condition(self, condition: int) -> None:
        if condition != self.condition:
            self.condition = condition
            self.refresh(force=True)

    def _read_header(self) -> None:
        state = self.state
        self._header = state.header
        self.names = [short_id(task.id, 120) or "(blank)" for task in state.tasks]
        self.longest_name = max(map(cell_len, self.names), default=0)
        self.trials = Trials(state, self.feed.recording.detail_at)
        self.condition = min(self.condition, len(state.conditions) - 1)
        self._diagnoser = None
        self._snapshot_version = None

    def _snapshot_is_stale(self) -> bool:
        if self.version != self._snapshot_version:
            return True
        return abs(self.feed.now - self.snapshot.now) >= 1  # The forecast depends on the time.

    def _take_snapshot(self) -> None:
        self.snapshot = Snapshot(self.feed.trackers, self.condition, self.feed.now)
        self._snapshot_version = self.version
        wait = _SNAPSHOT_SECONDS + self.state.status.size / _SLOTS_A_SECOND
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

    def label(self, slot: Slot) -> str:
        condition = self.state.conditions[slot.condition] if len(self.state.conditions) > 1 else ""
        return trial_label(self.names[slot.task], slot.attempt + 1, condition, limit=200)

    def scope(self) -> Line:
        """Return the shown condition's name for a pane's heading, if there are several."""
        if len(self.state.conditions) == 1:
            return []
        return [(f" {short_id(self.state.conditions[self.condition], 20)}", "accent")]

    def beyond_chance(self, condition: int) -> set[str]:
        """Return the ids of the tasks that differ from the first condition by more than chance."""
        state = self.state
        moment = state.prefix(0).rounds, state.prefix(condition).rounds, state.revision
        known_at, ids = self._beyond_chance.get(condition, (None, set()))
        if known_at != moment:
            ids = set()
            for versus in comparisons(state):
                if versus.condition == condition:
                    ids = set(versus.comparison.beyond_chance)
            self._beyond_chance[condition] = moment, ids
        return ids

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
        task, attempt, condition = recording.state.names(own_slot)
        source = library.short_name(recording.own_path, anywhere=True)
        words = ["passgrid", "rerun", source, f"--task={task}", f"--attempt={attempt}"]
        if condition != DEFAULT_CONDITION:
            words.append(f"--condition={condition}")
        return command_line(*words)
