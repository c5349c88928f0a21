"""Keep one condition's figures up to date as its counted prefix grows."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from passgrid.core.analysis.stats import betting, intervals
from passgrid.core.analysis.stats.intervals import ANYTHING, Counts, Floats, Interval, observed_rate
from passgrid.core.analysis.stats.methods import Bounds, subset_looks
from passgrid.core.analysis.stats.repeats import Repeat, Repeats
from passgrid.core.analysis.stats.rounds import (
    FEWEST_ROUNDS,
    RoundCheck,
    check_batches,
    check_rounds,
)
from passgrid.core.base.units import percent
from passgrid.core.records.events import Slot, StopReason, StopRule
from passgrid.core.records.state import (
    FAIL,
    MISSING,
    PASS,
    Prefix,
    State,
    is_counted,
    lacks_verdict,
)

TOO_MANY_ERRORS = "over a tenth of the trials are errors"
_MOST_ERRORS_FOR_ONE_RATE = 0.05
_CHART_POINTS = 60


class Moment(NamedTuple):
    """A moment holds the rate and its interval after some number of counted trials."""

    trials: int
    rate: float | None
    interval: Interval


def mean_rate(passes: Counts, out_of: Counts) -> float | None:
    """Return the mean of the tasks' rates, in which each weighs the same, or None without any."""
    known = out_of > 0
    if not known.any():
        return None
    return float((passes[known] / out_of[known]).mean())


def fair_rounds(state: State, condition: int) -> int:
    """Return how many whole rounds have finished and are a fair sample of the tasks."""
    rounds = state.prefix(condition).rounds
    if state.origin.first_attempts_only:
        return min(rounds, 1)
    return rounds


def has_too_many_errors(errors: int, trials: int) -> bool:
    """Return whether errors are so common that no gate may pass."""
    return 10 * errors > trials


def tally(status: NDArray[np.int8]) -> Counts:
    """Count passes, fails and errors along the last axis. All that lack a verdict are errors."""
    return np.stack(
        [(status == PASS).sum(-1), (status == FAIL).sum(-1), lacks_verdict(status).sum(-1)]
    )


def suite_rate(grid: NDArray[np.int8]) -> float | None:
    """Return the pass rate of a grid of tasks × attempts, in which each task weighs the same."""
    passes, fails, _ = tally(grid)
    return mean_rate(passes, passes + fails)


@dataclass(frozen=True)
class Figures:
    """The figures sum up the counted trials. Each array has one count a task."""

    alpha: float
    prefix: Prefix
    passes: Counts
    fails: Counts
    errors: Counts
    rate: float | None
    interval: Interval
    drifted: bool  # The bounds crossed, so the agent or its surroundings changed.
    round_check: RoundCheck
    # In an import with unequal attempts, short rows lack this many, which then are not errors.
    absent: Counts | None = None

    @property
    def trustworthy(self) -> bool:
        return not (self.drifted or self.round_check.fired)

    @property
    def rounds(self) -> int:
        return self.prefix.rounds

    @cached_property
    def trials(self) -> int:
        return int(self.passes.sum() + self.fails.sum() + self.errors.sum())

    def stop_reason(self, rule: StopRule) -> StopReason | None:
        """Return the reason to stop early that these figures give, or None to go on."""
        tasks = len(self.passes)
        counted = self.rounds * tasks + self.prefix.extra
        if counted < rule.trials_before_a_stop(tasks) or not self.trustworthy:
            return None
        if rule.precision is not None and self.interval.half_width <= rule.precision:
            return StopReason.PRECISION
        if rule.stops_on_gate and self.clears(self.interval, rule.min_rate or 0) is not None:
            return StopReason.GATE
        return None

    def clears(self, interval: Interval, threshold: float) -> bool | None:
        """Return whether an interval is shown to reach a threshold, or None if undecided."""
        if interval.high < threshold:
            return False
        trusted = self.trials > 0 and self.trustworthy and not self.too_many_errors
        if trusted and interval.low >= threshold:
            return True
        return None

    @property
    def too_many_errors(self) -> bool:
        return has_too_many_errors(int(self.errors.sum()), self.trials)

    @property
    def ends(self) -> Interval:
        """Return the rate with the errors as fails, and with them as passes."""
        trials = self.passes + self.fails + self.errors
        as_fails = mean_rate(self.passes, trials)
        as_passes = mean_rate(self.passes + self.errors, trials)
        return ANYTHING if as_fails is None or as_passes is None else Interval(as_fails, as_passes)

    @property
    def has_no_single_rate(self) -> bool:
        """Return whether so many trials lack a verdict that the rate of the rest would mislead."""
        return self.rate is not None and self.errors.sum() > _MOST_ERRORS_FOR_ONE_RATE * self.trials

    @property
    def headline(self) -> str:
        """Return the rate as every view leads with it."""
        if self.has_no_single_rate:
            return "–".join(map(percent, self.ends))
        return percent(self.rate)

    @cached_property
    def similar_tasks(self) -> Interval | None:
        """Return the interval for more tasks like these, never narrower than the suite's."""
        if len(self.passes) < 2 or self.rate is None:
            return None
        similar = intervals.similar_tasks(self.passes, self.fails, self.errors, self.alpha)
        return similar.holding(self.interval.low, self.interval.high)

    def all_of(self, k: int) -> Repeat:
        """Return pass^k, for k up to `rounds`."""
        if k == 1:
            return self._single_attempt
        return self._repeats.all_of(k)

    def any_of(self, k: int) -> Repeat:
        """Return pass@k, for k up to `rounds`."""
        if k == 1:
            return self._single_attempt
        return self._repeats.any_of(k)

    @property
    def _single_attempt(self) -> Repeat:
        return Repeat(self.rate, self.interval, int(np.count_nonzero(self.passes + self.fails)))

    @cached_property
    def _repeats(self) -> Repeats:
        errors = self.errors if self.absent is None else self.errors + self.absent
        return Repeats(self.passes, self.fails, errors, self.alpha)


class Tracker:
    """A tracker adds each round to the interval once, and restarts if a counted slot changes."""

    def __init__(self, state: State, condition: int = 0) -> None:
        self.state = state
        self.condition = condition
        self._alpha = 1 - state.header.confidence
        self._reset()

    @property
    def status(self) -> NDArray[np.int8]:
        """Return the grid of tasks × attempts that the figures come from."""
        return np.asarray(self.state.status_in_rate[self.condition])

    def _reset(self) -> None:
        tasks = self._tasks = len(self.status)
        self._revision = self.state.revision
        self._rounds = 0  # This many whole rounds have been folded.
        self._counts: Counts = np.zeros((3, tasks), np.int64)  # This tallies those rounds.
        self.bounds = Bounds.start(self.state.method, self.state.header.rule, tasks, self._alpha)
        self._subset_looks = []
        if self.state.method == "subset":
            self._subset_looks = subset_looks(self.state.header.rule, tasks, self._alpha)
        self._first_round = ANYTHING  # Round one's trials narrow this interval one by one.
        self._first_round_trials = 0
        self._moments: list[Moment] = []
        self._figures: Figures | None = None
        self._figures_key: object = None  # `_figures` is stale once this changes.
        self._round_check = RoundCheck()

    def copy_for(self, state: State) -> Tracker:
        """Return a tracker that carries on from here with a copy of the state."""
        twin = copy.copy(self)
        twin.state = state
        twin._moments = self._moments.copy()
        return twin

    def figures(self) -> Figures:
        state = self.state
        if self._revision != state.revision:
            self._reset()
        key: object
        if state.origin.is_shuffled:
            prefix = state.prefix(self.condition)
            key = prefix
        else:
            prefix = Prefix(fair_rounds(state, self.condition), 0)
            # Its estimate may use results beyond the prefix, so any event can change it.
            key = (prefix, state.version)
        if self._figures is None or self._figures_key != key:
            self._figures = self._compute(prefix)
            self._figures_key = key
        return self._figures

    def not_counted_yet(self) -> int:
        """Return how many finished trials wait for an earlier one."""
        if self.state.origin.is_import:
            return 0
        rounds, extra = self.figures().prefix
        later = self.status[:, rounds : self.state.rounds_begun]
        return int(np.count_nonzero(is_counted(later))) - extra

    def waiting_for(self) -> Slot | None:
        """Return the open trial that keeps finished ones out of the figures, if any does."""
        if not self.state.origin.is_shuffled or not self.not_counted_yet():
            return None
        rounds, extra = self.state.prefix(self.condition)
        task = int(self.state.plans[rounds].order[extra])
        return Slot(self.condition, task, rounds)

    def history(self) -> list[Moment]:
        """Return the interval as it narrowed, ending with the present one."""
        figures = self.figures()
        moments = self._one_task_history() if self._tasks == 1 else self._moments
        return [*moments, Moment(figures.trials, figures.rate, figures.interval)]

    def errors_as_failures(self) -> float | None:
        """Return the rate if every counted slot that ever met an error had failed."""
        figures = self.figures()
        rounds, extra = figures.prefix
        retried = self.state.slots["retried"][self.condition, : self._tasks]
        clean_pass = (self.status == PASS) & ~retried
        passes = clean_pass[:, : self._rounds_in_estimate(rounds)].sum(1)
        if extra:
            extra_tasks = self.state.plans[rounds].order[:extra]
            passes[extra_tasks] += clean_pass[extra_tasks, rounds]
        return mean_rate(passes, figures.passes + figures.fails + figures.errors)

    def _rounds_in_estimate(self, whole_rounds: int) -> int:
        """Return how many rounds the rate uses.

        An import's rate uses all its results, as the other tool's does. Its bounds do not.
        """
        if self.state.origin.first_attempts_only:
            return 1
        if self.state.origin.is_import:
            return len(self.state.plans)
        return whole_rounds

    def _compute(self, prefix: Prefix) -> Figures:
        status = self.status
        self._advance(status, prefix)
        ragged_rounds = status[:, prefix.rounds : self._rounds_in_estimate(prefix.rounds)]
        counts = self._counts + tally(ragged_rounds)
        if prefix.extra:
            extra_tasks = self.state.plans[prefix.rounds].order[: prefix.extra]
            counts[:, extra_tasks] += tally(status[extra_tasks, prefix.rounds, np.newaxis])
        passes, fails, errors = counts
        rate = mean_rate(passes, passes + fails)
        bounds = self._bounds()
        absent = None
        if self._weighs_unequal_attempts(status, prefix):
            bounds = betting.weighted_interval(status, self._alpha)
            is_beyond = np.arange(status.shape[1]) >= betting.row_lengths(status)[:, np.newaxis]
            absent = np.count_nonzero(is_beyond & (status == MISSING), axis=1)
            errors = errors - absent
        return Figures(
            alpha=self._alpha,
            prefix=prefix,
            passes=passes,
            fails=fails,
            errors=errors,
            rate=rate,
            interval=bounds.holding(rate),
            drifted=bounds.low > bounds.high,
            round_check=self._round_check,
            absent=absent,
        )

    def _weighs_unequal_attempts(self, status: NDArray[np.int8], prefix: Prefix) -> bool:
        """Return whether to use the weighted interval.

        An import must be whole first, since its missing results are marked last.
        """
        state = self.state
        is_whole_import = state.origin.is_import and state.is_complete and state.method == "proven"
        if not is_whole_import or state.origin.first_attempts_only or len(status) == 1:
            return False
        if not prefix.rounds:
            return False
        if prefix.rounds < state.plans[0].horizon and not (status == MISSING).any():
            return False
        return betting.should_weigh(status, prefix.rounds, self._alpha)

    def _bounds(self) -> Interval:
        """Return the bounds from what has been folded. They cross if the rate has drifted."""
        state = self.state
        passes, fails, errors = self._counts.sum(1).tolist()
        if self._tasks == 1:
            return intervals.one_task(passes, fails, errors, self._alpha)
        # An import of a single round is looked at only once, so the exact interval holds.
        if state.origin.is_import and self._rounds == 1 and state.plans[0].horizon == 1:
            return intervals.clopper_pearson(passes, fails, errors, self._alpha)
        return self.bounds.interval.within(self._first_round)

    def _advance(self, status: NDArray[np.int8], prefix: Prefix) -> None:
        """Fold in the part of the prefix that is new."""
        tasks = len(status)
        if tasks == 1:
            self._counts = self._counts + tally(status[:, self._rounds : prefix.rounds])
            self._rounds = prefix.rounds
            return
        first_round_trials = tasks if prefix.rounds else prefix.extra
        self._advance_first_round(status, first_round_trials)
        if self._rounds < prefix.rounds:
            self._round_check = check_rounds(status[:, : prefix.rounds])
        if prefix.rounds < FEWEST_ROUNDS and self.state.origin.has_own_trials:
            self._round_check = check_batches(self._in_starting_order(status, prefix))
        while self._rounds < prefix.rounds:
            self._advance_round(status[:, self._rounds])

    def _in_starting_order(self, status: NDArray[np.int8], prefix: Prefix) -> NDArray[np.int8]:
        plans = self.state.plans[: prefix.rounds + 1]
        rounds = [status[plan.order, attempt] for attempt, plan in enumerate(plans)]
        trials = prefix.rounds * len(status) + prefix.extra
        return np.concatenate([np.zeros(0, np.int8), *rounds])[:trials]

    def _advance_round(self, column: NDArray[np.int8]) -> None:
        plan = self.state.plans[self._rounds]
        stalled = self.state.slots["stalled"][self.condition, : self._tasks, self._rounds]
        self.bounds = self.bounds.after(column == PASS, column == FAIL, plan, stalled)
        # The sum is a new array, since copies of this tracker share the old one.
        self._counts = self._counts + tally(column[:, np.newaxis])
        self._rounds += 1
        passes, fails, _ = self._counts
        rate = mean_rate(passes, passes + fails)
        self._moments.append(Moment(self._rounds * len(column), rate, self._bounds().holding(rate)))

    def _advance_first_round(self, status: NDArray[np.int8], trials: int) -> None:
        """Narrow round one's own interval, now that its first `trials` have finished."""
        tasks = len(status)
        start = self._first_round_trials
        if not self.state.origin.is_shuffled:
            # Another tool's order may list passes first, so only the whole round is a fair sample.
            if trials < tasks:
                return
            start = max(start, tasks - 1)
        if trials <= start:
            return
        outcomes = status[self.state.plans[0].order[:trials], 0]
        bound = self.bounds.on_passes
        allowance = bound.bets.first_round_share * bound.alpha
        lows = intervals.first_round_lower(outcomes == PASS, tasks, allowance, start)
        highs = 1 - intervals.first_round_lower(outcomes == FAIL, tasks, allowance, start)
        best, since = self._first_round, 0
        for look, alpha in self._subset_looks:
            if not start < look <= trials:
                continue
            index = look - start - 1
            if check_batches(outcomes[:look]).fired:
                # An outage would stay in the bounds for good. To drop some costs no validity.
                best, since = ANYTHING, index
                continue
            passes, fails, errors = tally(outcomes[:look]).tolist()
            exact = intervals.clopper_pearson(passes, fails, errors, alpha, uneven_rates=True)
            lows[index], highs[index] = exact.within(Interval(lows[index], highs[index]))
        # The bounds hold all together, so each trial keeps the tightest so far.
        lows[since:] = np.maximum.accumulate(np.maximum(lows[since:], best.low))
        highs[since:] = np.minimum.accumulate(np.minimum(highs[since:], best.high))
        self._chart_first_round(outcomes, start, lows, highs)
        self._first_round = Interval(float(lows[-1]), float(highs[-1]))
        self._first_round_trials = trials

    def _chart_first_round(
        self, outcomes: NDArray[np.int8], start: int, lows: Floats, highs: Floats
    ) -> None:
        """Keep evenly spaced moments for the history. The bounds begin after trial `start`."""
        tasks = self._tasks
        spacing = math.ceil(tasks / _CHART_POINTS)
        first = (start // spacing + 1) * spacing
        last = min(len(outcomes), tasks - 1)  # `_advance_round` adds the round's last moment.
        for trials in range(first, last + 1, spacing):
            passes, fails, _ = tally(outcomes[:trials]).tolist()
            rate = observed_rate(passes, fails)
            index = trials - start - 1
            interval = Interval(float(lows[index]), float(highs[index]))
            self._moments.append(Moment(trials, rate, interval.holding(rate)))

    def _one_task_history(self) -> list[Moment]:
        outcomes = self.status[0, : self._rounds]
        # A power of two keeps most points the same from call to call, so they stay cached.
        spacing = 2 ** (len(outcomes) // (2 * _CHART_POINTS)).bit_length()
        moments = []
        for trials in range(spacing, len(outcomes), spacing):
            passes, fails, errors = tally(outcomes[:trials]).tolist()
            rate = observed_rate(passes, fails)
            interval = intervals.one_task(passes, fails, errors, self._alpha)
            moments.append(Moment(trials, rate, interval.holding(rate)))
        return moments


def figures_by_condition(state: State, first: Tracker | None = None) -> Callable[[int], Figures]:
    """Return a function that gives a condition's figures.

    A condition gets its tracker on first use, since there may be thousands.
    """
    trackers = {0: first} if first else {}

    def figures_of(condition: int) -> Figures:
        if condition not in trackers:
            trackers[condition] = Tracker(state, condition)
        return trackers[condition].figures()

    return figures_of
