"""The plug-in, in real pytest runs."""

import os
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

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
            assert "passgrid.cli.pytest_plugin.plugin" in sys.modules
        """,
    )
    assert "= passgrid =" not in run_pytest(code=0)
    assert not os.path.exists(os.environ["XDG_DATA_HOME"] + "/passgrid")


AWKWARD = """
import itertools, os, pytest
counts = [itertools.count() for _ in range(5)]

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

@pytest.mark.passgrid(min_rate=0.7)
def test_fail_before_a_skip_under_a_gate():
    assert next(counts[4])
    pytest.skip()

@pytest.mark.xfail
@pytest.mark.passgrid(min_rate=0.99)
def test_undecided_xpass():
    pass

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
        "FAILED test_a.py::test_fail_before_a_skip_under_a_gate",
        "PASSED test_a.py::test_subtests",
    ):
        assert line in shown
    assert "PASSED test_a.py::test_late_skip" not in shown
    assert "Gate undecided" in run_pytest("-k", "xpass", code=1)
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


def recorded():
    return {name.split("::")[-1]: each for name, each in outcomes(report_of("report")).items()}


def test_a_plugin_that_wraps_a_test_wraps_each_attempt_and_never_their_sum():
    """As pytest-timeout does with its alarm, and pytest-rerunfailures with its retries."""
    write(
        "conftest.py",
        """
        import pytest

        @pytest.hookimpl(wrapper=True, tryfirst=True)
        def pytest_runtest_protocol(item):
            print("set", file=open("log", "a"))
            yield
            print("cancel", file=open("log", "a"))
            if open("log").read().count("run") == 3:
                item.session.shouldfail = "out of time"
            return True

        class Retrier:
            @pytest.hookimpl(tryfirst=True)
            def pytest_runtest_protocol(self):
                print("retry", file=open("log", "a"))
                return True

        def pytest_configure(config):
            config.pluginmanager.register(Retrier())
        """,
    )
    write("test_a.py", "def test_a(): print('run', file=open('log', 'a'))")
    shown = run_pytest("--passgrid", "5", code=1)
    assert lines_of("log") == ["set", "run", "cancel"] * 3 + ["set", "cancel"]
    assert "pytest ended it" in shown and "1 failed" in shown


SEEDING = """
import random

def pytest_addoption(parser):
    parser.addoption("--randomly-seed", type=int)
    parser.addoption("--keep-seed", dest="randomly_reset_seed", action="store_false")

def pytest_runtest_call(item):
    random.seed(item.config.getoption("randomly_seed"))
"""


def test_each_attempt_has_a_seed_of_its_own_that_repeats_it():
    def draws(seed, *flags):
        Path("log").unlink(missing_ok=True)
        run_pytest(f"--randomly-seed={seed}", *flags, code=1)
        return lines_of("log")

    write("conftest.py", SEEDING)
    write(
        "test_a.py",
        """
        import random
        def test_a():
            print(random.random(), file=open("log", "a"))
            assert False
        test_b = lambda: test_a()
        """,
    )
    first = draws(7, "--passgrid", "3", "--passgrid-record", "r.jsonl")
    assert len(set(first)) == 3 and first[:3] == first[3:]  # The run's seed is put back.
    seeds = re.findall(r"--randomly-seed=(\d+)", Path("r.jsonl").read_text())
    seeds = list(dict.fromkeys(seeds))
    assert seeds[0] == "7" and draws(seeds[2], "-k", "not test_b") == [first[2]]


LEFT_OVERS = """
import dataclasses, threading, pytest
from hypothesis import given, settings, strategies

SENTINEL, LOCK, KEY = object(), threading.Lock(), pytest.StashKey()

class Agent:
    def __init__(self):
        self.history, self.tool, self.missing = [], lambda: 1, SENTINEL

AGENT = Agent()

@pytest.mark.parametrize("chat, agent", [({"turns": ["Hello"]}, Agent())])
def test_changed(chat, agent):
    assert chat == {"turns": ["Hello"]} and agent.history == [] and agent.missing is SENTINEL
    chat["turns"].append("Hi")
    agent.history.append("Hi")

@pytest.mark.parametrize("agent, lock", [(AGENT, LOCK)])
def test_unchanged(agent, lock):
    assert agent is AGENT and lock is LOCK

@pytest.fixture(params=[[]])
def own(request):
    return request.param

@pytest.fixture(params=[[]], scope="module")
def shared(request):
    return request.param

def test_fixture(own, shared):
    own.append(1)
    shared.append(1)
    assert own == [1] and len(shared) < 3

def test_item(request):
    item = request.node
    assert KEY not in item.stash and not hasattr(item, "note") and not item.own_markers
    item.stash[KEY] = item.note = 1
    item.add_marker("filterwarnings")

class TestProperties:
    @settings(max_examples=2, deadline=None, database=None)
    @given(strategies.booleans())
    def test_given(self, flag):
        pass
"""


def test_an_attempt_inherits_nothing_but_wider_fixtures():
    write("test_a.py", LEFT_OVERS)
    run_pytest("--passgrid", "3", code=1)
    assert {name.partition("[")[0]: each for name, each in recorded().items()} == {
        "test_changed": "PPP",
        "test_unchanged": "PPP",
        "test_fixture": "PPF",
        "test_item": "PPP",
        "test_given": "PPP",
    }


def test_junit_has_the_properties_of_collection_and_of_the_attempt_shown():
    write(
        "conftest.py",
        "def pytest_itemcollected(item): item.user_properties.append(('ticket', 'A-1'))",
    )
    write(
        "test_a.py",
        """
        numbers = iter([1, 2, 3])
        def test_a(request):
            request.node.user_properties.append(("number", number := next(numbers)))
            print("said", number)
            assert number != 2
        """,
    )
    run_pytest("--passgrid", "3", "--junitxml=out.xml", "-o", "junit_logging=all", code=1)
    (case,) = ElementTree.parse("out.xml").iter("testcase")
    properties = [(each.get("name"), each.get("value")) for each in case.iter("property")]
    assert properties == [("ticket", "A-1"), ("number", "2")]
    assert re.findall(r"said \d", case.findtext("system-out")) == ["said 2"]


def test_an_old_pytest_runs_other_tests_and_refuses_to_rerun():
    write("conftest.py", "import pytest\npytest.version_tuple = (7, 4, 4)")
    write("test_a.py", "import pytest\ndef test_a(): 1\n@pytest.mark.passgrid\ndef test_b(): 1")
    shown = run_pytest(code=1)
    assert "1 passed, 1 error" in shown and "needs pytest 8.2 or later" in shown
    assert "needs pytest 8.2 or later" in run_pytest("--passgrid", "2", code=4)
