"""An agent that is a Python function, blocking or async."""

from __future__ import annotations

import asyncio

import numpy as np

from passgrid.core.base.errors import NoVerdict, PassgridError, describe
from passgrid.core.base.text import last_line
from passgrid.core.input.settings.schema import Settings
from passgrid.core.running.sandbox import Sandbox
from passgrid.core.running.trial.log import Result, Verdict, failed
from passgrid.core.running.trial.user_code import Callee, Function, source_of, user_traceback
from passgrid.core.vocabulary.events import Outcome
from passgrid.core.vocabulary.steps import amount
from passgrid.core.vocabulary.values import as_text


def is_fault(error: BaseException) -> bool:
    """Whether user code raised this by itself, rather than passgrid cancelling it."""
    task = asyncio.current_task()
    return not (isinstance(error, asyncio.CancelledError) and task and task.cancelling())


def verdict_of(result: Result, default_mode: str) -> Verdict:
    score, reason = amount(result.score), as_text(result.reason)
    if result.passed:
        return Verdict(Outcome.PASS, reason=reason, score=score)
    return failed(as_text(result.mode) or default_mode, reason, score=score)


class PythonAgent:
    def __init__(self, label: str, function: Function, settings: Settings) -> None:
        if settings.in_scratch:
            raise PassgridError(
                "--in-scratch cannot apply to a Python agent, since its trials share one process",
                "Take a `trial` parameter and work in trial.dir.",
            )
        self.label = label
        self.callee = Callee(function, "agent", ["input"], ["trial"])
        self.reads_any_field = self.callee.takes("trial")
        self.fields = ["input"] if self.callee.takes("input") and not self.reads_any_field else []
        self.judges_itself = self.callee.returns not in (str, "str")
        self.scripts = source_of(function)

    async def run(self, sandbox: Sandbox) -> Verdict | None:
        log = sandbox.log
        try:
            returned = await self.callee({"input": log.task.input, "trial": sandbox.trial()}, log)
        except NoVerdict:
            raise
        except BaseException as error:
            if not is_fault(error):
                raise
            log.stderr.write(user_traceback(error).encode(errors="replace"))
            if isinstance(error, AssertionError):
                return failed("assertion", describe(error))
            return failed("crash", describe(error), crash=last_line(describe(error)))
        if isinstance(returned, bool | np.bool_):
            expected = (log.task.expected or "").strip()
            if expected.lower() not in ("true", "false"):
                returned = Result(passed=bool(returned))
            elif str(returned).lower() == expected.lower():
                returned = expected
        if not isinstance(returned, Result):
            returned = Result(returned)
        log.answer = None if returned.answer is None else as_text(returned.answer)
        return None if returned.passed is None else verdict_of(returned, "reported failure")
