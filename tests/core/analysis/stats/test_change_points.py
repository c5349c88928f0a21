import numpy as np
import pytest

from passgrid.core.analysis.stats.change_points import judge_tasks
from passgrid.core.analysis.stats.intervals import fisher_exact


def judged(passes, new_graders=(), others=30):
    """Judge a task with 5 attempts a campaign, beside flaky ones. None is a campaign without it."""
    verdicts = np.full((1 + others, len(passes)), 5)
    verdicts[0] = [0 if each is None else 5 for each in passes]
    table = np.array([[each or 0 for each in passes]] + [[3] * len(passes)] * others)
    graders = np.searchsorted(new_graders, np.arange(len(passes)), side="right")
    return judge_tasks(table, verdicts, graders, 0.05)[0]


@pytest.mark.parametrize(
    ("passes", "status", "columns"),
    [
        ([5] * 8, "steady", []),
        ([0] * 8, "never", []),
        ([None] * 3, "never", []),
        ([5, 4, 5, 3, 5, 5, 2, 4], "flaky", []),
        ([5, 5, 5, 5, 0, 1, 0, 0], "broke", [4]),
        ([0, 0, 5, 5], "fixed", [2]),
        ([5] * 19 + [0], "broke", [19]),
        ([5] * 8 + [0, 0, 0] + [5] * 9, "fixed", [8, 11]),
        ([0] * 5 + [5] * 5 + [0] * 5, "broke", [5, 10]),
        ([5, 0], "flaky", []),  # Among 31 tasks that vary, this much is still chance.
    ],
)
def test_statuses(passes, status, columns):
    verdict = judged(passes)
    assert (verdict.status, [change.column for change in verdict.changes]) == (status, columns)


def test_tasks_that_never_vary_do_not_weaken_the_test():
    passes = np.array([[5, 0]] + [[5, 5]] * 99)
    assert judge_tasks(passes, np.full((100, 2), 5), np.zeros(2), 0.05)[0].status == "broke"


def test_an_unclear_campaign_and_a_gap_widen_the_range():
    (unclear,) = judged([5, 5, 5, 4, 5, 3, 0, 1, 0, 0]).changes
    assert unclear.first <= 5 < unclear.last == 6
    (gap,) = judged([5, 5, 5, None, None, 0, 0, 0]).changes
    assert (gap.first, gap.column, gap.last) == (3, 5, 5)


def test_a_new_grader_is_no_change_of_the_task():
    assert judged([5, 5, 5, 5, 0, 0, 0, 0], [4]) == ("never", [], (0, 20))
    assert judged([5, 5, 5, 0, 0, 0, 0, 0], [6]).status == "broke"
    assert judged([5, 5, 5, 0, 0, 0, 5, 5], [6]).status == "steady"
    assert judged([4, 3, 5, 4, 4, 3, 4, 5], [7]).status == "flaky"


def test_false_alarms_are_rare():
    chance = np.random.default_rng(0)
    alarms = 0
    for _ in range(100):
        passes = chance.binomial(5, chance.uniform(0.2, 0.8, (20, 1)), (20, 20))
        alarms += any(
            each.changes for each in judge_tasks(passes, np.full((20, 20), 5), np.zeros(20), 0.05)
        )
    assert alarms <= 5


def test_fishers_test_on_large_tables():
    assert fisher_exact(500, 500, 500, 500) == pytest.approx(0.51784, abs=1e-4)
    assert fisher_exact(0, 3000, 3000, 0) == pytest.approx(1)
    assert fisher_exact(3000, 0, 0, 3000) == 0
