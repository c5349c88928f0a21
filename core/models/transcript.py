"""Steps from a conversation that is seen again, a little longer, with every request."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from passgrid.core.events import Step
from passgrid.core.models.messages import Message, Reply, ToolCall, ToolResult
from passgrid.core.steps import bounded, kept_text
from passgrid.core.text import one_line


def model_step(reply: Reply, tools: Sequence[str], at: float | None, took: float | None) -> Step:
    text = kept_text(reply.message.text)
    return Step("model", one_line(reply.model), text, None, "", at, took, reply.usage, list(tools))


def tool_step(
    call: ToolCall, result: ToolResult | None, at: float | None, took: float | None = None
) -> Step:
    text = kept_text(result.text) if result else ""
    said, error = ("", text or "error") if result and result.is_error else (text, "")
    return Step("tool", one_line(call.name), said, bounded(call.arguments), error, at, took)


class Transcript:
    def __init__(self, add: Callable[[Step], None]) -> None:
        self._add = add
        self._heard: Counter[int] = Counter()
        self._open: list[ToolCall] = []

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
            self._add(Step("message", one_line(message.role), kept_text(message.text), at=at))

    def reply(
        self, reply: Reply, tools: Sequence[str], at: float | None, took: float | None
    ) -> None:
        self._add(model_step(reply, tools, at, took))
        self._open += reply.message.calls

    def end(self, at: float | None) -> None:
        """Calls whose results were never sent back still happened."""
        for call in self._open:
            self._add(tool_step(call, None, at))
        self._open = []

    def _is_new(self, key: int, here: Counter[int]) -> bool:
        here[key] += 1
        new = here[key] > self._heard[key]
        self._heard[key] += new
        return new

    def _close(self, result: ToolResult, at: float | None) -> None:
        if call := next((call for call in self._open if call.id == result.id), None):
            self._open.remove(call)
            self._add(tool_step(call, result, at))
