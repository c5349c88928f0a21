"""Turn a bare array of outcomes into a campaign."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike, NDArray

from passgrid.core.analysis.stats.figures import Tracker
from passgrid.core.analysis.stats.methods import method_for
from passgrid.core.base.errors import PassgridError
from passgrid.core.records.events import (
    DEFAULT_CONDITION,
    FORMAT,
    Header,
    Method,
    Stopped,
    StopReason,
    StopRule,
    Task,
)
from passgrid.core.records.state import ERROR, FAIL, PASS, RoundPlan, State

_REMEDY = "Give one row for each task and one column for each attempt, holding 1, 0 or NaN."


def state_from_outcomes(
    outcomes: ArrayLike, precision: float | None, confidence: float, interval: str | None = None
) -> State:
    """Build a campaign from a tasks × attempts table.

    With a precision, only the rounds that a live campaign would have needed are kept.
    """
    codes = _status_codes(outcomes)
    tasks, attempts = codes.shape
    rule = StopRule(attempts, precision)
    state = State(_header(tasks, rule, confidence, method_for(rule, interval, tasks)))
    plan = RoundPlan(np.arange(tasks, dtype=np.int32), target=precision or 0.0, horizon=attempts)
    tracker = Tracker(state)
    for attempt in range(attempts):
        state.add_round(plan)
        state.status[0, :, attempt] = codes[:, attempt]
        if precision and tracker.figures().stop_reason(rule):
            state.settled = tasks * (attempt + 1)
            state.apply(Stopped(StopReason.PRECISION))
            return state
    if precision:
        state.apply(Stopped(StopReason.ATTEMPTS))
    return state


def _status_codes(outcomes: ArrayLike) -> NDArray[np.int8]:
    try:
        grid = np.atleast_2d(np.asarray(outcomes, dtype=float))
    except (TypeError, ValueError):
        raise PassgridError("the outcomes are not a table of numbers", _REMEDY) from None
    if grid.ndim != 2 or not grid.size:
        raise PassgridError(f"the outcomes have the shape {grid.shape}", _REMEDY)
    invalid = np.argwhere(~np.isnan(grid) & (grid != 0) & (grid != 1))
    if invalid.size:
        task, attempt = invalid[0]
        raise PassgridError(f"outcomes[{task}][{attempt}] is {grid[task, attempt]:g}", _REMEDY)
    codes = np.full(grid.shape, ERROR, np.int8)
    codes[grid == 1] = PASS
    codes[grid == 0] = FAIL
    return codes


def _header(tasks: int, rule: StopRule, confidence: float, method: Method) -> Header:
    return Header(
        format=FORMAT,
        id="",
        name="outcomes",
        created="",
        tasks=[Task(str(number)) for number in range(1, tasks + 1)],
        conditions=[DEFAULT_CONDITION],
        rule=rule,
        seed=0,
        confidence=confidence,
        imported_from="an array",
        unshuffled=True,
        method=method,
    )
