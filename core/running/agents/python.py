"""An agent that is a Python function, blocking or async."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from passgrid.core.base.errors import NoVerdict, PassgridError, describe
from passgrid.core.base.text import last_line
from passgrid.core.input.settings.schema import AgentSettings, Settings
from passgrid.core.running.agents.base import Agent, Provided
from passgrid.core.running.sandbox import Sandbox
from passgrid.core.running.trial import user_code
from passgrid.core.running.trial.calling import Callee, is_cancellation, user_traceback
from passgrid.core.running.trial.log import Result
from passgrid.core.running.trial.verdict import Verdict, failed
from passgrid.core.vocabulary.events import Outcome
from passgrid.core.vocabulary.steps import amount
from passgrid.core.vocabulary.values import as_text


class PythonAgent(Agent):
    in_process = True
    runs_on_cluster = True
    calls_user_code = True

    def __init__(self, agent: AgentSettings, settings: Settings, provided: Provided) -> None:
        self.label = agent.python or ""
        function = provided.get("agent")
        if function is None:
            function = user_code.find(self.label, Path(settings.folder), "agent")
        if settings.in_scratch:
            raise PassgridError(
                "--in-scratch cannot apply to a Python agent, since its trials share one process",
                "Take a `trial` parameter and work in trial.dir.",
            )
        self._callee = Callee(function, "agent", ["input"], ["trial"])
        self.scripts = user_code.source_of(function)
        self.killable = self._callee.is_async
        self.judges_itself = self._callee.returns not in (str, "str")
        if self._callee.takes("trial"):
            self.reads_any_field = True
            self.sees_trial_env = True
            self.takes_faults = True
        elif self._callee.takes("input"):
            self.fields = ["input"]

    async def run(self, sandbox: Sandbox) -> Verdict | None:
        log = sandbox.log
        try:
            returned = await self._callee({"input": log.task.input, "trial": sandbox.trial()}, log)
        except NoVerdict:
            raise
        except BaseException as error:
            if is_cancellation(error):
                raise
            log.stderr.write(user_traceback(error).encode(errors="replace"))
            if isinstance(error, AssertionError):
                return failed("assertion", describe(error))
            return failed("crash", describe(error), crash=last_line(describe(error)))
        result = _as_result(returned, log.task.expected)
        if result.answer is not None:
            log.answer = as_text(result.answer)
        if result.passed is None:
            return None
        return verdict_of(result, "reported failure")


AGENT = PythonAgent


def verdict_of(result: Result, default_mode: str) -> Verdict:
    score = amount(result.score)
    reason = as_text(result.reason)
    if result.passed:
        return Verdict(Outcome.PASS, reason=reason, score=score)
    return failed(as_text(result.mode) or default_mode, reason, score=score)


def _as_result(returned: object, expected: str | None) -> Result:
    if isinstance(returned, Result):
        return returned
    if not isinstance(returned, bool | np.bool_):
        return Result(answer=returned)
    # True or False is the agent's verdict on itself, unless it is the answer that the task expects.
    expected = (expected or "").strip()
    if expected.lower() not in ("true", "false"):
        return Result(passed=bool(returned))
    if str(returned).lower() == expected.lower():
        return Result(answer=expected)
    return Result(answer=returned)
