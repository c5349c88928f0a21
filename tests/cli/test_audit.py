"""Auditing a grader through `audit --next` and `note`, and comparing two gradings."""

import csv
import io
import json
import shlex
from xml.etree import ElementTree

import pytest
from msgspec.structs import replace

from passgrid.core.records import events

from support import outcomes, passgrid, report_of, write, write_tasks
from support.recordings import campaign, record

ROWS = {"a": "PPP", "b": "PFE", "-c": "FFP"}


def label_next(source, judge):
    """Label the next trial as `judge` says, and return it."""
    trial = report_of("audit", source, "--next")
    names = [f"--{key}={trial[key]}" for key in ("task", "attempt", "condition")]
    passgrid("note", source, *names, "--verdict", judge(trial))
    return trial


def strict(trial):
    return "pass" if trial["answer"] == "right" and trial["task"] != "a" else "fail"


def test_a_whole_audit_corrects_the_rate_in_every_format():
    path = record(campaign(ROWS))
    assert "audit" not in report_of("report", path)
    seen = {
        (trial["task"], trial["attempt"]) for trial in (label_next(path, strict) for _ in range(8))
    }
    assert len(seen) == 8 and ("b", 3) not in seen
    assert report_of("audit", path, "--next")["task"] is None
    report = report_of("report", path)
    audit = report["audit"]
    assert [audit[key] for key in ("labelled", "false_pass", "false_fail")] == [8, 3, 0]
    assert audit["agreement"] == 5 / 8 and len(report["reviews"]) == 8
    # The three false passes are overruled too, and must not be taken off twice.
    assert audit["corrected"]["value"] == pytest.approx((0 + 1 / 2 + 1 / 3) / 3)
    for form in ("text", "markdown", "html"):
        assert "corrected, 27.8%" in passgrid("report", path, "--format", form).stdout
    junit = ElementTree.fromstring(passgrid("report", path, "--format", "junit").stdout)
    high = junit.find(".//property[@name='corrected_high']").get("value")
    table = passgrid("report", path, "--format", "csv").stdout
    row = next(csv.DictReader(io.StringIO(table)))
    assert float(high) == float(row["corrected_high"]) == audit["corrected"]["high"]
    assert row["reviewed_as"] == "fail"
    assert outcomes(report_of("report", write("back.csv", table)))["b"] == "PFE"


@pytest.mark.parametrize("form", ["text", "json", "markdown", "html"])
def test_the_next_trial_looks_the_same_whatever_its_verdict(form):
    def telling(event):
        if isinstance(event, events.TrialDetail):
            return replace(event, stdout="FAILED", failed_checks=["x"], kept="k", exit_code=1)
        if isinstance(event, events.TrialFinished):
            return replace(event, score=0.0, usage=events.Usage(99, cost=2))
        return event

    passed = record(campaign({"a": "P"}, answer="42"), "one.jsonl")
    failed = record(map(telling, campaign({"a": "F"}, answer="42")), "two.jsonl")
    passgrid("note", failed, "--task=a", "--attempt=1", "It is wrong")
    shown = [
        passgrid("audit", path, "--next", "--format", form).stdout for path in (passed, failed)
    ]
    assert shown[0] == shown[1] and "42" in shown[0]


def test_labels_outlast_a_resume_a_regrade_and_a_join():
    write_tasks(6)
    run = "--tasks", "tasks.csv", "-n", 2, "--seed", 1, "--record", "r.jsonl"
    passgrid("run", *run, "--", "echo", "ok")
    for _ in range(4):
        label_next("r.jsonl", lambda trial: "pass")
    assert report_of("resume", "r.jsonl", "-n", 6)["audit"]["labelled"] == 4
    label_next("r.jsonl", lambda trial: "pass")
    write_tasks(6, expected="other")
    audit = report_of("regrade", "r.jsonl", "--record", "again.jsonl")["audit"]
    assert (audit["labelled"], audit["false_fail"], audit["corrected"]["value"]) == (5, 5, 1)
    joined = report_of("report", "r.jsonl", record(campaign({"z": "P"})))
    assert [review["label"] for review in joined["reviews"]] == ["pass"] * 5


def test_conditions_take_turns_and_each_has_its_own_correction():
    path = record(campaign({"a": "PPPP"}, conditions=["old", "new"]))
    for _ in range(4):
        label_next(path, lambda trial: "pass" if trial["condition"] == "old" else "fail")
    old, new = (each["audit"] for each in report_of("report", path)["conditions"])
    assert (old["labelled"], old["corrected"]["value"]) == (2, 1)
    assert (new["labelled"], new["corrected"]["value"]) == (2, 0)
    assert report_of("report", f"{path}#new")["audit"] == new


def test_an_import_is_labelled_by_the_command_that_is_printed():
    write("runs.csv", "task,attempt,passed\n-a,1,true\n-a,2,false\n")
    hint = passgrid("audit", "runs.csv", "--next").stderr
    passgrid(*shlex.split(hint.replace("pass|fail", "pass"))[3:])
    assert report_of("report", "reviewed.jsonl")["audit"]["labelled"] == 1


def test_what_cannot_be_audited_is_refused():
    assert "--next" in passgrid("audit", record(campaign(ROWS)), code=2).stderr
    errors = record(campaign({"a": "EE"}))
    assert "has a verdict" in passgrid("audit", errors, "--next", code=2).stderr


def test_two_gradings_give_their_agreement_and_no_winner():
    write_tasks(20)
    agent = "[ $PASSGRID_ATTEMPT = 1 ] && echo ok || echo it is ok"
    passgrid("run", "--tasks", "tasks.csv", "-n", 4, "--record", "a.jsonl", "--", "sh", "-c", agent)
    passgrid("regrade", "a.jsonl", "--grader", "contains", "--record", "b.jsonl")
    passgrid("regrade", "b.jsonl", "--record", "c.jsonl")
    compared = report_of("compare", "a.jsonl", "b.jsonl", "--fail-if-worse", code=3)
    assert (compared["agreement"], compared["gradings"]["only_b_passed"]) == (0.25, 60)
    assert compared["verdict"] == "undecided" and "better" not in json.dumps(compared)
    assert compared["improved"] == []
    assert "25.0% agreement" in passgrid("compare", "a.jsonl", "b.jsonl").stdout
    for name in ("b.jsonl", "c.jsonl"):  # These trials are no longer the same answers.
        passgrid("resume", name, "-n", 5)
    twins = report_of("compare", "b.jsonl", "c.jsonl")
    assert twins["agreement"] == 1 and twins["gradings"]["answers"] < 100
