"""The campaign's main loop keeps trials running until something says stop."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from functools import partial
from pathlib import Path

import anyio
import msgspec
from anyio.abc import TaskGroup

from passgrid.core.analysis.recording import library
from passgrid.core.analysis.stats.decisions import reason_it_is_complete
from passgrid.core.base.errors import PassgridError, describe
from passgrid.core.base.seeds import trial_seed
from passgrid.core.base.text import count, listing, one_line
from passgrid.core.input.settings.schema import Settings
from passgrid.core.records import events
from passgrid.core.records.events import (
    Outcome,
    Slot,
    Stopped,
    Stopping,
    StopReason,
    Task,
    TrialDetail,
)
from passgrid.core.records.state import ERROR
from passgrid.core.records.steps import shows_the_agents_work
from passgrid.core.running.context import messages
from passgrid.core.running.context.event_loops import Turnstile
from passgrid.core.running.context.messages import (
    Cause,
    TrialRequest,
    TrialResult,
    Verdict,
    failed,
    no_verdict,
)
from passgrid.core.running.context.results import detail_of
from passgrid.core.running.engine import controls, rule_changes
from passgrid.core.running.engine.halts import CachedReplies, Halt, Halts
from passgrid.core.running.engine.journal import Journal
from passgrid.core.running.engine.limits import Budget, Throttle
from passgrid.core.running.engine.progress import (
    ProgressPoller,
    RunningTrial,
    only_grading_if_enough,
    running_slot,
)
from passgrid.core.running.engine.schedule import Schedule
from passgrid.core.running.execution.executor import Executor
from passgrid.core.running.execution.run_trial import pause_before

TICK_SECONDS = 0.25
MOST_JOBS = 10_000
_CUT_OFF = Verdict(Outcome.UNFINISHED, reason="cut off before it finished")
_CAPTURED_NOTHING = (
    "--capture {} saw no call in any trial, so the agent's steps and tokens are unknown. It may "
    "set its own address, or read a variable that passgrid does not set."
)
_IN_A_SANDBOX = (
    " Trials run in a sandbox with an empty home. If they lack a login, a cache or a toolchain, "
    "let it through with --share PATH."
)
_FAILED_BY_HAND = failed(events.ENDED_BY_HAND, "it was ended by hand before it had a verdict")
_RETRIED_BY_HAND = no_verdict(Cause.BY_HAND, "it was ended by hand, to be run again")


class Engine:
    """An engine runs one campaign. Meanwhile its methods must be called on its own event loop."""

    def __init__(
        self,
        journal: Journal,
        executor: Executor,
        settings: Settings,
        tasks: list[Task],
        stored_detail: Callable[[Slot], TrialDetail | None] = lambda slot: None,
        most_jobs: int = MOST_JOBS,
        keep_in: Path | None = None,
        recording: Path | None = None,
    ) -> None:
        """`tasks` have their real text. Those of the journal's state are masked."""
        self.journal = journal
        self.state = journal.state
        self._executor = executor
        self._settings = settings
        self._tasks = tasks
        self._stored_detail = stored_detail
        self._most_jobs = most_jobs
        self._keep_in = str(keep_in) if keep_in else None
        self._recording = str(recording) if recording else None
        self._schedule = Schedule(self.state, journal.emit, settings.no_overlap, stored_detail)
        self._halts = Halts(len(tasks), has_verdicts=True)
        self._cached_replies = CachedReplies()
        self._has_seen_steps = False
        self._throttle = Throttle(self.state.pace.jobs)
        self._budget = Budget(self.state)
        self._progress = ProgressPoller(journal)
        # A trial stays here through its tear-down, when the state has its verdict already.
        self._trials: dict[Slot, RunningTrial] = {}
        self._ending: Stopped | None = None  # This is set once the campaign has been told to end.
        self._timeout: float | None = None  # This is set once the user has changed the timeout.
        self._earlier_stop: Stopped | None = None  # The campaign was last reopened from this stop.
        self._changed: anyio.Event | None = None
        self._turnstile = Turnstile()

    async def run(self) -> None:
        """Run to a stop. It can be run again after `reopen`."""
        # Commands arrive as bare callbacks, where anyio cannot find its clock.
        self.journal.start_clock(asyncio.get_running_loop().time)
        self._budget = Budget(self.state)
        in_rate = self.state.without_quarantined()
        self._halts = Halts(len(in_rate.tasks), in_rate.has_verdicts or self._settings.keep_going)
        settled_before = self.state.settled
        try:
            async with self._executor.running(), anyio.create_task_group() as group:
                group.start_soon(self._tick)
                await self._dispatch(group)
                group.cancel_scope.cancel()
            if self._ending is None and (halt := self._halts.at_the_end()):
                self._halt(halt)
            has_run_trials = self.state.settled > settled_before
            if self._settings.capture and has_run_trials and not self._has_seen_steps:
                self.journal.notice(_CAPTURED_NOTHING.format(self._settings.capture))
        except BaseException:
            self._ending = Stopped(StopReason.USER, interrupted=True)
            raise
        finally:
            self.journal.emit(self._ending or self._natural_end())

    def reopen(
        self, resumed: events.Resumed, up_to: int | None = None, errors_only: bool = False
    ) -> None:
        """Make a campaign that has stopped ready to run again, or to run only its errors."""
        self.journal.start_clock(lambda: 0.0)
        self.journal.failure = None
        self._ending = None
        self._earlier_stop = self.state.stop
        self.journal.emit(resumed)
        self._schedule.reload(resumed.only, resumed.conditions, up_to, errors_only)

    @property
    def tasks_to_run(self) -> int:
        return len(self._schedule.only_tasks or self._tasks)

    @property
    def attempts_to_run(self) -> int:
        return self._schedule.up_to or self.state.rule.attempts

    def change_rule(self, rule: events.StopRule) -> None:
        if rule != self.state.rule:
            self.journal.emit(events.RuleChanged(rule))
            self._wake()

    # Commands.

    def handle(self, command: controls.Command) -> controls.ControlReply:
        """Carry out a command. If it extends a stopped campaign, the caller must `run` again."""
        try:
            return self._carry_out(command)
        except PassgridError as refusal:
            return controls.ControlReply(error=str(refusal))

    def _carry_out(self, command: controls.Command) -> controls.ControlReply:
        match command:
            case controls.Peek(slot):
                return controls.ControlReply(detail=self._peek(slot))
            case controls.PeekAtDiff(slot, afresh) if trial := self._trials.get(slot):
                return controls.ControlReply(diff=trial.diff_so_far(afresh))
            case controls.LatestActivity(slots):
                return controls.ControlReply(
                    activity=[self._latest_activity(slot) for slot in slots]
                )
            case controls.Pause(paused):
                self._pause(paused)
            case controls.Change():
                self._change(command)
            case controls.Stop(kill, interrupted):
                self._end(Stopped(StopReason.USER, interrupted=interrupted), kill)
            case controls.StopAtRoundEnd():
                self._stop_at_round_end()
            case controls.EndTrial():
                self._end_trial(command)
            case controls.DropCondition(name):
                self._drop(name)
            case controls.RetryErrors():
                self._retry_errors()
            case controls.RunRounds(total):
                self._run_rounds(total)
            case controls.AddReview(review):
                self._add_review(review)
        return controls.ControlReply()

    def _check_is_not_ending(self) -> None:
        if self._ending and not self.state.stop:
            raise PassgridError("the campaign is stopping", "Resume it once it has stopped.")

    def _pause(self, paused: bool) -> None:
        if paused:
            self._check_is_not_ending()
        self._set_pace(paused=paused)

    def _change(self, change: controls.Change) -> None:
        rule = rule_changes.changed_rule(self.state, change)
        if rule != self.state.rule:
            self._check_is_not_ending()
        if change.jobs:
            self._throttle = Throttle(min(change.jobs, self._most_jobs))
            self._follow_throttle()
        if words := rule_changes.in_words(change):
            text = f"Changed after {count(self.state.settled, 'trial')}: {words}."
            # Another timeout changes what a fail means, so the report has to say so.
            self.journal.emit(events.Notice(text, lasting=change.timeout is not None))
        if change.timeout:
            self._timeout = change.timeout
            self.journal.emit(events.TimeoutChanged(change.timeout))
            for trial in self._trials.values():
                trial.change_timeout(change.timeout)
        if change.attempts or change.precision:
            self._go_on_past_the_round()
        self.change_rule(rule)
        self._budget = Budget(self.state)  # It has followed the prices only under a cap.

    def _go_on_past_the_round(self) -> None:
        self._schedule.take_up_the_rest()
        if self.state.pace.stopping is Stopping.ROUND:
            self._schedule.open_more_rounds()
            self._set_pace(stopping=Stopping.NO)

    def _peek(self, slot: Slot) -> TrialDetail | None:
        trial = self._trials.get(slot)
        if trial is None:
            return None
        if trial.log.ask_for_detail:
            trial.log.ask_for_detail()
        return detail_of(trial.log, self.journal.secrets)

    def _latest_activity(self, slot: Slot) -> str:
        trial = self._trials.get(slot)
        if trial is None:
            return ""
        return self.journal.secrets.mask(trial.log.latest())

    def _stop_at_round_end(self) -> None:
        self._schedule.finish_open_rounds()
        self._set_pace(paused=False, stopping=self.state.pace.stopping or Stopping.ROUND)

    def _end_trial(self, command: controls.EndTrial) -> None:
        trial = self._trials[running_slot(self.state, command)]
        trial.verdict_by_hand = _RETRIED_BY_HAND if command.retry else _FAILED_BY_HAND
        trial.scope.cancel()

    def _drop(self, name: str) -> None:
        state = self.state
        self._check_is_not_ending()
        condition = state.condition_named(name)
        if self._schedule.conditions == [condition]:
            raise PassgridError("it is the last condition that runs", "Stop the campaign instead.")
        if condition == 0 and state.rule.compares:
            remedy = "Drop another, or stop the campaign."
            raise PassgridError("it is the reference, which the others are compared with", remedy)
        if condition not in state.dropped:
            self._schedule.drop(condition, by_hand=True)
            self._wake()

    def _add_review(self, review: events.TrialReviewed) -> None:
        state = self.state
        is_known = review.condition in state.conditions and review.attempt <= len(state.plans)
        if not is_known or (state.find_task(review.task) is None and not state.origin.wraps_suite):
            raise PassgridError("the campaign has no such trial")
        self.journal.emit(review)
        self._wake()
        if self.journal.failure:
            raise PassgridError(f"the recording cannot be written ({self.journal.failure})")

    def _retry_errors(self) -> None:
        if not (self.state.status[self._schedule.conditions] == ERROR).any():
            return
        if self.state.stop is not None:
            self.reopen(events.Resumed(library.now()), errors_only=True)
        self._schedule.owe_errors()
        self._wake()

    def _run_rounds(self, total: int) -> None:
        self._check_is_not_ending()
        rule = rule_changes.rule_for_rounds(self.state, total)
        if self.state.stop:
            self.reopen(events.Resumed(library.now()))
        self._go_on_past_the_round()
        self.change_rule(rule)

    # Starting trials.

    async def _dispatch(self, group: TaskGroup) -> None:
        while True:
            failure = self.journal.failure
            if failure:
                message = f"The recording cannot be written: {failure}. Make room for it."
                self._end(Stopped(StopReason.ERRORS, message), kill=True)
            self._changed = anyio.Event()
            while trial := self._start_next_trial():
                group.start_soon(self._work, trial)
            if self.journal.failure and not failure:
                continue
            if not self._trials and (self._ending or not self.state.pace.paused):
                return
            is_held_up = not self._ending and self._trials and self._only_stalled_trials_run()
            if is_held_up and self._schedule.has_its_answer():
                self._end(self._natural_end(), kill=True)
            await self._changed.wait()

    def _only_stalled_trials_run(self) -> bool:
        """Return whether every running trial has stalled, which is also so if none runs."""
        running = self.state.running
        return all(slot in running and running[slot].stalled for slot in self._trials)

    def _has_room(self) -> bool:
        pace = self.state.pace
        if self._ending or pace.paused or self.journal.failure:
            return False
        taken = len(self._trials) - self._schedule.workers_lent
        return taken < pace.jobs and not self._over_budget(len(self._trials))

    def _over_budget(self, in_flight: int) -> str | None:
        return self._budget.out_of_time(self.journal.now()) or self._budget.stop_reason(in_flight)

    def _start_next_trial(self) -> RunningTrial | None:
        while self._has_room():
            slot = self._schedule.take(idle=self._only_stalled_trials_run())
            if slot is None:
                return None
            if slot in self._trials:
                continue
            trial = RunningTrial(slot, self._first_request(slot), since=self.journal.now())
            self._trials[slot] = trial
            if slot.task not in self.state.quarantined:
                self._halts.started(slot)
            self.journal.started(trial.request)
            return trial
        return None

    def _first_request(self, slot: Slot) -> TrialRequest:
        state = self.state
        request = TrialRequest(
            task=self._tasks[slot.task],
            attempt=slot.attempt + 1,
            condition=state.conditions[slot.condition],
            seed=trial_seed(state.header.seed, slot.task, slot.attempt, len(state.tasks)),
            keep_in=self._keep_in,
            recording=self._recording,
            timeout=self._timeout,
        )
        if self._executor.regrades and state.status_of(slot) == ERROR:
            return only_grading_if_enough(request, self._stored_detail(slot))
        return request

    # Running them.

    async def _work(self, first: RunningTrial) -> None:
        """Run one trial after another while there is room. A task for each would cost more."""
        trial: RunningTrial | None = first
        try:
            while trial:
                try:
                    await self._run_trial(trial)
                finally:
                    self._release(trial)
                trial = self._start_next_trial()
                if self._has_room():
                    self._wake()
        finally:
            self._wake()

    async def _run_trial(self, trial: RunningTrial) -> None:
        while True:
            with trial.scope:
                await self._try_until_settled(trial)
            verdict = trial.verdict_by_hand
            if verdict is None or trial.slot not in self.state.running:
                return
            trial.log.duration = self.journal.now() - self.state.running[trial.slot].since
            if verdict is _RETRIED_BY_HAND:
                trial.retries_by_hand += 1
            self._conclude(trial, verdict)
            if trial.slot not in self.state.running or not self._may_try_again():
                return
            trial.verdict_by_hand = None
            trial.scope = anyio.CancelScope()
            trial.prepare_retry(may_regrade=False)
            self.journal.started(trial.request)

    def _may_try_again(self) -> bool:
        why = self._over_budget(len(self._trials) - 1)
        if why:
            self._end(Stopped(StopReason.BUDGET, why), kill=False)
        return not self._ending

    async def _try_until_settled(self, trial: RunningTrial) -> None:
        emit = partial(self._on_update, trial)
        while True:
            await self._turnstile.wait()
            if self.journal.failure or trial.scope.cancel_called:
                return
            try:
                await self._executor.execute(trial.request, emit, trial.log)
            except Exception as fault:
                # A bug in passgrid costs this try, not the other trials in flight.
                if trial.slot in self.state.running:
                    self._conclude(trial, no_verdict(Cause.HARNESS, f"passgrid: {describe(fault)}"))
            if trial.slot not in self.state.running:
                return
            # It ended in an error that may be tried again.
            if not self._may_try_again():
                return
            trial.prepare_retry(may_regrade=self._executor.regrades)
            await anyio.sleep(pause_before(trial.request.retry))
            self.journal.started(trial.request)

    def _release(self, trial: RunningTrial) -> None:
        if trial.slot in self.state.running:
            self.journal.finished(trial.request, self.journal.results.take(trial.log, _CUT_OFF))
            self._budget.finished(trial.slot)
        del self._trials[trial.slot]
        self._schedule.release(trial.slot)

    # Recording what they report.

    def _on_update(self, trial: RunningTrial, update: messages.TrialUpdate) -> None:
        match update:
            case messages.Concluded(result):
                self._record(trial, result)
            case messages.GradingRetried(result):
                self.journal.finished(trial.request, result, retrying=True)
            case messages.Probed(kind, result):
                self.journal.probed(trial.request, kind, result)
            case messages.SpentLate(usage) if not self.state.stop:
                self.journal.emit(events.TrialSpent(*trial.request.names, usage))
                self._budget.finished(trial.slot)
            case messages.Noticed(text):
                self.journal.notice(text)
            case messages.RateLimited():
                self._rate_limited()

    def _conclude(self, trial: RunningTrial, verdict: Verdict) -> None:
        """Give a verdict to a trial that could not report one itself."""
        self._record(trial, self.journal.results.take(trial.log, verdict))

    def _record(self, trial: RunningTrial, result: TrialResult) -> None:
        verdict = self._halts.corrected(self._cached_replies.verdict_of(trial.slot, result))
        if verdict is not result.verdict:
            result = msgspec.structs.replace(result, verdict=verdict)
        if verdict.was_rate_limited:
            self._rate_limited()
        if result.detail and not self._has_seen_steps:
            self._has_seen_steps = shows_the_agents_work(result.detail.steps)
        retries = self._settings.retries + trial.retries_by_hand
        may_retry = verdict.retryable and trial.request.retry < retries
        may_retry |= verdict is _RETRIED_BY_HAND
        retrying = verdict.outcome is Outcome.ERROR and may_retry
        self.journal.finished(trial.request, result, retrying)
        trial.latest_detail = result.detail

        why_unenforceable = self._budget.finished(trial.slot)
        if why_unenforceable:
            self._end(Stopped(StopReason.BUDGET, why_unenforceable), kill=False)
        if verdict.halt:
            message = verdict.halt
            if len(self.state.conditions) > 1:
                message = f"In the condition {one_line(trial.request.condition)}: {message}"
            ending = Stopped(StopReason.ERRORS, message)
            self._end(ending, kill=verdict.outcome is Outcome.UNFINISHED)
        # A quarantined task is expected to go wrong, which says nothing about the set-up.
        elif not (
            retrying or self._settings.keep_going or trial.slot.task in self.state.quarantined
        ):
            halt = self._halts.finished(trial.slot, result)
            if halt:
                self._halt(halt)

    # Ending.

    def _halt(self, halt: Halt) -> None:
        for slot, error in halt.void.items():
            names = self.state.names(slot)
            void = events.TrialFinished(*names, error.outcome, mode=error.mode, reason=error.reason)
            self.journal.emit(void, self._stored_detail(slot))
        message = halt.message
        if halt.void and self._settings.sandbox_spec.kind != "none":
            message += _IN_A_SANDBOX
        self._end(Stopped(StopReason.ERRORS, message), kill=not halt.spares_running_trials)

    def _end(self, ending: Stopped, kill: bool) -> None:
        """Start nothing more. If there are several reasons, the first one is recorded."""
        if self.state.stop:
            return
        if self._ending is None:
            self._ending = ending
        elif ending.interrupted:
            self._ending = msgspec.structs.replace(self._ending, interrupted=True)
        if kill:
            for trial in self._trials.values():
                trial.scope.cancel()
        if kill or self.state.pace.stopping is Stopping.KILL:
            self._set_pace(paused=False, stopping=Stopping.KILL)
        else:
            self._set_pace(paused=False, stopping=Stopping.FINISH)

    def _natural_end(self) -> Stopped:
        """Return why the campaign is over, when nothing told it to end."""
        if self._schedule.exhausted():
            earlier = self._earlier_stop
            was_complete = earlier is not None and earlier.reason.is_complete
            if self._schedule.errors_only:
                return self._end_of_retried_errors()
            if self._schedule.is_partial:
                as_before = StopReason.ATTEMPTS if was_complete else StopReason.USER
                which = "each task"
                if self.tasks_to_run < len(self._tasks):
                    which = "the tasks that --only chose"
                if self._schedule.only_conditions:
                    names = (self.state.conditions[each] for each in self._schedule.conditions)
                    which += f", in {listing(names)}"
                return Stopped(
                    as_before, f"Stopped after {self.attempts_to_run} attempts of {which}."
                )
            reason = self._schedule.stop_reason(exactly=True)
            if reason:
                return Stopped(reason)
        elif why := self._over_budget(0):
            return Stopped(StopReason.BUDGET, why)
        if self.state.rounds_begun < self.state.rule.attempts or self._schedule.is_rerunning():
            return Stopped(StopReason.USER)
        return Stopped(StopReason.ATTEMPTS)

    def _end_of_retried_errors(self) -> Stopped:
        """Return the stop. The campaign stands where it stood, unless it lacked only its errors."""
        earlier = self._earlier_stop
        reason = self._schedule.stop_reason(exactly=True)
        if earlier and earlier.reason is StopReason.ATTEMPTS:  # `--only` may have added rounds.
            reason = reason or StopReason.ATTEMPTS
        if reason := reason or reason_it_is_complete(self.state):
            return Stopped(reason)
        was_halted = earlier is None or earlier.reason.is_halt
        message = "The errors have run again, and `passgrid resume` runs the rest."
        return Stopped(StopReason.ERRORS if was_halted else StopReason.USER, message)

    # The pace.

    def _rate_limited(self) -> None:
        self._throttle.refused(self.journal.now(), len(self._trials))
        self._follow_throttle()

    def _follow_throttle(self) -> None:
        jobs = self._throttle.jobs
        why = ""
        if jobs < self._throttle.wanted:
            why = f"the provider's rate limit; going back to {self._throttle.wanted} as it allows"
        if (jobs, why) != (self.state.pace.jobs, self.state.pace.why):
            self._set_pace(jobs=jobs, why=why)

    def _set_pace(self, **changes: object) -> None:
        pace = msgspec.structs.replace(self.state.pace, **changes)
        if pace != self.state.pace and not self.state.stop:
            self.journal.emit(pace)
        self._wake()

    def _wake(self) -> None:
        """Have the dispatcher look again."""
        if self._changed is not None:
            self._changed.set()

    async def _tick(self) -> None:
        """See to what depends on time passing: the budget, the throttle and trials' progress."""
        while self._trials or not self._ending:
            await anyio.sleep(TICK_SECONDS)
            now = self.journal.now()
            why = self._budget.out_of_time(now)
            if why and self.state.running:
                self._end(Stopped(StopReason.BUDGET, why), kill=True)
            self._throttle.recover(now)
            self._follow_throttle()
            if self._progress.poll(self._trials.values(), now):
                self._schedule.note_stalls()
                self._wake()
