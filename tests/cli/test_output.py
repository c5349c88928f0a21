"""The tables of writers and views, and Ctrl+C in each stretch of a live run."""

import fcntl
import os
import signal
import subprocess
import sys
from pathlib import Path
from typing import get_args, get_type_hints

import pytest

from passgrid.cli import formats
from passgrid.cli.options import DISPLAYS
from passgrid.core.input.settings.schema import Settings

from support import ROOT, events_in, passgrid, start, wait_until, write, write_tasks
from support.terminal import Terminal

CTRL_C = "\x03"


def choices_of(setting):
    return get_args(get_type_hints(Settings)[setting])


def at_python_start(code):
    """The environment in which each Python process runs this code first."""
    return {"PYTHONPATH": str(write("site/sitecustomize.py", code).parent.absolute())}


@pytest.fixture
def started():
    """Starts the command, and kills it after the test if it hangs."""
    processes = []

    def start_one(*arguments, **options):
        processes.append(start(*arguments, **options))
        return processes[-1]

    yield start_one
    for process in processes:
        process.kill()
        process.communicate()


def test_the_settings_offer_the_choices_of_the_tables():
    assert choices_of("format") == tuple(formats.CAMPAIGN) == tuple(formats.DRY_RUN)
    assert choices_of("display") == DISPLAYS


def test_the_tables_load_nothing_heavy():
    script = "import sys, passgrid.cli.formats; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numpy", "textual", "msgspec", "passgrid.core.analysis"} & set(loaded)


def test_a_format_that_a_monitor_lacks_is_refused_with_those_it_has():
    done = passgrid(
        "report", ROOT / "tests/frozen/format-1-monitor.jsonl", "--format", "csv", code=2
    )
    assert "has no csv report. Use one of these formats: text, json, markdown, html." in done.stderr


def test_a_ctrl_c_stops_the_run_whatever_the_agents_import_catches():
    write(
        "agent.py",
        """
        import os, signal, time
        try:
            os.kill(os.getppid(), signal.SIGINT)
            time.sleep(60)
        except BaseException:
            pass
        def run(input):
            return True
        """,
    )
    passgrid("run", "--python", "agent:run", "--record", "r.jsonl", code=130)
    assert not Path("r.jsonl").exists()


def test_a_ctrl_c_that_is_dropped_while_the_commands_load_still_stops_the_run():
    env = at_python_start(
        """
        import os, signal, sys, time
        class Interrupted:
            def __del__(self):
                os.kill(os.getpid(), signal.SIGINT)
                time.sleep(60)
        def on_event(event, arguments):
            if event == "import" and arguments[0] == "click":
                Interrupted()
        sys.addaudithook(on_event)
        sys.unraisablehook = lambda unraisable: None
        """
    )
    passgrid("run", "--", "touch", "began", code=130, env=os.environ | env)
    assert not Path("began").exists()


def test_ctrl_c_while_the_screen_loads_stops_the_run_without_a_screen():
    env = at_python_start(
        """
        import os, sys, time
        if "passgrid.cli.screen_process" in sys.orig_argv:
            open("loading", "w").close()
            while not os.path.exists("go"):
                time.sleep(0.02)
        """
    )
    agent = "touch began; until [ -e go ]; do sleep 0.05; done"
    with Terminal("run", "--record", "r.jsonl", "--", "sh", "-c", agent, **env) as terminal:
        wait_until(lambda: Path("loading").exists() and Path("began").exists())
        terminal.send(CTRL_C)
        wait_until(lambda: events_in("r.jsonl", "pace"))
        write("go", "")
        assert terminal.exit_code() == 130
        assert b"Traceback" not in terminal.raw and b"\x1b[?1049h" not in terminal.raw
    assert [event["outcome"] for event in events_in("r.jsonl", "result")] == ["pass"]


def test_ctrl_c_on_the_screen_leaves_an_agent_that_blocks_the_event_loop():
    write("agent.py", "import time\nasync def run(input):\n    time.sleep(600)\n")
    env = at_python_start(
        """
        import sys
        if "run" in sys.orig_argv:
            from passgrid.cli import live_campaign
            live_campaign.LiveCampaign.patience_seconds = 0.1
        """
    )
    with Terminal("run", "--python", "agent:run", **env) as terminal:
        terminal.expect("LIVE")
        terminal.send(CTRL_C * 3)
        assert terminal.exit_code() == 130
        assert terminal.usable and "leaving without it" in terminal.after_the_screen


def test_a_screen_that_is_killed_during_a_pause_leaves_it_to_be_lifted():
    write_tasks(2)
    agent = "until [ -e go ]; do sleep 0.05; done; echo ok"
    with Terminal("run", "--tasks", "tasks.csv", "-j", 1, "--", "sh", "-c", agent) as terminal:
        terminal.expect("LIVE")
        terminal.send("p")
        terminal.expect("PAUS")
        # The command's own process stands in for the campaign's, whose child is the screen.
        campaign = subprocess.check_output(["pgrep", "-P", str(terminal.process.pid)], text=True)
        own = ["-P", ",".join(campaign.split())]
        screen = int(subprocess.check_output(["pgrep", *own, "-f", "screen_process"]))
        os.kill(screen, signal.SIGKILL)
        terminal.expect("The screen was killed. No trial is affected")
        write("go", "")
        assert "paused" in passgrid("ctl", "latest", "status").stdout.lower()
        passgrid("ctl", "latest", "unpause")
        assert terminal.exit_code() == 0 and "No failure in 10" in terminal.after_the_screen


def test_a_thread_that_outlasts_the_campaign_does_not_hold_up_the_exit(started):
    write(
        "agent.py",
        """
        import asyncio, time
        async def run(input):
            asyncio.get_running_loop().run_in_executor(None, time.sleep, 600)
            return True
        """,
    )
    process = started("run", "-n", 1, "--python", "agent:run", "--record", "r.jsonl")
    report, progress = process.communicate(timeout=30)
    assert process.returncode == 0 and "1 trial" in report and "Traceback" not in progress


@pytest.mark.skipif(sys.platform != "linux", reason="sets the size of a pipe")
def test_ctrl_c_ends_a_report_that_nobody_reads(started):
    write_tasks(8)
    reader, writer = os.pipe()
    with open(reader, "rb", buffering=0) as pipe:
        fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 4096)
        os.environ.pop("PYTHONUNBUFFERED", None)
        arguments = ["--tasks", "tasks.csv", "-n", 1, "--format", "html", "--", "echo", "ok"]
        process = started("run", *arguments, stdout=writer)
        os.close(writer)
        pipe.read(1)
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130


def test_a_second_ctrl_c_leaves_a_monitor_that_waits_for_its_alarm_command(started):
    write("runs.jsonl", '{"task": "a", "outcome": "fail"}\n' * 100)
    alarm = "touch paging; until [ -e go ]; do sleep 0.05; done"
    process = started("monitor", "runs.jsonl", "--min-rate", "90%", "--on-alarm", alarm)

    def interrupt_and_look():
        process.send_signal(signal.SIGINT)
        return process.poll() is not None

    try:
        wait_until(Path("paging").exists)
        wait_until(interrupt_and_look)
    finally:
        write("go", "")
    assert "leaving before the monitor has finished" in process.stderr.read()
    assert process.returncode in (130, -signal.SIGINT)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_ends_a_playback_and_only_a_hang_up_costs_its_report(started, number):
    process = started("replay", "support-desk", "--speed", 5, "--display", "plain")
    assert process.stderr.readline()
    process.send_signal(number)
    report, _ = process.communicate(timeout=30)
    if number == signal.SIGHUP:
        assert (process.returncode, report) == (-signal.SIGHUP, "")
    else:
        assert process.returncode == 130 and "support-desk" in report
