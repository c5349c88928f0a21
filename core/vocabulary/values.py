"""Any value that a file or an agent gives, as text or as JSON data."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

from passgrid.core.base.text import storable

_MOST_NESTING = 100
_FENCED = re.compile(r"```[a-zA-Z]*\s*(.*?)```", re.DOTALL)


class WrittenFloat(float):
    """A number that remembers how it was written, so that the id 1.10 is not the id 1.1."""

    written: str

    def __new__(cls, written: str) -> WrittenFloat:
        number = super().__new__(cls, written)
        number.written = written
        return number


def as_text(value: object) -> str:
    """A field as an agent or a grader receives it."""
    if isinstance(value, str):
        return value if value.isascii() else storable(value)
    if isinstance(value, WrittenFloat):
        return value.written
    if value is None:
        return ""
    data = to_json_data(value)
    return data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)


def to_json_data(value: object, depth: int = 0) -> Any:
    """Any Python value as JSON data. What JSON cannot hold becomes its text."""
    if value is None or type(value) in (bool, int) or (type(value) is str and value.isascii()):
        return value
    if isinstance(value, str):
        return storable(str.__str__(value))
    if isinstance(value, int):
        return int(value)
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else str(value)
    if depth < _MOST_NESTING:
        if type(value) is dict or isinstance(value, Mapping):
            return {
                storable(str(key)): to_json_data(item, depth + 1) for key, item in value.items()
            }
        if isinstance(value, list | tuple):
            return [to_json_data(item, depth + 1) for item in value]
        for method in ("tolist", "model_dump"):
            if callable(convert := getattr(value, method, None)) and not isinstance(value, type):
                return to_json_data(convert(), depth + 1)
        return storable(str(value))
    return "[nested too deeply]"


def json_in(text: str) -> Iterator[Any]:
    """Whichever parse of: the text, its last fenced block, and the span of its braces."""
    braces = text[text.find("{") : text.rfind("}") + 1]
    for candidate in (text, *_FENCED.findall(text)[-1:], braces):
        try:
            yield json.loads(candidate)
        except (ValueError, RecursionError):
            continue
