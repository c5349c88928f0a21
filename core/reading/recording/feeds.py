"""A campaign as a viewer meets it: followed while it is written, or played back."""

from __future__ import annotations

import time
from array import array
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from passgrid.core.reading.recording.reader import Position, Recording
from passgrid.core.reading.stats.figures import Tracker
from passgrid.core.reading.stats.flips import find_flips
from passgrid.core.vocabulary.events import Slot, TrialDetail, TrialFinished
from passgrid.core.vocabulary.state import State

_LONGEST_GAP_SECONDS = 2.0
_SECONDS_A_RUN = 0.02
_USUAL_LENGTH_SECONDS = 90
_CHECKPOINT_EVENTS = 4_000
_CHECKPOINT_BYTES = 200 * 2**20
SPEEDS = (0.25, 0.5, 1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024)


class Feed:
    """What every view reads. It holds the campaign as it was known at `now`."""

    def __init__(self, recording: Recording) -> None:
        self.now = 0.0
        self._use(recording)

    def _use(self, recording: Recording) -> None:
        self.recording = recording
        self.trackers = [Tracker(self.state, index) for index in range(len(self.state.conditions))]

    @property
    def state(self) -> State:
        return self.recording.state

    @property
    def over(self) -> bool:
        """Whether nothing more will arrive by itself."""
        return True

    def advance(self) -> None:
        """Bring the state up to the present."""

    def show(self, recording: Recording, close: bool) -> None:
        """Swap in a newer derivation of the same source."""
        if close:
            self.recording.close()
        recording.catch_up()
        self.now = max(self.now, recording.state.clock)
        self._use(recording)

    def detail(self, slot: Slot) -> TrialDetail | None:
        return None if slot in self.state.running else self.recording.detail(slot)


class Follow(Feed):
    """The growing end of a recording. So a verdict is on disk before any view shows it."""

    def __init__(
        self, recording: Recording, peek: Callable[[Slot], TrialDetail | None] = lambda slot: None
    ) -> None:
        super().__init__(recording)
        self.has_writer = True
        self._peek = peek
        self._heard_at = time.monotonic()
        self.advance()
        if not self.over and self.recording is recording:
            self._heard_at -= max(time.time() - recording.path.stat().st_mtime, 0)
            self.advance()

    @property
    def over(self) -> bool:
        return self.state.stop is not None or not self.has_writer

    @property
    def writer_died(self) -> bool:
        return not self.has_writer and self.state.stop is None and not self.state.origin.is_import

    def advance(self) -> None:
        before = self.recording.position
        self.has_writer = self.recording.catch_up()
        if self.recording.position != before:
            self._heard_at = time.monotonic()
        quiet = 0.0 if self.over else time.monotonic() - self._heard_at
        self.now = max(self.state.clock + quiet, 0.0 if self.over else self.now)

    def detail(self, slot: Slot) -> TrialDetail | None:
        return self._peek(slot) if slot in self.state.running else super().detail(slot)


class _Checkpoint(NamedTuple):
    folded: int
    position: Position
    state: State
    trackers: list[Tracker]


class Replay(Feed):
    """A recording played back. Its own clock, `at`, has the idle gaps shortened."""

    def __init__(
        self,
        recording: Recording,
        speed: float | None = None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        super().__init__(recording)
        self.folded = 0
        self._checkpoints: list[_Checkpoint] = []
        self._index()
        self.length, self.duration = float(self._shown_at[-1]), float(self._times[-1])
        fitting = (each for each in SPEEDS[2:] if self.length / each <= _USUAL_LENGTH_SECONDS)
        self.speed = speed or next(fitting, SPEEDS[-1])
        self.playing = True
        self.at = 0.0
        self._clock, self._ticked = clock, clock()
        self._go(0)

    @property
    def over(self) -> bool:
        return self.folded == len(self._times) - 1

    @property
    def flip_marks(self) -> list[float]:
        return self._shown_at[self._flips].tolist()  # type: ignore[no-any-return]

    def advance(self) -> None:
        before, self._ticked = self._ticked, self._clock()
        if self.playing:
            self.seek(self.at + (self._ticked - before) * self.speed)
            self.playing = not self.over

    def toggle(self) -> None:
        if self.over:
            self.seek(0.0)
        self.playing = not self.playing
        self._ticked = self._clock()

    def change_speed(self, faster: bool) -> None:
        beyond = [each for each in SPEEDS if each != self.speed and (each > self.speed) == faster]
        self.speed = (min if faster else max)(beyond, default=self.speed)

    def seek(self, at: float) -> None:
        at = min(max(at, 0.0), self.length)
        self._go(int(np.searchsorted(self._shown_at, at, side="right")) - 1)
        self.at, self.now = at, float(np.interp(at, self._shown_at, self._times))

    def step(self, forward: bool) -> Slot | None:
        """Pause at the next or the previous result, and return its slot."""
        return self._jump(self._results, forward)

    def jump_to_flip(self, forward: bool) -> Slot | None:
        return self._jump(self._flips, forward)

    def detail(self, slot: Slot) -> TrialDetail | None:
        """Of a running trial, only the steps that it had taken by now."""
        if (running := self.state.running.get(slot)) is None:
            return super().detail(slot)
        later = (self._results > self.folded) & (self._result_slots == slot).all(axis=1)
        found = self.recording.detail_at(int(self._details[later][0])) if later.any() else None
        if found is None:
            return None
        age = self.now - running.since
        taken = [step for step in found.steps if step.at is not None and step.at <= age]
        return replace(TrialDetail(*self.state.names(slot)), steps=taken)

    def _jump(self, marks: np.ndarray, forward: bool) -> Slot | None:
        self.playing = False
        ahead = marks[marks > self.folded] if forward else marks[marks < self.folded][::-1]
        if not ahead.size:
            if marks is self._results:
                self._go(len(self._times) - 1 if forward else 0)
            return None
        self._go(int(ahead[0]))
        return Slot(*self._result_slots[np.searchsorted(self._results, ahead[0])].tolist())

    def _go(self, target: int) -> None:
        """Have exactly `target` events folded."""
        recording = self.recording
        nearest = next(point for point in reversed(self._checkpoints) if point.folded <= target)
        if target < self.folded or nearest.folded > self.folded:
            recording.state = nearest.state.copy()
            recording.position, self.folded = nearest.position, nearest.folded
            self.trackers = [tracker.copy_for(self.state) for tracker in nearest.trackers]
        for _, entry in zip(range(target - self.folded), recording.entries(), strict=False):
            recording.fold(entry)
        self.folded = target
        self.at, self.now = float(self._shown_at[target]), float(self._times[target])

    def _index(self) -> None:
        """One pass that notes when each event happened, and keeps states to seek from."""
        state, every = self.state, _CHECKPOINT_EVENTS
        times, results = array("d", [0.0]), array("q")
        self._keep_checkpoint()
        for entry in self.recording.entries():
            self.recording.fold(entry)
            self.folded += 1
            times.append(state.clock)
            if isinstance(entry.event, TrialFinished) and (slot := state.find_slot(entry.event)):
                results.extend((self.folded, entry.detail, *slot))
            if self.folded % every == 0:
                self._keep_checkpoint()
                if len(self._checkpoints) * state.nbytes > _CHECKPOINT_BYTES:
                    every *= 2
                    self._checkpoints = [c for c in self._checkpoints if c.folded % every == 0]
        self._times = np.array(times)
        # A monitor records a backlog in one instant, which would leave nothing to play.
        least = _SECONDS_A_RUN if state.origin.is_monitor else 0
        gaps = np.diff(self._times).clip(least, _LONGEST_GAP_SECONDS)
        self._shown_at = np.cumsum(np.append(0.0, gaps))
        table = np.array(results, np.int64).reshape(-1, 5)
        self._results, self._details, self._result_slots = table[:, 0], table[:, 1], table[:, 2:]
        settled_by = np.zeros(state.status.shape, np.int64)
        settled_by[tuple(self._result_slots.T)] = self._results
        known_by = [
            np.maximum(by[flips.task, flips.attempt], by[flips.task, flips.previous])
            for by, flips in zip(settled_by, map(find_flips, state.status), strict=True)
        ]
        self._flips = np.unique(np.concatenate(known_by))

    def _keep_checkpoint(self) -> None:
        for tracker in self.trackers:
            tracker.figures()
        state = self.state.copy()
        trackers = [tracker.copy_for(state) for tracker in self.trackers]
        self._checkpoints.append(_Checkpoint(self.folded, self.recording.position, state, trackers))
