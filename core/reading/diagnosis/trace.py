"""Put a trial's steps into the form in which they are compared."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import msgspec

from passgrid.core.vocabulary import unseen
from passgrid.core.vocabulary.events import Step, StepKind, TrialDetail
from passgrid.core.vocabulary.steps import canonical, has_failed

CallKey = tuple[str, bytes]  # A key is the tool and its encoded arguments.

_OTHER_ROLES = ("user", "system", "developer", "human", "tool", "observation", "log", "passgrid")
# Looking up an enum's member is slow on Python 3.11, and these are needed for every step.
_CALL_KINDS = frozenset({StepKind.TOOL, StepKind.HANDOFF})
_MODEL = StepKind.MODEL
_MESSAGE = StepKind.MESSAGE


class TracedCall(msgspec.Struct, gc=False):
    """Describes a tool call or a handoff."""

    position: int  # This is the call's index among the trial's steps.
    tool: str
    key: CallKey
    result: str
    failed: bool
    step: Step

    @property
    def arguments(self) -> dict[str, Any]:
        """Return the arguments by name. A value that is not an object gets the name ""."""
        arguments = self.step.arguments
        if isinstance(arguments, dict):
            return arguments
        if arguments is None:
            return {}
        return {"": arguments}


class Trace:
    def __init__(self, detail: TrialDetail | None) -> None:
        self.steps: Sequence[Step] = ()
        self.answer: str | None = None
        self.diff: str | None = None
        self.failed_checks: Sequence[str] = ()
        if detail is not None:
            self.diff = detail.diff
            self.failed_checks = detail.failed_checks
            self.steps = detail.steps
            self.answer = detail.answer
        self.calls = [
            TracedCall(
                position=position,
                tool=step.name,
                key=(step.name, canonical(step.arguments)),
                result=step.error or step.text,
                failed=has_failed(step),
                step=step,
            )
            for position, step in enumerate(self.steps)
            if step.kind in _CALL_KINDS
        ]

    @cached_property
    def why_incomplete(self) -> str:
        """Return why steps may be missing, or "". Such steps cannot show what was not done."""
        return unseen.why_incomplete(self.steps)

    @cached_property
    def errors(self) -> list[TracedCall]:
        return [call for call in self.calls if call.failed]

    @cached_property
    def unrecovered_errors(self) -> list[TracedCall]:
        """Return the failed calls whose tool never worked afterwards."""
        if not self.errors or self.why_incomplete:
            return []
        last_success = {call.tool: call.position for call in self.calls if not call.failed}
        return [call for call in self.errors if last_success.get(call.tool, -1) < call.position]

    @cached_property
    def calls_with_results(self) -> list[tuple[CallKey, str]]:
        return [(call.key, call.result) for call in self.calls]

    @cached_property
    def messages(self) -> dict[int, str]:
        """Return what the agent itself said, by the position of the step, in order."""
        return {
            position: step.text
            for position, step in enumerate(self.steps)
            if step.text and _is_from_agent(step)
        }

    @cached_property
    def last_words(self) -> str:
        """Return the answer, or without one, the agent's last message."""
        if self.answer:
            return self.answer
        return next(reversed(self.messages.values()), "")

    @cached_property
    def last_position(self) -> int | None:
        """Return the position of the agent's last message or call."""
        positions = list(self.messages)
        if self.calls:
            positions.append(self.calls[-1].position)
        return max(positions, default=None)


def _is_from_agent(step: Step) -> bool:
    if step.kind == _MESSAGE:
        return step.name not in _OTHER_ROLES
    return step.kind == _MODEL
