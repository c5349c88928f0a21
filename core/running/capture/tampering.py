"""A condition's faults and temperature, written into the requests of an unmodified agent."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import Any

from passgrid.core.base.errors import describe
from passgrid.core.input.chat.messages import objects, table, text_of
from passgrid.core.input.chat.transcript import Transcript
from passgrid.core.vocabulary.faults import Faults
from passgrid.core.vocabulary.steps import offered
from passgrid.core.vocabulary.values import as_text


class Tamperer:
    """Each request repeats the results so far, so each keeps the fault that it first met."""

    def __init__(
        self, faults: Faults | None, temperature: float | None, transcript: Transcript
    ) -> None:
        self._faults, self._temperature, self._transcript = faults, temperature, transcript
        self._changes: dict[tuple[str, int], dict[str, Any]] = {}

    def rewrite(self, body: dict[str, Any]) -> None:
        if self._temperature is not None:
            body["temperature"] = self._temperature
        if (faults := self._faults) is None:
            return
        seen: Counter[str] = Counter()
        for call_id, holder, key in _results(body):
            seen[call_id] += 1
            if (place := (call_id, seen[call_id])) not in self._changes:
                self._changes[place] = self._change(faults, call_id, holder, key)
            holder.update(self._changes[place])
        _withdraw_tools(body, faults)

    def _change(
        self, faults: Faults, call_id: str, holder: dict[str, Any], key: str
    ) -> dict[str, Any]:
        if (call := self._transcript.awaited(call_id)) is None:
            return {}
        kind, text = faults.strike(call.name), text_of(holder.get(key))
        self._transcript.faults[call_id] = kind
        if error := faults.error(kind, call.name):
            flag = {"is_error": True} if holder.get("type") == "tool_result" else {}
            return {key: f"Error: {describe(error)}", **flag}
        given = as_text(faults.result(kind, call.name, call.arguments, text))
        return {} if given == text else {key: given}


def _results(body: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any], str]]:
    """Each tool result of any dialect: its call's id, the object, and the key of its text."""
    for message in (*objects(body.get("messages")), *objects(body.get("input"))):
        if message.get("role") == "tool":
            yield as_text(message.get("tool_call_id")), message, "content"
        elif as_text(message.get("type")).endswith("_call_output"):
            yield as_text(message.get("call_id")), message, "output"
        for block in objects(message.get("content")):
            if block.get("type") == "tool_result":
                yield as_text(block.get("tool_use_id")), block, "content"


def _withdraw_tools(body: dict[str, Any], faults: Faults) -> None:
    tools = objects(body.get("tools"))
    left = [
        tool for tool, name in zip(tools, offered(tools)[0], strict=True) if faults.offers(name)
    ]
    if len(left) == len(tools):
        return
    body["tools"] = left
    # Providers refuse an empty list, and the demand for a tool that is not on it.
    if not (left and faults.offers(offered([table(body.get("tool_choice"))])[0][0])):
        body.pop("tool_choice", None)
    for key in () if left else ("tools", "parallel_tool_calls"):
        body.pop(key, None)
