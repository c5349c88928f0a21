"""A deadline measures the agent's own time, and campaigns in one process leave no trace."""

import asyncio
import os
import signal
import sqlite3
import threading
import time
from contextlib import closing

import httpx
import pytest

import passgrid

from support import outcomes, start, wait_until, write


def grid(*arguments, **settings):
    return outcomes(passgrid.run(*arguments, **settings).to_dict())


def test_async_trials_never_queue_for_a_thread():
    together = threading.Barrier(100)

    async def agent():
        await asyncio.to_thread(together.wait, 60)
        return True

    assert grid(agent, attempts=100, jobs=100) == {"1": "P" * 100}


def test_a_neighbour_that_blocks_the_loop_uses_up_only_its_own_time():
    neighbour_began, over = asyncio.Event(), asyncio.Event()

    async def block():
        time.sleep(2.5)
        over.set()

    async def agent(input):
        if input == "blocks":
            await neighbour_began.wait()
            await asyncio.create_task(block())
        neighbour_began.set()
        await over.wait()
        await asyncio.sleep(0.05)
        return True

    assert grid(agent, ["blocks", "waits"], attempts=1, timeout=2) == {"1": "F", "2": "P"}


def test_time_spent_suspended_is_not_the_agents():
    write("agent.sh", "touch began; until [ -e woken ]; do sleep 0.05; done")
    process = start(
        "run", "-n", 1, "--timeout", 2, "--min-task-rate", "100%", "--", "sh", "agent.sh"
    )
    wait_until(lambda: os.path.exists("began"))
    process.send_signal(signal.SIGSTOP)
    time.sleep(2.5)
    process.send_signal(signal.SIGCONT)
    time.sleep(0.1)
    write("woken", "")
    stdout, _ = process.communicate(timeout=60)
    assert process.returncode == 0, stdout


@pytest.mark.parametrize("stuck_in", ["a thread", "a loop that swallows its cancellation"])
def test_run_returns_whatever_the_agent_left_running(stuck_in):
    released = threading.Event()

    async def agent():
        if stuck_in == "a thread":
            await asyncio.to_thread(released.wait)
        while not released.is_set():
            try:
                await asyncio.sleep(0.05)
            except asyncio.CancelledError:
                continue

    try:
        assert grid(agent, attempts=1, timeout=0.1) == {"1": "F"}
    finally:
        released.set()


def test_a_second_run_can_use_the_first_ones_async_client(serve):
    client, url = httpx.AsyncClient(), serve({"answer": "ok"}).url

    async def agent(input):
        return (await client.post(url, json={})).json()["answer"]

    for _ in range(2):
        assert grid(agent, [("a", "ok")], attempts=3) == {"1": "PPP"}


def test_a_runs_variables_reach_the_agent_and_then_go():
    def agent(input):
        return os.environ.get("PROMPT_VERSION", "unset")

    assert grid(agent, [("a", "v2")], attempts=1, env={"PROMPT_VERSION": "v2"}) == {"1": "P"}
    assert grid(agent, [("a", "unset")], attempts=1) == {"1": "P"}


def test_an_object_that_belongs_to_another_thread_is_no_fault_of_the_agent():
    with closing(sqlite3.connect(":memory:")) as database:
        report = passgrid.run(lambda: bool(database.execute("select 1")), attempts=1, retries=0)
    assert outcomes(report.to_dict()) == {"1": "E"}
    assert "Use --isolate" in str(report.to_dict()["warnings"])
