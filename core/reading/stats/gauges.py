"""A rolling mean, and one that raises an alarm when it has fallen."""

from __future__ import annotations

import copy
from collections import deque
from typing import Self

from passgrid.core.reading.stats.drift import Detector
from passgrid.core.reading.stats.intervals import Interval, one_task

# After an alarm, this many values must average the level again before another can come.
_VALUES_TO_RECOVER = 200


class Rolling:
    def __init__(self, window: int) -> None:
        self.recent: deque[float] = deque(maxlen=window)
        self.count, self.total, self._sum = 0, 0.0, 0.0

    def add(self, value: float) -> None:
        if len(self.recent) == self.recent.maxlen:
            self._sum -= self.recent[0]
        self.recent.append(value)
        self._sum += value
        self.count, self.total = self.count + 1, self.total + value

    @property
    def mean(self) -> float | None:
        return min(max(self._sum / len(self.recent), 0.0), 1.0) if self.recent else None

    @property
    def hits(self) -> int:
        return round(self._sum)

    def interval(self, alpha: float) -> Interval:
        return one_task(self.hits, len(self.recent) - self.hits, 0, alpha)

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin.recent = self.recent.copy()
        return twin


class Gauge(Rolling):
    """It raises one alarm for each spell below its level."""

    def __init__(self, window: int) -> None:
        super().__init__(window)
        self.detector: Detector | None = None
        self._since_alarm: Rolling | None = None

    @property
    def ringing(self) -> bool:
        return self._since_alarm is not None

    def hold_to(self, level: float, threshold: float) -> None:
        self.detector = Detector(min(max(level, 0.0), 0.9999), threshold)

    def observe(self, value: float) -> bool:
        self.add(value)
        if self.detector is None:
            return False
        if (since := self._since_alarm) is not None:
            since.add(value)
            if since.count >= _VALUES_TO_RECOVER and (since.mean or 0) >= self.detector.level:
                self._since_alarm = None
                self.detector.reset()
            return False
        if alarmed := self.detector.observe(value):
            self._since_alarm = Rolling(_VALUES_TO_RECOVER)
        return alarmed

    def copy(self) -> Self:
        twin = super().copy()
        twin.detector = copy.copy(self.detector)
        twin._since_alarm = self._since_alarm and self._since_alarm.copy()
        return twin
