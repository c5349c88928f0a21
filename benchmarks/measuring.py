"""What a command takes, with every process that it starts."""

import os
import subprocess
import sys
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
