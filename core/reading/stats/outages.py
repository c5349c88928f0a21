"""Noticing an outage, which the pass rate of a monitor's verdicts does not show."""

from __future__ import annotations

import copy
from typing import Self

from passgrid.core.reading.stats.gauges import Gauge
from passgrid.core.reading.stats.intervals import one_task
from passgrid.core.vocabulary.events import Outcome

MOST_ERRORS = 0.1  # As in a campaign, where more than this lets no gate pass.
_RUNS_BETWEEN_FALSE_ALARMS = 1_000_000
_RUNS_TO_LEARN = 500
# An agent that passes one run in eight fails this often in a row about once in 5,000,000 runs.
_LONGEST_FAILING_STREAK = 100


class Outages:
    """Watches for three signs: errors, evaluations that have stopped, and nothing but fails."""

    def __init__(self, window: int, alpha: float) -> None:
        self._alpha = alpha
        # A gauge watches for a fall, so each counts the runs that are in order.
        self.free_of_errors = Gauge(window)  # Of the runs with a verdict or an error.
        self.evaluated = Gauge(window)  # Of all runs: those that came with a verdict or an error.
        self._failing_streak = 0
        self.free_of_errors.hold_to(1 - MOST_ERRORS, _RUNS_BETWEEN_FALSE_ALARMS)

    @property
    def error_rate(self) -> float:
        """Among the latest runs that have a verdict or an error."""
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
            gauge.hold_to(usual / 2, _RUNS_BETWEEN_FALSE_ALARMS)
        if alarmed:
            return "Under half as many runs get a verdict as at the start"
        return None

    def observe_error(self, is_error: bool) -> str | None:
        """Likewise for a verdict or an error, which may come later than its run."""
        if self.free_of_errors.observe(not is_error):
            return f"Errors have risen above {MOST_ERRORS:.0%} of runs"
        return None

    def observe_verdict(self, passed: bool) -> str | None:
        """Likewise for a verdict. A level that is learned during an outage would be no guard."""
        self._failing_streak = 0 if passed else self._failing_streak + 1
        if self._failing_streak == _LONGEST_FAILING_STREAK:
            return f"None of the last {_LONGEST_FAILING_STREAK} verdicts is a pass"
        return None

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin.free_of_errors = self.free_of_errors.copy()
        twin.evaluated = self.evaluated.copy()
        return twin
