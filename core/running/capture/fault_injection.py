"""Write a condition's faults and temperature into the requests of an unmodified agent."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator
from typing import Any

from passgrid.core.base.errors import describe
from passgrid.core.input.chat.messages import (
    as_object,
    objects_in,
    text_of,
)
from passgrid.core.input.chat.transcript import Transcript
from passgrid.core.records.faults import Faults
from passgrid.core.records.steps import json_or_text, offered
from passgrid.core.records.values import as_text


class FaultInjector:
    """An injector keeps each result's first fault, since later requests repeat that result."""

    def __init__(
        self, faults: Faults | None, temperature: float | None, transcript: Transcript
    ) -> None:
        self._faults = faults
        self._temperature = temperature
        self._transcript = transcript
        # The key is the call's id and which use of that id it is, since some servers repeat their
        # ids.
        self._changes: dict[tuple[str, int], dict[str, Any]] = {}

    def rewritten(self, request: bytes) -> bytes:
        body = json_or_text(request.decode(errors="replace"))
        if not isinstance(body, dict):
            return request
        if self._temperature is not None:
            body["temperature"] = self._temperature
        if self._faults is not None:
            self._inject(self._faults, body)
        return json.dumps(body).encode()

    def _inject(self, faults: Faults, body: dict[str, Any]) -> None:
        uses: Counter[str] = Counter()
        for call_id, holder, key in _results(body):
            uses[call_id] += 1
            place = (call_id, uses[call_id])
            if place not in self._changes:
                self._changes[place] = self._change(faults, call_id, holder, key)
            holder.update(self._changes[place])
        _withdraw_tools(body, faults)

    def _change(
        self, faults: Faults, call_id: str, holder: dict[str, Any], key: str
    ) -> dict[str, Any]:
        """Draw a fault for a new result, and return the keys to set in its object."""
        call = self._transcript.awaited(call_id)
        if call is None or call.built_in:  # The provider prescribes the form of its result.
            return {}
        fault = faults.strike(call.name)
        self._transcript.faults[call_id] = fault
        error = faults.error(fault, call.name)
        if error:
            change: dict[str, Any] = {key: f"Error: {describe(error)}"}
            if holder.get("type") == "tool_result":
                change["is_error"] = True
            return change
        text = text_of(holder.get(key))
        changed_text = as_text(faults.result(fault, call.name, call.arguments, text))
        return {} if changed_text == text else {key: changed_text}


def _results(body: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any], str]]:
    """Yield each tool result of any dialect: its call's id, the object, and its text's key."""
    for message in (*objects_in(body.get("messages")), *objects_in(body.get("input"))):
        if message.get("role") == "tool":
            yield as_text(message.get("tool_call_id")), message, "content"
        elif as_text(message.get("type")).endswith("_call_output"):
            yield as_text(message.get("call_id")), message, "output"
        for block in objects_in(message.get("content")):
            if block.get("type") == "tool_result":
                yield as_text(block.get("tool_use_id")), block, "content"


def _withdraw_tools(body: dict[str, Any], faults: Faults) -> None:
    """Take the tools that have disappeared out of the request."""
    tools = objects_in(body.get("tools"))
    remaining = [tool for tool in tools if faults.offers(_name_of(tool))]
    if len(remaining) == len(tools):
        return
    # Providers refuse an empty list, and the demand for a tool that is not on it.
    if not remaining:
        for key in ("tools", "tool_choice", "parallel_tool_calls"):
            body.pop(key, None)
        return
    body["tools"] = remaining
    if not faults.offers(_name_of(as_object(body.get("tool_choice")))):
        body.pop("tool_choice", None)


def _name_of(tool: dict[str, Any]) -> str:
    names, _ = offered([tool])
    return names[0]
