"""Test whether two groups have hits at the same rate, by Fisher's exact test."""

from __future__ import annotations

import math

_ROUNDING_ERROR = 1e-7  # Two tables whose chances differ by less than this share are as likely.


def fisher_exact(
    a_hits: int, a_misses: int, b_hits: int, b_misses: int, *, two_sided: bool = False
) -> float:
    """Return the p-value for A having a higher rate than B, or if `two_sided`, another rate."""
    a_trials, hits, misses = a_hits + a_misses, a_hits + b_hits, a_misses + b_misses
    log_all_ways = _log_choose(hits + misses, a_trials)

    def chance_of(own: int) -> float:
        log_ways = _log_choose(hits, own) + _log_choose(misses, a_trials - own)
        return math.exp(log_ways - log_all_ways)

    fewest = max(0, a_trials - misses) if two_sided else a_hits
    chances = [chance_of(own) for own in range(fewest, min(hits, a_trials) + 1)]
    limit = chance_of(a_hits) * (1 + _ROUNDING_ERROR) if two_sided else math.inf
    p_value = sum(chance for chance in chances if chance <= limit)
    # Small tables give values such as exactly 1 in 20, which must not miss a threshold of 0.05.
    return min(float(f"{p_value:.10g}"), 1.0)


def _log_choose(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)
