"""Define the rows that every reader yields, and what can be wrong with a file or a row."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from typing import Any, NamedTuple

from passgrid.core.base.errors import PassgridError
from passgrid.core.base.text import name_key

# This callback tells the user in one line about something that does not stop the read.
Warn = Callable[[str], None]


class Row(NamedTuple):
    line: int
    value: Any  # The value maps columns to cells, unless the file has no columns.
    key: str | None = None  # The key is set where the file maps names to rows.


def names_a_column(names: Iterable[str], known: Collection[str]) -> bool:
    return any(name_key(name) in known for name in names)


def repeated_name(name: str, line: int) -> PassgridError:
    return PassgridError(f"'{name}' is given twice", "Rename or remove one of them.", line=line)


class Broken(PassgridError):
    """A file is cut short, corrupt or not text. What came before this point was read."""


class BadRow(NamedTuple):
    """A row cannot be read. The caller decides whether to go on without it."""

    line: int
    cause: str
    remedy: str = ""

    def as_error(self) -> PassgridError:
        return PassgridError(self.cause, self.remedy, line=self.line)
