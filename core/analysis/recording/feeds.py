"""Feed a campaign to a view, by following it as it is written or by playing it back."""

from __future__ import annotations

import time
from array import array
from collections.abc import Callable
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from passgrid.core.analysis.recording.reader import Position, Recording
from passgrid.core.analysis.stats.figures import Tracker
from passgrid.core.analysis.stats.intervals import Floats
from passgrid.core.analysis.stats.tasks import flips_of
from passgrid.core.records.events import Slot, TrialDetail, TrialFinished, TrialReviewed
from passgrid.core.records.state import PENDING, State

_LONGEST_GAP_SECONDS = 2.0
_LEAST_SECONDS_A_MONITORED_RUN = 0.02
_USUAL_LENGTH_SECONDS = 90
_CHECKPOINT_EVENTS = 4_000
_CHECKPOINT_BYTES = 200 * 2**20
_SPEEDS = (0.25, 0.5, 1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024)

# This asks a running campaign what one of its trials has done so far.
PeekAtTrial = Callable[[Slot], TrialDetail | None]


class Feed:
    """Every view reads a feed, which holds the campaign as it was known at `now`."""

    def __init__(self, recording: Recording) -> None:
        self.now = 0.0
        self.condition = 0  # Views show this condition first.
        self._use(recording)

    def _use(self, recording: Recording) -> None:
        self.recording = recording
        self.trackers = [Tracker(self.state, index) for index in range(len(self.state.conditions))]

    @property
    def state(self) -> State:
        return self.recording.state

    @property
    def over(self) -> bool:
        """Return whether nothing more will arrive by itself."""
        return True

    def age_of(self, slot: Slot) -> float:
        """Return how many seconds a running trial has run."""
        return max(self.now - self.state.running[slot].since, 0)

    def advance(self) -> None:
        """Bring the state up to the present."""

    def show(self, recording: Recording, close: bool) -> None:
        """Switch to a newer recording of the same source. `close` closes the old one."""
        if close:
            self.recording.close()
        recording.catch_up()
        self.now = max(self.now, recording.state.clock)
        self._use(recording)

    def detail(self, slot: Slot) -> TrialDetail | None:
        if slot in self.state.running:
            return None
        return self.recording.detail(slot)

    def source_of(self, slot: Slot) -> tuple[Recording, Slot]:
        """Return the recording that a trial came from, and its slot there."""
        return self.recording, slot

    def show_review(self, slot: Slot, review: TrialReviewed) -> None:
        """Show a review that has just been added to the trial's source."""
        self.state.apply(review)


class Follow(Feed):
    """The feed follows a growing recording. Views read only it, so what they show is on disk."""

    def __init__(self, recording: Recording, peek: PeekAtTrial | None = None) -> None:
        super().__init__(recording)
        self.has_writer = True
        self._peek = peek
        self._last_event_at = time.monotonic()
        self.advance()
        if not self.over and self.recording is recording:
            # The last event may be old, and the campaign's clock has run on since.
            age = max(time.time() - recording.path.stat().st_mtime, 0)
            self._last_event_at -= age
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
            self._last_event_at = time.monotonic()
        if self.over:
            self.now = self.state.clock
        else:
            silence = time.monotonic() - self._last_event_at
            self.now = max(self.now, self.state.clock + silence)

    def detail(self, slot: Slot) -> TrialDetail | None:
        if self._peek is not None and slot in self.state.running:
            return self._peek(slot)
        return super().detail(slot)


class _Checkpoint(NamedTuple):
    """A checkpoint saves a replay after `folded` events, so a seek need not start from the top."""

    folded: int
    position: Position
    state: State
    trackers: list[Tracker]


class _Results(NamedTuple):
    """These parallel arrays hold a recording's results in order."""

    events: NDArray[np.int64]  # These are the results' event numbers.
    details: NDArray[np.int64]  # These are the offsets of their detail lines.
    slots: NDArray[np.int64]  # Each row has a condition, a task and an attempt.


class Replay(Feed):
    """A replay plays a recording back.

    It has two clocks: `now` is the campaign's, and `at` is the playback's, in which idle gaps are
    shortened. Events are numbered from 1, so an event's number is `folded` once it has been folded.
    Reviews are hindsight: a trial has them from its result on, whenever they were made.
    """

    def __init__(
        self,
        recording: Recording,
        speed: float | None = None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        super().__init__(recording)
        self.folded = 0
        self._checkpoints: list[_Checkpoint] = []
        # These arrays say, by event number, when an event happened and when it is played.
        self._times, self._results = self._read_through()
        self._played_at = _playback_times(self._times, self.state)
        self._final = self.state.copy()
        self._settling_event = np.zeros(self.state.status.shape, np.int64)
        self._settling_event[tuple(self._results.slots.T)] = self._results.events
        self._flips = self._flip_events()
        self.length = float(self._played_at[-1])  # The playback takes this long.
        self.duration = float(self._times[-1])  # The campaign took this long.
        self.speed = speed or _fitting_speed(self.length)
        self.playing = True
        self.at = 0.0
        self._clock = clock
        self._last_tick = clock()
        self._go_to(0)

    @property
    def over(self) -> bool:
        return self.folded == self._last_event

    @property
    def flip_marks(self) -> list[float]:
        """Return the time at which each flip is played."""
        marks: list[float] = self._played_at[np.concatenate(self._flips)].tolist()
        return marks

    @property
    def _last_event(self) -> int:
        return len(self._times) - 1

    def advance(self) -> None:
        tick = self._clock()
        elapsed = tick - self._last_tick
        self._last_tick = tick
        if self.playing:
            self.seek(self.at + elapsed * self.speed)
            self.playing = not self.over

    def toggle(self) -> None:
        """Play or pause. At the end, start again."""
        if self.over:
            self.seek(0.0)
        self.playing = not self.playing
        self._last_tick = self._clock()

    def change_speed(self, faster: bool) -> None:
        if faster:
            self.speed = min((speed for speed in _SPEEDS if speed > self.speed), default=self.speed)
        else:
            self.speed = max((speed for speed in _SPEEDS if speed < self.speed), default=self.speed)

    def seek(self, at: float) -> None:
        at = min(max(at, 0.0), self.length)
        last_played = int(np.searchsorted(self._played_at, at, side="right")) - 1
        self._go_to(last_played)
        self.at = at
        self.now = float(np.interp(at, self._played_at, self._times))

    def step(self, forward: bool) -> Slot | None:
        """Pause at the next or previous result and return its slot. Without one, go to that end."""
        slot = self._jump(self._results.events, forward)
        if slot is None:
            self._go_to(self._last_event if forward else 0)
        return slot

    def jump_to_flip(self, forward: bool, condition: int = 0) -> Slot | None:
        """Pause at a condition's next or previous flip, if there is one, and return its slot."""
        return self._jump(self._flips[condition], forward)

    @property
    def rounds(self) -> int:
        """Return how many rounds the whole recording has."""
        return len(self._final.plans)

    def go_to_round(self, attempt: int) -> None:
        """Pause where a round, counted from 0, has all of its results."""
        self._pause_at(int(self._settling_event[:, :, : attempt + 1].max()))

    def go_to_time(self, seconds: float) -> None:
        self.playing = False
        self.seek(float(np.interp(seconds, self._times, self._played_at)))

    def go_to_result(self, slot: Slot) -> bool:
        """Pause at a trial's result. Return whether it has one."""
        if slot.attempt >= self.rounds or not self._settling_event[slot]:
            return False
        self._pause_at(int(self._settling_event[slot]))
        return True

    def go_to_end(self) -> None:
        self._pause_at(self._last_event)

    def is_to_come(self, slot: Slot) -> bool:
        """Return whether the result that will stand in this slot has not been played yet."""
        return slot.attempt < self.rounds and bool(self._settling_event[slot] > self.folded)

    def show_review(self, slot: Slot, review: TrialReviewed) -> None:
        self._final.apply(review)
        self._flips = self._flip_events()
        self._apply_reviews()

    def detail(self, slot: Slot) -> TrialDetail | None:
        """Return a trial's detail. A running trial has only the steps that it has taken by now."""
        running = self.state.running.get(slot)
        if running is None:
            return super().detail(slot)
        results = self._results
        to_come = (results.events > self.folded) & (results.slots == slot).all(axis=1)
        if not to_come.any():
            return None
        final = self.recording.detail_at(int(results.details[to_come][0]))
        if final is None:
            return None
        age = self.now - running.since
        taken = [step for step in final.steps if step.at is not None and step.at <= age]
        return TrialDetail(*self.state.names(slot), steps=taken)

    def _pause_at(self, event: int) -> None:
        self.playing = False
        self._go_to(event)

    def _jump(self, events: NDArray[np.int64], forward: bool) -> Slot | None:
        """Pause at the nearest of these results' events in one direction, and return its slot."""
        self.playing = False
        if forward:
            nearest_first = events[events > self.folded]
        else:
            nearest_first = events[events < self.folded][::-1]
        if not nearest_first.size:
            return None
        event = int(nearest_first[0])
        self._go_to(event)
        row = np.searchsorted(self._results.events, event)
        return Slot(*self._results.slots[row].tolist())

    def _go_to(self, target: int) -> None:
        """Have exactly `target` events folded."""
        recording = self.recording
        nearest = next(point for point in reversed(self._checkpoints) if point.folded <= target)
        if target < self.folded or nearest.folded > self.folded:
            recording.state = nearest.state.copy()
            recording.position = nearest.position
            self.folded = nearest.folded
            self.trackers = [tracker.copy_for(self.state) for tracker in nearest.trackers]
        for entry in islice(recording.entries(), target - self.folded):
            recording.fold(entry)
        self.folded = target
        self.at = float(self._played_at[target])
        self.now = float(self._times[target])
        self._apply_reviews()

    def _apply_reviews(self) -> None:
        state = self.state
        for slot, review in self._final.reviews.items():
            is_current = state.review(slot) == review
            if not is_current and not self.is_to_come(slot) and state.status_of(slot) != PENDING:
                for event in self._final.review_events(slot):
                    state.apply(event)

    def _flip_events(self) -> list[NDArray[np.int64]]:
        """Return each condition's events that reveal a flip: the later of its two results."""
        events = []
        for condition, settling_event in enumerate(self._settling_event):
            flips = flips_of(self._final, condition)
            earlier_attempt = settling_event[flips.task, flips.previous]
            later_attempt = settling_event[flips.task, flips.attempt]
            events.append(np.unique(np.maximum(earlier_attempt, later_attempt)))
        return events

    def _read_through(self) -> tuple[Floats, _Results]:
        """Fold every event once, keeping checkpoints. Return the events' times, and the results."""
        state = self.state
        spacing = _CHECKPOINT_EVENTS
        times = array("d", [0.0])
        results = array("q")
        self._keep_checkpoint()
        for entry in self.recording.entries():
            self.recording.fold(entry)
            self.folded += 1
            times.append(state.clock)
            if isinstance(entry.event, TrialFinished):
                slot = state.find_slot(entry.event)
                if slot is not None:
                    results.extend((self.folded, entry.detail, *slot))
            if self.folded % spacing == 0:
                self._keep_checkpoint()
                if len(self._checkpoints) * state.nbytes > _CHECKPOINT_BYTES:
                    spacing *= 2
                    self._checkpoints = [
                        point for point in self._checkpoints if point.folded % spacing == 0
                    ]
        table = np.array(results, np.int64).reshape(-1, 5)
        events, details, slots = table[:, 0], table[:, 1], table[:, 2:]
        return np.array(times), _Results(events, details, slots)

    def _keep_checkpoint(self) -> None:
        for tracker in self.trackers:
            tracker.figures()  # Fold the rounds so far, so that no seek has to.
        state = self.state.copy()
        trackers = [tracker.copy_for(state) for tracker in self.trackers]
        self._checkpoints.append(_Checkpoint(self.folded, self.recording.position, state, trackers))


def _playback_times(times: Floats, state: State) -> Floats:
    # A monitor records a backlog in one instant, which would leave nothing to play.
    shortest_gap = _LEAST_SECONDS_A_MONITORED_RUN if state.origin.is_monitor else 0
    gaps = np.diff(times).clip(shortest_gap, _LONGEST_GAP_SECONDS)
    return np.cumsum(np.append(0.0, gaps))


def _fitting_speed(length: float) -> float:
    """Return the slowest speed, from real time up, at which the playback is not too long."""
    for speed in _SPEEDS:
        if speed >= 1 and length / speed <= _USUAL_LENGTH_SECONDS:
            return speed
    return _SPEEDS[-1]
