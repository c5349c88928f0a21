"""Regular expressions that users write."""

from __future__ import annotations

import re
import warnings
from functools import lru_cache

_POSIX_CLASS = re.compile(
    r"(?<!\\)\[:(?:alnum|alpha|blank|cntrl|digit|graph|lower|print|punct|space|upper|xdigit):\]"
)


@lru_cache(maxsize=512)
def user_pattern(text: str, flags: int = 0) -> re.Pattern[str]:
    """Raises `re.error` also for grep's classes, which Python would read as a set of letters."""
    if found := _POSIX_CLASS.search(text):
        raise re.error(rf"Python has no {found[0]}, but \d, \s, \w and ranges such as [a-z]")
    # Python would print a line of our source for a valid set such as [[(].
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        return re.compile(text, flags)
