"""Which parts of two calls' arguments, or of their results, differ."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec

from passgrid.core.base.text import one_line
from passgrid.core.vocabulary.steps import canonical

Difference = tuple[str, tuple[str, str]]  # A field's name; this trial's value and the others'.
_ABSENT = object()
_MOST_FIELDS = 8
_WORDS = re.compile(r"[\w.-]*\w")


def differing_arguments(own: Mapping[str, Any], theirs: Mapping[str, Any]) -> list[Difference]:
    pairs = (
        (name, own.get(name, _ABSENT), theirs.get(name, _ABSENT)) for name in {**own, **theirs}
    )
    return [(name, _shown(one, other)) for name, one, other in pairs if one != other]


def differing_fields(own: str, theirs: Sequence[str]) -> list[Difference]:
    """Only where the others agree among themselves, so that a timestamp does not count."""
    try:
        mine, *others = (dict(_leaves(msgspec.json.decode(text), ())) for text in (own, *theirs))
    except (ValueError, RecursionError):
        common = set.intersection(*(set(_WORDS.findall(text)) for text in theirs))
        same = common <= set(_WORDS.findall(own)) and len(set(theirs)) > 1
        return [] if same else [("", _shown(own, theirs[0]))]
    found: dict[str, tuple[str, str]] = {}
    for path in {**others[0], **mine}:
        value, usual = mine.get(path, _ABSENT), others[0].get(path, _ABSENT)
        if value != usual and all(other.get(path, _ABSENT) == usual for other in others):
            name = _name(path)
            if name not in found and len(found) < _MOST_FIELDS:
                found[name] = _shown(value, usual)
    return list(found.items())


def field_names(result: str) -> set[str]:
    try:
        return {_name(path) for path, _ in _leaves(msgspec.json.decode(result), ())}
    except (ValueError, RecursionError):
        return set()


def parting_point(one: str, other: str) -> int:
    unlike = (at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(unlike, min(len(one), len(other)))


def _name(path: tuple[str | int, ...]) -> str:
    return ".".join(part for part in path if isinstance(part, str))


def _leaves(value: Any, path: tuple[str | int, ...]) -> Iterator[tuple[tuple[str | int, ...], Any]]:
    if isinstance(value, dict | list) and value:
        for name, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(item, (*path, name))
    else:
        yield path, value


def _shown(one: Any, other: Any, width: int = 48) -> tuple[str, str]:
    """Long values are shown from near where they part."""
    texts = ["absent" if each is _ABSENT else canonical(each).decode() for each in (one, other)]
    start = 0
    if max(map(len, texts)) > width:
        parts_at = parting_point(*texts)
        start = parts_at - width // 3 if parts_at > width * 2 // 3 else 0
    first, second = (one_line("…" * bool(start) + text[start:], width) for text in texts)
    return first, second
