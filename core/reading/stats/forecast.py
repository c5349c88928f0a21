"""When the interval will be tight enough. A forecast steers spending, never a figure."""

from __future__ import annotations

import bisect
from typing import NamedTuple

import numpy as np

from passgrid.core.base.units import points
from passgrid.core.reading.stats import intervals
from passgrid.core.reading.stats.betting import LowerBound, evidence_needed, stake
from passgrid.core.reading.stats.decisions import rounds_to_settle
from passgrid.core.reading.stats.figures import Tracker, tally
from passgrid.core.reading.stats.intervals import Floats, Interval
from passgrid.core.vocabulary.events import StopRule
from passgrid.core.vocabulary.state import ERROR, PASS, State

# Before there are results: tasks whose rates follow Beta(0.664, 0.352), as in a published study.
TYPICAL_RATE, TYPICAL_VARIANCE, _TYPICAL_POOLING = 0.654, 0.114, 1.016
_FARTHEST_ROUND = 5_000
_GOLDEN = (5**0.5 - 1) / 2


class Forecast(NamedTuple):
    rounds: int  # Where the campaign is expected to stop, at most the attempts allowed.
    needed: int | None  # Rounds that the stop rule needs; None if out of sight, or if it has none.
    half_width: float  # Expected after all the attempts allowed.
    blocked_by_errors: bool = False

    @property
    def within_reach(self) -> bool:
        return self.needed is not None and self.needed <= self.rounds


class Remaining(NamedTuple):
    trials: int
    seconds: float | None
    cost: float | None


class Outlook(NamedTuple):
    """What the rest of a campaign is extrapolated from."""

    tasks: int
    alpha: float
    rounds: int = 0
    rate: float = TYPICAL_RATE
    variance: float = TYPICAL_VARIANCE  # Of a trial around its task's true rate.
    pooling: float = _TYPICAL_POOLING
    error_share: float = 0.0
    staked: float = 0.0
    lost: float = 0.0  # Evidence used up by noise and errors so far.

    def reaches(self, target: float, horizon: int, last: int) -> Floats:
        """How far each bound will lie from the rate after each round, up to round `last`."""
        before = np.arange(self.rounds, last)
        noise = np.minimum(self.variance * (1 + 1 / (before + self.pooling)), 0.25)
        bets = stake(np.where(before, noise, 0.25), before, self.tasks, self.alpha, target, horizon)
        losses = self.tasks * (bets**2 * noise + bets * self.error_share) / 2
        owed = evidence_needed(self.alpha) + self.lost + np.cumsum(losses)
        return np.asarray(owed / (self.staked + self.tasks * np.cumsum(bets)))

    def half_width(self, reach: Floats) -> Floats:
        inside = (np.minimum(reach, self.rate) + np.minimum(reach, 1 - self.rate)) / 2
        return np.asarray(np.maximum(inside, reach / 2).clip(max=0.5))

    def first_stop(self, reach: Floats, rule: StopRule) -> int | None:
        if rule.precision:
            enough = self.half_width(reach) <= rule.precision
        else:
            enough = reach <= abs(self.rate - (rule.min_rate or 0))
        return self.rounds + int(np.argmax(enough)) + 1 if enough.any() else None

    def forecast(self, rule: StopRule) -> Forecast:
        if self.tasks == 1:
            return self._one_task(rule)
        target = rule.precision or 0.0
        last = max(min(rule.attempts, self.rounds + _FARTHEST_ROUND), self.rounds + 1)
        reach = self.reaches(target, rule.attempts, last)
        needed = self.first_stop(reach, rule) if rule.may_stop_early else None
        if rule.may_stop_early and needed is None:
            far = self.rounds + _FARTHEST_ROUND
            needed = self.first_stop(self.reaches(target, far, far), rule)
            needed = needed and max(needed, last + 1)
        return self._conclude(rule, needed, float(self.half_width(reach)[-1]))

    def _one_task(self, rule: StopRule) -> Forecast:
        def after(trials: int) -> Interval:
            errors = trials * self.error_share
            passes = (trials - errors) * self.rate
            return intervals.one_task(passes, max(trials - errors - passes, 0), errors, self.alpha)

        needed = None
        if rule.may_stop_early:
            sizes = range(self.rounds + 1, 10**7)
            index = bisect.bisect_left(sizes, True, key=lambda size: _enough(after(size), rule))
            needed = sizes[index] if index < len(sizes) else None
        return self._conclude(rule, needed, after(rule.attempts).half_width)

    def _conclude(self, rule: StopRule, needed: int | None, half_width: float) -> Forecast:
        if needed is None:
            return Forecast(rule.attempts, None, half_width)
        needed = max(needed, rule.earliest_stop)
        return Forecast(min(needed, rule.attempts), needed, half_width)


def _enough(interval: Interval, rule: StopRule) -> bool:
    if rule.precision:
        return 0 <= interval.half_width <= rule.precision
    return rule.stops_on_gate and not interval.low < (rule.min_rate or 0) <= interval.high


def forecast_before_start(tasks: int, rule: StopRule, alpha: float) -> Forecast:
    """For a typical agent, of which nothing is known yet."""
    return Outlook(tasks, alpha).forecast(rule)


def reach_warning(tasks: int, rule: StopRule, alpha: float) -> str | None:
    """What to tell a user who asks for more precision than the attempts allowed can give."""
    expected = forecast_before_start(tasks, rule.without_comparisons(), alpha)
    if rule.precision is None or expected.half_width <= rule.precision:
        return None
    remedy = "Add tasks, or ask for less."
    if expected.needed is not None:
        remedy = f"Allow about {expected.needed:,} attempts with -n, or add tasks."
    return (
        f"A precision of {points(rule.precision)} points is out of reach of {rule.attempts:,} "
        f"attempts, unless the agent hardly ever flips: expect about "
        f"{points(expected.half_width)}. {remedy}"
    )


def forecast(tracker: Tracker) -> Forecast:
    """From every finished trial, including those that the counted prefix still waits for."""
    rule = tracker.state.rule
    own = _forecast_rate(tracker, rule.without_comparisons())
    if not rule.compares:
        return own
    rounds = max(rounds_to_settle(tracker.state), own.rounds if own.needed else 0)
    return own._replace(rounds=rounds, needed=rounds if rounds < rule.attempts else own.needed)


def _forecast_rate(tracker: Tracker, rule: StopRule) -> Forecast:
    state, figures = tracker.state, tracker.figures()
    tasks = len(state.tasks)
    if figures.stop_reason(rule):
        return Forecast(figures.rounds, figures.rounds, figures.interval.half_width)
    ahead = state.status[tracker.condition, :, figures.rounds :]
    whole_rounds = np.stack([figures.passes, figures.fails, figures.errors])
    if figures.prefix.extra:
        early = state.plans[figures.rounds].order[: figures.prefix.extra]
        whole_rounds[:, early] -= tally(ahead[early, :1])
    passes, fails, errors = whole_rounds + tally(ahead)
    verdicts = int(passes.sum() + fails.sum())
    rate = (int(passes.sum()) + 0.5) / (verdicts + 1)
    error_share = int(errors.sum()) / max(verdicts + int(errors.sum()), 1)
    outlook = Outlook(tasks, figures.alpha, figures.rounds, rate, error_share=error_share)
    if tasks > 1:
        likely = (passes + rate) / (passes + fails + 1)
        on_passes, on_fails, tight_at = _play_ahead(tracker, rule, likely)
        if tight_at is not None:
            return Forecast(tight_at, tight_at, figures.interval.half_width)
        outlook = _from_bounds(outlook, on_passes, on_fails)
    expected = outlook.forecast(rule)
    if error_share and rule.may_stop_early and not expected.within_reach:
        cleared = outlook.lost - outlook.staked * error_share / 2
        if outlook._replace(error_share=0.0, lost=cleared).forecast(rule).within_reach:
            return expected._replace(blocked_by_errors=True)
    return expected


def remaining(state: State, rounds: int, now: float) -> Remaining:
    """What it will take to finish that many rounds, at the pace and price so far."""
    finished = state.settled
    trials = max(rounds * len(state.tasks) * len(state.conditions) - finished, len(state.running))
    if not finished:
        return Remaining(trials, None, None)
    # Quick trials finish first, so the time spent on unfinished ones has to count too.
    in_flight = sum(max(now - running.since, 0) for running in state.running.values())
    usual = (float(np.nansum(state.slots["duration"])) + in_flight) / finished
    seconds = usual * max(trials / max(state.pace.jobs, 1), trials > 0) if usual else None
    if state.origin.wraps_suite:  # Its cases' own times, if it gives any, leave out its start-up.
        seconds = float(state.slots["finished_at"].max()) / finished * trials
    return Remaining(
        trials, seconds, None if state.cost is None else state.cost / finished * trials
    )


def _play_ahead(
    tracker: Tracker, rule: StopRule, likely: Floats
) -> tuple[LowerBound, LowerBound, int | None]:
    """The bounds after the rounds that are mostly done, with their open trials filled in."""
    state = tracker.state
    on_passes, on_fails = tracker.on_passes, tracker.on_fails
    tasks = len(likely)
    for index in range(on_passes.rounds, len(state.plans)):
        column = state.status[tracker.condition, :, index]
        still_open = column < PASS
        if still_open.sum() > tasks / 2:
            break
        # Evenly spread stand-ins for random draws keep the forecast the same from call to call.
        drawn = (np.arange(index * tasks, (index + 1) * tasks) * _GOLDEN) % 1 < likely
        passed = np.where(still_open, drawn, column == PASS)
        on_passes = on_passes.after(passed, *state.plans[index])
        on_fails = on_fails.after(~passed & (column < ERROR), *state.plans[index])
        then = Interval(on_passes.best, 1 - on_fails.best)
        if index + 1 >= rule.earliest_stop and _enough(then, rule):
            return on_passes, on_fails, index + 1
    return on_passes, on_fails, None


def _from_bounds(outlook: Outlook, on_passes: LowerBound, on_fails: LowerBound) -> Outlook:
    rounds = on_passes.rounds
    if not rounds:
        return outlook._replace(rate=TYPICAL_RATE)
    staked = (on_passes.staked + on_fails.staked) / 2
    reach = (1 - on_fails.latest - on_passes.latest) / 2
    _, noise, pooling = on_passes.guess()
    return outlook._replace(
        rounds=rounds,
        variance=noise / (1 + 1 / (rounds + pooling)),
        pooling=pooling,
        staked=staked,
        lost=reach * staked - evidence_needed(outlook.alpha),
    )
