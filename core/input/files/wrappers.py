"""Where the rows are in a JSON or YAML file that is one object."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from passgrid.core.base.errors import PassgridError
from passgrid.core.base.text import listing, name_key
from passgrid.core.input.files.row import names_a_column

_LIST_NAMES = ("tasks", "data", "items", "rows", "records", "samples", "examples", "cases", "tests")


def wrapped_list_name(value: dict[str, Any], known: Collection[str], line: int) -> str | None:
    """Return the name of the member that is the list of rows, if there is one."""
    # A wrapper may have a name or an id of its own. Any other known column makes it a row.
    is_row = names_a_column((name for name in value if name_key(name) not in ("id", "name")), known)
    lists_of_rows = []
    other_lists = []
    for name, member in value.items():
        if not isinstance(member, list):
            continue
        if _starts_with_rows(member, known):
            if name_key(name) not in known:
                lists_of_rows.append(name)
        elif not is_row:
            other_lists.append(name)
    usually_named = [name for name in lists_of_rows + other_lists if name_key(name) in _LIST_NAMES]
    candidates = usually_named or lists_of_rows or other_lists
    if len(candidates) > 1:
        raise PassgridError(
            f"it holds several lists ({listing(candidates)})",
            "Keep only the one with the rows.",
            line=line,
        )
    return candidates[0] if candidates else None


def _starts_with_rows(items: list[Any], known: Collection[str]) -> bool:
    return any(isinstance(item, dict) and names_a_column(item, known) for item in items[:5])


def wrapped_object_name(value: dict[str, Any], known: Collection[str]) -> str | None:
    """Return the name of the only member that is an object, if the rows are inside it."""
    names = [name for name, member in value.items() if isinstance(member, dict)]
    if len(names) != 1:
        return None
    inner = value[names[0]]
    if names_a_column(value, known) or names_a_column(inner, known):
        return None
    if maps_names_to_rows(inner) or any(isinstance(member, list) for member in inner.values()):
        return names[0]
    return None


def maps_names_to_rows(value: dict[str, Any]) -> bool:
    return bool(value) and all(isinstance(member, dict) for member in value.values())
