"""How one try of a trial came out."""

from __future__ import annotations

from dataclasses import dataclass

from passgrid.core.vocabulary.events import Outcome


@dataclass(frozen=True, slots=True)
class Verdict:
    outcome: Outcome
    mode: str = ""  # The kind of failure or error, in a word or two.
    reason: str = ""
    score: float | None = None
    retryable: bool = True  # Whether an error may be tried again.
    crash: str = ""  # The last line of a crash, by which a broken set-up is recognised.
    halt: str = ""  # Why no further trial can succeed.


PASSED = Verdict(Outcome.PASS)


def failed(mode: str, reason: str, *, crash: str = "", score: float | None = None) -> Verdict:
    return Verdict(Outcome.FAIL, mode, reason, score, crash=crash)


def no_verdict(mode: str, reason: str, *, retryable: bool = True, halt: str = "") -> Verdict:
    """An error: something other than the agent broke."""
    return Verdict(Outcome.ERROR, mode, reason, retryable=retryable, halt=halt)
