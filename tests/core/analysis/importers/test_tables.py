"""Which columns of a table are read, by `report` and by the monitor."""

import json
from collections import Counter

import pytest

import passgrid
from passgrid import PassgridError
from passgrid.core.analysis.importers.discovery import Importer
from passgrid.core.input.settings.schema import ImportOptions
from passgrid.core.running.monitor.table import TableSource

from support import outcomes, write


def load(content, **choices):
    return passgrid.load(write("table.csv", content), **choices).to_dict()


def monitored(content, **choices):
    notes = []
    source = TableSource(write("table.csv", content), False, ImportOptions(**choices), notes.append)
    runs = []
    try:
        while not source.ended:
            runs += source.read() or []
    finally:
        source.close()
    return "".join(run.outcome[0].upper() for run in runs), " ".join(notes)


def table(header, *rows):
    return f"task,{header}\n" + "".join(f"t{n},{row}\n" for n, row in enumerate(rows))


def lines(*rows):
    return "".join(json.dumps({"task": f"t{n}", **row}) + "\n" for n, row in enumerate(rows))


@pytest.mark.parametrize(
    ("content", "letters", "left_out"),
    [
        (table("status,reward", "ok,1", "ok,0", "ok,"), "PFE", "status"),
        (table("status,Exact Match", "succeeded,0", "succeeded,1"), "FP", "status"),
        (table("status,judgeScore", "success,0.5", "success,1"), "FP", "status"),
        (table("status,accuracy", "completed,1", "completed,0"), "PF", None),
        (table("status,score", "timeout,1", "passed,1", "failed,0"), "PPF", "status"),
        (table("success,reward", "true,0", "true,1", "false,0"), "FPF", "success"),
        (table("result,score", "yes,0", "no,1", "no,1"), "FPP", "result"),
        (table("result,score", "42,1", "7,0"), "PF", "result"),
        (lines({"ok": True, "scores": {"match": 0}}, {"ok": True}), "FE", "ok"),
        # A real verdict keeps its place.
        (table("passed,score", "yes,0", "no,0"), "PF", "score"),
        (table("outcome,score", "pass,0.8", "fail,0.3"), "PF", "score"),
        (table("success,reward", "true,0", "false,12"), "PF", "reward"),
        (table("status,f1", "passed,0.9", "failed,0.2"), "PF", "f1"),
        (table("status,accuracy", "success,1", "error,0"), "PE", None),
        (table("status,toxicity_score", "success,0", "failed,0"), "PF", None),
        # Runs, and their summaries.
        (table("try 1,try 2,passed", "0,1,1"), "FP", "passed"),
        (table("run1_correct,run1_cost,run2_correct,score", "1,0,0,0.5"), "PF", "score"),
        (table("1st,2nd,success", "no,yes,yes"), "FP", "success"),
        (table("monday,tuesday,any_passed", "1,0,1"), "PF", "any_passed"),
        (table("scores", '"[1, 1, 0]"'), "PPF", None),
        (lines({"id": "x", "rewards": [1, 1, 0], "score": 0.67}), "PPF", None),
        # Rows that are short, or of another shape.
        ("task,passed,cost\nt0,1,2\nt1\nt2,0\n", "PEF", None),
        (lines({"passed": True}, {"error": "503"}, {"correct": False}), "PEF", None),
        (table("passed", "1", "0") + "Mean,0.5\n", "PF", None),
    ],
)
def test_report_and_monitor_read_the_same_verdicts(content, letters, left_out):
    report = load(content)
    in_monitor, notes = monitored(content)
    assert "".join(outcomes(report).values()) == in_monitor == letters
    for said in (" ".join(report["warnings"]), notes):
        assert f"not from '{left_out}'" in said if left_out else "not from" not in said


@pytest.mark.parametrize(
    "content",
    [
        table("passed,resolved", "1,1", "1,0"),
        table("status,score_a,score_b", "ok,1,0"),
        table("outcome,score", "success,0", "failure,1"),
    ],
)
def test_report_and_monitor_refuse_the_same_tables(content):
    for read in (load, monitored):
        with pytest.raises(PassgridError, match=r"several columns.*--outcome-column"):
            read(content)


def test_the_monitor_turns_to_the_score_when_a_later_row_shows_the_status_up():
    path = write("runs.csv", "task,outcome,score\na,success,1\n")
    notes = []
    source = TableSource(path, True, ImportOptions(), notes.append)
    runs = source.read()
    with path.open("a") as file:
        file.write("a,success,0\n")
    runs += source.read() + source.close()
    assert [run.outcome for run in runs] == ["pass", "fail"]
    assert "from 'score', not from 'outcome'" in notes[0]


@pytest.mark.parametrize(
    ("columns", "first", "second", "seconds", "cost"),
    [
        ("duration;cost", "0,5;0,5", "1,250;1,250", 1.25, 1.25),
        ("duration;cost", "0,5;0.5", "1.250;1,250", 1250, 1250),
        ("start;end;cost", ";;", "2026-01-01T10:00:00;2026-01-01T10:01:00;$1,250", 60, 1250),
    ],
)
def test_report_and_monitor_read_the_same_numbers(columns, first, second, seconds, cost):
    path = write("runs.csv", f"task;passed;{columns}\na;1;{first}\n")
    source = TableSource(path, True, ImportOptions(), pytest.fail)
    source.read()
    with path.open("a") as file:
        file.write(f"b;1;{second}\n")
    (run,) = source.read() + source.close()
    assert (run.duration, run.usage.cost) == (seconds, cost)
    importer = Importer(ImportOptions())
    (batch,), _ = importer.read(path)
    importer.close()
    assert (batch.cases[1].duration, batch.cases[1].usage.cost) == (seconds, cost)


def test_an_ambiguous_cost_stops_a_report_and_is_noted_by_the_monitor():
    content = table("passed,cost", '1,"1,250"')
    with pytest.raises(PassgridError, match="line 2: the comma in '1,250'"):
        load(content)
    letters, notes = monitored(content)
    assert letters == "P" and "ambiguous comma" in notes


def test_a_title_that_is_a_plural_of_result_is_no_header():
    assert monitored("Results\n" + table("passed", "1", "0")) == ("PF", "")


def test_the_monitor_guesses_no_verdicts_for_runs_with_steps():
    assert monitored(lines({"cached": True, "streamed": False, "tools": ["a"]})) == ("S", "")


def test_a_status_that_never_fails_is_doubted():
    assert "may only say" in load(table("status,judge", "success,0"))["warnings"][0]


@pytest.mark.parametrize("summary", ["any_passed", "pass@2", "Flaky?", "bestOf2"])
def test_a_summary_beside_runs_without_numbers_is_left_out(summary):
    report = load(table(f"monday,tuesday,{summary}", "1,0,1"))
    assert outcomes(report) == {"t0": "PF"}
    assert f"not from '{summary}'" in report["warnings"][0]


def test_the_runs_of_a_wide_table_can_be_named():
    content = table("left,right,solved", "1,0,1")
    assert outcomes(load(content, outcome_column="left, right")) == {"t0": "PF"}
    assert monitored(content, outcome_column="left,right")[0] == "PF"


@pytest.mark.parametrize(
    "content",
    [
        table("shard,guess", "0,Yes", "0,No"),
        table("expected,answer", "yes,yes", "no,yes"),
        "run,login,search\n1,pass,fail\n2,pass,pass\n",
    ],
)
def test_columns_that_only_look_like_runs_are_refused(content):
    with pytest.raises(PassgridError, match=r"--(outcome|task)-column"):
        load(content)


def test_a_task_that_is_called_sum_is_no_total():
    assert outcomes(load("task,passed\nsum,1\nadd,1\nsum,0\n")) == {"add": "P", "sum": "PF"}
    assert Counter(monitored("task,score\nsum,1\nsum,0.5\n")[0]) == {"P": 1, "F": 1}
