"""Turning a conversation with a model into steps."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable

from passgrid.core.base.text import one_line
from passgrid.core.input.chat.messages import Message, Reply, ToolCall, ToolResult
from passgrid.core.vocabulary.events import Step, StepKind
from passgrid.core.vocabulary.steps import bounded, kept_text

Offer = tuple[list[str], list[str]]  # Tools' names, and the digests of their schemas.
NO_TOOLS: Offer = ([], [])
# Looking up an enum's member is slow on Python 3.11, and an import makes very many steps.
_MESSAGE = StepKind.MESSAGE
_MODEL = StepKind.MODEL
_TOOL = StepKind.TOOL


def model_step(
    reply: Reply, tools: Offer, at: float | None, took: float | None, place: int | None = None
) -> Step:
    """The step of a model's reply. `place` is its index in an imported list of messages."""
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
    """The step of a tool call. `result` is None if the model was never sent one."""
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
    """Passes each step of a conversation to `add` once, though every request repeats its past."""

    def __init__(self, add: Callable[[Step], None]) -> None:
        self._add = add
        self._times_recorded: Counter[int] = Counter()  # By the hash of a message or a result.
        self._awaiting_result: list[tuple[ToolCall, int | None]] = []  # Each with its place.
        self.place: int | None = None  # The current message's index in an imported list.
        self.faults: dict[str, str] = {}  # The fault injected into a result, by its call's id.

    def awaited(self, call_id: str) -> ToolCall | None:
        """The call with this id, if its result has not been seen yet."""
        for call, _ in self._awaiting_result:
            if call.id == call_id:
                return call
        return None

    def request(self, messages: Iterable[Message], at: float | None) -> None:
        """Record what is new in a request. The model's own turns were recorded as replies."""
        times_in_request: Counter[int] = Counter()
        for message in messages:
            for result in message.results:
                if self._is_new(hash(result.id), times_in_request):
                    self._record_result(result, at)
            if message.role == "assistant":
                continue
            if self._is_new(hash((message.role, message.text)), times_in_request):
                self._record_text(message, at)

    def hear(self, message: Message, at: float | None) -> None:
        """Record a message to the model that is known to be new."""
        for result in message.results:
            self._record_result(result, at)
        self._record_text(message, at)

    def reply(self, reply: Reply, tools: Offer, at: float | None, took: float | None) -> None:
        """Record the model's reply. Each of its calls is recorded when the result is seen."""
        self._add(model_step(reply, tools, at, took, self.place))
        for call in reply.message.calls:
            self._awaiting_result.append((call, self.place))

    def end(self, at: float | None) -> None:
        """Record the calls whose results were never sent back."""
        for call, place in self._awaiting_result:
            self._add(tool_step(call, None, at, place=place))
        self._awaiting_result = []

    def _is_new(self, key: int, times_in_request: Counter[int]) -> bool:
        """Count one occurrence. It is new if no earlier request held that many."""
        times_in_request[key] += 1
        if times_in_request[key] <= self._times_recorded[key]:
            return False
        self._times_recorded[key] += 1
        return True

    def _record_text(self, message: Message, at: float | None) -> None:
        if message.text:
            role = one_line(message.role)
            self._add(Step(_MESSAGE, role, kept_text(message.text), at=at, message=self.place))

    def _record_result(self, result: ToolResult, at: float | None) -> None:
        for index, (call, place) in enumerate(self._awaiting_result):
            if call.id == result.id:
                del self._awaiting_result[index]
                fault = self.faults.pop(call.id, "")
                self._add(tool_step(call, result, at, place=place, fault=fault))
                return
