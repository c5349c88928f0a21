"""What a search has spent, and whether its budgets allow another branch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from msgspec.structs import astuple

from passgrid.core.base.errors import PassgridError
from passgrid.core.reading.sources.taped import TapedTrial
from passgrid.core.running.trial.messages import TrialResult
from passgrid.core.vocabulary.events import NO_USAGE, StopRule, Usage

_RESOURCES = ("cost", "tokens")


class Spending:
    def __init__(self, trial: TapedTrial, limits: StopRule) -> None:
        self.total = NO_USAGE
        self._trial = trial
        self._has_seen_a_live_branch = False
        self._caps: dict[str, float] = {}
        # The most by which a branch has cost more than the trial's own calls from its k on.
        self._excess = dict.fromkeys(_RESOURCES, 0.0)
        for name in _RESOURCES:
            if cap := getattr(limits, f"max_{name}"):
                if getattr(trial.usage_after(0), name) is None:
                    cause = f"--max-{name} cannot be enforced: the taped calls have no {name}"
                    raise PassgridError(cause, "Limit the search with --max-trials.")
                self._caps[name] = cap

    @property
    def awaits_a_price(self) -> bool:
        """Under a budget, the first branch shows how good the estimates are."""
        return bool(self._caps) and not self._has_seen_a_live_branch

    def add(self, k: int, result: TrialResult) -> None:
        used = self._without_played_calls(result) + result.user_usage
        self.total += used
        self._has_seen_a_live_branch |= k < self._trial.calls
        for name in _RESOURCES:
            excess = (getattr(used, name) or 0) - self._estimate(name, k)
            self._excess[name] = max(self._excess[name], excess)

    def flag_in_the_way(self, ks: Sequence[int]) -> str:
        """The budget that branches at these k could pass, on top of what is spent, or ""."""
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
    """None is unknown."""
    return None if amount is None else round(max(amount - (part or 0), 0), 9)
