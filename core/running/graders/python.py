"""A grader that is the user's own function."""

from __future__ import annotations

import numbers
import re

import numpy as np

from passgrid.core.base.errors import NoVerdict, describe
from passgrid.core.base.text import one_line
from passgrid.core.running.agents.python import is_fault, verdict_of
from passgrid.core.running.sandbox import Sandbox
from passgrid.core.running.trial.log import Result, Verdict, failed
from passgrid.core.running.trial.user_code import Callee, Function, user_traceback
from passgrid.core.vocabulary.events import Task


class PythonGrader:
    def __init__(self, label: str, function: Function) -> None:
        self.label = label
        self._callee = Callee(function, "grader", ["answer", "expected"], ["input", "trial"])
        self.needs_surroundings = self._callee.takes("trial")

    def applies_to(self, task: Task) -> bool:
        return True

    async def grade(self, answer: str, task: Task, sandbox: Sandbox) -> Verdict:
        log = sandbox.log
        values = {
            "answer": answer.strip(),
            "expected": task.expected,
            "input": task.input,
            "trial": sandbox.trial(),
        }
        try:
            returned = await self._callee(values, log)
        except AssertionError as error:
            return failed("wrong answer", str(error) or "an assertion of the grader failed")
        except NoVerdict:
            raise
        except BaseException as error:
            if not is_fault(error):
                raise
            crash = f"the grader raised {describe(error)}\n\n{user_traceback(error)}"
            raise NoVerdict(crash) from None
        result = _as_result(returned)
        if not result.passed and not result.reason:
            return failed(
                result.mode or "wrong answer",
                f"the grader rejected '{one_line(answer, 100)}'",
                score=result.score,
            )
        return verdict_of(result, "wrong answer")


def _as_result(returned: object) -> Result:
    reason = ""
    if isinstance(returned, tuple) and len(returned) == 2:
        returned, reason = returned[0], str(returned[1])
    if isinstance(returned, Result) and returned.passed is not None:
        return returned
    if isinstance(returned, bool | np.bool_ | re.Match):
        return Result(passed=bool(returned), reason=reason)
    if isinstance(returned, numbers.Real) and 0 <= (score := float(returned)) <= 1:
        return Result(passed=score == 1, reason=reason or f"scored {score:g} of 1", score=score)
    raise NoVerdict(
        f"the grader returned {one_line(repr(returned), 60)}; it must return True or False, "
        "a score from 0 to 1, or a passgrid.Result"
    )
