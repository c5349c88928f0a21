import os
import re
import shutil
import subprocess
from pathlib import Path

import platformdirs
import pytest

from support import ROOT, passgrid, report_of, write, write_tasks
from support.recordings import history
from support.terminal import Terminal

RUN = "run", "--tasks", "tasks.csv", "-n", 5
AGENT = "--", "sh", "agent.sh"
GATE = "--baseline", "auto", "--fail-if-worse"


def git(*words):
    command = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", *words]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def commit(subject, answer="ok"):
    write("agent.sh", f"# {subject}\necho {answer}\n")
    git("add", "agent.sh", "tasks.csv")
    git("commit", "-qm", subject)
    return git("rev-parse", "HEAD")


@pytest.fixture
def first():
    git("init", "-qb", "main")
    write_tasks(4)
    return commit("Start")


def run(*flags, **options):
    return report_of(*RUN, *flags, *AGENT, **options)


def baseline_in(report):
    return next(text for text in report["warnings"] if text.startswith("The baseline is"))


def test_the_commit_and_the_label_are_shown_and_find_a_campaign(first):
    assert run().items() >= {"commit": first[:12], "dirty": False, "label": "Start"}.items()
    write("agent.sh", "echo no")
    assert run("--label", "An idea").items() >= {"dirty": True, "label": "An idea"}.items()
    second = commit("Shorten the prompt")
    run()
    assert f"{second[:7]} Shorten the prompt" in passgrid("report").stdout
    assert f"{first[:7]}+ An idea" in passgrid("list").stdout
    for source, label in {
        "latest~1": "An idea",
        "tasks~2": "Start",
        f"tasks@{first[:6]}": "Start",
        f"tasks@{second}#default": "Shorten the prompt",
        "tasks@HEAD~1": "Start",
    }.items():
        assert report_of("report", source)["label"] == label
    assert "goes back too far" in passgrid("report", "latest~3", code=2).stderr
    assert f"It ran at {second[:7]}" in passgrid("report", "tasks@fffffff", code=2).stderr


def test_a_secret_in_a_label_is_not_recorded(first, monkeypatch):
    monkeypatch.setenv("MY_API_KEY", "sk-0123456789abcdef0123")
    report = run("--label", "Try sk-0123456789abcdef0123")
    assert "0123456789abcdef" not in Path(report["recording"]).read_text()


def test_a_run_says_what_changed_since_the_previous(first):
    assert "Since the previous" not in passgrid(*RUN, *AGENT).stdout
    commit("Break it", "no")
    text = " ".join(passgrid(*RUN, *AGENT).stdout.split())
    assert f"({first[:7]} Start): 100.0% → 0.0%, worse." in text
    assert "Broke: t1 (5/5 to 0/5)" in text and "file agent.sh: changed" in text


def test_auto_takes_the_nearest_whole_campaign_before_the_code(first):
    run()
    second = commit("Second")
    run()
    run("--label", "Again")
    run("--limit", 2, "--label", "A part")
    write("agent.sh", "echo no")
    run("--label", "Uncommitted")
    assert "Again" in baseline_in(run(*GATE, code=1))  # With changes, HEAD is before the code.
    git("checkout", "-q", "agent.sh")
    assert first[:7] in baseline_in(run(*GATE))  # Without, HEAD is the code itself.
    git("checkout", "-qb", "other")
    commit("Elsewhere")
    run()
    git("checkout", "-q", "main")
    commit("Break it", "no")
    assert second[:7] in baseline_in(run(*GATE, code=1))
    commit("Leave it broken", "no")
    assert second[:7] in baseline_in(run(*GATE, code=1))


def test_auto_takes_mains_real_measurement_for_a_merge(first):
    run("--label", "Measured")
    run("-n", 1)
    git("checkout", "-qb", "request")
    commit("Break it", "no")
    run()
    git("checkout", "-q", "--detach", "main")
    git("merge", "-q", "--no-ff", "request", "-m", "Merge")
    assert "Measured" in baseline_in(run(*GATE, code=1))


def test_auto_takes_the_same_condition(first):
    write(
        "passgrid.toml",
        '[conditions.small]\nagent.command = ["echo", "no"]\n[conditions.big]\nagent.command = ["sh", "agent.sh"]\n',
    )
    passgrid(*RUN)
    passgrid(*RUN, "--condition", "small")
    commit("Break it", "no")
    assert report_of(*RUN, "--condition", "big", *GATE, code=1)["baseline"]["pass_rate"] == 1


def test_history_follows_this_branch_in_the_order_of_its_commits(first):
    commit("Second")
    commit("Break it", "no")
    run()
    git("checkout", "-qb", "other", first)
    commit("Elsewhere", "no")
    run()
    for earlier in ("main~1", "main~2"):
        git("checkout", "-q", earlier)
        run()
    assert "Broke at" in passgrid("history").stdout
    git("checkout", "-q", "main")
    found = report_of("history")
    assert [each["label"] for each in found["campaigns"]] == ["Start", "Second", "Break it"]
    assert "1 campaign at commits of other branches" in found["warnings"][0]
    assert re.search(r"Broke at \w+ Break it", passgrid("history").stdout)


def test_a_campaign_that_is_resumed_after_a_commit_does_not_blame_the_one_before(first):
    run()
    later = commit("Only a comment")
    passgrid("resume", "latest", "-n", 6, "--force")
    found = report_of("history")
    assert found["campaigns"][0]["commit"] == later[:12] and first[:7] in found["warnings"][0]


@pytest.mark.parametrize(
    ("file", "old", "new", "code"),
    [
        ("both.py", "return 'ok'", "return str('ok')", 0),
        ("both.py", "helper.same(", "not not helper.same(", 2),
        ("helper.py", "a == b", "True", 2),
    ],
)
def test_a_grader_is_known_by_its_code_wherever_that_lies(first, file, old, new, code):
    write("helper.py", "def same(a, b): return a == b")
    write(
        "both.py",
        "import helper\ndef agent(input): return 'ok'\ndef grade(answer, expected): return helper.same(answer, expected)",
    )
    flags = *RUN, "--python", "both:agent", "--grader", "both:grade"
    passgrid(*flags)
    write(file, Path(file).read_text().replace(old, new))
    done = passgrid(*flags, "--baseline", "latest", "--fail-if-worse", code=code)
    assert ("graded differently" in done.stderr) == (code == 2)


def test_auto_without_a_campaign_passes_no_gate(first):
    refused = passgrid(*RUN, *GATE, *AGENT, code=2).stderr
    assert "no whole campaign of 'tasks'" in refused and "Make one" in refused
    ungated = report_of("run", "--tasks", "tasks.csv", "--baseline", "auto", *AGENT)
    assert ungated["rounds"] == 10 and "Make one" in " ".join(ungated["warnings"])


def test_auto_finds_the_recordings_that_ci_restored(first):
    run("--record", "runs/main.jsonl")
    shutil.rmtree(platformdirs.user_data_path("passgrid"))
    commit("Break it", "no")
    assert first[:7] in baseline_in(run("--record", "runs/pr.jsonl", *GATE, code=1))


def test_the_manuals_ci_recipe_gates_a_pull_request(first):
    recipe = (ROOT / "docs/history.md").read_text()
    gate = re.search(r"&& '(.*?)'", recipe)[1]
    scripts = re.findall(r"run: (passgrid .*)", recipe)
    write("eval/passgrid.toml", 'tasks = "../tasks.csv"\nagent.command = ["sh", "../agent.sh"]\n')

    def job(number, flags):
        shutil.rmtree(platformdirs.user_data_path("passgrid"), ignore_errors=True)
        env = os.environ | {"RUN": number, "GATE": flags, "GITHUB_STEP_SUMMARY": f"{number}.md"}
        codes = [subprocess.run(each, shell=True, env=env).returncode for each in scripts]
        return codes, Path(f"{number}.md").read_text()

    assert job("1", "")[0] == [0, 0]
    commit("Break it", "no")
    codes, summary = job("2", gate)
    assert codes == [1, 0] and "Gate FAILED" in summary and "Broke at" in summary


def test_history_shows_gits_diff_between_two_columns(first):
    run()
    commit("Break it", "no # sk-ant-api03-Zx81kQw7Lm2Pv9Rt4Yb6Nc3Hd5Jf0GsAe")
    run()
    with Terminal("history") as terminal:
        terminal.expect("Break it")
        terminal.send("c")
        terminal.expect("file agent.sh: changed")
        terminal.send("G")
        terminal.expect("+echo no")
        assert "Zx81kQw7" not in terminal.text()


def test_the_picker_shows_the_label_and_opens_the_history():
    history([{"a": "PP"}, {"a": "PF"}])
    with Terminal() as terminal:
        terminal.expect("1c0ffee Change 1")
        terminal.send("h")
        terminal.expect("no task changed beyond chance")


def test_a_new_task_that_fails_is_no_fall_from_the_baseline():
    write("tasks.csv", "id,input,expected\na,x,x\nb,y,y\n")
    passgrid(*RUN, "--record", "before.jsonl", "--", "cat")
    write("tasks.csv", "id,input,expected\na,x,x\nb,y,y\nc,z,other\n")
    title = passgrid(*RUN, "--baseline", "before.jsonl", "--", "cat").stdout.splitlines()[0]
    assert "66.7% passed, and 100.0% on 2 shared tasks, against 100.0% in the baseline" in title
