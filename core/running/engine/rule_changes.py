"""Change the stop rule of a campaign that has begun."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from msgspec.structs import asdict, replace

from passgrid.core.base.errors import PassgridError
from passgrid.core.base.text import count
from passgrid.core.base.units import duration, money, points
from passgrid.core.input.settings.schema import LARGEST_COUNT
from passgrid.core.records.events import StopRule
from passgrid.core.records.state import State
from passgrid.core.running.engine.controls import Change

_WORDS: dict[str, Callable[[Any], str]] = {
    "attempts": lambda value: f"at most {count(value, 'attempt')}",
    "precision": lambda value: f"a precision of {points(value)} points",
    "timeout": lambda value: f"a timeout of {duration(value)}",
    "max_cost": lambda value: f"a budget of {money(value)}",
    "max_tokens": lambda value: f"a budget of {count(value, 'token')}",
    "max_time": lambda value: f"a budget of {duration(value)}",
}


def check_attempts(state: State, attempts: int) -> None:
    if attempts < state.rounds_begun:
        raise PassgridError(
            f"-n {attempts} is fewer than the {state.rounds_begun} rounds already begun",
            "-n is the new total; give a larger one.",
        )
    if attempts > LARGEST_COUNT:
        raise PassgridError(f"-n {attempts} is too large", f"Give at most {LARGEST_COUNT:,}.")
    if state.header.baseline:
        baseline_rounds = len(next(iter(state.header.baseline.values())))
        if attempts > baseline_rounds:
            raise PassgridError(
                f"the baseline has only {baseline_rounds} rounds to pair with",
                "Extend it, and compare the two.",
            )


def changed_rule(state: State, change: Change) -> StopRule:
    """Return the changed rule, or raise `PassgridError` if the campaign cannot go on under it."""
    wanted = {name: value for name, value in asdict(change).items() if value is not None}
    rule = replace(
        state.rule, **{name: wanted[name] for name in asdict(state.rule).keys() & wanted}
    )
    check_attempts(state, rule.attempts)
    for name, used in (("cost", state.cost), ("tokens", state.tokens)):
        if f"max_{name}" in wanted and state.has_verdicts and used is None:
            raise PassgridError(
                f"--max-{name} cannot be enforced, since no trial has reported its {name}",
                "Use --max-time or -n.",
            )
    return rule


def rule_for_rounds(state: State, total: int) -> StopRule:
    """Return a rule that runs at least `total` rounds, or after a stop, exactly that many."""
    check_attempts(state, total)
    attempts = total if state.stop else max(total, state.rule.attempts)
    return replace(state.rule, attempts=attempts, min_attempts=total, min_trials=None)


def in_words(change: Change) -> str:
    """Say what a change sets, except for the concurrency, which the screen always shows."""
    values = asdict(change)
    return ", ".join(say(values[name]) for name, say in _WORDS.items() if values[name] is not None)
