"""Noticing that a stream has fallen below a level."""

from __future__ import annotations

RUNS_BETWEEN_FALSE_ALARMS = 100_000
# Small bets notice a slight fall soonest, and large bets a steep one.
_BETS = (0.02, 0.05, 0.1, 0.2, 0.4)


class Detector:
    """A mixture of Shiryaev–Roberts statistics, for values from 0 to 1.

    While their mean is `level` or more, each statistic grows by at most 1 a value on average. So
    false alarms come at least `threshold` values apart on average.
    """

    def __init__(self, level: float, threshold: float = RUNS_BETWEEN_FALSE_ALARMS) -> None:
        self.level = level
        self.threshold = threshold
        self._bets = [bet / (1 - level) for bet in _BETS]
        self._statistics = [0.0] * len(_BETS)

    @property
    def evidence(self) -> float:
        return sum(self._statistics) / len(_BETS)

    def observe(self, value: float) -> bool:
        """Take in one value, and return whether the evidence now calls for an alarm."""
        shortfall = self.level - value
        self._statistics = [
            (statistic + 1) * (1 + bet * shortfall)
            for statistic, bet in zip(self._statistics, self._bets, strict=True)
        ]
        return self.evidence >= self.threshold

    def reset(self) -> None:
        self._statistics = [0.0] * len(_BETS)
