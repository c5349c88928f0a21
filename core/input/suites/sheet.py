"""A task file's rows while their columns are being worked out."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Any

from passgrid.core.base.text import name_key

Cells = dict[Any, Any]


@dataclass
class Sheet:
    rows: list[Cells]  # Changed in place.
    placeholders: Collection[str]  # The `name_key` of each column that the campaign uses itself.
    notes: list[str] = field(default_factory=list)  # The choices made, for the report.

    @property
    def columns(self) -> dict[str, str]:
        """Each column's name by its `name_key`."""
        names = dict.fromkeys(str(name) for row in self.rows for name in row)
        return {name_key(name): name for name in reversed(names)}

    def first_column(self, keys: Iterable[str]) -> str | None:
        columns = self.columns
        return next((columns[key] for key in keys if key in columns), None)


def cell(row: Cells, column: str) -> Any:
    """Return a row's value by any spelling of the column's name, or None."""
    if column in row:
        return row[column]
    key = name_key(column)
    return next((value for name, value in row.items() if name_key(str(name)) == key), None)


def put(row: Cells, column: str, value: Any) -> None:
    """Set a value, in place of any other spelling of the column."""
    for name in [name for name in row if name_key(str(name)) == column]:
        del row[name]
    row[column] = value
