"""Running trials in this process."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable
from contextlib import AbstractAsyncContextManager
from functools import partial
from typing import Protocol

import anyio
from msgspec.structs import replace

from passgrid.core.base.text import head_and_tail
from passgrid.core.running.execution.harness import Harness
from passgrid.core.running.execution.trial import run_trial
from passgrid.core.running.trial.log import TrialLog
from passgrid.core.running.trial.messages import Action, Emit, TrialRequest, TrialUpdate
from passgrid.core.running.trial.verdict import Verdict
from passgrid.core.vocabulary.events import Outcome

_FEEDBACK = "\n\nAn earlier attempt failed. Its answer: {answer}\nWhy: {reason}\nTry again."
_FEEDBACK_CHARACTERS = 4000


class Executor(Protocol):
    """Where the engine's trials run: here, or on a cluster."""

    regrades: bool  # Whether a stored answer is enough to repeat a grading.

    def running(self) -> AbstractAsyncContextManager[None]:
        """Holds what the trials share, for as long as they run."""

    async def execute(self, request: TrialRequest, emit: Emit, log: TrialLog) -> None:
        """Run one try. The caller can watch it in `log`, which it made from the request."""


class LocalExecutor:
    def __init__(self, harness: Harness) -> None:
        self._harness = harness
        self.regrades = not harness.grader.needs_surroundings

    def running(self) -> AbstractAsyncContextManager[None]:
        return self._harness.running()

    async def execute(self, request: TrialRequest, emit: Emit, log: TrialLog | None = None) -> None:
        harness = self._harness
        log = log or TrialLog.of(request)
        verdict = await run_trial(request, harness, harness.sandbox_for(log, emit))
        failed_attempt = request.action is Action.ATTEMPT and verdict.outcome is Outcome.FAIL
        if failed_attempt and harness.settings.reflect:
            await self.execute(_reflection_on(request, log, verdict), emit)


def run_requests(
    harness: Harness,
    requests: Iterable[TrialRequest],
    on_update: Callable[[TrialRequest, TrialUpdate], None],
    at_once: int = 1,
) -> None:
    """Run trials outside a campaign, from the campaign's folder. Nothing is recorded."""
    executor = LocalExecutor(harness)
    waiting = iter(requests)

    async def work() -> None:
        for request in waiting:
            await executor.execute(request, partial(on_update, request))

    async def run_all() -> None:
        async with executor.running(), anyio.create_task_group() as group:
            for _ in range(at_once):
                group.start_soon(work)

    with contextlib.chdir(harness.settings.folder):
        anyio.run(run_all)


def _reflection_on(request: TrialRequest, log: TrialLog, verdict: Verdict) -> TrialRequest:
    """The task again, from a fresh start, with what was wrong the first time."""
    feedback = _FEEDBACK.format(
        answer=head_and_tail((log.answer or "").strip(), _FEEDBACK_CHARACTERS) or "(none)",
        reason=head_and_tail(verdict.reason or verdict.mode, _FEEDBACK_CHARACTERS),
    )
    task = replace(log.task, input=log.task.input + feedback)
    return replace(request, task=task, retry=0, action=Action.REFLECT)
