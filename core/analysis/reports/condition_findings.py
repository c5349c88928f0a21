"""Work out what a report says about one condition."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np

from passgrid.core.analysis.stats.audit import Audit, AuditOrder
from passgrid.core.analysis.stats.figures import Figures, Tracker
from passgrid.core.analysis.stats.groups import groups_by
from passgrid.core.analysis.stats.methods import in_words
from passgrid.core.analysis.stats.tasks import (
    CountedReason,
    TaskCounts,
    commonest_notes,
    flips_of,
    letters,
)
from passgrid.core.records.events import Slot
from passgrid.core.records.state import ERROR, FAIL, STALLED, UNFINISHED, State, has_result


def unfinished_trials(state: State, condition: int) -> int:
    """Return how many of a condition's trials were cut off, and have not run again."""
    status = state.status[condition]
    stalled = (Slot(condition, *each) for each in np.argwhere(status >= STALLED).tolist())
    cut_off_while_stalled = sum(slot not in state.running for slot in stalled)
    return int(np.count_nonzero(status == UNFINISHED)) + cut_off_while_stalled


class QuarantinedTask(NamedTuple):
    id: str
    outcomes: str  # There is a letter for each attempt.
    reason: str  # This is its commonest failure, or without one, its commonest error.

    @property
    def tally(self) -> tuple[int, int, int]:
        """Return its passes, fails and errors."""
        return self.outcomes.count("P"), self.outcomes.count("F"), self.outcomes.count("E")

    @classmethod
    def of(cls, state: State, condition: int, task: int) -> QuarantinedTask:
        status = state.status[condition, task]
        is_wrong = status == (FAIL if FAIL in status else ERROR)
        reasons = commonest_notes(state, state.slots["note"][condition, task][is_wrong], 1)
        reason = "it stalled" if (status >= STALLED).any() else ""
        return cls(state.tasks[task].id, letters(status), reasons[0].text if reasons else reason)


class ConditionFindings:
    """`figures` come from the counted trials, and all else from every finished trial.

    The quarantined tasks are in `quarantined`, and in nothing else.
    """

    def __init__(self, state: State, condition: int, by: str | None = None) -> None:
        """Gather the findings. `by` is a task field to give the rate by."""
        self.quarantined = [
            QuarantinedTask.of(state, condition, task) for task in state.quarantined
        ]
        self.state = state = state.without_quarantined()
        self.index = condition
        self.groups = groups_by(by, state, condition) if by else []
        self.overruled = sum(slot.condition == condition for slot in state.overruled)
        self.name = state.conditions[condition]
        self.status = state.status[condition]
        self.slots = state.slots[condition]
        self.tracker = Tracker(state, condition)
        self.figures = self.tracker.figures()
        self.counts = TaskCounts.of(self.status)
        self.flips = flips_of(state, condition)
        self.reruns = int(np.count_nonzero(has_result(self.status[:, state.rounds_begun :])))
        self.retried = int(self.slots["retried"].sum())
        # The figures went on without these tasks and attempts, which still run or were cut off.
        self.stalled: list[list[int]] = np.argwhere(self.status >= STALLED).tolist()
        self.unfinished = unfinished_trials(state, condition)
        self.errors = int(self.counts.errors.sum())

    @property
    def is_within_round_one(self) -> bool:
        """Return whether some tasks have run, and others have yet to."""
        attempts = self.counts.attempts
        return not self.figures.rounds and bool(attempts.any()) and not attempts.all()

    @property
    def listed_tasks(self) -> list[int]:
        """Return all tasks, or only those that ran if a part of one round gave the answer."""
        stop = self.state.stop
        if stop and stop.reason.is_early and self.is_within_round_one:
            ran: list[int] = np.flatnonzero(self.counts.attempts).tolist()
            return ran
        return list(range(len(self.state.tasks)))

    @property
    def attempts_shown(self) -> int:
        """Return the width of its grid, which for a dropped condition ends at its last result."""
        if self.index not in self.state.dropped:
            return len(self.state.plans)
        return int(np.flatnonzero(has_result(self.status).any(axis=0)).max(initial=-1)) + 1

    @property
    def method_sentence(self) -> str:
        if self.figures.absent is not None:
            return "The pass rate's interval is proven, for one look at the finished results."
        return f"The pass rate's interval is {in_words(self.state.method)}"

    @cached_property
    def as_graded(self) -> Figures:
        """Return the figures without what reviewers have overruled."""
        return Tracker(self.state.as_graded(), self.index).figures()

    @cached_property
    def audit(self) -> Audit | None:
        """Return the audit of its grader, if any label counts toward one."""
        reviews = self.state.reviews.items()
        if not any(review.label and slot.condition == self.index for slot, review in reviews):
            return None
        audit = Audit(self.state, AuditOrder(self.state.as_graded(), self.index))
        return audit if audit.labelled else None

    def reasons(
        self, code: int, most: int, tasks: int | slice | np.ndarray = slice(None)
    ) -> list[CountedReason]:
        """Return the commonest reasons among the tasks' slots that have the status `code`."""
        notes = self.slots["note"][tasks][self.status[tasks] == code]
        return commonest_notes(self.state, notes, most)

    def commonest_failure(self, task: int) -> str:
        """Return the commonest reason among a task's failures, of which it must have one."""
        return self.reasons(FAIL, 1, task)[0].text

    def score(self, task: int) -> str:
        """Return a task's passes over its verdicts, such as `3/5`."""
        passes = self.counts.passes[task]
        return f"{passes}/{passes + self.counts.fails[task]}"
