"""The installed command in a real pseudo-terminal."""

import json
import os
import re
import signal
import subprocess

import pytest

from support import events_in, outcomes, passgrid, report_of, wait_until, write, write_tasks
from support.terminal import Terminal

HELD = ["sh", "-c", "[ $PASSGRID_ATTEMPT = 1 ] || until [ -e go ]; do sleep 0.05; done; echo ok"]
RUN = ["run", "--tasks", "tasks.csv", "-n", 3, "--record", "r.jsonl", "--", *HELD]


def test_a_campaign_from_the_first_frame_to_the_report():
    write_tasks(4)
    with Terminal(*RUN) as terminal:
        terminal.expect("1/1")
        terminal.resize(120, 40)
        terminal.expect("8/8 running")
        write("go", "")
        terminal.expect("DONE")
        terminal.send("\r")
        terminal.expect("input 1")
        assert terminal.process.poll() is None
        terminal.send("q")
        assert terminal.exit_code() == 0
        assert terminal.usable and "No failure in 3: 4 tasks" in terminal.after_the_screen


def test_output_streams_into_the_trial_view():
    script = "echo first; until [ -e go ]; do sleep 0.05; done; echo second >&2; sleep 60"
    with Terminal("run", "--name", "slow", "--", "sh", "-c", script) as terminal:
        terminal.expect("LIVE")
        terminal.send("\r")
        terminal.expect("first")
        write("go", "")
        terminal.expect("second")


def test_ctrl_c_twice_exits_130_with_the_resume_command():
    write_tasks(4)
    with Terminal(*RUN) as terminal:
        terminal.expect("1/1")
        terminal.send("\x03")
        terminal.expect("Ctrl+C kills them")
        terminal.send("\x03")
        assert terminal.exit_code() == 130
        assert terminal.usable and "passgrid resume r.jsonl" in terminal.after_the_screen


def test_a_term_signal_restores_the_terminal():
    write_tasks(4)
    for arguments in (RUN, ["replay", "support-desk"]):
        with Terminal(*arguments) as terminal:
            terminal.expect("Pass rate")
            terminal.process.send_signal(signal.SIGTERM)
            assert terminal.exit_code() == 130 and terminal.usable


def test_a_closed_terminal_leaves_a_pause_in_force_and_a_watcher_lifts_it():
    write_tasks(4)
    with Terminal("run", "-j", 4, *RUN[1:]) as terminal:
        terminal.expect("1/1")
        terminal.send("p")
        terminal.expect("WORK PAUSED")
        terminal.hang_up()
        write("go", "")
        wait_until(lambda: not report_of_status()["running"])
        assert report_of_status()["state"] == "paused"
        assert len(events_in("r.jsonl", "start")) < 12
        with Terminal("watch") as watcher:
            watcher.expect("WORK PAUSED")
            watcher.send("p")
            watcher.expect("DONE")
        wait_until(lambda: terminal.process.poll() is not None)
        assert terminal.process.returncode == 0
    assert set(outcomes(report_of("report")).values()) == {"PPP"}


def report_of_status():
    return json.loads(passgrid("ctl", "r.jsonl", "status", "--format", "json").stdout)


def test_a_key_leaves_the_screen_and_a_killed_watcher_costs_nothing():
    write_tasks(4)
    try:
        with Terminal(*RUN) as terminal:
            terminal.expect("1/1")
            terminal.send("D")
            assert terminal.exit_code() == 0
            assert terminal.usable and "passgrid watch r.jsonl" in terminal.after_the_screen
        with Terminal("watch") as killed, Terminal("watch") as leaving:
            killed.expect("LIVE")
            leaving.expect("LIVE")
            killed.process.kill()
            leaving.send("q")
            assert leaving.exit_code() == 0
        assert report_of_status()["state"] == "running"
    finally:
        write("go", "")
    assert "No failure in 3" in passgrid("ctl", "r.jsonl", "wait").stdout


@pytest.mark.parametrize("flags", [[], ["--no-notify"]])
def test_the_title_and_the_bell_say_that_it_has_ended_and_take_no_control_code(flags):
    name = "a\x1b]0;owned\x07b"
    with Terminal("run", *flags, "--name", name, "-n", 3, "--", *HELD) as terminal:
        terminal.expect("LIVE")
        write("go", "")
        terminal.expect("DONE")
        terminal.send("q")
        assert terminal.exit_code() == 0
        assert b"\x1b]0;owned" not in terminal.raw
        assert (b"\x1b]2;done \xc2\xb7 passes 100" in terminal.raw) == (not flags)
        # Textual ends its code for the pointer's shape with the bell's byte.
        assert re.sub(rb"\x1b]22;\w+\x07", b"", terminal.raw).count(b"\x07") == (0 if flags else 1)


def test_an_exception_in_a_widget_costs_no_trial_and_leaves_the_terminal_usable():
    write_tasks(4)
    fault = (
        "from passgrid.tui.screens.rates import HistoryPanel\nHistoryPanel.body = lambda *_: 1 / 0"
    )
    with Terminal(*RUN, PYTHONPATH=str(write("faulty/sitecustomize.py", fault).parent)) as terminal:
        terminal.expect("1/1")
        terminal.send("r")
        terminal.expect("The screen failed (ZeroDivisionError")
        assert terminal.usable
        write("go", "")
        assert terminal.exit_code() == 0
        assert "Traceback" not in terminal.after_the_screen
    assert [event["outcome"] for event in events_in("r.jsonl", "result")] == ["pass"] * 12


@pytest.mark.parametrize("victim", ["screen", "engine"])
def test_killing_either_process_leaves_the_terminal_usable(victim):
    write_tasks(4)
    with Terminal(*RUN, wrapped=victim == "engine") as terminal:
        terminal.expect("1/1")
        own = ["-s", str(terminal.process.pid)]
        screen = int(subprocess.check_output(["pgrep", *own, "-f", "screen_process"]))
        engine = int(subprocess.check_output(["ps", "-o", "ppid=", "-p", str(screen)]))
        os.kill(screen if victim == "screen" else engine, signal.SIGKILL)
        wait_until(lambda: terminal.text() and terminal.usable)
        write("go", "")
        if victim == "screen":
            assert terminal.exit_code() == 0 and "No failure in 3" in terminal.after_the_screen


def test_what_a_python_agent_writes_stays_off_the_screen():
    write(
        "agent.py",
        "import os\ndef run(input):\n    print('NOISE'); os.system('echo NOISE; echo NOISE >&2')\n    return True\n",
    )
    with Terminal("run", "--python", "agent:run") as terminal:
        terminal.expect("DONE")
        terminal.send("q")
        assert terminal.exit_code() == 0
        assert b"NOISE" not in terminal.raw and "No failure in 10" in terminal.after_the_screen


def test_no_color():
    with Terminal("replay", "support-desk", "--speed", 1000, NO_COLOR="1") as terminal:
        terminal.expect("✗")
        codes = {
            int(code)
            for found in re.findall(rb"\x1b\[([\d;]+)m", terminal.raw)
            for code in found.split(b";")
        }
        assert codes <= {0, 1, 2, 4, 7, 39, 49}


def test_bare_passgrid_picks_a_recording_to_resume_or_replay():
    passgrid("run", "-n", 2, "--name", "mine", "--", "true")
    for key, words in (("\r", "REPLAY"), ("u", "DONE")):
        with Terminal() as terminal:
            terminal.expect("mine")
            terminal.send(key)
            terminal.expect(words)
            terminal.send("q")
            assert terminal.exit_code() == 0 and "No failure in 2" in terminal.after_the_screen


def test_f_shows_a_running_trials_diff_and_then_its_last():
    write("repo/a.txt", "old\n")
    here = os.getcwd()
    script = "; ".join(
        f"echo {word} > a.txt; echo wrote {word}; until [ -e {here}/{word} ]; do sleep 0.05; done"
        for word in ("first", "second")
    )
    options = ["-n", 1, "--template", "repo", "--sandbox", "folder", "--name", "coding"]
    with Terminal("run", *options, "--", "sh", "-c", f"{script}; echo third > a.txt") as terminal:
        terminal.expect("LIVE")
        terminal.send("\r")
        terminal.expect("wrote first")
        terminal.send("f")
        terminal.expect("+first")
        write("first", "")
        wait_until(lambda: terminal.send("f") or "+second" in terminal.text())
        assert "so far" in terminal.text() and "f refresh" in terminal.text()
        write("second", "")
        terminal.expect("+third")
        assert "so far" not in terminal.text()


def test_a_named_monitor_shows_its_address_while_it_waits():
    with Terminal("monitor", "--listen", 0, "--name", "shop") as terminal:
        terminal.expect("Waiting for the first run on")
        terminal.expect("│ http://127.0.0.1:")
