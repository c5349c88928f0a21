"""The exceptions that users meet."""

from __future__ import annotations

import os
from collections.abc import Iterable


class PassgridError(Exception):
    """Bad usage or input. The message names the place, the cause and the remedy."""

    def __init__(
        self,
        cause: str,
        remedy: str = "",
        *,
        file: str | os.PathLike[str] | None = None,
        line: int | None = None,
    ) -> None:
        self.cause, self.remedy, self.file, self.line = cause, remedy, file, line
        super().__init__(cause)

    def __str__(self) -> str:
        line = f", line {self.line}" if self.line else ""
        place = "" if self.file is None else f"{self.file}{line}: "
        return f"{place}{self.cause.rstrip('.')}. {self.remedy}".rstrip()

    def at(self, file: str | os.PathLike[str] | None, line: int | None = None) -> PassgridError:
        """The same fault, placed in a file, unless it has a place already."""
        if self.file is None:
            self.file, self.line = file, line or self.line
        return self


class NoVerdict(Exception):
    """Raise this from an agent when something other than the agent broke.

    The trial becomes an error, which is retried, instead of a fail.
    """


def describe(error: BaseException) -> str:
    """An exception in one line, as the end of its traceback shows it."""
    message = str(error).strip()
    return f"{type(error).__name__}: {message}" if message else type(error).__name__


def os_cause(error: OSError) -> str:
    """The system's words for a failure, fit for the middle of a sentence."""
    return (error.strerror or str(error)).lower()


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence naming the nearest choice, or nothing when none is near."""
    import difflib

    near = difflib.get_close_matches(word, list(choices), n=1)
    return f"Did you mean '{near[0]}'? " if near else ""
