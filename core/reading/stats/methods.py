"""Which method gives a campaign its interval, and that method's bounds round by round."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from passgrid.core.reading.stats.betting import GATE_BETS, ONE_BET, Bets, LowerBound
from passgrid.core.reading.stats.intervals import Counts, Interval
from passgrid.core.reading.stats.looks import NET_SHARE, Looks
from passgrid.core.vocabulary.events import Method, StopRule
from passgrid.core.vocabulary.state import RoundPlan


def method_for(rule: StopRule, asked: str | None, tasks: int, wraps_suite: bool = False) -> Method:
    """The method of a new campaign. `asked` is the user's `--interval`."""
    wants_planned = asked == "planned" or (asked is None and rule.precision is not None)
    if wants_planned and not why_not_planned(rule, tasks, wraps_suite):
        return "planned"
    return "gate" if rule.stops_on_gate else "proven"


def why_not_planned(rule: StopRule, tasks: int, wraps_suite: bool) -> str:
    """Why the planned interval does not apply, or "" if it does."""
    if wraps_suite:
        return "a suite's cases may change from round to round"
    if tasks == 1:
        return "it needs more than one task"
    if rule.attempts == 1:
        return "it needs more than one round"
    return ""


def in_words(method: Method) -> str:
    if method == "planned":
        return "planned. Its outer net is proven; its tighter looks are calibrated by simulation."
    return "proven, however often you look and whenever you stop."


def bets_of(method: Method, alpha: float) -> tuple[Bets, float]:
    """The bets that a method places, and the part of alpha that they get."""
    if method == "planned":
        return ONE_BET, NET_SHARE * alpha
    if method == "gate":
        return GATE_BETS, alpha
    return ONE_BET, alpha


@dataclass(frozen=True)
class Bounds:
    """What the whole rounds so far show about the rate."""

    on_passes: LowerBound
    on_fails: LowerBound
    looks: Looks | None
    passes: Counts  # Of each task.
    fails: Counts

    @classmethod
    def start(cls, method: Method, first_rule: StopRule, tasks: int, alpha: float) -> Bounds:
        bets, own_alpha = bets_of(method, alpha)
        bound = LowerBound.start(tasks, own_alpha, bets)
        looks = Looks(alpha, first_rule) if method == "planned" else None
        return cls(bound, bound, looks, bound.hits, bound.hits)

    @property
    def rounds(self) -> int:
        return self.on_passes.rounds

    @property
    def interval(self) -> Interval:
        """Its ends cross if the rate has drifted."""
        interval = Interval(self.on_passes.best, 1 - self.on_fails.best)
        return interval.within(self.looks.interval) if self.looks else interval

    def after(
        self,
        passed: NDArray[np.bool_],
        failed: NDArray[np.bool_],
        plan: RoundPlan,
        stalled: NDArray[np.bool_] | bool = False,
    ) -> Bounds:
        passes = self.passes + passed
        fails = self.fails + failed
        return Bounds(
            on_passes=self.on_passes.after(passed, plan, stalled),
            on_fails=self.on_fails.after(failed, plan, stalled),
            looks=self.looks and self.looks.after(passes, fails, self.rounds + 1),
            passes=passes,
            fails=fails,
        )
