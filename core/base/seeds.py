"""Each round's order and each trial's seed are derived from the campaign's seed."""

from __future__ import annotations

import random
import zlib

_LOW_31_BITS = 2**31 - 1


def round_order(seed: int, attempt: int, tasks: int) -> list[int]:
    """Return the shuffled order of a round's tasks."""
    order = list(range(tasks))
    if tasks > 1:
        random.Random(f"{seed}:{attempt}").shuffle(order)
    return order


def trial_seed(seed: int, task: int, attempt: int, tasks: int) -> int:
    """Return a 31-bit seed, which every model API accepts.

    Each mixing step is a bijection, so no two trials of a campaign share a seed. Hashes could
    collide.
    """
    trial_number = attempt * tasks + task
    value = (trial_number + zlib.crc32(str(seed).encode())) & _LOW_31_BITS
    for multiplier in (0x2C1B3C6D, 0x297A2D39, 0x45D9F3B5):
        value = ((value ^ (value >> 15)) * multiplier) & _LOW_31_BITS
    return value ^ (value >> 16)
