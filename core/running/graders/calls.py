"""Grading by the calls that a task expects, and then as usual."""

from __future__ import annotations

from collections.abc import Sequence

import msgspec

from passgrid.core.base.errors import NoVerdict, PassgridError
from passgrid.core.base.text import one_line
from passgrid.core.input.tasks import field_of
from passgrid.core.running.graders.base import Grader
from passgrid.core.running.sandbox import Sandbox
from passgrid.core.running.trial.verdict import PASSED, Verdict, failed
from passgrid.core.vocabulary import expected_calls
from passgrid.core.vocabulary.events import Step, Task
from passgrid.core.vocabulary.expected_calls import ExpectedCall
from passgrid.core.vocabulary.steps import arguments_text, is_gap

_MOST_PROBLEMS = 3
_NO_STEPS = (
    "Some trials recorded no step at all, so they failed their expected_calls. If the agent does "
    "call tools, use --capture, $PASSGRID_STEPS or trial.tool()."
)


class CallsGrader(Grader):
    sees_thinking = True  # The usual grader decides for itself.

    def __init__(self, usual: Grader, in_order: bool) -> None:
        self._usual = usual
        self._in_order = in_order
        self._usual_applies: dict[str, bool] = {}
        self.label = f"expected calls, then {usual.label}"
        self.needs_surroundings = usual.needs_surroundings
        self.scripts = usual.scripts
        self.commands = usual.commands

    def applies_to(self, task: Task) -> bool:
        self._usual_applies[task.id] = self._usual.applies_to(task)
        self.caveats = self._usual.caveats
        return bool(_calls_expected_of(task)) or self._usual_applies[task.id]

    async def grade(self, answer: str, task: Task, sandbox: Sandbox) -> Verdict:
        steps = sandbox.log.steps + sandbox.log.traced
        if problem := self._problem_with(_calls_expected_of(task), steps):
            if any(map(is_gap, steps)):
                raise NoVerdict(f"{problem}, but some of the trial's steps went unseen")
            if not steps:
                sandbox.notice(_NO_STEPS)
            return failed("wrong call", problem)
        if self._usual_applies.get(task.id, True):
            return await self._usual.verdict_on(answer, task, sandbox)
        return PASSED

    def _problem_with(self, expected: list[ExpectedCall], steps: Sequence[Step]) -> str:
        unmet = [each for each in expected_calls.match(expected, steps) if not each.is_met]
        if unmet:
            return "; ".join(each.problem for each in unmet[:_MOST_PROBLEMS])
        if self._in_order and (number := expected_calls.first_out_of_order(expected, steps)):
            early, late = expected[number].tool, expected[number - 1].tool
            if early == late:
                early, late = (_with_arguments(expected[index]) for index in (number, number - 1))
            return f"the order is wrong: {early} came before {late}, and not after it"
        return ""


def _with_arguments(call: ExpectedCall) -> str:
    return f"{call.tool}({one_line(arguments_text(call.arguments), 60)})"


def _calls_expected_of(task: Task) -> list[ExpectedCall]:
    try:
        return expected_calls.parse(field_of(task, expected_calls.FIELD) or [])
    except msgspec.ValidationError as error:
        raise PassgridError(
            f"the expected_calls of the task '{one_line(task.id)}' cannot be read ({error})",
            'Write them like [{"tool": "refund", "arguments": {"amount": 20}}].',
        ) from None
