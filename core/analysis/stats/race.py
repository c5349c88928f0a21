"""Find which conditions are beaten, and rank them all with what they cost.

For each pair, a bet grows on every paired trial that only one of them passed. Only K − 1 of these
bets are against the best of K conditions. So with the bar at (K − 1) / alpha, the best is ever
called beaten with a chance of at most alpha, however often one looks.

A suite of over 500 tasks also gets a few looks within its first round. On a random subset of fixed
size, a bet against the best is still worth at most 1 on average, by Maclaurin's inequality.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from passgrid.core.analysis.stats.comparison import BETS, FARTHEST_ROUND
from passgrid.core.analysis.stats.figures import Figures, fair_rounds
from passgrid.core.analysis.stats.gates import FiguresOf
from passgrid.core.analysis.stats.intervals import Floats, first_true_in
from passgrid.core.analysis.stats.repeats import Repeat
from passgrid.core.analysis.stats.rounds import check_batches, check_rounds
from passgrid.core.analysis.stats.tasks import quantile
from passgrid.core.records.events import MIN_TRIALS, ConditionDropped
from passgrid.core.records.state import FAIL, PASS, State, has_result, is_verdict

# Only so many leaders bet against the rest, which keeps a sweep of thousands linear in its size.
_MOST_LEADERS = 32
_FIRST_ROUND_SHARE = 0.1  # The looks within round one, if there are any, share this much of alpha.


class Defeat(NamedTuple):
    by: int  # This is the winner's condition.
    after: int  # The defeat was first shown in this round.


def first_round_looks(state: State) -> list[int]:
    """Return the numbers of trials after which a race is judged within round one."""
    if not state.origin.has_own_trials:
        return []
    doublings = range((max(state.tasks_in_rate - 1, 0) // MIN_TRIALS).bit_length())
    return [MIN_TRIALS << doubling for doubling in doublings]


class Race:
    """A race is judged from the counted trials alone, so it is the same live and in a report."""

    def __init__(self, state: State) -> None:
        conditions = len(state.conditions)
        self._state = state = state.without_quarantined()
        self._rounds = np.array([fair_rounds(state, each) for each in range(conditions)])
        bar = math.log(max(conditions - 1, 1) / (1 - state.header.confidence))
        looks = first_round_looks(state)
        self._bar = bar - math.log1p(-_FIRST_ROUND_SHARE) if looks else bar
        status = state.status[:, :, : self._rounds.max()]
        self._is_whole = np.arange(status.shape[2]) < self._rounds[:, np.newaxis]
        self._passed = (status == PASS) & self._is_whole[:, np.newaxis]
        self._failed = (status == FAIL) & self._is_whole[:, np.newaxis]
        finished = np.maximum(has_result(state.status).sum(axis=(1, 2)), 1)
        rates = (state.status == PASS).sum(axis=(1, 2)) / finished
        self._leaders: list[int] = np.argsort(-rates, kind="stable")[:_MOST_LEADERS].tolist()
        self.defeats: dict[int, Defeat] = {}  # The key is the loser's condition.
        for trials in looks:
            self._look_within_round_one(trials, bar + math.log(len(looks) / _FIRST_ROUND_SHARE))
        for leader in self._leaders if status.size else ():
            is_shown = _log_wealth(*self._duels(leader)) >= self._bar
            for loser in np.flatnonzero(is_shown.any(axis=1)).tolist():
                defeat = Defeat(leader, int(is_shown[loser].argmax()) + 1)
                if loser not in self.defeats or defeat.after < self.defeats[loser].after:
                    self.defeats[loser] = defeat
        if len(self.defeats) == conditions:  # The rates have drifted, so no defeat is believed.
            self.defeats.clear()

    def _look_within_round_one(self, trials: int, bar: float) -> None:
        state = self._state
        conditions = range(len(state.conditions))
        has_them = [each for each in conditions if state.prefix(each) >= (0, trials)]
        if len(has_them) < 2:
            return
        outcomes = state.status[:, state.plans[0].order[:trials], 0]
        # An outage that is scored as failures must not drop a condition.
        sound = [each for each in has_them if not check_batches(outcomes[each]).fired]
        passed, failed = outcomes == PASS, outcomes == FAIL
        for leader in (each for each in self._leaders if each in has_them):
            wins = (passed[leader] & failed[sound]).sum(axis=1)
            losses = (~passed[leader] & ~failed[sound]).sum(axis=1)
            for place in np.flatnonzero(_log_wealth(wins, losses) >= bar):
                self.defeats.setdefault(sound[place], Defeat(leader, 1))

    @property
    def unbeaten(self) -> list[int]:
        return [each for each in range(len(self._rounds)) if each not in self.defeats]

    @property
    def best(self) -> int | None:
        """Return the condition that has beaten all others, directly or through another."""
        unbeaten = self.unbeaten
        return unbeaten[0] if len(unbeaten) == 1 and self.defeats else None

    def to_drop(self) -> list[int]:
        """Return the beaten conditions that still run. At least one condition is always left."""
        state = self._state
        active = state.active_conditions
        beaten = [
            each
            for each in active
            if each in self.defeats
            and state.rule.allows_a_drop_after(self._rounds[each])
            and not check_rounds(state.status[each, :, : self._rounds[each]]).fired
        ]
        return beaten if len(beaten) < len(active) else []

    def rounds_needed(self) -> int | None:
        """Return the round that would leave one condition, if the pairs go on as they have."""
        active = self._state.active_conditions
        rounds = int(self._rounds[active].min())
        rivals = [each for each in active if each not in self.defeats]
        leader = next((each for each in self._leaders if each in rivals), None)
        if leader is None or len(rivals) == 1:
            return rounds
        if not rounds:
            return None
        rivals.remove(leader)
        wins, losses = (counts[rivals, rounds - 1] / rounds for counts in self._duels(leader))

        def leaves_one(total: int) -> bool:
            return bool((_log_wealth(total * wins, total * losses) >= self._bar).all())

        return first_true_in(range(rounds + 1, FARTHEST_ROUND), leaves_one)

    def _duels(self, leader: int) -> tuple[Floats, Floats]:
        """Return the leader's wins and losses so far, by condition and round.

        An error counts against the leader.
        """
        is_paired = self._is_whole & self._is_whole[leader]
        wins = (self._passed[leader] & self._failed).sum(axis=1)
        losses = (~self._passed[leader] & ~self._failed).sum(axis=1)
        return np.cumsum(wins * is_paired, axis=1), np.cumsum(losses * is_paired, axis=1)


def _log_wealth(wins: Floats, losses: Floats) -> Floats:
    logs = [wins * math.log1p(bet) + losses * math.log1p(-bet) for bet in BETS]
    return np.asarray(np.logaddexp.reduce(logs, axis=0) - math.log(len(BETS)))


class Spending(NamedTuple):
    """The spending is that of a condition's agent, without the judge. None means unknown."""

    cost: float | None
    cost_per_trial: float | None
    cost_per_pass: float | None
    median_seconds: float | None
    p90_seconds: float | None

    @classmethod
    def of(cls, state: State, condition: int) -> Spending:
        status, slots = state.status[condition], state.slots[condition]
        is_judged = is_verdict(status)
        seconds = slots["duration"][is_judged]
        times = quantile(seconds), quantile(seconds, 0.9)
        priced = int(np.count_nonzero(~np.isnan(slots["cost"])))
        cost = float(np.nansum(slots["cost"], dtype=np.float64)) - state.judge_costs[condition]
        # If all that is priced is the judge, then what is left is a rounding error.
        if not priced or (
            state.judge_costs[condition] and cost < 1e-6 * state.judge_costs[condition]
        ):
            return cls(None, None, None, *times)
        per_trial = cost / priced
        passes = int(np.count_nonzero(status == PASS))
        # A verdict of unknown cost is taken to cost what the others did.
        paid = priced + int(np.count_nonzero(is_judged & np.isnan(slots["cost"])))
        return cls(cost, per_trial, per_trial * paid / passes if passes else None, *times)


class Standing(NamedTuple):
    """A standing is one condition's row of the leaderboard."""

    condition: int
    name: str
    figures: Figures
    pass_all: Repeat | None  # It is for the leaderboard's k, and None with fewer rounds.
    spending: Spending
    defeat: Defeat | None
    dropped: ConditionDropped | None
    is_efficient: bool  # No other condition has both a higher rate and a lower cost a trial.


class Leaderboard(NamedTuple):
    standings: list[Standing]  # The unbeaten come first, and each part is in order of rate.
    k: int  # Every condition that still runs has this many whole rounds.
    best: Standing | None

    @classmethod
    def of(cls, state: State, figures_of: FiguresOf) -> Leaderboard:
        race = Race(state)
        conditions = range(len(state.conditions))
        figures = [figures_of(each) for each in conditions]
        spending = [Spending.of(state, each) for each in conditions]
        k = min(figures[each].rounds for each in state.active_conditions or conditions)
        efficient = _efficient([each.rate for each in figures], spending)
        standings = [
            Standing(
                each,
                state.conditions[each],
                figures[each],
                figures[each].all_of(k) if 1 < k <= figures[each].rounds else None,
                spending[each],
                race.defeats.get(each),
                state.dropped.get(each),
                each in efficient,
            )
            for each in conditions
        ]
        best = None if race.best is None else standings[race.best]
        standings.sort(key=_rank)
        return cls(standings, k, best)

    @property
    def level(self) -> list[Standing]:
        """Return the conditions that no other is shown to beat."""
        return [standing for standing in self.standings if standing.defeat is None]


def _rank(standing: Standing) -> tuple[bool, bool, float]:
    rate = standing.figures.rate
    return standing.defeat is not None, standing.dropped is not None, 1.0 if rate is None else -rate


def _efficient(rates: list[float | None], spending: list[Spending]) -> set[int]:
    """Return the conditions on the Pareto front of observed rate against cost."""
    points = sorted(
        (each.cost_per_trial, -rate, condition)
        for condition, (rate, each) in enumerate(zip(rates, spending, strict=True))
        if rate is not None and each.cost_per_trial is not None
    )
    front: list[tuple[float, float, int]] = []
    for point in points:
        if not front or point[1] < front[-1][1] or point[:2] == front[-1][:2]:
            front.append(point)
    return {condition for _, _, condition in front}
