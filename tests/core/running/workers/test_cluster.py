"""A real Dask scheduler, with each worker a process of its own."""

import json
import os
import signal
import subprocess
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
    write_tasks,
)
from support.screens import replaying
from support.servers import free_port

# By default each of Dask's processes samples its own stack a hundred times a second.
QUIET = {
    "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
    "DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL": "500ms",
}
HANGS = ["sh", "-c", "echo $$ >> pids; [ -e go ] || exec sleep 120"]
AGENT = """
import os, random, time
def answer(input, trial):
    trial.step(tool="think", cost=0.5)
    return "ok" if random.Random(trial.seed).random() < 0.5 else "no"
def hang(input):
    print(os.getpid(), file=open("pids", "a"), flush=True)
    time.sleep(120)
"""


class Cluster:
    """A scheduler and two workers, on loopback."""

    def __init__(self, folder):
        self._folder = folder
        self._processes = []

    def start(self):
        port = free_port()
        self.address = f"tcp://127.0.0.1:{port}"
        log = self._folder / "log"
        with log.open("w") as output:
            self.scheduler = self._start_process(output, "dask_scheduler", "--port", str(port))
            worker = ["dask_worker", self.address, "--no-nanny", "--nthreads", "2"]
            self.workers = [self._start_process(output, *worker) for _ in range(2)]
        # A busy machine takes longer over this than a campaign waits for a cluster.
        wait_until(lambda: log.read_text().count("Registered to:") == 2, 120)

    def is_whole(self):
        return bool(self._processes) and all(process.poll() is None for process in self._processes)

    def stop(self):
        while self._processes:
            process = self._processes.pop()
            process.kill()
            process.wait()

    def _start_process(self, output, module, *arguments):
        loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        command = [sys.executable, "-m", f"distributed.cli.{module}", *arguments, *loopback]
        process = subprocess.Popen(command, cwd=self._folder, env=os.environ | QUIET, stderr=output)
        self._processes.append(process)
        return process


@pytest.fixture(scope="module")
def shared_cluster(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("cluster"))
    yield cluster
    cluster.stop()


@pytest.fixture
def cluster(shared_cluster):
    """The cluster that the test before used, unless that test killed a part of it."""
    if not shared_cluster.is_whole():
        shared_cluster.stop()
        shared_cluster.start()
    return shared_cluster


def none_alive():
    return not any_alive(lines_of("pids"))


@pytest.mark.slow
def test_the_same_grid_as_here_each_trial_once_and_deadlines_kill(cluster):
    write_tasks(4), write("agent.py", AGENT)
    common, remotely = ["--tasks", "tasks.csv", "-n", 3, "--seed", 5], ["--dask", cluster.address]
    here, there = (
        report_of("run", *common, *more, "--python", "agent:answer") for more in ([], remotely)
    )
    assert outcomes(here) == outcomes(there) and there["flaky"] and there["cost"] == 6
    assert events_in(there["recording"], "detail")[0]["steps"][0]["name"] == "think"

    logged = ["sh", "-c", "echo {id} {attempt} >> ran; [ {id} != t1 ] && echo ok"]
    assert outcomes(report_of("run", *common, *remotely, "--", *logged))["t1"] == "FFF"
    assert len(lines_of("ran")) == len(set(lines_of("ran"))) == 12

    for agent in (["--python", "agent:hang"], ["--", *HANGS]):
        report = report_of(
            "run",
            "--tasks",
            "tasks.csv",
            "--limit",
            1,
            "-n",
            1,
            "--timeout",
            2,
            *remotely,
            *agent,
        )
        assert outcomes(report) == {"t1": "F"} and not any(
            "abandoned" in text for text in report["warnings"]
        )
        wait_until(none_alive, 5)
    assert len(lines_of("pids")) == 2


@pytest.mark.slow
def test_a_stop_a_killed_coordinator_a_killed_worker_and_a_killed_scheduler(cluster):
    def begin(*arguments, running):
        process = start(*arguments[:1], "--format", "json", *arguments[1:])
        wait_until(lambda: len(lines_of("pids")) == running, 60)
        return process

    run = begin(
        "run", "-n", 2, "--record", "r.jsonl", "--dask", cluster.address, "--", *HANGS, running=1
    )
    run.terminate()
    assert run.wait() == 130 and wait_until(none_alive)

    run = begin("resume", "r.jsonl", running=2)
    run.kill(), run.wait(), wait_until(none_alive)

    run = begin("resume", "r.jsonl", running=3)
    Path("go").touch()
    worker = int(lines_of("pids")[-1])
    while worker not in [each.pid for each in cluster.workers]:
        worker = int(subprocess.check_output(["ps", "-o", "ppid=", "-p", str(worker)]))
    os.kill(worker, signal.SIGKILL)
    report = json.loads(run.communicate(timeout=60)[0])
    assert outcomes(report) == {"1": "EP"} and "worker died" in report["error_reasons"][0]["reason"]
    assert len(lines_of("pids")) == 4 and wait_until(none_alive)

    Path("go").unlink()
    run = begin("resume", "r.jsonl", "--retry-errors", running=5)
    cluster.scheduler.kill()
    assert "out of reach" in json.loads(run.communicate(timeout=90)[0])["stop_message"]
    assert run.returncode == 4
    wait_until(none_alive, 15)  # Left to Dask, the trial would go on for 30 s.


@pytest.mark.slow
@pytest.mark.anyio
async def test_a_local_cluster_and_its_workers_on_the_screen():
    report = report_of("run", "-n", 2, "-j", 2, "--dask", "local", "--", "sleep", "1")
    assert outcomes(report) == {"1": "PP"}
    async with replaying(report["recording"]) as screen:
        replay = screen.app.board.replay
        replay.step(forward=False), replay.step(forward=False)
        await screen.until("2 workers")
        await screen.until(lambda: screen.text.count("127.0.0.1:") >= 2)


@pytest.mark.parametrize(
    "more",
    [
        ["--keep", "failed", "--", "true"],
        ["--capture", "otel", "--", "true"],
        ["--url", "http://127.0.0.1:9"],
    ],
)
def test_what_cannot_work_remotely_is_refused(more):
    assert "--dask" in passgrid("run", "--dask", "local", *more, code=2).stderr


def test_a_mistyped_address():
    assert "not like tcp://" in passgrid("run", "--dask", "locl", "--", "true", code=2).stderr


def test_trials_have_their_sandboxes_on_a_worker_too(cluster):
    write("repo/state", "fresh")
    script = "test ! -e ~/notes && touch ~/notes && grep fresh state && echo used > state"
    options = "-n", 3, "--template", "repo", "--dask", cluster.address
    assert outcomes(report_of("run", *options, "--", "sh", "-c", script)) == {"1": "PPP"}
