"""Run one try of a trial, from its set-up to its tear-down. Every trial runs through here."""

from __future__ import annotations

import asyncio
import math
import time
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

import anyio

from passgrid.core.analysis.recording.library import slug
from passgrid.core.base.errors import NoVerdict, PassgridError, describe
from passgrid.core.base.text import listing
from passgrid.core.input import placeholders
from passgrid.core.input.prices import listed_model, price_of
from passgrid.core.input.settings.schema import Hook
from passgrid.core.records.events import Outcome, ProbeKind, Task
from passgrid.core.running import verdicts
from passgrid.core.running.agents.base import Agent, build_agent
from passgrid.core.running.context.messages import (
    PASSED,
    Cause,
    Concluded,
    GradingBegan,
    GradingRetried,
    Probed,
    SpentLate,
    TrialAction,
    TrialRequest,
    Verdict,
    failed,
    no_verdict,
)
from passgrid.core.running.context.output import OutputBuffer, describe_exit
from passgrid.core.running.execution.harness import Harness
from passgrid.core.running.execution.scripts import tests_named_by
from passgrid.core.running.providers.errors import ProviderError
from passgrid.core.running.sandbox.sandbox import Sandbox

if TYPE_CHECKING:
    from passgrid.core.running.sandbox.templates.template_copy import TemplateCopy

CHANGED_PROTECTED_FILE = "changed a protected file"
THREAD_ABANDONED = (
    "A Python agent passed its deadline. Its thread cannot be killed, so it ran on until it could "
    "be interrupted. With --isolate, a timeout ends it at once."
)
_LIST_PRICE = (
    "{} is priced by the list in genai-prices. To use your own price, give it in [prices]."
)
_TEARDOWN_SECONDS_AFTER_KILL = 5.0
_DIFF_SECONDS_AFTER_KILL = 0.5


def pause_before(retry: int) -> float:
    return min(0.1 * 4.0 ** (retry - 1), 10.0)


async def run_trial(request: TrialRequest, harness: Harness, sandbox: Sandbox) -> Verdict:
    """Do what the request asks, report it through `sandbox.emit`, and close the sandbox."""
    return await _Try(request, harness, sandbox).run()


class _Try:
    def __init__(self, request: TrialRequest, harness: Harness, sandbox: Sandbox) -> None:
        self._action = request.action
        self._stand_in = request.stand_in
        self._needs_set_up = request.needs_set_up or request.action is not TrialAction.GRADE
        self._keep_in = request.keep_in
        self._recording = request.recording
        self._task = request.task  # The log's copy gets a reworded input.
        self._copy: TemplateCopy | None = None
        self._harness = harness
        self._settings = harness.settings
        self._sandbox = sandbox
        self._log = sandbox.log

    async def run(self) -> Verdict:
        # A stored answer needs no set-up, unless the grader looks at more than the answer.
        has_hooks = self._needs_set_up or self._harness.grader.needs_workspace
        cancelled = True
        try:
            self._reword_input()
            verdict = None
            if has_hooks:
                verdict = await self._set_up()
            if verdict is None:
                verdict = await self._do_action()
            verdict = verdicts.unless_disk_is_full(verdict, self._sandbox.shared.disks)
            await self._report(verdict)
            cancelled = False
            return verdict
        finally:
            try:
                if has_hooks:
                    await self._tear_down(cancelled)
            finally:
                await self._sandbox.close()
                if self._log.has_abandoned_code:
                    self._count_what_it_still_spends()

    def _reword_input(self) -> None:
        # A reflection's input starts with that of its first try, which is reworded already.
        if self._action is TrialAction.REFLECT:
            return
        log = self._log

        def lookup_for(task: Task) -> placeholders.Lookup:
            log.task = task
            return self._sandbox.lookup

        log.task = self._harness.as_sent(log.task, log.condition, lookup_for)

    async def _do_action(self) -> Verdict:
        if self._action is TrialAction.GRADE:
            return await self._grade()
        if self._action is TrialAction.TRY_OUT:
            return await self._try_out()
        try:
            own_verdict = await self._run_agent()
        except anyio.get_cancelled_exc_class():
            with anyio.move_on_after(_DIFF_SECONDS_AFTER_KILL, shield=True):
                await self._record_changes()
            raise
        if self._log.cassette and self._log.cassette.trouble:
            mode, reason = self._log.cassette.trouble
            return no_verdict(Cause(mode), reason, retryable=False)
        violation = await self._record_changes()
        if violation:
            return failed(CHANGED_PROTECTED_FILE, violation)
        self._log.left_files = self._sandbox.holds_files()
        provider_error = self._sandbox.providers.error
        if own_verdict and not provider_error and any(step.fault for step in self._log.steps):
            own_verdict = verdicts.under_faults(own_verdict, self._log.last_call_met_a_fault)
        verdict = await self._decide(own_verdict)
        if provider_error:
            return verdicts.after_provider_error(verdict, provider_error)
        return verdict

    async def _report(self, verdict: Verdict) -> None:
        results = self._harness.results
        self._name_list_prices()
        if self._action is TrialAction.REFLECT:
            self._sandbox.emit(Probed(ProbeKind.REFLECTION, results.take(self._log, verdict)))
            return
        is_attempt = self._action is TrialAction.ATTEMPT
        if is_attempt and (verdict.outcome is not Outcome.PASS or self._settings.keep == "all"):
            self._choose_place_to_keep()
        self._sandbox.emit(Concluded(results.take(self._log, verdict)))
        graded_well = self._log.was_graded and verdict.outcome is not Outcome.ERROR
        if is_attempt and self._settings.regrade and graded_well:
            self._log.retry += 1  # So that a judge gets another seed.
            second_verdict = await self._grade_once()
            self._sandbox.emit(Probed(ProbeKind.REGRADE, results.take(self._log, second_verdict)))

    def _name_list_prices(self) -> None:
        log, settings = self._log, self._settings
        names = {settings.judge.model if log.grading.tokens else None}
        names |= {settings.user.model if log.user_usage.tokens else None}
        own = self._harness.conditions[log.condition].model
        if log.usage.tokens and log.usage.cost is None:
            names |= {step.name for step in log.steps if step.usage.tokens} | {own}
        for name in filter(None, names):
            if not price_of(settings.prices, name, own) and listed_model(settings.prices, name):
                self._sandbox.notice(_LIST_PRICE.format(name))

    # Set-up and tear-down.

    async def _set_up(self) -> Verdict | None:
        """Return an error if the set-up failed."""
        settings = self._settings
        try:
            if settings.template:
                self._copy = await self._sandbox.copy_template(self._task)
            await self._sandbox.open(self._task, self._recording)
            if self._harness.setup:
                await self._run_hook(self._harness.setup, leave_running=True)
            if self._copy:
                await self._copy.begin(settings, self._to_restore())
                self._log.take_diff = partial(self._copy.peek, self._harness.secrets.mask)
        except (NoVerdict, OSError, PassgridError) as error:
            return no_verdict(Cause.SET_UP, f"the set-up failed, {error}")
        return None

    def _to_restore(self) -> list[str] | None:
        """Return the patterns of the files to put back, or None if no grader looks at files."""
        settings, grader = self._settings, self._harness.grader
        if not grader.needs_workspace:
            return None
        from passgrid.core.running.sandbox.templates import restoring

        patterns = restoring.patterns_of(settings)
        if not settings.restore:
            for command in grader.commands:
                patterns += tests_named_by(command, self._sandbox.lookup)
        return patterns

    async def _tear_down(self, cancelled: bool) -> None:
        if not self._harness.teardown:
            return
        limit = _TEARDOWN_SECONDS_AFTER_KILL if cancelled else math.inf
        with anyio.move_on_after(limit, shield=cancelled):
            try:
                await self._run_hook(self._harness.teardown)
            except (NoVerdict, OSError) as error:
                self._sandbox.notice(f"A tear-down failed, {error}")

    async def _run_hook(self, command: Hook, leave_running: bool = False) -> None:
        output = OutputBuffer()
        with self._sandbox.clock.time_limit():
            code = await self._sandbox.run(command, (output, output), leave_running=leave_running)
            if code == 0:
                return
            raise NoVerdict(describe_exit(code, output.ending()))
        raise NoVerdict("out of time")

    def _count_what_it_still_spends(self) -> None:
        """Report the usage of an abandoned thread, whose model call is still paid for."""
        loop = asyncio.get_running_loop()

        def report() -> None:
            usage = self._harness.results.take_late_usage(self._log)
            with suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(self._sandbox.emit, SpentLate(usage))

        self._log.on_usage = report
        self._log.is_over = True

    def _choose_place_to_keep(self) -> None:
        if self._keep_in is None:
            return
        keep_in = Path(self._keep_in)
        log = self._log
        self._sandbox.folder()  # This makes the folder, so that there is one to keep.
        name = f"{slug(log.task.id)}-{log.attempt}"
        if len(self._harness.conditions) > 1:
            name += f"-{slug(log.condition)}"
        name += f"-{log.seed}"
        while (keep_in / name).exists():
            name += "+"
        log.kept = str(keep_in / name)

    # The agent.

    @cached_property
    def _agent(self) -> Agent:
        if self._stand_in:
            return build_agent(self._stand_in, self._settings, {})
        return self._harness.agents[self._log.condition]

    async def _run_agent(self) -> Verdict | None:
        """Return the verdict that the agent's run settles by itself, if it does."""
        agent = self._agent
        began = time.monotonic()
        verdict = None
        timed_out = True
        cassette = self._log.cassette
        with (
            self._capturing_steps(),
            self._sandbox.clock.time_limit() as deadline,
        ):
            if cassette:
                cassette.on_trouble = deadline.end_now
            try:
                if self._settings.isolate and self._harness.calls_user_code:
                    self._sandbox.apply_to_this_process()
                verdict = await self._harness.user.converse(
                    agent,
                    self._task,
                    self._sandbox,
                    is_reflection=self._action is TrialAction.REFLECT,
                )
            except ProviderError as error:
                verdict = verdicts.of_provider_error(error)
            except (NoVerdict, OSError) as error:
                verdict = no_verdict(Cause.HARNESS, str(error) or "the agent gave no verdict")
            timed_out = False
        self._log.duration = time.monotonic() - began
        try:
            self._harness.variables.check()
        except PassgridError as error:
            halt = f"No trial can be trusted: {error}"
            return no_verdict(Cause.SET_UP, error.cause, retryable=False, halt=halt)
        if cassette:
            if verdict is None or verdict.outcome is not Outcome.ERROR:
                cassette.check_was_used_up()
            if cassette.trouble:
                return None

        # A function that blocks the loop cannot be cancelled, and returns late instead.
        if timed_out or (agent.in_process and self._sandbox.clock.is_overdue):
            if not agent.killable:
                self._sandbox.notice(THREAD_ABANDONED)
            timeout = self._log.timeout or 0
            return agent.timed_out(timeout, self._sandbox.providers.silence.silent_server(timeout))
        return verdict

    async def _try_out(self) -> Verdict:
        try:
            await self._agent.try_out(self._sandbox)
        except NoVerdict as error:
            return no_verdict(Cause.HARNESS, str(error))
        return PASSED

    async def _record_changes(self) -> str:
        """Put the agent's diff in the log, and return what it did to protected files."""
        if self._copy is None:
            return ""
        work = await self._copy.work(self._harness.secrets.mask)
        self._log.diff = work.diff
        self._log.take_diff = None  # What the grader changes is not the agent's work.
        return work.violation

    def _capturing_steps(self) -> AbstractContextManager[None]:
        if self._harness.capture is None:
            return nullcontext()
        return self._harness.capture.around(self._sandbox)

    # The verdict.

    async def _decide(self, own_verdict: Verdict | None) -> Verdict:
        log = self._log
        if line := self._harness.error_patterns.matching_line(log.stderr):
            matched = no_verdict(Cause.HARNESS, f"standard error matched --error-pattern: {line}")
            return verdicts.under_faults(matched, log.last_call_met_a_fault)
        grade = self._grade if self._harness.is_graded(log.task) else None
        return await verdicts.decide(own_verdict, grade, self._agent.clean_exit_passes)

    async def _grade(self) -> Verdict:
        """Grade the answer. The agent has been paid for, so an error repeats only the grading."""
        log = self._log
        log.answer = log.answer or ""
        try:
            undone = await self._copy.put_back() if self._copy else []
        except OSError as error:  # Only the agent can have left them in such a state.
            return failed(
                CHANGED_PROTECTED_FILE, f"its tests cannot be put back: {describe(error)}"
            )
        while True:
            verdict = await self._grade_once()
            if undone and verdict.outcome is Outcome.FAIL:
                first, gap, rest = verdict.reason.partition("\n\n")
                note = f"; --restore undid its changes to {listing(undone, 3)}"
                return replace(verdict, reason=first + note + gap + rest)
            settled = verdict.outcome is not Outcome.ERROR or verdict.halt
            if settled or log.retry >= self._settings.retries:
                return verdict
            if self._action is not TrialAction.REFLECT:  # The trial itself has concluded by then.
                self._sandbox.emit(GradingRetried(self._harness.results.take(log, verdict)))
            log.retry += 1
            await anyio.sleep(pause_before(log.retry))

    async def _grade_once(self) -> Verdict:
        log = self._log
        log.was_graded = True
        self._sandbox.is_asking_a_judge = False
        has_a_limit = log.timeout or self._settings.grader_timeout
        if has_a_limit or self._harness.grader_is_users:
            self._sandbox.emit(GradingBegan())
        needs_a_deadline = has_a_limit or self._harness.grader.may_hang
        with (
            self._sandbox.clock.time_limit(for_grading=True) if needs_a_deadline else nullcontext()
        ):
            try:
                if self._settings.isolate and self._harness.grader_is_users:
                    self._sandbox.apply_to_this_process()
                verdict = await self._harness.grader.verdict_on(
                    log.answer or "", log.task, self._sandbox
                )
            except ProviderError as error:
                halt = verdicts.of_provider_error(error).halt
                return no_verdict(Cause.GRADER, str(error), retryable=False, halt=halt)
            except (NoVerdict, OSError) as error:
                reason = str(error) or "the grader gave no verdict"
                return no_verdict(Cause.GRADER, reason, retryable=False)
            answer_was_cut = log.stdout.cut and log.answer == log.stdout.text()
            if verdict.outcome is Outcome.FAIL and answer_was_cut:
                return replace(verdict, reason=f"the output was cut; {verdict.reason}")
            return verdict
        return verdicts.of_grading_timeout(self._sandbox.is_asking_a_judge)
