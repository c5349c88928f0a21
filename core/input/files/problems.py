"""What can be wrong with a file, or with one row of it."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from passgrid.core.base.errors import PassgridError

# This callback tells the user in one line about something that does not stop the read.
Warn = Callable[[str], None]


class Broken(PassgridError):
    """A file is cut short, corrupt or not text. What came before this point was read."""


class BadRow(NamedTuple):
    """A row cannot be read. The caller decides whether to go on without it."""

    line: int
    cause: str
    remedy: str = ""

    def as_error(self) -> PassgridError:
        return PassgridError(self.cause, self.remedy, line=self.line)
