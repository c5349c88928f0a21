"""How alike trials' sequences of tools are. It needs no verdicts."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cdist

_MOST_TRIALS = 300


def likeness(one: Sequence[str], other: Sequence[str]) -> float:
    return Levenshtein.normalized_similarity(one, other)


def mean_likeness(sequences: Sequence[Sequence[str]]) -> float:
    """Over pairs: 1 − edit distance / the longer length. Needs two sequences or more."""
    letters: dict[str, str] = {}
    words = [
        "".join(
            [letters.get(tool) or letters.setdefault(tool, chr(len(letters) + 1)) for tool in each]
        )
        for each in sequences[:_MOST_TRIALS]
    ]
    alike = cdist(words, words, scorer=Levenshtein.normalized_similarity, dtype=np.float64)
    return float((alike.sum() - len(words)) / (len(words) * (len(words) - 1)))
