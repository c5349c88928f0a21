"""Moves this process's monotonic clock forward, so that a deadline passes without a wait.

A test sets a deadline too long for even a busy machine to reach, and skips to it when it is ready.
"""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from support import wait_until

_real_monotonic = time.monotonic
_skipped_seconds = 0.0


def skip(seconds):
    global _skipped_seconds
    _skipped_seconds += seconds
    time.monotonic = lambda: _real_monotonic() + _skipped_seconds


@contextmanager
def skipping(seconds, when):
    """While the block runs, another thread waits until `when()` is true and then skips."""

    def wait_and_skip():
        try:
            wait_until(when)
        finally:
            skip(seconds)

    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(wait_and_skip)
        yield
        waiting.result()


def reset():
    global _skipped_seconds
    _skipped_seconds = 0.0
    time.monotonic = _real_monotonic
