"""What a command takes, with every process that it starts."""

import contextlib
import math
import os
import subprocess
import sys
import termios
import time
from pathlib import Path
from typing import Any, NamedTuple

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
