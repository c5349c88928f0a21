"""Bound the true pass rate from a grader's verdicts and a person's labels of a random sample.

This is prediction-powered inference, by betting. The true rate θ is unknown for two reasons, and
each has its own bets.

1. Only some trials have a label, so the share y of the campaign's trials that truly passed is
   unknown. The bets are on label − verdict, which is mostly 0, in draws without replacement.
2. The trials are a sample of what the agent does, so y is not θ. The bets are on the true outcomes,
   and their wealth depends on those only through y.

At the true θ and y, the second wealth has a mean of at most 1. Given the trials, the first is a
nonnegative supermartingale that starts at 1. So by Ville's inequality their product ever reaches
2 / alpha with a chance of at most alpha / 2. A rate is ruled out when it does so for every y.
To multiply the wealths gives a much narrower interval than to add two intervals' widths.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from passgrid.core.analysis.stats.betting import gains
from passgrid.core.analysis.stats.intervals import Counts, Floats, Interval, first_true

# A large bet does best on a small sample, and a small bet on a large one. The weights favour
# the usual sizes.
_LABEL_BETS = np.array([0.1, 0.3, 0.55, 0.8])
_LABEL_WEIGHTS = np.array([0.05, 0.2, 0.4, 0.35])
# The bet of 0 keeps this wealth from falling so far that it cancels what the labels show.
_TRIAL_BETS = np.array([0.0, 0.03, 0.1, 0.2, 0.45, 1.5])
_TRIAL_WEIGHTS = np.array([0.1, 0.27, 0.25, 0.2, 0.13, 0.05])
_CELLS = 1000  # The range of y is searched in this many parts.


class Sample(NamedTuple):
    """A sample holds the grader's counts, and the labels in the order of their draw."""

    passes: int
    fails: int
    errors: int
    verdicts: Counts  # The grader's verdict on each drawn trial is 1 for a pass and 0 for a fail.
    labels: Counts

    def interval(self, alpha: float) -> Interval:
        """Return the interval for the true rate, which holds however often it is looked at."""
        low, high = (
            first_true(Evidence(side, alpha).allows, 0.0, 1.0) for side in (self, self.mirrored())
        )
        return Interval(low, 1 - high)

    def mirrored(self) -> Sample:
        """Swap passes and fails, so that a lower bound becomes one minus the upper."""
        return Sample(self.fails, self.passes, self.errors, 1 - self.verdicts, 1 - self.labels)


class Evidence:
    """The evidence rules out true rates that are too low. An error counts as a fail."""

    def __init__(self, sample: Sample, alpha: float) -> None:
        judged = sample.passes + sample.fails
        fewest = int(sample.labels.sum())
        true_passes = np.linspace(fewest, fewest + judged - len(sample.labels), _CELLS + 1)
        self._trials = judged + sample.errors
        # Each part of the range takes the end at which each wealth is least, so none is missed.
        self._true_passes = true_passes[:-1]
        from_labels = _log_wealth_of_labels(sample, true_passes[1:])
        # Ville's inequality covers every look, and so also the one before the first label.
        self._still_needed = math.log(2 / alpha) - np.maximum(from_labels, 0)

    def allows(self, rate: float) -> bool:
        """Return whether the true rate may be as low as this."""
        # Tasks differ in their rates. By Jensen's inequality, that only lowers the mean wealth.
        fair_price = self._trials * np.log1p(rate * np.expm1(_TRIAL_BETS))
        log_wealths = np.outer(_TRIAL_BETS, self._true_passes) - fair_price[:, None]
        return bool((_log_mean(log_wealths, _TRIAL_WEIGHTS) < self._still_needed).any())


def _log_wealth_of_labels(sample: Sample, true_passes: Floats) -> Floats:
    """Return the log wealth against each number of true passes, as `betting.py` defines it."""
    corrections = sample.labels - sample.verdicts
    left = sample.passes + sample.fails - np.arange(len(corrections))
    found_before = np.cumsum(corrections) - corrections
    # A draw's mean is what remains of the whole correction, over the trials that are left.
    whole = true_passes - sample.passes
    means = whole * (1 / left).sum() - (found_before / left).sum()
    # An outcome may not be negative, so 1 is added to each. The guess is that the grader is right.
    won = gains(1 + corrections, 1.0, _LABEL_BETS[:, None]).sum(axis=1)
    log_wealths = won[:, None] - np.outer(_LABEL_BETS, len(corrections) + means)
    return _log_mean(log_wealths, _LABEL_WEIGHTS)


def _log_mean(log_wealths: Floats, weights: Floats) -> Floats:
    """Return the logarithm of the bets' mean wealth. The bets lie along the first axis."""
    largest = log_wealths.max(axis=0)
    return np.asarray(largest + np.log(weights @ np.exp(log_wealths - largest)))
