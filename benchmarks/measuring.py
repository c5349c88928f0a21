"""What a command takes, with every process that it starts."""

import contextlib
import math
import os
import shutil
import subprocess
import sys
import termios
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).resolve().parent.parent
PASSGRID = str(Path(sys.executable).with_name("passgrid"))


class Spent(NamedTuple):
    wall: float
    cpu: float
    megabytes: float  # The peak of its largest process.


def measure(*command: object, codes: tuple[int, ...] = (0,), **options: Any) -> Spent:
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    began = time.monotonic()
    process = subprocess.Popen([*map(str, command)], **quiet | options)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    assert process.returncode in codes, f"{command} ended with {process.returncode}"
    unit = 2**20 if sys.platform == "darwin" else 2**10
    return Spent(time.monotonic() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / unit)


def in_a_terminal(*command: object, until: bytes) -> Spent:
    """The wall time until a 120×40 terminal has been sent those words."""
    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (40, 120))
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    env = {**os.environ, "TERM": "xterm-256color"}
    began, seen = time.monotonic(), b""
    process = subprocess.Popen([*map(str, command)], env=env, start_new_session=True, **streams)
    os.close(theirs)
    while until not in seen:
        seen = seen[-100:] + os.read(ours, 2**16)
    took = time.monotonic() - began
    process.terminate()
    with contextlib.suppress(OSError):
        while os.read(ours, 2**16):
            pass
    process.wait()
    os.close(ours)
    return Spent(took, math.nan, math.nan)


def in_turns(*runs: Callable[[], Spent], times: int = 5) -> list[Spent]:
    """The median of each figure. Taking turns spreads the machine's moods over all of them."""
    taken = [[run() for run in runs] for _ in range(times)]
    return [
        Spent(*(sorted(each)[times // 2] for each in zip(*spent, strict=True)))
        for spent in zip(*taken, strict=True)
    ]


def row(work: str, ours: float, other: str, theirs: float, unit: str, most: float) -> None:
    ratio = ours / theirs
    verdict = "" if not most else f"at most {most:g}: {'met' if ratio <= most else 'MISSED'}"
    print(
        f"{work:<34}{ours:>7.2f} {unit:<6}{other:<22}{theirs:>7.2f}{ratio:>7.3f}×  {verdict}",
        flush=True,
    )


def release(commit: str) -> Path:
    """Install a release of passgrid under build/releases, and return its folder of programs."""
    home = ROOT / "build" / "releases" / commit
    if not (home / "bin" / "passgrid").exists():
        subprocess.run([sys.executable, "-m", "venv", home], check=True)
        source = f"git+{ROOT.as_uri()}@{commit}"
        subprocess.run([home / "bin" / "pip", "install", "-q", source, "pytest"], check=True)
    return home / "bin"


def present() -> Path:
    """Install this checkout as `release` does. An editable install would start more slowly."""
    home = ROOT / "build" / "releases" / "present"
    if not home.exists():
        subprocess.run([sys.executable, "-m", "venv", home], check=True)
    shutil.rmtree(ROOT / "build" / "lib", ignore_errors=True)  # It may hold deleted modules.
    subprocess.run([home / "bin" / "pip", "install", "-q", ROOT, "pytest"], check=True)
    return home / "bin"
