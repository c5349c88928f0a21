"""Steps from a conversation that is seen again, a little longer, with every request."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

from passgrid.core.base.text import one_line
from passgrid.core.input.chat.messages import Message, Reply, ToolCall, ToolResult
from passgrid.core.vocabulary.events import Step, StepKind
from passgrid.core.vocabulary.steps import bounded, kept_text

Offer = tuple[list[str], list[str]]  # Tools' names, and the digests of their schemas.
NO_TOOLS: Offer = ([], [])


def model_step(
    reply: Reply, tools: Offer, at: float | None, took: float | None, place: int | None = None
) -> Step:
    name, text = one_line(reply.model), kept_text(reply.message.text)
    return Step(StepKind.MODEL, name, text, None, "", at, took, reply.usage, *tools, message=place)


def tool_step(
    call: ToolCall,
    result: ToolResult | None,
    at: float | None,
    took: float | None = None,
    **marks: Any,
) -> Step:
    text = kept_text(result.text) if result else ""
    said, error = ("", text or "error") if result and result.is_error else (text, "")
    return Step(
        StepKind.TOOL, one_line(call.name), said, bounded(call.arguments), error, at, took, **marks
    )


class Transcript:
    def __init__(self, add: Callable[[Step], None]) -> None:
        self._add = add
        self._heard: Counter[int] = Counter()
        self._open: list[tuple[ToolCall, int | None]] = []
        self.place: int | None = None  # Of the message at hand, in an imported list.
        self.faults: dict[str, str] = {}  # What was done to a result, by the id of its call.

    def awaited(self, call_id: str) -> ToolCall | None:
        return next((call for call, _ in self._open if call.id == call_id), None)

    def request(self, messages: Iterable[Message], at: float | None) -> None:
        """Record what is new in a request. The model's own turns were recorded as replies."""
        here: Counter[int] = Counter()
        for message in messages:
            results = [each for each in message.results if self._is_new(hash(each.id), here)]
            said = message.role != "assistant" and self._is_new(
                hash((message.role, message.text)), here
            )
            self.hear(Message(message.role, message.text if said else "", results=results), at)

    def hear(self, message: Message, at: float | None) -> None:
        for result in message.results:
            self._close(result, at)
        if message.text:
            role, text = one_line(message.role), kept_text(message.text)
            self._add(Step(StepKind.MESSAGE, role, text, at=at, message=self.place))

    def reply(self, reply: Reply, tools: Offer, at: float | None, took: float | None) -> None:
        self._add(model_step(reply, tools, at, took, self.place))
        self._open += [(call, self.place) for call in reply.message.calls]

    def end(self, at: float | None) -> None:
        """Calls whose results were never sent back still happened."""
        for call, place in self._open:
            self._add(tool_step(call, None, at, message=place))
        self._open = []

    def _is_new(self, key: int, here: Counter[int]) -> bool:
        here[key] += 1
        new = here[key] > self._heard[key]
        self._heard[key] += new
        return new

    def _close(self, result: ToolResult, at: float | None) -> None:
        for index, (call, place) in enumerate(self._open):
            if call.id == result.id:
                del self._open[index]
                fault = self.faults.pop(call.id, "")
                return self._add(tool_step(call, result, at, message=place, fault=fault))
