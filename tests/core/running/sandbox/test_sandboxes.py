"""Each trial has a world of its own, in every back end."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from msgspec.structs import replace

import passgrid as library
from passgrid import PassgridError
from passgrid.core.input.settings import campaign
from passgrid.core.records.events import Task
from passgrid.core.running.sandbox.preparation import Preparation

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
from support.recordings import details_in, steps_in
from support.sandboxes import options_for, processes_with
from support.servers import chat, free_port

GET = 'python3 -S -c \'import sys, http.client as c; x = c.HTTPConnection(sys.argv[1]); x.request("GET", "/"); x.getresponse()\''


@pytest.fixture(autouse=True)
def project(monkeypatch, tmp_path):
    write("repo/state", "fresh\n")
    os.makedirs(os.environ["HOME"], exist_ok=True)
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))


@pytest.fixture(params=["folder", "bubblewrap", "image"])
def sandbox(request):
    return "--template", "repo", *options_for(request.param)


@pytest.fixture(params=["bubblewrap", "image"])
def confined(request):
    return "--template", "repo", *options_for(request.param)


def letters(script, *options, code=0):
    report = report_of("run", "-n", 2, *options, "--", "sh", "-ec", script, code=code)
    return "".join(outcomes(report).values())


def test_a_template_means_a_sandbox_and_the_start_and_the_report_say_which():
    done = passgrid("run", "-n", 1, "--template", "repo", "--display", "plain", "--", "rm", "state")
    kind = report_of("report")["sandbox"]
    assert kind in ("bubblewrap", "folder") and lines_of("repo/state") == ["fresh"]
    assert f"Sandbox: {kind}. Trials share" in done.stderr and f"sandbox: {kind}" in done.stdout
    assert report_of("run", "-n", 1, "--", "true")["sandbox"] == "none"


def test_auto_falls_back_where_bubblewrap_does_not_work_and_asking_for_it_is_refused(monkeypatch):
    write("bin/bwrap", "#!/bin/sh\necho 'bwrap: No permissions' >&2; exit 1").chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path('bin').absolute()}:{os.environ['PATH']}")
    assert report_of("run", "-n", 1, "--template", "repo", "--", "true")["sandbox"] == "folder"
    refusal = passgrid("run", "--sandbox", "bubblewrap", "--", "true", code=2).stderr
    assert "No permissions" in refusal and "--sandbox folder" in refusal


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (("--image", "localhost/no-such-image"), "no container of localhost/no-such-image starts"),
        (("--image", "x", "--sandbox", "folder"), "Leave out --sandbox"),
        (("--share", "repo"), "no effect without a sandbox"),
        (("--template", "repo", "--share", "absent"), "nothing to share"),
        (("--hide", "x"), "no effect without --template"),
    ],
)
def test_what_cannot_work_is_refused_before_the_start(options, words, monkeypatch):
    for engine in ("podman", "docker"):
        write(f"bin/{engine}", "#!/bin/sh\necho 'image not known' >&2; exit 125").chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path('bin').absolute()}:{os.environ['PATH']}")
    assert words in " ".join(passgrid("run", *options, "--", "true", code=2).stderr.split())


def test_no_trial_finds_what_an_earlier_one_left(sandbox):
    places = '. .. "$HOME" "$TMPDIR" "$XDG_CACHE_HOME" "$XDG_CONFIG_HOME"'
    script = f'for at in {places}; do test ! -e "$at/notes"; touch "$at/notes"; done'
    assert letters(script, *sandbox) == "PP"
    assert not list(Path.cwd().parent.rglob("notes")) and not os.listdir(os.environ["TMPDIR"])


def test_git_has_the_users_name_and_no_way_to_the_users_repository(sandbox, monkeypatch):
    write(Path.home() / ".gitconfig", '[user]\nname = "A \\"B\\" C"\nemail = a@example.com\n')
    for folder in ("repo", "mine"):
        subprocess.run(["git", "init", "-q", folder], check=True)
    monkeypatch.setenv("GIT_DIR", str(Path("mine/.git").absolute()))
    script = 'git add state; git commit -qm trial; test "$(git log --format=%an)" = \'A "B" C\''
    assert letters(script, *sandbox) == "PP"
    assert not subprocess.check_output(["git", "rev-list", "--all"])


def test_a_shared_path_is_found_in_the_home_and_outlasts_the_trial(sandbox):
    write(Path.home() / ".tool/login", "me\n")
    write(Path.home() / ".other/login", "me\n")
    script = "test ! -e ~/.other; cat ~/.tool/login >> ~/.tool/log"
    assert letters(script, *sandbox, "--share", "~/.tool") == "PP"
    assert lines_of(Path.home() / ".tool/log") == ["me", "me"]


def test_a_halt_for_want_of_a_login_suggests_sharing_it():
    write_tasks(10)
    options = "--tasks", "tasks.csv", "--template", "repo", "--sandbox", "folder"
    report = report_of("run", *options, "--", "sh", "-c", "echo Please log in >&2; exit 1", code=4)
    assert "--share PATH" in report["stop_message"]


def test_the_users_own_scripts_are_found_from_the_copy(sandbox):
    write("prepare.sh", "echo up >> state")
    write("agent.sh", "echo agent >> state")
    write("bin/judge", "#!/bin/sh\ntest $(wc -l < state) = 3").chmod(0o755)
    hooks = "--setup", "true && sh -e prepare.sh", "--check", "./bin/judge"
    assert letters("sh agent.sh", *sandbox, *hooks) == "PP"


def test_a_script_that_the_agent_is_to_write_is_never_taken_from_the_user():
    write("solution.py", "")
    options = "--template", "repo", "--sandbox", "folder", "--check", "test -e solution.py"
    assert letters("true", *options) == "FF"


def test_a_server_from_the_set_up_lasts_until_the_tear_down(sandbox):
    address = f"127.0.0.1:{free_port()}"
    serve = f"python3 -m http.server -b {address.replace(':', ' ')} >/dev/null 2>&1 & echo $! > pid"
    hooks = "--setup", f"{serve}; until {GET} {address}; do sleep 0.1; done"
    hooks += "--check", f"{GET} {address}", "--teardown", "kill $(cat pid)"
    report = report_of("run", "-n", 1, *sandbox, *hooks, "--", "sh", "-c", f"{GET} {address}")
    assert outcomes(report) == {"1": "P"} and "tear-down" not in str(report["warnings"])


def test_steps_the_proxy_and_kept_folders_work(sandbox, serve):
    write(
        "agent.py",
        """
        import http.client, json, os, urllib.parse
        url = urllib.parse.urlsplit(os.environ["OPENAI_BASE_URL"])
        proxy = http.client.HTTPConnection(url.netloc)
        body = {"model": "m", "messages": [{"role": "user", "content": "Hi."}]}
        proxy.request("POST", url.path + "/chat/completions", json.dumps(body))
        open("reply", "wb").write(proxy.getresponse().read())
        open(os.environ["PASSGRID_STEPS"], "w").write('{"tool": "save"}')
        """,
    )
    options = "--capture", "proxy", "--base-url", serve(chat("Hello.")).url, "--keep", "all"
    report = report_of("run", "-n", 1, *sandbox, *options, "--", "python3", "agent.py")
    assert {"model", "tool"} <= {kind for kind, *_ in steps_in(report)}
    assert sorted(os.listdir(details_in(report["recording"])[0].kept)) == ["reply", "state"]


def test_the_machine_is_read_only_and_tmp_is_the_trials_own(confined):
    mine, fixed = write("mine", "kept\n").absolute(), f"/tmp/fixed-{os.urandom(4).hex()}"
    script = f"grep -q kept {mine}; test ! -e {fixed}; touch {fixed}; ! (echo lost > {mine})"
    assert letters(script, *confined) == "PP"
    assert lines_of(mine) == ["kept"] and not os.path.exists(fixed)


@pytest.mark.parametrize("template", ["repo", "."])
def test_the_answers_are_out_of_sight(confined, template):
    write_tasks(1, expected="7431")
    write("repo/solution.txt", "7431")
    for record in (["--record", "runs/old.jsonl"], []):
        passgrid("run", "--tasks", "tasks.csv", "-n", 1, *record, "--", "true")
    script = f"grep -rs 743[1] . {Path.cwd().parent} | head -1 | grep -o 743[1] || true"
    options = "--template", template, "--tasks", "tasks.csv", "--hide", "solution.txt"
    assert letters(script, *confined, *options) == "FF"
    assert letters(script, "--tasks", "tasks.csv") == "PP"


@pytest.mark.parametrize("secret", ["tasks.csv", "repo/solution.txt"])
def test_the_answers_cannot_be_read_from_the_projects_git(secret):
    write_tasks(1, expected="7431")
    write("repo/solution.txt", "7431")
    identity = "-c user.name=a -c user.email=a@example.com"
    subprocess.run(
        f"git init -q; git add {secret}; git {identity} commit -qm a", shell=True, check=True
    )
    script = f"git -C {Path.cwd()} show HEAD:{secret} | grep -o 743[1] || true"
    options = "--template", "repo", "--tasks", "tasks.csv", "--hide", "solution.txt"
    assert letters(script, *options, *options_for("bubblewrap")) == "FF"
    assert letters(script, *options, "--sandbox", "folder") == "PP"


def test_a_function_that_would_work_in_the_users_folder_is_refused():
    def agent(input):
        Path("repo/state").write_text("spoiled")

    with pytest.raises(PassgridError, match="your own folder"):
        library.run(agent, ["a"], 1, template="repo", check="true")
    assert lines_of("repo/state") == ["fresh"]


def test_a_python_grader_sees_the_trials_files_with_the_tests_put_back(sandbox):
    write("state", "fresh\n")
    write("repo/test_state", "used\n")
    write(
        "grading.py", "def grade(answer): return open('state').read() == open('test_state').read()"
    )
    options = *sandbox, "--grader", "grading:grade", "--restore", "test_state"
    assert letters("echo used > state", *options) == "PP"
    assert letters("echo fresh > test_state", *options) == "FF"
    assert "those are gone" in passgrid("regrade", "latest", code=2).stderr
    write("grading.py", "def grade(answer): return True")
    assert report_of("regrade", "latest", "--grader", "grading:grade")["trials"]["passed"] == 2


def test_the_first_line_names_what_is_shared_and_a_grader_that_is_outside():
    write("grading.py", "def grade(answer): return True")
    os.mkdir("cache")
    options = "--template", "repo", "--share", "cache", "--grader", "grading:grade", "--dry-run"
    said = " ".join(passgrid("run", *options, "--", "true").stdout.split())
    assert "They all write to" in said and "Python code runs outside" in said


def test_a_folder_of_tasks_shows_each_trial_its_own_less_the_answer(confined):
    for name in "ab":
        write(f"suite/{name}/data", name)
        write(f"suite/{name}/expected.txt", name)
    script = 'test -z "$(cat $0/expected.txt $0/../*/expected.txt 2>/dev/null)" && cat $0/data'
    report = report_of(
        "run", "-n", 1, *confined, "--tasks", "suite", "--", "sh", "-c", script, "{path}"
    )
    assert outcomes(report) == {"a": "P", "b": "P"}


def test_trials_have_ports_of_their_own_and_reach_this_machines(confined, serve):
    line = passgrid("run", *confined, "--dry-run", "--", "true").stdout
    if "share ports" in line:
        pytest.skip("needs pasta")
    Path("both").mkdir()
    write(
        "agent.py",
        f"""
        import os, socket, time
        server = socket.create_server(("127.0.0.1", {free_port()}), reuse_port=False)
        open("{Path("both").absolute()}/" + os.environ["PASSGRID_ATTEMPT"], "w")
        while len(os.listdir("{Path("both").absolute()}")) < 2:
            time.sleep(0.05)
        """,
    )
    script = f"python3 agent.py; {GET} {serve({}).url.removeprefix('http://')}"
    assert letters(script, *confined, "--share", "both", "-j", 2, "--timeout", 60) == "PP"


@pytest.mark.parametrize("ending", ["timeout", "kill -9"])
def test_nothing_is_left_behind(confined, ending):
    seconds = f"600.{int.from_bytes(os.urandom(4))}"
    timeout = ("--timeout", 2) if ending == "timeout" else ()
    script = 'env -i setsid sleep "$0" & sleep "$0"'
    process = start("run", "-n", 1, *confined, *timeout, "--", "sh", "-c", script, seconds)
    if ending == "kill -9":
        wait_until(lambda: len(processes_with(f"sleep {seconds}")) == 2)
        process.send_signal(signal.SIGKILL)
    process.communicate()
    scratch = os.environ["TMPDIR"]
    assert wait_until(lambda: not (processes_with(seconds) or processes_with(scratch)), 60)
    assert wait_until(lambda: not os.listdir(scratch), 60)
    assert scratch not in Path("/proc/mounts").read_text()
    if "--image" in confined:
        engine = shutil.which("podman") or "docker"
        assert not subprocess.check_output([engine, "ps", "-aq", "--filter", "name=passgrid-"])


@pytest.mark.parametrize("kind", ["folder", "bubblewrap"])
def test_a_python_agent_is_imported_and_run_inside(kind):
    write_tasks(1, expected="ok")
    write(
        "agent.py",
        f"""
        import os, pathlib
        NOTES = pathlib.Path.home() / "notes"

        def answer(input):
            assert not NOTES.exists() and open("state").read() == "fresh\\n"
            NOTES.touch()
            open("state", "w").write("used")
            sees_the_tasks = os.path.isfile("{Path("tasks.csv").absolute()}")
            return "ok" if sees_the_tasks == {kind == "folder"} else "no"
        """,
    )
    options = (
        "--tasks",
        "tasks.csv",
        "--python",
        "agent:answer",
        "--template",
        "repo",
        "--keep",
        "all",
    )
    report = report_of("run", "-n", 2, "-j", 1, *options, *options_for(kind))
    assert outcomes(report) == {"t1": "PP"}
    for detail in details_in(report["recording"]):
        assert "+used" in detail.diff and lines_of(Path(detail.kept, "state")) == ["used"]


def test_a_closure_cannot_run_inside_and_the_start_says_so():
    report = library.run(
        lambda input, trial: os.listdir(trial.dir) == ["state"], ["a"], 1, template="repo"
    )
    notices = [each["text"] for each in events_in(report.to_dict()["recording"], "notice")]
    assert outcomes(report.to_dict()) == {"1": "P"}
    assert any("Python code runs outside" in text for text in notices)


@pytest.mark.parametrize("kind", ["folder", "bubblewrap"])
def test_an_mcp_server_runs_inside_for_a_whole_conversation(kind, serve):
    write(
        "server.py",
        """
        import os
        from mcp.server import MCPServer
        server = MCPServer("notes")

        @server.tool()
        def note() -> str:
            print(os.environ["HOME"], file=open("state", "a"), flush=True)
            return "ok"

        server.run()
        """,
    )
    model = serve(*[chat(None, ("note", {})), chat("Done.")] * 2)
    write("tasks.json", json.dumps([{"turns": ["One.", "Two."]}]))
    options = "--tasks", "tasks.json", "--model", "m", "--base-url", model.url, "--template", "repo"
    options += (
        "--mcp",
        f"{sys.executable} server.py",
        "--check",
        'test $(grep -cx "$HOME" state) = 2',
    )
    assert outcomes(report_of("run", "-n", 1, *options, *options_for(kind))) == {"1": "P"}


def test_the_template_is_read_once_and_resume_refuses_a_changed_one():
    original = Path("repo/state").absolute()
    options = "--template", "repo", "--sandbox", "folder", "--record", "r.jsonl"
    assert letters(f"grep -q fresh state; echo edited > {original}", *options) == "PP"
    assert "state of the template: changed" in passgrid("resume", "r.jsonl", "-n", 3, code=2).stderr
    write("repo/state", "fresh\n")
    write("repo/__pycache__/a.pyc", "")
    assert outcomes(report_of("resume", "r.jsonl", "-n", 3)) == {"1": "PPP"}
    write("repo/state", "fresh\n")
    refusal = passgrid("resume", "r.jsonl", "-n", 4, "--sandbox", "none", code=2).stderr
    assert "the sandbox was folder and is now none" in " ".join(refusal.split())


def test_a_worker_on_another_machine_freezes_the_same_template_or_refuses():
    settings = campaign.load(None, {"template": "repo", "sandbox": "folder", "command": ["true"]})
    here = Preparation.of(settings, [Task("1")])
    here.close()
    there = Preparation.on_this_machine(replace(here.settings))
    [frozen] = there.settings.sandbox_spec.templates.values()
    assert lines_of(Path(frozen.folder, "state")) == ["fresh"]
    there.close()
    write("repo/state", "other")
    with pytest.raises(PassgridError, match="not what it was"):
        Preparation.on_this_machine(here.settings)


def test_a_task_has_a_timeout_of_its_own():
    write("tasks.csv", "id,input,timeout\nshort,1,0.1\nlong,1,1m\nusual,60,\n")
    options = "--tasks", "tasks.csv", "-n", 1, "--timeout", 0.5
    found = outcomes(report_of("run", *options, "--", "sleep", "{input}"))
    assert found == {"short": "F", "long": "P", "usual": "F"}
    write("tasks.csv", "id,input,timeout\nt,1,soon\n")
    assert "not a length of time" in passgrid("run", *options, "--", "true", code=2).stderr
