"""`resume`, `rerun` and `compare` say which code ran."""

import shutil
import subprocess
from pathlib import Path

from passgrid.cli.commands.group import passgrid as commands
from passgrid.core.records.events import TrialDetail
from passgrid.core.running.context.messages import PASSED
from passgrid.core.running.engine import rerun

from support import passgrid, report_of, write
from support.recordings import campaign, record


def test_each_command_names_a_changed_grader():
    write("marking.py", "def grade(answer): return False")
    arguments = ["-n", 1, "--grader", "marking:grade", "--", "echo", "hello"]
    passgrid("run", "--record", "a.jsonl", *arguments)
    write("marking.py", "def grade(answer): return True  # Mended.")
    passgrid("run", "--record", "b.jsonl", *arguments)
    change = "file marking.py: changed"
    assert report_of("compare", "a.jsonl", "b.jsonl")["harness_changes"] == [change]
    warnings = report_of("resume", "a.jsonl", "-n", 2)["warnings"]
    assert f"Resumed after 1 trials with changes: {change}." in warnings
    # The first attempt ran before the change, whatever was resumed since.
    assert change in passgrid("rerun", "a.jsonl", "--task", 1).stderr


def test_another_copy_of_the_folder_is_told_that_it_does_not_run():
    write("first/agent.sh", "exit 1")
    passgrid("run", "-n", 1, "--record", "r.jsonl", "--", "sh", "agent.sh", cwd="first")
    shutil.copytree("first", "second")
    first, second = Path("first").resolve(), Path("second").resolve()
    told = passgrid("rerun", "r.jsonl", "--task", 1, cwd=second, code=1).stderr
    assert f"the code in {first}" in told and f"not the copy in {second}" in told
    (warning,) = report_of("resume", "r.jsonl", "-n", 2, cwd=second)["warnings"]
    assert f"the code in {first}" in warning
    assert report_of("resume", "first/r.jsonl", "-n", 2)["warnings"] == []


def test_compare_runs_no_git_in_a_folder_that_a_recording_names(monkeypatch):
    folders = []

    def note_folder(command, cwd, **options):
        folders.append(Path(cwd))
        raise OSError

    monkeypatch.setattr(subprocess, "run", note_folder)
    for letter in "ab":
        fingerprint = {"git commit": letter * 12, "git files": None}
        stream = campaign({"t": "P"}, fingerprint=fingerprint, settings={"folder": "/named"})
        record(stream, f"{letter}.jsonl")
    commands.main(["compare", "a.jsonl", "b.jsonl", "--format", "json"], standalone_mode=False)
    assert folders == [Path()]


def test_rerun_gives_the_verdict_of_a_suites_case():
    write("cases.csv", "task,passed\nlookup,true\n1,false\ngone,true\n")
    passgrid("run", "-n", 1, "--results", "{dir}/o.csv", "--", "cp", "cases.csv", "{dir}/o.csv")
    write("cases.csv", "task,passed\nlookup,true\n1,false\n")
    passgrid("rerun", "latest", "--task", "lookup")
    passgrid("rerun", "latest", "--task", "1", code=1)
    assert "missing" in passgrid("rerun", "latest", "--task", "gone", code=4).stderr
    assert "lookup" in passgrid("rerun", "latest", "--task", "other", code=2).stderr


def test_rerun_prints_the_diff(monkeypatch, capsys):
    detail = TrialDetail("t", 1, "default", diff="--- a/x\n+++ b/x\n+new\n")
    monkeypatch.setattr(rerun, "rerun", lambda *arguments: (PASSED, detail))
    commands.main(["rerun", "support-desk", "--task", "t"], standalone_mode=False)
    assert capsys.readouterr().err == f"{detail.diff}pass\n"
