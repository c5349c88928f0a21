"""A trial's copy of a template of 5,000 files, with its diff, against `cp -a` and `diff -r`."""

import os
import random
import shlex
import shutil
import statistics
import tempfile
from pathlib import Path

from measuring import PASSGRID, Spent, measure

FILES = 5000
TRIALS = 10
ROUNDS = 5
TARGET = 1.5
EDIT = "echo changed >> package0/module0.py; echo new > added.py"


def make_template(folder: Path, files: int) -> None:
    chance = random.Random(1)
    for number in range(files):
        path = folder / f"package{number // 25}" / f"module{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        lines = range(chance.randint(10, 400))
        path.write_text("".join(f"value_{line} = {chance.random()}\n" for line in lines))


def with_passgrid(home: Path, template: str, *options: str) -> Spent:
    """A whole campaign, from passgrid's start to its report."""
    command = [PASSGRID, "run", "--template", template, "--in-scratch", "-n", TRIALS, "-j", 1]
    command += ["--display", "none", *options, "--", "sh", "-c", EDIT]
    spent = measure(*command, cwd=home, env=os.environ | {"XDG_DATA_HOME": str(home / "data")})
    shutil.rmtree(home / "data")
    return spent


def with_the_shell(home: Path, removing: bool) -> Spent:
    script = ""
    for trial in range(TRIALS):
        copy = f"copies/{trial}"
        script += f"cp -a template {copy}; (cd {copy}; sh -c {shlex.quote(EDIT)}); "
        script += f"diff -r template {copy}; "
        if removing:
            script += f"rm -r {copy}; "
    (home / "copies").mkdir()
    spent = measure("sh", "-c", f"{script}true", cwd=home)
    shutil.rmtree(home / "copies")
    return spent


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        make_template(home / "template", FILES)
        ways = {
            "cp -a, diff -r": lambda: with_the_shell(home, removing=False),
            "passgrid --keep all": lambda: with_passgrid(home, "template", "--keep", "all"),
            "cp -a, diff -r, rm -r": lambda: with_the_shell(home, removing=True),
            "passgrid": lambda: with_passgrid(home, "template"),
        }
        runs: dict[str, list[Spent]] = {name: [] for name in ways}
        for _ in range(ROUNDS):
            for name, way in ways.items():
                runs[name].append(way())

    print(f"Medians of {ROUNDS} runs of {TRIALS} trials. passgrid's include its start.")
    print(f"{'':24}{'CPU ms a trial':>16}{'wall ms':>10}")
    cpu = {}
    for name, spent in runs.items():
        cpu[name] = statistics.median(run.cpu for run in spent) * 1000 / TRIALS
        wall = statistics.median(run.wall for run in spent) * 1000 / TRIALS
        print(f"{name:24}{cpu[name]:>16.0f}{wall:>10.0f}")
    keeping = cpu["passgrid --keep all"] / cpu["cp -a, diff -r"]
    removing = cpu["passgrid"] / cpu["cp -a, diff -r, rm -r"]
    print(
        f"CPU against the shell: {keeping:.2f}× keeping the copies, {removing:.2f}× removing them."
    )
    print(f"The target is at most {TARGET}×.")


if __name__ == "__main__":
    main()
