"""Loading numpy without its idle threads spinning, which costs a tenth of a CPU second each."""

from __future__ import annotations

import importlib
import os

_SPIN = "OPENBLAS_THREAD_TIMEOUT"  # The base-2 logarithm of the cycles before a thread sleeps.


def load_numpy() -> None:
    """A Python agent keeps all of numpy's threads, and no agent inherits the setting."""
    ours = _SPIN not in os.environ
    os.environ.setdefault(_SPIN, "20")
    try:
        importlib.import_module("numpy")
    finally:
        if ours:
            del os.environ[_SPIN]
