"""Rerun an AI agent many times and see how often it really passes.

The names in `__all__` are the whole public API. Each is imported when first used, so that the
command line starts without numpy.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

from passgrid.core.base.version import VERSION

if TYPE_CHECKING:
    from passgrid.core.analysis.reports.report import Report
    from passgrid.core.api import arun, load, run, summarize
    from passgrid.core.base.errors import NoVerdict, PassgridError
    from passgrid.core.running.context.trial import Result, Trial

__version__ = VERSION
__all__ = [
    "NoVerdict",
    "PassgridError",
    "Report",
    "Result",
    "Trial",
    "arun",
    "load",
    "run",
    "summarize",
]

_HOMES = {
    "NoVerdict": "base.errors",
    "PassgridError": "base.errors",
    "Report": "analysis.reports.report",
    "Result": "running.context.trial",
    "Trial": "running.context.trial",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'passgrid' has no attribute {name!r}")
        return getattr(import_module(f"passgrid.core.{_HOMES.get(name, 'api')}"), name)

    def __dir__() -> list[str]:
        return __all__
