"""Numpy's idle threads would each spin for a tenth of a CPU second. This loads it without that."""

from __future__ import annotations

import importlib
import os

# This sets how long an idle thread spins before it sleeps, as the base-2 logarithm of the cycles.
_SPIN_VARIABLE = "OPENBLAS_THREAD_TIMEOUT"


def load_numpy() -> None:
    """Import numpy with a short spin. It keeps its threads, and no agent inherits the setting."""
    set_by_user = _SPIN_VARIABLE in os.environ
    os.environ.setdefault(_SPIN_VARIABLE, "20")
    try:
        importlib.import_module("numpy")
    finally:
        if not set_by_user:
            del os.environ[_SPIN_VARIABLE]
