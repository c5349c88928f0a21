"""Every command, the Python API and the pytest plug-in, beside the last release.

Each runs on a small and on a large simulated input. Name some to run only those.
"""

import os
import shlex
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

import mock_model
from measuring import ROOT, Spent, in_turns, measure, present, release

LAST_RELEASE = "ea4e80b"
MOST_RATIO = 1.1  # Repeats differ by about a tenth.
SIZES = {"small": (12, 4), "large": (700, 12)}  # Tasks and attempts.
AGENT = """
import random

def answer(input, trial):
    chance = random.Random(trial.seed)
    for tool in ("find_order", "read_policy", chance.choice(["refund", "refund", "escalate"])):
        trial.step(tool=tool, arguments={"order": input}, result="done")
    return "refunded" if tool == "refund" else "escalated"
"""
SCRIPT = """
import agent, passgrid
passgrid.run(agent.answer, [(str(n), "refunded") for n in range({tasks})], {attempts})
"""
TESTS = """
import pytest

@pytest.mark.passgrid(attempts={attempts})
@pytest.mark.parametrize("number", range({tasks} // 4))
def test_number(number):
    assert number >= 0
"""
RUN = "passgrid run --tasks tasks.csv -n {attempts}"
TRIAL = "--task order-3 --attempt 2"
# copy.jsonl is a fresh copy of a.jsonl each time, since some commands add to their recording.
COMMANDS = {
    "--help": "passgrid --help",
    "init": "passgrid init",
    "demo": "passgrid demo --fast --limit {tasks} -n {attempts}",
    "run, a command": RUN + " -- echo refunded",
    "run, a function": RUN + " --python agent:answer",
    "run, a model": RUN + " --model 0 --base-url {url}",
    "resume": "passgrid resume copy.jsonl -n {more}",
    "report": "passgrid report a.jsonl",
    "report, HTML": "passgrid report a.jsonl --format html",
    "report, a table": "passgrid report results.csv",
    "compare": "passgrid compare a.jsonl b.jsonl",
    "explain": "passgrid explain a.jsonl",
    "bisect": "passgrid bisect taped.jsonl --task late-1 --attempt 1 --max-trials {attempts}",
    "show": f"passgrid show a.jsonl {TRIAL}",
    "note": f"passgrid note copy.jsonl {TRIAL} fine",
    "regrade": "passgrid regrade a.jsonl --grader contains",
    "plan": "passgrid plan a.jsonl",
    "replay": "passgrid replay a.jsonl --display none",
    "watch": "passgrid watch a.jsonl --display none",
    "ctl": "passgrid ctl a.jsonl status",
    "monitor": "passgrid monitor results.csv --once",
    "list": "passgrid list",
    "rerun": f"passgrid rerun a.jsonl {TRIAL}",
    "passgrid.run": "python script.py",
    "pytest": "pytest -q -p no:cacheprovider test_many.py",
}
# The last release lacks these, so its `report` stands beside them.
NEW_COMMANDS = {
    "history": "passgrid history a.jsonl b.jsonl",
    "check": "passgrid check --tasks tasks.csv",
    "audit": "passgrid audit copy.jsonl --next",
    "draft": "passgrid draft --failures a.jsonl",
}


def write_inputs(old: Path, tasks: int, attempts: int) -> None:
    """The last release makes the recordings, so that both can read them."""
    rows = "".join(f"order-{n},Refund order {n}.,refunded\n" for n in range(tasks))
    Path("tasks.csv").write_text("id,input,expected\n" + rows)
    runs = range(tasks * attempts)
    rows = "".join(f"order-{n % tasks},{n % 7 > 1},{n % 13 / 10}\n" for n in runs)
    Path("results.csv").write_text("task,passed,duration\n" + rows)
    Path("agent.py").write_text(AGENT)
    Path("script.py").write_text(SCRIPT.format(tasks=tasks, attempts=attempts))
    Path("test_many.py").write_text(TESTS.format(tasks=tasks, attempts=attempts))
    for name in ("a.jsonl", "b.jsonl"):
        options = "--tasks", "tasks.csv", "-n", attempts, "--python", "agent:answer"
        measure(old / "passgrid", "run", *options, "--record", name)


def run(programs: Path, command: str) -> Spent:
    shutil.copy("a.jsonl", "copy.jsonl")
    shutil.copy(ROOT / "tests/frozen/format-2-taped.jsonl", "taped.jsonl")
    program, *arguments = shlex.split(command)
    home = Path(programs.parent.name).absolute()
    env = os.environ | {"XDG_DATA_HOME": str(home), "XDG_CACHE_HOME": str(home)}
    with tempfile.TemporaryDirectory() as empty:
        folder = empty if arguments == ["init"] else "."
        # Exit 1 is a trial or a gate that failed, which some of these commands are about.
        return measure(programs / program, *arguments, codes=(0, 1), env=env, cwd=folder)


if __name__ == "__main__":
    new, old = present(), release(LAST_RELEASE)
    print(f"{'CPU seconds':<26}{'now':>7}{LAST_RELEASE:>9}{'ratio':>7}")
    for size, (tasks, attempts) in SIZES.items():
        with tempfile.TemporaryDirectory() as home, mock_model.serving() as url:
            os.chdir(home)
            os.environ["XDG_DATA_HOME"] = home
            write_inputs(old, tasks, attempts)
            for name, pattern in (COMMANDS | NEW_COMMANDS).items():
                if sys.argv[1:] and name.partition(",")[0] not in sys.argv[1:]:
                    continue
                command = pattern.format(tasks=tasks, attempts=attempts, more=attempts + 1, url=url)
                runs = (
                    partial(run, new, command),
                    partial(run, old, COMMANDS["report"] if name in NEW_COMMANDS else command),
                )
                now, then = (spent.cpu for spent in in_turns(*runs, times=3))
                verdict = "  SLOWER" if now > MOST_RATIO * then else ""
                if name in NEW_COMMANDS:
                    verdict = "  against report"
                label = f"{name}, {size}"
                print(f"{label:<26}{now:>7.2f}{then:>9.2f}{now / then:>7.2f}{verdict}", flush=True)
