"""Concurrency under a rate limit: halve it when refused, and win it back step by step."""

from __future__ import annotations

import math

# Trials in flight are refused together, and that is one signal, not many.
_ONE_SIGNAL_SECONDS = 2.0
_CALM_SECONDS = 2.0


class Throttle:
    def __init__(self, wanted: int) -> None:
        self.wanted = wanted
        self.jobs = wanted
        self._lowered_at = -math.inf
        self._calm_since = -math.inf

    def refused(self, now: float, running: int) -> None:
        self._calm_since = now
        last_cut_has_taken_effect = running <= self.jobs
        if now - self._lowered_at >= _ONE_SIGNAL_SECONDS and last_cut_has_taken_effect:
            self.jobs = max(running // 2, 1)
            self._lowered_at = now

    def recover(self, now: float) -> None:
        if self.jobs < self.wanted and now - self._calm_since >= _CALM_SECONDS:
            step = max(self.jobs // 4, 1)
            self.jobs = min(self.jobs + step, self.wanted)
            self._calm_since = now
