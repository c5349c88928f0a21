"""These functions turn any value that a file or an agent gives into text or JSON data."""

from __future__ import annotations

import ast
import json
import math
import warnings
from collections.abc import Mapping
from typing import Any

from passgrid.core.base.text import storable

_MOST_NESTING = 100


class WrittenFloat(float):
    """This number remembers how it was written, so that the id 1.10 is not the id 1.1."""

    written: str

    def __new__(cls, written: str) -> WrittenFloat:
        number = super().__new__(cls, written)
        number.written = written
        return number


def as_text(value: object) -> str:
    """Return a value as the text that an agent or a grader receives. Structures become JSON."""
    if isinstance(value, str):
        return value if value.isascii() else storable(value)
    if isinstance(value, WrittenFloat):
        return value.written
    if value is None:
        return ""
    data = to_json_data(value)
    if isinstance(data, str):
        return data
    return json.dumps(data, ensure_ascii=False)


def to_json_data(value: object, depth: int = 0) -> Any:
    """Return any Python value as JSON data. What JSON cannot hold becomes its text."""
    if value is None or type(value) in (bool, int) or (type(value) is str and value.isascii()):
        return value
    if isinstance(value, str):
        return storable(str.__str__(value))  # A subclass, such as an enum, may override __str__.
    if isinstance(value, int):
        return int(value)
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else str(value)
    if depth >= _MOST_NESTING:
        return "[nested too deeply]"
    if type(value) is dict or isinstance(value, Mapping):  # The first test is the fast one.
        return {storable(str(key)): to_json_data(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_json_data(item, depth + 1) for item in value]
    for method in ("tolist", "model_dump"):  # Numpy arrays and pydantic models have these.
        convert = getattr(value, method, None)
        if callable(convert) and not isinstance(value, type):
            return to_json_data(convert(), depth + 1)
    return storable(str(value))


def structure_in(value: object) -> Any:
    """Return the list or object that a table's cell spells, as JSON or as pandas writes it.

    Any other value comes back as it is.
    """
    if not isinstance(value, str) or not value.startswith(("[", "{")):
        return value
    try:
        return json.loads(value)
    except (ValueError, RecursionError):
        pass
    if "' '" in value or "'\n '" in value:
        return value  # numpy writes no commas, and Python would join its items into one.
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.literal_eval(value)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return value
