"""One condition's figures, kept up to date as its counted prefix grows."""

from __future__ import annotations

import copy
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from passgrid.core.reading.stats import intervals
from passgrid.core.reading.stats.betting import LowerBound
from passgrid.core.reading.stats.intervals import ANYTHING, Counts, Interval
from passgrid.core.reading.stats.repeats import Repeat, Repeats
from passgrid.core.reading.stats.rounds import RoundCheck, check_rounds
from passgrid.core.vocabulary.events import Slot, StopReason, StopRule
from passgrid.core.vocabulary.state import ERROR, FAIL, PASS, Prefix, State

_CHART_POINTS = 60


class Moment(NamedTuple):
    """The rate and its interval after some number of counted trials."""

    trials: int
    rate: float | None
    interval: Interval


def mean_rate(passes: Counts, out_of: Counts) -> float | None:
    """Tasks weigh the same, however many verdicts each has."""
    known = out_of > 0
    return float((passes[known] / out_of[known]).mean()) if known.any() else None


def tally(status: NDArray[np.int8]) -> Counts:
    """Passes, fails and errors along the last axis. A skipped slot is an error."""
    return np.stack([(status == PASS).sum(-1), (status == FAIL).sum(-1), (status >= ERROR).sum(-1)])


@dataclass(frozen=True)
class Figures:
    """What the counted trials say. The arrays have one count a task."""

    alpha: float
    prefix: Prefix
    passes: Counts
    fails: Counts
    errors: Counts
    rate: float | None
    interval: Interval
    drifted: bool  # The bounds crossed, so the agent or its surroundings changed.
    round_check: RoundCheck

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
        """Why these figures are enough, if they are."""
        if self.rounds < rule.earliest_stop or not self.trustworthy:
            return None
        if rule.precision is not None and self.interval.half_width <= rule.precision:
            return StopReason.PRECISION
        if rule.stops_on_gate and self.clears(self.interval, rule.min_rate or 0) is not None:
            return StopReason.GATE
        return None

    def clears(self, interval: Interval, threshold: float) -> bool | None:
        """Whether an interval is shown to reach a threshold. None is undecided."""
        if interval.high < threshold:
            return False
        trusted = self.trials and self.trustworthy and not self.too_many_errors
        return True if trusted and interval.low >= threshold else None

    @property
    def too_many_errors(self) -> bool:
        return 10 * int(self.errors.sum()) > self.trials

    @cached_property
    def similar_tasks(self) -> Interval | None:
        if len(self.passes) < 2 or self.rate is None:
            return None
        found = intervals.similar_tasks(self.passes, self.fails, self.errors, self.alpha)
        return found.holding(*self.interval)

    def all_of(self, k: int) -> Repeat:
        """pass^k, for k up to `rounds`."""
        return self._single if k == 1 else self._repeats.all_of(k)

    def any_of(self, k: int) -> Repeat:
        """pass@k, for k up to `rounds`."""
        return self._single if k == 1 else self._repeats.any_of(k)

    @property
    def _single(self) -> Repeat:
        return Repeat(self.rate, self.interval, int(np.count_nonzero(self.passes + self.fails)))

    @cached_property
    def _repeats(self) -> Repeats:
        return Repeats(self.passes, self.fails, self.errors, self.alpha)


class Tracker:
    """Folds each round into the interval once, and starts over when a counted slot changes."""

    def __init__(self, state: State, condition: int = 0) -> None:
        self.state, self.condition = state, condition
        self._alpha = 1 - state.header.confidence
        self._reset()

    def _reset(self) -> None:
        tasks = len(self.state.tasks)
        self._revision = self.state.revision
        self._rounds = 0
        self._counts: Counts = np.zeros((3, tasks), np.int64)
        self.on_passes = self.on_fails = LowerBound.start(tasks, self._alpha)
        self._first_round, self._first_round_trials = ANYTHING, 0
        self._moments: list[Moment] = []
        self._figures: Figures | None = None
        self._figures_at: object = None
        self._round_check = RoundCheck()

    def copy_for(self, state: State) -> Tracker:
        """A tracker that carries on from here with a copy of the state."""
        twin = copy.copy(self)
        twin.state, twin._moments = state, self._moments.copy()
        return twin

    def figures(self) -> Figures:
        if self._revision != self.state.revision:
            self._reset()
        prefix = self.state.prefix(self.condition)
        origin = self.state.origin
        version = None
        if not origin.is_shuffled:
            rounds = min(prefix.rounds, 1) if origin.first_attempts_only else prefix.rounds
            prefix, version = Prefix(rounds, 0), self.state.version
        moment = (prefix, version)
        if self._figures is None or self._figures_at != moment:
            self._figures, self._figures_at = self._compute(prefix), moment
        return self._figures

    def waiting_for(self) -> Slot | None:
        """The open trial that keeps finished ones out of the figures, if any does."""
        rounds, extra = self.state.prefix(self.condition)
        status = self.state.status[self.condition]
        if (
            not self.state.origin.is_shuffled
            or np.count_nonzero(status[:, rounds:] >= PASS) <= extra
        ):
            return None
        return Slot(self.condition, int(self.state.plans[rounds].order[extra]), rounds)

    def history(self) -> list[Moment]:
        """The interval as it narrowed, ending with the present one."""
        figures = self.figures()
        moments = self._one_task_history() if len(self.state.tasks) == 1 else self._moments
        return [*moments, Moment(figures.trials, figures.rate, figures.interval)]

    def errors_as_failures(self) -> float | None:
        """The rate if every counted slot that ever met an error had failed."""
        figures, state = self.figures(), self.state
        rounds, extra = figures.prefix
        clean = (state.status[self.condition] == PASS) & ~state.slots["retried"][self.condition]
        passes = clean[:, : self._counted_columns(rounds)].sum(1)
        if extra:
            early = state.plans[rounds].order[:extra]
            passes[early] += clean[early, rounds]
        return mean_rate(passes, figures.passes + figures.fails + figures.errors)

    def _counted_columns(self, rounds: int) -> int:
        """An import's estimate uses all its results, as the tool's own does. Its bounds do not."""
        origin = self.state.origin
        if origin.first_attempts_only:
            return 1
        return len(self.state.plans) if origin.is_import else rounds

    def _compute(self, prefix: Prefix) -> Figures:
        state, status = self.state, self.state.status[self.condition]
        if len(state.tasks) == 1:
            self._counts = self._counts + tally(status[:, self._rounds : prefix.rounds])
            self._rounds = prefix.rounds
        else:
            self._advance_first_round(status, len(state.tasks) if prefix.rounds else prefix.extra)
            if self._rounds < prefix.rounds:
                self._round_check = check_rounds(status[:, : prefix.rounds])
            while self._rounds < prefix.rounds:
                self._advance_round(status[:, self._rounds])
        counts = self._counts + tally(
            status[:, prefix.rounds : self._counted_columns(prefix.rounds)]
        )
        if prefix.extra:
            early = state.plans[prefix.rounds].order[: prefix.extra]
            counts[:, early] += tally(status[early, prefix.rounds, None])
        passes, fails, errors = counts
        rate, bounds = mean_rate(passes, passes + fails), self._bounds()
        crossed = bounds.low > bounds.high
        return Figures(
            self._alpha,
            prefix,
            passes,
            fails,
            errors,
            rate,
            bounds.holding(rate),
            crossed,
            self._round_check,
        )

    def _bounds(self) -> Interval:
        passes, fails, errors = self._counts.sum(1).tolist()
        if len(self.state.tasks) == 1:
            return intervals.one_task(passes, fails, errors, self._alpha)
        if self.state.origin.is_import and self._rounds == 1 == self.state.plans[0].horizon:
            return intervals.clopper_pearson(passes, fails, errors, self._alpha)
        return Interval(
            max(self._first_round.low, self.on_passes.best),
            min(self._first_round.high, 1 - self.on_fails.best),
        )

    def _advance_round(self, column: NDArray[np.int8]) -> None:
        plan = self.state.plans[self._rounds]
        self.on_passes = self.on_passes.after(column == PASS, *plan)
        self.on_fails = self.on_fails.after(column == FAIL, *plan)
        self._counts = self._counts + tally(column[:, None])
        self._rounds += 1
        rate = mean_rate(self._counts[0], self._counts[0] + self._counts[1])
        self._moments.append(Moment(self._rounds * len(column), rate, self._bounds().holding(rate)))

    def _advance_first_round(self, status: NDArray[np.int8], trials: int) -> None:
        tasks, start = len(status), self._first_round_trials
        if not self.state.origin.is_shuffled:
            # Another tool's order may list passes first, so only the whole round is a fair sample.
            if trials < tasks:
                return
            start = max(start, tasks - 1)
        if trials <= start:
            return
        seen = status[self.state.plans[0].order[:trials], 0]
        low, high = self._first_round
        lows = intervals.first_round_lower(seen == PASS, tasks, self._alpha, start)
        highs = 1 - intervals.first_round_lower(seen == FAIL, tasks, self._alpha, start)
        lows = np.maximum.accumulate(np.maximum(lows, low))
        highs = np.minimum.accumulate(np.minimum(highs, high))
        every = -(-tasks // _CHART_POINTS)
        for upto in range((start // every + 1) * every, min(trials, tasks - 1) + 1, every):
            passes, fails, _ = tally(seen[:upto]).tolist()
            rate = passes / (passes + fails) if passes + fails else None
            then = Interval(float(lows[upto - start - 1]), float(highs[upto - start - 1]))
            self._moments.append(Moment(upto, rate, then.holding(rate)))
        self._first_round = Interval(float(lows[-1]), float(highs[-1]))
        self._first_round_trials = trials

    def _one_task_history(self) -> list[Moment]:
        row = self.state.status[self.condition, 0, : self._rounds]
        # A power of two keeps most points the same from call to call, so they stay cached.
        every = 1 << (len(row) // (2 * _CHART_POINTS)).bit_length()
        moments = []
        for upto in range(every, len(row), every):
            passes, fails, errors = tally(row[:upto]).tolist()
            rate = passes / (passes + fails) if passes + fails else None
            then = intervals.one_task(passes, fails, errors, self._alpha)
            moments.append(Moment(upto, rate, then.holding(rate)))
        return moments
