"""A start that keeps the user waiting says what it is doing, on standard error."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from passgrid.cli.output import say
from passgrid.core.base.stages import observe_stages

_QUIET_SECONDS_AT_A_TERMINAL = 1.0
_QUIET_SECONDS_IN_A_LOG = 5.0  # Nobody watches a log, so only a long wait is worth a line there.
_BRIEF_STAGE_SECONDS = 0.3


def report_slow_stages() -> None:
    """Once the start has taken long, name each stage that is not over in a moment."""
    quiet_seconds = _QUIET_SECONDS_AT_A_TERMINAL if os.isatty(2) else _QUIET_SECONDS_IN_A_LOG
    quiet_until = time.monotonic() + quiet_seconds

    @contextmanager
    def named_if_slow(description: str) -> Iterator[None]:
        delay = max(quiet_until - time.monotonic(), _BRIEF_STAGE_SECONDS)
        # The line is never redrawn, since the user's code may print while it is imported.
        timer = threading.Timer(delay, say, [f"{description}…"])
        timer.daemon = True
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            timer.join()

    observe_stages(named_if_slow)
