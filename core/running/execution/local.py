"""One try of one trial, from set-up to tear-down."""

from __future__ import annotations

import math
import os
import re
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

import anyio
import msgspec

from passgrid.core.base.errors import NoVerdict, describe
from passgrid.core.base.patterns import user_pattern
from passgrid.core.base.text import head_and_tail, last_line
from passgrid.core.base.units import duration
from passgrid.core.input import placeholders
from passgrid.core.input.settings.schema import Hook, Settings
from passgrid.core.reading.recording.library import slug
from passgrid.core.running.agents.base import Agent
from passgrid.core.running.agents.command import describe_exit
from passgrid.core.running.agents.python import PythonAgent
from passgrid.core.running.graders.base import Grader
from passgrid.core.running.process.output_buffer import OutputBuffer
from passgrid.core.running.sandbox import Sandbox, SandboxOwner
from passgrid.core.running.trial.log import PASSED, Reporter, TrialLog, Verdict, failed, no_verdict
from passgrid.core.vocabulary.events import Outcome, ProbeKind, StepKind, Task
from passgrid.core.vocabulary.faults import Faults

NOTHING_TO_GRADE_BY = (
    "The agent returns an answer, and there is nothing to grade it by. Give the tasks an expected "
    "answer, or use --grader, --check or --rubric. A Python agent may return True or False."
)
ABANDONED = (
    "A Python agent passed its deadline. Its thread cannot be killed, so it was abandoned and may "
    "still be running; an async or command agent can be stopped."
)
_TEARDOWN_SECONDS_AFTER_KILL = 5.0
_FEEDBACK = "\n\nAn earlier attempt failed. Its answer: {answer}\nWhy: {reason}\nTry again."


def share_environment(settings: Settings) -> None:
    """Python agents run in this process, so it gets the variables that all conditions share."""
    first, *others = agents = list(settings.agents().values())
    if any(agent.python for agent in agents):
        for name, value in first.env.items():
            if all(other.env.get(name) == value for other in others):
                os.environ[name] = value


def pause_before(retry: int) -> float:
    return min(0.1 * 4.0 ** (retry - 1), 10.0)


class Executor(Protocol):
    regrades: bool  # Whether a stored answer is enough to repeat a grading.

    async def execute(self, log: TrialLog, report: Reporter) -> None:
        """Run a trial. If the log has an answer already, only grade it."""

    def running(self) -> AbstractAsyncContextManager[None]:
        """Holds what the trials share, for as long as they run."""


class LocalExecutor:
    def __init__(
        self, settings: Settings, tasks: list[Task], agents: Mapping[str, Agent], grader: Grader
    ) -> None:
        self.settings, self.agents, self.grader = settings, agents, grader
        self.owner = SandboxOwner(settings, tasks)
        self.graded: set[str] = set()
        self.regrades = not grader.needs_surroundings
        self.keep_in: Path | None = None
        self._capture = None
        if settings.capture:
            from passgrid.core.running.capture.trials import StepCapture

            self._capture = StepCapture(settings, agents)
        self._conditions = settings.agents()
        self._first_results: defaultdict[object, dict[object, Any]] = defaultdict(dict)
        self._error_patterns = [_pattern(text) for text in settings.error_pattern]

    def check(self, tasks: list[Task]) -> None:
        """Raises `PassgridError` for a task that the grader cannot grade."""
        self.graded = {task.id for task in tasks if self.grader.applies_to(task)}

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        try:
            async with self._capture.serving() if self._capture else nullcontext():
                yield
        finally:
            await self.owner.close()

    async def execute(self, log: TrialLog, report: Reporter) -> None:
        condition = self._conditions[log.condition]
        sandbox = self._sandbox(log, report)
        if condition.prompt != "{input}":
            reworded = placeholders.fill(condition.prompt, sandbox.lookup)
            log.task = msgspec.structs.replace(log.task, input=reworded)
        if log.answer is not None:
            return report.verdict(await self._grade(sandbox, report))
        async with self._cleared_away(sandbox, report):
            verdict = await self._set_up(sandbox) or await self._attempt(sandbox, report)
            if self.keep_in and verdict.outcome is not Outcome.PASS:
                self._choose_place_to_keep(self.keep_in, sandbox)
            report.verdict(verdict)
            if self.settings.regrade and log.graded and verdict.outcome is not Outcome.ERROR:
                log.retry += 1  # So that a judge gets another seed.
                report.probed(ProbeKind.REGRADE, await self._grade_once(sandbox), log)
        if self.settings.reflect and verdict.outcome is Outcome.FAIL:
            await self._reflect(log, verdict, report)

    async def grade_again(self, log: TrialLog, report: Reporter) -> Verdict:
        """Grade the log's answer in surroundings that no agent has touched."""
        sandbox = self._sandbox(log, report)
        if not self.grader.needs_surroundings:
            return await self._grade_once(sandbox)
        async with self._cleared_away(sandbox, report):
            return await self._set_up(sandbox) or await self._grade_once(sandbox)

    def _sandbox(self, log: TrialLog, report: Reporter) -> Sandbox:
        agent = self._conditions[log.condition]
        if agent.faults or agent.freeze_tools:
            first = self._first_results[log.condition, log.task.id] if agent.freeze_tools else None
            log.faults = Faults(agent.faults, log.seed, first)
        return Sandbox(self.owner, log, agent.env, report)

    @asynccontextmanager
    async def _cleared_away(self, sandbox: Sandbox, report: Reporter) -> AsyncIterator[None]:
        finished = False
        try:
            yield
            finished = True
        finally:
            try:
                if self.settings.teardown:
                    await self._tear_down(self.settings.teardown, sandbox, report, finished)
            finally:
                try:
                    await sandbox.close(Path(kept) if (kept := sandbox.log.kept) else None)
                except OSError as error:
                    report.notice(f"A scratch folder could not be kept: {describe(error)}")

    async def _reflect(self, first: TrialLog, verdict: Verdict, report: Reporter) -> None:
        """The task again, from a fresh start, with what was wrong the first time."""
        feedback = _FEEDBACK.format(
            answer=head_and_tail((first.answer or "").strip(), 4000) or "(none)",
            reason=head_and_tail(verdict.reason or verdict.mode, 4000),
        )
        task = msgspec.structs.replace(first.task, input=first.task.input + feedback)
        log = TrialLog(task, first.attempt, first.condition, first.seed)
        apart = report._replace(regrading=lambda problem: None)
        sandbox = self._sandbox(log, apart)
        async with self._cleared_away(sandbox, apart):
            second = await self._set_up(sandbox) or await self._attempt(sandbox, apart)
            report.probed(ProbeKind.REFLECTION, second, log)

    def _choose_place_to_keep(self, keep_in: Path, sandbox: Sandbox) -> None:
        log = sandbox.log
        sandbox.folder()
        condition = f"-{slug(log.condition)}" if len(self.agents) > 1 else ""
        place = keep_in / f"{slug(log.task.id)}-{log.attempt}{condition}-{log.seed}"
        while place.exists():
            place = place.with_name(place.name + "+")
        log.kept = str(place)

    async def _set_up(self, sandbox: Sandbox) -> Verdict | None:
        try:
            if self.settings.template:
                await sandbox.copy_template(self.settings.template)
            if self.settings.setup:
                await self._hook(self.settings.setup, sandbox, leave_running=True)
        except (NoVerdict, OSError) as error:
            return no_verdict("set-up", f"the set-up failed, {error}")
        return None

    async def _tear_down(
        self, command: Hook, sandbox: Sandbox, report: Reporter, finished: bool
    ) -> None:
        limit = math.inf if finished else _TEARDOWN_SECONDS_AFTER_KILL
        with anyio.move_on_after(limit, shield=not finished):
            try:
                await self._hook(command, sandbox)
            except (NoVerdict, OSError) as error:
                report.notice(f"A tear-down failed, {error}")

    async def _hook(self, command: Hook, sandbox: Sandbox, leave_running: bool = False) -> None:
        output = OutputBuffer()
        with sandbox.limited():
            code = await sandbox.run(command, (output, output), leave_running=leave_running)
            if code == 0:
                return
            raise NoVerdict(describe_exit(code, output.ending()))
        raise NoVerdict("out of time")

    async def _attempt(self, sandbox: Sandbox, report: Reporter) -> Verdict:
        verdict = await self._run_agent(sandbox, report)
        unresolved, sandbox.provider_error = sandbox.provider_error, None
        verdict = await self._judge(verdict, sandbox, report)
        # Whatever the agent then did, it had no model to do it with.
        if unresolved and verdict.outcome is Outcome.FAIL:
            return unresolved.verdict
        return _under_faults(verdict, sandbox.log) if sandbox.log.faults else verdict

    async def _run_agent(self, sandbox: Sandbox, report: Reporter) -> Verdict | None:
        log = sandbox.log
        agent = self.agents[log.condition]
        began, verdict, out_of_time = time.monotonic(), None, True
        with (
            self._capture.around(sandbox) if self._capture else nullcontext(),
            sandbox.limited(),
        ):
            try:
                verdict = await agent.run(sandbox)
            except (NoVerdict, OSError) as error:
                why = str(error) or "the agent gave no verdict"
                verdict = getattr(error, "verdict", None) or no_verdict("harness", why)
            out_of_time = False
        log.duration = time.monotonic() - began
        # A function that blocks the loop, or swallows the cancellation, returns late instead.
        late = isinstance(agent, PythonAgent) and log.duration > (self.settings.timeout or math.inf)
        if out_of_time or late:
            verdict = failed("timeout", f"no answer after {duration(self.settings.timeout or 0)}")
            if self.settings.results:
                verdict = no_verdict(
                    "timeout",
                    f"the suite had not ended after {duration(self.settings.timeout or 0)}",
                )
            if isinstance(agent, PythonAgent) and not agent.callee.is_async:
                report.notice(ABANDONED)
        return verdict

    async def _judge(self, verdict: Verdict | None, sandbox: Sandbox, report: Reporter) -> Verdict:
        log = sandbox.log
        agent = self.agents[log.condition]
        if found := self._error_in(log):
            return no_verdict("harness", found)
        if verdict is not None and (verdict.outcome is not Outcome.PASS or log.answer is None):
            return verdict
        if log.task.id in self.graded:
            log.answer = log.answer or ""
            return await self._grade(sandbox, report)
        if verdict is None and isinstance(agent, PythonAgent):
            return no_verdict(
                "grader", "nothing to grade by", retryable=False, halt=NOTHING_TO_GRADE_BY
            )
        return verdict or PASSED

    def _error_in(self, log: TrialLog) -> str | None:
        if not self._error_patterns:
            return None
        stderr = log.stderr.text()
        for pattern in self._error_patterns:
            if found := pattern.search(stderr):
                end = stderr.find("\n", found.end())
                line = last_line(stderr[: end if end >= 0 else None])
                return f"standard error matched --error-pattern: {line}"
        return None

    async def _grade(self, sandbox: Sandbox, report: Reporter) -> Verdict:
        """The agent has been paid for, so a grader's error repeats only the grading."""
        log = sandbox.log
        while True:
            verdict = await self._grade_once(sandbox)
            settled = verdict.outcome is not Outcome.ERROR or verdict.halt
            if settled or log.retry >= self.settings.retries:
                return verdict
            report.regrading(verdict)
            log.retry += 1
            await anyio.sleep(pause_before(log.retry))

    async def _grade_once(self, sandbox: Sandbox) -> Verdict:
        log, reason, halt = sandbox.log, "the grader ran out of time", ""
        log.graded = True
        with sandbox.limited():
            try:
                verdict = await self.grader.grade(log.answer or "", log.task, sandbox)
            except (NoVerdict, OSError) as error:
                reason = str(error) or "the grader gave no verdict"
                halt = getattr(error, "verdict", PASSED).halt
            else:
                if verdict.outcome is Outcome.FAIL and log.stdout.cut:
                    return replace(verdict, reason=f"the output was cut; {verdict.reason}")
                return verdict
        return no_verdict("grader", reason, retryable=False, halt=halt)


def _under_faults(verdict: Verdict, log: TrialLog) -> Verdict:
    """What an injected fault did to the agent is a fail: no outage, and no broken set-up."""
    calls = [step for step in log.steps if step.kind == StepKind.TOOL]
    struck_down = calls and calls[-1].fault and calls[-1].error
    if verdict.outcome is Outcome.ERROR and verdict.mode == "harness" and struck_down:
        return failed("unrecovered tool error", verdict.reason)
    return replace(verdict, crash="") if any(call.fault for call in calls) else verdict


def _pattern(text: str) -> re.Pattern[str]:
    """Plain text such as `[error]` stays plain. With a regex operator, either reading matches."""
    if any(operator in text for operator in "|*+?\\^$"):
        try:
            if not user_pattern(text).search(""):
                return user_pattern(f"{text}|{re.escape(text)}", re.MULTILINE)
        except re.error:
            pass
    return re.compile(re.escape(text))
