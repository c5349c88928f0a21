"""Draw trials for a person to label, and measure the grader against those labels."""

from __future__ import annotations

import hashlib
import math
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from passgrid.core.analysis.stats.correction import Sample
from passgrid.core.analysis.stats.figures import Moment, Tracker, fair_rounds, tally
from passgrid.core.base.units import clamp
from passgrid.core.records.events import Slot
from passgrid.core.records.state import PASS, PENDING, State, is_verdict


class AuditOrder:
    """The order shuffles one condition's trials that count toward its rate and have a verdict."""

    def __init__(self, graded: State, condition: int) -> None:
        """Shuffle the trials of a state in which no verdict is overruled."""
        graded = graded.without_quarantined()
        self.condition = condition
        self.figures = Tracker(graded, condition).figures()
        self.status = _counted(graded, condition)
        self.finished_at = graded.slots["finished_at"][condition]
        tasks, attempts = np.nonzero(is_verdict(self.status))
        order = np.argsort(_lots(graded, condition, tasks, attempts), kind="stable")
        self.tasks, self.attempts = tasks[order], attempts[order]

    def slot_at(self, place: int) -> Slot:
        return Slot(self.condition, int(self.tasks[place]), int(self.attempts[place]))


def _counted(state: State, condition: int) -> NDArray[np.int8]:
    """Return the status of the trials that are a fair sample of the tasks. The rest are pending."""
    rounds = fair_rounds(state, condition)
    status: NDArray[np.int8] = state.status[condition].copy()
    status[:, rounds:] = PENDING
    if state.origin.is_shuffled and (extra := state.prefix(condition).extra):
        tasks = state.plans[rounds].order[:extra]
        status[tasks, rounds] = state.status[condition, tasks, rounds]
    return status


def _lots(
    state: State, condition: int, tasks: NDArray[np.intp], attempts: NDArray[np.intp]
) -> NDArray[np.uint64]:
    """Return a random number for each trial.

    It depends only on the seed and the trial's name, so more trials never reorder the earlier ones.
    """
    digests = b"".join(
        hashlib.blake2b(
            ascii((state.header.seed, state.conditions[condition], task.id)).encode(), digest_size=8
        ).digest()
        for task in state.tasks
    )
    # This is SplitMix64, with a stream for each task.
    lots: NDArray[np.uint64] = np.frombuffer(digests, "<u8")[tasks]
    lots = lots + attempts.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        lots = (lots ^ (lots >> np.uint64(shift))) * np.uint64(multiplier)
    return lots


class Audit:
    """An audit holds what the labels so far say about one condition's grader."""

    def __init__(self, state: State, order: AuditOrder) -> None:
        self.order = order
        self.graded = order.figures
        # For each labelled trial, this is the campaign's clock as its reviewer saw it.
        labelled_at = np.full(order.status.shape, np.nan)
        has_passed = np.zeros(order.status.shape, np.int64)
        for (condition, task, attempt), review in state.without_quarantined().reviews.items():
            if review.label and condition == order.condition:
                labelled_at[task, attempt] = math.inf if review.as_of is None else review.as_of
                has_passed[task, attempt] = review.label == "pass"
        in_order = order.tasks, order.attempts
        is_open = np.isnan(labelled_at[in_order])
        # A label counts if no trial before it in the order was passed over. A trial that finished
        # only later was not, so a campaign that grows keeps its labels.
        passed_over = np.minimum.accumulate(np.where(is_open, order.finished_at[in_order], np.inf))
        counts = ~is_open & ((labelled_at[in_order] < passed_over) | np.isinf(passed_over))
        drawn = order.tasks[counts], order.attempts[counts]
        self._verdicts = (order.status[drawn] == PASS).astype(np.int64)
        self._labels = has_passed[drawn]
        # Tasks weigh the same, as in the rate, however many verdicts each has.
        passes, fails, _ = tally(order.status[drawn[0]])
        self._weights = 1 / (passes + fails)
        self.next = order.slot_at(int(is_open.argmax())) if is_open.any() else None
        self.trials = len(is_open)
        self.labelled = len(self._labels)
        self.by_hand = int(np.count_nonzero(~np.isnan(labelled_at))) - self.labelled
        self.false_pass = int(np.count_nonzero(self._verdicts > self._labels))
        self.false_fail = int(np.count_nonzero(self._verdicts < self._labels))

    @classmethod
    def of_each_condition(cls, state: State) -> list[Audit]:
        graded = state.as_graded()
        return [cls(state, AuditOrder(graded, index)) for index in range(len(state.conditions))]

    @property
    def agreement(self) -> float | None:
        if not self.labelled:
            return None
        return (self.labelled - self.false_pass - self.false_fail) / self.labelled

    @cached_property
    def corrected(self) -> Moment:
        """Return the rate that the labels would give if every trial had one, with its interval."""
        passes, fails, errors = tally(self.order.status.ravel()).tolist()
        sample = Sample(passes, fails, errors, self._verdicts, self._labels)
        rate = None
        if self.labelled and self.graded.rate is not None:
            correction = np.average(sample.labels - sample.verdicts, weights=self._weights)
            rate = clamp(self.graded.rate + float(correction), 0.0, 1.0)
        return Moment(self.labelled, rate, sample.interval(self.graded.alpha).holding(rate))


def next_audit(audits: list[Audit]) -> Audit | None:
    """Return the audit of the condition whose turn it is, or None if every trial has a label."""
    unfinished = [audit for audit in audits if audit.next is not None]
    return min(unfinished, key=lambda audit: audit.labelled, default=None)
