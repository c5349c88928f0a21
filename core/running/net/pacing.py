"""Spacing model requests evenly, over all the processes of a campaign."""

from __future__ import annotations

import fcntl
import os
import time

# Requests reach the provider a little early or late, which must not crowd one more into a minute.
_SECONDS_A_MINUTE = 60.5


class Pacer:
    def __init__(self, requests_a_minute: float, shared_file: str | None) -> None:
        """The file holds the next free moment, where there are several processes."""
        self._gap = _SECONDS_A_MINUTE / requests_a_minute
        self._shared_file = shared_file
        self._next_free = 0.0

    def book(self) -> float:
        """Take the next free moment, and return the seconds until then."""
        if self._shared_file is None:
            return self._take_next_free()
        with open(self._shared_file, "r+b", buffering=0) as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            self._next_free = float(file.read() or 0)
            seconds = self._take_next_free()
            os.pwrite(file.fileno(), b"%24.6f" % self._next_free, 0)
        return seconds

    def _take_next_free(self) -> float:
        now = time.monotonic()
        moment = max(now, self._next_free)
        self._next_free = moment + self._gap
        return moment - now
