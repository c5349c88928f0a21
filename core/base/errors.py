"""This module defines the exceptions that users see, and helps to word their messages."""

from __future__ import annotations

import os
from collections.abc import Iterable

from passgrid.core.base.text import listing, one_line


class PassgridError(Exception):
    """The usage or the input is bad. The message names the place, the cause and the remedy."""

    def __init__(
        self,
        cause: str,
        remedy: str = "",
        *,
        file: str | os.PathLike[str] | None = None,
        line: int | None = None,
    ) -> None:
        self.cause = cause
        self.remedy = remedy
        self.file = file
        self.line = line
        super().__init__(cause)

    def __str__(self) -> str:
        message = f"{self.cause.rstrip('.')}. {self.remedy}".rstrip()
        if self.file is None:
            return message
        if self.line:
            return f"{self.file}, line {self.line}: {message}"
        return f"{self.file}: {message}"

    def at(self, file: str | os.PathLike[str] | None, line: int | None = None) -> PassgridError:
        """Set the file and line, unless the error already names a file. Return the error."""
        if self.file is None:
            self.file = file
            self.line = line or self.line
        return self


class NoVerdict(Exception):
    """Raise this from an agent when something other than the agent broke.

    The trial becomes an error, which is retried, instead of a fail.
    """


def describe(error: BaseException) -> str:
    """Return an exception in one line, as the end of its traceback shows it."""
    message = str(error).strip()
    if not message:
        return type(error).__name__
    return f"{type(error).__name__}: {message}"


def os_cause(error: OSError) -> str:
    """Return the system's message in lower case, for use in the middle of a sentence."""
    return (error.strerror or str(error)).lower()


def suggest(word: str, choices: Iterable[str]) -> str:
    """Return a sentence that names the closest choice, and a space. Return "" if none is close."""
    import difflib

    matches = difflib.get_close_matches(word, list(choices), n=1)
    if not matches:
        return ""
    return f"Did you mean '{matches[0]}'? "


def check_known(kind: str, name: str, known: list[str], path: os.PathLike[str] | None) -> None:
    """Refuse the name of a task or a condition that the file at `path` lacks."""
    if name not in known:
        remedy = f"{suggest(name, known)}It has {listing(known)}."
        raise PassgridError(f"it has no {kind} '{one_line(name)}'", remedy, file=path)
