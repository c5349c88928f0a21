"""What the widgets draw from: the feed, and a snapshot of its figures that is retaken at times."""

from __future__ import annotations

import time
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from rich.cells import cell_len

from passgrid.core.base.text import command_line, short_id
from passgrid.core.reading.diagnosis.trials import Trials
from passgrid.core.reading.recording import library
from passgrid.core.reading.recording.feeds import Feed, Replay
from passgrid.core.reading.stats.decisions import Versus, all_gates, comparisons
from passgrid.core.reading.stats.figures import Moment, Tracker
from passgrid.core.reading.stats.flips import find_flips
from passgrid.core.reading.stats.forecast import Forecast, Remaining, forecast, remaining
from passgrid.core.reading.stats.gates import Gate
from passgrid.core.reading.stats.tasks import TaskCounts
from passgrid.core.running.runner.controls import Controls
from passgrid.core.vocabulary.events import Header, Slot
from passgrid.core.vocabulary.state import FAIL, State

if TYPE_CHECKING:
    from passgrid.core.reading.diagnosis.diagnoser import Diagnoser

_FLASH_SECONDS = 1.5
_MOST_FLASHES = 300
_MODE_SECONDS = 0.008  # What one frame may spend on reading steps to find failure modes.
# The wait between snapshots: the shortest, and the size of grid that adds a second to it.
_SNAPSHOT_SECONDS = 0.3
_SLOTS_A_SECOND = 1.5e6


class Flip(NamedTuple):
    task: int
    attempt: int
    previous: int  # The attempt that had the other verdict.
    at: float  # When both had finished.


class Snapshot:
    """The figures that take a pass over the whole grid."""

    def __init__(self, tracker: Tracker, now: float) -> None:
        self.now = now
        self.tracker = tracker
        self._state = tracker.state
        self.figures = tracker.figures()
        status = self._state.status[tracker.condition]
        self.counts = TaskCounts.of(status)
        self.errors = int(self.counts.errors.sum())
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
        newest = newest[np.lexsort((newest, -times[newest]))]  # By time, and ties by task.
        tasks = self.flips.task[newest].tolist()
        attempts = self.flips.attempt[newest].tolist()
        previous = self.flips.previous[newest].tolist()
        return list(map(Flip, tasks, attempts, previous, times[newest].tolist()))

    @cached_property
    def recent_flips(self) -> list[Flip]:
        return self.newest_flips(_MOST_FLASHES)

    @cached_property
    def history(self) -> list[Moment]:
        return self.tracker.history()

    @cached_property
    def forecast(self) -> Forecast:
        return forecast(self.tracker)

    @cached_property
    def remaining(self) -> Remaining:
        return remaining(self._state, self.forecast.rounds, self.now, self.forecast.within_reach)

    @cached_property
    def waiting_for(self) -> Slot | None:
        return self.tracker.waiting_for()

    @cached_property
    def gates(self) -> list[Gate]:
        """The gates, which are shown only with the first condition."""
        if self.tracker.condition != 0:
            return []
        return all_gates(self._state.rule, self._state, self.figures, self.comparisons)

    @cached_property
    def comparisons(self) -> list[Versus]:
        return comparisons(self._state)


class Board:
    """One for each app, shared by all of its widgets. The app refreshes it each frame."""

    snapshot: Snapshot
    names: list[str]  # Each task's id, safe to print.
    longest_name: int
    trials: Trials

    def __init__(self, feed: Feed, controls: Controls | None, is_guest: bool = False) -> None:
        self.feed = feed
        self.controls = controls
        self.is_guest = is_guest  # It did not start the campaign, so leaving stops nothing.
        self.replay = feed if isinstance(feed, Replay) else None
        self.condition = feed.condition  # The one that is shown.
        # How often `modes` has run out of time. While this rises, widgets must ask again.
        self.modes_put_off = 0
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
    def diagnoser(self) -> Diagnoser:
        if self._diagnoser is None:
            # Imported late, to keep it out of the screen's start-up.
            from passgrid.core.reading.diagnosis.diagnoser import Diagnoser

            self._diagnoser = Diagnoser(self.trials)
        return self._diagnoser

    @property
    def version(self) -> object:
        """A value that changes whenever the state or the shown condition does."""
        return (id(self.state), self.state.version, self.condition)

    @property
    def frame(self) -> int:
        """A counter for spinners and ages. It stands still when the campaign's clock does."""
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
        self.snapshot = Snapshot(self.feed.trackers[self.condition], self.feed.now)
        self._snapshot_version = self.version
        wait = _SNAPSHOT_SECONDS + self.state.status.size / _SLOTS_A_SECOND
        self._snapshot_due = time.monotonic() + wait

    def modes(self, slot: Slot) -> tuple[str, ...]:
        """A trial's failure modes, or only its recorded one if this frame has no time left."""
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
        """The flips to light up, by task and attempt. True in the first half of the flash."""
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
        return f"{self.names[slot.task]} #{slot.attempt + 1}"

    def rerun_command(self, slot: Slot) -> str | None:
        """A shell command that runs this trial again, or None if there is no agent to run."""
        path = self.feed.recording.source_path
        if path is None or not self.state.origin.has_own_trials:
            return None
        task, attempt, condition = self.state.names(slot)
        source = library.short_name(path, anywhere=True)
        words = ["passgrid", "rerun", source, f"--task={task}", f"--attempt={attempt}"]
        if len(self.state.conditions) > 1:
            words.append(f"--condition={condition}")
        return command_line(*words)
