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
    """Compile a pattern, or raise `re.error`.

    A POSIX class such as [:digit:] is refused, since Python would read it as a set of letters.
    """
    if posix_class := _POSIX_CLASS.search(text):
        raise re.error(rf"Python has no {posix_class[0]}, but \d, \s, \w and ranges such as [a-z]")
    # Python warns about a valid set such as [[(], and the warning quotes our source.
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        try:
            return re.compile(text, flags)
        except (OverflowError, RecursionError) as error:  # A huge count, or very deep nesting.
            raise re.error(str(error)) from None
