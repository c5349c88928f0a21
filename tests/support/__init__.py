"""Helpers that tests share."""

import json
import os
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

from support.fork_server import ForkServer

ROOT = Path(__file__).resolve().parents[2]
PASSGRID = str(Path(sys.executable).with_name("passgrid"))
FORK_SERVER = ForkServer()


def public_data(name):
    """A file of other people's results, where a checkout has them beside it."""
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"{name} is not beside this checkout")
    return path


def write(name, text):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
    return path


def write_tasks(count, expected="ok"):
    rows = "".join(f"t{n},input {n},{expected}\n" for n in range(1, count + 1))
    return write("tasks.csv", "id,input,expected\n" + rows)


def run_passgrid(arguments, fresh=False, cwd=".", env=os.environ, **options):
    """Run the command to its end, and return the completed process.

    It is forked from a process that has passgrid imported already, which is several times faster.
    With `fresh`, or with any further option of `subprocess.run`, it starts as a new process.
    """
    command = [PASSGRID, *map(str, arguments)]
    if not fresh and not options and FORK_SERVER.can_run(env):
        return FORK_SERVER.run(command, cwd, env, timeout=120)
    return subprocess.run(
        command,
        cwd=cwd,
        env=env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=120,
        **options,
    )


def passgrid(*arguments, code=0, **options):
    """Like `run_passgrid`, and check the exit code and that no traceback is shown."""
    done = run_passgrid(arguments, **options)
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == code, done.stdout + done.stderr
    return done


def report_of(command, *arguments, **options):
    """Run the command with `--format json`, and return what it printed."""
    return json.loads(passgrid(command, "--format", "json", *arguments, **options).stdout)


def start(*arguments, **options):
    """Start the command as a new process, for a test to signal, kill or talk to."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL}
    return subprocess.Popen([PASSGRID, *map(str, arguments)], text=True, **pipes | options)


def outcomes(report):
    """Return each task's letters, such as `{"t1": "PFE"}`."""
    return {task["id"]: task["outcomes"] for task in report["per_task"]}


def events_in(path, kind=None):
    """Return the events on a recording's whole lines, or none if it does not exist yet."""
    if not Path(path).exists():
        return []
    lines = Path(path).read_bytes().split(b"\n")[:-1]
    events = [json.loads(line) for line in lines]
    return [event for event in events if kind is None or event["type"] == kind]


def lines_of(path):
    if not Path(path).exists():
        return []
    return Path(path).read_text().splitlines()


def wait_until(condition, seconds=30):
    """Return the first true value that the function gives."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return result


def any_alive(pids):
    """The ids are text, as in a file. A zombie counts as dead."""
    listed = subprocess.check_output(["ps", "-A", "-o", "pid=", "-o", "stat="], text=True)
    states = dict(map(str.split, listed.splitlines()))
    return any(not states.get(pid, "Z").startswith("Z") for pid in pids)
