"""Find an agent's answer and cost in its JSON, by `--answer-path` and `--cost-path`."""

from __future__ import annotations

import re
from typing import Any

from passgrid.core.base.text import listing
from passgrid.core.records.events import Usage
from passgrid.core.records.steps import amount
from passgrid.core.running.sandbox.sandbox import Sandbox


class NotFound(Exception):
    """A path leads to no value. The message starts with the path's option."""

    def __init__(self, message: str, depth: int = 0) -> None:
        super().__init__(message)
        self.depth = depth  # This many of the path's keys were found.


class JsonPath:
    """A path lists keys and positions, as in `data.0.text` or `$.data[-1].text`."""

    def __init__(self, option: str, text: str) -> None:
        self.option = option
        self.keys: list[str] = re.findall(r"[^$.\[\]/'\"]+", text)

    def find(self, document: Any) -> Any:
        """Return the value at this path, or raise `NotFound`."""
        value = document
        for depth, key in enumerate(self.keys):
            if isinstance(value, dict) and key in value:
                value = value[key]
            elif isinstance(value, list) and _is_position_in(value, key):
                value = value[int(key)]
            else:
                raise NotFound(f"{self.option} finds no '{key}'{_what_there_is(value)}", depth)
        return value


def json_path(option: str, text: str | None) -> JsonPath | None:
    return None if text is None else JsonPath(option, text)


def _is_position_in(items: list[Any], key: str) -> bool:
    return bool(re.fullmatch(r"-?\d{1,9}", key)) and -len(items) <= int(key) < len(items)


def _what_there_is(value: Any) -> str:
    if isinstance(value, dict) and value:
        return f"; there is {listing(value, most=30)}"
    if isinstance(value, list):
        return f"; there is a list of {len(value):,}"
    return ""


def record_cost(sandbox: Sandbox, value: Any) -> None:
    """Take the value as the trial's whole cost, in place of what its steps add up to."""
    if isinstance(value, str):
        value = value.strip().removeprefix("$")
    cost = amount(value)
    if cost is None:
        note_missing_cost(sandbox, "--cost-path finds something that is not a number of dollars")
    else:
        sandbox.log.usage = sandbox.log.usage.unless_in(Usage(cost=cost))


def note_missing_cost(sandbox: Sandbox, why: str) -> None:
    sandbox.notice(f"A trial's cost could not be read: {why}.")
