"""Regular expressions are compiled when they are first used.

The source has hundreds. Compiling them all on import would take a tenth of every start.
"""

from __future__ import annotations

import re
from typing import Any, AnyStr, cast


class _LazyPattern:
    def __init__(self, pattern: str | bytes, flags: int) -> None:
        self.pattern = pattern
        self._flags = flags

    def __getattr__(self, name: str) -> Any:
        method = getattr(re.compile(self.pattern, self._flags), name)
        setattr(self, name, method)  # From now on Python finds the method without this call.
        return method


def lazy_regex(pattern: AnyStr, flags: int = 0) -> re.Pattern[AnyStr]:
    """Return what `re.compile` would. Call its methods, and do not pass it to `re`'s functions."""
    return cast("re.Pattern[AnyStr]", _LazyPattern(pattern, flags))
