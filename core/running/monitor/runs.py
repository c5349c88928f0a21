"""Define one run of an agent in production, and what a source of runs must offer."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Sequence
from typing import Any, Generic, Protocol, TypeVar

import msgspec

from passgrid.core.analysis.diagnosis.bounds import Rules
from passgrid.core.analysis.diagnosis.modes import modes_of
from passgrid.core.analysis.diagnosis.trace import Trace
from passgrid.core.input.chat.messages import as_object, objects_in, text_of
from passgrid.core.records.events import NO_USAGE, Outcome, Step, TrialDetail, Usage
from passgrid.core.records.state import Note
from passgrid.core.records.values import as_text, structure_in

REMEMBERED_IDS = 50_000
ALL_RUNS = "all"
Value = TypeVar("Value")


class Run(msgspec.Struct):
    kind: str
    outcome: Outcome  # The outcome is SKIPPED where nothing has judged the run.
    mode: str = ""
    reason: str = ""
    score: float | None = None
    duration: float | None = None
    usage: Usage = NO_USAGE
    steps: Sequence[Step] = ()
    number: int = 0  # A run is numbered when it is recorded, and a late verdict repeats the number.
    input: Any = None  # The input is as the source gave it. `request_in` makes text of it.
    expected: str = ""
    trace_id: str = ""

    def diagnosed_mode(self) -> str:
        """Return the most informative failure mode, which the steps may show."""
        if self.outcome is not Outcome.FAIL or not self.steps:
            return self.mode
        detail = TrialDetail("", 1, "", steps=list(self.steps))
        return modes_of(Note(self.mode, self.reason), detail, Trace(detail), None, Rules())[0]


def request_in(logged: object) -> str:
    """Return a logged input as a task's. Of a chat, that is what was said up to the user's last
    message, since the rest is the agent's own prompt and work.
    """
    data = structure_in(logged)
    chat = [
        {"role": message["role"], "content": text}
        for message in objects_in(as_object(data).get("messages", data))
        if message.get("role") in ("user", "assistant") and (text := _text_in(message))
    ]
    while chat and chat[-1]["role"] != "user":
        chat.pop()
    if len(chat) == 1:
        return as_text(chat[0]["content"])
    return as_text(chat or logged)


def _text_in(message: dict[str, Any]) -> str:
    """Return a message's text, in the form of Chat Completions or of OpenTelemetry."""
    parts = [part for part in objects_in(message.get("parts")) if part.get("type") == "text"]
    return text_of(message.get("content") or [part.get("content") for part in parts])


class RunSource(Protocol):
    label: str

    @property
    def ended(self) -> bool: ...

    def read(self) -> list[Run] | None:
        """Return the next few runs, or None if nothing has come."""

    def close(self) -> list[Run]:
        """Return the runs that were still held back."""


class Recent(Generic[Value]):
    """This mapping forgets its oldest keys."""

    def __init__(self, size: int = REMEMBERED_IDS) -> None:
        self._size = size
        self._values: OrderedDict[object, Value] = OrderedDict()
        self.get = self._values.get

    def put(self, key: object, value: Value) -> None:
        self._values[key] = value
        if len(self._values) > self._size:
            self._values.popitem(last=False)
