"""How a search ended, in words."""

from __future__ import annotations

from passgrid.core.base.text import count, listing
from passgrid.core.base.units import percent
from passgrid.core.reading.stats.fall import FallSearch
from passgrid.core.running.tape.deck import DIVERGED, TAPE_ENDED
from passgrid.core.vocabulary.events import Branches

CONTROL_PASSED = (
    "No single step: with all of its replies played back, the trial passed. So the replies alone "
    "do not explain the failure. Look at the environment or the grader."
)


def of_a_fall(call: int, step: int, chance: float, curve: list[Branches]) -> str:
    before = _passes([point for point in curve if point.k < call])
    after = _passes([point for point in curve if point.k >= call])
    return (
        f"The pass rate falls at model call {call}, which is step {step} "
        f"({percent(min(chance, 0.99), 0)} sure): "
        f"{before} passed without that reply, and {after} with it."
    )


def _passes(points: list[Branches]) -> str:
    branches = sum(point.branches for point in points)
    if not branches:
        return "no trial"
    return f"{sum(point.passes for point in points)} of {count(branches, 'trial')}"


def of_a_masked_reply(call: int, secrets: list[str]) -> str:
    return (
        f"No answer: the pass rate falls at model call {call}, but that reply is played back with "
        f"a secret masked, which may be why. Set {listing(secrets)} to what it held, and try again."
    )


def of_no_fall(search: FallSearch, campaigns_passes: int) -> str:
    if search.is_flat() and campaigns_passes:
        return (
            "No single step: branches seldom pass, wherever they start, though the task has "
            "passed. Look at what depends on this trial's seed, or has changed since."
        )
    if search.is_flat():
        return "No single step: branches seldom pass, wherever they start."
    return "No single step: the pass rate sinks little by little."


def of_an_open_search(search: FallSearch, why: str) -> str:
    first, last = search.likely_calls()
    place = f"at model call {first}" if first == last else f"within model calls {first} to {last}"
    return f"No single step was shown: {why}. If there is one, it is likely {place}."


def of_no_verdicts(mode: str, reason: str) -> str:
    if mode in (DIVERGED, TAPE_ENDED):
        return (
            f"No answer: the agent does not repeat the taped trial, since {reason}. "
            "If a text differs harmlessly, give --ignore PATTERN."
        )
    return f"No answer: branches keep ending in an error ({mode}): {reason}"
