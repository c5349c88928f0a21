"""Noticing that a stream has fallen below a level."""

from __future__ import annotations

RUNS_BETWEEN_FALSE_ALARMS = 100_000
_BETS = (0.02, 0.05, 0.1, 0.2, 0.4)


class Detector:
    """A mixture of Shiryaev–Roberts statistics, for values from 0 to 1.

    While their mean is `level` or more, each statistic grows by at most 1 a value on average. So
    false alarms come at least `threshold` values apart on average.
    """

    def __init__(self, level: float, threshold: float = RUNS_BETWEEN_FALSE_ALARMS) -> None:
        self.level, self.threshold = level, threshold
        self._bets = [bet / (1 - level) for bet in _BETS]
        self._wealth = [0.0] * len(_BETS)

    @property
    def evidence(self) -> float:
        return sum(self._wealth) / len(_BETS)

    def observe(self, value: float) -> bool:
        """Whether that makes an alarm."""
        gap = self.level - value
        self._wealth = [
            (r + 1) * (1 + bet * gap) for r, bet in zip(self._wealth, self._bets, strict=True)
        ]
        return self.evidence >= self.threshold

    def reset(self) -> None:
        self._wealth = [0.0] * len(_BETS)
