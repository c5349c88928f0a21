"""Turn a conversation with a model into steps."""

from __future__ import annotations

from collections.abc import Callable
from itertools import count

from passgrid.core.base.text import one_line
from passgrid.core.input.chat.messages import Message, Reply, ToolCall, ToolResult
from passgrid.core.records.events import Step, StepKind
from passgrid.core.records.steps import bounded, kept_text

Offer = tuple[list[str], list[str]]  # An offer is the tools' names, and their schemas' digests.
NO_TOOLS: Offer = ([], [])
# Looking up an enum's member is slow on Python 3.11, and an import makes very many steps.
_MESSAGE = StepKind.MESSAGE
_MODEL = StepKind.MODEL
_TOOL = StepKind.TOOL


def model_step(
    reply: Reply, tools: Offer, at: float | None, took: float | None, place: int | None = None
) -> Step:
    """Return the step of a model's reply. `place` is its index in an imported list."""
    names, digests = tools
    return Step(
        kind=_MODEL,
        name=one_line(reply.model),
        text=kept_text(reply.message.text),
        at=at,
        duration=took,
        usage=reply.usage,
        tools=names,
        schemas=digests,
        message=place,
    )


def tool_step(
    call: ToolCall,
    result: ToolResult | None,
    at: float | None,
    took: float | None = None,
    *,
    place: int | None = None,
    writes: bool | None = None,
    fault: str = "",
) -> Step:
    """Return the step of a tool call. `result` is None if the model was never sent one."""
    text = ""
    error = ""
    if result and result.is_error:
        error = kept_text(result.text) or "error"
    elif result:
        text = kept_text(result.text)
    return Step(
        kind=_TOOL,
        name=one_line(call.name),
        text=text,
        arguments=bounded(call.arguments),
        error=error,
        at=at,
        duration=took,
        message=place,
        writes=writes,
        fault=fault,
    )


class Transcript:
    """A transcript passes each step to `add`. A call's step waits for its result."""

    def __init__(self, add: Callable[[Step], None]) -> None:
        self._add = add
        self._numbers = count()
        # These calls have no result yet. Each is kept with its place, under its number.
        self._waiting: dict[int, tuple[ToolCall, int | None]] = {}
        # An id may have several numbers, since some servers repeat ids. The last gets the next
        # result.
        self._waiting_with_id: dict[str, list[int]] = {}
        self.place: int | None = None  # This is the current message's index in an imported list.
        self.faults: dict[str, str] = {}  # This maps a call's id to the fault in its result.

    def awaited(self, call_id: str) -> ToolCall | None:
        """Return the call that the next result with this id belongs to."""
        numbers = self._waiting_with_id.get(call_id)
        return self._waiting[numbers[-1]][0] if numbers else None

    def hear(self, message: Message, at: float | None) -> None:
        """Record a message to the model."""
        for result in message.results:
            self._record_result(result, at)
        if message.text:
            role = one_line(message.role)
            self._add(Step(_MESSAGE, role, kept_text(message.text), at=at, message=self.place))

    def reply(self, reply: Reply, tools: Offer, at: float | None, took: float | None) -> None:
        """Record the model's reply."""
        self._add(model_step(reply, tools, at, took, self.place))
        self.expect(reply.message.calls, reply.message.results, at)

    def expect(self, calls: list[ToolCall], results: list[ToolResult], at: float | None) -> None:
        """Note the calls of one reply, and record those whose results came with it."""
        numbered = [(next(self._numbers), call) for call in calls]
        for number, call in numbered:
            self._waiting[number] = (call, self.place)
        # A result belongs to the latest reply that used its id, and there to the first such call.
        for number, call in reversed(numbered):
            self._waiting_with_id.setdefault(call.id, []).append(number)
        for result in results:
            self._record_result(result, at)

    def end(self, at: float | None) -> None:
        """Record the calls whose results were never seen."""
        for call, place in self._waiting.values():
            self._add(tool_step(call, None, at, place=place))
        self._waiting = {}
        self._waiting_with_id = {}

    def _record_result(self, result: ToolResult, at: float | None) -> None:
        numbers = self._waiting_with_id.get(result.id)
        if numbers:
            call, place = self._waiting.pop(numbers.pop())
            fault = self.faults.pop(call.id, "")
            self._add(tool_step(call, result, at, place=place, fault=fault))
