"""Search for the model reply that doomed a trial.

The control replays the whole tape. Each branch then replays the first k replies and goes on live,
with k chosen where it tells the most.
"""

from __future__ import annotations

import dataclasses
import math
import os
import random
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import anyio
from anyio.abc import TaskGroup
from msgspec.structs import astuple, replace

from passgrid.core.analysis.sources.taped import TapedTrial
from passgrid.core.analysis.stats.bisection import SURE, FallSearch
from passgrid.core.base.errors import PassgridError
from passgrid.core.base.text import count, head_and_tail, listing, masked, one_line
from passgrid.core.base.units import percent
from passgrid.core.input.chat.dialects import DIALECTS
from passgrid.core.input.chat.messages import ToolCall
from passgrid.core.input.secrets import unmask_data
from passgrid.core.records.events import (
    NO_USAGE,
    Bisection,
    Branch,
    Branches,
    Outcome,
    StopRule,
    Tape,
    TapedCall,
    Usage,
)
from passgrid.core.records.values import as_text
from passgrid.core.running.context.cassette import DIVERGED, TAPE_ENDED
from passgrid.core.running.context.log import TrialLog
from passgrid.core.running.context.messages import (
    Cause,
    Concluded,
    GradingRetried,
    Noticed,
    TrialRequest,
    TrialResult,
    TrialUpdate,
    Verdict,
    no_verdict,
)
from passgrid.core.running.execution.executor import MachineExecutor
from passgrid.core.running.providers.errors import ProviderError
from passgrid.core.running.providers.replies import read_reply

_OPENING_BRANCHES = 4  # Little is known at first, so these run together.
_CONTROL_TRIES = 3
_MOST_ERRORS_IN_A_ROW = 4
# A fall at the last call looks like a failure that has nothing to do with the replies.
_CONTROLS_FOR_THE_LAST_CALL = 5
_POLL_SECONDS = 0.05
_CUT_OFF = no_verdict(Cause.HARNESS, "it was cut off before it finished")

_CONTROL_PASSED = (
    "No single step: with all of its replies played back, the trial passed. So the replies alone "
    "do not explain the failure. Look at the environment or the grader."
)

_REPLY_CHARACTERS = 4_000

_RESOURCES = ("cost", "tokens")


class Progress(NamedTuple):
    """This snapshot of a search is immutable, since a view reads it from another thread."""

    curve: list[Branches]
    running: list[int]  # Each running branch has its k here. A control's is the number of calls.
    chances: list[float]  # The chance of no single step comes first, and then that of each call.
    trials: int = 0
    usage: Usage = NO_USAGE
    latest: str = ""  # This line says what happened last.
    notices: tuple[str, ...] = ()
    result: Bisection | None = None


class Experiment:
    def __init__(
        self,
        trial: TapedTrial,
        request: TrialRequest,
        executor: MachineExecutor,
        limits: StopRule,
        jobs: int | None,
    ) -> None:
        """Prepare a search. `request` is the trial's own, and `limits.attempts` caps branches."""
        self.trial = trial
        self.most_branches = limits.attempts
        self.on_news: Callable[[str], None] = lambda line: None
        # A request may differ from the tape in text that matches these patterns.
        self.ignored: list[str] = []
        self.is_cut_short = False  # A budget, errors or the user ended the search.
        self.should_stop = False  # Any thread may set this.
        self._request = request
        self._executor = executor
        self._results = executor.results
        self._seconds = limits.max_time or math.inf
        self._jobs = jobs
        self._spending = _Spending(trial, limits)
        self._search = FallSearch(trial.calls)
        other_passes, other_fails = trial.other_trials
        # The trial itself counts among them. Without it, the rate would seem high.
        self._search.borrow(other_passes, other_fails + 1)
        self._random = random.Random()
        self._started = 0
        self._running: list[int] = []
        # A key is k and whether the branch passed.
        self._verdicts: Counter[tuple[int, bool]] = Counter()
        self._errors_in_a_row = 0
        self._latest_error = _CUT_OFF
        # A branch that passed has its reply here, by its k.
        self._first_live_replies: dict[int, str] = {}
        self._has_news: anyio.Event  # It is made once there is an event loop.
        self.progress = Progress([], [], self._search.chances().tolist())

    async def run(self) -> Bisection:
        result = None
        async with self._executor.running(), anyio.create_task_group() as group:
            group.cancel_scope.deadline = anyio.current_time() + self._seconds
            group.start_soon(self._stop_when_asked, group)
            result = await self._control(1) or await self._find_the_fall(group)
            group.cancel_scope.cancel()
        if result is None:
            self.is_cut_short = True
            why = "it was stopped" if self.should_stop else "--max-time ran out"
            result = self._result(_describe_open_search(self._search, why))
        self.progress = self.progress._replace(result=result)
        return result

    async def _stop_when_asked(self, group: TaskGroup) -> None:
        while not self.should_stop:
            await anyio.sleep(_POLL_SECONDS)
        group.cancel_scope.cancel()

    async def _control(self, times: int) -> Bisection | None:
        """Play the whole tape, which calls no model. Return a result if that ends the search."""
        trial = self.trial
        # Such a trial never ended by itself, so its agent will ask for one reply more.
        note = trial.state.note(trial.slot)
        was_ended = note.was_ended_for_it or note.mode == "context overflow"
        fails = errors = 0
        while fails < times:
            self._running.append(trial.calls)
            verdict = (await self._play(Branch(trial.tape, trial.calls))).verdict
            if verdict.outcome is Outcome.PASS:
                self._report("The control passed.")
                result = self._result(_CONTROL_PASSED)
                return replace(result, confidence=0.0, control_passed=True)
            if verdict.outcome is Outcome.FAIL or (was_ended and verdict.mode == TAPE_ENDED):
                self._report("The control failed, as the trial did.")
                fails += 1
                continue
            self._report(f"The control has no verdict: {one_line(verdict.reason)}")
            errors += 1
            if errors == _CONTROL_TRIES or verdict.halt:
                return self._give_up(verdict)
        return None

    async def _find_the_fall(self, group: TaskGroup) -> Bisection:
        while True:
            self._has_news = anyio.Event()
            obstacle = self._start_branches(group)
            if not self._running:
                break
            await self._has_news.wait()
        chances = self._search.chances()
        call = int(chances.argmax())
        if chances[call] >= SURE:
            return await self._answer(call, float(chances[call]))
        if self._errors_in_a_row >= _MOST_ERRORS_IN_A_ROW:
            return self._give_up(self._latest_error)
        self.is_cut_short = obstacle != "--max-trials"
        why = f"{obstacle} allows no more than {count(self._started, 'branch', 'branches')}"
        return self._result(_describe_open_search(self._search, why))

    def _start_branches(self, group: TaskGroup) -> str:
        """Start the branches that are useful now. Return the flag of a limit that prevents more."""
        is_sure = self._search.chances().max() >= SURE
        if is_sure or self._errors_in_a_row >= _MOST_ERRORS_IN_A_ROW:
            return ""
        while len(self._running) < self._at_once():
            if self._started == self.most_branches:
                return "--max-trials"
            k = self._search.next_k(self._running, self._random)
            if flag := self._spending.exceeded_budget([*self._running, k]):
                return flag
            self._started += 1
            self._running.append(k)
            group.start_soon(self._branch, k, self._started)
        return ""

    def _at_once(self) -> int:
        """Return how many branches may run together. Such branches cannot inform each other."""
        if self._spending.awaits_a_price:
            return 1
        if self._jobs:
            return self._jobs
        return _OPENING_BRANCHES if self._started < _OPENING_BRANCHES else 1

    async def _branch(self, k: int, number: int) -> None:
        result = await self._play(Branch(self.trial.tape, k, self._random.randrange(2**31)))
        verdict = result.verdict
        line = f"Branch {number}, live after {count(k, 'reply', 'replies')}: "
        if verdict.outcome.is_verdict:
            passed = verdict.outcome is Outcome.PASS
            self._search.add(k, int(passed), int(not passed))
            self._verdicts[k, passed] += 1
            self._errors_in_a_row = 0
            if passed and result.detail and result.detail.tape:
                tapes = result.detail.tape, self.trial.tape
                self._first_live_replies[k] = _said_instead(*tapes, k)
            self._report(f"{line}{verdict.outcome}")
        else:
            self._errors_in_a_row += _MOST_ERRORS_IN_A_ROW if verdict.halt else 1
            self._latest_error = verdict
            self._report(f"{line}no verdict, {one_line(verdict.reason)}")
        self._has_news.set()

    async def _play(self, branch: Branch) -> TrialResult:
        """Run one branch, whose k the caller has added to `_running`."""
        request = replace(self._request, branch=replace(branch, ignored=self.ignored))
        log = TrialLog.of(request)
        results: list[TrialResult] = []

        def on_update(update: TrialUpdate) -> None:
            if isinstance(update, Concluded):
                results.append(update.result)
            elif isinstance(update, GradingRetried):
                self._spending.add(branch.k, update.result)
            elif isinstance(update, Noticed):
                self._notice(self._results.secrets.mask(update.text))

        self._report("")
        try:
            await self._executor.execute(request, on_update, log)
        finally:
            result = results[0] if results else self._results.take(log, _CUT_OFF)
            self._spending.add(branch.k, result)
            self._running.remove(branch.k)
            self._report("")
        reason = self._results.secrets.mask(result.verdict.reason)
        return replace(result, verdict=dataclasses.replace(result.verdict, reason=reason))

    async def _answer(self, call: int, chance: float) -> Bisection:
        trial = self.trial
        if call == 0:
            return self._result(_describe_no_fall(self._search, trial.other_trials[0]))
        taped_call = trial.tape.calls[call - 1]
        if secrets := _lost_secrets(taped_call):
            return self._result(_describe_masked_reply(call, secrets))
        if call == trial.calls and (other := await self._control(_CONTROLS_FOR_THE_LAST_CALL)):
            return other
        step = taped_call.step + 1
        at_the_start, played_whole = trial.known_branches
        known = [played_whole, *self._curve()]
        if self._search.has_borrowed:
            known.append(at_the_start)
        return replace(
            self._result(_describe_fall(call, step, chance, known)),
            call=call,
            step=step,
            reply=_in_words(taped_call),
            instead=self._first_live_replies.get(call - 1, ""),
        )

    def _give_up(self, verdict: Verdict) -> Bisection:
        self.is_cut_short = True
        return self._result(_describe_errors(verdict.mode, one_line(verdict.reason, 400)))

    def _result(self, conclusion: str) -> Bisection:
        return Bisection(
            conclusion,
            confidence=min(round(float(self._search.chances()[1:].max()), 4), 1.0),
            trials=self._started,
            curve=self._curve(),
            usage=self._spending.total,
        )

    def _curve(self) -> list[Branches]:
        verdicts = self._verdicts
        return [
            Branches(k, verdicts[k, True] + verdicts[k, False], verdicts[k, True])
            for k in sorted({k for k, _ in verdicts})
        ]

    def _notice(self, text: str) -> None:
        notices = self.progress.notices
        if not any(text[:20] == earlier[:20] for earlier in notices):
            self.progress = self.progress._replace(notices=(*notices, text))
            self.on_news(f"Note: {text}")

    def _report(self, line: str) -> None:
        self.progress = self.progress._replace(
            curve=self._curve(),
            running=list(self._running),
            chances=self._search.chances().tolist(),
            trials=self._started,
            usage=self._spending.total,
            latest=line or self.progress.latest,
        )
        if line:
            self.on_news(line)


# These functions say how a search ended.


def _describe_fall(call: int, step: int, chance: float, curve: list[Branches]) -> str:
    before = _passes([point for point in curve if point.k < call])
    after = _passes([point for point in curve if point.k >= call])
    return (
        f"The pass rate falls at model call {call}, which is step {step} "
        f"({percent(min(chance, 0.99), 0)} sure): "
        f"{before} passed without that reply, and {after} with it."
    )


def _passes(points: list[Branches]) -> str:
    branches = sum(point.branches for point in points)
    if not branches:
        return "no trial"
    return f"{sum(point.passes for point in points)} of {count(branches, 'trial')}"


def _describe_masked_reply(call: int, secrets: list[str]) -> str:
    return (
        f"No answer: the pass rate falls at model call {call}, but that reply is played back with "
        f"a secret masked, which may be why. Set {listing(secrets)} to what it held, and try again."
    )


def _describe_no_fall(search: FallSearch, campaigns_passes: int) -> str:
    if search.is_flat() and campaigns_passes:
        return (
            "No single step: branches seldom pass, wherever they start, though the task has "
            "passed. Look at what depends on this trial's seed, or has changed since."
        )
    if search.is_flat():
        return "No single step: branches seldom pass, wherever they start."
    return "No single step: the pass rate sinks little by little."


def _describe_open_search(search: FallSearch, why: str) -> str:
    first, last = search.likely_calls()
    place = f"at model call {first}" if first == last else f"within model calls {first} to {last}"
    return f"No single step was shown: {why}. If there is one, it is likely {place}."


def _describe_errors(mode: str, reason: str) -> str:
    if mode in (DIVERGED, TAPE_ENDED):
        return (
            f"No answer: the agent does not repeat the taped trial, since {reason}. "
            "If a text differs harmlessly, give --ignore PATTERN."
        )
    return f"No answer: branches keep ending in an error ({mode}): {reason}"


# These functions read what a model said in a taped call.


def _in_words(call: TapedCall) -> str:
    """Return the reply's text, and the calls that it made."""
    try:
        message = read_reply(DIALECTS[call.api], call.reply.encode()).message
    except ProviderError:
        return head_and_tail(call.reply, _REPLY_CHARACTERS)
    lines = [message.text] if message.text else []
    lines += [_call_in_words(tool_call) for tool_call in message.calls]
    return head_and_tail("\n".join(lines), _REPLY_CHARACTERS)


def _call_in_words(call: ToolCall) -> str:
    arguments = call.arguments if isinstance(call.arguments, dict) else {"": call.arguments}
    lines = [f"  {name}: {as_text(value)}" for name, value in arguments.items()]
    return "\n".join([f"→ {call.name}", *lines])


def _said_instead(branch: Tape, trial: Tape, k: int) -> str:
    """Return what a branch that played back `k` replies said in place of the next."""
    live = [call for call in branch.calls if not call.was_played]
    # Where calls overlap, the first live one may be another thread's.
    asked = _last_text(trial, trial.calls[k])
    for call in live:
        if _last_text(branch, call) == asked:
            return _in_words(call)
    return _in_words(live[0]) if live else ""


def _last_text(tape: Tape, call: TapedCall) -> str:
    _, end = call.texts[-1]
    return masked(tape.texts[end - 1])


def _lost_secrets(call: TapedCall) -> list[str]:
    """Return the names of the secrets that are masked in a reply and cannot be put back."""
    missing: set[str] = set()
    unmask_data(call.reply, os.environ, missing)
    return sorted(missing)


class _Spending:
    """This class adds up what a search has spent, and says whether another branch fits."""

    def __init__(self, trial: TapedTrial, limits: StopRule) -> None:
        self.total = NO_USAGE
        self._trial = trial
        self._has_seen_a_live_branch = False
        self._caps: dict[str, float] = {}
        # A branch has cost at most this much more than the trial's own calls from its k on.
        self._excess = dict.fromkeys(_RESOURCES, 0.0)
        for name in _RESOURCES:
            if cap := getattr(limits, f"max_{name}"):
                if getattr(trial.usage_after(0), name) is None:
                    cause = f"--max-{name} cannot be enforced: the taped calls have no {name}"
                    raise PassgridError(cause, "Limit the search with --max-trials.")
                self._caps[name] = cap

    @property
    def awaits_a_price(self) -> bool:
        """Return whether a budget still needs a first branch, to test the estimates."""
        return bool(self._caps) and not self._has_seen_a_live_branch

    def add(self, k: int, result: TrialResult) -> None:
        used = self._without_played_calls(result) + result.user_usage
        self.total += used
        self._has_seen_a_live_branch |= k < self._trial.calls
        for name in _RESOURCES:
            excess = (getattr(used, name) or 0) - self._estimate(name, k)
            self._excess[name] = max(self._excess[name], excess)

    def exceeded_budget(self, ks: Sequence[int]) -> str:
        """Return the flag of a budget that branches at these k could exceed, or else ""."""
        for name, cap in self._caps.items():
            to_come = sum(self._estimate(name, k) + self._excess[name] for k in ks)
            if (getattr(self.total, name) or 0) + to_come > cap:
                return f"--max-{name}"
        return ""

    def _estimate(self, name: str, k: int) -> float:
        return getattr(self._trial.usage_after(k), name) or 0

    def _without_played_calls(self, result: TrialResult) -> Usage:
        detail = result.detail
        if detail is None or detail.tape is None:
            return result.usage
        played = [call.step for call in detail.tape.calls if call.was_played]
        free = self._trial.priced([detail.steps[at] for at in played if at < len(detail.steps)])
        return Usage(*map(_less, astuple(result.usage), astuple(free)))


def _less(amount: Any, part: Any) -> Any:
    """Subtract a part from an amount. An unknown amount, which is None, stays unknown."""
    return None if amount is None else round(max(amount - (part or 0), 0), 9)
