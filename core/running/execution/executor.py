"""Define what runs the engine's trials, and run them in this process."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import AbstractAsyncContextManager
from typing import Protocol

import anyio
from msgspec.structs import replace

from passgrid.core.base.text import head_and_tail
from passgrid.core.input.chat.messages import reworded
from passgrid.core.records.events import NO_USAGE, Outcome
from passgrid.core.running.context.log import TrialLog
from passgrid.core.running.context.messages import (
    Concluded,
    Emit,
    GradingRetried,
    Noticed,
    TrialAction,
    TrialRequest,
    TrialResult,
    TrialUpdate,
    Verdict,
)
from passgrid.core.running.context.results import ResultMaker
from passgrid.core.running.execution.harness import Harness
from passgrid.core.running.execution.profile import Profile, Workload, profile_of
from passgrid.core.running.execution.run_trial import run_trial

_FEEDBACK = "\n\nAn earlier attempt failed. Its answer: {answer}\nWhy: {reason}\nTry again."
_FEEDBACK_CHARACTERS = 4000


class Executor(Protocol):
    """An executor runs the engine's trials."""

    regrades: bool  # If true, a stored answer is enough to repeat a grading.

    def running(self) -> AbstractAsyncContextManager[None]:
        """Hold what the trials share, for as long as they run."""

    async def execute(self, request: TrialRequest, emit: Emit, log: TrialLog) -> None:
        """Run one try. The caller can watch it in `log`, which it made from the request."""


class MachineExecutor(Executor, Protocol):
    """A machine executor runs trials in this process, or in its children."""

    results: ResultMaker
    sandboxes_python: bool  # If true, a Python agent's process runs inside each trial's sandbox.
    shows_output: bool  # If true, what users' code prints outside any trial reaches the terminal.

    def check(self, workload: Workload) -> Profile:
        """Raise `PassgridError` if the agents or the grader cannot do this work."""

    def dismiss(self) -> None:
        """Release what `check` started, since no trial will run here after all."""


class LocalExecutor:
    def __init__(self, harness: Harness, owns_process: bool = False) -> None:
        self.regrades = not harness.grader.needs_workspace
        self.results = harness.results
        self.shows_output = True
        self.sandboxes_python = False
        self._harness = harness
        self._owns_process = owns_process

    def check(self, workload: Workload) -> Profile:
        return profile_of(self._harness, workload)

    def dismiss(self) -> None:
        pass

    def running(self) -> AbstractAsyncContextManager[None]:
        return self._harness.running(self._owns_process)

    async def execute(self, request: TrialRequest, emit: Emit, log: TrialLog) -> None:
        reflection = await self.run_try(request, emit, log)
        if reflection:
            await self.run_try(reflection, emit, TrialLog.of(reflection))

    async def run_try(
        self, request: TrialRequest, emit: Emit, log: TrialLog
    ) -> TrialRequest | None:
        """Run one try, and return the reflection that is to follow it, if one is."""
        harness = self._harness
        verdict = await run_trial(request, harness, harness.sandbox_for(log, emit))
        failed_attempt = request.action is TrialAction.ATTEMPT and verdict.outcome is Outcome.FAIL
        if failed_attempt and harness.settings.reflect:
            return _reflection_on(request, log, verdict)
        return None


def run_requests(
    executor: MachineExecutor,
    series: Iterable[Iterable[TrialRequest]],
    on_result: Callable[[TrialRequest, TrialResult], None],
    on_notice: Callable[[str], object],
    at_once: int = 1,
) -> None:
    """Run trials outside a campaign, and hand over each result as it comes. Nothing is recorded.

    Up to `at_once` series run at a time, and the requests of each run one after another.
    """
    waiting = iter(series)

    async def run_one(request: TrialRequest) -> None:
        spent = NO_USAGE  # A grading that broke and was repeated has been paid for too.

        def on_update(update: TrialUpdate) -> None:
            nonlocal spent
            if isinstance(update, Noticed):
                on_notice(executor.results.secrets.mask(update.text))
            elif isinstance(update, GradingRetried):
                spent += update.result.usage
            elif isinstance(update, Concluded):
                on_result(request, replace(update.result, usage=spent + update.result.usage))

        await executor.execute(request, on_update, TrialLog.of(request))

    async def work() -> None:
        for requests in waiting:
            for request in requests:
                await run_one(request)

    async def run_all() -> None:
        async with executor.running(), anyio.create_task_group() as group:
            for _ in range(at_once):
                group.start_soon(work)

    anyio.run(run_all)


def _reflection_on(request: TrialRequest, log: TrialLog, verdict: Verdict) -> TrialRequest:
    """Return a request to try the task afresh, with what was wrong the first time."""
    feedback = _FEEDBACK.format(
        answer=head_and_tail((log.answer or "").strip(), _FEEDBACK_CHARACTERS) or "(none)",
        reason=head_and_tail(verdict.reason or verdict.mode, _FEEDBACK_CHARACTERS),
    )
    task = replace(log.task, input=reworded(log.task.input, log.task.input + feedback))
    return replace(request, task=task, retry=0, action=TrialAction.REFLECT)
