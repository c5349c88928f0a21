"""A machine that lets the campaign down. What was recorded must still open."""

import os
import random
import resource
import shutil
import subprocess
import time
from collections import Counter
from pathlib import Path

import pytest

import passgrid as library
from passgrid.core.running.sandbox import guardian

from support import (
    PASSGRID,
    any_alive,
    clock,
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


def results_written():
    return Path("r.jsonl").read_bytes().count(b'"type":"result"')


def test_kills_at_random_moments_lose_no_recorded_trial():
    """`make test-kills` makes it 200."""
    write_tasks(50)
    chance, began = random.Random(0), time.monotonic()
    agent = ["sh", "-c", 'echo "$PASSGRID_TASK $PASSGRID_ATTEMPT" >> ran; echo ok']
    passgrid("run", "--tasks", "tasks.csv", "-n", 1, "--record", "r.jsonl", "--", *agent)
    start_up, recorded, runs_when_recorded = time.monotonic() - began, {}, {}
    for _ in range(int(os.environ.get("KILLS", 6))):
        before = results_written()
        process = start("resume", "r.jsonl", "-n", 10_000)
        # Most fall among the trials, and the rest while it is opening the recording.
        if chance.random() < 0.8:
            wait_until(lambda before=before: results_written() > before + 1, 60)
            time.sleep(chance.uniform(0, 0.15))
        else:
            time.sleep(chance.uniform(0, start_up))
        process.kill()
        process.communicate()
        results = events_in("r.jsonl", "result")
        now = {f"{each['task']} {each['attempt']}": each for each in results}
        assert len(now) == len(results) and recorded.items() <= now.items()
        ran, recorded = Counter(lines_of("ran")), now
        runs_when_recorded = {slot: ran[slot] for slot in now} | runs_when_recorded
        assert all(ran[slot] == times for slot, times in runs_when_recorded.items())
    report = report_of("report", "r.jsonl")
    assert len(recorded) > 50
    assert report["trials"]["passed"] == len(recorded)
    assert not any("damaged" in text for text in report["warnings"])


def test_read_only_folders():
    bound = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    if bound and not (shutil.which("setpriv") and subprocess.run([*bound, "true"]).returncode == 0):
        pytest.skip("permissions do not bind this user")

    def run(*arguments, **env):
        done = subprocess.run(
            [*bound, PASSGRID, *arguments], capture_output=True, text=True, env=os.environ | env
        )
        assert "Traceback" not in done.stderr
        return done.returncode, done.stderr

    (locked := Path("locked").absolute()).mkdir()
    passgrid("run", "-n", 1, "--record", "locked/r.jsonl", "--", "true")
    (locked / "r.jsonl").chmod(0o444), locked.chmod(0o555)
    for arguments, env in (
        (["run", "--", "true"], {"XDG_DATA_HOME": str(locked)}),
        (["resume", "locked/r.jsonl", "-n", "2"], {}),
        (["report", "locked/r.jsonl", "-o", "locked/out.txt"], {}),
        (["init", "locked"], {}),
    ):
        code, said = run(*arguments, **env)
        assert code == 2 and "permission denied" in said
    nowhere = dict.fromkeys(("XDG_DATA_HOME", "XDG_CACHE_HOME", "TMPDIR"), str(locked))
    assert run("run", "-n", "1", "--record", "r.jsonl", "--", "true", **nowhere)[0] == 0
    assert run("report", "locked/r.jsonl", **nowhere)[0] == run("list", **nowhere)[0] == 0


def test_a_full_disk_under_a_monitor_a_report_and_an_import():
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    write("runs.csv", "task,passed\n" + "a,true\n" * 100)
    said = passgrid(
        "monitor", "runs.csv", "--once", "--record", "m.jsonl", code=4, preexec_fn=small_disk
    ).stdout
    assert "cannot be written" in said and report_of("report", "m.jsonl")["runs"] == 0
    assert "file too large" in passgrid("report", "runs.csv", code=2, preexec_fn=small_disk).stderr
    passgrid("run", "-n", 1, "--", "true")
    with open("out", "w") as out:
        done = subprocess.run(
            [PASSGRID, "report", "--format", "html"],
            stdout=out,
            stderr=subprocess.PIPE,
            preexec_fn=small_disk,
        )
    assert done.returncode == 2 and b"the report cannot be written" in done.stderr


def test_a_second_writer_is_turned_away_and_the_first_goes_on():
    first = start(
        "run",
        "-n",
        1,
        "--record",
        "r.jsonl",
        "--",
        "sh",
        "-c",
        "until [ -e go ]; do sleep 0.1; done",
    )
    wait_until(lambda: events_in("r.jsonl", "start"))
    try:
        assert "another passgrid is writing it" in passgrid("resume", "r.jsonl", code=2).stderr
    finally:
        Path("go").touch()
    assert first.wait() == 0 and outcomes(report_of("report", "r.jsonl")) == {"1": "P"}


def test_a_clock_that_jumps_moves_no_deadline_and_no_event(monkeypatch):
    real, jumps = time.time, iter([86_400, -86_400 * 400] * 3)

    def agent(input):
        monkeypatch.setattr(time, "time", lambda by=next(jumps): real() + by)  # noqa: B008
        return True

    report = library.run(agent, ["a"], 6, jobs=1, timeout="1m", max_time="5m").to_dict()
    times = [
        event.get("t", 0) for event in events_in(report["recording"]) if event["type"] != "detail"
    ]
    assert outcomes(report) == {"1": "P" * 6} and times == sorted(times) and times[-1] < 60


def test_what_stands_in_for_linuxs_pidfd_and_proc(monkeypatch):
    monkeypatch.delattr(os, "pidfd_open", raising=False)
    monkeypatch.setattr(guardian, "_from_proc", guardian._from_ps)
    agent = ["sh", "-c", "[ $PASSGRID_ATTEMPT = 1 ] && exit; sleep 99 & echo $! > pid; wait"]
    with clock.skipping(60, when=lambda: lines_of("pid")):
        report = library.run(agent, attempts=2, jobs=1, timeout=60).to_dict()
    assert outcomes(report) == {"1": "PF"}
    assert not any_alive([lines_of("pid")[0]])


def test_repeats_that_a_cache_answers_are_pointed_out():
    seen = set()

    def agent(input):
        if input not in seen:
            seen.add(input)
            clock.skip(10)
        return True

    report = library.run(agent, ["a", "b", "c"], 3, jobs=1, no_overlap=True)
    assert "a cache may be answering" in str(report)
