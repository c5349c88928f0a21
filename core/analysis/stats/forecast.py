"""Forecast when the interval will be tight enough. A forecast never changes a reported figure."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from passgrid.core.analysis.stats import intervals
from passgrid.core.analysis.stats.decisions import rounds_to_settle
from passgrid.core.analysis.stats.figures import Tracker, tally
from passgrid.core.analysis.stats.intervals import (
    MOST_VARIANCE,
    Counts,
    Floats,
    Interval,
    first_round_decides_at,
    first_true_in,
)
from passgrid.core.analysis.stats.methods import Bounds, InterimAnalyses, bets_of, subset_looks
from passgrid.core.base.units import points
from passgrid.core.records.events import Method, StopRule
from passgrid.core.records.state import PASS, State, has_result, is_counted, lacks_verdict

# Until there are results, tasks' rates are taken to be Beta(0.664, 0.352), as in a published study.
TYPICAL_RATE = 0.654
TYPICAL_VARIANCE = 0.114
_TYPICAL_POOLING = 1.016

_FARTHEST_ROUND = 5_000
_MOST_TRIALS_OF_ONE_TASK = 10**7
_GOLDEN_RATIO = (5**0.5 - 1) / 2


class Forecast(NamedTuple):
    rounds: int  # The campaign is expected to stop here, within the attempts allowed.
    needed: int | None  # The stop rule needs these rounds. None means too many, or no such rule.
    half_width: float  # This is expected after all the attempts allowed.
    blocked_by_errors: bool = False  # The rule would be within reach but for the errors.
    share: float = 1.0  # Only this share of the last round is needed, which is then the first.

    @property
    def extent(self) -> float:
        """Return the rounds up to the stop, with the last one as a fraction."""
        return self.rounds - 1 + self.share

    @property
    def within_reach(self) -> bool:
        return self.needed is not None and self.needed <= self.rounds


class Remaining(NamedTuple):
    trials: int
    seconds: float | None
    cost: float | None


class Outlook(NamedTuple):
    """The rest of a campaign is extrapolated from this. betting.py explains the terms.

    A bound's reach is its distance from the rate: (evidence needed + evidence lost) / staked.
    """

    tasks: int
    alpha: float
    method: Method = "proven"
    rounds: int = 0  # This many have finished.
    rate: float = TYPICAL_RATE
    variance: float = TYPICAL_VARIANCE  # A trial varies this much around its task's true rate.
    pooling: float = _TYPICAL_POOLING
    error_share: float = 0.0
    # These two are for each bet, once there is a round.
    staked: Floats | float = 0.0
    lost: Floats | float = 0.0  # Noise and errors have used up this much evidence.
    looks: InterimAnalyses | None = None  # Only a planned campaign that has begun has these.
    counted: int = 0  # This many trials count so far.

    def forecast(self, rule: StopRule) -> Forecast:
        if self.tasks == 1:
            return self._one_task(rule)
        if early := self.within_round_one(rule):
            return early
        farthest = self.rounds + _FARTHEST_ROUND
        last = max(min(rule.attempts, farthest), self.rounds + 1)
        reaches = self._reaches(rule, horizon=rule.attempts, last=last)
        needed = None
        if rule.may_stop_early:
            needed = self._first_stop(reaches, rule)
            if needed is None:
                # The attempts allowed are too few, so see what a much longer campaign would need.
                needed = self._first_stop(self._reaches(rule, farthest, farthest), rule)
                if needed is not None:
                    needed = max(needed, last + 1)
        return _conclude(rule, self.tasks, needed, float(self._half_widths(reaches)[-1]))

    def within_round_one(self, rule: StopRule) -> Forecast | None:
        """Return the forecast of a stop that needs only a part of a large suite."""
        floor = rule.trials_before_a_stop(self.tasks)
        if self.rounds or floor > self.tasks:
            return None
        trials = None
        if self.method == "subset":
            looks = subset_looks(rule, self.tasks, self.alpha)
            trials = next((look for look, _ in looks if look > self.counted), None)
        elif rule.stops_on_gate:
            bets, alpha = bets_of(self.method, self.alpha)
            allowance = bets.first_round_share * alpha
            trials = first_round_decides_at(self.rate, rule.min_rate or 0, self.tasks, allowance)
        if trials is None:
            return None
        share = max(trials, floor, self.counted) / self.tasks
        return Forecast(1, 1, rule.precision or abs(self.rate - (rule.min_rate or 0)), share=share)

    def half_width_after(self, rounds: int, rule: StopRule) -> float:
        if self.tasks == 1:
            return self._one_task(StopRule(rounds)).half_width
        last = min(rounds, self.rounds + _FARTHEST_ROUND)
        reaches = self._reaches(rule, max(rule.attempts, last), last)
        return float(self._half_widths(reaches)[-1])

    def _reaches(self, rule: StopRule, horizon: int, last: int) -> Floats:
        """Return the expected reach after each round to come, up to round `last`."""
        rounds_before = np.arange(self.rounds, last)
        noise = self.variance * _noise_factor(rounds_before, self.pooling)
        noise = np.minimum(noise, MOST_VARIANCE)
        assumed_noise = np.where(rounds_before > 0, noise, MOST_VARIANCE)
        bets, alpha = bets_of(self.method, self.alpha)
        target = rule.precision or 0.0
        stakes = bets.stakes(assumed_noise, rounds_before, self.tasks, alpha, target, horizon)
        losses = self.tasks * (stakes**2 * noise[:, None] + stakes * self.error_share) / 2
        lost = self.lost + np.cumsum(losses, axis=0)
        staked = self.staked + self.tasks * np.cumsum(stakes, axis=0)
        reaches: Floats = -bets.bound(-lost, staked, alpha)
        if self.method != "planned":
            return reaches
        looks = self.looks or InterimAnalyses(self.alpha, rule, self.tasks)
        variance = self.variance if looks.variance is None else looks.variance
        expected = looks.expected_reaches(
            rounds_before + 1, self.tasks, variance, self.rate, self.error_share
        )
        return np.minimum(reaches, np.minimum(expected, max(looks.interval.half_width, 0)))

    def _half_widths(self, reaches: Floats) -> Floats:
        """Return half-widths, cut off at 0 and 1. One side always keeps its whole reach."""
        below = np.minimum(reaches, self.rate)
        above = np.minimum(reaches, 1 - self.rate)
        return np.asarray(np.maximum((below + above) / 2, reaches / 2).clip(max=0.5))

    def _first_stop(self, reaches: Floats, rule: StopRule) -> int | None:
        """Return the first round, from 1, whose reach meets the precision or decides the gate."""
        if rule.precision:
            enough = self._half_widths(reaches) <= rule.precision
        else:
            enough = reaches <= abs(self.rate - (rule.min_rate or 0))
        if not enough.any():
            return None
        return self.rounds + int(np.argmax(enough)) + 1

    def _one_task(self, rule: StopRule) -> Forecast:
        def interval_after(trials: int) -> Interval:
            errors = trials * self.error_share
            passes = (trials - errors) * self.rate
            fails = max(trials - errors - passes, 0)
            return intervals.one_task(passes, fails, errors, self.alpha)

        needed = None
        if rule.may_stop_early:
            sizes = range(self.rounds + 1, _MOST_TRIALS_OF_ONE_TASK)
            needed = first_true_in(sizes, lambda trials: _is_enough(interval_after(trials), rule))
        return _conclude(rule, 1, needed, interval_after(rule.attempts).half_width)


def _noise_factor(rounds: Any, pooling: float) -> Any:
    """Return how much more a trial varies around its guessed rate than around the true one."""
    return 1 + 1 / (rounds + pooling)


def _conclude(rule: StopRule, tasks: int, needed: int | None, half_width: float) -> Forecast:
    if needed is None:
        return Forecast(rounds=rule.attempts, needed=None, half_width=half_width)
    needed = max(needed, rule.earliest_stop(tasks))
    return Forecast(rounds=min(needed, rule.attempts), needed=needed, half_width=half_width)


def _is_enough(interval: Interval, rule: StopRule) -> bool:
    """Return whether an interval meets the rule's precision, or decides its gate."""
    if rule.precision:
        return 0 <= interval.half_width <= rule.precision
    if not rule.stops_on_gate:
        return False
    threshold = rule.min_rate or 0
    return interval.low >= threshold or interval.high < threshold


def forecast_before_start(tasks: int, rule: StopRule, alpha: float, method: Method) -> Forecast:
    """Return the forecast for a typical agent, since nothing is known of this one yet."""
    return Outlook(tasks, alpha, method).forecast(rule)


def reach_warning(tasks: int, rule: StopRule, alpha: float, method: Method) -> str | None:
    """Return what to tell a user who asks for more precision than the attempts allowed can give."""
    expected = forecast_before_start(tasks, rule.without_comparisons(), alpha, method)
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


def forecast(tracker: Tracker, rule: StopRule | None = None) -> Forecast:
    """Return the forecast from every finished trial, including those that do not count yet.

    With `rule`, it is for the campaign going on under that one instead of its own.
    """
    rule = rule or tracker.state.rule
    for_rate = _forecast_rate(tracker, rule.without_comparisons())
    if not (rule.compares or rule.race):
        return for_rate
    needed = rounds_to_settle(tracker.state)
    if needed and for_rate.needed:
        needed = max(needed, for_rate.needed)
    rounds = min(needed or rule.attempts, rule.attempts)
    return for_rate._replace(rounds=rounds, needed=needed, share=1.0)


def _forecast_rate(tracker: Tracker, rule: StopRule) -> Forecast:
    figures = tracker.figures()
    if figures.stop_reason(rule):
        rounds = max(figures.rounds, 1)
        share = 1.0 if figures.rounds else figures.trials / len(figures.passes)
        return Forecast(rounds, rounds, figures.interval.half_width, share=share)
    if early := _outlook_of(tracker).within_round_one(rule):
        return early
    outlook = _outlook_of(tracker)
    if outlook.tasks > 1:
        passes, fails, _ = _tally_finished(tracker)
        task_rates = (passes + outlook.rate) / (passes + fails + 1)
        bounds, stop_round = _play_ahead(tracker, rule, task_rates)
        if stop_round is not None:
            return Forecast(stop_round, stop_round, figures.interval.half_width)
        outlook = _from_bounds(outlook, bounds)
    expected = outlook.forecast(rule)
    if outlook.error_share and rule.may_stop_early and not expected.within_reach:
        lost_to_errors = outlook.staked * outlook.error_share / 2
        without_errors = outlook._replace(error_share=0.0, lost=outlook.lost - lost_to_errors)
        if without_errors.forecast(rule).within_reach:
            return expected._replace(blocked_by_errors=True)
    return expected


def _outlook_of(tracker: Tracker) -> Outlook:
    figures = tracker.figures()
    passes, fails, errors = _tally_finished(tracker).sum(1).tolist()
    return Outlook(
        tasks=len(figures.passes),
        alpha=figures.alpha,
        method=tracker.state.method,
        rounds=figures.rounds,
        rate=(passes + 0.5) / (passes + fails + 1),
        error_share=errors / max(passes + fails + errors, 1),
        counted=figures.trials,
    )


def _tally_finished(tracker: Tracker) -> Counts:
    """Return each task's passes, fails and errors, among both counted and later trials."""
    figures = tracker.figures()
    later_rounds = tracker.status[:, figures.rounds :]
    counts = np.stack([figures.passes, figures.fails, figures.errors]) + tally(later_rounds)
    if figures.prefix.extra:
        # These trials are both in the figures and in the later rounds.
        extra_tasks = tracker.state.plans[figures.rounds].order[: figures.prefix.extra]
        counts[:, extra_tasks] -= tally(later_rounds[extra_tasks, :1])
    return np.asarray(counts)


def _play_ahead(tracker: Tracker, rule: StopRule, task_rates: Floats) -> tuple[Bounds, int | None]:
    """Return the bounds after the rounds that are mostly done, with open trials filled in.

    Also return the round at which the bounds met the rule, if they did.
    """
    state = tracker.state
    bounds = tracker.bounds
    tasks = len(task_rates)
    for attempt in range(bounds.rounds, len(state.plans)):
        column = tracker.status[:, attempt]
        still_open = ~is_counted(column)
        if still_open.sum() > tasks / 2:
            break
        # Evenly spread stand-ins for random draws keep the forecast the same from call to call.
        trial_numbers = np.arange(attempt * tasks, (attempt + 1) * tasks)
        draws = (trial_numbers * _GOLDEN_RATIO) % 1
        passed = np.where(still_open, draws < task_rates, column == PASS)
        failed = ~passed & ~lacks_verdict(column)
        bounds = bounds.after(passed, failed, state.plans[attempt])
        if attempt + 1 >= rule.earliest_stop(tasks) and _is_enough(bounds.interval, rule):
            return bounds, attempt + 1
    return bounds, None


def _from_bounds(outlook: Outlook, bounds: Bounds) -> Outlook:
    """Return the outlook, carrying on from where the bounds stand."""
    if not bounds.rounds:
        return outlook._replace(rate=TYPICAL_RATE, looks=bounds.looks)
    on_passes = bounds.on_passes
    on_fails = bounds.on_fails
    staked = (on_passes.staked + on_fails.staked) / 2
    gap = 1 - on_passes.log_wealth / on_passes.staked - on_fails.log_wealth / on_fails.staked
    guess = on_passes.guess()
    return outlook._replace(
        rounds=bounds.rounds,
        variance=guess.variance / _noise_factor(bounds.rounds, guess.pooling),
        pooling=guess.pooling,
        staked=staked,
        lost=gap * staked / 2,
        looks=bounds.looks,
    )


def half_width_after(tracker: Tracker, rounds: int) -> float:
    """Return the half-width to expect once that many rounds are complete."""
    figures = tracker.figures()
    if rounds <= figures.rounds:
        return figures.interval.half_width
    outlook = _outlook_of(tracker)
    if outlook.tasks > 1:
        outlook = _from_bounds(outlook, tracker.bounds)
    return min(outlook.half_width_after(rounds, tracker.state.rule), figures.interval.half_width)


def trials_left(state: State, rounds: float) -> int:
    """Return how many trials the conditions that still run lack of that many rounds."""
    active = state.active_conditions
    done = int(np.count_nonzero(has_result(state.status[active, :, : math.ceil(rounds)])))
    return max(round(rounds * len(state.tasks)) * len(active) - done, len(state.running))


def remaining(state: State, rounds: float, now: float, stops_early: bool = False) -> Remaining:
    """Return what it will take to finish that many rounds, at the pace and price so far.

    The time is unknown if the end has to wait for a stalled trial. An early stop does not.
    """
    trials = trials_left(state, rounds)
    if not state.settled:
        return Remaining(trials, seconds=None, cost=None)
    cost = None
    if state.cost is not None:
        cost = price_of_a_trial(state, state.active_conditions) * trials
    stalled = len(state.stalled)
    if stalled and (not stops_early or stalled >= state.pace.jobs):
        return Remaining(trials, None, cost)
    return Remaining(trials, _seconds_for(state, trials, now), cost)


def share_done(tracker: Tracker) -> float:
    """Return how much of a live campaign is done, by the forecast of its stop."""
    state = tracker.state
    return share_settled(state.settled, trials_left(state, forecast(tracker).extent))


def share_settled(settled: int, left: int) -> float:
    """Return the settled share of a live campaign's trials. It is never rounded up to the whole."""
    return min(settled / max(settled + left, 1), 0.99)


def price_of_a_trial(state: State, conditions: list[int]) -> float:
    """Return the mean cost of those conditions' trials, where it is known."""
    costs = state.slots["cost"][conditions]
    return float(np.nansum(costs, dtype=np.float64)) / max(int((~np.isnan(costs)).sum()), 1)


def _seconds_for(state: State, trials: int, now: float) -> float | None:
    if state.origin.wraps_suite:
        # Its cases' own times, if it gives any, leave out its start-up. So go by the clock.
        return float(state.slots["finished_at"].max()) / state.settled * trials
    # Quick trials finish first, so the time spent on unfinished ones has to count too.
    at_work = [running for running in state.running.values() if not running.stalled]
    in_flight = sum(max(now - running.since, 0) for running in at_work)
    seconds_a_trial = (float(np.nansum(state.slots["duration"])) + in_flight) / state.settled
    if not seconds_a_trial:
        return None
    if not trials:
        return 0.0
    batches = trials / max(state.pace.jobs, 1)
    return seconds_a_trial * max(batches, 1)
