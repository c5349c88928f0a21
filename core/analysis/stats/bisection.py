"""Find the model call at which a trial's chance of passing falls, in few branches.

A branch at k plays back the first k replies. If reply c doomed the trial, a branch passes at a high
rate for k < c, and at a low one for k ≥ c. This keeps a posterior over c and the two rates. Two
rivals stand for "no single step": a rate that is low throughout, and one that slopes.
"""

from __future__ import annotations

import random
from collections.abc import Iterable

import numpy as np

from passgrid.core.analysis.stats.intervals import Floats

SURE = 0.95
# Borrowed trials are dropped once the fall has this chance of being at the first call.
_DOUBT_THE_BORROWED_AT = 0.8
_HIGH_RATES = (0.2, 0.35, 0.5, 0.65, 0.8, 0.95)
_LOW_RATES = {0.01: 0.4, 0.1: 0.3, 0.25: 0.3}  # Each rate maps to its prior.
_FLAT_PRIOR = 0.1
_SLOPE_PRIOR = 0.03
_FEWEST_CALLS_OF_A_SLOPE = 4
_PAIRS = [(high, low) for high in _HIGH_RATES for low in _LOW_RATES if high >= 2 * low]
_HIGH, _LOW = np.array(_PAIRS).T
_PAIR_PRIOR = np.array([_LOW_RATES[low] for _, low in _PAIRS])
_PAIR_PRIOR /= _PAIR_PRIOR.sum()


class FallSearch:
    def __init__(self, calls: int) -> None:
        # The counts are indexed by k. The trial's own failure counts as a branch at k = calls.
        self._passes = np.zeros(calls + 1)
        self._fails = np.zeros(calls + 1)
        self._fails[calls] = 1
        self._calls = calls
        self._borrowed = (0, 0)
        # Each rival has a row of rates by k, and a prior.
        flat = np.array([[low] * (calls + 1) for low in _LOW_RATES])
        slopes = np.linspace(_HIGH, _LOW, calls + 1, axis=1)
        slope_prior = _SLOPE_PRIOR if calls >= _FEWEST_CALLS_OF_A_SLOPE else 1e-12
        self._rival_rates = np.vstack([flat, slopes])
        flat_priors = _FLAT_PRIOR * np.array(list(_LOW_RATES.values()))
        self._rival_priors = np.concatenate([flat_priors, slope_prior * _PAIR_PRIOR])

    def add(self, k: int, passes: int, fails: int) -> None:
        self._passes[k] += passes
        self._fails[k] += fails
        if self.has_borrowed and self.chances()[1] >= _DOUBT_THE_BORROWED_AT:
            self._passes[0] -= self._borrowed[0]
            self._fails[0] -= self._borrowed[1]
            self._borrowed = (0, 0)

    def borrow(self, passes: int, fails: int) -> None:
        """Count the task's own trials as branches at k = 0, unless the first call is suspected.

        They had other seeds, and ran earlier. So only branches can tell a fall at the first call
        from a trial that its seed or its surroundings doom.
        """
        self._borrowed = passes, fails
        self.add(0, passes, fails)

    @property
    def has_borrowed(self) -> bool:
        return any(self._borrowed)

    def chances(self) -> Floats:
        """Return the chance that no single step is to blame, and then each call's chance."""
        falls, rivals = self._posterior(self._passes, self._fails)
        return np.concatenate([[rivals.sum()], falls.sum(axis=1)])

    def is_flat(self) -> bool:
        """Return whether a rate that is low throughout is likelier than one that slopes."""
        _, rivals = self._posterior(self._passes, self._fails)
        return bool(rivals[: len(_LOW_RATES)].sum() > rivals[len(_LOW_RATES) :].sum())

    def likely_calls(self) -> tuple[int, int]:
        """Return the range of calls in which a fall very likely lies, if there is one."""
        so_far = np.cumsum(self.chances()[1:])
        first, last = np.searchsorted(so_far, so_far[-1] * np.array([0.025, 0.975]))
        return int(first) + 1, int(last) + 1

    def next_k(self, running: Iterable[int], chance: random.Random) -> int:
        """Return the k of the most informative branch. Outcomes still `running` are guessed."""
        passes = self._passes.copy()
        fails = self._fails.copy()
        for k in running:
            pass_chances, _ = self._forecast(passes, fails)
            guessed = passes if chance.random() < pass_chances[k] else fails
            guessed[k] += 1
        _, information = self._forecast(passes, fails)
        return int(information.argmax())

    def _posterior(self, passes: Floats, fails: Floats) -> tuple[Floats, Floats]:
        """Return the posterior of each call and pair of rates, and that of each rival."""
        early_passes = np.cumsum(passes)[:-1, np.newaxis]
        early_fails = np.cumsum(fails)[:-1, np.newaxis]
        falls = np.log((1 - _FLAT_PRIOR - _SLOPE_PRIOR) / self._calls * _PAIR_PRIOR)
        falls = falls + early_passes * np.log(_HIGH) + early_fails * np.log1p(-_HIGH)
        falls += (passes.sum() - early_passes) * np.log(_LOW)
        falls += (fails.sum() - early_fails) * np.log1p(-_LOW)
        rates = self._rival_rates
        rivals = np.log(self._rival_priors) + np.log(rates) @ passes + np.log1p(-rates) @ fails
        total = np.logaddexp.reduce(np.concatenate([falls.ravel(), rivals]))
        return np.exp(falls - total), np.exp(rivals - total)

    def _forecast(self, passes: Floats, fails: Floats) -> tuple[Floats, Floats]:
        """Return, for each k, the chance that a branch passes and the information it gives."""
        falls, rivals = self._posterior(passes, fails)
        of_call = falls.sum(axis=1) + 1e-300
        of_rivals = rivals.sum() + 1e-300
        high, low = falls @ _HIGH / of_call, falls @ _LOW / of_call
        under_rivals = (rivals @ self._rival_rates)[:-1] / of_rivals

        def over_calls(before_the_fall: Floats, after_it: Floats) -> Floats:
            later = np.cumsum((of_call * before_the_fall)[::-1])[::-1]
            return np.asarray(later + np.cumsum(of_call * after_it) - of_call * after_it)

        pass_chances = over_calls(high, low) + of_rivals * under_rivals
        doubt_if_known = over_calls(_entropy(high), _entropy(low))
        doubt_if_known += of_rivals * _entropy(under_rivals)
        return pass_chances, _entropy(pass_chances) - doubt_if_known


def _entropy(chance: Floats) -> Floats:
    chance = np.clip(chance, 1e-9, 1 - 1e-9)
    return np.asarray(-chance * np.log(chance) - (1 - chance) * np.log1p(-chance))
