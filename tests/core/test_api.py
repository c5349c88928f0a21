import asyncio
import os
import subprocess
import sys
import threading
import time

import anyio
import numpy as np
import pytest

import passgrid
from passgrid import NoVerdict, PassgridError, Result
from passgrid.core.analysis.recording.reader import Recording
from passgrid.core.input.datasets.reading import suite_from
from passgrid.core.input.settings.schema import AgentSettings, Settings
from passgrid.core.running.engine.controls import RetryErrors, RunRounds
from passgrid.core.running.engine.plan import prepare
from passgrid.core.running.engine.session import Session
from passgrid.core.running.sandbox import guardian

from support import any_alive, lines_of, outcomes, wait_until, write, write_tasks
from support.recordings import details_in

TASKS = [("a", "A"), ("b", "wrong")]


def test_the_public_surface():
    assert dir(passgrid) == sorted(passgrid.__all__)
    assert all(getattr(passgrid, name) for name in passgrid.__all__)


def test_run_and_load_agree():
    def agent(input: str) -> str:
        return input.upper()

    report = passgrid.run(agent, TASKS, attempts=3)
    assert outcomes(report.to_dict()) == {"1": "PPP", "2": "FFF"}
    assert passgrid.load("latest").to_dict() == report.to_dict()
    assert "Pass rate 50.0%" in " ".join(str(report).split())


def test_tasks_may_be_a_file_and_the_agent_a_command():
    report = passgrid.run(["echo", "ok"], write_tasks(2), attempts=2).to_dict()
    assert outcomes(report) == {"t1": "PP", "t2": "PP"}


@pytest.mark.anyio
async def test_arun_shares_the_callers_loop_and_run_works_inside_one():
    loop = asyncio.get_running_loop()

    async def agent(input):
        return asyncio.get_running_loop() is loop

    assert outcomes((await passgrid.arun(agent, ["q"], attempts=2)).to_dict()) == {"1": "PP"}
    assert outcomes(passgrid.run(agent, ["q"], attempts=2).to_dict()) == {"1": "FF"}


@pytest.mark.anyio
async def test_a_cancelled_arun_leaves_a_recording_that_says_so():
    async def agent(input):
        scope.cancel()
        await anyio.sleep_forever()

    with anyio.CancelScope() as scope:
        await passgrid.arun(agent, ["q"], attempts=1)
    report = passgrid.load("latest").to_dict()
    assert (report["interrupted"], report["trials"]["unfinished"]) == (True, 1)


def test_blocking_agents_run_past_anyios_forty_threads():
    together = threading.Barrier(60, timeout=20)
    report = passgrid.run(lambda input: together.wait() >= 0, range(60), attempts=1, jobs=60)
    assert report.to_dict()["trials"]["passed"] == 60


def raises(error):
    def agent(input):
        raise error

    return agent


async def cancels_itself(input):
    raise asyncio.CancelledError


@pytest.mark.parametrize(
    ("agent", "outcome"),
    [
        (lambda input: np.float64(1) > 0, "P"),
        (lambda: Result("text", passed=False, reason="no"), "F"),
        (raises(ValueError("bad \ud800")), "F"),
        (raises(SystemExit(0)), "F"),
        (raises(StopIteration()), "F"),
        (cancels_itself, "F"),
        (raises(NoVerdict("outage")), "E"),
    ],
)
def test_what_an_agent_may_do(agent, outcome):
    assert outcomes(passgrid.run(agent, ["q"], 1, retries=0).to_dict()) == {"1": outcome}


def test_an_answer_with_nothing_to_grade_it_by_never_reads_as_a_pass():
    def annotated(input: str) -> str:
        return "anything"

    with pytest.raises(PassgridError, match="nothing to grade it by"):
        passgrid.run(annotated, ["q"])
    report = passgrid.run(lambda input: "anything", ["q"], jobs=1).to_dict()
    assert (report["stop_reason"], outcomes(report)) == ("errors", {"1": "E"})


def test_deadlines():
    release = threading.Event()

    async def waits(input):
        await anyio.sleep_forever()

    async def blocks(input):
        time.sleep(0.1)
        return True

    for agent in (waits, blocks, lambda input: release.wait(30)):
        report = passgrid.run(agent, ["q"], 1, timeout=0.05).to_dict()
        assert outcomes(report) == {"1": "F"}
    release.set()
    assert any("cannot be killed" in warning for warning in report["warnings"])


def test_a_trial_is_not_on_the_clock_while_all_the_others_are_started():
    started, overtaken_by = [], []

    async def agent(input):
        started.append(input)
        before = len(started)
        await anyio.lowlevel.checkpoint()
        overtaken_by.append(len(started) - before)
        return True

    passgrid.run(agent, range(200), 2, jobs=200)
    assert len(overtaken_by) == 400 and max(overtaken_by) <= 1


def test_a_trial_has_its_own_prints_steps_and_folder_but_not_the_expected_answer(capsys):
    def agent(input, trial):
        print("to stdout")
        print("to stderr", file=sys.stderr)
        assert not list(trial.dir.iterdir())
        assert dict(trial.fields) == {"Level": 3} and trial.fields["level"] == 3
        trial.step(tool="add", arguments={"n": np.int64(3)}, result=[4], cost=0.25)
        trial.step(model="m", text="line\u2028break", input_tokens=7, output_tokens=2)
        return "ok"

    report = passgrid.run(agent, [{"input": "q", "expected": "ok", "Level": 3}], 1).to_dict()
    (detail,) = details_in(report["recording"])
    assert (detail.answer, detail.stdout, detail.stderr) == ("ok", "to stdout\n", "to stderr\n")
    assert [(s.kind, s.name, s.arguments, s.text) for s in detail.steps] == [
        ("tool", "add", {"n": 3}, "[4]"),
        ("model", "m", None, "line\u2028break"),
    ]
    assert (report["cost"], report["tokens"]) == (0.25, 9)
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: passgrid.run(["true"], precision=3), "write 3% or 0.03"),
        (lambda: passgrid.run(["true"], atempts=3), "Did you mean 'attempts'"),
        (lambda: passgrid.run(["true"], attempts=0), "at least 1"),
        (lambda: passgrid.run(lambda a, b: True), "needs 'b'"),
        (lambda: passgrid.summarize([[1, 0.5]]), r"outcomes\[0\]\[1\] is 0.5"),
        (lambda: passgrid.summarize([[1], [1, 0]]), "not a table"),
        (lambda: passgrid.load("nothing"), "no file or recording"),
        (lambda: passgrid.load("support-desk", scorrer="x"), "Did you mean 'scorer'"),
    ],
)
def test_bad_arguments(call, words):
    with pytest.raises(PassgridError, match=words):
        call()


def test_the_state_folded_from_the_recording_equals_the_live_state():
    async def agent(input, trial):
        await anyio.sleep(trial.seed % 7 / 1000)
        trial.step(tool="work", cost=0.013, input_tokens=trial.seed % 100)
        if (trial.seed + trial.retry) % 5 < 2 or trial.seed % 11 == 0:
            raise NoVerdict(f"outage {trial.seed % 3}")
        return trial.seed % 3 > 0

    settings = Settings(agent=AgentSettings(python="agent"), attempts=6, jobs=16, seed=1)
    session = Session.create(prepare(settings, suite_from(range(20), settings), {"agent": agent}))
    session.start()
    session.wait()
    with session.held_open():
        for command in (RetryErrors(), RunRounds(8)):
            session.send(command)
            session.wait()
    session.close()
    with Recording(session.path) as recording:
        recording.catch_up()
    live, folded = vars(session.state), vars(recording.state)
    assert session.state.status.shape == (1, 20, 8)
    assert len(np.unique(session.state.status)) == 3
    for name in live.keys() - {"_prefixes", "plans", "_status", "_slots", "_header_rows"}:
        assert live[name] == folded[name], name
    for name in ("status", "slots"):
        assert getattr(session.state, name).tobytes() == getattr(recording.state, name).tobytes()
    assert str(live["plans"]) == str(folded["plans"])


def test_trials_that_want_a_folder_at_once_share_one_guardian(monkeypatch):
    """Of several guardians, one was told to end and another was waited for, for ever."""
    guardians, together = [], threading.Barrier(8)

    class SlowToStart(subprocess.Popen):
        def __init__(self, command, **options):
            if guardian.__file__ in command:
                guardians.append(command)
                assert len(guardians) == 1
                time.sleep(0.05)
            super().__init__(command, **options)

    def agent(trial):
        together.wait(30)
        return trial.dir.is_dir()

    monkeypatch.setattr(subprocess, "Popen", SlowToStart)
    assert outcomes(passgrid.run(agent, attempts=8, jobs=8).to_dict()) == {"1": "P" * 8}
    assert len(guardians) == 1


def test_a_python_agents_child_ends_when_the_caller_is_killed():
    script = write(
        "caller.py",
        """
        import subprocess, time, passgrid

        def agent():
            child = subprocess.Popen(["sleep", "300"], start_new_session=True)
            print(child.pid, file=open("pids", "a"), flush=True)
            time.sleep(300)

        passgrid.run(agent, attempts=1)
        """,
    )
    with subprocess.Popen([sys.executable, script]) as caller:
        pids = wait_until(lambda: lines_of("pids"))
        caller.kill()
    wait_until(lambda: not any_alive(pids))


def test_a_run_that_returns_leaves_the_callers_children_and_environment_alone():
    """An agent may start a server on first use, and keep it for the program's next campaign."""
    servers, before = [], dict(os.environ)

    def agent():
        servers.append(subprocess.Popen(["sleep", "300"]))
        return True

    passgrid.run(agent, attempts=1)
    with servers[0] as server:
        still_running = server.poll() is None
        server.kill()
    assert still_running
    assert dict(os.environ) == before


def test_overlapping_runs_cannot_disagree_on_a_variable():
    refusals = []

    def agent():
        with pytest.raises(PassgridError, match="given WORD a different value") as caught:
            passgrid.run(lambda: True, attempts=1, env={"WORD": "two"})
        refusals.append(caught.value)
        return os.environ["WORD"] == "one"

    report = passgrid.run(agent, attempts=1, env={"WORD": "one"})
    assert outcomes(report.to_dict()) == {"1": "P"}
    assert len(refusals) == 1
    assert "WORD" not in os.environ
