"""Find the parts in which two calls' arguments, or their results, differ."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec

from passgrid.core.base.text import contrasted
from passgrid.core.base.volatile import masked
from passgrid.core.vocabulary.steps import canonical

_Path = tuple[str | int, ...]  # These keys and indices lead to a value in JSON data.
_ABSENT = object()
_MOST_FIELDS = 8
_VALUE_WIDTH = 48
_WORD = re.compile(r"[\w.-]+")


class Difference(NamedTuple):
    """Sets a value in one trial beside the value in others, both short enough to show."""

    field: str = ""  # This names an argument or a result's field. It is empty for the whole call.
    own: str = ""
    theirs: str = ""


def differing_arguments(own: Mapping[str, Any], theirs: Mapping[str, Any]) -> list[Difference]:
    return [
        _difference(name, own.get(name, _ABSENT), theirs.get(name, _ABSENT))
        for name in differing_names(own, theirs)
    ]


def differing_names(own: Mapping[str, Any], theirs: Mapping[str, Any]) -> list[str]:
    """Return the names of the arguments that differ, or that only one of the two calls has."""
    names = {**own, **theirs}
    return [name for name in names if own.get(name, _ABSENT) != theirs.get(name, _ABSENT)]


def differing_fields(own: str, theirs: Sequence[str]) -> list[Difference]:
    """Return where a result differs from other trials' results.

    A field counts only if the others agree on it, so that a timestamp does not.
    """
    try:
        own_leaves = _leaves_of(own)
        their_leaves = [_leaves_of(result) for result in theirs]
    except (ValueError, RecursionError):
        return _differing_text(own, theirs)

    differences: dict[str, Difference] = {}
    for path in their_leaves[0] | own_leaves:
        value = own_leaves.get(path, _ABSENT)
        usual = their_leaves[0].get(path, _ABSENT)
        if _is_alike(value, usual) or any(
            leaves.get(path, _ABSENT) != usual for leaves in their_leaves
        ):
            continue
        name = _field_name(path)
        if name not in differences and len(differences) < _MOST_FIELDS:
            differences[name] = _difference(name, value, usual)
    return list(differences.values())


def field_names(result: str) -> set[str]:
    """Return the fields of a result. One that is not JSON has none."""
    try:
        return {_field_name(path) for path in _leaves_of(result)}
    except (ValueError, RecursionError):
        return set()


def _is_alike(value: Any, other: Any) -> bool:
    if value != other and isinstance(value, str) and isinstance(other, str):
        return masked(value) == masked(other)
    return bool(value == other)


def _differing_text(own: str, theirs: Sequence[str]) -> list[Difference]:
    """Compare results that are not JSON. If the others vary, only their common words count."""
    if masked(own) in map(masked, theirs):
        return []
    if len(set(theirs)) > 1:
        their_words = [_words(result) for result in theirs]
        if set.intersection(*their_words) <= _words(own):
            return []
    return [_difference("", own, theirs[0])]


def _words(text: str) -> set[str]:
    return {word.rstrip(".-") for word in _WORD.findall(masked(text))} - {""}


def _field_name(path: _Path) -> str:
    """Return a path without its indices, so that a list's items share their fields' names."""
    return ".".join(part for part in path if isinstance(part, str))


def _leaves_of(result: str) -> dict[_Path, Any]:
    """Return each innermost value of a JSON text, by its path."""
    return dict(_walk(msgspec.json.decode(result), ()))


def _walk(value: Any, path: _Path) -> Iterator[tuple[_Path, Any]]:
    children: Iterable[tuple[str | int, Any]]
    if isinstance(value, dict) and value:
        children = value.items()
    elif isinstance(value, list) and value:
        children = enumerate(value)
    else:
        yield path, value
        return
    for key, child in children:
        yield from _walk(child, (*path, key))


def _difference(field: str, own: Any, theirs: Any) -> Difference:
    return Difference(field, *contrasted(_as_json(own), _as_json(theirs), _VALUE_WIDTH))


def _as_json(value: Any) -> str:
    return "absent" if value is _ABSENT else canonical(value).decode()
