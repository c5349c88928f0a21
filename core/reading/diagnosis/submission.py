"""Learn from the passes with which call an agent hands in its work. Some agents have none."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from passgrid.core.reading.diagnosis.tool_names import runs_code
from passgrid.core.reading.diagnosis.trace import Trace, TracedCall
from passgrid.core.vocabulary.values import as_text

_LEAST_SHARE = 0.8
_FEWEST_PASSES = 3
_MOST_CHARACTERS = 200


class LastCall(NamedTuple):
    tool: str
    arguments: str  # These are the arguments' values, as text.
    position: int  # This is the position of the trial's last step.
    programs: tuple[str, ...] = ()  # These are the first words of the commands that the trial ran.

    @classmethod
    def of(cls, trace: Trace) -> LastCall | None:
        if trace.last_position is None:
            return None
        if not trace.calls:
            return cls("", "", trace.last_position)
        call = trace.calls[-1]
        commands = [_arguments_of(each) for each in trace.calls if runs_code(each.tool)]
        programs = tuple([sys.intern(command.partition(" ")[0]) for command in commands])
        return cls(call.tool, _arguments_of(call), trace.last_position, programs)


def _arguments_of(call: TracedCall) -> str:
    arguments = " ".join([as_text(value) for value in call.arguments.values()])
    return arguments.strip()[:_MOST_CHARACTERS]


class SubmitCall(NamedTuple):
    """Identifies the submitting call by its tool alone, by its arguments, or by its program."""

    tool: str
    arguments: str = ""
    program: str = ""

    @property
    def words(self) -> str:
        return self.arguments or self.program or self.tool

    def is_made_by(self, last: LastCall, tools: Sequence[str]) -> bool:
        """Return whether a trial made this call. `tools` has the tool of each of its calls."""
        if self.program:
            return self.program in last.programs or self.program in last.arguments.split()
        if not self.arguments:
            return self.tool in tools
        return last.tool == self.tool and self.arguments in last.arguments


def find_submit_call(passes: Sequence[tuple[LastCall, Sequence[str]]]) -> SubmitCall | None:
    """Return the usual submitting call, given each pass's last call and the tools it called."""
    by_tool: Counter[SubmitCall] = Counter()
    by_arguments: Counter[SubmitCall] = Counter()
    by_program: Counter[SubmitCall] = Counter()
    for last, tools in passes:
        if len(tools) < 2:
            continue  # A trial's only call is its work, and not its way of ending.
        by_tool[SubmitCall(last.tool)] += tools.count(last.tool) == 1
        by_arguments[SubmitCall(last.tool, last.arguments)] += 1
        if runs_code(last.tool):
            program = last.programs[-1]
            by_program[SubmitCall(last.tool, program=program)] += last.programs.count(program) == 1
    for counts in (by_tool, by_arguments, by_program):
        for submit_call, trials in counts.most_common(1):
            if trials >= max(_FEWEST_PASSES, _LEAST_SHARE * len(passes)):
                return submit_call
    return None
