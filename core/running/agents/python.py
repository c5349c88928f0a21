"""Run an agent that is a Python function, blocking or async."""

from __future__ import annotations

import gc
import sys
from pathlib import Path
from typing import Any

from passgrid.core.base.errors import NoVerdict, PassgridError, describe
from passgrid.core.base.regexes import lazy_regex
from passgrid.core.input.settings.schema import AgentSettings, Settings
from passgrid.core.records.events import Outcome
from passgrid.core.records.steps import amount
from passgrid.core.records.values import as_text
from passgrid.core.running import verdicts
from passgrid.core.running.agents.base import Agent, Provided
from passgrid.core.running.context import user_code
from passgrid.core.running.context.log import following_steps
from passgrid.core.running.context.messages import Cause, Verdict, failed, no_verdict
from passgrid.core.running.context.trial import Result
from passgrid.core.running.context.user_code import Callee, is_cancellation, user_traceback
from passgrid.core.running.providers.outages import causes_of
from passgrid.core.running.sandbox.sandbox import Sandbox

_NOT_THREAD_SAFE = (
    "The agent used an object that belongs to another thread or event loop, because its trials "
    "share one process. Those trials are errors. Use --isolate."
)
# asyncio, sqlite3 and signal report that mistake in these words. Nothing else shows it, since they
# raise the same classes, such as RuntimeError, for an agent's own bugs.
_WRONG_THREAD = lazy_regex(
    r"(bound|attached) to a different (event )?loop|no current event loop in thread"
    r"|can only be used in that same thread|only works in main thread"
)

_tracer_providers: list[Any] = []


class PythonAgent(Agent):
    in_process = True
    runs_on_cluster = True

    def __init__(self, agent: AgentSettings, settings: Settings, provided: Provided) -> None:
        self.label = agent.python or ""
        function = provided.get("agent")
        if function is None:
            function = user_code.find(self.label, Path(settings.folder), "agent")
        if settings.in_scratch and not settings.isolate:
            raise PassgridError(
                "--in-scratch cannot apply to a Python agent, since its trials share one process",
                "Add --isolate, or take a `trial` parameter and work in trial.dir.",
            )
        self._callee = Callee(function, "agent", ["input"], ["trial", "messages"])
        self.scripts = user_code.source_of(function)
        self._is_isolated = settings.isolate
        self._flushes_spans = settings.isolate and settings.capture == "otel"
        self.killable = settings.isolate or self._callee.is_async
        self.sees_trial_env = settings.isolate
        self.judges_itself = self._callee.returns not in (str, "str")
        if self._callee.takes("trial"):
            self.reads_any_field = True
            self.sees_trial_env = True
            self.takes_faults = True
        elif self._callee.takes("input") or self._callee.takes("messages"):
            self.fields = ["input"]

    async def run(self, sandbox: Sandbox) -> Verdict | None:
        if not self._is_isolated:
            return await self._call(sandbox)
        with following_steps(sandbox.steps_file, sandbox.log):
            verdict = await self._call(sandbox)
        if self._flushes_spans:
            await user_code.call(_flush_spans, sandbox.log)
        return verdict

    async def _call(self, sandbox: Sandbox) -> Verdict | None:
        log = sandbox.log
        values = {"input": log.task.input, "trial": sandbox.trial(), "messages": log.messages}
        if not (log.conversation or self._callee.takes("input")):
            values["messages"] = log.task.input  # Outside a conversation, any name gets the input.
        try:
            returned = await self._callee(values, log)
        except NoVerdict:
            raise
        except BaseException as error:
            if is_cancellation(error):
                raise
            log.stderr.write(user_traceback(error).encode(errors="replace"))
            is_wrong_thread = any(_WRONG_THREAD.search(str(cause)) for cause in causes_of(error))
            if not self._is_isolated and is_wrong_thread:
                sandbox.notice(_NOT_THREAD_SAFE)
                return no_verdict(Cause.HARNESS, describe(error))
            return verdicts.of_exception(error)
        result = _as_result(returned, log.task.expected)
        if result.answer is not None:
            log.answer = as_text(result.answer)
        if result.passed is None:
            return None
        return verdict_of(result, "reported failure")


AGENT = PythonAgent


def is_boolean(value: object) -> bool:
    # Importing numpy is slow, and none of its values can exist before that.
    numpy = sys.modules.get("numpy")
    return isinstance(value, bool) or (numpy is not None and isinstance(value, numpy.bool_))


def verdict_of(result: Result, default_mode: str) -> Verdict:
    score = amount(result.score)
    reason = as_text(result.reason)
    if result.passed:
        return Verdict(Outcome.PASS, reason=reason, score=score)
    return failed(as_text(result.mode) or default_mode, reason, score=score)


def _as_result(returned: object, expected: str | None) -> Result:
    if isinstance(returned, Result):
        return returned
    if not is_boolean(returned):
        return Result(answer=returned)
    # True or False is the agent's verdict on itself, unless it is the answer that the task expects.
    expected = (expected or "").strip()
    if expected.lower() not in ("true", "false"):
        return Result(passed=bool(returned))
    if str(returned).lower() == expected.lower():
        return Result(answer=expected)
    return Result(answer=returned)


def _flush_spans() -> None:
    """Have OpenTelemetry export what it has batched. A command does that as it exits."""
    sdk = sys.modules.get("opentelemetry.sdk.trace")
    if sdk is None:
        return
    if not _tracer_providers:
        # A framework may keep a provider of its own, and never make it the global one.
        gc.unfreeze()  # Objects made at import would otherwise be hidden in a fork.
        objects = gc.get_objects()
        _tracer_providers.extend(
            each for each in objects if issubclass(type(each), sdk.TracerProvider)
        )
    for provider in _tracer_providers:
        provider.force_flush()
