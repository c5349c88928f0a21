"""The call with which an agent hands in its work. It is learnt from the passes; some have none."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from passgrid.core.reading.diagnosis.trace import Trace
from passgrid.core.vocabulary.values import as_text

_LEAST_SHARE = 0.8
_FEWEST_PASSES = 3
_MOST_CHARACTERS = 200


class LastCall(NamedTuple):
    tool: str
    arguments: str  # Their values, as text.
    position: int  # Of the trial's last step.

    @classmethod
    def of(cls, trace: Trace) -> LastCall | None:
        if trace.last_position is None:
            return None
        if not trace.calls:
            return cls("", "", trace.last_position)
        call = trace.calls[-1]
        arguments = " ".join([as_text(value) for value in call.arguments.values()])
        return cls(call.tool, arguments.strip()[:_MOST_CHARACTERS], trace.last_position)


class Closing(NamedTuple):
    tool: str
    arguments: str  # Empty for a tool that is there only to close.

    def is_made_by(self, last: LastCall, tools: Sequence[str]) -> bool:
        """`tools` has the tool of each of the trial's calls."""
        if not self.arguments:
            return self.tool in tools
        return last.tool == self.tool and self.arguments in last.arguments


def find_closing(passes: Sequence[tuple[LastCall, Sequence[str]]]) -> Closing | None:
    """From each passing trial's last call, and the tools of all its calls."""
    by_tool: Counter[Closing] = Counter()
    by_arguments: Counter[Closing] = Counter()
    for last, tools in passes:
        # A trial's only call is its work, and not its way of ending.
        if len(tools) > 1:
            by_tool[Closing(last.tool, "")] += tools.count(last.tool) == 1
            by_arguments[Closing(last.tool, last.arguments)] += 1
    for closing, trials in by_tool.most_common(1) + by_arguments.most_common(1):
        if trials >= max(_FEWEST_PASSES, _LEAST_SHARE * len(passes)):
            return closing
    return None
