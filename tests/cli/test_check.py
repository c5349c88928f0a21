"""`passgrid check`, through the real command."""

import json
import os
import signal
from pathlib import Path

import pytest

from passgrid.core.analysis.recording import library

from support import any_alive, lines_of, passgrid, report_of, start, wait_until, write
from support.sandboxes import options_for
from support.servers import Scripted, chat

REFUND = [{"tool": "refund", "arguments": {"amount": 20}}]


def write_tasks(**tasks):
    rows = [{"id": name, "input": "Do it."} | fields for name, fields in tasks.items()]
    write("tasks.jsonl", "\n".join(map(json.dumps, rows)))


def checked(*options, code=0):
    report = report_of("check", "--tasks", "tasks.jsonl", *options, code=code)
    return {task["id"]: task for task in report["tasks"]}


def statuses(*options, code=0):
    return {name: task["status"] for name, task in checked(*options, code=code).items()}


@pytest.mark.parametrize(
    ("grader", "expected"),
    [
        ("exact", ["grey", "gray"]),
        ("final", "So 6 times 7.\n#### 42"),
        ("contains", "1,250"),
        ("number", [3, 4.5]),
        ("json", ["a", "b"]),
        ("regex", "(?:x)|Paris"),
    ],
)
def test_the_expected_answer_passes_each_built_in_grader(grader, expected):
    write_tasks(a={"expected": expected})
    task = checked("--grader", grader)["a"]
    assert (task["status"], task["problem"], task["unchecked"]) == ("sound", None, [])
    assert (task["doing_nothing"], task["reference"]) == (["fail"] * 2, ["pass"] * 2)


def test_patterns_that_accept_anything_are_broken_or_are_no_answer():
    write_tasks(lax={"expected": r"\d*"}, broken={"expected": "("}, fine={"expected": r"^\d+$"})
    tasks = checked("--grader", "regex", code=1)
    assert tasks["lax"]["problem"] == "Doing nothing passes."
    assert "cannot read" in tasks["broken"]["problem"]
    assert (tasks["fine"]["status"], tasks["fine"]["problem"]) == ("partial", None)
    assert "pattern" in tasks["fine"]["unchecked"][0]
    with_a_reference = statuses("--grader", "regex", "--only", "fine", "--reference", "echo 7")
    assert with_a_reference == {"fine": "sound"}


def test_choices_checks_and_a_task_that_nothing_grades():
    write_tasks(choice={"choices": ["Mars", "Venus"], "expected": 1})
    assert statuses() == statuses("--reference", "grep -o B") == {"choice": "sound"}
    mentions = [{"grader": "contains", "expected": "Lyon"}]
    write_tasks(
        parts={"checks": [*mentions, {"grader": "number", "expected": 5}]},
        impossible={"expected": "Paris", "checks": mentions},
        ungraded={},
    )
    assert statuses(code=1) == {"parts": "sound", "impossible": "unsound", "ungraded": "unsound"}


def test_the_reference_makes_the_expected_calls_and_some_tasks_ask_for_none():
    write_tasks(
        calls={"expected_calls": REFUND},
        both={"expected_calls": REFUND, "expected": "Done."},
        forbids={"forbidden_calls": ["delete_*"]},
        none={"expected_calls": []},
        clash={"expected_calls": REFUND, "forbidden_calls": ["ref*"]},
    )
    tasks = checked(code=1)
    assert "which it must not" in tasks.pop("clash")["problem"]
    assert {task["status"] for task in tasks.values()} == {"sound"}
    exempt = [name for name, task in tasks.items() if task["only_forbids_calls"]]
    assert exempt == ["forbids", "none"]


def test_explain_excuses_the_same_tasks():
    step = """echo '{"tool": "look"}' > $PASSGRID_STEPS"""
    write_tasks(
        forbids={"forbidden_calls": ["delete"]},
        lax={"checks": [{"expected": "x?", "grader": "regex"}]},
    )
    passgrid("run", "--tasks", "tasks.jsonl", "-n", 1, "--", "sh", "-c", step)
    validity = report_of("explain", "latest", "--probe-empty")["measures"]["validity"]
    assert validity["empty_passes"] == ["lax"]


def test_a_python_grader_that_is_lax_strict_unsteady_or_gives_no_verdict():
    write(
        "grading.py",
        """
        import itertools, os, passgrid
        turns = itertools.cycle([True, False])
        def grade(answer, expected):
            if expected == "down":
                raise passgrid.NoVerdict("the database is down")
            if expected == "moody" and answer:
                return next(turns)
            if expected == "crashes":
                return answer[0] == "c" and os.path.exists("set-up")
            return expected == "lax"
        """,
    )
    write_tasks(
        **{name: {"expected": name} for name in ("lax", "strict", "moody", "down", "crashes")}
    )
    options = "--grader", "grading:grade", "--retries", 0, "--setup", "touch set-up"
    tasks = checked(*options, code=1)
    assert tasks["lax"]["problem"] == "Doing nothing passes."
    assert tasks["strict"]["problem"].startswith("The reference fails: the grader rejected")
    assert "unsteady" in tasks["moody"]["problem"]
    assert tasks["crashes"]["status"] == "sound"
    down = checked(*options, "--only", "down", code=4)["down"]
    assert down["status"] == "error" and "the database is down" in down["problem"]


@pytest.mark.parametrize("sandbox", ["folder", "bubblewrap"])
def test_a_reference_works_in_the_sandbox_and_cannot_rewrite_the_tests(sandbox):
    for name in ("mended", "cheats", "done"):
        write(f"repos/{name}/tests/run.sh", "test -s out")
    write("repos/done/out", "already")
    write_tasks(
        mended={"file": "out", "input": "$(touch injected)"},
        cheats={"file": "tests/run.sh", "input": "true"},
        done={"file": "out"},
    )
    options = "--template", "repos/{id}", "--check", "sh tests/run.sh", *options_for(sandbox)
    assert statuses(*options, code=1) == {
        "mended": "partial",
        "cheats": "partial",
        "done": "unsound",
    }
    reference = "echo {input} > {file} && test ! -e injected"
    tasks = checked(*options, "--reference", reference, code=1)
    assert tasks["mended"]["status"] == "sound"
    assert "--restore undid" in tasks["cheats"]["problem"]
    assert tasks["done"]["problem"] == "Doing nothing passes."
    assert not Path("repos/mended/out").exists()


def test_a_script_for_each_task_is_found_but_never_stands_in_for_the_agents_work():
    write("repo/readme", "")
    write_tasks(a={}, b={})
    write("solutions/a.sh", "touch a")
    write("solutions/b.sh", "true")
    options = "--template", "repo", "--check", "test -e {id}"
    found = statuses(*options, "--reference", "sh solutions/{id}.sh", code=1)
    assert found == {"a": "sound", "b": "unsound"}
    run = "run", "--tasks", "tasks.jsonl", "-n", 1, *options[:2]
    assert (
        report_of(*run, *options[2:], "--", "sh", "solutions/{id}.sh")["pass_rate"]["value"] == 0.5
    )
    idle = report_of(*run, "--check", "sh solutions/{id}.sh", "--", "true")
    assert idle["trials"]["passed"] == 0


def test_an_expected_answer_proves_nothing_against_a_grader_that_may_want_files_or_steps():
    write_tasks(a={"expected": "4"})
    write("grading.py", "def files(trial): return False\ndef steps(steps): return False")
    assert statuses("--check", "grep 5", code=1) == {"a": "unsound"}
    assert statuses("--check", "grep 4 {dir}/out") == {"a": "partial"}
    assert statuses("--grader", "grading:files") == {"a": "partial"}
    assert statuses("--grader", "grading:steps") == {"a": "partial"}


def test_a_failed_set_up_is_an_error_and_a_missing_check_is_named():
    write_tasks(a={})
    assert statuses("--check", "false", "--setup", "false", code=4) == {"a": "error"}
    assert "not seen to work" in checked("--check", "no-such-program")["a"]["unchecked"][1]


def test_a_campaign_files_agent_never_runs_and_nothing_is_recorded():
    write_tasks(a={"expected": "4"})
    write(
        "passgrid.toml",
        """
        tasks = "tasks.jsonl"
        command = "touch ran"
        reference = "echo $SUM"
        env = { SUM = "4" }
        record = "r.jsonl"
        on_end = "touch ran"
        format = "junit"
        reflect = true
        variance = true
        """,
    )
    assert passgrid("check").stdout.startswith("1 task: 1 sound\n")
    assert checked("--reference", "exit 3", "--", "touch", "ran", code=1)["a"]["problem"]
    assert statuses("--reference", "touch ran", "--dry-run") == {"a": "partial"}
    assert not (Path("ran").exists() or Path("r.jsonl").exists() or list(library.own()))


def test_the_judge_is_the_only_model_asked_and_its_cost_is_stated_and_capped():
    def rule(handler):
        material = json.loads(handler.body["messages"][-1]["content"])
        reply = chat("pass" if material["answer"] else "fail")
        return reply | {"usage": {"prompt_tokens": 900, "completion_tokens": 100, "cost": 0.5}}

    server = Scripted(rule)
    write_tasks(a={"expected": "4"}, b={"rubric": "It is kind."})
    write("passgrid.toml", "prices.judge = {input = 500, output = 500}\njudge.model = 'judge'")
    options = "passgrid.toml", "--tasks", "tasks.jsonl", "--model", "dear", "--base-url", server.url
    report = report_of("check", *options)
    assert [task["status"] for task in report["tasks"]] == ["sound", "partial"]
    assert (report["judge_cost"], report["judge_tokens"]) == (3, 6000)
    assert [request.body["model"] for request in server.requests] == ["judge"] * 6
    text = passgrid("check", *options, "--max-cost", 2.2, "-j", 1, code=4).stdout
    assert "The judge cost $2.00, for 4,000 tokens." in text and "1 not checked, 1 sound" in text
    server.close()


@pytest.mark.parametrize("format_name", ["text", "json", "markdown", "html"])
def test_every_format_keeps_outside_text_as_text_and_masks_secrets(format_name):
    write_tasks(**{"<i>\x1b[2J": {"expected": "4"}})
    options = "--tasks", "tasks.jsonl", "--check", "echo $MY_API_KEY; false"
    env = os.environ | {"MY_API_KEY": "a-long-secret-value"}
    text = passgrid("check", *options, "--format", format_name, env=env, code=1).stdout
    assert "The reference fails" in text and "a-long-secret" not in text and "\x1b" not in text
    assert format_name != "html" or "&lt;i&gt;" in text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ((), "nothing grades the tasks"),
        (("--results", "out.xml"), "its own tasks and verdicts"),
        (("--check", "true", "--reference", " "), "--reference is empty"),
        (("--tasks", "tasks.jsonl", "-o", "tasks.jsonl"), "one of the sources"),
    ],
)
def test_bad_input(options, message):
    write_tasks(a={"expected": "4"})
    assert message in passgrid("check", *options, code=2).stderr


def test_ctrl_c_ends_the_reference_and_reports_what_is_known():
    reference = "echo $$ > pid; exec sleep 600"
    process = start("check", "--check", "false", "--reference", reference, "--format", "json")
    pids = wait_until(lambda: lines_of("pid"))
    process.send_signal(signal.SIGINT)
    (task,) = json.loads(process.communicate()[0])["tasks"]
    assert (process.returncode, task["status"], task["reference"]) == (130, "error", [])
    assert not any_alive(pids)
