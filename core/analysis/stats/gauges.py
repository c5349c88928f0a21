"""Watch a stream of runs, and raise an alarm when a rate falls or an outage begins."""

from __future__ import annotations

import copy
from collections import deque
from typing import Self

from passgrid.core.analysis.stats.intervals import Interval, one_task
from passgrid.core.base.units import clamp
from passgrid.core.records.events import Outcome

# After an alarm, this many values must average the level again before another can come.
_VALUES_TO_RECOVER = 200
RUNS_BETWEEN_FALSE_ALARMS = 100_000
# Small bets notice a slight fall soonest, and large bets a steep one.
_BETS = (0.02, 0.05, 0.1, 0.2, 0.4)
MOST_ERRORS = 0.1  # In a campaign too, a larger share of errors lets no gate pass.
_RUNS_BETWEEN_FALSE_OUTAGES = 1_000_000
_RUNS_TO_LEARN = 500
# An agent that passes one run in eight fails this often in a row about once in 5,000,000 runs.
_LONGEST_FAILING_STREAK = 100


class Rolling:
    """A rolling gauge keeps the last `window` values of a stream, each from 0 to 1."""

    def __init__(self, window: int) -> None:
        self.recent: deque[float] = deque(maxlen=window)
        # The count and the total include the values that have left the window.
        self.count = 0
        self.total = 0.0
        self._recent_sum = 0.0

    def add(self, value: float) -> None:
        if len(self.recent) == self.recent.maxlen:
            self._recent_sum -= self.recent[0]
        self.recent.append(value)
        self._recent_sum += value
        self.count += 1
        self.total += value

    @property
    def mean(self) -> float | None:
        if not self.recent:
            return None
        # Rounding errors build up in a running sum.
        return clamp(self._recent_sum / len(self.recent), 0.0, 1.0)

    @property
    def hits(self) -> int:
        return round(self._recent_sum)

    def interval(self, alpha: float) -> Interval:
        return one_task(self.hits, len(self.recent) - self.hits, 0, alpha)

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin.recent = self.recent.copy()
        return twin


class Gauge(Rolling):
    """A gauge is a rolling mean that raises one alarm for each spell below its level."""

    def __init__(self, window: int) -> None:
        super().__init__(window)
        self.detector: Detector | None = None
        self._since_alarm: Rolling | None = None

    @property
    def ringing(self) -> bool:
        """Return whether it has raised an alarm and not yet recovered."""
        return self._since_alarm is not None

    def hold_to(self, level: float, threshold: float) -> None:
        """Start watching for a fall below `level`, with false alarms `threshold` values apart."""
        self.detector = Detector(clamp(level, 0.0, 0.9999), threshold)

    def observe(self, value: float) -> bool:
        """Add a value, and return whether it raises an alarm."""
        self.add(value)
        if self.detector is None:
            return False
        since_alarm = self._since_alarm
        if since_alarm is None:
            alarmed = self.detector.observe(value)
            if alarmed:
                self._since_alarm = Rolling(_VALUES_TO_RECOVER)
            return alarmed
        since_alarm.add(value)
        if (
            since_alarm.count >= _VALUES_TO_RECOVER
            and (since_alarm.mean or 0) >= self.detector.level
        ):
            self._since_alarm = None
            self.detector.reset()
        return False

    def copy(self) -> Self:
        twin = super().copy()
        twin.detector = copy.copy(self.detector)
        if self._since_alarm is not None:
            twin._since_alarm = self._since_alarm.copy()
        return twin


class Detector:
    """A detector mixes Shiryaev–Roberts statistics, to notice a fall in values from 0 to 1.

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


class Outages:
    """The signs of an outage are errors, no evaluations, and nothing but fails."""

    def __init__(self, window: int, alpha: float) -> None:
        self._alpha = alpha
        # A gauge watches for a fall, so each counts the runs that are in order.
        self.free_of_errors = Gauge(window)  # It sees runs with a verdict or an error.
        self.evaluated = Gauge(window)  # It sees all runs, and counts those not skipped.
        self._failing_streak = 0
        self.free_of_errors.hold_to(1 - MOST_ERRORS, _RUNS_BETWEEN_FALSE_OUTAGES)

    @property
    def error_rate(self) -> float:
        """Return the share of errors among the latest runs that have a verdict or an error."""
        rate = self.free_of_errors.mean
        return 0.0 if rate is None else 1 - rate

    @property
    def nothing_passes(self) -> bool:
        return self._failing_streak >= _LONGEST_FAILING_STREAK

    @property
    def ringing(self) -> bool:
        return self.free_of_errors.ringing or self.evaluated.ringing or self.nothing_passes

    def observe_run(self, outcome: Outcome) -> str | None:
        """Take in a new run. Return the text of an alarm, if it raises one."""
        gauge = self.evaluated
        alarmed = gauge.observe(outcome is not Outcome.SKIPPED)
        if gauge.count == _RUNS_TO_LEARN:
            # Many evaluate only a sample, and unevenly, so only a fall by half is a sign.
            usual = one_task(gauge.total, gauge.count - gauge.total, 0, self._alpha).low
            gauge.hold_to(usual / 2, _RUNS_BETWEEN_FALSE_OUTAGES)
        if alarmed:
            return "Under half as many runs get a verdict as at the start"
        return None

    def observe_error(self, is_error: bool) -> str | None:
        """Take in a verdict or an error, which may follow its run. Return any alarm's text."""
        if self.free_of_errors.observe(not is_error):
            return f"Errors have risen above {MOST_ERRORS:.0%} of runs"
        return None

    def observe_verdict(self, passed: bool) -> str | None:
        """Take in a verdict, and return any alarm's text.

        The limit is fixed, since a level that is learned during an outage would be no guard.
        """
        self._failing_streak = 0 if passed else self._failing_streak + 1
        if self._failing_streak == _LONGEST_FAILING_STREAK:
            return f"None of the last {_LONGEST_FAILING_STREAK} verdicts is a pass"
        return None

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin.free_of_errors = self.free_of_errors.copy()
        twin.evaluated = self.evaluated.copy()
        return twin
