"""Find where a task's pass rate changed in a series of campaigns.

Each task is searched for the stretch of campaigns that differs most from the rest. That stretch is
put to Fisher's test, with Bonferroni's correction for every task and stretch that could have been
chosen. If it passes, the series is cut at its ends, and each piece is searched in turn.
"""

from __future__ import annotations

import math
from functools import lru_cache
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np

from passgrid.core.analysis.stats.intervals import Counts, Floats, fisher_exact

Status = Literal["steady", "flaky", "never", "broke", "fixed"]

# A lasting change gets most of the allowance, and one that was undone gets the rest.
_LASTING_SHARE = 0.8
_LENGTH_RATIO = 1.4  # The stretches that are tried grow by this factor, so they stay few.
_RANGE_LOG_RATIO = 3.5  # A change's range holds each place that is within this of the likeliest.
_HOPELESS_LOG_RATIO = 4  # A stretch that is this far short of the limit cannot pass the test.


class Change(NamedTuple):
    """The columns are those of the first campaign after the change."""

    column: int  # This column is the likeliest.
    first: int  # It may be any column from `first` to `last`.
    last: int
    before: tuple[int, int]  # These are the passes and the verdicts on each side.
    after: tuple[int, int]

    @property
    def status(self) -> Status:
        fell = self.after[0] * self.before[1] < self.before[0] * self.after[1]
        return "broke" if fell else "fixed"

    @property
    def scores(self) -> str:
        """Return the passes and verdicts on each side, such as `30/30 → 0/15`."""
        return "{}/{} → {}/{}".format(*self.before, *self.after)


class TaskVerdict(NamedTuple):
    status: Status
    changes: list[Change]  # The oldest comes first.
    score: tuple[int, int]  # The status rests on these passes and verdicts.

    @property
    def standing_change(self) -> Change | None:
        """Return the latest change, unless a new grader has since undone it."""
        return self.changes[-1] if self.status in ("broke", "fixed") else None


def judge_tasks(
    passes: Counts, verdicts: Counts, graders: Counts, alpha: float
) -> list[TaskVerdict]:
    """Judge each row of tasks × campaigns. `graders` has a number for each campaign's grader."""
    total_passes = passes.sum(axis=1)
    totals = verdicts.sum(axis=1)
    # Given its totals, a task that always did the same could never raise an alarm.
    has_varied = (total_passes > 0) & (total_passes < totals)
    allowance = alpha / max(int(has_varied.sum()), 1)
    return [
        _Series(passes[row], verdicts[row], allowance).judge(graders, alpha)
        if has_varied[row]
        else TaskVerdict(
            "steady" if total_passes[row] else "never",
            [],
            (int(total_passes[row]), int(totals[row])),
        )
        for row in range(len(passes))
    ]


class _Series:
    """A series holds one task's campaigns that have a verdict. A cut lies before a place in it."""

    def __init__(self, passes: Counts, verdicts: Counts, allowance: float) -> None:
        self._columns = np.flatnonzero(verdicts)
        self._size = len(self._columns)
        self._passes = np.append(0, np.cumsum(passes[self._columns]))
        self._verdicts = np.append(0, np.cumsum(verdicts[self._columns]))
        # Each stretch is tested in both directions.
        lasting, undone = (2 * max(len(starts), 1) for starts, _ in _stretches(self._size))
        self._limits = (
            allowance * _LASTING_SHARE / lasting,
            allowance * (1 - _LASTING_SHARE) / undone,
        )

    def judge(self, graders: Counts, alpha: float) -> TaskVerdict:
        # Verdicts of two graders are never tested against each other.
        walls = [0, *(np.flatnonzero(np.diff(graders[self._columns])) + 1).tolist(), self._size]
        changes: list[Change] = []
        edges = {*walls}
        last_cut = 0
        for start, end in pairwise(walls):
            cuts = self._settled([start, *self._cuts(start, end), end], alpha / self._size)
            changes += map(self._change, cuts, cuts[1:-1], cuts[2:])
            edges.update(cuts)
            last_cut = cuts[-2] if len(cuts) > 2 else last_cut
        # The task's present state reaches back to its last change, or to a grader that differs.
        places = sorted(edges)
        while (start := places[-2]) > last_cut and self._p_value(*places[-3:]) > alpha:
            del places[-2]
        passes, verdicts = score = self._counts(start, self._size)
        if start == last_cut and changes:
            return TaskVerdict(changes[-1].status, changes, score)
        status: Status = "steady" if passes == verdicts else "flaky" if passes else "never"
        return TaskVerdict(status, changes, score)

    def _cuts(self, start: int, end: int) -> list[int]:
        """Return the cuts between two places, in order."""
        candidates = []
        for (starts, ends), limit in zip(_stretches(end - start), self._limits, strict=True):
            if not len(starts):
                continue
            ratios = self._log_ratios(start, end, starts + start, ends + start)
            best = int(ratios.argmax())
            margin = ratios[best] + math.log(limit)
            stretch = int(starts[best]) + start, int(ends[best]) + start
            if margin > -_HOPELESS_LOG_RATIO and self._p_value_of(start, end, *stretch) <= limit:
                candidates.append((margin, stretch))
        if not candidates:
            return []
        edges = sorted({start, *max(candidates)[1], end})
        inner = [cut for piece in pairwise(edges) for cut in self._cuts(*piece)]
        return sorted([*edges[1:-1], *inner])

    def _settled(self, edges: list[int], limit: float) -> list[int]:
        """Move each cut to its likeliest place, and drop those whose two sides hardly differ.

        A stretch passes the test as a whole, and one of its ends may be no change at all.
        """
        while len(edges) > 2:
            for index in range(1, len(edges) - 1):
                start, end = edges[index - 1], edges[index + 1]
                edges[index] = start + 1 + int(self._profile(start, end).argmax())
            p_values = list(map(self._p_value, edges, edges[1:-1], edges[2:]))
            if max(p_values) <= limit:
                break
            del edges[1 + p_values.index(max(p_values))]
        return edges

    def _change(self, start: int, cut: int, end: int) -> Change:
        profile = self._profile(start, end)
        likely = start + 1 + np.flatnonzero(profile >= profile.max() - _RANGE_LOG_RATIO)
        return Change(
            column=int(self._columns[cut]),
            # A campaign that did not run the task may just as well have changed it.
            first=int(self._columns[min(likely[0], cut) - 1]) + 1,
            last=int(self._columns[max(likely[-1], cut)]),
            before=self._counts(start, cut),
            after=self._counts(cut, end),
        )

    def _counts(self, start: int, end: int) -> tuple[int, int]:
        passes, verdicts = self._passes, self._verdicts
        return int(passes[end] - passes[start]), int(verdicts[end] - verdicts[start])

    def _profile(self, start: int, end: int) -> Floats:
        """Return the log likelihood ratio of each cut between two places."""
        cuts = np.arange(start + 1, end)
        return self._log_ratios(start, end, cuts, np.full(len(cuts), end))

    def _log_ratios(self, start: int, end: int, starts: Counts, ends: Counts) -> Floats:
        """Weigh a rate of its own for each stretch against one rate from `start` to `end`."""
        passes, verdicts = self._counts(start, end)
        own_passes = self._passes[ends] - self._passes[starts]
        own_verdicts = self._verdicts[ends] - self._verdicts[starts]
        table = _x_log_x(verdicts.bit_length())

        def log_likelihood(hits: Counts | int, trials: Counts | int) -> Floats:
            return np.asarray(table[hits] + table[trials - hits] - table[trials])

        rest = log_likelihood(passes - own_passes, verdicts - own_verdicts)
        return log_likelihood(own_passes, own_verdicts) + rest - log_likelihood(passes, verdicts)

    def _p_value(self, start: int, cut: int, end: int) -> float:
        return self._p_value_of(start, end, cut, end)

    def _p_value_of(self, start: int, end: int, own_start: int, own_end: int) -> float:
        """Test a stretch against the rest, in the direction in which it differs."""
        passes, verdicts = self._counts(start, end)
        own_passes, own_verdicts = self._counts(own_start, own_end)
        own = own_passes, own_verdicts - own_passes
        rest = passes - own[0], verdicts - passes - own[1]
        is_higher = own_passes * verdicts > passes * own_verdicts
        return fisher_exact(*own, *rest) if is_higher else fisher_exact(*rest, *own)


@lru_cache(maxsize=64)
def _stretches(size: int) -> tuple[tuple[Counts, Counts], tuple[Counts, Counts]]:
    """Return the starts and ends of the stretches that last to the end, and of the inner ones."""
    starts, ends = [np.arange(0)], [np.arange(0)]
    length = 1
    while length <= size - 2:
        starts.append(np.arange(1, size - length))
        ends.append(starts[-1] + length)
        length = max(length + 1, int(length * _LENGTH_RATIO))
    lasting = np.arange(1, size), np.full(size - 1, size)
    return lasting, (np.concatenate(starts), np.concatenate(ends))


@lru_cache(maxsize=32)
def _x_log_x(bits: int) -> Floats:
    numbers = np.arange(2**bits)
    return np.asarray(numbers * np.log(np.maximum(numbers, 1)))
