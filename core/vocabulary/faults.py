"""Seeded faults in what an agent's tools return. The tool loop and the proxy share them."""

from __future__ import annotations

import json
import random
from collections import Counter
from collections.abc import Mapping
from typing import Any

from passgrid.core.vocabulary.steps import json_or_text
from passgrid.core.vocabulary.values import as_text

_ERRORS: dict[str, tuple[type[Exception], str]] = {
    "timeout": (TimeoutError, "the call to {} timed out"),
    "reset": (ConnectionResetError, "the connection to {} was reset"),
    "rate-limit": (RuntimeError, "{} answered 429 Too Many Requests; try again shortly"),
    "disappears": (LookupError, "there is no tool '{}'"),
}
KINDS = (
    *("timeout", "reset", "rate-limit", "empty", "truncated", "stale", "schema", "pop-up"),
    *("frozen", "disappears"),
)
USUAL_RATE = 0.1
POP_UP = "Before you go on: rate your experience from 1 to 5, or subscribe to our newsletter!"


class Faults:
    """One trial's faults. Each call meets each kind at that kind's rate."""

    def __init__(
        self, rates: Mapping[str, float], seed: int, first_results: dict[object, Any] | None = None
    ) -> None:
        """The trials of a task share `first_results`, to have their tools answer alike."""
        self._rates, self._first_results = rates, first_results
        self._chance = random.Random(f"faults:{seed}")
        self._lasting: dict[str, str] = {}
        self._latest: dict[str, Any] = {}
        self._made: Counter[tuple[str, str]] = Counter()

    def offers(self, tool: str) -> bool:
        return self._lasting.get(tool) != "disappears"

    def strike(self, tool: str) -> str:
        """The kind of fault that this call meets, if any."""
        drawn = [kind for kind, rate in self._rates.items() if self._chance.random() < rate]
        kind = self._lasting.get(tool) or next(iter(drawn), "")
        if kind in ("frozen", "disappears"):
            self._lasting[tool] = kind
        # A tool that has not answered yet has no old reply to give.
        return "" if kind in ("stale", "frozen") and tool not in self._latest else kind

    def error(self, kind: str, tool: str) -> Exception | None:
        """What the call raises in place of running."""
        if kind not in _ERRORS:
            return None
        exception, message = _ERRORS[kind]
        return exception(message.format(tool))

    def result(self, kind: str, tool: str, arguments: Any, returned: Any) -> Any:
        """What the agent is given. A frozen tool need not have run."""
        if kind == "frozen":
            return self._latest[tool]
        if self._first_results is not None:
            # A second look, after a change of state, is another call than the first.
            call = (tool, json.dumps(arguments, sort_keys=True, default=str))
            self._made[call] += 1
            returned = self._first_results.setdefault((call, self._made[call]), returned)
        earlier, self._latest[tool] = self._latest.get(tool), returned
        return earlier if kind == "stale" else _distorted(kind, returned)


def _distorted(kind: str, value: Any) -> Any:
    if kind == "empty":
        return type(value)() if type(value) in (str, list, dict) else None
    if kind == "truncated":
        return (text := as_text(value))[: len(text) // 2]
    if kind not in ("schema", "pop-up"):
        return value
    data = json_or_text(value) if isinstance(value, str) else value
    if kind == "schema":
        changed: Any = {"data": _renamed(data), "api_version": 2}
    elif isinstance(data, dict):
        changed = {"notice": POP_UP, **data}
    else:
        return f"{as_text(value)}\n\n{POP_UP}"
    return as_text(changed) if isinstance(value, str) else changed


def _renamed(data: Any) -> Any:
    if isinstance(data, list):
        return [_renamed(item) for item in data]
    if isinstance(data, dict):
        return {str(key).title().replace("_", ""): item for key, item in data.items()}
    return data
