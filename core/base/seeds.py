"""Everything that follows from a campaign's seed."""

from __future__ import annotations

import random
import zlib

_MASK = 2**31 - 1


def round_order(seed: int, attempt: int, tasks: int) -> list[int]:
    """The shuffled order of a round's tasks."""
    order = list(range(tasks))
    if tasks > 1:
        random.Random(f"{seed}:{attempt}").shuffle(order)
    return order


def trial_seed(seed: int, task: int, attempt: int, tasks: int) -> int:
    """A 31-bit seed, which every model API accepts.

    Each stage is a bijection, so no two trials of a campaign share a seed, as hashes would.
    """
    value = (attempt * tasks + task + zlib.crc32(str(seed).encode())) & _MASK
    for multiplier in (0x2C1B3C6D, 0x297A2D39, 0x45D9F3B5):
        value = ((value ^ (value >> 15)) * multiplier) & _MASK
    return value ^ (value >> 16)
