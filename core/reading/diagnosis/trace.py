"""A trial's steps in the form that they are compared in."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import msgspec

from passgrid.core.vocabulary.events import Step, StepKind, TrialDetail
from passgrid.core.vocabulary.steps import canonical

# Many harnesses hand an error to the model as an ordinary result.
_reads_as_error = re.compile(
    r"""\s*(?:(?:\w*error|\w*exception|failed|failure)\s*[:!]|error\b(?![ _-]*(?:rate|count|log))"""
    r"""|traceback \(most|\{\s*["']error["']\s*:(?!\s*(?:null|none|false|0\b|""|''))"""
    r"""|\{\s*["']status["']\s*:\s*["']error)""",
    re.IGNORECASE,
).match
_NOT_THE_AGENT = ("user", "system", "developer", "human", "tool", "observation", "log", "passgrid")


class Call(msgspec.Struct, gc=False):
    at: int  # Its index among the trial's steps.
    tool: str
    key: tuple[str, bytes]  # Equal for equal calls.
    result: str
    failed: bool
    step: Step

    @property
    def arguments(self) -> dict[str, Any]:
        given = self.step.arguments
        return given if isinstance(given, dict) else {} if given is None else {"": given}


class Trace:
    def __init__(self, detail: TrialDetail | None) -> None:
        self.steps: Sequence[Step] = detail.steps if detail else ()
        self.answer = detail.answer if detail else None
        self.calls = [
            Call(
                at,
                step.name,
                (step.name, canonical(step.arguments)),
                step.error or step.text,
                bool(step.error or _reads_as_error(step.text)),
                step,
            )
            for at, step in enumerate(self.steps)
            if step.kind in (StepKind.TOOL, StepKind.HANDOFF)
        ]

    @cached_property
    def errors(self) -> list[Call]:
        return [call for call in self.calls if call.failed]

    @cached_property
    def said(self) -> list[int]:
        """The indices of the steps in which an agent said something."""
        return [
            at
            for at, step in enumerate(self.steps)
            if step.text and step.kind != StepKind.TOOL and is_agents(step)
        ]

    @cached_property
    def last_words(self) -> str:
        return self.answer or (self.steps[self.said[-1]].text if self.said else "")

    @cached_property
    def end(self) -> int | None:
        """The index of the last thing that an agent did."""
        return max([*self.said[-1:], *(call.at for call in self.calls[-1:])], default=None)

    @cached_property
    def unrecovered(self) -> list[Call]:
        """The errors after which their tool never worked."""
        worked = (
            {call.tool: call.at for call in self.calls if not call.failed} if self.errors else {}
        )
        return [call for call in self.errors if worked.get(call.tool, -1) < call.at]

    @cached_property
    def doings(self) -> list[tuple[tuple[str, bytes], str]]:
        """Each call with its result."""
        return [(call.key, call.result) for call in self.calls]


def is_agents(step: Step) -> bool:
    return step.kind == StepKind.MODEL or (
        step.kind == StepKind.MESSAGE and step.name not in _NOT_THE_AGENT
    )
