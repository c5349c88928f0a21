"""--harbor, against a stand-in for the command. `make test-containers` runs the real one."""

import json
import os
import sys
from pathlib import Path

import pytest

from support import (
    any_alive,
    events_in,
    lines_of,
    outcomes,
    passgrid,
    report_of,
    start,
    wait_until,
    write,
)
from support.harbor_tasks import write_harbor_tasks
from support.recordings import steps_in

# The agent's name says how the trial ends.
STAND_IN = """
import json, os, pathlib, sys, time
options = dict(zip(sys.argv[3::2], sys.argv[4::2]))
print(json.dumps(options | {"telemetry": os.environ["HARBOR_TELEMETRY"]}), file=open("calls", "a"), flush=True)
if "--bogus" in options:
    print("╭─ Error ─╮\\n│ No such option: --bogus │\\n╰─╯"), sys.exit(2)
agent = options["-a"]
if agent in ("nop", "oracle"):  # The task's name says how these two fare.
    name = os.path.basename(options["--path"])
    agent = {"count": "1", "folder": "RuntimeError@set-up"}.get(name, str(int(agent == "oracle")))
result = {"task_name": "t", "trial_name": "t", "agent_info": {"name": agent}, "agent_execution": {"started_at": ""}}
result["agent_result"] = {"cost_usd": 0.25}
if agent == "hangs":
    try:
        print(os.getpid(), file=open("pid", "w"), flush=True)
        time.sleep(600)
    except KeyboardInterrupt:
        open("asked to stop", "w")
elif agent in ("0", "1"):
    result["verifier_result"] = {"rewards": {"reward": int(agent)}}
else:
    name, _, stage = agent.partition("@")
    result["exception_info"] = {"exception_type": name, "exception_message": "it broke"}
    if stage == "set-up":
        result["agent_execution"] = None
    elif stage == "graded":
        result |= {"verifier_result": {"rewards": {"reward": 0}}, "reward_valid": False}
folder = pathlib.Path(options["--trials-dir"], options["--trial-name"], "agent")
folder.mkdir(parents=True)
step = {"source": "agent", "message": "Done.", "tool_calls": [{"function_name": "bash", "arguments": {}}]}
(folder / "trajectory.json").write_text(json.dumps({"steps": [step]}))
(folder.parent / "result.json").write_text(json.dumps(result))
"""
ENGINE = '#!/bin/sh\necho "$@" >> "$(dirname "$0")/../engine"\ntest "$1" != ps || echo c0ffee\n'


@pytest.fixture(autouse=True)
def harbor(monkeypatch):
    write_harbor_tasks("suite", ["greet"])
    write("bin/harbor", f"#!{sys.executable} -S{STAND_IN}").chmod(0o755)
    write("bin/docker", ENGINE).chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path('bin').absolute()}:{os.environ['PATH']}")


def run(arguments, *more, code=0):
    options = "--tasks", "suite", "-n", 1, "--retries", 0, "--harbor", arguments
    return report_of("run", *options, *more, code=code)


def test_a_trial_has_its_verdict_steps_and_cost_and_harbor_keeps_the_agents_time():
    report = run("-a 1 --ak seed={seed}", "--timeout", "5m")
    assert (outcomes(report), report["cost"]) == ({"greet": "P"}, 0.25)
    assert [name for kind, name, *_ in steps_in(report) if kind == "tool"] == ["bash"]
    call = json.loads(lines_of("calls")[0])
    assert (call["--path"], call["--agent-timeout"]) == (
        str(Path("suite/greet").absolute()),
        "300.0",
    )
    assert call["--agent-kwarg"].removeprefix("seed=").isdigit() and call["telemetry"] == "0"


@pytest.mark.parametrize(
    ("agent", "letter"),
    [
        ("0", "F"),
        ("AgentTimeoutError", "F"),
        ("NonZeroAgentExitCodeError", "F"),
        ("NonZeroAgentExitCodeError@set-up", "E"),
        ("RuntimeError@set-up", "E"),
        ("ApiRateLimitError@graded", "E"),
    ],
)
def test_harbors_own_failures_are_errors(agent, letter):
    assert outcomes(run(f"-a {agent}", code=4 if letter == "E" else 0)) == {"greet": letter}


def test_a_mistake_in_the_arguments_halts_at_the_first_trial():
    report = run("-a 1 --bogus x", "-n", 5, "-j", 1, code=4)
    assert "No such option: --bogus" in report["stop_message"] and len(lines_of("calls")) == 1


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (("--harbor", "-a 1 -k 3"), "Use passgrid's -n"),
        (("--harbor", "-a 1", "--template", "bin"), "--template cannot go with --harbor"),
        (("--harbor", "-a 1", "--tasks", "bin"), "each with a task.toml"),
        (("--harbor", "-a 1", "--env", "PATH=/nowhere"), "uv tool install harbor"),
        (("--harbor", "-a 1 -e podman"), "podman, which does not answer: no runtime"),
        (("--", "true"), "Name the agent with --harbor"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_spent(options, words):
    write("bin/podman", "#!/bin/sh\necho no runtime >&2; exit 1").chmod(0o755)
    refusal = passgrid("run", "--tasks", "suite", *options, code=2).stderr
    assert words in " ".join(refusal.split()) and not lines_of("calls")


@pytest.mark.parametrize("folder", ["suite", "suite/greet", "downloads"])
def test_a_task_is_a_folder_with_a_task_file(folder):
    write("suite/registry.json", "{}")
    write("suite/docs/README.md", "")
    write_harbor_tasks("downloads/3f9a", ["greet"])
    report = run("-a 1", "--tasks", folder)
    [task] = events_in(report["recording"], "campaign")[0]["tasks"]
    assert (task["id"], task["input"]) == ("greet", "Write hello to /app/out.")
    assert task["fields"]["difficulty"] == "easy"


def test_a_task_with_other_tests_is_another_task():
    run("-a 1")
    write("suite/greet/tests/test.sh", "true")
    assert "greet" in passgrid("resume", "-n", 2, code=2).stderr


@pytest.mark.parametrize("how", ["terminate", "kill"])
def test_harbor_is_asked_to_stop_and_its_containers_are_removed(how):
    process = start(
        "run", "--tasks", "suite", "-n", 1, "--harbor", "-a hangs", "--record", "r.jsonl"
    )
    wait_until(lambda: lines_of("pid"))
    getattr(process, how)()
    process.communicate()
    assert wait_until(lambda: "rm --force c0ffee" in lines_of("engine"))
    assert wait_until(lambda: Path("asked to stop").exists() and not any_alive(lines_of("pid")))
    if how == "terminate":
        assert report_of("report", "r.jsonl")["cost"] == 0.25


def test_a_check_runs_harbors_own_agents_in_place_of_the_campaigns():
    write_harbor_tasks("suite", ["count", "folder", "script"])
    Path("suite/script/solution/solve.sh").unlink()
    arguments = "--agent=dear -m model --ak key=1 -e docker"
    report = report_of("check", "--tasks", "suite", "--harbor", arguments, code=1)
    statuses = {task["id"]: task["status"] for task in report["tasks"]}
    assert statuses == {
        "greet": "sound",
        "count": "unsound",
        "folder": "error",
        "script": "partial",
    }
    calls = [json.loads(line) for line in lines_of("calls")]
    assert {(call["-a"], call["-e"]) for call in calls} == {("nop", "docker"), ("oracle", "docker")}
    assert not any({"-m", "--agent-kwarg"} & call.keys() for call in calls)
    assert report_of("check", "--tasks", "suite/greet")["counts"]["sound"] == 1
