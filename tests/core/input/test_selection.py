"""The filter language, and the options that choose tasks by it."""

import json

import numpy as np
import pytest

from passgrid.core.base.errors import PassgridError
from passgrid.core.input.selection import Selection
from passgrid.core.input.settings.schema import Settings
from passgrid.core.input.task_filter import Results, TaskFilter
from passgrid.core.records.events import Task

from support import outcomes, passgrid, report_of, write

TASKS = [
    Task("t1", "Where is my parcel?", fields={"kind": "late", "tags": ["smoke"]}),
    Task("t10", "Money back", fields={"kind": "Refund", "tags": ["slow"]}),
    Task("refund", "More money", fields={"kind": "refund", "tags": ["slow", "smoke"]}),
    Task("a.py::test[kind:x y]", "About a refund", fields={"kind": "no-refund"}),
]
PYTEST_ID = TASKS[3].id


@pytest.mark.parametrize(
    ("options", "ids"),
    [
        ({"only": ["t1"]}, ["t1"]),
        ({"only": ["t1*"]}, ["t1", "t10"]),
        ({"only": ["und"]}, ["refund"]),
        ({"only": ["!t1"]}, ["t10", "refund", PYTEST_ID]),
        ({"only": ["kind:refund"]}, ["t10", "refund"]),
        ({"only": ["kind:ref"]}, ["t10", "refund", PYTEST_ID]),
        ({"only": ["!kind:refund"]}, ["t1", PYTEST_ID]),
        ({"only": ["tag:slow !t1*"]}, ["refund"]),
        ({"only": ["parcel", "tag:slow tag:smoke"]}, ["t1", "refund"]),
        ({"only": [PYTEST_ID]}, [PYTEST_ID]),
        ({"only": ["kind:x"]}, [PYTEST_ID]),
        ({"only": ["a.py::*"]}, [PYTEST_ID]),
        ({"only": ["kind:refund"], "exclude": ["t10", "t1"]}, ["refund"]),
        ({"quarantine": ["tag:slow"], "exclude": ["is:quarantined"]}, ["t1", PYTEST_ID]),
        ({"exclude": ["t1"], "limit": 2}, ["t10", "refund"]),
    ],
)
def test_patterns_choose_tasks(options, ids):
    assert [task.id for task in Selection(TASKS, Settings(**options)).of(TASKS)] == ids


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"only": ["knd:refund"]}, "--only 'knd:refund' matches no task"),
        ({"only": ["is:flaky"]}, "--only 'is:flaky' needs results"),
        ({"exclude": ["tag:slow !mode:loop"]}, "needs results"),
        ({"exclude": ["*"]}, "leave no task"),
    ],
)
def test_a_pattern_that_cannot_work_is_refused(options, cause):
    with pytest.raises(PassgridError, match=cause):
        Selection(TASKS, Settings(**options)).of(TASKS)


def test_a_screen_brings_its_own_states_and_ignores_a_half_typed_one():
    results = Results({"broke": lambda: np.array([False, True, True, False])})
    task_filter = TaskFilter(TASKS)
    assert task_filter.matching("is:br tag:smoke", results).tolist() == [False, False, True, False]
    assert task_filter.matching("!is:x is: ! mode:loop", results).all()


def write_suite():
    rows = [{"id": name, "input": name, "expected": "ok"} for name in ("good", "bad", "flips")]
    write("tasks.json", json.dumps(rows))
    write("agent.sh", 'case "$1$2" in good*|flips1) echo ok;; bad*) exit 3;; *) echo no;; esac')
    return "--tasks", "tasks.json", "-n", 2, "--", "sh", "agent.sh", "{id}", "{attempt}"


def test_resume_filters_by_the_results():
    report_of("run", *write_suite())
    assert outcomes(report_of("resume", "--only", "is:flaky", "-n", 3))["flips"] == "PFF"
    after = outcomes(report_of("resume", "--only", "mode:exit", "-n", 4))
    assert after == {"good": "PP", "bad": "FFFF", "flips": "PFF"}
    assert "is:failing" in passgrid("resume", "--only", "is:odd", code=2).stderr


def test_excluded_tasks_are_missed_by_neither_a_baseline_nor_a_resume():
    run = write_suite()
    report_of("run", "--record", "all.jsonl", *run)
    report = report_of("run", "--exclude", "bad", "--baseline", "all.jsonl", *run)
    assert list(outcomes(report)) == ["good", "flips"] and report["subset_of"] == 3
    assert report["comparisons"][0]["unmatched"] == []
    assert outcomes(report_of("resume")) == outcomes(report)


def test_a_pattern_that_matches_nothing_is_an_error_in_a_flag_and_a_warning_in_a_file():
    run = write_suite()
    assert "'gone' matches no task" in passgrid("run", "--exclude", "gone", *run, code=2).stderr
    write("c.toml", 'exclude = ["gone"]')
    assert "'gone' matches no task" in report_of("run", "c.toml", "--dry-run", *run)["warnings"][0]
