"""The campaign's main loop: keep the workers busy until something says stop."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from dataclasses import replace

import anyio
import msgspec
import numpy as np
from anyio.abc import TaskGroup

from passgrid.core.base.errors import describe
from passgrid.core.base.seeds import trial_seed
from passgrid.core.input.settings.schema import Settings
from passgrid.core.reading.recording import library
from passgrid.core.running.execution.local import Executor, pause_before
from passgrid.core.running.runner import controls
from passgrid.core.running.runner.budget import Budget
from passgrid.core.running.runner.halts import Halt, Halts
from passgrid.core.running.runner.journal import Journal
from passgrid.core.running.runner.progress import ProgressPoller, RunningTrial
from passgrid.core.running.runner.schedule import Schedule
from passgrid.core.running.runner.throttle import Throttle
from passgrid.core.running.trial.detail import detail_of
from passgrid.core.running.trial.log import Reporter, TrialLog, Verdict, failed, no_verdict
from passgrid.core.running.trial.user_code import restoring_prints
from passgrid.core.vocabulary import events
from passgrid.core.vocabulary.events import (
    Outcome,
    Slot,
    Stopped,
    Stopping,
    StopReason,
    TrialDetail,
)
from passgrid.core.vocabulary.state import ERROR, FAIL, PASS

TICK_SECONDS = 0.25
_CUT_OFF = Verdict(Outcome.UNFINISHED, reason="cut off before it finished")
_ENDED_BY_HAND = failed("ended by hand", "it was ended before it had an answer")


def _broken_set_up(crash: str) -> Verdict:
    return no_verdict("set-up", f"broken set-up: {crash}", retryable=False)


class Engine:
    """Runs one campaign. Its methods must be called on its own event loop."""

    def __init__(
        self,
        journal: Journal,
        executor: Executor,
        settings: Settings,
        stored_detail: Callable[[Slot], TrialDetail | None] = lambda slot: None,
        most_jobs: int = 10_000,
    ) -> None:
        self.journal, self.state = journal, journal.state
        self.workers: dict[Slot, RunningTrial] = {}
        self._executor, self._settings = executor, settings
        self._stored_detail, self._most_jobs = stored_detail, most_jobs
        self._schedule = Schedule(self.state, journal.emit, settings.no_overlap)
        if settings.results:
            from passgrid.core.reading.importers.executions import CaseVerdicts

            self._schedule.verdicts = CaseVerdicts(self.state, stored_detail).tracker
        self._halts = Halts(has_verdicts=True)
        self._throttle = Throttle(self.state.pace.jobs)
        self._budget = Budget(self.state)
        self._news = ProgressPoller(journal)
        self._broken_by = ""
        self._ending: Stopped | None = None
        self._changed: anyio.Event | None = None
        self._turn = anyio.Lock()

    async def run(self) -> None:
        """Run to a stop. It can be run again after `reopen`."""
        # Commands arrive as bare callbacks, where anyio cannot find its clock.
        self.journal.start_clock(asyncio.get_running_loop().time)
        self._budget = Budget(self.state)
        self._halts = Halts(bool(np.isin(self.state.status, (PASS, FAIL)).any()))
        try:
            with restoring_prints():
                async with self._executor.running(), anyio.create_task_group() as group:
                    group.start_soon(self._tick)
                    await self._dispatch(group)
                    group.cancel_scope.cancel()
        except BaseException:
            self._ending = Stopped(StopReason.USER, interrupted=True)
            raise
        finally:
            self.journal.emit(self._ending or self._natural_end())

    def handle(self, command: controls.Command) -> controls.Reply:
        """Carry out a command. If it extends a stopped campaign, the caller must `run` again."""
        match command:
            case controls.Peek(slot):
                return controls.Reply(detail=self._peek(slot))
            case controls.LatestActivity(slots):
                return controls.Reply(activity=[self._latest_activity(slot) for slot in slots])
            case controls.Pause(paused):
                self._set_pace(paused=paused)
            case controls.SetJobs(jobs):
                self._throttle = Throttle(min(max(jobs, 1), self._most_jobs))
                self._follow_throttle()
            case controls.Stop(kill, interrupted):
                self._end(Stopped(StopReason.USER, interrupted=interrupted), kill)
            case controls.StopAtRoundEnd():
                self._stop_at_round_end()
            case controls.CancelTrial(slot):
                self._cancel_trial(slot)
            case controls.RetryErrors():
                self._retry_errors()
            case controls.AddRounds(rounds):
                self._add_rounds(rounds)
        return controls.Reply()

    def _peek(self, slot: Slot) -> TrialDetail | None:
        trial = self.workers.get(slot)
        if trial is None:
            return None
        return detail_of(trial.log, self.journal.secrets)

    def _latest_activity(self, slot: Slot) -> str:
        trial = self.workers.get(slot)
        if trial is None:
            return ""
        return self.journal.secrets.mask(trial.log.latest())

    def _stop_at_round_end(self) -> None:
        self._schedule.last_round = len(self.state.plans)
        self._set_pace(paused=False, stopping=self.state.pace.stopping or Stopping.ROUND)

    def _cancel_trial(self, slot: Slot) -> None:
        if slot not in self.state.running:
            return
        trial = self.workers[slot]
        trial.verdict_if_cancelled = _ENDED_BY_HAND
        trial.scope.cancel()

    def _retry_errors(self) -> None:
        if not (self.state.status == ERROR).any():
            return
        stop = self.state.stop
        if stop is not None:
            self.reopen(events.Resumed(library.now()))
            if stop.reason is StopReason.USER:
                self._stop_at_round_end()  # The user wanted no further rounds.
        self._schedule.owe_errors()
        self._wake()

    def _add_rounds(self, rounds: int) -> None:
        rule = self.state.rule
        if self.state.stop is None:
            self.change_rule(msgspec.structs.replace(rule, attempts=rule.attempts + rounds))
            return
        total = len(self.state.plans) + rounds
        self.reopen(events.Resumed(library.now()))
        self.change_rule(msgspec.structs.replace(rule, attempts=total, min_attempts=total))

    def change_rule(self, rule: events.StopRule) -> None:
        if rule != self.state.rule:
            self.journal.emit(events.RuleChanged(rule))
            self._wake()

    def reopen(self, resumed: events.Resumed) -> None:
        self.journal.start_clock(lambda: 0.0)
        self.journal.failure = self._ending = None
        self._broken_by = ""
        self.journal.emit(resumed)
        self._schedule.reload()

    async def _dispatch(self, group: TaskGroup) -> None:
        while True:
            self._changed = anyio.Event()
            while worker := self._next_worker():
                group.start_soon(self._work, worker)
            if failure := self.journal.failure:
                message = f"The recording cannot be written: {failure}. Make room for it."
                self._end(Stopped(StopReason.ERRORS, message), kill=True)
            if not self.workers and (self._ending or not self.state.pace.paused):
                return
            if failure:
                self._changed = anyio.Event()
            await self._changed.wait()

    def _has_room(self) -> bool:
        pace = self.state.pace
        halted = self._ending or pace.paused or self.journal.failure
        return (
            not halted
            and len(self.workers) < pace.jobs
            and not self._over_budget(len(self.workers))
        )

    def _over_budget(self, in_flight: int) -> str | None:
        return self._budget.out_of_time(self.journal.now()) or self._budget.in_the_way(in_flight)

    def _next_worker(self) -> RunningTrial | None:
        while self._has_room() and (slot := self._schedule.take(idle=not self.workers)):
            if slot not in self.workers:
                return self._start(slot)
        return None

    def _start(self, slot: Slot) -> RunningTrial:
        log = self._new_log(slot, retry=0)
        if self._executor.regrades and self.state.status_of(slot) == ERROR:
            stored = self._stored_detail(slot)
            if stored and stored.gradable:
                log.answer, log.steps, log.exit_code = stored.answer, stored.steps, stored.exit_code
                log.stderr.write(stored.stderr.encode())
        self.workers[slot] = worker = RunningTrial(
            slot, anyio.CancelScope(), log, self.journal.now()
        )
        self._halts.dispatched(slot)
        self.journal.started(log)
        return worker

    def _new_log(self, slot: Slot, retry: int) -> TrialLog:
        state = self.state
        seed = trial_seed(state.header.seed, slot.task, slot.attempt, len(state.tasks))
        condition = state.conditions[slot.condition]
        return TrialLog(state.tasks[slot.task], slot.attempt + 1, condition, seed, retry)

    async def _work(self, first: RunningTrial) -> None:
        """Take one slot after another while there is room: a task for each would cost more."""
        worker: RunningTrial | None = first
        try:
            while worker:
                with worker.scope:
                    await self._fill(worker)
                worker = self._next_worker()
                if self._has_room():
                    self._wake()
        finally:
            self._wake()

    async def _fill(self, worker: RunningTrial) -> None:
        slot = worker.slot
        report = Reporter(
            verdict=lambda verdict: self._record(worker, verdict),
            regrading=lambda verdict: self.journal.finished(worker.log, verdict, retrying=True),
            notice=self.journal.notice,
            rate_limited=self._rate_limited,
            probed=self.journal.probed,
        )
        try:
            while True:
                await self._wait_for_turn()
                if self.journal.failure or worker.scope.cancel_called:
                    return
                try:
                    await self._executor.execute(worker.log, report)
                except Exception as fault:
                    # A bug in passgrid costs this try, not the other trials in flight.
                    if slot in self.state.running:
                        report.verdict(no_verdict("harness", f"passgrid: {describe(fault)}"))
                if slot in self.state.running and (why := self._over_budget(len(self.workers) - 1)):
                    self._end(Stopped(StopReason.BUDGET, why), kill=False)
                if slot not in self.state.running or self._ending:
                    return
                worker.log = self._new_log(slot, worker.log.retry + 1)
                await anyio.sleep(pause_before(worker.log.retry))
                self.journal.started(worker.log)
        finally:
            if slot in self.state.running:
                self.journal.finished(worker.log, worker.verdict_if_cancelled or _CUT_OFF)
            del self.workers[slot]
            self._schedule.release(slot)

    async def _wait_for_turn(self) -> None:
        """One try starts in each pass of the event loop, and its clock only then.

        A thousand starts in one pass would count as the first one's time, and could time it out.
        An agent that never waits would also keep commands from being heard.
        """
        async with self._turn:
            pass

    def _record(self, worker: RunningTrial, verdict: Verdict) -> None:
        if verdict.crash:
            crash = self.journal.secrets.mask(verdict.crash)
            same = crash == self._broken_by
            verdict = _broken_set_up(crash) if same else replace(verdict, crash=crash)
        may_retry = verdict.retryable and worker.log.retry < self._settings.retries
        retrying = verdict.outcome is Outcome.ERROR and may_retry
        self.journal.finished(worker.log, verdict, retrying)
        if unenforceable := self._budget.finished(worker.slot):
            self._end(Stopped(StopReason.BUDGET, unenforceable), kill=False)
        if verdict.halt:
            self._end(
                Stopped(StopReason.ERRORS, self.journal.secrets.mask(verdict.halt)),
                verdict.outcome is Outcome.UNFINISHED,
            )
        elif not (retrying or self._settings.keep_going):
            self._halt(self._halts.finished(worker.slot, verdict))

    def _halt(self, halt: Halt | None) -> None:
        if halt is None:
            return
        self._broken_by = halt.crash or self._broken_by
        void = _broken_set_up(halt.crash)
        for slot in halt.void:
            names = self.state.names(slot)
            self.journal.emit(
                events.TrialFinished(*names, void.outcome, None, void.mode, void.reason)
            )
        self._end(
            Stopped(StopReason.ERRORS, self.journal.secrets.mask(halt.message)),
            kill=bool(halt.void),
        )

    def _end(self, ending: Stopped, kill: bool) -> None:
        if self.state.stop:
            return
        earlier = self._ending or ending
        interrupted = earlier.interrupted or ending.interrupted
        self._ending = msgspec.structs.replace(earlier, interrupted=interrupted)
        if kill:
            for worker in self.workers.values():
                worker.scope.cancel()
        killing = kill or self.state.pace.stopping == Stopping.KILL
        self._set_pace(paused=False, stopping=Stopping.KILL if killing else Stopping.FINISH)

    def _natural_end(self) -> Stopped:
        if (reason := self._schedule.stop_reason(exactly=True)) and self._schedule.exhausted():
            return Stopped(reason)
        if not self._schedule.exhausted() and (why := self._over_budget(0)):
            return Stopped(StopReason.BUDGET, why)
        cut_short = len(self.state.plans) < self.state.rule.attempts
        return Stopped(StopReason.USER if cut_short else StopReason.ATTEMPTS)

    def _rate_limited(self) -> None:
        self._throttle.refused(self.journal.now(), len(self.workers))
        self._follow_throttle()

    def _follow_throttle(self) -> None:
        jobs, wanted = self._throttle.jobs, self._throttle.wanted
        why = (
            f"the provider's rate limit; going back to {wanted} as it allows"
            if jobs < wanted
            else ""
        )
        if (jobs, why) != (self.state.pace.jobs, self.state.pace.why):
            self._set_pace(jobs=jobs, why=why)

    def _set_pace(self, **changes: object) -> None:
        pace = msgspec.structs.replace(self.state.pace, **changes)
        if pace != self.state.pace and not self.state.stop:
            self.journal.emit(pace)
        self._wake()

    def _wake(self) -> None:
        if self._changed is not None:
            self._changed.set()

    async def _tick(self) -> None:
        """What depends on time passing: the budget, the throttle and news of slow trials."""
        while self.workers or not self._ending:
            await anyio.sleep(TICK_SECONDS)
            now = self.journal.now()
            if self.state.running and (why := self._budget.out_of_time(now)):
                self._end(Stopped(StopReason.BUDGET, why), kill=True)
            self._throttle.recover(now)
            self._follow_throttle()
            self._news.gather(self.workers.values(), now)
