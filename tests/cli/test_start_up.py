"""What only a new process can show. Most other tests fork one that has its imports done."""

import shutil
import subprocess
import sys

import pytest

from passgrid.cli.commands.group import passgrid as commands

from support import ROOT, passgrid, write

# A new command needs a line here.
ARGUMENTS = {
    "demo": "--fast --limit 2 -n 1",
    "init": "",
    "run": "-n 2 -- true",
    "resume": "after.jsonl -n 7",
    "report": "runs.csv --format html",
    "compare": "before.jsonl after.jsonl",
    "explain": "before.jsonl",
    "show": "runs.csv --task a --attempt 1 --format markdown",
    "note": "before.jsonl --task t1 --attempt 1 fine",
    "audit": "before.jsonl --next",
    "plan": "before.jsonl --precision 10%",
    "replay": "before.jsonl",
    "watch": "before.jsonl",
    "monitor": "runs.csv --once",
    "draft": "--failures before.jsonl",
    "list": "",
    "history": "before.jsonl after.jsonl runs.csv",
    "ctl": "before.jsonl status",
    "check": "--check false",
    "regrade": "true.jsonl --check true",
    "bisect": "taped.jsonl --task late-1 --attempt 1 --max-trials 1",
    "rerun": "true.jsonl --task 1 --attempt 1",
}


@pytest.mark.parametrize("name", commands.list_commands(None))
def test_every_command_imports_what_it_needs(name):
    for side in ("before", "after"):
        shutil.copy(ROOT / f"tests/frozen/format-1-{side}.jsonl", f"{side}.jsonl")
    write("runs.csv", "task,passed\na,true\n")
    if name in ("rerun", "regrade"):
        passgrid("run", "-n", 1, "--record", "true.jsonl", "--", "true")
    if name == "bisect":
        shutil.copy(ROOT / "tests/frozen/format-2-taped.jsonl", "taped.jsonl")
    passgrid(name, *ARGUMENTS[name].split(), fresh=True)


def test_help_loads_nothing_heavy_and_a_headless_run_no_screen():
    def loaded(*arguments):
        code = "import sys, atexit; atexit.register(lambda: print(*sys.modules)); import passgrid.__main__"
        return subprocess.run(
            [sys.executable, "-c", code, *arguments], capture_output=True, text=True
        ).stdout.split()

    assert "click" in (modules := loaded("run", "--help"))
    assert not {"numpy", "textual", "rich", "anyio"} & set(modules)
    assert "numpy" in (modules := loaded("run", "-n", "1", "--", "true"))
    assert not {"textual", "rich", "httpx", "rapidfuzz"} & set(modules)
