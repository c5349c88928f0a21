"""`passgrid init` writes a small campaign to start from."""

from __future__ import annotations

import os
import shlex
import shutil
from pathlib import Path

import click

from passgrid.cli.output import show
from passgrid.core.base.errors import PassgridError, os_cause

_CAMPAIGN = """\
# `passgrid run` reads this file. Each of its options is a key here, and the flag wins.
# Paths are relative to this file.

tasks = "tasks.csv"
attempts = 10            # Most attempts of each task.
jobs = 8                 # Trials at once.
grader = "exact"         # Or final, contains, regex, number, json, or "module:function".
timeout = "60s"          # A trial that takes longer fails.
# precision = "10%"      # Stop early, once the rate is known to within this.
# check = "pytest -q"    # Grade by a command's exit code, in place of the grader.
# template = "repo"      # Copied into each trial's scratch folder, {dir}.

[agent]
# {input}, {id}, {attempt}, {seed}, {dir} and any column's name are filled in.
command = ["PYTHON", "agent.py", "{input}"]
# python = "agent:answer"  # Or call the function itself, in place of the command.
"""
_TASKS = """\
id,input,expected
add-small,2 + 3,5
add-large,418 + 267,685
subtract-small,9 - 4,5
subtract-large,903 - 458,445
multiply-small,6 * 7,42
multiply-large,37 * 48,1776
"""
_AGENT = '''\
"""A simulated agent that sometimes slips on large numbers. Put your own in its place."""

import os
import random
import sys


def answer(input: str) -> str:
    left, sign, right = input.split()
    a, b = int(left), int(right)
    result = {"+": a + b, "-": a - b, "*": a * b}[sign]
    slips = result > 100 and random.Random(os.environ.get("PASSGRID_SEED")).random() < 0.3
    return str(result + 10 if slips else result)


if __name__ == "__main__":
    print(answer(sys.argv[1]))
'''


@click.command("init", short_help="Write a campaign file, tasks and an agent to start from.")
@click.argument("folder", default=".", type=click.Path(file_okay=False, path_type=Path))
def command(folder: Path) -> None:
    """Write passgrid.toml, tasks.csv and agent.py, which run as they are. Nothing is overwritten.

    \b
    Example:
      passgrid init my-eval && passgrid run my-eval
    """
    python = "python3" if shutil.which("python3") else "python"
    files = {
        "passgrid.toml": _CAMPAIGN.replace("PYTHON", python),
        "tasks.csv": _TASKS,
        "agent.py": _AGENT,
    }
    existing = [name for name in files if os.path.lexists(folder / name)]
    if existing:
        raise PassgridError(
            f"it already has {' and '.join(existing)}, so nothing was written",
            "Name a new folder: passgrid init FOLDER.",
            file=folder.absolute(),
        )
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (folder / name).write_text(text, encoding="utf-8")
    except OSError as error:
        raise PassgridError(os_cause(error), "Name another folder.", file=folder) from None
    written = ", ".join(str(folder / name) for name in files)
    argument = "" if folder == Path() else f" {shlex.quote(str(folder))}"
    show(f"Wrote {written}\nNext: passgrid run{argument}")
