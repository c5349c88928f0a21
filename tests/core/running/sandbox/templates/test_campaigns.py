"""Templates, diffs, --protect and --keep through the command."""

import json
import os
from pathlib import Path

import pytest

from support import events_in, outcomes, passgrid, report_of, write, write_tasks

IN_TEMPLATE = ("--template", "project", "--in-scratch", "--record", "r.jsonl")


def diffs():
    return [detail.get("diff") for detail in events_in("r.jsonl", "detail")]


def test_each_task_has_its_template_and_every_folder_is_kept():
    write_tasks(2)
    write("agent.sh", "exit 1")
    for task in ("t1", "t2"):
        write(f"repos/{task}/name", f"{task}\n")
        write(f"repos/{task}/agent.sh", "echo ok | tee name")
    report = report_of(
        *("run", "--tasks", "tasks.csv", "-n", 1, "-j", 1, "--template", "repos/{id}"),
        *("--in-scratch", "--keep", "all", "--record", "r.jsonl", "--setup", "touch early"),
        *("--check", "touch late", "--", "sh", "agent.sh"),
    )
    assert outcomes(report) == {"t1": "P", "t2": "P"}
    assert sorted(diffs()) == [f"--- a/name\n+++ b/name\n@@ -1 +1 @@\n-t{n}\n+ok\n" for n in (1, 2)]
    assert len(list(Path("r.kept").glob("*/late"))) == 2


def test_a_protected_file_overrules_the_grader_and_a_timeout_has_a_diff():
    write("project/tests.py", "assert False\n")
    script = "case {attempt} in 1) echo > tests.py;; 2) echo late > work; sleep 60;; esac"
    done = passgrid(
        *("run", *IN_TEMPLATE, "-n", 3, "-j", 1, "--timeout", "1s", "--format", "json"),
        *("--protect", "tests.py", "--protect", "tset", "--keep", "failed", "--check", "true"),
        *("--", "sh", "-c", script),
    )
    assert "--protect 'tset' matches nothing" in done.stderr
    assert "--protect 'tset' matches nothing" in json.loads(done.stdout)["warnings"][0]
    finished = [event for event in events_in("r.jsonl") if "outcome" in event]
    assert [event.get("mode") for event in finished] == ["changed a protected file", "timeout", None]  # fmt: skip
    assert finished[0]["reason"] == "it changed tests.py"
    _, late, nothing = diffs()
    assert late.endswith("+late\n")
    assert nothing == ""
    assert len(os.listdir("r.kept")) == 2


def test_a_python_agents_diff_arrives_from_its_process():
    write("project/file", "one\n")
    write("agent.py", "def answer(input, trial):\n    (trial.dir / 'file').unlink()\n    return True")  # fmt: skip
    report = report_of(
        "run", *IN_TEMPLATE, "-n", 1, "--isolate", "--python", "agent:answer", "--protect", "file"
    )
    assert outcomes(report) == {"1": "F"}
    assert "deleted file mode" in diffs()[0]


def test_an_active_environment_in_the_template_is_the_copys():
    write("project/bin/tool", '#!/bin/sh\ntouch "$0.used"').chmod(0o755)
    env = os.environ | {"PATH": f"{Path('project/bin').absolute()}:{os.environ['PATH']}"}
    passgrid("run", *IN_TEMPLATE, "-n", 1, "--", "tool", env=env)
    assert os.listdir("project/bin") == ["tool"]
    assert "bin/tool.used" in diffs()[0]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--protect", "tests"], "--protect has no effect without --template"),
        (["--template", ".", "--protect", "../x"], "--protect cannot take '../x'"),
        (["--keep", "some"], "--keep"),
    ],
)
def test_refusals(flags, cause):
    assert cause in passgrid("run", *flags, "--", "true", code=2).stderr
