"""A row, and what the readers of rows share."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

from passgrid.core.base.errors import PassgridError
from passgrid.core.base.text import name_key


class Row(NamedTuple):
    line: int
    value: Any  # The value maps columns to cells, unless the file has no columns.
    key: str | None = None  # The key is set where the file maps names to rows.


def names_a_column(names: Iterable[str], known: Collection[str]) -> bool:
    return any(name_key(name) in known for name in names)


def repeated_name(name: str, line: int) -> PassgridError:
    return PassgridError(f"'{name}' is given twice", "Rename or remove one of them.", line=line)
