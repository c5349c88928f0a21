"""What the widgets draw: the feed, and figures from it that are refreshed at a pace it can bear."""

from __future__ import annotations

import shlex
import time
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from rich.cells import cell_len

from passgrid.core.base.text import one_line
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
from passgrid.core.vocabulary.events import Slot
from passgrid.core.vocabulary.state import FAIL, State

if TYPE_CHECKING:
    from passgrid.core.reading.diagnosis.diagnoser import Diagnoser

_FLASH_SECONDS = 1.5
_MOST_FLASHES = 300
_MODE_SECONDS = 0.008


class Flip(NamedTuple):
    task: int
    attempt: int
    previous: int
    at: float


class Snapshot:
    """The figures that take a pass over the whole grid."""

    def __init__(self, tracker: Tracker, now: float) -> None:
        self.now = now
        self.tracker, self._state = tracker, tracker.state
        self.figures = tracker.figures()
        status = self._state.status[tracker.condition]
        self.counts = TaskCounts.of(status)
        self.errors = int(self.counts.errors.sum())
        self.finished = self._state.settled
        self.flips = flips = find_flips(status)
        finished_at = self._state.slots["finished_at"][tracker.condition]
        self.flip_times = np.maximum(
            finished_at[flips.task, flips.attempt], finished_at[flips.task, flips.previous]
        )

    def newest_flips(self, most: int) -> list[Flip]:
        times = self.flip_times
        some = np.argpartition(-times, most)[:most] if most < len(times) else np.arange(len(times))
        some = some[np.lexsort((some, -times[some]))]
        columns = (*(column[some].tolist() for column in self.flips), times[some].tolist())
        return [Flip(*values) for values in zip(*columns, strict=True)]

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
        return remaining(self._state, self.forecast.rounds, self.now)

    @cached_property
    def waiting_for(self) -> Slot | None:
        return self.tracker.waiting_for()

    @cached_property
    def gates(self) -> list[Gate]:
        if self.tracker.condition:
            return []
        return all_gates(self._state.rule, self._state, self.figures, self.comparisons)

    @cached_property
    def comparisons(self) -> list[Versus]:
        return comparisons(self._state)


class Board:
    def __init__(
        self, feed: Feed, controls: Controls | None, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.feed, self.controls, self.clock = feed, controls, clock
        self.replay = feed if isinstance(feed, Replay) else None
        self.condition = 0
        self._header: object = None
        self._taken_of: object = None
        self._due = 0.0
        self.modes_put_off = 0  # While it rises, what shows modes has to be drawn again.
        self.snapshot: Snapshot
        self.refresh(force=True)

    @property
    def state(self) -> State:
        return self.feed.state

    @cached_property
    def diagnoser(self) -> Diagnoser:
        from passgrid.core.reading.diagnosis.diagnoser import Diagnoser

        return Diagnoser(self.trials)

    @property
    def version(self) -> object:
        """Differs whenever the state does."""
        return (id(self.state), self.state.version, self.condition)

    @property
    def frame(self) -> int:
        """Drives spinners and ages. It stands still when the campaign's clock does."""
        return int(8 * self.feed.now / self._speed)

    @property
    def _speed(self) -> float:
        return self.replay.speed if self.replay else 1.0

    def refresh(self, force: bool = False) -> None:
        self.feed.advance()
        if self.state.header is not self._header:  # Another tool's results may gain tasks.
            self._header, force = self.state.header, True
            self.names = [one_line(task.id, 120) or "(blank)" for task in self.state.tasks]
            self.longest_name = max(map(cell_len, self.names), default=0)
            self.trials = Trials(self.state, self.feed.recording.detail_at)
            vars(self).pop("diagnoser", None)
            self.condition, self._taken_of = (
                min(self.condition, len(self.state.conditions) - 1),
                None,
            )
        self.trials.state = self.state
        self._mode_seconds = _MODE_SECONDS
        stale = self.version != self._taken_of or abs(self.feed.now - self.snapshot.now) >= 1
        if stale and (force or self.feed.over or self.clock() >= self._due):
            self.snapshot = Snapshot(self.feed.trackers[self.condition], self.feed.now)
            self._taken_of = self.version
            self._due = self.clock() + 0.3 + self.state.status.size / 1.5e6

    def modes(self, slot: Slot) -> tuple[str, ...]:
        """Steps get a few milliseconds a frame. Until its turn, a trial has its recorded mode."""
        trials = self.trials
        if self.state.status_of(slot) != FAIL or trials.knows_modes(slot):
            return trials.modes(slot)
        if self._mode_seconds <= 0:
            self.modes_put_off += 1
            return (self.state.note(slot).mode,)
        began, found = time.perf_counter(), trials.modes(slot)
        self._mode_seconds -= time.perf_counter() - began
        return found

    def flashes(self) -> dict[int, dict[int, bool]]:
        """Fresh flips by task and attempt. True for the very freshest."""
        fresh: dict[int, dict[int, bool]] = {}
        for flip in [] if self.feed.over else self.snapshot.recent_flips:
            age = (self.feed.now - flip.at) / self._speed
            if age > _FLASH_SECONDS:
                break
            fresh.setdefault(flip.task, {})[flip.attempt] = age < _FLASH_SECONDS / 2
        return fresh

    def label(self, slot: Slot) -> str:
        return f"{self.names[slot.task]} #{slot.attempt + 1}"

    def rerun_command(self, slot: Slot) -> str | None:
        """None where the campaign names no agent that could be run."""
        recording, state = self.feed.recording, self.state
        if recording.source_path is None or not state.origin.has_own_trials:
            return None
        task, attempt, condition = state.names(slot)
        source = library.short_name(recording.source_path, anywhere=True)
        words = ["passgrid", "rerun", source, f"--task={task}", f"--attempt={attempt}"]
        words += [f"--condition={condition}"] if len(state.conditions) > 1 else []
        return " ".join(map(_quoted, words))


def _quoted(word: str) -> str:
    """Safe to paste: a control character would act on the terminal before the shell saw it."""
    if word.isprintable():
        return shlex.quote(word)
    escaped = (
        chr(b) if 32 <= b < 127 and b not in b"'\\" else f"\\x{b:02x}" for b in word.encode()
    )
    return f"$'{''.join(escaped)}'"
