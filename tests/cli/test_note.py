"""Notes, overruled verdicts, groups, and opening one trial."""

import csv
import gzip
import io
import json
import os
import shlex
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

import pytest

import passgrid as library
from passgrid.core.records.events import Task

from support import events_in, outcomes, passgrid, report_of, start, wait_until, write
from support.recordings import campaign, record

ROWS = {"a": "PFP", "b": "FFE", "-c": "PPP"}


def note(source, task, attempt, *more, **options):
    return passgrid("note", source, f"--task={task}", "--attempt", attempt, *more, **options)


def test_an_overruled_verdict_counts_and_can_be_taken_back():
    path = record(campaign(ROWS))
    before = report_of("report", path)
    assert "now counts as a pass" in note(path, "a", 2, "--verdict", "pass", "key is wrong").stderr
    note(path, "-c", 1, "--verdict", "fail")
    note(path, "b", 3, "--verdict", "pass")
    after = report_of("report", path)
    assert outcomes(after) == {"a": "PPP", "b": "FFP", "-c": "FPP"} and after["overruled"] == 3
    assert after["pass_rate"]["value"] == pytest.approx(2 / 3)
    assert after["pass_rate_as_graded"].items() <= before["pass_rate"].items()
    assert after["seconds"] == before["seconds"]
    shown = report_of("show", path, "--task", "a", "--attempt", 2)
    assert (shown["outcome"], shown["graded"], shown["reason"]) == ("pass", "fail", "got wrong")
    assert shown["notes"] == ["key is wrong"]
    for form in ("text", "markdown", "html"):
        text = passgrid("report", path, "--format", form).stdout
        assert "As graded" in text and "key is wrong" in text and "3 overruled verdicts" in text
    assert "pass_rate_as_graded" in passgrid("report", path, "--format", "junit").stdout
    assert "overruled" in passgrid("explain", path).stdout
    for task, attempt in (("a", 2), ("-c", 1), ("b", 3)):
        note(path, task, attempt, "--verdict", "graded")
    assert report_of("report", path) | {"reviews": []} == before


def test_notes_stay_text_in_every_report():
    path = record(campaign(ROWS))
    note(path, "a", 2, "=cmd|<script>\x1b[2J\nsecond line", "--verdict", "pass")
    table = passgrid("report", path, "--format", "csv").stdout
    row = list(csv.DictReader(io.StringIO(table)))[1]
    assert (row["outcome"], row["overruled_from"]) == ("pass", "fail")
    assert row["notes"] == "'=cmd|<script>\nsecond line"
    assert "<script>" not in passgrid("report", path, "--format", "html").stdout
    assert outcomes(report_of("report", write("back.csv", table)))["a"] == "PPP"


def test_reviews_survive_narrowing_joining_and_a_torn_line():
    path = record(campaign(ROWS, conditions=["old", "new"]))
    assert "--condition" in note(path, "a", 2, "x", code=2).stderr
    path.write_bytes(path.read_bytes() + b'{"type":"resu')
    note(f"{path}#new", "a", 2, "mine", "--verdict", "pass")
    assert report_of("report", f"{path}#old")["overruled"] == 0
    joined = report_of("report", f"{path}#new", f"{path}#old")
    assert outcomes(joined)["a"] == "PPP" and joined["reviews"][0]["notes"] == ["mine"]
    assert not report_of("report", path)["warnings"][0].startswith("The recording has")
    assert "B: The figures use 1" in passgrid("compare", f"{path}#old", f"{path}#new").stdout


@pytest.mark.parametrize("kind", ["import", "gzip"])
def test_a_source_that_cannot_be_written_is_copied_only_on_request(kind):
    source = write("runs.csv", "task,attempt,passed\na,1,true\na,2,false\n")
    if kind == "gzip":
        source = Path("runs.jsonl.gz")
        source.write_bytes(gzip.compress(record(campaign({"a": "PF"})).read_bytes()))
    original = source.read_bytes()
    assert "--record" in note(source, "a", 2, "hm", code=2).stderr
    note(source, "a", 2, "--verdict", "pass", "--record", "copy.jsonl")
    assert "exists" in note(source, "a", 2, "hm", "--record", "copy.jsonl", code=2).stderr
    assert outcomes(report_of("report", "copy.jsonl")) == {"a": "PP"}
    assert source.read_bytes() == original


def test_what_cannot_be_reviewed_is_refused_and_nothing_is_written():
    path = record(campaign({"a": "P-"}, stop=None))
    original = path.read_bytes()
    assert "nothing to add" in note(path, "a", 1, code=2).stderr
    assert "has not run" in note(path, "a", 3, "x", code=2).stderr
    assert "no result" in note(path, "a", 2, "--verdict", "pass", code=2).stderr
    assert "Shorten" in note(path, "a", 1, "x" * 10_001, code=2).stderr
    assert path.read_bytes() == original


def test_notes_at_once_reach_a_live_campaign_and_a_finished_one():
    agent = "[ $PASSGRID_ATTEMPT = 1 ] && exit 1; until [ -e go ]; do sleep 0.05; done"
    with start("run", "-n", 2, "--record", "r.jsonl", "--", "sh", "-c", agent) as run:
        try:
            wait_until(lambda: events_in("r.jsonl", "result"))
            note("r.jsonl", "1", 1, "live", "--verdict", "pass")
            Path("go").touch()
            assert "As graded" in run.communicate(timeout=60)[0]
        finally:
            run.kill()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: note("r.jsonl", "1", 1, f"n{n}", fresh=True), range(4)))
    notes = report_of("show", "r.jsonl", "--task", "1")["notes"]
    assert sorted(notes) == ["live", "n0", "n1", "n2", "n3"]
    assert outcomes(report_of("resume", "r.jsonl", "-n", 3)) == {"1": "PPP"}


def test_a_case_of_a_wrapped_suite_can_be_overruled():
    suite = "printf 'task,passed\\nx,true\\ny,false\\n' > $0"
    run = "--record", "r.jsonl", "--results", "{dir}/o.csv", "--", "sh", "-c", suite, "{dir}/o.csv"
    passgrid("run", "-n", 2, *run)
    note("r.jsonl", "y", 2, "fine", "--verdict", "pass")
    assert outcomes(report_of("resume", "r.jsonl", "-n", 3)) == {"x": "PPP", "y": "FPF"}


def test_by_gives_each_group_the_figures_of_its_own_tasks():
    rows = {f"t{n}": "PPFP" if n < 6 else "FFPF" for n in range(10)}
    tasks = [
        Task(name, fields={"Area": "=up" if n < 6 else "down", "tags": ["all", f"odd{n % 2}"]})
        for n, name in enumerate(rows)
    ]
    path = record(campaign(rows, tasks=tasks))
    groups = report_of("report", path, "--by", "area")["groups"]
    alone = library.load(record(campaign({f"t{n}": "PPFP" for n in range(6)}), "six.jsonl"))
    assert [(group["name"], group["tasks"]) for group in groups] == [("=up", 6), ("down", 4)]
    assert groups[0]["pass_rate"].items() <= alone.to_dict()["pass_rate"].items()
    by_tag = report_of("report", path, "--by", "tags")["groups"]
    assert [group["tasks"] for group in by_tag] == [10, 5, 5]
    for form in ("text", "markdown", "html"):
        assert "25.0%" in passgrid("report", path, "--by", "area", "--format", form).stdout
    table = passgrid("report", path, "--by", "area", "--format", "csv").stdout
    assert list(csv.reader(io.StringIO(table)))[1][:4] == ["'=up", "default", "6", "0.75"]
    junit = ElementTree.fromstring(
        passgrid("report", path, "--by", "area", "--format", "junit").stdout
    )
    assert junit.find(".//property[@name='area.down.pass_rate']").get("value") == "0.25"
    assert "Area" in passgrid("report", path, "--by", "aera", code=2).stderr


@pytest.mark.parametrize("task", ["it's", "-x"])
def test_the_report_prints_a_command_that_opens_its_worst_task(task):
    path = record(campaign({"flaky": "PFP", task: "PFF", "fine": "PPP"}))
    (line,) = [line for line in passgrid("report", path).stdout.split("\n") if line[:5] == "Open:"]
    assert passgrid(*shlex.split(line)[2:]).stdout.startswith(f"{task} #2: fail (wrong answer)\n")
    assert "--task" in passgrid("replay", path, "--attempt", 2, code=2).stderr


@pytest.mark.parametrize(
    ("names", "warns"),
    [(("capy", "mini"), True), (("gpt-4", "gpt-5"), True), (("run1", "run2"), False)],
)
def test_files_that_may_hold_different_agents_are_not_pooled_silently(names, warns):
    files = [os.fspath(write(f"{name}.csv", "task,passed\na,true\nb,false\n")) for name in names]
    warnings = " ".join(report_of("report", *files)["warnings"])
    assert (f"passgrid compare {files[0]} {files[1]}" in warnings) == warns


def test_a_note_keeps_no_secret(monkeypatch):
    monkeypatch.setenv("MY_API_KEY", "q7Zr9Xw2Lp4Vn8Ks")
    path = record(campaign(ROWS))
    note(path, "a", 2, "It used q7Zr9Xw2Lp4Vn8Ks")
    assert events_in(path)[-1]["text"] == "It used [secret:MY_API_KEY]"


def test_a_gate_that_overruling_turned_says_so():
    rows = {"a": "PPPF", "b": "PPPP"}
    path = record(campaign(rows))
    note(path, "a", 4, "--verdict", "pass")
    warnings = report_of("report", path, "--min-task-rate", "100%")["warnings"]
    assert any("change a gate. As graded: Gate FAILED" in text for text in warnings)
    compared = report_of("compare", record(campaign(rows), "before.jsonl"), path)
    assert any("As graded, B against A: +0.0 points" in text for text in compared["warnings"])


def test_the_commands_of_a_report_keep_the_condition_that_was_named():
    write("both.csv", "task,condition,passed\na,old,true\na,new,false\n")
    assert "replay 'both.csv#new' --task a --attempt 1" in passgrid("report", "both.csv#new").stdout


def test_show_and_the_page_say_what_a_benchmark_expected():
    task = {"actions": [{"name": "refund", "kwargs": {"amount": 20}}]}
    info = {"task": task, "reward_info": {"info": {"outputs": {"4": False, "7": True}}}}
    trial = {
        "task_id": 0,
        "trial": 0,
        "reward": 0,
        "info": info,
        "traj": [{"role": "user", "content": "Hi"}],
    }
    write("tau.json", json.dumps([trial]))
    shown = passgrid("show", "tau.json", "--task", 0, "--attempt", 1).stdout
    assert "its replies lack '4'\n" in shown
    for text in (shown, passgrid("report", "tau.json", "--format", "html").stdout):
        assert "refund(amount=20)" in text and "✗ refund was" in text
