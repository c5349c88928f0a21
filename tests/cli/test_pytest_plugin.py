"""The plug-in, in real pytest runs."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from support import lines_of, outcomes, report_of, write
from support.screens import replaying

SUITE = """
import itertools, unittest, pytest, passgrid

def note(what):
    with open("log", "a") as log:
        print(what, file=log)

@pytest.fixture(scope="module")
def wide():
    note("wide up")
    yield
    note("wide down")

@pytest.fixture
def fresh(wide):
    yield []
    note("fresh down")

@pytest.fixture
def broken():
    raise OSError("no database")

@pytest.fixture
def anyio_backend():
    return "asyncio"

numbers, thirds, outages = itertools.count(), itertools.count(), itertools.count()

@pytest.mark.passgrid(attempts=40, min_rate=0.7)
def test_sure(fresh, tmp_path, caplog):
    assert not fresh and not list(tmp_path.iterdir())
    fresh.append((tmp_path / "x").touch())

@pytest.mark.passgrid(attempts=4, min_rate="70%")
def test_undecided():
    pass

@pytest.mark.passgrid(attempts=40, min_rate=0.7)
def test_hopeless():
    assert 1 == 2, "it never works"

@pytest.mark.passgrid(attempts=60, min_rate=0.2)
def test_good_enough():
    assert next(thirds) % 3

@pytest.mark.passgrid(attempts=4)
def test_flaky():
    assert next(numbers) != 2

@pytest.mark.passgrid(3)
@pytest.mark.parametrize("n", [1, 2])
@pytest.mark.anyio
async def test_anyio(n):
    assert n == 1

@pytest.mark.passgrid(2)
@pytest.mark.asyncio
async def test_asyncio(fresh):
    assert not fresh

@pytest.mark.passgrid(2)
class TestMethods:
    def test_instance(self):
        assert not vars(self)
        self.used = True

@pytest.mark.passgrid(2)
class Old(unittest.TestCase):
    def test_old(self):
        self.assertFalse(hasattr(self, "used"))
        self.used = True

@pytest.mark.passgrid
def test_broken(broken):
    pass

@pytest.mark.passgrid(3)
def test_outage():
    if next(outages) == 1:
        raise passgrid.NoVerdict("the provider is down")

@pytest.mark.passgrid
@pytest.mark.skip
def test_skipped():
    pass

@pytest.mark.passgrid(tries=3)
def test_misspelt():
    pass

def test_plain():
    note("plain")
"""


def run_pytest(*arguments, code, plugins=()):
    write("pytest.ini", "[pytest]")
    command = [sys.executable, "-m", "pytest", "--disable-plugin-autoload", "--strict-markers"]
    command += [f"-p{name}" for name in ("passgrid", *plugins)]
    done = subprocess.run([*command, *arguments], capture_output=True, text=True, timeout=100)
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.mark.parametrize("workers", ["0", "2"])
def test_marked_tests_are_rerun_judged_and_recorded(workers):
    write("test_a.py", SUITE)
    plugins = "xdist", "anyio", "asyncio"
    shown = run_pytest("-rA", "-n", workers, code=1, plugins=plugins)
    assert "5 failed, 7 passed, 1 skipped" in shown and "2 errors in" in shown
    passed = {line.split("::")[-1] for line in shown.splitlines() if line.startswith("PASSED")}
    assert passed == {
        *("test_sure", "test_good_enough", "test_anyio[1]", "test_asyncio"),
        *("test_instance", "test_old", "test_plain"),
    }
    assert "it never works" in shown and "Gate undecided" in shown and "it has no 'tries'" in shown
    (line,) = [line for line in shown.splitlines() if line.startswith("test_a.py::test_flaky ")]
    assert line.split()[1:] == ["3/4", "75.0%", "13.1%", "to", "99.8%"]

    letters = {name.split("::")[-1]: each for name, each in outcomes(report_of("report")).items()}
    assert (letters["test_flaky"], letters["test_outage"]) == ("PPFP", "PEP")
    assert (letters["test_broken"], letters["test_anyio[2]"]) == ("EEE", "FFF")
    assert letters["test_sure"] == "P" * 14 and letters["test_hopeless"] == "F" * 4
    log = lines_of("log")
    assert (log.count("fresh down"), log.count("plain")) == (16, 1)
    assert 1 <= log.count("wide up") == log.count("wide down") <= max(int(workers), 1)


@pytest.mark.anyio
async def test_the_flag_reruns_every_test_and_the_recording_opens(monkeypatch):
    monkeypatch.setenv("MY_API_KEY", "hunter2hunter2")
    write(
        "test_a.py",
        "import os\ndef test_a(): pass\ndef test_b(): assert not os.environ['MY_API_KEY']",
    )
    shown = run_pytest("--passgrid", "3", "--passgrid-record", "r.jsonl", code=1)
    assert "1 failed, 1 passed" in shown and "passgrid replay" in shown
    assert list(outcomes(report_of("report", "r.jsonl")).values()) == ["PPP", "FFF"]
    assert report_of("list")[0]["status"] == "done"
    assert "hunter2hunter2" not in Path("r.jsonl").read_text()
    async with replaying("r.jsonl") as screen:
        await screen.until("test_b")
    assert "exists already" in run_pytest("--passgrid-record", "r.jsonl", code=4)


def test_unused_it_loads_nothing_and_leaves_nothing():
    write(
        "test_a.py",
        """
        import sys
        def test_a():
            assert not {"numpy", "textual", "msgspec"} & set(sys.modules)
            assert "passgrid.cli.in_pytest.plugin" in sys.modules
        """,
    )
    assert "= passgrid =" not in run_pytest(code=0)
    assert not os.path.exists(os.environ["XDG_DATA_HOME"] + "/passgrid")


AWKWARD = """
import itertools, os, pytest
counts = [itertools.count() for _ in range(4)]

def double(n):
    ">>> double(2)\\n4"
    return 2 * n

@pytest.mark.xfail
def test_flaky_xfail():
    assert next(counts[0]) == 0

def test_late_skip():
    if next(counts[1]):
        pytest.skip()

def test_fail_before_a_skip():
    assert next(counts[2])
    pytest.skip()

@pytest.mark.passgrid(min_rate=0.2)
def test_subtests(subtests):
    with subtests.test():
        assert next(counts[3]) != 1
"""


def test_no_attempt_is_hidden_or_made_up():
    write("test_a.py", AWKWARD)
    shown = run_pytest("--passgrid", "20", "--doctest-modules", "-rA", code=1)
    rows = {
        line.split()[0]: line.split()[1]
        for line in shown.splitlines()
        if line.startswith("test_a.py::")
    }
    assert (
        rows["test_a.py::test_a.double"] == "20/20" and rows["test_a.py::test_flaky_xfail"] == "1/2"
    )
    for line in (
        "XFAIL test_a.py::test_flaky_xfail",
        "FAILED test_a.py::test_fail_before_a_skip",
        "PASSED test_a.py::test_subtests",
    ):
        assert line in shown
    assert "PASSED test_a.py::test_late_skip" not in shown
    assert "Replay" not in run_pytest("--passgrid", "3", "--setup-plan", code=0)


def test_an_attempt_that_kills_its_worker_is_recorded():
    write(
        "test_a.py",
        "import os\ndef test_a(seen=[]):\n    seen.append(1)\n    if seen[1:]: os._exit(1)",
    )
    run_pytest(
        "--passgrid", "3", "-n", "1", "--passgrid-record", "r.jsonl", code=1, plugins=["xdist"]
    )
    assert outcomes(report_of("report", "r.jsonl")) == {"test_a.py::test_a": "PF"}
