"""A figure is about one set-up, and a gate covers everything that was run."""

import itertools
import json
import os
import subprocess
from pathlib import Path

import pytest

import passgrid as library
from passgrid.core.input.identity import partners
from passgrid.core.records.events import Task

from support import (
    events_in,
    lines_of,
    outcomes,
    passgrid,
    report_of,
    start,
    wait_until,
    write,
    write_tasks,
)
from support.servers import chat

TASKS = "--tasks", "tasks.csv"
GATED = *TASKS, "--baseline", "base.jsonl", "--fail-if-worse"


def paired(before, after):
    tasks = [[Task(*row) for row in rows] for rows in (before, after)]
    return {name: task.id for name, task in partners(*tasks).items()}


def test_tasks_pair_by_id_and_content_and_numbered_ones_by_content():
    before = [("a", "x", "1"), ("b", "y", "2"), ("c", "z", "3")]
    assert paired(before, [("a", "x", 1), ("b", "y?", "2"), ("c", "z", "4")]) == {"a": "a"}
    assert paired([("a", "x", "1")], [("renamed", "x", "1")]) == {}
    rows = [("1", "x", "1"), ("2", "x", "1"), ("3", "y", "2")]
    moved = [("1", "new", "0"), ("2", "x", "1"), ("3", "x", "1"), ("4", "y", "2")]
    assert paired(rows, moved) == {"1": "3", "2": "2", "3": "4"}


def test_reordered_rows_without_ids_break_no_task():
    rows = [f"{word} {n},ok\n" for n in range(4) for word in ("ok", "no")]
    write("tasks.csv", "input,expected\n" + "".join(rows))
    passgrid("run", *TASKS, "--record", "base.jsonl", "--", "cut", "-c1-2")
    write("tasks.csv", "input,expected\n" + "".join(reversed(rows)))
    [comparison] = report_of("run", *GATED, "--", "cut", "-c1-2")["comparisons"]
    assert (comparison["regressed"], comparison["difference"]["value"]) == ([], 0)


def test_no_gate_compares_the_verdicts_of_two_graders():
    write_tasks(3)
    agent = "--", "echo", "ok then"
    passgrid("run", *TASKS, "--grader", "contains", "--record", "base.jsonl", *agent)
    assert "graded differently" in passgrid("run", *GATED, *agent, code=2).stderr
    passgrid("run", *TASKS, "--record", "strict.jsonl", *agent)
    passgrid("compare", "base.jsonl", "strict.jsonl", "--fail-if-worse", code=3)


def test_a_comparison_of_tasks_that_were_all_edited_is_undecided():
    for expected in ("ok", "other"):
        write_tasks(3, expected)
        passgrid("run", *TASKS, "--record", f"{expected}.jsonl", "--", "echo", "ok")
    for form in ("text", "markdown", "json"):
        options = "--fail-if-worse", "--format", form
        assert "edited" in passgrid("compare", "ok.jsonl", "other.jsonl", *options, code=3).stdout


def test_a_task_that_now_gives_only_errors_is_named_and_nothing_is_green():
    write_tasks(15)
    passgrid("run", *TASKS, "-n", 3, "--record", "base.jsonl", "--", "echo", "ok")
    script = "test $PASSGRID_TASK = t9 && exit 125; echo ok"
    report = report_of("run", *GATED, "-n", 3, "--retries", 0, "--", "sh", "-c", script, code=3)
    assert report["gates"][0]["tasks"] == ["t9"]


@pytest.mark.parametrize("gate", [("--min-rate", "50%"), ("--min-task-rate", "50%")])
def test_a_gate_holds_for_every_condition_and_each_gets_its_variables(gate):
    write_tasks(5)
    write("agent.py", "import os\nWORD = os.environ['WORD']\nanswer = lambda input, trial: WORD")
    write(
        "passgrid.toml",
        """
        tasks = "tasks.csv"
        agent.python = "agent:answer"
        conditions.old.agent.env.WORD = "ok"
        conditions.new.agent.env.WORD = "no"
        """,
    )
    report = report_of("run", *gate, code=1)
    assert [each["pass_rate"]["value"] for each in report["conditions"]] == [1, 0]
    assert "new" in report["gates"][0]["reason"]


def test_commits_are_conditions_and_one_seed_counts_once():
    write_tasks(3)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    subprocess.run([*git, "init", "-q"], check=True)
    for word in ("ok", "no"):
        write("word", word)
        subprocess.run([*git, "add", "word"], check=True)
        subprocess.run([*git, "commit", "-qm", word], check=True)
        for copy in (1, 2):
            options = "-n", 2, "--seed", 5, "--record", f"{word}{copy}.jsonl"
            passgrid("run", *TASKS, *options, "--", "sh", "-c", "cat wor?")
    joined = report_of("report", "ok1.jsonl", "no1.jsonl")
    assert [each["pass_rate"]["value"] for each in joined["conditions"]] == [1, 0]
    assert report_of("report", "ok1.jsonl", "ok2.jsonl")["trials"]["counted"] == 6


def test_regrade_takes_todays_answers_and_its_copy_replaces_the_original():
    write_tasks(2, expected="typo")
    passgrid("run", *TASKS, "-n", 2, "--record", "runs/a.jsonl", "--", "echo", "ok")
    write_tasks(2)
    regraded = report_of("regrade", "runs/a.jsonl", "--record", "runs/b.jsonl")
    assert outcomes(regraded) == outcomes(report_of("report", "runs")) == {"t1": "PP", "t2": "PP"}


def test_regrade_gives_each_condition_its_own_prompt():
    write_tasks(1)
    write("marks.py", "def grade(answer, input):\n    return answer == input")
    write(
        "passgrid.toml",
        """
        tasks = "tasks.csv"
        agent.command = ["cat"]
        conditions.terse.agent.prompt = "Briefly: {input}"
        conditions.long.agent.prompt = "At length: {input}"
        """,
    )
    passgrid("run", "-n", 1)
    report = report_of("regrade", "latest", "--grader", "marks:grade")
    assert [each["pass_rate"]["value"] for each in report["conditions"]] == [1, 1]


def test_code_that_changes_during_a_campaign_is_named():
    write("agent.sh", "test $PASSGRID_ATTEMPT = 2 && echo '# edited' >> agent.sh; exit 0\n")
    warnings = report_of("run", "-n", 3, "-j", 1, "--", "sh", "agent.sh")["warnings"]
    assert any("The code changed at" in each and "agent.sh" in each for each in warnings)


@pytest.mark.parametrize(
    "more",
    ["", "import threading; threading.Thread(target=threading.Event().wait, daemon=True).start()"],
)
def test_each_isolated_trial_starts_from_the_module_as_it_was_imported(more):
    write(
        "agent.py", f"seen = []\n{more}\ndef answer(x):\n    seen.append(x)\n    return len(seen)"
    )
    write_tasks(1, expected=1)
    report = report_of("run", *TASKS, "--python", "agent:answer", "--isolate", "-n", 3, "-j", 1)
    assert outcomes(report) == {"t1": "PPP"}


def test_isolated_trials_do_not_draw_the_same_numbers():
    write(
        "agent.py",
        """
        import random
        own = random.Random()
        def answer(input):
            print(own.random(), random.random(), sep="\\n", file=open("drawn", "a"), flush=True)
            return True
        """,
    )
    passgrid("run", "--python", "agent:answer", "--isolate", "-n", 3, "-j", 1)
    assert len(set(lines_of("drawn"))) == 6


def test_tools_in_a_module_keep_no_state_between_trials(serve):
    write("shop.py", "paid = []\ndef pay() -> int:\n    paid.append(1)\n    return len(paid)")

    def model(handler):
        last = handler.body["messages"][-1]
        return chat(last["content"]) if last["role"] == "tool" else chat(None, ("pay", {}))

    agent = {"model": "m", "base_url": serve(model).url, "tools": "shop"}
    assert outcomes(library.run(agent, [("go", 1)], 3, jobs=1).to_dict()) == {"1": "PPP"}


def test_a_reply_from_a_cache_is_no_trial(serve):
    numbers = itertools.count()

    def model(handler):
        input = handler.body["messages"][-1]["content"]
        return chat("ok") | {"id": f"chatcmpl-{0 if input == 'cached' else 1 + next(numbers):020}"}

    agent = {"model": "m", "base_url": serve(model).url}
    report = library.run(agent, [("cached", "ok"), ("fresh", "ok")], 3, jobs=1).to_dict()
    assert outcomes(report) == {"1": "PEE", "2": "PPP"}


def test_latest_is_the_campaign_that_was_started_last():
    older = report_of("run", "-n", 1, "--", "true")["recording"]
    newer = report_of("run", "-n", 1, "--", "false")["recording"]
    passgrid("resume", older, "-n", 2)
    assert report_of("report", "latest")["recording"] == newer


def test_retry_errors_runs_nothing_else():
    write_tasks(3)
    script = "echo >> ran; test $PASSGRID_ATTEMPT = 3 -a ! -e back && exit 125; echo ok"
    passgrid("run", *TASKS, "-n", 1, "--retries", 0, "--", "sh", "-c", script)
    passgrid("resume", "--only", "t2", "-n", 5)
    write("back", "")
    assert outcomes(report_of("resume", "--retry-errors")) == {"t1": "P", "t2": "PPPPP", "t3": "P"}
    assert len(lines_of("ran")) == 8


@pytest.mark.slow
def test_a_task_that_hangs_leaves_the_workers_to_the_others():
    write_tasks(3)
    script = "test $PASSGRID_TASK = t1 && sleep 600; echo ok"
    process = start("run", *TASKS, "-j", 2, "--record", "r.jsonl", "--", "sh", "-c", script)
    try:
        wait_until(lambda: len(events_in("r.jsonl", "result")) == 20, 90)
    finally:
        process.terminate()
        process.communicate()
    assert {each["task"] for each in events_in("r.jsonl", "result")[:20]} == {"t2", "t3"}


@pytest.mark.parametrize("loss", ["rm out/r.jsonl", "rm -r out", "echo x > x; mv x out/r.jsonl"])
def test_a_recording_that_is_taken_away_is_written_again_whole(loss):
    script = f"echo $PASSGRID_ATTEMPT; if test $PASSGRID_ATTEMPT = 3; then {loss}; fi"
    report = report_of("run", "-n", 5, "-j", 1, "--record", "out/r.jsonl", "--", "sh", "-c", script)
    assert outcomes(report_of("report", report["recording"])) == {"1": "PPPPP"}
    answers = [each["answer"].strip() for each in events_in(report["recording"], "detail")]
    assert answers == list("12345") and os.stat(report["recording"]).st_mode & 0o077 == 0


@pytest.mark.parametrize("where", [".env", "repo/.env", "repo/.env.local"])
@pytest.mark.parametrize("kind", ["command", "function", "model", "endpoint"])
def test_a_key_in_a_dotenv_file_is_masked(kind, where, serve):
    key = "0a1b2c3d4e5f60718293"
    write("repo/README", "")
    write(where, f'# Keys\nexport SHOP_TOKEN="{key}"  # Live.\n')
    write("agent.py", "def answer(input):\n    return input")
    agent = {
        "command": {"command": ["cat"]},
        "function": {"python": "agent:answer"},
        "model": {"model": "m", "base_url": serve(chat(key)).url},
        "endpoint": {"url": serve({"answer": key}).url},
    }[kind]
    report = library.run(agent, [(key, "ok")], 1, template="repo").to_dict()
    recorded = Path(report["recording"]).read_text() + json.dumps(report)
    assert key not in recorded and "[secret:SHOP_TOKEN]" in recorded
