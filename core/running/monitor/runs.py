"""Define one run of an agent in production, and what a source of runs must offer."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Sequence
from typing import Generic, Protocol, TypeVar

import msgspec

from passgrid.core.analysis.diagnosis.bounds import Rules
from passgrid.core.analysis.diagnosis.modes import modes_of
from passgrid.core.analysis.diagnosis.trace import Trace
from passgrid.core.records.events import NO_USAGE, Outcome, Step, TrialDetail, Usage
from passgrid.core.records.state import Note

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

    def diagnosed_mode(self) -> str:
        """Return the most informative failure mode, which the steps may show."""
        if self.outcome is not Outcome.FAIL or not self.steps:
            return self.mode
        detail = TrialDetail("", 1, "", steps=list(self.steps))
        return modes_of(Note(self.mode, self.reason), detail, Trace(detail), None, Rules())[0]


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

    def __init__(self) -> None:
        self._values: OrderedDict[object, Value] = OrderedDict()
        self.get = self._values.get

    def put(self, key: object, value: Value) -> None:
        self._values[key] = value
        if len(self._values) > REMEMBERED_IDS:
            self._values.popitem(last=False)
