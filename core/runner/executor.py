"""One try of one trial, from set-up to tear-down."""

from __future__ import annotations

import math
import re
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Protocol

import anyio
import msgspec

from passgrid.core import placeholders
from passgrid.core.agents.base import Agent
from passgrid.core.agents.command import describe_exit
from passgrid.core.agents.python import PythonAgent
from passgrid.core.errors import NoVerdict, describe
from passgrid.core.events import Outcome, Task
from passgrid.core.graders.base import Grader
from passgrid.core.process.capture import Capture
from passgrid.core.recording.library import slug
from passgrid.core.settings import Hook, Settings
from passgrid.core.text import last_line
from passgrid.core.trial import PASSED, Reporter, TrialLog, Verdict, failed, no_verdict
from passgrid.core.units import duration
from passgrid.core.workspace import Site, Workspace

NOTHING_TO_GRADE_BY = (
    "The agent returns an answer, and there is nothing to grade it by. Give the tasks an expected "
    "answer, or use --grader, --check or --rubric. A Python agent may return True or False."
)
_TEARDOWN_SECONDS_AFTER_KILL = 5.0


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
        self.site = Site(settings, tasks)
        self.graded: set[str] = set()
        self.regrades = not grader.needs_surroundings
        self.keep_in: Path | None = None
        self._capture = None
        if settings.capture:
            from passgrid.core.capture.trials import StepCapture

            self._capture = StepCapture(settings, agents)
        self._conditions = settings.agents()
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
            await self.site.close()

    async def execute(self, log: TrialLog, report: Reporter) -> None:
        condition = self._conditions[log.condition]
        workspace = Workspace(self.site, log, condition.env, report)
        if condition.prompt != "{input}":
            reworded = placeholders.fill(condition.prompt, workspace.lookup)
            log.task = msgspec.structs.replace(log.task, input=reworded)
        if log.answer is not None:
            return report.verdict(await self._grade(workspace, report))
        keep_at, finished = None, False
        try:
            verdict = await self._set_up(workspace) or await self._attempt(workspace, report)
            if self.keep_in and verdict.outcome is not Outcome.PASS:
                keep_at = self._place_to_keep(self.keep_in, workspace)
            report.verdict(verdict)
            finished = True
        finally:
            try:
                if self.settings.teardown:
                    await self._tear_down(self.settings.teardown, workspace, report, finished)
            finally:
                try:
                    await workspace.close(keep_at)
                except OSError as error:
                    report.notice(f"A scratch folder could not be kept: {describe(error)}")

    def _place_to_keep(self, keep_in: Path, workspace: Workspace) -> Path:
        log = workspace.log
        workspace.folder()
        condition = f"-{slug(log.condition)}" if len(self.agents) > 1 else ""
        place = keep_in / f"{slug(log.task.id)}-{log.attempt}{condition}-{log.seed}"
        while place.exists():
            place = place.with_name(place.name + "+")
        log.kept = str(place)
        return place

    async def _set_up(self, workspace: Workspace) -> Verdict | None:
        try:
            if self.settings.template:
                await workspace.copy_template(self.settings.template)
            if self.settings.setup:
                await self._hook(self.settings.setup, workspace, leave_running=True)
        except (NoVerdict, OSError) as error:
            return no_verdict("set-up", f"the set-up failed, {error}")
        return None

    async def _tear_down(
        self, command: Hook, workspace: Workspace, report: Reporter, finished: bool
    ) -> None:
        limit = math.inf if finished else _TEARDOWN_SECONDS_AFTER_KILL
        with anyio.move_on_after(limit, shield=not finished):
            try:
                await self._hook(command, workspace)
            except (NoVerdict, OSError) as error:
                report.notice(f"A tear-down failed, {error}")

    async def _hook(self, command: Hook, workspace: Workspace, leave_running: bool = False) -> None:
        output = Capture()
        with workspace.limited():
            code = await workspace.run(command, (output, output), leave_running=leave_running)
            if code == 0:
                return
            raise NoVerdict(describe_exit(code, output.ending()))
        raise NoVerdict("out of time")

    async def _attempt(self, workspace: Workspace, report: Reporter) -> Verdict:
        verdict = await self._run_agent(workspace, report)
        unresolved, workspace.trouble = workspace.trouble, None
        verdict = await self._judge(verdict, workspace, report)
        # Whatever the agent then did, it had no model to do it with.
        return unresolved.verdict if unresolved and verdict.outcome is Outcome.FAIL else verdict

    async def _run_agent(self, workspace: Workspace, report: Reporter) -> Verdict | None:
        log = workspace.log
        agent = self.agents[log.condition]
        began, verdict, out_of_time = time.monotonic(), None, True
        with (
            self._capture.around(workspace) if self._capture else nullcontext(),
            workspace.limited(),
        ):
            try:
                verdict = await agent.run(workspace)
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
                report.notice(
                    "A Python agent passed its deadline. Its thread cannot be killed, so it was "
                    "abandoned and may still be running; an async or command agent can be stopped."
                )
        return verdict

    async def _judge(
        self, verdict: Verdict | None, workspace: Workspace, report: Reporter
    ) -> Verdict:
        log = workspace.log
        agent = self.agents[log.condition]
        if found := self._error_in(log):
            return no_verdict("harness", found)
        if verdict is not None and (verdict.outcome is not Outcome.PASS or log.answer is None):
            return verdict
        if log.task.id in self.graded:
            log.answer = log.answer or ""
            return await self._grade(workspace, report)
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

    async def _grade(self, workspace: Workspace, report: Reporter) -> Verdict:
        """The agent has been paid for, so a grader's error repeats only the grading."""
        log = workspace.log
        while True:
            reason, halt = "the grader ran out of time", ""
            with workspace.limited():
                try:
                    verdict = await self.grader.grade(log.answer or "", log.task, workspace)
                except (NoVerdict, OSError) as error:
                    reason = str(error) or "the grader gave no verdict"
                    halt = getattr(error, "verdict", PASSED).halt
                else:
                    if verdict.outcome is Outcome.FAIL and log.stdout.cut:
                        return replace(verdict, reason=f"the output was cut; {verdict.reason}")
                    return verdict
            problem = no_verdict("grader", reason, retryable=False, halt=halt)
            if halt or log.retry >= self.settings.retries:
                return problem
            report.regrading(problem)
            log.retry += 1
            await anyio.sleep(pause_before(log.retry))


def _pattern(text: str) -> re.Pattern[str]:
    """Plain text such as `[error]` stays plain. With a regex operator, either reading matches."""
    if any(operator in text for operator in "|*+?\\^$"):
        try:
            if not re.search(text, ""):
                return re.compile(f"{text}|{re.escape(text)}", re.MULTILINE)
        except re.error:
            pass
    return re.compile(re.escape(text))
