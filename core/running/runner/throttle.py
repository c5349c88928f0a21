"""Concurrency under a rate limit: halve it when refused, and win it back step by step."""

from __future__ import annotations

import math

# Trials in flight are refused together, and that is one signal, not many.
_ONE_SIGNAL_SECONDS = 2.0
_CALM_SECONDS = 2.0


class Throttle:
    def __init__(self, wanted: int) -> None:
        self.wanted = self.jobs = wanted
        self._lowered_at = self._unsettled_at = -math.inf

    def refused(self, now: float, running: int) -> None:
        self._unsettled_at = now
        if now - self._lowered_at >= _ONE_SIGNAL_SECONDS and running <= self.jobs:
            self.jobs, self._lowered_at = max(running // 2, 1), now

    def recover(self, now: float) -> None:
        if self.jobs < self.wanted and now - self._unsettled_at >= _CALM_SECONDS:
            self.jobs, self._unsettled_at = (
                min(self.jobs + max(self.jobs // 4, 1), self.wanted),
                now,
            )
