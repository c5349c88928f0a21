"""Set a run beside its baseline: the baseline's rate, and the tasks that fell from it."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

from passgrid.core.analysis.reports.condition_findings import ConditionFindings
from passgrid.core.analysis.stats.comparison import Comparison
from passgrid.core.analysis.stats.figures import suite_rate, tally
from passgrid.core.analysis.stats.intervals import fisher_exact

# A fall this unlikely is worth a look, though among many tasks it may still be chance.
_NOTABLE_P_VALUE = 0.05


class FallenTask(NamedTuple):
    """A fallen task passes less often than in the baseline. Its fields are keys of the JSON."""

    id: str
    status: str  # This is "broke", "suspect", "fell" or "within chance".
    baseline_passes: int
    baseline_verdicts: int
    passes: int  # These two include the task's reruns.
    verdicts: int
    reason: str  # This is its commonest failure.

    @property
    def is_notable(self) -> bool:
        return self.status != "within chance"

    @property
    def scores(self) -> tuple[str, str]:
        """Return its passes over its verdicts, in the baseline and in the run."""
        return f"{self.baseline_passes}/{self.baseline_verdicts}", f"{self.passes}/{self.verdicts}"


class BaselineFindings:
    """The figures cover all of the baseline's rounds, on the tasks that the run has too."""

    def __init__(self, comparison: Comparison, run: ConditionFindings) -> None:
        self.comparison = comparison
        self._run = run
        before = comparison.each_task.before
        self.tasks, self.rounds = before.shape
        self.rate = suite_rate(before)

    @property
    def run_rate_on_shared_tasks(self) -> float | None:
        """Return the rate to set against the baseline's, if the run's own covers further tasks."""
        sides = self.comparison.sides
        if sides is None or self.tasks == len(self._run.state.tasks):
            return None
        return suite_rate(sides[1].status)

    @cached_property
    def fallen(self) -> list[FallenTask]:
        """Return the fallen tasks. The broken come first, and then the least likely falls."""
        changes = self.comparison.each_task
        statuses = dict.fromkeys(changes.suspects, "suspect")
        statuses |= dict.fromkeys(changes.broken, "broke")
        ranked = []
        for row, task_id in enumerate(self.comparison.ids):
            old_passes, old_verdicts, passes, verdicts = counts = changes.counts_of(row)
            task = self._run.state.find_task(task_id)
            if task is None or passes * old_verdicts >= old_passes * verdicts:
                continue
            p_value = fisher_exact(old_passes, old_verdicts - old_passes, passes, verdicts - passes)
            status = statuses.get(row, "fell" if p_value <= _NOTABLE_P_VALUE else "within chance")
            fallen = FallenTask(task_id, status, *counts, self._run.commonest_failure(task))
            ranked.append((status != "broke", not fallen.is_notable, p_value, row, fallen))
        return [fallen for *_, fallen in sorted(ranked)]

    @cached_property
    def scores(self) -> dict[str, tuple[int, int]]:
        """Return each task's passes and verdicts in the baseline, by its id."""
        passes, fails, _ = tally(self.comparison.each_task.before).tolist()
        pairs = zip(self.comparison.ids, passes, fails, strict=True)
        return {task_id: (passed, passed + failed) for task_id, passed, failed in pairs}
