"""From the command line, whatever a Python agent does costs at most the trials in its process."""

import json
import os
import resource
import signal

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

AGENT = ("--tasks", "tasks.csv", "--python", "agent:answer")


def given(source, *ids):
    write("agent.py", source)
    write("tasks.csv", "id,input,expected\n" + "".join(f"{id},{id},ok\n" for id in ids))


def test_trials_share_one_module_outside_the_process_that_records():
    given(
        """
        import os
        print(os.getpid(), os.getppid(), file=open("imports", "a"))
        print("noise at import time")
        calls = []

        def answer(input):
            calls.append(input)
            return "ok" if len(calls) == 3 else "not yet"
        """,
        "a",
    )
    process = start("run", *AGENT, "-n", 3, "-j", 1, "--format", "json")
    stdout, stderr = process.communicate(timeout=60)
    assert outcomes(json.loads(stdout)) == {"a": "FFP"}
    assert "noise at import time" in stderr
    [(pid, parent)] = [line.split() for line in lines_of("imports")]
    assert int(parent) == process.pid
    assert not any_alive([pid])


@pytest.mark.parametrize(
    ("death", "ending"), [("os._exit(0)", "exit 0"), ("ctypes.string_at(0)", "killed by SIGSEGV")]
)
def test_an_agent_that_ends_its_process_fails_and_its_neighbour_runs_again(death, ending):
    given(
        f"""
        import ctypes, os, resource, time
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

        def answer(input, trial):
            if input == "dies":
                while not os.path.exists("neighbour began"):
                    time.sleep(0.01)
                {death}
            open("neighbour began", "w").close()
            if trial.retry == 0:
                time.sleep(300)
            return "ok"
        """,
        "dies",
        "neighbour",
    )
    report = report_of("run", *AGENT, "-n", 1, "--retries", 1)
    assert outcomes(report) == {"dies": "F", "neighbour": "P"}
    last = [each for each in events_in(report["recording"], "result") if each["task"] == "dies"][-1]
    assert (last["mode"], last["reason"]) == ("crash", f"its process ended, {ending}")


def test_an_import_that_ends_its_process_is_bad_input():
    given("import os\nos._exit(0)", "a")
    assert "importing your code ended its process" in passgrid("run", *AGENT, code=2).stderr


@pytest.mark.slow
def test_an_agent_that_blocks_the_loop_for_good_fails_alone():
    given(
        """
        import asyncio, os, time

        async def answer(input, trial):
            if input == "blocks":
                while not os.path.exists("neighbour began"):
                    await asyncio.sleep(0.01)
                time.sleep(300)
            open("neighbour began", "w").close()
            if trial.retry == 0:
                await asyncio.sleep(300)
            return "ok"
        """,
        "blocks",
        "neighbour",
    )
    report = report_of("run", *AGENT, "-n", 1, "--timeout", 2)
    assert outcomes(report) == {"blocks": "F", "neighbour": "P"}


@pytest.mark.slow
def test_a_grader_that_never_lets_go_of_its_process_is_a_fail():
    write("tasks.csv", f"input,expected\n{'word ' * 20}sent!,^(\\w+\\s?)+$\n")
    write("checks.py", "import re\ndef found(answer, expected): return re.search(expected, answer)")
    options = "--tasks", "tasks.csv", "-n", 1, "--retries", 0, "--grader-timeout", 1
    report = report_of("run", *options, "--grader", "checks:found", "--", "cat")
    [result] = events_in(report["recording"], "result")
    assert result["outcome"] == "fail" and "the grader ran out of time" in result["reason"]


@pytest.mark.parametrize("killed", [False, True], ids=["orderly", "kill -9"])
def test_forks_threads_and_children_do_not_outlive_passgrid(killed):
    given(
        f"""
        import os, subprocess, threading, time

        def answer(input):
            threading.Thread(target=time.sleep, args=[300], daemon=False).start()
            pids = [os.getpid(), subprocess.Popen(["sleep", "300"], start_new_session=True).pid]
            for leaves_the_group in (False, True):
                pids.append(os.fork())
                if pids[-1] == 0:
                    if leaves_the_group:
                        os.setsid()
                    time.sleep(300)
            print(*pids, sep="\\n", file=open("pids.tmp", "w"), flush=True)
            os.rename("pids.tmp", "pids")
            time.sleep({300 if killed else 0})
            return "ok"
        """,
        "a",
    )
    process = start("run", *AGENT, "-n", 1)
    pids = wait_until(lambda: lines_of("pids"))
    if killed:
        process.kill()
    process.communicate(timeout=60)
    assert process.returncode == (-signal.SIGKILL if killed else 0)
    wait_until(lambda: not any_alive(pids))


def test_what_a_killed_trial_had_done_and_spent_is_recorded():
    given(
        """
        import time

        def answer(trial):
            trial.step(text="thinking", cost=0.25)
            open("began", "w").close()
            time.sleep(300)
        """,
        "a",
    )
    process = start("run", *AGENT, "-n", 1, "--record", "r.jsonl")
    wait_until(lambda: os.path.exists("began"))
    process.terminate()
    process.communicate(timeout=60)
    [result], [detail] = events_in("r.jsonl", "result"), events_in("r.jsonl", "detail")
    assert (result["outcome"], result["usage"]) == ("unfinished", {"cost": 0.25})
    assert detail["steps"][0]["text"] == "thinking"


def test_what_a_trial_spent_before_its_process_died_counts_and_its_key_is_masked():
    given(
        """
        import os
        os.environ["OPENAI_API_KEY"] = "sk-loaded-at-import"

        def answer(input, trial):
            trial.step(cost=1.0)
            os.write(2, os.environ["OPENAI_API_KEY"].encode())
            os._exit(1)
        """,
        "a",
    )
    process = start("run", *AGENT, "-n", 3, "-j", 1, "--max-cost", 1.5, "--record", "r.jsonl")
    process.communicate(timeout=60)
    [crash] = events_in("r.jsonl", "result")
    assert crash["usage"]["cost"] == 1
    recorded = "".join(lines_of("r.jsonl"))
    assert "[secret:OPENAI_API_KEY]" in recorded
    assert "sk-loaded" not in recorded


def test_a_grader_that_is_killed_from_elsewhere_repeats_only_the_grading():
    given(
        """
        import os

        def answer(input, trial):
            print("paid", file=open("runs", "a"), flush=True)
            return "ok"

        def grade(answer):
            if not os.path.exists("died"):
                open("died", "w").close()
                os.kill(os.getpid(), 9)
            return answer == "ok"
        """,
        "a",
    )
    assert outcomes(report_of("run", *AGENT, "--grader", "agent:grade", "-n", 1)) == {"a": "P"}
    assert lines_of("runs") == ["paid"]


def test_a_module_that_only_one_process_can_import_survives_a_death():
    given(
        """
        import fcntl, os, time
        lock = open("database.lock", "w")
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)

        def answer(input, trial):
            if (input, trial.attempt, trial.retry) == ("a", 1, 0):
                while not os.path.exists("neighbour began"):
                    time.sleep(0.01)
                os._exit(1)
            if (trial.attempt, trial.retry) == (1, 0):
                open("neighbour began", "w").close()
                time.sleep(300)
            return "ok"
        """,
        "a",
        "b",
    )
    assert outcomes(report_of("run", *AGENT, "-n", 2, "-j", 2)) == {"a": "PP", "b": "PP"}


def test_a_server_that_the_import_started_does_not_outlive_a_refusal():
    given(
        """
        import subprocess
        server = subprocess.Popen(["sleep", "300"], start_new_session=True)
        print(server.pid, file=open("server", "w"), flush=True)
        """,
        "a",
    )
    passgrid("run", *AGENT, code=2)
    assert not any_alive(lines_of("server"))


@pytest.mark.slow
def test_a_slow_exit_handler_finishes_and_a_forked_child_can_exit():
    given(
        """
        import atexit, os, sys, time
        log = open("log", "w")
        atexit.register(lambda: (time.sleep(2.5), log.write("flushed"), log.close()))

        def answer(input):
            child = os.fork()
            if child == 0:
                sys.exit(7)
            return "ok" if os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7 else "no"
        """,
        "a",
    )
    assert outcomes(report_of("run", *AGENT, "-n", 1)) == {"a": "P"}
    assert lines_of("log") == ["flushed"]


def test_the_process_gets_the_raised_limit_on_open_files():
    given(
        """
        import resource

        def answer(input):
            return "ok" if resource.getrlimit(resource.RLIMIT_NOFILE)[0] > 256 else "no"
        """,
        "a",
    )
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, limits[1]))
    try:
        assert outcomes(report_of("run", *AGENT, "-n", 1)) == {"a": "P"}
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


@pytest.mark.parametrize("options", [[], ["--isolate"]], ids=["shared", "isolated"])
@pytest.mark.parametrize("define", ["def", "async def"])
def test_a_file_that_the_module_keeps_open_is_written_out(define, options):
    given(
        f"""
        log = open("log", "w")

        {define} answer(input):
            print(input, file=log)
            return "ok"
        """,
        "a",
    )
    report_of("run", *AGENT, *options, "-n", 2, "-j", 1)
    assert lines_of("log") == ["a", "a"]


def test_a_stuck_thread_does_not_cost_the_module_its_open_file():
    given(
        """
        import time
        log = open("log", "w")

        def answer(input):
            print(input, file=log)
            time.sleep(300)
        """,
        "a",
    )
    report_of("run", *AGENT, "-n", 1, "--timeout", 1)
    assert lines_of("log") == ["a"]


def test_isolated_trials_do_not_each_load_the_price_list():
    write(
        "priced.py",
        "import sys\n"
        "def agent(input, trial):\n"
        "    was_loaded = 'genai_prices' in sys.modules\n"
        "    trial.step(model='gpt-4o', input_tokens=10, output_tokens=10)\n"
        "    return was_loaded\n",
    )
    report = report_of("run", "--python", "priced:agent", "--isolate", "-j", 1, "-n", 4)
    assert outcomes(report) == {"1": "FPPP"} and report["cost"] > 0
