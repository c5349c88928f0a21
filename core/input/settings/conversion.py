"""Check values against a table's types, with errors in plain words."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import msgspec

from passgrid.core.base.errors import PassgridError

T = TypeVar("T")
# A label takes a setting's dotted key, and returns what to call the setting in an error.
Label = Callable[[str], str]

_PLAIN_WORDS = {
    "Expected": "expected",
    "Invalid enum value": "there is no choice",
    "int": "a whole number",
    "float": "a number",
    "str": "text",
    "bool": "true or false",
    "array": "a list",
    "object": "a table",
    ">=": "of at least",
    "<=": "of at most",
}


class SettingError(PassgridError):
    """A setting is bad. `key` is its dotted path, by which its line in a file can be found."""

    def __init__(self, key: str, cause: str, remedy: str) -> None:
        super().__init__(cause, remedy)
        self.key = key


def convert(values: Mapping[str, Any], table: type[T], prefix: str = "", label: Label = str) -> T:
    """Build the table from its values. `prefix` is the table's own dotted key, with a final dot."""
    try:
        return msgspec.convert(values, table, strict=False)
    except UnicodeEncodeError:
        raise SettingError(prefix, "a setting is not valid text", "Write it in UTF-8.") from None
    except msgspec.ValidationError as error:
        # msgspec writes: Expected `int`, got `str` - at `$.error_exit[0]`
        problem, _, place = str(error).partition(" - at `$.")
        key = prefix + re.sub(r"\[.*|`", "", place)
        cause = f"{label(key)}: {_in_plain_words(problem)}"
        raise SettingError(key, cause, "See `passgrid run --help` for what it takes.") from None


def _in_plain_words(problem: str) -> str:
    problem = re.sub(r" \| null|`", "", problem)
    for term, words in _PLAIN_WORDS.items():
        problem = re.sub(rf"(?<!\w){term}(?!\w)", words, problem)
    return problem
