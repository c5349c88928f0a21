"""Measure how alike trials' sequences of tools are. This needs no verdicts."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain

import numpy as np
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cdist

_MOST_TRIALS = 300  # The number of pairs grows with the square of this.


def likeness(first: Sequence[str], second: Sequence[str]) -> float:
    """Return 1 − edit distance / the longer length."""
    return Levenshtein.normalized_similarity(first, second)


def mean_likeness(sequences: Sequence[Sequence[str]]) -> float:
    """Return the mean `likeness` over all pairs. There must be two sequences or more."""
    words = _as_words(sequences[:_MOST_TRIALS])
    pairs = cdist(words, words, scorer=Levenshtein.normalized_similarity, dtype=np.float64)
    # The diagonal compares each word with itself, and so adds 1 a word.
    return float((pairs.sum() - len(words)) / (len(words) * (len(words) - 1)))


def _as_words(sequences: Sequence[Sequence[str]]) -> list[str]:
    """Spell each sequence with one letter a tool, since strings compare faster than lists."""
    tools = set(chain.from_iterable(sequences))
    letters = {tool: chr(number) for number, tool in enumerate(tools, start=1)}
    return ["".join([letters[tool] for tool in sequence]) for sequence in sequences]
