"""What passgrid costs on top of the work itself, side by side with bare loops and with Inspect.

Inspect gets an environment of its own, in build/inspect, unless $INSPECT names its command.
"""

import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import mock_model
from generated import write_recording
from measuring import Spent, in_a_terminal, in_turns, measure, present, release, row

HERE = Path(__file__).resolve().parent
BARE = [sys.executable, HERE / "bare_loops.py"]
FIRST_RELEASE = "11502f4"
INSPECT_TASK = """
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.scorer import exact

@task
def quiz():
    return Task([Sample(f"question {n}", target="ok") for n in range(100)], scorer=exact())
"""


def inspect_command() -> str:
    home = HERE.parent / "build" / "inspect"
    if "INSPECT" not in os.environ and not (home / "bin" / "inspect").exists():
        subprocess.run([sys.executable, "-m", "venv", home], check=True)
        subprocess.run([home / "bin" / "pip", "install", "-q", "inspect-ai", "openai"], check=True)
    return os.environ.get("INSPECT") or str(home / "bin" / "inspect")


def tasks_file(count: int) -> str:
    rows = "".join(f"question {n},ok\n" for n in range(count))
    Path(name := f"{count}.csv").write_text("input,expected\n" + rows)
    return name


def requests() -> None:
    with mock_model.serving() as url:
        campaign = [PASSGRID, "run", "--tasks", tasks_file(100), "-j", 64, "--base-url", url]
        ours, bare = in_turns(
            lambda: measure(*campaign, "--model", "0"), lambda: measure(*BARE, "requests", url)
        )
        row("1,000 requests", ours.cpu, "bare httpx loop", bare.cpu, "CPU s", 1.25)
        few = ["run", "--tasks", tasks_file(10), "-j", 64, "--base-url", url, "--model", "0"]
        now, then = in_turns(lambda: measure(PASSGRID, *few), lambda: measure(FIRST, *few))
        row("100 requests", now.cpu, "the first release", then.cpu, "CPU s", 1.1)
        Path("quiz.py").write_text(INSPECT_TASK)
        env = {**os.environ, "MOCK_BASE_URL": url, "MOCK_API_KEY": "none"}
        options = ["--epochs", 10, "--max-connections", 64, "--display", "none"]
        peer = measure(
            inspect_command(), "eval", "quiz.py", "--model", "openai-api/mock/0", *options, env=env
        )
        row("1,000 requests", ours.cpu, "Inspect", peer.cpu, "CPU s", 0.1)
        row("1,000 requests", ours.megabytes, "Inspect", peer.megabytes, "MB", 0)
        shown, headless = in_turns(
            lambda: in_a_terminal(*campaign, "--model", "0.2", until=b"DONE"),
            lambda: measure(*campaign, "--model", "0.2"),
        )
        row("200 ms each, screen on", shown.wall, "headless", headless.wall, "s", 1.1)


def processes() -> None:
    Path("names.txt").write_text("".join(f"task {n}\n" for n in range(200)))
    ours, bare, xargs = in_turns(
        lambda: measure(PASSGRID, "run", "--tasks", "names.txt", "-j", 64, "--", "true"),
        lambda: measure(*BARE, "processes"),
        lambda: measure("sh", "-c", "seq 2000 | xargs -P64 -n1 true"),
    )
    row("2,000 trials of true", ours.cpu, "bare anyio loop", bare.cpu, "CPU s", 1.5)
    row("2,000 trials of true", ours.cpu, "xargs -P64", xargs.cpu, "CPU s", 1.3)


def waiting() -> None:
    Path("names.txt").write_text("".join(f"task {n}\n" for n in range(1000)))
    Path("waits.py").write_text("import time\ndef agent(input):\n    return not time.sleep(5)\n")
    agents = {"commands": ["--", "sleep", 5], "threads": ["--python", "waits:agent"]}
    for name, rounds in (("threads", 3), ("commands", 3), ("commands", 10)):
        with open("report.json", "w") as report:
            options = ["--tasks", "names.txt", "-n", rounds, "-j", 1000, "--format", "json"]
            spent = measure(PASSGRID, "run", *options, *agents[name], stdout=report)
        seconds = json.loads(Path("report.json").read_text())["seconds"]
        work = f"{rounds} rounds of 1,000 {name} of 5 s"
        row(work, seconds, "never idle", 5 * rounds, "s", 1 / 0.9)
        row(work, spent.megabytes, "the limit", 250, "MB", 1)


def start_up() -> None:
    inspect = inspect_command()
    usage, frame, peer = in_turns(
        lambda: measure(PASSGRID, "--help"),
        lambda: in_a_terminal(PASSGRID, "demo", until=b"Pass rate"),
        lambda: measure(inspect, "--help"),
    )
    row("--help", usage.wall, "inspect --help", peer.wall, "s", 0.1)
    row("First frame of the demo", frame.wall, "inspect --help", peer.wall, "s", 1 / 3)


def reporting() -> None:
    write_recording(Path("small.jsonl"), 1000, 100)
    write_recording(Path("large.jsonl"), 10_000, 100)
    large, small = in_turns(
        lambda: measure(PASSGRID, "report", "large.jsonl"),
        lambda: measure(PASSGRID, "report", "small.jsonl"),
        times=3,
    )
    row("Reporting 1,000,000 trials", large.wall, "100,000 trials", small.wall, "s", 12)
    row("Reporting 1,000,000 trials", large.megabytes, "the limit", 300, "MB", 1)


def listing() -> None:
    """The first `list` reads every recording. The later ones find them in its cache."""
    measure(FIRST, "demo", "--fast", "--record", "demo.jsonl")
    header, rest = Path("demo.jsonl").read_text().split("\n", 1)

    def listed(program: Path, library: Path, cache: str) -> Spent:
        places = {"XDG_DATA_HOME": str(library), "XDG_CACHE_HOME": str(library / cache)}
        return measure(program, "list", env=os.environ | places)

    for size in (40, 1000):
        library = Path(f"library-{size}").absolute()
        (folder := library / "passgrid" / "recordings").mkdir(parents=True)
        for number in range(size):
            own_header = json.dumps(json.loads(header) | {"id": f"{number:08x}"})
            (folder / f"{number:08x}-demo.jsonl").write_text(f"{own_header}\n{rest}")
        ours, theirs = partial(listed, PASSGRID, library, "a"), partial(listed, FIRST, library, "b")
        row(
            f"The first list of {size:,}", ours().cpu, "the first release", theirs().cpu, "CPU s", 0
        )
        now, then = in_turns(ours, theirs)
        row(
            f"A later list of {size:,}",
            now.cpu,
            "the first release",
            then.cpu,
            "CPU s",
            0.5 if size < 100 else 0,
        )
        row(f"A later list of {size:,}", now.cpu, "the limit", 1, "CPU s", 1)


def output() -> None:
    loud = ["sh", "-c", "yes a line of output | head -c 200000000"]
    spent = measure(PASSGRID, "run", "-n", 8, "-j", 8, "--", *loud)
    row("Eight agents print 200 MB each", spent.megabytes, "the limit", 200, "MB", 1)


if __name__ == "__main__":
    PASSGRID, FIRST = present() / "passgrid", release(FIRST_RELEASE) / "passgrid"
    with tempfile.TemporaryDirectory() as home:
        os.chdir(home)
        os.environ["XDG_DATA_HOME"] = home
        for part in (requests, processes, waiting, start_up, reporting, listing, output):
            if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
                part()
