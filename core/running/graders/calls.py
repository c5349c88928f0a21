"""Grade by the calls that a task expects or forbids."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import msgspec

from passgrid.core.base.errors import NoVerdict, PassgridError
from passgrid.core.base.text import one_line
from passgrid.core.input.tasks import field_of
from passgrid.core.records import expected_calls
from passgrid.core.records.events import Step, Task
from passgrid.core.records.expected_calls import ExpectedCall
from passgrid.core.records.steps import arguments_text, shows_the_agents_work, why_incomplete
from passgrid.core.running.context.messages import PASSED, Doubt, Part, Verdict, failed
from passgrid.core.running.graders.base import Grader
from passgrid.core.running.sandbox.sandbox import Sandbox

_MOST_PROBLEMS = 3
# An agent that calls nothing leaves no steps, and neither does one that nothing is watching.
_NOTHING_WAS_SEEN = Doubt(Part.STEPS, "no step was recorded", is_absence=True)


class CallRules(NamedTuple):
    expected: list[ExpectedCall]
    forbidden: list[ExpectedCall]


class CallsGrader(Grader):
    label = "the tasks' calls"
    may_hang = False
    sees_thinking = True  # It does not look at the answer.

    def __init__(self, in_order: bool) -> None:
        self._in_order = in_order

    def applies_to(self, task: Task) -> bool:
        return any(rules_of(task))

    async def grade(self, answer: str, task: Task, sandbox: Sandbox) -> Verdict:
        steps = sandbox.log.steps + sandbox.log.traced
        verdict = self._verdict(rules_of(task), steps)
        if shows_the_agents_work(steps):
            return verdict
        return replace(verdict, doubt=_NOTHING_WAS_SEEN)

    def _verdict(self, rules: CallRules, steps: Sequence[Step]) -> Verdict:
        """Judge the calls. The absence of a call counts only if all steps were seen."""
        forbidden = expected_calls.forbidden_among(rules.forbidden, steps)
        if made := next((each for each in forbidden if each.is_met), None):
            return failed("wrong call", f"it called {_in_words(made.expected)}, which it must not")

        unmet = [each for each in expected_calls.match(rules.expected, steps) if not each.is_met]
        surely_unmet = [each for each in unmet if not each.may_be_met]
        problem = "; ".join(each.problem for each in surely_unmet[:_MOST_PROBLEMS])
        if not unmet:
            problem = self._order_problem(rules.expected, steps)
        if (problem or rules.forbidden) and (why := why_incomplete(steps)):
            doubt = problem or "it may have made a forbidden call"
            raise NoVerdict(f"{doubt}, but some of the trial's steps went unseen: {why}")
        if problem:
            return failed("wrong call", problem)
        if unmet or forbidden:
            raise NoVerdict([*unmet, *forbidden][0].problem)
        return PASSED

    def _order_problem(self, expected: list[ExpectedCall], steps: Sequence[Step]) -> str:
        number = expected_calls.first_out_of_order(expected, steps) if self._in_order else None
        if not number:
            return ""
        early, late = expected[number].tool, expected[number - 1].tool
        if early == late:
            early, late = (_in_words(expected[index]) for index in (number, number - 1))
        return f"the order is wrong: {early} came before {late}, and not after it"


def _in_words(call: ExpectedCall) -> str:
    if not call.arguments:
        return call.tool
    return f"{call.tool}({one_line(arguments_text(call.arguments), 60)})"


def rules_of(task: Task) -> CallRules:
    written = field_of(task, expected_calls.FIELD)
    field = expected_calls.FIELD
    try:
        expected = expected_calls.parse(written or [])
        field = expected_calls.FORBIDDEN_FIELD
        forbidden = expected_calls.parse_forbidden(field_of(task, field) or [])
    except msgspec.ValidationError as error:
        raise PassgridError(
            f"the {field} of the task '{one_line(task.id)}' cannot be read ({error})",
            'Write them like [{"tool": "refund", "arguments": {"amount": 20}}].',
        ) from None
    is_left_blank = written is None or (isinstance(written, str) and not written.strip())
    if not (expected or is_left_blank):
        forbidden.append(ExpectedCall("*"))  # An empty list says that no tool may be called.
    return CallRules(expected, forbidden)
