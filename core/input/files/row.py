from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

from passgrid.core.base.errors import PassgridError
from passgrid.core.base.text import listing, name_key

_LIST_NAMES = ("tasks", "data", "items", "rows", "records", "samples", "examples", "cases", "tests")


class Row(NamedTuple):
    line: int
    value: Any  # A dict of column to cell, or a bare value where the file has no columns.
    key: str | None = None  # Set where the file maps names to rows.


def names_a_column(names: Iterable[str], known: Collection[str]) -> bool:
    return any(name_key(name) in known for name in names)


def pick_wrapped_list(of_records: list[str], others: list[str], line: int) -> str | None:
    """Which of an object's lists holds the rows, given the names of its lists."""
    usual = [name for name in of_records + others if name_key(name) in _LIST_NAMES]
    candidates = usual or of_records or others
    if len(candidates) > 1:
        raise PassgridError(
            f"it holds several lists ({listing(candidates)})",
            "Keep only the one with the rows.",
            line=line,
        )
    return candidates[0] if candidates else None


def repeated_name(name: str, line: int) -> PassgridError:
    return PassgridError(f"'{name}' is given twice", "Rename or remove one of them.", line=line)
