"""Grade by the user's own Python function."""

from __future__ import annotations

import numbers
import re
from copy import deepcopy

from passgrid.core.base.errors import NoVerdict
from passgrid.core.base.text import one_line
from passgrid.core.input.settings.schema import Settings
from passgrid.core.records.events import Task
from passgrid.core.records.steps import record_of
from passgrid.core.running import verdicts
from passgrid.core.running.agents.python import is_boolean, verdict_of
from passgrid.core.running.context.messages import Verdict, failed
from passgrid.core.running.context.trial import Result
from passgrid.core.running.context.user_code import (
    Callee,
    Function,
    code_digest,
    is_cancellation,
    source_of,
    user_traceback,
)
from passgrid.core.running.graders.base import Grader
from passgrid.core.running.sandbox.sandbox import Sandbox

_VALUES = {"answer": "the agent's answer", "expected": "the expected answer"}
_WHAT_TO_RETURN = "It may return True or False, a score from 0 to 1, or a passgrid.Result."


class PythonGrader(Grader):
    sees_thinking = True

    def __init__(self, label: str, function: Function, settings: Settings) -> None:
        self.label = label
        self.scripts = source_of(function)
        self.code_digests = [code_digest(function)]
        self._callee = Callee(
            function, "grader", ["answer", "expected"], ["input", "trial", "steps"]
        )
        works_in_the_copy = settings.isolate and settings.sandbox_spec.kind != "none"
        self.needs_workspace = works_in_the_copy or self._callee.takes("trial")
        self.sees_steps = self._callee.takes("steps")
        guesses = self._callee.filled_by_position
        if guesses:
            filled = [f"{name} gets {_VALUES[value]}" for name, value in guesses.items()]
            self.caveats = [
                f"The parameters of {label} are filled by position: {', and '.join(filled)}. "
                "To choose, name them answer, expected, input, steps or trial."
            ]

    async def grade(self, answer: str, task: Task, sandbox: Sandbox) -> Verdict:
        values: dict[str, object] = {
            "answer": answer.strip(),
            "expected": task.expected,
            "input": task.input,
            "trial": sandbox.trial(),
        }
        if self.sees_steps:
            steps = sandbox.log.steps + sandbox.log.traced
            values["steps"] = [deepcopy(record_of(step)) for step in steps]
        try:
            returned = await self._callee(values, sandbox.log)
        except NoVerdict:
            raise
        except BaseException as error:
            if is_cancellation(error):
                raise
            return verdicts.of_grader_exception(error, user_traceback(error))
        result = _as_result(returned)
        if result is None:
            reason = f"the grader returned {one_line(repr(returned), 60)}\n\n{_WHAT_TO_RETURN}"
            return verdicts.of_unreadable_ruling(returned, reason)
        if not result.passed and not result.reason:
            return failed(
                result.mode or "wrong answer",
                f"the grader rejected '{one_line(answer, 100)}'",
                score=result.score,
            )
        return verdict_of(result, "wrong answer")


def _as_result(returned: object) -> Result | None:
    reason = ""
    if isinstance(returned, tuple) and len(returned) == 2:
        reason = str(returned[1])
        returned = returned[0]
    if isinstance(returned, Result) and returned.passed is not None:
        return returned
    if is_boolean(returned) or isinstance(returned, re.Match):
        return Result(passed=bool(returned), reason=reason)
    if isinstance(returned, numbers.Real) and 0 <= float(returned) <= 1:
        score = float(returned)
        return Result(passed=score == 1, reason=reason or f"scored {score:g} of 1", score=score)
    return None
