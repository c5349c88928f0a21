"""A detached campaign, steered from other processes."""

import json
import os
import signal
import socket
import stat
from contextlib import contextmanager
from pathlib import Path

import pytest

from passgrid.core.analysis.recording.writer import has_writer
from passgrid.core.running.engine.control_socket import address_of

from support import (
    events_in,
    outcomes,
    passgrid,
    report_of,
    start,
    wait_until,
    write,
    write_tasks,
)

# The second attempt of t1 waits for a file.
SCRIPT = """
[ $PASSGRID_TASK$PASSGRID_ATTEMPT = t12 ] && until [ -e go ]; do sleep 0.05; done
echo ok
"""
RUN = ["--tasks", "tasks.csv", "-n", 3, "--record", "r.jsonl"]
AGENT = ["--", "sh", "-c", SCRIPT]


def ctl(*arguments, **options):
    return passgrid("ctl", "r.jsonl", *arguments, **options)


def status():
    return json.loads(ctl("status", "--format", "json").stdout)


def only_the_held_trial_runs():
    wait_until(lambda: len(events_in("r.jsonl", "result")) == 11)


@contextmanager
def running(*flags):
    with start("run", *RUN, *flags, *AGENT) as campaign:
        try:
            yield campaign
        finally:
            campaign.kill()  # Else a failed assertion would wait for the held trial for ever.


@pytest.fixture
def detach():
    def begin(*flags):
        write_tasks(4)
        where = report_of("run", "--detach", *RUN, *flags, *AGENT, fresh=True)
        only_the_held_trial_runs()
        return where

    yield begin
    write("go", "")
    if Path("r.jsonl").exists() and has_writer(Path("r.jsonl")):
        start("ctl", "r.jsonl", "stop", "--now").communicate()


def test_a_campaign_is_left_found_again_steered_and_awaited(detach):
    where = detach("--min-task-rate", "100%", "--on-end", "cat > ended.json")
    assert where == {"id": events_in("r.jsonl")[0]["id"], "recording": str(Path.cwd() / "r.jsonl")}
    now = status()
    assert now["state"] == "running" and now["trials"]["passed"] == 11
    assert [(trial["task"], trial["attempt"]) for trial in now["running"]] == [("t1", 2)]
    assert report_of("list")[0]["id"] == where["id"]

    ctl("pause")
    ctl("set", "-n", 4, "-j", 2)
    assert status()["state"] == "paused" and len(events_in("r.jsonl", "start")) == 12
    ctl("unpause")
    assert "is not running" in ctl("kill", "--task", "t1", "--attempt", 1, code=2).stderr
    ctl("kill", "--task", "t1", "--attempt", 2)

    report = json.loads(ctl("wait", "--format", "json", code=1).stdout)
    assert outcomes(report)["t1"] == "PFPP"
    assert any("by hand" in warning for warning in report["warnings"])
    assert outcomes(json.loads(Path("ended.json").read_text())) == outcomes(report)
    assert status()["state"] == "ended"
    assert "not running" in ctl("pause", code=2).stderr


def test_a_new_timeout_reaches_a_running_trial_and_a_resume(detach):
    detach()
    ctl("set", "--timeout", "1s")
    report = json.loads(ctl("wait", "--format", "json").stdout)
    assert outcomes(report)["t1"] == "PFP"
    assert any("a timeout of" in warning for warning in report["warnings"])
    assert outcomes(report_of("resume", "r.jsonl", "-n", 4))["t1"] == "PFPP"


def test_a_refused_change_changes_nothing(detach):
    detach()
    assert "already begun" in ctl("set", "-n", 1, "-j", 2, code=2).stderr
    assert "cannot be enforced" in ctl("set", "--max-cost", 5, code=2).stderr
    assert "nothing to set" in ctl("set", code=2).stderr
    assert not events_in("r.jsonl", "rule") and not events_in("r.jsonl", "pace")


def test_only_the_owner_reaches_the_socket_and_nonsense_disturbs_nothing(detach):
    detach()
    address = address_of(Path("r.jsonl"))
    assert stat.S_IMODE(address.stat().st_mode) == 0o600
    assert stat.S_IMODE(address.parent.stat().st_mode) == 0o700
    for line in (b'{"type":"Change","jobs":0}', b'{"type":"Peek","slot":[9,9]}', b"[" * 5000):
        with socket.socket(socket.AF_UNIX) as client, client.makefile("rb") as replies:
            client.connect(str(address))
            client.sendall(line + b"\n")
            assert "not a command" in json.loads(replies.readline())["error"]
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(str(address))
        client.sendall(b'{"type":"Stop","kill":tr')
    write("go", "")
    assert "No failure in 3" in ctl("wait").stdout
    assert not address.exists()


def test_a_campaign_killed_in_the_middle_of_a_command_loses_no_verdict():
    write_tasks(4)
    with running() as campaign:
        only_the_held_trial_runs()
        os.kill(campaign.pid, signal.SIGSTOP)
        with socket.socket(socket.AF_UNIX) as client:
            client.connect(str(address_of(Path("r.jsonl"))))
            client.sendall(b'{"type":"Change","attempts":9}\n')
            campaign.kill()
            campaign.wait()
    assert "stale socket" in ctl("pause", code=2).stderr
    assert "died" in ctl("wait", code=4).stderr
    write("go", "")
    assert set(outcomes(report_of("resume", "r.jsonl")).values()) == {"PPP"}
    assert len(events_in("r.jsonl", "start")) == 13


@pytest.mark.slow
def test_a_stalled_trial_is_named_in_plain_lines_and_in_the_status():
    write_tasks(4)
    with running("--display", "plain") as campaign:
        wait_until(lambda: events_in("r.jsonl", "stall"))
        now = status()
        assert now["running"][0]["stalled"] and now["trials"]["counted"] == 12
        lines = (line for line in campaign.stderr if "stalled" in line.lower())
        assert "t1 #2" in next(line for line in lines if "Recording" not in line)
        write("go", "")
        assert "No failure in 3" in campaign.communicate()[0]


def test_bad_input_is_refused_before_it_detaches():
    assert (
        "missing.csv"
        in passgrid(
            "run", "--detach", "--tasks", "missing.csv", "--", "true", code=2, fresh=True
        ).stderr
    )


def test_on_end_runs_after_an_interrupt_and_its_failure_is_reported():
    write_tasks(4)
    with running("--on-end", "cat > ended.json; exit 7") as campaign:
        only_the_held_trial_runs()
        campaign.terminate()
        assert "--on-end command failed" in campaign.communicate()[0]
    assert campaign.returncode == 130
    assert json.loads(Path("ended.json").read_text())["interrupted"]
