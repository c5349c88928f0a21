"""A rolling mean, and one that raises an alarm when it has fallen."""

from __future__ import annotations

import copy
from collections import deque
from typing import Self

from passgrid.core.reading.stats.drift import Detector
from passgrid.core.reading.stats.intervals import Interval, clamp, one_task

# After an alarm, this many values must average the level again before another can come.
_VALUES_TO_RECOVER = 200


class Rolling:
    """The last `window` values of a stream, each from 0 to 1."""

    def __init__(self, window: int) -> None:
        self.recent: deque[float] = deque(maxlen=window)
        self.count = 0  # Of all values, including those that have left the window.
        self.total = 0.0  # Likewise.
        self._recent_sum = 0.0

    def add(self, value: float) -> None:
        if len(self.recent) == self.recent.maxlen:
            self._recent_sum -= self.recent[0]
        self.recent.append(value)
        self._recent_sum += value
        self.count += 1
        self.total += value

    @property
    def mean(self) -> float | None:
        if not self.recent:
            return None
        # Rounding errors build up in a running sum.
        return clamp(self._recent_sum / len(self.recent), 0.0, 1.0)

    @property
    def hits(self) -> int:
        return round(self._recent_sum)

    def interval(self, alpha: float) -> Interval:
        return one_task(self.hits, len(self.recent) - self.hits, 0, alpha)

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin.recent = self.recent.copy()
        return twin


class Gauge(Rolling):
    """A rolling mean that raises one alarm for each spell below its level."""

    def __init__(self, window: int) -> None:
        super().__init__(window)
        self.detector: Detector | None = None
        self._since_alarm: Rolling | None = None

    @property
    def ringing(self) -> bool:
        """Whether it has raised an alarm and not yet recovered."""
        return self._since_alarm is not None

    def hold_to(self, level: float, threshold: float) -> None:
        """Start watching for a fall below `level`, with false alarms `threshold` values apart."""
        self.detector = Detector(clamp(level, 0.0, 0.9999), threshold)

    def observe(self, value: float) -> bool:
        """Add a value, and return whether it raises an alarm."""
        self.add(value)
        if self.detector is None:
            return False
        since_alarm = self._since_alarm
        if since_alarm is None:
            alarmed = self.detector.observe(value)
            if alarmed:
                self._since_alarm = Rolling(_VALUES_TO_RECOVER)
            return alarmed
        since_alarm.add(value)
        if (
            since_alarm.count >= _VALUES_TO_RECOVER
            and (since_alarm.mean or 0) >= self.detector.level
        ):
            self._since_alarm = None
            self.detector.reset()
        return False

    def copy(self) -> Self:
        twin = super().copy()
        twin.detector = copy.copy(self.detector)
        if self._since_alarm is not None:
            twin._since_alarm = self._since_alarm.copy()
        return twin
